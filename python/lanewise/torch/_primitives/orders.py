"""Scans, sorts, searches, and what depends on the number of chosen elements."""

import functools
from typing import Any

from ..._ir.arrays import Array, apply, compute, reduce_axes
from ..._ir.control import State, repeat_while
from ..._ir.elements import BOOL, F32, I32, I64, U8, U32, U64
from ..._ir.indices import Size, Sizes, as_index, delinearized, pick, same
from ..._ir.orders import scan, sort
from ..._ir.scalars import (
    Operand,
    Scalar,
    binary,
    bitcast,
    call,
    constant,
    convert,
    equal,
    is_nan,
    maximum,
    minimum,
    where,
)
from ..._ir.shapes import flatten, head
from .elementwise import common_element
from .indexing import checked
from .reductions import positions
from .table import Spec, Specs, at_least_1d, axis, primitive


def _running(kind: str, x: Array, dim: int) -> Array:
    return scan(at_least_1d(x), axis(dim, x), functools.partial(binary, kind))


primitive("cumsum")(lambda out, x, dim: _running("add", x.to(out.element), dim))
primitive("cumprod")(lambda out, x, dim: _running("multiply", x.to(out.element), dim))


def _running_extreme(kind: str, outs: Specs, x: Array, dim: int) -> list[Array]:
    """Among equal ones, the index is the last's."""
    x = at_least_1d(x)
    best = _running(kind, x, dim)
    places = apply(
        lambda place, each, extreme: where(equal(each, extreme) | is_nan(each), place, 0),
        positions(x, axis(dim, x)),
        x,
        best,
    )
    return [best, _running("maximum", places, dim)]


primitive("cummax")(functools.partial(_running_extreme, "maximum"))
primitive("cummin")(functools.partial(_running_extreme, "minimum"))


def _log_added(a: Scalar, a_rest: Operand, b: Scalar, b_rest: Operand) -> tuple[Scalar, Scalar]:
    """Each side stands for `x + log1p(rest)`, and so does the result."""
    high, low = maximum(a, b), minimum(a, b)
    share = where(equal(low, high), 1, call("exp", low - high))
    return high, where(a >= b, a_rest + share + share * b_rest, b_rest + share + share * a_rest)


def _log_total(high: Scalar, rest: Scalar) -> Scalar:
    return high + call("log1p", rest)


def _packed(high: Scalar, rest: Scalar) -> Scalar:
    return bitcast(high, U32).to(U64) | bitcast(rest, U32).to(U64) << 32


def _unpacked(pair: Scalar) -> tuple[Scalar, Scalar]:
    return bitcast(pair.to(U32), F32), bitcast((pair >> 32).to(U32), F32)


@primitive("logcumsumexp _logcumsumexp")
def logcumsumexp(out: Spec, x: Array, dim: int) -> Array:
    x = at_least_1d(x).widened()
    if x.element is not F32:
        return scan(x, axis(dim, x), lambda a, b: _log_total(*_log_added(a, 0, b, 0)))
    # PyTorch sums in f64. With the maximum kept apart, a result here is also rounded only once.
    pairs = scan(
        apply(lambda each: _packed(each, constant(0, F32)), x),
        axis(dim, x),
        lambda a, b: _packed(*_log_added(*_unpacked(a), *_unpacked(b))),
    )
    return apply(lambda pair: _log_total(*_unpacked(pair)), pairs)


def _sorted(x: Array, dim: int, descending: bool) -> list[Array]:
    x = at_least_1d(x.to(U8) if x.element is BOOL else x)
    return sort(x, axis(dim, x), descending, positions(x, axis(dim, x), I64))


@primitive("sort.default")
def sort_default(outs: Specs, x: Array, dim: int, descending: bool) -> list[Array]:
    return _sorted(x, dim, descending)


@primitive("sort.stable")
def sort_stable(outs: Specs, x: Array, *, stable: Any, dim: int, descending: bool) -> list[Array]:
    return _sorted(x, dim, descending)


@primitive("topk")
def topk(outs: Specs, x: Array, k: Size, dim: int, largest: bool, is_sorted: bool) -> list[Array]:
    return [head(each, outs[0].shape or [1]) for each in _sorted(x, dim, largest)]


def first_where(count: Size, holds: Any) -> Scalar:
    """The first of `count` places for which something `holds` that then stays so, or `count`."""

    def halve(bounds: State) -> State:
        middle = (bounds[0] + bounds[1]) >> 1
        is_past = holds(as_index(middle))
        return [where(is_past, bounds[0], middle + 1), where(is_past, middle, bounds[1])]

    return repeat_while([constant(0, I32), convert(count, I32)], lambda b: b[0] < b[1], halve)[0]


@primitive("searchsorted")
def searchsorted(
    out: Spec,
    line: Array,
    values: Array | Operand,
    *,
    out_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Array | None = None,
) -> Array:
    common, right = common_element(line, values), right or side == "right"

    def element(at: Sizes) -> Scalar:
        row = at[: line.rank - 1]
        value = convert(values.at(at) if isinstance(values, Array) else values, common)

        def is_past(place: Size) -> Scalar:
            if sorter:
                place = checked(sorter.at([*row, place]), line.shape[-1])
            each = line.at([*row, place]).to(common)
            return each > value if right else each >= value

        return first_where(line.shape[-1], is_past)

    return compute(out.shape, element)


@primitive("bucketize")
def bucketize(out: Spec, values: Any, line: Array, *, out_int32: bool, right: bool) -> Array:
    return searchsorted(out, line, values, out_int32=out_int32, right=right)


def _owners(counts: Array, total: Size | None) -> Array:
    """With each place repeated as often as its count says. Without a `total`, it is read back."""
    ends = _running("add", counts.to(I32), 0)
    length = ends.shape[0]
    if total is None:
        total = as_index(reduce_axes("add", [0], counts.to(I32)).at([0]))
    return compute(
        [total], lambda at: first_where(length, lambda i: ends.at([i]) > convert(at[0], I32))
    )


@primitive("repeat_interleave.Tensor")
def repeat_interleave(out: Spec, counts: Array, *, output_size: Size | None) -> Array:
    return _owners(flatten(counts), output_size)


def _coordinates(x: Array, total: Size | None, filler: Size = 0) -> Array:
    chosen = flatten(x.to(BOOL))
    places = _owners(chosen, total)

    def coordinate(at: Sizes) -> Scalar:
        place = as_index(places.at(at[:1]))
        result: Size = 0
        for dim, each in enumerate([] if x.is_empty else delinearized(place, x.shape)):
            result = pick(same(at[1], dim), each, result)
        return convert(pick(same(place, chosen.shape[0]), filler, result), I64)

    return compute([places.shape[0], x.rank], coordinate)


@primitive("nonzero")
def nonzero(out: Spec, x: Array) -> Array:
    return _coordinates(x, None)


@primitive("nonzero_static")
def nonzero_static(out: Spec, x: Array, *, size: Size, fill_value: int) -> Array:
    return _coordinates(x, size, fill_value)
