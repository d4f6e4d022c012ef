"""Embedding bags: the sum, mean or maximum of the rows that each run of ids names."""

from typing import Any

from ..._ir.arrays import Array, compute, full, reduce
from ..._ir.builder import Unsupported
from ..._ir.control import State, repeat
from ..._ir.elements import I64
from ..._ir.indices import Size, Sizes, as_index, clamped, less, pick, smaller
from ..._ir.orders import scatter
from ..._ir.scalars import Scalar, constant, convert, equal, maximum, unequal, where
from .indexing import checked
from .orders import first_where
from .table import Spec, Specs, primitive

# ATen's numbers.
_SUM, _MEAN, _MAX = range(3)


def _bag_of(offsets: Array, entry: Size) -> Size:
    return (
        as_index(first_where(offsets.shape[0], lambda i: less(entry, as_index(offsets.at([i])))))
        - 1
    )


def _counts(ids: Array, entry: Size, ignored: Size) -> Scalar:
    return unequal(ids.at([entry]).to(I64), convert(ignored, I64))


def _over_bag(ids: Array, offsets: Array, bag: Size, state: State, step: Any) -> State:
    count, bags = ids.shape[0], offsets.shape[0]
    following = as_index(offsets.at([smaller(bag + 1, bags - 1)]))
    first, end = as_index(offsets.at([bag])), pick(less(bag + 1, bags), following, count)
    return repeat(clamped(first, 0, count), clamped(end, 0, count), state, step)


def _sizes(ids: Array, offsets: Array, ignored: Size) -> Array:
    def size(at: Sizes) -> Scalar:
        def count(entry: Size, total: State) -> State:
            return [total[0] + _counts(ids, entry, ignored).to(I64)]

        return _over_bag(ids, offsets, at[0], [constant(0, I64)], count)[0]

    return compute(offsets.shape, size)


@primitive("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    outs: Specs,
    table: Array,
    ids: Array,
    offsets: Array,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Array | None,
    has_last_offset: bool,
    ignored: Size,
) -> list[Array]:
    """The later results serve the gradient: each entry's bag, the bags' sizes, and the maxima."""
    table, sizes = table.widened(), _sizes(ids, offsets, ignored)

    def gathered(at: Sizes) -> State:
        def step(entry: Size, state: State) -> State:
            row, counts = checked(ids.at([entry]), table.shape[0]), _counts(ids, entry, ignored)
            each = table.at([row, at[1]]) * (
                weights.at([entry]).to(table.element) if weights else 1
            )
            if mode != _MAX:
                return [where(counts, state[0] + each, state[0]), state[1]]
            wins = counts & ((state[1] < 0) | (each > state[0]))
            return [where(wins, each, state[0]), where(wins, convert(row, I64), state[1])]

        return _over_bag(ids, offsets, at[0], [constant(0, table.element), constant(-1, I64)], step)

    def value(at: Sizes) -> Scalar:
        total = gathered(at)[0]
        return total / maximum(sizes.at(at[:1]), 1).to(table.element) if mode == _MEAN else total

    results = [compute(outs[0].shape, value), *(full(out.shape, 0, I64) for out in outs[1:])]
    results[1] = compute(outs[1].shape, lambda at: convert(_bag_of(offsets, at[0]), I64))
    results[2] = compute(outs[2].shape, sizes.at)
    if mode == _MAX:
        results[3] = compute(outs[3].shape, lambda at: gathered(at)[1])
    return results


def _is_in_bag(ids: Array, entry: Size, bag: Size, gradient: Array, ignored: Size) -> Scalar:
    return _counts(ids, entry, ignored) & less(-1, bag) & less(bag, gradient.shape[0])


@primitive("_embedding_bag_backward")
def embedding_bag_backward(
    out: Spec,
    gradient: Array,
    ids: Array,
    offsets: Array,
    bags: Array,
    bag_sizes: Array,
    winners: Array,
    count: Size,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Array | None,
    ignored: Size,
) -> Array:
    if by_frequency or sparse:
        raise Unsupported("its gradient is sparse, or scaled by frequency")
    gradient, sizes = gradient.widened(), _sizes(ids, offsets, ignored)
    zeros = full(out.shape, 0, gradient.element)
    if mode == _MAX:
        return scatter(
            zeros,
            [0, 1],
            gradient.shape,
            lambda at: [checked(maximum(winners.at(at), 0), count), at[1]],
            lambda at, _: where(equal(sizes.at(at[:1]), 0), 0, gradient.at(at)),
            Scalar.__add__,
        )

    def update(entry: Sizes, column: Sizes) -> Scalar:
        bag = _bag_of(offsets, *entry)
        row = clamped(bag, 0, gradient.shape[0] - 1)
        share = gradient.at([row, *column]) * (
            weights.at(entry).to(zeros.element) if weights else 1
        )
        share = share / sizes.at([row]).to(zeros.element) if mode == _MEAN else share
        return where(_is_in_bag(ids, entry[0], bag, gradient, ignored), share, 0)

    return scatter(
        zeros, [0], ids.shape, lambda at: [checked(ids.at(at), count)], update, Scalar.__add__
    )


@primitive("_embedding_bag_per_sample_weights_backward")
def bag_weights_backward(
    out: Spec,
    gradient: Array,
    table: Array,
    ids: Array,
    offsets: Array,
    _: Array,
    mode: int,
    ignored: Size,
) -> Array:
    gradient, table = gradient.widened(), table.widened()
    bags = compute(ids.shape, lambda at: convert(_bag_of(offsets, *at), I64))

    def term(entry: Sizes, column: Sizes) -> Scalar:
        bag, row = as_index(bags.at(entry)), checked(ids.at(entry), table.shape[0])
        part = gradient.at([clamped(bag, 0, gradient.shape[0] - 1), *column]) * table.at(
            [row, *column]
        )
        return where(_is_in_bag(ids, entry[0], bag, gradient, ignored), part, 0)

    return reduce("add", ids.shape, table.shape[1:], table.element, term)
