"""Compiles MLIR to SPIR-V, and runs it on any Vulkan device.

program = lanewise.compile("examples/matmul_bias_relu.mlir")
c = program(a, b, bias)
"""

from ._device import DeviceArray, devices, to_device
from ._native import Error
from ._program import Program, compile, load

__all__ = ["DeviceArray", "Error", "Program", "compile", "devices", "load", "to_device"]
