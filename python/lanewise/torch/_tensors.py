"""PyTorch's tensors in and out of a compiled program. Weights stay on the device."""

import contextlib
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _native
from .._device import Selector
from .._program import _Instance

# Of a larger weight, only this much is compared at each call.
_SAMPLED_BYTES = 1024


@dataclass
class _Storage:
    """The copies of the weights that lie in one storage, by device and view."""

    is_watched: bool = False
    copies: dict[Any, tuple[Any, _native.Buffer]] = field(default_factory=dict)


_resident: weakref.WeakKeyDictionary[Any, _Storage] = weakref.WeakKeyDictionary()
_uploading = threading.Lock()


def forget_weights() -> None:
    """Drops the weights' copies on the device, so that the next call uploads them again."""
    _resident.clear()


def _plain(tensor: Tensor) -> Tensor:
    return tensor.detach().resolve_conj().resolve_neg().contiguous()


def _view(tensor: Tensor, element: str) -> _native.Buffer:
    return _native.Buffer.at(tensor.const_data_ptr(), element, tensor.shape)


def _watch(tensor: Tensor) -> bool:
    """Makes the storage copy-on-write. With no other owner, a write only clears that mark."""
    with contextlib.suppress(RuntimeError):
        tensor.detach()._lazy_clone()
    return bool(torch._C._is_cow_tensor(tensor))


def _on_device(
    device: _native.Device, weight: Tensor, element: str, trains: bool
) -> _native.Buffer:
    """The weight's copy, which is uploaded again only if the weight has changed.

    A write through `.data` leaves `_version` as it is, so the storage is watched. That fails for
    a mapped file, whose bytes are compared instead: all in training, and else a sample.
    """
    memory = weight.untyped_storage()
    storage = _resident.get(memory)
    if storage is None or (storage.is_watched and not torch._C._is_cow_tensor(weight)):
        storage = _resident[memory] = _Storage(_watch(weight))
    address, size = weight.const_data_ptr(), weight.nbytes
    compared = size if trains and not storage.is_watched else _SAMPLED_BYTES
    version = None if weight.is_inference() else weight._version
    stamp = address, version, _native.fingerprint(address, size, compared)
    key = device, weight.storage_offset(), weight.shape, weight.stride(), element
    if key not in storage.copies or storage.copies[key][0] != stamp:
        plain = _plain(weight)
        storage.copies[key] = stamp, device.upload_buffer(_view(plain, element))
    return storage.copies[key][1]


def _is_weight(tensor: Tensor) -> bool:
    """Dynamo marks a module's buffers."""
    held = isinstance(tensor, torch.nn.Parameter) or hasattr(tensor, "_dynamo_static_input_type")
    return held and (tensor.is_contiguous() or torch.ops.aten.is_non_overlapping_and_dense(tensor))


def describe_result(tensor: Tensor) -> tuple[str, list[int] | None]:
    """Its type, and its dimensions from the outermost in memory unless it is row-major."""
    strides = [getattr(getattr(each, "node", None), "hint", each) for each in tensor.stride()]
    if None in strides or 0 in strides:
        return str(tensor.dtype), None
    order = sorted(range(tensor.ndim), key=lambda dim: -strides[dim])
    return str(tensor.dtype), None if order == sorted(order) else order


class TensorFunction:
    """Calls a program with tensors. The results have the strides that eager PyTorch gives."""

    def __init__(
        self,
        program: _native.Program,
        results: Sequence[tuple[str, list[int] | None]],
        device: Selector,
        trains: bool = False,
    ) -> None:
        self.program, self.results = program, results
        self._instance = _Instance(program, device)
        self._name = program.function_names[0]
        self._arguments = [
            (each.element, each.dtype) for each in program.function(self._name).arguments
        ]
        self._trains = trains

    def __call__(self, arguments: Sequence[Any]) -> list[Tensor]:
        device, executable = self._instance.load(self._name)
        operands: list[Any] = []
        held = []
        with _uploading:
            for value, (element, dtype) in zip(arguments, self._arguments, strict=True):
                if not isinstance(value, Tensor):
                    operands.append(np.array(value, dtype))
                elif _is_weight(value):
                    operands.append(_on_device(device, value, element, self._trains))
                else:
                    held.append(_plain(value))
                    operands.append(_view(held[-1], element))
        tensors = []
        for buffer, (dtype, order) in zip(
            executable.call(operands, False), self.results, strict=True
        ):
            tensor = torch.empty(
                buffer.shape, dtype=getattr(torch, dtype.removeprefix("torch.")), device="cpu"
            )
            device.download_to(buffer, _view(tensor, buffer.element))
            if order:
                tensor = torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)
            tensors.append(tensor)
        return tensors
