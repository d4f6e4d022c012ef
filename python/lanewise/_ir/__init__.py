"""A small typed builder of MLIR text, through which the front ends write their programs."""
