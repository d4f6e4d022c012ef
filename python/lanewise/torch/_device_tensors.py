"""PyTorch's tensors on a device, in and out of a compiled program, with no copy."""

import array
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._native import Error
from .._program import _Instance
from ._devices import dense_strides, device_at, is_on_device, layout_of
from ._layouts import inverse, row_major
from ._primitives.table import ELEMENTS
from ._tensors import Passing, Result

_NUMBER_CODES = {"i64": "q", "index": "q", "f64": "d", "i1": "b"}
# The first of two types with one spelling is the signed one.
_DTYPES = {element.name: dtype for dtype, element in reversed(ELEMENTS.items())} | {
    "index": torch.int64,
    **{f"si{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": getattr(torch, f"uint{bits}") for bits in (8, 16, 32, 64)},
}


class _Call:
    """Copies a tensor only if a kernel cannot take it as it lies."""

    def __init__(self, tensors: Sequence[Any], writes: bool) -> None:
        self.held: list[Any] = []
        self._copied_back: list[tuple[Tensor, Tensor]] = []
        starts = [
            x.untyped_storage().data_ptr() for x in tensors if writes and isinstance(x, Tensor)
        ]
        self._shared = (
            {x for x in starts if starts.count(x) > 1} if len(set(starts)) < len(starts) else set()
        )

    def _is_usable(self, x: Tensor, is_written: bool) -> bool:
        is_shared = is_written and self._shared and x.untyped_storage().data_ptr() in self._shared
        return not (is_shared or x.is_conj() or x.is_neg())

    def _copy_of(self, x: Tensor, strides: Sequence[int], is_written: bool) -> Tensor:
        copy = torch.empty_strided(x.shape, strides, dtype=x.dtype, device=x.device)
        self.held.append(copy.copy_(x.detach()))
        if is_written:
            self._copied_back.append((x, copy))
        return copy

    def dense(self, x: Tensor, element: str, order: list[int], is_written: bool) -> _native.Buffer:
        if x.is_cpu or not x.numel():
            self.held.append(host := row_major(x.cpu().permute(order)))
            return _native.Buffer.at(host.const_data_ptr(), element, host.shape)
        found = self._is_usable(x, is_written) and _native.dense_array(
            x, element, order, is_written
        )
        return found or self.dense(
            self._copy_of(x, dense_strides(x.shape, order), is_written), element, order, False
        )

    def strided(self, x: Tensor, element: str, is_written: bool) -> list[_native.Buffer]:
        if not self._is_usable(x, is_written):
            x = self._copy_of(x, x.stride(), is_written)
        storage = _native.whole_storage(x if x.numel() else x.new_empty(1), element)
        return [self.number(x.storage_offset(), "index"), storage]

    def number(self, value: Any, element: str) -> _native.Buffer:
        self.held.append(word := array.array(_NUMBER_CODES[element], [value]))
        return _native.Buffer.at(word.buffer_info()[0], element, [])

    def finish(self) -> None:
        for x, copy in self._copied_back:
            x.detach().copy_(copy)


class DeviceFunction:
    """As `TensorFunction`, for tensors on the device with that index."""

    def __init__(
        self,
        instance: _Instance,
        index: int,
        passings: Sequence[Passing | None],
        results: Sequence[Result],
    ) -> None:
        self._instance, self._index, self._passings = instance, index, passings
        self._results = [(getattr(torch, name), order, inverse(order)) for name, order in results]
        self._elements = [each.element for each in instance.compiled.function("main").arguments]
        self._writes = any(each and each.is_written for each in passings)

    def __call__(self, arguments: Sequence[Any], strides: Sequence[Any]) -> list[Tensor]:
        call = _Call(arguments, self._writes)
        operands: list[_native.Buffer] = []
        for value, passing in zip(arguments, self._passings, strict=True):
            if passing is None:
                operands.append(call.number(value, self._elements[len(operands)]))
            elif passing.is_strided:
                operands += call.strided(
                    value, self._elements[len(operands) + 1], passing.is_written
                )
            else:
                element = self._elements[len(operands)]
                operands.append(call.dense(value, element, passing.order, passing.is_written))
        device, executable = self._instance.load("main")
        buffers, tensors = _native.call_later(executable, operands), []
        call.finish()
        for buffer, (dtype, order, places), steps in zip(
            buffers, self._results, strides, strict=True
        ):
            sizes = buffer.shape
            shape = [sizes[dim] for dim in places]
            layout = layout_of(self._index, dtype, shape, steps or dense_strides(shape, order))
            tensors.append(_native.make_tensor(device, buffer, layout))
        return tensors


class TensorArguments:
    """For a call of the user's own `Program`."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self._tensors = [x for x in arguments if isinstance(x, Tensor) and is_on_device(x)]
        self._call = _Call(self._tensors, writes=True)
        self._written: list[Tensor] = []

    def buffer_of(self, x: Tensor, name: str, element: str, is_memref: bool) -> _native.Buffer:
        if x.dtype not in ELEMENTS or (
            x.dtype != _DTYPES.get(element) and ELEMENTS[x.dtype].name != element
        ):
            raise Error(f"{name} needs {element}, but is {x.dtype}; convert it with `.to()`")
        if is_memref and any(
            torch._C._overlaps(x, y) and x.data_ptr() == y.data_ptr() for y in self._written
        ):
            raise Error(f"{name} overlaps another memref in memory; pass a copy for one")
        self._written += [x] * is_memref
        return self._call.dense(x, element, list(range(x.ndim)), is_memref)

    def finish(self, buffers: Sequence[_native.Buffer]) -> list[Tensor]:
        self._call.finish()
        torch.autograd.graph.increment_version(self._written)
        index, tensors = self._tensors[0].device.index, []
        for buffer in buffers:
            if buffer.element not in _DTYPES:
                raise Error(f"PyTorch has no type for a result of {buffer.element}")
            strides = dense_strides(buffer.shape, range(len(buffer.shape)))
            layout = layout_of(index, _DTYPES[buffer.element], buffer.shape, strides)
            tensors.append(_native.make_tensor(device_at(index), buffer, layout))
        return tensors
