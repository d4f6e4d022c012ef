"""The table for a GPU: exported workloads beside PyTorch, IREE and hand-written kernels."""
