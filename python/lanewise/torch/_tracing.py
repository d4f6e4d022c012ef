"""What AOTAutograd must do differently while it traces for Lanewise."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dispatch.python import no_python_dispatcher

from ._layouts import inverse
from ._symbols import SYMBOLIC

aten = torch.ops.aten
_KEYS = torch._C.DispatchKey.Autograd, torch._C.DispatchKey.CompositeImplicitAutograd
_RESIZINGS = [
    *(
        f"{kind}{rank}d"
        for kind in ("upsample_nearest", "_upsample_nearest_exact")
        for rank in "123"
    ),
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d"),
]


def _resize(op: Any, theirs: Any, x: Tensor, sizes: Sequence[Any] | None, *rest: Any) -> Tensor:
    """The overload that takes sizes or factors, in terms of `op`, which takes both."""
    factors = rest[-1] or [None] * (x.ndim - 2)
    # PyTorch has no shapes for the gradients of dynamic sizes.
    if any(isinstance(each, SYMBOLIC) for each in (*x.shape, *(sizes or factors))):
        return theirs(x, sizes, *rest)
    sizes = sizes or [int(n * factor) for n, factor in zip(x.shape[2:], factors, strict=True)]
    with no_python_dispatcher():
        return op(x, sizes, *rest[:-1], *factors)


@contextlib.contextmanager
def resizing_kept_whole() -> Iterator[None]:
    """PyTorch would spell it as gathers before autograd sees it, and its gradient as scatters."""
    packets = [getattr(aten, name) for name in _RESIZINGS]
    with contextlib.ExitStack() as stack:
        for packet in packets:
            kernels = packet.vec.py_kernels
            own = {key: functools.partial(_resize, packet.default, kernels[key]) for key in _KEYS}
            stack.callback(packet.vec._dispatch_cache.clear)
            stack.callback(kernels.update, dict(kernels))
            kernels.update(own)
            packet.vec._dispatch_cache.clear()
        yield


def _dropout(x: Tensor, p: float, train: bool | None) -> Any:
    """The mask does not depend on `x`, so PyTorch can draw it before the device starts."""
    if train is False or p in (0, 1) or x.device.type != "cpu":
        return NotImplemented
    # Eager PyTorch draws in the order of memory.
    order = list(torch._prims_common.compute_elementwise_output_logical_to_physical_perm(x)[0])
    drawn = aten.bernoulli.p(torch.empty([x.shape[dim] for dim in order], dtype=x.dtype), 1 - p)
    kept = drawn.permute(inverse(order)) != 0
    return x * kept * (1 / (1 - p)), kept


BEFORE_PARTITIONING = {aten.native_dropout.default: _dropout}
