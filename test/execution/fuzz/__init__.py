"""Random valid programs, each compared with stock MLIR on the CPU (docs/testing.md)."""
