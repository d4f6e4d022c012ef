"""Workloads that are written in PyTorch, and compiled as torch-mlir exports them.

Only `functions`, `export` and `peer` need PyTorch. Inputs come from a seed and an answer is kept as
a sketch, so a few kilobytes for each let a machine with numpy alone run and check them.
"""
