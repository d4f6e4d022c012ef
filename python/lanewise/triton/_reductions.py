"""Reductions, scans and other ops that bring a scalar function."""

import math
from collections.abc import Callable, Sequence

from .._ir.builder import current
from .._ir.elements import I32, INDEX, Element
from .._ir.scalars import (
    Number,
    Scalar,
    constant,
    convert,
    highest,
    lowest,
    spread,
    vector_type,
    where,
)
from . import _vectors
from ._checks import is_below
from ._kernel import Kernel, translates
from ._syntax import Op
from ._tiles import Tile, tile_of
from ._vectors import Memory, for_each_element

# The kind of each combiner that `vector` has, and what it leaves a value unchanged with.
_KINDS: dict[str, tuple[str, Callable[[Element], Number]]] = {
    "arith.addf": ("add", lambda _: -0.0),
    "arith.addi": ("add", lambda _: 0),
    "arith.mulf": ("mul", lambda _: 1),
    "arith.muli": ("mul", lambda _: 1),
    "arith.andi": ("and", lambda _: -1),
    "arith.ori": ("or", lambda _: 0),
    "arith.xori": ("xor", lambda _: 0),
    "arith.maxsi": ("maxsi", lambda element: lowest(element) if element.bits > 1 else -1),
    "arith.minsi": ("minsi", lambda element: highest(element) if element.bits > 1 else 0),
    "arith.maxui": ("maxui", lambda _: 0),
    "arith.minui": ("minui", lambda _: -1),
    "arith.maxnumf": ("maxnumf", lambda _: math.nan),
    "arith.minnumf": ("minnumf", lambda _: math.nan),
    "arith.maximumf": ("maximumf", lowest),
    "arith.minimumf": ("minimumf", highest),
}
_SCALAR_ONLY = ("tt.call", "tt.load", "tt.store", "tt.splat", "tt.make_range", "cf.", "tt.atomic")


def _kind_of(op: Op, x: Scalar) -> tuple[str, Scalar] | None:
    body = op.body()
    first, last = body.ops[0], body.ops[-1]
    if first.name not in _KINDS or last.operands != first.results or len(body.ops) != 2:
        return None
    kind, identity = _KINDS[first.name]
    is_plain = sorted(first.operands) == sorted(body.arguments)
    return (kind, constant(identity(x.element), x.element)) if is_plain else None


def _apply(kernel: Kernel, op: Op, operands: Sequence[Scalar]) -> list[Scalar]:
    """The op's function, for each element."""

    def call(arguments: Sequence[Scalar]) -> list[Scalar]:
        with kernel.setting(values=kernel.values.new_child(), region=op.regions[0]):
            return [each.value for each in kernel.run(op.body(), [*map(tile_of, arguments)])]

    if any(each.regions or each.name.startswith(_SCALAR_ONLY) for each in op.body().ops):
        return for_each_element(operands, call)
    with kernel.setting(lifted=operands[0].shape):
        return call(operands)


@translates("tt.reduce")
def reduce(kernel: Kernel, op: Op, *tiles: Tile) -> Sequence[Scalar]:
    axis, values = op.number("axis"), [each.value for each in tiles]
    if known := _kind_of(op, values[0]):
        return [_vectors.reduce(known[0], values[0], known[1], [axis])]
    while size := values[0].shape[axis] // 2:
        halves = [_vectors.part(x, axis, start, size) for start in (0, size) for x in values]
        values = _apply(kernel, op, halves)
    return [_vectors.reshape(x, op.type.shape) for x in values]


def _scan_by(kind: str, x: Scalar, identity: Scalar, axis: int) -> Scalar:
    others = (*x.shape[:axis], *x.shape[axis + 1 :])
    last = vector_type(others, x.element) if others else f"vector<{x.element}>"
    first = current().pure(f"vector.broadcast {identity} : {x.element} to {last}")
    settings = f"{{inclusive = true, reduction_dim = {axis}}}"
    text = f"vector.scan <{kind}>, {x}, {first} {settings} : {x.type}, {last}"
    return Scalar(current().values(2, text)[0], x.element, shape=x.shape)


def _scan_by_doubling(kernel: Kernel, op: Op, values: list[Scalar], axis: int) -> list[Scalar]:
    shape = values[0].shape
    size, at = shape[axis], _vectors.place(_vectors.step(shape[axis]), (axis,), shape)
    for reach in (1 << i for i in range(size.bit_length() - 1)):
        earlier = [
            _vectors.with_part(x, axis, reach, _vectors.part(x, axis, 0, size - reach))
            for x in values
        ]
        combined = _apply(kernel, op, [*earlier, *values])
        values = [where(at < reach, x, y) for x, y in zip(values, combined, strict=True)]
    return values


@translates("tt.scan")
def scan(kernel: Kernel, op: Op, *tiles: Tile) -> Sequence[Scalar]:
    axis = op.number("axis")

    def in_order(values: list[Scalar]) -> list[Scalar]:
        is_reversed = op.attributes["reverse"] == "true"
        return [_vectors.flip(x, axis) for x in values] if is_reversed else values

    values = in_order([each.value for each in tiles])
    if known := _kind_of(op, values[0]):
        return in_order([_scan_by(known[0], values[0], known[1], axis)])
    return in_order(_scan_by_doubling(kernel, op, values, axis))


@translates("tt.map_elementwise")
def map_elements(kernel: Kernel, op: Op, *tiles: Tile) -> Sequence[Scalar]:
    """The function takes `pack` elements of each operand, and gives as many of each result."""
    pack, shape = op.number("pack"), tiles[0].shape
    if pack == 1:
        return _apply(kernel, op, [each.value for each in tiles])
    rows = [_vectors.reshape(each.value, (math.prod(shape) // pack, pack)) for each in tiles]
    parts = _apply(kernel, op, [_vectors.part(x, 1, i, 1) for x in rows for i in range(pack)])
    results = []
    for first in range(0, len(parts), pack):
        whole = spread(parts[first], rows[0].shape)
        for i in range(1, pack):
            whole = _vectors.with_part(whole, 1, i, parts[first + i])
        results.append(_vectors.reshape(whole, shape))
    return results


@translates("tt.histogram")
def histogram(kernel: Kernel, op: Op, values: Tile, mask: Tile | None = None) -> Scalar:
    shape = op.type.shape
    counts = Memory.holding(spread(constant(0, I32), shape))

    def count(elements: list[Scalar]) -> list[Scalar]:
        at = convert(elements[0], INDEX)
        inside = is_below(at, constant(shape[0], INDEX))
        _vectors.when(inside, lambda: counts.update("addi", constant(1, I32), [at]))
        return []

    for_each_element([where(mask.value, values.value, -1) if mask else values.value], count)
    return counts.read(shape)
