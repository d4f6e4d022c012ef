"""Respells the ops of a graph that torch-mlir would lower wrongly as they stand."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from ._graphs import value_of

aten = torch.ops.aten
KEPT_OPS = "aten.flatten.using_ints", "aten.unflatten.int"
"""torch-mlir must not turn these back into views."""


def _groups(old: Sequence[Any], new: Sequence[Any]) -> Iterator[tuple[slice, slice]]:
    """Runs of the two shapes that hold equally many elements, as short as the symbols show."""

    def totals(shape: Sequence[Any]) -> list[Any]:
        running = [1]
        for size in shape:
            running.append(running[-1] * (size if isinstance(size, int) else size.node.expr))
        return running

    before, after = totals(old), totals(new)
    i = j = 0
    for end in range(1, len(old)):
        match = next((k for k in range(j + 1, len(new)) if after[k] == before[end] != 0), None)
        if match:
            yield slice(i, end), slice(j, match)
            i, j = end, match
    yield slice(i, len(old)), slice(j, len(new))


def _add(user: Node, target: Any, arguments: tuple[Any, ...], value: Any) -> Node:
    with user.graph.inserting_before(user):
        node = user.graph.call_function(target, arguments)
    node.meta = {**user.meta, "val": value, "tensor_meta": None}
    return node


def _spelled_out(view: Node, x: Node, dim: int, part: slice) -> list[Any]:
    """The sizes of that part of the view, which dimension `dim` of `x` splits into, with no -1."""
    shape = value_of(view).shape[part]
    sizes = [a if isinstance(a, int) else b for a, b in zip(shape, view.args[1][part], strict=True)]
    if -1 in sizes:
        open_dim = sizes.index(-1)
        rest = _add(view, aten.sym_size.int, (x, dim), math.prod(shape))
        for i, size in enumerate(sizes):
            if i != open_dim:
                rest = _add(view, operator.floordiv, (rest, size), value_of(rest) // shape[i])
        sizes[open_dim] = rest
    return sizes


def _split(view: Node) -> None:
    """Spells a view of a dynamic shape as dimensions that merge and split.

    torch-mlir sees no symbols, and guesses which dimensions belong together: it takes ?x?x16 to
    ?x16 by dropping the second. Merges and splits also fuse better than a general reshape.
    """
    x, result = view.args[0], value_of(view)
    shape = value_of(x).shape
    # From the last, so that the earlier dimensions keep their numbers.
    for old, new in reversed(list(_groups(shape, result.shape))):
        before, middle, after = shape[: old.start], result.shape[new], result.shape[new.stop :]
        with result.fake_mode:
            merged = result.new_empty([*before, math.prod(middle), *after])
            split = result.new_empty([*before, *middle, *after])
        if old.stop - old.start > 1:
            x = _add(view, aten.flatten.using_ints, (x, old.start, old.stop - 1), merged)
        if len(middle) > 1:
            x = _add(
                view,
                aten.unflatten.int,
                (x, old.start, _spelled_out(view, x, old.start, new)),
                split,
            )
    view.replace_all_uses_with(x)
    view.graph.erase_node(view)


def _wrap_indices(put: Node) -> None:
    """Negative indices count from the end, which torch-mlir forgets in an `index_put`."""
    x, indices, dim = put.args[0], list(put.args[1]), 0
    for i, index in enumerate(indices):
        value = None if index is None else value_of(index)
        is_mask = value is not None and value.dtype in (torch.bool, torch.uint8)
        if value is not None and not is_mask:
            size = value_of(x).shape[dim]
            if not isinstance(size, int):
                size = _add(put, aten.sym_size.int, (x, dim), size)
            is_negative = _add(put, aten.lt.Scalar, (index, 0), value < 0)
            moved = _add(put, aten.add.Scalar, (index, size), value)
            indices[i] = _add(put, aten.where.self, (is_negative, moved, index), value)
        dim += value.ndim if value is not None and is_mask else 1
    put.update_arg(1, indices)


def _dtype_of(node: Node) -> Any:
    return getattr(value_of(node), "dtype", None)


def _converted(user: Node, x: Node, dtype: torch.dtype) -> Node:
    return _add(
        user, torch.ops.prims.convert_element_type.default, (x, dtype), value_of(x).to(dtype)
    )


def _widen_bytes(node: Node) -> None:
    """In much of its arithmetic, torch-mlir takes a `uint8` as signed."""
    operands = node.all_input_nodes
    narrow = [each for each in operands if _dtype_of(each) == torch.uint8]
    # It compares bytes with each other rightly, and with a number as PyTorch does.
    if not narrow or _dtype_of(node) is None or (_dtype_of(node), narrow) == (torch.bool, operands):
        return
    for operand in narrow:
        node.replace_input_with(operand, _converted(node, operand, torch.int32))
    if _dtype_of(node) == torch.uint8 and "dtype" not in node.kwargs:
        result = _converted(node.next, node, torch.uint8)
        result.meta = node.meta
        node.meta = {**node.meta, "val": value_of(node).int(), "tensor_meta": None}
        node.replace_all_uses_with(result, lambda user: user is not result)


def rewrite(graph: Graph) -> None:
    for node in list(graph.nodes):
        if node.target in (aten.index_put.default, aten._unsafe_index_put.default):
            node.target = aten.index_put.default
            _wrap_indices(node)
        elif {torch.Tag.pointwise, torch.Tag.reduction} & {*getattr(node.target, "tags", ())}:
            _widen_bytes(node)
        elif node.target in (aten.view.default, aten._unsafe_view.default):
            old, new = value_of(node.args[0]).shape, value_of(node).shape
            if old and new and not all(isinstance(size, int) for size in (*old, *new)):
                _split(node)
