"""How an op that is no primitive is spelled in others: by PyTorch where it knows, and else here."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table

from . import lists, others, transformers  # noqa: F401  They fill the table.
from .table import OWN

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


@functools.cache
def decomposition_of(op: Any) -> Callable[..., Any] | None:
    """It may return `NotImplemented`."""
    name = str(op.overloadpacket)
    if found := OWN.get(str(op)) or OWN.get(name) or lists.for_each(op):
        return found
    if op in decomposition_table:
        return decomposition_table[op]  # type: ignore[no-any-return]
    if op.has_kernel_for_dispatch_key(_COMPOSITE):
        return op.decompose  # type: ignore[no-any-return]
    if name.endswith("_copy") and torch.Tag.view_copy in op.tags:
        view = getattr(torch.ops.aten, name.removeprefix("aten.").removesuffix("_copy"))
        return lambda *arguments: torch.utils._pytree.tree_map(torch.clone, view(*arguments))
    # PyTorch's references end in `prims`, each of which names the ATen ops that run it.
    return getattr(op, "impl_aten", None)
