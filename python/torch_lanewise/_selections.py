"""Ops that read a count back, since the size of their result depends on values."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ._kernels import kernel_for

aten = torch.ops.aten
Indices = Sequence[Tensor | None]
_index, _index_put = kernel_for(aten.index.Tensor), kernel_for(aten.index_put_.default)
_repeat = kernel_for(aten.repeat_interleave.Tensor)


def nonzero(x: Tensor) -> Tensor:
    count = int(x.ne(0).sum())
    if not (count and x.ndim):
        return x.new_empty(count, x.ndim, dtype=torch.int64)
    return torch.nonzero_static(x, size=count)


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _as_places(x: Tensor, indices: Indices, keeps_masks: bool = False) -> list[Tensor | None]:
    """On the device of `x`, with each mask as the places that it chooses."""
    places: list[Tensor | None] = []
    for index in indices:
        if index is not None and index.is_cpu and index.ndim:
            index = index.to(x.device)
        if index is None or not _is_mask(index):
            places.append(index)
            continue
        if index.shape != x.shape[len(places) : len(places) + index.ndim]:
            raise IndexError(
                f"The shape of the mask {list(index.shape)} at index {len(places)} does not match "
                f"the shape of the indexed tensor {list(x.shape)}"
            )
        places += [index] if keeps_masks else index.nonzero().unbind(1)
    return places


def _check_devices(x: Tensor) -> None:
    if x.is_cpu:
        raise RuntimeError(
            "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
        )


def index(x: Tensor, indices: Indices) -> Any:
    _check_devices(x)
    return _index(x, _as_places(x, indices))


def index_put(
    x: Tensor, indices: Indices, values: Any, accumulate: bool = False, unsafe: bool = False
) -> Any:
    _check_devices(x)
    if not isinstance(values, Tensor):
        values = torch.tensor(values, dtype=x.dtype, device="cpu")
    is_fill = values.numel() == 1 and sum(each is not None for each in indices) == 1
    values = values.to(x.device) if values.numel() == 1 and values.ndim else values
    return _index_put(x, _as_places(x, indices, keeps_masks=is_fill), values, accumulate)


def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    if mask.dtype != torch.bool:
        raise RuntimeError("masked_select: expected BoolTensor for mask")
    x, mask = torch.broadcast_tensors(x, mask)
    return x.flatten()[mask.flatten()]


def repeat_interleave(counts: Tensor, output_size: int | None = None) -> Any:
    torch._assert_async((counts >= 0).all(), "repeats can not be negative")
    return _repeat(counts, output_size=int(counts.sum()) if output_size is None else output_size)


def _runs(line: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of equal rows: one of each, each row's run, and their lengths."""
    differs = line[1:] != line[:-1]
    differs = differs.flatten(1).any(1) if line.ndim > 1 else differs
    is_first = torch.cat([differs.new_ones(min(len(line), 1)), differs])
    firsts = is_first.nonzero()[:, 0]
    lengths = firsts.diff(append=firsts.new_full([1], len(line)))
    return line[firsts], is_first.cumsum(0) - 1, lengths


def _wanted(found: Sequence[Tensor], has_inverse: bool, has_counts: bool) -> tuple[Tensor, ...]:
    wants = True, has_inverse, has_counts
    return tuple(x if wanted else x.new_empty(0) for x, wanted in zip(found, wants, strict=True))


def unique_consecutive(
    x: Tensor, has_inverse: bool = False, has_counts: bool = False, dim: int | None = None
) -> tuple[Tensor, ...]:
    values, runs, lengths = _runs(x.flatten() if dim is None or not x.ndim else x.movedim(dim, 0))
    if dim is None or not x.ndim:
        return _wanted([values, runs.view(x.shape), lengths], has_inverse, has_counts)
    return _wanted([values.movedim(0, dim).contiguous(), runs, lengths], has_inverse, has_counts)


def unique(
    x: Tensor, is_sorted: bool = True, has_inverse: bool = False, has_counts: bool = False
) -> tuple[Tensor, ...]:
    line, origins = x.flatten().sort()
    values, runs, lengths = _runs(line)
    inverse = torch.empty_like(runs).scatter_(0, origins, runs).view(x.shape)
    return _wanted([values, inverse, lengths], has_inverse, has_counts)


def bincount(x: Tensor, weights: Tensor | None = None, least: int = 0) -> Tensor:
    if x.ndim != 1 or x.is_floating_point() or (len(x) and int(x.min()) < 0):
        raise RuntimeError("bincount only supports 1-d non-negative integral inputs.")
    if weights is None or not len(x):
        weights = torch.ones_like(x, dtype=torch.int64)
    elif weights.dtype != torch.float32:
        weights = weights.double()
    count = max(least, int(x.max()) + 1 if len(x) else 0)
    return weights.new_zeros(count).index_add_(0, x.long(), weights)


def equal(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool((a == b).all())


KERNELS: dict[Any, Callable[..., Any]] = {
    aten.nonzero.default: nonzero,
    aten.index.Tensor: index,
    aten._index_put_impl_.default: index_put,
    aten.index_put.default: lambda x, *rest: index_put(x.clone(), *rest),
    aten.masked_select.default: masked_select,
    aten.repeat_interleave.Tensor: repeat_interleave,
    aten.unique_consecutive.default: unique_consecutive,
    aten._unique2.default: unique,
    aten._unique.default: lambda *arguments: unique(*arguments)[:2],
    aten.bincount.default: bincount,
    aten.equal.default: equal,
}
