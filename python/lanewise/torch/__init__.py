"""Runs PyTorch models on any Vulkan device. Needs `pip install lanewise[torch]`.

fast = torch.compile(model, backend="lanewise")
program = lanewise.torch.compile(model, example_inputs)
"""

import importlib.util

if not all(map(importlib.util.find_spec, ("torch", "torch_mlir"))):
    raise ImportError("lanewise.torch needs PyTorch and torch-mlir: pip install 'lanewise[torch]'")

from .. import _native
from ._backend import backend
from ._export import compile, to_mlir
from ._partition import FallbackWarning
from ._tensors import forget_weights

__all__ = ["FallbackWarning", "backend", "compile", "forget_weights", "to_mlir"]

# Dynamo holds on to compiled graphs until the process ends.
_native.allow_leaks()
