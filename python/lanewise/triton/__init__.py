"""The back end for Triton. `import torch_lanewise` selects it, and this module looks inside.

with lanewise.triton.recording() as launches:
    kernel[grid](x, y)
print(launches[0].explain("--target", "nvidia-ampere"))
"""

import importlib
from typing import Any

__all__ = ["Launch", "checking_races", "recording"]


def __getattr__(name: str) -> Any:
    """Triton imports this package in every process, which must not load PyTorch."""
    if name not in __all__:
        raise AttributeError(f"module 'lanewise.triton' has no attribute '{name}'")
    return getattr(importlib.import_module("lanewise.triton._inspection"), name)
