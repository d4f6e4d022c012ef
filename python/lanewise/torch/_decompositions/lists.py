"""The `_foreach` ops, as the op on each tensor."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
_PREFIX = "_foreach_"


def _norm(x: Tensor, order: float = 2, dtype: torch.dtype | None = None) -> Tensor:
    return torch.linalg.vector_norm(x, order, dtype=dtype)


def _scaled(op: Any) -> Callable[..., Tensor]:
    return lambda x, a, b, value=1: op(x, a, b, value=value)


_SPELLED_OTHERWISE: dict[str, Callable[..., Tensor]] = {
    "addcdiv": _scaled(torch.addcdiv),
    "addcmul": _scaled(torch.addcmul),
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": _norm,
    "powsum": lambda x, order=2, dtype=None: x.to(dtype or x.dtype).abs().pow(order).sum(),
}


def for_each(op: Any) -> Callable[..., Any] | None:
    name = op.overloadpacket.__name__
    if not name.startswith(_PREFIX) or op._overloadname.endswith("out"):
        return None
    name = name.removeprefix(_PREFIX)
    single = _SPELLED_OTHERWISE.get(name) or getattr(torch, name, None) or getattr(aten, name, None)
    if name.endswith("_") or not single:
        return None

    def decomposition(*arguments: Any, **options: Any) -> Any:
        if name.startswith("addc") and isinstance(arguments[-1], Tensor):
            # A tensor holds the factors.
            combine = torch.mul if name == "addcmul" else torch.div
            rows = zip(*arguments[:3], arguments[3].unbind(), strict=True)
            return [x + combine(value * a, b) for x, a, b, value in rows]
        count = len(next(each for each in arguments if isinstance(each, list | tuple)))
        columns = [each if isinstance(each, list | tuple) else [each] * count for each in arguments]
        return [single(*row, **options) for row in zip(*columns, strict=True)]

    return decomposition
