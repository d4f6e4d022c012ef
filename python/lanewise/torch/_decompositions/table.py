"""The decompositions that PyTorch lacks, or has wrong."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

OWN: dict[str, Callable[..., Any]] = {}
Decomposition = TypeVar("Decomposition", bound=Callable[..., Any])


def decomposes(names: str) -> Callable[[Decomposition], Decomposition]:
    """A name without an overload stands for all, and one without a namespace is ATen's."""

    def declare(decomposition: Decomposition) -> Decomposition:
        for name in names.split():
            OWN[name.replace("::", ".") if "::" in name else f"aten.{name}"] = decomposition
        return decomposition

    return declare


def wide(x: Tensor) -> Tensor:
    """A 16-bit float as f32, in which its sums run."""
    return x.float() if x.is_floating_point() and x.dtype.itemsize < 4 else x


def count_to(count: Any, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)
