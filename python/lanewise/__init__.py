"""Compiles MLIR to SPIR-V, and runs it on any Vulkan device.

program = lanewise.compile("examples/matmul_bias_relu.mlir")
c = program(a, b, bias)
"""

from ._device import DeviceArray, devices, synchronize, to_device
from ._native import Error
from ._program import Function, Program, compile, load

__all__ = [
    "DeviceArray",
    "Error",
    "Function",
    "Program",
    "compile",
    "devices",
    "load",
    "synchronize",
    "to_device",
]
