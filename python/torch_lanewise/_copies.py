"""Copies within a device, and to and from it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from lanewise import _native
from torch import Tensor

from ._forms import Leaf, Target, Work, is_dense
from ._kernels import Kernel, kernel_for, work_for
from ._results import check_written, like, probe, results_of, shares_storage

aten = torch.ops.aten
_MOST_JOINED = 3
_COMPOSITE = torch._C.DispatchKey.CompositeExplicitAutograd


def _plan_copy(into: Leaf, source: Leaf) -> Work:
    source.value.expand(into.value.shape)
    check_written(into.value)
    # What it held does not matter.
    return work_for(aten.copy.default, [None, source], {}, [Target(into.value, into)])


def _plan_conversion(x: Leaf, dtype: torch.dtype) -> Work:
    return work_for(aten.copy.default, [None, x], {}, [Target(like(x.value, dtype))])


_copy_elements, _convert = Kernel(_plan_copy), Kernel(_plan_conversion)


def _is_packed(x: Tensor) -> bool:
    return bool(x.is_contiguous() or (0 not in x.stride() and is_dense(x.shape, x.stride())))


def _lie_alike(a: Tensor, b: Tensor) -> bool:
    """Whether a copy of the bytes is a copy of the elements."""
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    return bool(
        (a.is_contiguous() and b.is_contiguous()) or (a.stride() == b.stride() and _is_packed(a))
    )


def _without_repeats(x: Tensor) -> Tensor:
    shape = [size if step else 1 for size, step in zip(x.shape, x.stride(), strict=True)]
    return x.as_strided(shape, x.stride()) if 0 in x.stride() else x


def _without_flags(x: Tensor) -> Tensor:
    """The memory behind a lazy conjugate or negation."""
    x = x.conj() if x.is_conj() else x
    return torch._neg_view(x) if x.is_neg() else x


def _copy_flagged(into: Tensor, source: Tensor) -> None:
    values = _without_flags(source)
    values = -values if into.is_neg() != source.is_neg() else values
    values = values.conj_physical() if into.is_conj() != source.is_conj() else values
    copy(_without_flags(into), values)


def _copy_across(into: Tensor, source: Tensor) -> None:
    """The host converts, since a device may lack a type."""
    if not source.is_cpu:
        source = _without_repeats(source)
        source = source if _is_packed(source) else source.contiguous()
        into.copy_(copy(torch.empty_like(source, device="cpu"), source))
    elif into.shape == source.shape and _is_packed(into):
        copy(into, torch.empty_like(into, device="cpu").copy_(source))
    else:
        copy(into, _without_repeats(source).to(into.dtype).contiguous().to(into.device))


def copy(into: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    if probe.is_on or into is source:
        return into
    if not isinstance(source, Tensor):
        return into.fill_(source)
    if not into.numel():
        source.expand(into.shape)
        return into
    if into.is_neg() or source.is_neg() or into.is_conj() or source.is_conj():
        _copy_flagged(into, source)
    elif into.device != source.device:
        if (into.is_cpu or source.is_cpu) and _lie_alike(into, source):
            _native.move_bytes(into.data_ptr(), source.const_data_ptr(), into.nbytes)
        else:
            _copy_across(into, source)
    elif shares_storage(into, source):
        check_written(into, [source])
        copy(into, source.clone())
    elif _lie_alike(into, source):
        _native.move_bytes(into.data_ptr(), source.data_ptr(), into.nbytes)
    else:
        _copy_elements(into, source)
    return into


def to_copy(x: Tensor, non_blocking: bool = False, pin_memory: Any = None, **options: Any) -> Any:
    """PyTorch would ask for pinned memory, to which no copy is any faster here."""
    dtype, how = options.get("dtype") or x.dtype, options.get("memory_format")
    stays = options.get("device") in (None, x.device) and how in (None, torch.preserve_format)
    if stays and dtype != x.dtype and not (probe.is_on or x.is_neg()):
        return _convert(x, dtype)
    return aten._to_copy.default._op_dk(_COMPOSITE, x, **options)


_join = kernel_for(aten.cat.default)


def cat(parts: Sequence[Tensor], dim: int = 0) -> Any:
    """A program is for one number of parts, so many parts are copied one by one."""
    if len(parts) <= _MOST_JOINED or probe.is_on:
        return _join(parts, dim)
    [joined] = results_of(aten.cat.default, [parts, dim], {})
    assert joined is not None
    whole = torch.empty_strided(
        joined.shape, joined.stride(), dtype=joined.dtype, device=joined.device
    )
    filled = [part for part in parts if part.numel()]
    for room, part in zip(
        whole.split([x.shape[dim] for x in filled], dim) if filled else (), filled, strict=True
    ):
        copy(room, part)
    return whole


def read_number(x: Tensor) -> Any:
    host = torch.empty((), dtype=x.dtype, device="cpu")
    if not x.numel():
        raise RuntimeError("a Tensor with 0 elements cannot be converted to Scalar")
    _native.move_bytes(host.data_ptr(), x.data_ptr(), x.itemsize)
    return host.item()


KERNELS: dict[Any, Callable[..., Any]] = {
    aten.copy_.default: copy,
    aten._copy_from.default: lambda source, into, non_blocking=False: copy(into, source),
    aten._to_copy.default: to_copy,
    aten.cat.default: cat,
    aten._local_scalar_dense.default: read_number,
}
