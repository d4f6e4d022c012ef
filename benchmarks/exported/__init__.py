"""Workloads that are written in PyTorch, and compiled as torch-mlir or Lanewise exports them.

Only `functions`, `networks`, `export` and `peer` need PyTorch. Inputs come from a seed and an
answer is kept as a sketch, so a few kilobytes for each let a machine with numpy alone check them.
"""
