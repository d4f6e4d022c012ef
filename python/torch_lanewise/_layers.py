"""Layers that reach a device through other ops than they reach the CPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._attention import attention
from ._forms import Leaf, Target, Work
from ._kernels import Kernel, work_for
from ._results import like

aten = torch.ops.aten
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def _plan_batch_norm(
    x: Leaf, weight: Any, bias: Any, mean: Any, variance: Any, trains: bool, *rest: Any
) -> Work:
    """The op changes the running statistics, though its schema does not say so."""
    given = [each.value for each in (weight, bias, mean, variance) if each]
    channels = x.value.shape[1]
    if any(each.numel() != channels for each in given) or not (trains or (mean and variance)):
        raise RuntimeError(f"batch_norm needs weights and statistics of {channels} elements")
    dtype = given[0].dtype if given else x.value.dtype
    saved = torch.empty(channels * trains, dtype=dtype, device="meta")
    targets = [Target(like(x.value, x.value.dtype)), Target(saved), Target(saved)]
    targets += [Target(each.value, each) for each in (mean, variance) if trains and each]
    arguments = [x, weight, bias, mean, variance, trains, *rest]
    work = work_for(aten._native_batch_norm_legit_functional.default, arguments, {}, targets)
    work.name, work.returned = "aten::native_batch_norm", range(3)
    return work


_batch_norm = Kernel(_plan_batch_norm)


def _split_at(x: Tensor, places: Tensor, dim: int = 0) -> Any:
    return aten.tensor_split.tensor_indices_or_sections._op_dk(_COMPOSITE, x, places.cpu(), dim)


KERNELS: dict[Any, Callable[..., Any]] = {
    aten.native_batch_norm.default: _batch_norm,
    aten._native_batch_norm_legit.default: _batch_norm,
}
COMPOSITES: dict[Any, Callable[..., Any]] = {
    aten.scaled_dot_product_attention.default: attention,
    aten.tensor_split.tensor_indices_or_sections: _split_at,
    # So that `model.to` keeps its parameters, which optimizers and tied layers refer to.
    aten._has_compatible_shallow_copy_type.default: lambda a, b: (
        a.layout == b.layout and not (a.is_meta or b.is_meta)
    ),
}
