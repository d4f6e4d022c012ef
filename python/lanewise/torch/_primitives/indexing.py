"""Gathers and scatters. An index from data is checked, and repeated ones apply in order."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..._ir.arrays import Array, apply, broadcast_shape, compute, full, identity
from ..._ir.builder import Unsupported, current
from ..._ir.control import assert_that, check
from ..._ir.elements import BOOL, I32, I64, U8
from ..._ir.indices import Size, Sizes, as_index, clamped, larger, pick, replaced, within
from ..._ir.orders import Combine, scan, scatter
from ..._ir.scalars import Operand, Scalar, binary, constant, convert, equal, where
from ..._ir.shapes import broadcast, flatten, reshape
from .elementwise import floor_divide
from .table import Spec, at_least_1d, axis, primitive
from .views import from_start

Indices = Sequence[Array | None]
_KINDS = {
    "sum": "add",
    "mean": "add",
    "add": "add",
    "prod": "multiply",
    "multiply": "multiply",
    "amax": "maximum",
    "amin": "minimum",
}


def checked(index: Scalar, size: Size, wraps: bool = False) -> Size:
    """With `wraps`, a negative index counts from the end. One that fails its check becomes 0."""
    place = from_start(as_index(index), size) if wraps else as_index(index)
    if not current().checks:
        return place
    is_inside = within(place, size)
    assert_that(is_inside, "an index is out of range")
    return pick(is_inside, place, 0)


def _replace(old: Scalar, new: Scalar) -> Scalar:
    return new


def _is_mask(index: Array | None) -> bool:
    return index is not None and index.element in (BOOL, U8)


class _Selection:
    """What `x[indices]` takes: indices broadcast to a batch, and other dimensions stay whole."""

    def __init__(self, x: Array, indices: Indices, is_checked: bool = True) -> None:
        if any(map(_is_mask, indices)):
            raise Unsupported("the size of what a mask selects depends on its values")
        self._x, self._is_checked = x, is_checked
        self._indices = {dim: index for dim, index in enumerate(indices) if index}
        self.dims = list(self._indices)
        self.batch = broadcast_shape(*(index.shape for index in self._indices.values()))
        # The batch takes the place of neighbouring indices, and else comes first.
        self._first = self.dims[0] if self.dims[-1] - self.dims[0] < len(self.dims) else 0

    def place(self, entry: Sizes) -> list[Size]:
        places = []
        for dim, index in self._indices.items():
            number, size = index.broadcast_at(entry), self._x.shape[dim]
            if self._is_checked:
                places.append(checked(number, size, wraps=True))
            else:
                places.append(from_start(as_index(number), size))
        return places

    def origin(self, at: Sizes) -> Sizes:
        end = self._first + len(self.batch)
        indexed, others = (
            iter(self.place(at[self._first : end])),
            iter([*at[: self._first], *at[end:]]),
        )
        return [next(indexed if dim in self.dims else others) for dim in range(self._x.rank)]

    def joined(self, entry: Sizes, others: Sizes) -> Sizes:
        return [*others[: self._first], *entry, *others[self._first :]]


@primitive("index.Tensor")
def index(out: Spec, x: Array, indices: Indices) -> Array:
    selection = _Selection(x, indices)
    return compute(out.shape, lambda at: x.at(selection.origin(at)))


@primitive("_unsafe_index.Tensor")
def unchecked_index(out: Spec, x: Array, indices: Indices) -> Array:
    selection = _Selection(x, indices, is_checked=False)
    return compute(out.shape, lambda at: x.at(selection.origin(at)))


@primitive("index_select")
def index_select(out: Spec, x: Array, dim: int, places: Array) -> Array:
    x, places, dim = at_least_1d(x), at_least_1d(places), axis(dim, x)
    return compute(
        replaced(x.shape, dim, places.shape[0]),
        lambda at: x.at(replaced(at, dim, checked(places.at([at[dim]]), x.shape[dim]))),
    )


@primitive("gather")
def gather(out: Spec, x: Array, dim: int, places: Array, *, sparse_grad: bool) -> Array:
    if places.is_empty:
        return places
    x, places, dim = at_least_1d(x), at_least_1d(places), axis(dim, x)
    return compute(
        places.shape, lambda at: x.at(replaced(at, dim, checked(places.at(at), x.shape[dim])))
    )


@primitive("embedding")
def embedding(out: Spec, table: Array, ids: Array, *_: Any) -> Array:
    return compute(
        out.shape, lambda at: table.at([checked(ids.at(at[:-1]), table.shape[0]), at[-1]])
    )


def _put_by_mask(x: Array, first: int, mask: Array, values: Array, combine: Combine) -> Array:
    end = first + mask.rank
    # Where the values have their dimension for the chosen elements, if they have one.
    along = values.rank - (x.rank - end) - 1
    ranks = None
    if along >= 0 and values.shape[along] != 1 and not mask.is_empty:
        counts = scan(flatten(mask.to(BOOL).to(I32)), 0, Scalar.__add__)
        ranks, wanted = reshape(counts, mask.shape), convert(values.shape[along], I32)
        last = counts.at([counts.shape[0] - 1])
        check(equal(last, wanted), "a mask chooses another number of elements than it is given")

    def element(at: Sizes) -> Scalar:
        rank: Size = 0
        if ranks:
            rank = clamped(as_index(ranks.at(at[first:end])) - 1, 0, values.shape[along] - 1)
        new = values.broadcast_at([*at[:first], rank, *at[end:]]).to(x.element)
        return where(mask.at(at[first:end]).to(BOOL), combine(x.at(at), new), x.at(at))

    return compute(x.shape, element)


@primitive("index_put _unsafe_index_put")
def index_put(out: Spec, x: Array, indices: Indices, values: Array, accumulate: bool) -> Array:
    combine: Combine = Scalar.__add__ if accumulate else _replace
    values = reshape(values, _without_leading_units(values.shape)).to(x.element)
    given = [(dim, each) for dim, each in enumerate(indices) if each]
    if len(given) == 1 and _is_mask(given[0][1]):
        return _put_by_mask(x, *given[0], values, combine)
    selection = _Selection(x, indices)
    return scatter(
        x,
        selection.dims,
        selection.batch,
        selection.place,
        lambda entry, others: values.broadcast_at(selection.joined(entry, others)),
        combine,
    )


def _without_leading_units(shape: Sizes) -> Sizes:
    return _without_leading_units(shape[1:]) if shape and shape[0] == 1 else shape


@primitive("masked_scatter")
def masked_scatter(out: Spec, x: Array, mask: Array, values: Array) -> Array:
    x, mask, values = broadcast(x, out.shape), broadcast(mask.to(BOOL), out.shape), flatten(values)
    counts = reshape(scan(flatten(mask.to(I32)), 0, Scalar.__add__), x.shape)

    def element(at: Sizes) -> Scalar:
        is_chosen = mask.at(at)
        rank = checked(where(is_chosen, counts.at(at), 1) - 1, larger(values.shape[0], 1))
        return where(is_chosen, values.at([rank]), x.at(at))

    return compute(x.shape, element)


def _reduced(x: Array, reduction: str, includes_self: bool, put: Callable[..., Array]) -> Array:
    """`put` takes a destination, a way to combine, and perhaps a value for all the updates."""
    kind = _KINDS[reduction]
    start = x if includes_self else put(x, _replace, identity(kind, x.element.wide).to(x.element))
    totals = put(start, functools.partial(binary, kind))
    if reduction != "mean":
        return totals
    counts = put(full(x.shape, int(includes_self), I32), Scalar.__add__, 1)

    def mean(total: Scalar, count: Scalar) -> Scalar:
        divisor = where(equal(count, 0), 1, count).to(total.element)
        return floor_divide(total, divisor) if total.element.is_integral else total / divisor

    return apply(mean, totals.widened(), counts)


def _element_putter(
    x: Array, dim: int, places: Array, values: Array | Operand
) -> Callable[..., Array]:
    places, dim = at_least_1d(places), axis(dim, x)

    def put(into: Array, combine: Combine, source: Array | Operand = values) -> Array:
        if places.is_empty:
            return into
        updates = source if isinstance(source, Array) else full(places.shape, source, into.element)
        return scatter(
            into,
            range(into.rank),
            places.shape,
            lambda at: replaced(at, dim, checked(places.at(at), into.shape[dim])),
            lambda at, _: at_least_1d(updates).at(at),
            combine,
        )

    return put


def _slice_putter(x: Array, dim: int, places: Array, values: Array) -> Callable[..., Array]:
    places, dim, values = at_least_1d(places), axis(dim, x), at_least_1d(values)

    def put(into: Array, combine: Combine, value: Operand | None = None) -> Array:
        def update(entry: Sizes, others: Sizes) -> Scalar:
            own = values.at([*others[:dim], *entry, *others[dim:]]) if value is None else value
            return convert(own, into.element)

        def place(entry: Sizes) -> Sizes:
            return [checked(places.at(entry), into.shape[dim])]

        return scatter(into, [dim], places.shape, place, update, combine)

    return put


@primitive("scatter")
def scatter_elements(
    out: Spec, x: Array, dim: int, places: Array, values: Any, *, reduce: str | None = None
) -> Array:
    combine = functools.partial(binary, _KINDS[reduce]) if reduce else _replace
    return _element_putter(x, dim, places, values)(at_least_1d(x), combine)


@primitive("scatter_add")
def scatter_add(out: Spec, x: Array, dim: int, places: Array, values: Array) -> Array:
    return scatter_elements(out, x, dim, places, values, reduce="add")


@primitive("scatter_reduce")
def scatter_reduce(
    out: Spec, x: Array, dim: int, places: Array, values: Array, how: str, *, include_self: bool
) -> Array:
    return _reduced(at_least_1d(x), how, include_self, _element_putter(x, dim, places, values))


@primitive("index_reduce")
def index_reduce(
    out: Spec, x: Array, dim: int, places: Array, values: Array, how: str, *, include_self: bool
) -> Array:
    return _reduced(at_least_1d(x), how, include_self, _slice_putter(x, dim, places, values))


@primitive("index_copy")
def index_copy(out: Spec, x: Array, dim: int, places: Array, values: Array) -> Array:
    return _slice_putter(x, dim, places, values)(at_least_1d(x), _replace)


@primitive("index_add")
def index_add(
    out: Spec, x: Array, dim: int, places: Array, values: Array, *, alpha: Operand
) -> Array:
    scaled = apply(lambda each: each * convert(alpha, each.element), values.widened())
    return _slice_putter(x, dim, places, scaled)(at_least_1d(x), Scalar.__add__)


@primitive("embedding_dense_backward")
def embedding_backward(
    out: Spec, gradient: Array, ids: Array, count: Size, ignored: Size, by_frequency: bool
) -> Array:
    wide = gradient.element.wide

    def place(entry: Sizes) -> Sizes:
        return [checked(ids.at(entry), count)]

    def update(entry: Sizes, column: Sizes) -> Scalar:
        is_ignored = equal(ids.at(entry).to(I64), convert(ignored, I64))
        return where(is_ignored, 0, gradient.at([*entry, *column]).to(wide))

    sums = scatter(full(out.shape, 0, wide), [0], ids.shape, place, update, Scalar.__add__)
    if not by_frequency:
        return sums
    one = constant(1, I32)
    uses = scatter(full([count, 1], 0, I32), [0], ids.shape, place, lambda *_: one, Scalar.__add__)
    return apply(lambda total, n: total / where(equal(n, 0), 1, n).to(wide), sums, uses)
