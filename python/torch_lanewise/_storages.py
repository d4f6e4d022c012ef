"""What PyTorch would ask of an allocator, for which it has no hook in Python."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from lanewise.torch._devices import NAME
from torch import Tensor, UntypedStorage

from ._memory import new_storage, resize_storage

aten = torch.ops.aten
_pinned: "weakref.WeakSet[UntypedStorage]" = weakref.WeakSet()


def pin(x: Tensor, device: Any = None) -> Tensor:
    """A plain copy will do: uploads pass through the runtime's own staging memory."""
    copy = x.clone()
    _pinned.add(copy.untyped_storage())
    return copy


HOST_KERNELS: dict[Any, Callable[..., Any]] = {
    aten._pin_memory.default: pin,
    aten.is_pinned.default: lambda x, device=None: x.untyped_storage() in _pinned,
}


def extend_storages() -> None:
    """`deepcopy`, `torch.save` and `torch.load` make storages by themselves."""
    make, resize, like = UntypedStorage.__new__, UntypedStorage.resize_, UntypedStorage.new

    def new(kind: type, *arguments: Any, **options: Any) -> Any:
        device = options.get("device")
        if device is None or torch.device(device).type != NAME:
            return make(kind, *arguments, **options)
        on_host = (
            make(kind, *arguments) if arguments and not isinstance(arguments[0], int) else None
        )
        if on_host is not None:
            return on_host.to(device=device)
        return new_storage(arguments[0] if arguments else 0, torch.device(device))

    def resize_(storage: UntypedStorage, size: int) -> Any:
        return (resize_storage if storage.device.type == NAME else resize)(storage, size)

    def new_like(storage: UntypedStorage) -> Any:
        return new_storage(0, storage.device) if storage.device.type == NAME else like(storage)

    UntypedStorage.__new__ = staticmethod(new)
    UntypedStorage.resize_, UntypedStorage.new = resize_, new_like
