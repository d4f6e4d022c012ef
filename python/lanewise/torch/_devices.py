"""The devices that PyTorch knows as "lanewise:0" and so on, and tensors on them."""

import functools
import secrets
import struct
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from .. import _native
from .._device import open_device
from .._native import Error

NAME = "lanewise"
totals = Counter[str]()
"""Of what the devices do not count themselves."""
when_lost: list[Callable[[], None]] = []
"""Called before a device that was lost is opened again."""

# DLPack's code for each type.
_CODES = {
    **dict.fromkeys([torch.int8, torch.int16, torch.int32, torch.int64], 0),
    **dict.fromkeys([torch.uint8, torch.uint16, torch.uint32, torch.uint64], 1),
    **dict.fromkeys([torch.float16, torch.float32, torch.float64], 2),
    torch.bfloat16: 4,
    **dict.fromkeys([torch.complex32, torch.complex64, torch.complex128], 5),
    torch.bool: 6,
    torch.float8_e4m3fn: 10,
    torch.float8_e5m2: 12,
}
_STATE = struct.Struct("<QQ")
_open: dict[int, _native.Device] = {}
_opening = threading.Lock()
used: list[_native.Device] = []
"""All that have held tensors, the lost ones too."""


@functools.cache
def ranked() -> list[_native.DeviceInfo]:
    """The best first."""
    return sorted(_native.devices(), key=lambda each: each.rank)


def info_of(index: int) -> _native.DeviceInfo:
    if not 0 <= index < len(ranked()):
        names = ", ".join(f"{NAME}:{i} is {each.target.name}" for i, each in enumerate(ranked()))
        raise Error(f"there is no device {NAME}:{index}; {names}")
    return ranked()[index]


def device_at(index: int) -> _native.Device:
    if (device := _open.get(index)) and not device.is_lost:
        return device
    with _opening:
        if (opened := open_device(info_of(index).index)) not in used:
            for forget in when_lost if device else ():
                forget()
            opened.keep_memory()
            used.append(opened)
        _open[index] = opened
        return opened


def is_on_device(tensor: Tensor) -> bool:
    return bool(tensor.device.type == NAME)


def layout_of(
    index: int, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int]
) -> _native.Layout:
    if dtype not in _CODES:
        raise Error(f"no device has {dtype}; keep such tensors on the CPU")
    return _native.Layout(index, (_CODES[dtype], 8 * dtype.itemsize), shape, strides)


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> list[int]:
    """`order` lists the dimensions from the outermost in memory."""
    strides, step = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim] = step
        step *= shape[dim] or 1
    return strides


@dataclass
class Generator:
    """A draw's numbers follow from the seed and from how many draws came before it."""

    seed: int = field(default_factory=lambda: secrets.randbits(63))
    draws: int = 0
    _drawing: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def of(cls, state: Tensor) -> "Generator":
        if (state.dtype, state.shape) != (torch.uint8, (_STATE.size,)):
            raise Error("this is no state from `torch.lanewise.get_rng_state`")
        return cls(*_STATE.unpack(bytes(state.tolist())))

    def state(self) -> Tensor:
        packed = _STATE.pack(self.seed, self.draws)
        return torch.tensor(list(packed), dtype=torch.uint8, device="cpu")

    def reserve(self, count: int) -> tuple[int, int]:
        """The seed, and the number of the first of so many draws."""
        with self._drawing:
            self.draws += count
            return self.seed, self.draws - count


class _Generators(dict[int, Generator]):
    """By device. Seeding them all must open none."""

    seed: int | None = None

    def __missing__(self, index: int) -> Generator:
        return self.setdefault(index, Generator() if self.seed is None else Generator(self.seed))


generators = _Generators()
