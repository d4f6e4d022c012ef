"""Compiles MLIR to SPIR-V, and runs it on any Vulkan device.

program = lanewise.compile("examples/matmul_bias_relu.mlir")
c = program(a, b, bias)
"""

import importlib
from types import ModuleType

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


def __getattr__(name: str) -> ModuleType:
    """These two are imported on first use, since PyTorch is optional and slow to load."""
    if name not in ("torch", "triton"):
        raise AttributeError(f"module 'lanewise' has no attribute '{name}'")
    return importlib.import_module(f"lanewise.{name}")
