"""Runs PyTorch models on any Vulkan device. Needs `pip install lanewise[torch]`.

fast = torch.compile(model, backend="lanewise")
program = lanewise.torch.compile(model, example_inputs)
"""

import importlib.util

if not importlib.util.find_spec("torch"):
    raise ImportError("lanewise.torch needs PyTorch: pip install 'lanewise[torch]'")

from .. import _native
from .._device import shrink_all
from ._backend import backend
from ._export import compile, to_mlir
from ._fallbacks import FallbackWarning

__all__ = ["FallbackWarning", "backend", "compile", "forget_weights", "to_mlir"]


def forget_weights() -> None:
    """Frees the devices' memory in which calls have had their weights and temporaries."""
    shrink_all()


# Dynamo holds on to compiled graphs until the process ends.
_native.allow_leaks()
