"""Random Triton kernels, against Triton's interpreter. `scripts/fuzz --triton` runs a range."""
