"""New tensors, and the ops that only describe memory anew."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from lanewise import _native
from lanewise.torch._devices import NAME, dense_strides, device_at, layout_of
from torch import Tensor, UntypedStorage

from ._results import probe

aten = torch.ops.aten
_CPU = torch._C.DispatchKey.CPU
_NO_MEMORY = _native.Buffer.at(0, "i8", [])


@functools.lru_cache(maxsize=1024)
def _layout(index: int, dtype: torch.dtype, shape: tuple[int, ...], how: Any) -> _native.Layout:
    """`how` is the strides, or a memory format."""
    if min(shape, default=0) < 0:
        raise RuntimeError(f"Trying to create tensor with negative dimension: {list(shape)}")
    if not isinstance(how, tuple):
        how = (
            torch.empty(shape, dtype=torch.uint8, device="meta", memory_format=how).stride()
            if how
            else dense_strides(shape, range(len(shape)))
        )
    if len(how) != len(shape) or min(how, default=0) < 0:
        raise RuntimeError(f"a tensor of the sizes {list(shape)} cannot have the strides {how}")
    return layout_of(index, dtype, shape, how)


def _new(shape: Sequence[int], how: Any, dtype: Any, device: Any, pin_memory: Any) -> Any:
    if pin_memory:
        raise RuntimeError("Only dense CPU tensors can be pinned")
    index = _native.current_index() if device is None or device.index is None else device.index
    layout = _layout(index, dtype or torch.get_default_dtype(), tuple(shape), how)
    if probe.is_on:
        return _native.make_tensor(device_at(index), _NO_MEMORY, layout)
    return _native.make_empty_tensor(device_at(index), layout)


def empty(
    shape: Sequence[int],
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    pin_memory: Any = None,
    memory_format: Any = None,
) -> Any:
    how = None if memory_format is torch.contiguous_format else memory_format
    return _new(shape, how, dtype, device, pin_memory)


def empty_strided(
    shape: Sequence[int],
    strides: Sequence[int],
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    pin_memory: Any = None,
) -> Any:
    return _new(shape, tuple(strides), dtype, device, pin_memory)


def new_storage(size: int, device: torch.device) -> UntypedStorage:
    return empty([size], torch.uint8, device=device).untyped_storage()


def resize_storage(storage: UntypedStorage, size: int) -> UntypedStorage:
    """All its views follow."""
    larger = new_storage(size, storage.device)
    if kept := min(size, storage.nbytes()):
        _native.move_bytes(larger.data_ptr(), storage.data_ptr(), kept)
    # PyTorch swaps only with a storage of the same size, or of none.
    storage._swap_data_ptr_(new_storage(0, storage.device))
    storage._swap_data_ptr_(larger)
    return storage


def _make_room(
    storage: UntypedStorage, unit: int, offset: int, shape: Sequence[int], strides: Sequence[int]
) -> None:
    strides = strides or dense_strides(shape, range(len(shape)))
    last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    if min(shape, default=1) > 0 and (last + 1) * unit > storage.nbytes():
        resize_storage(storage, (last + 1) * unit)


def resize(x: Tensor, shape: Sequence[int], memory_format: Any = None) -> Any:
    if list(x.shape) != list(shape):
        _make_room(x.untyped_storage(), x.itemsize, x.storage_offset(), shape, [])
    return aten.resize_.default._op_dk(_CPU, x, shape, memory_format=memory_format)


def set_storage(
    x: Tensor, storage: UntypedStorage, offset: int, shape: Sequence[int], strides: Any = ()
) -> Any:
    if storage.device.type == NAME:
        _make_room(storage, x.itemsize, offset, shape, strides)
    op = aten.set_.source_Storage_storage_offset
    return op._op_dk(_CPU, x, storage, offset, shape, *([strides] if strides else []))


def _as_on_cpu(op: Any) -> Callable[..., Any]:
    return functools.partial(op._op_dk, _CPU)


_VIEWS = (
    aten.as_strided.default,
    aten.view.default,
    aten._reshape_alias.default,
    aten.unfold.default,
    aten.view_as_real.default,
    aten.view_as_complex.default,
    aten.is_set_to.default,
    aten.set_.source_Tensor,
    aten.set_.source_Storage,
)
KERNELS: dict[Any, Callable[..., Any]] = {
    **{op: _as_on_cpu(op) for op in _VIEWS},
    aten.empty.memory_format: empty,
    aten.empty_strided.default: empty_strided,
    aten.resize_.default: resize,
    aten.set_.source_Storage_storage_offset: set_storage,
    aten.set_.default: lambda x: set_storage(x, new_storage(0, x.device), 0, [0]),
    aten.record_stream.default: lambda x, stream: None,
}
