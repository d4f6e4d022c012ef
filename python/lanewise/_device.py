"""Devices, and arrays that stay on one between calls."""

import atexit
import contextlib
import functools
import os
import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._arrays import as_array, contiguous
from ._untraced import untraced

Selector = int | str | None
"""An index, a part of a name, or None for the best device."""

_DLPACK_CPU = 1
_open: dict[int, _native.Device] = {}
_opening = threading.Lock()


def devices() -> list[str]:
    """The names of the Vulkan devices, in the order of their indices."""
    return [each.target.name for each in _native.devices()]


_index_of = functools.cache(_native.choose_device)


def open_device(selector: Selector) -> _native.Device:
    """Programs and arrays share one open device, until it is lost."""
    key = _index_of("" if selector is None else str(selector))
    with _opening:
        if key not in _open or _open[key].is_lost:
            _open[key] = _native.Device(key, os.environ.get("LANEWISE_STAGING") == "1")
        return _open[key]


def synchronize(*, device: Selector = None) -> None:
    """Waits for all calls on a device, and raises a failure that no result has reported."""
    open_device(device).synchronize()


def shrink_all() -> None:
    """Frees the memory that the open devices keep between calls."""
    for device in list(_open.values()):
        if not device.is_lost:
            device.shrink()


@atexit.register
def _finish_work() -> None:
    """A driver's threads must be idle when its library is unloaded."""
    for device in _open.values():
        with contextlib.suppress(_native.Error):
            device.synchronize()


class DeviceArray:
    """An array on a device, from `to_device` or from a call with `on_device=True`."""

    __slots__ = ("_buffer", "_device")

    def __init__(self, device: _native.Device, buffer: _native.Buffer) -> None:
        self._device = device
        self._buffer = buffer

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._buffer.shape)

    @property
    def element(self) -> str:
        """As MLIR spells it."""
        return self._buffer.element

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of `numpy()`."""
        return np.dtype(self._buffer.dtype)

    @untraced
    def numpy(self) -> NDArray[Any]:
        """A copy on the host. It waits for the calls behind it, and raises their failure."""
        return self._device.download(self._buffer)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array on the device reaches the host only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        """Exports a copy on the host."""
        if options.get("copy") is False:
            raise BufferError("an array on the device reaches the host only as a copy")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    def __repr__(self) -> str:
        type_name = "x".join([*map(str, self.shape), self.element])
        return f"<lanewise.DeviceArray {type_name} on {self._device.target.name}>"


@untraced
def to_device(array: Any, element: str | None = None, *, device: Selector = None) -> DeviceArray:
    """A copy of `array` on a device. `element` names a type that numpy lacks, like "bf16"."""
    opened = open_device(device)
    return DeviceArray(opened, opened.upload(contiguous(as_array(array, "the array")), element))
