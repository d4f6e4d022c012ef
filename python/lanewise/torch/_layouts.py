"""How a tensor lies in its storage."""

import math
from typing import Any

import torch
from torch import Tensor

from ._symbols import expression_of, hint_of


def memory_order(tensor: Tensor) -> list[int]:
    """Its dimensions from the outermost in memory. Those of size 1 stay where they are."""
    strides = [hint_of(stride) for stride in tensor.stride()]
    moving = [
        dim for dim, size in enumerate(tensor.shape) if not (isinstance(size, int) and size == 1)
    ]
    if any(not strides[dim] for dim in moving):
        return list(range(tensor.ndim))
    ordered = iter(sorted(moving, key=lambda dim: -strides[dim]))
    return [next(ordered) if dim in moving else dim for dim in range(tensor.ndim)]


def inverse(order: list[int]) -> list[int]:
    return [order.index(dim) for dim in range(len(order))]


def _agree(a: Any, b: Any) -> bool:
    """In the example, if there is one: PyTorch spells equal sizes in many ways."""
    hints = hint_of(a), hint_of(b)
    return bool(expression_of(a) == expression_of(b) if None in hints else hints[0] == hints[1])


def is_dense(tensor: Tensor) -> bool:
    """Whether its elements lie side by side, in some order."""
    stride = 1
    for dim in reversed(memory_order(tensor)):
        if not (_agree(tensor.shape[dim], 1) or _agree(tensor.stride(dim), stride)):
            return _agree(tensor.numel(), 0)
        stride = stride * tensor.shape[dim]
    return True


def fills_storage(tensor: Tensor) -> bool:
    size = math.prod(tensor.shape) * tensor.element_size()
    return is_dense(tensor) and _agree(tensor.untyped_storage().nbytes(), size)


def row_major(tensor: Tensor) -> Tensor:
    """With no copy, if it is so already."""
    return tensor.detach().resolve_conj().resolve_neg().contiguous()


def bytes_of(tensor: Tensor) -> Tensor:
    return (
        row_major(tensor).view(-1).view(torch.uint8)
        if tensor.numel()
        else torch.empty(0, dtype=torch.uint8)
    )
