"""What an op's schema says: its variant that changes nothing, and which integers are sizes."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

import torch
from lanewise.torch._primitives.table import size_names
from torch import Tensor

from ._forms import Leaf, Whole

aten = torch.ops.aten
_TENSOR_OPTIONS = {"dtype", "layout", "device", "pin_memory", "memory_format"}


def op_named(name: str) -> Any:
    """As the dispatcher spells it, like `aten::add.Tensor`."""
    space, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, space), packet), overload or "default")


def has_kernel(op: Any, key: str) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key))


def base_name(name: str) -> str:
    """That of an in-place op, without what marks it so."""
    if name.startswith("__"):
        return name.replace("__i", "__", 1) if name.endswith("shift__") else name
    return name.removesuffix("_")


def _inputs(op: Any) -> list[tuple[str, str]]:
    return [
        (each.name if each.kwarg_only else "", str(each.type))
        for each in op._schema.arguments
        if not each.is_out and not (each.kwarg_only and each.name in _TENSOR_OPTIONS)
    ]


@functools.cache
def written_by(op: Any) -> list[int | str]:
    """The places or the names of the arguments that it changes."""
    arguments = enumerate(op._schema.arguments)
    return [each.name if each.kwarg_only else i for i, each in arguments if each.is_write]


@functools.cache
def functional_of(op: Any) -> Any:
    """The op whose results are what this one writes, or None."""
    if not (written := written_by(op)):
        return op
    if written != [0] and not all(isinstance(each, str) for each in written):
        return None
    name, space = base_name(op.overloadpacket.__name__), getattr(torch.ops, op.namespace)
    for packet in filter(None, (getattr(space, name + end, None) for end in ("_functional", ""))):
        for other in (getattr(packet, overload) for overload in packet.overloads()):
            fits = _inputs(other) == _inputs(op) and len(other._schema.returns) == len(written)
            if (
                fits
                and not other._schema.is_mutable
                and torch._C._dispatch_has_kernel(other.name())
            ):
                return other
    return None


def with_leaves(tree: Any, places: Iterator[int] | None = None) -> Any:
    """In the order in which a launch finds them."""
    places = places or itertools.count()
    if isinstance(tree, dict):
        return {name: with_leaves(each, places) for name, each in tree.items()}
    if isinstance(tree, list | tuple):
        return [with_leaves(each, places) for each in tree]
    return Leaf(next(places), tree) if isinstance(tree, Tensor | float | bytes) else tree


def plain(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {name: plain(each) for name, each in tree.items()}
    if isinstance(tree, list | tuple):
        return [*map(plain, tree)]
    return tree.value if isinstance(tree, Leaf | Whole) else tree


@functools.cache
def _varies(op: Any) -> dict[int | str, bool]:
    """For each argument, by its place and by its name."""
    found: dict[int | str, bool] = {}
    for place, each in enumerate(op._schema.arguments):
        # Only the schema's text tells a SymInt from an int.
        is_value = re.search(rf"\b(SymInt|Scalar|Tensor)\S* {each.name}\b", str(op._schema))
        found[place] = found[each.name] = bool(is_value) or each.name in size_names(op)
    return found


def _whole(x: Any) -> Any:
    if isinstance(x, list):
        return [*map(_whole, x)]
    return Whole(x) if type(x) is int else x


def with_wholes(op: Any, arguments: list[Any], options: dict[str, Any]) -> tuple[Any, Any]:
    varies = _varies(op)
    return (
        [_whole(x) if varies[place] else x for place, x in enumerate(arguments)],
        {name: _whole(x) if varies.get(name) else x for name, x in options.items()},
    )
