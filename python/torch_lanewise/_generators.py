"""`torch.Generator("lanewise")`, for which PyTorch has no hook in Python."""

from typing import Any

import torch
from lanewise._native import current_index
from lanewise.torch._devices import NAME

_Native = torch.Generator


class _DeviceGenerator(_Native):  # type: ignore[misc, valid-type]  # The checker has no PyTorch.
    """It lies on the host, and gives the seed of each draw."""

    index = 0

    @property
    def device(self) -> torch.device:
        return torch.device(NAME, self.index)


class _StandsForNative(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _Native)

    def __getattr__(cls, name: str) -> Any:
        return getattr(_Native, name)


class Generator(metaclass=_StandsForNative):
    def __new__(cls, device: Any = "cpu") -> Any:
        if (device := torch.device(device)).type != NAME:
            return _Native(device)
        generator = _DeviceGenerator("cpu")
        generator.index = current_index() if device.index is None else device.index
        return generator
