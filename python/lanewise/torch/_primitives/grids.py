"""Grid sampling in two and three dimensions, and its gradients."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..._ir.arrays import Array, compute, full, reduce
from ..._ir.elements import I32
from ..._ir.indices import Size, Sizes, as_index, same
from ..._ir.orders import scatter
from ..._ir.scalars import (
    Scalar,
    binary,
    call,
    constant,
    convert,
    equal,
    minimum,
    where,
)
from ..._ir.shapes import concatenate, reshape
from .resizing import cubic
from .table import Spec, Specs, primitive

# ATen's numbers.
_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


@dataclass
class _Tap:
    """Along one axis."""

    place: Scalar
    """0 unless it is inside."""
    is_inside: Scalar
    weight: Scalar
    slope: Scalar
    """Of the weight, by the grid's coordinate."""


def _cubic_slope(distance: Scalar, a: float = -0.75) -> Scalar:
    x = abs(distance)
    slope = where(x <= 1, (3 * (a + 2) * x - 2 * (a + 3)) * x, (3 * a * x - 10 * a) * x + 8 * a)
    return where(distance < 0, -slope, slope)


def _product(factors: Iterator[Scalar]) -> Scalar:
    return functools.reduce(Scalar.__mul__, factors)


class _Sampler:
    def __init__(self, x: Array, grid: Array, mode: int, padding: int, corners: bool) -> None:
        self.x, self.grid = x.widened(), grid.widened()
        self.mode, self.padding, self.corners = mode, padding, corners
        self.real, self.rank = self.x.element, x.rank - 2
        self.width = {_LINEAR: 2, _NEAREST: 1, _CUBIC: 4}[mode]

    def _folded(self, place: Scalar, size: Scalar) -> tuple[Scalar, Scalar]:
        """Where the padding takes a place, and the slope of that."""
        slope = constant(1, self.real)
        if self.padding == _ZEROS:
            return place, slope
        if self.padding == _REFLECTION:
            low, span = (0, size - 1) if self.corners else (-0.5, size)
            rest = binary("remainder", abs(place - low), 2 * span)
            slope = where(equal(place < low, rest > span), slope, -1)
            place = where(span > 0, minimum(rest, 2 * span - rest) + low, 0)
        slope = where((place > 0) & (place < size - 1), slope, 0)
        return where(place > 0, minimum(place, size - 1), 0), slope

    def taps(self, point: Sizes, axis: int) -> list[_Tap]:
        size = convert(self.x.shape[2 + axis], self.real)
        scale = (size - 1 if self.corners else size) * 0.5
        place = (self.grid.at([*point, self.rank - 1 - axis]) + 1) * scale
        place = place if self.corners else place - 0.5

        def tap(at: Scalar, weight: Scalar, slope: Scalar) -> _Tap:
            is_inside = (at >= 0) & (at < size)
            return _Tap(where(is_inside, at, 0).to(I32), is_inside, weight, slope * scale)

        if self.mode == _CUBIC:
            places = [call("floor", place) + k for k in range(-1, 3)]
            return [
                tap(self._folded(at, size)[0], cubic(place - at), _cubic_slope(place - at))
                for at in places
            ]
        place, slope = self._folded(place, size)
        if self.mode == _NEAREST:
            return [tap(call("roundeven", place), constant(1, self.real), constant(0, self.real))]
        low = call("floor", place)
        return [tap(low, low + 1 - place, -slope), tap(low + 1, place - low, slope)]

    def sample(self, point: Sizes, channel: Size, by_axis: int | None = None) -> Scalar:
        """The value at a point of the grid, or its slope along an axis."""
        terms = []
        for taps in itertools.product(*(self.taps(point, axis) for axis in range(self.rank))):
            value = self.x.at([point[0], channel, *(as_index(tap.place) for tap in taps)])
            share = _product(
                t.slope if axis == by_axis else t.weight for axis, t in enumerate(taps)
            )
            terms.append(where(_product(tap.is_inside for tap in taps), value, 0) * share)
        return functools.reduce(Scalar.__add__, terms)

    def chosen(self, entry: Sizes) -> list[_Tap]:
        """For a point of the grid that is followed by the number of a tap along each axis."""
        point, found = entry[: -self.rank], []
        for axis, number in enumerate(entry[-self.rank :]):
            tap, *others = self.taps(point, axis)
            for k, other in enumerate(others, 1):
                pairs = zip(vars(other).values(), vars(tap).values(), strict=True)
                tap = _Tap(*(where(same(number, k), *pair) for pair in pairs))
            found.append(tap)
        return found


@primitive("grid_sampler_2d grid_sampler_3d")
def grid_sample(out: Spec, x: Array, grid: Array, mode: int, padding: int, corners: bool) -> Array:
    sampler = _Sampler(x, grid, mode, padding, corners)
    return compute(out.shape, lambda at: sampler.sample([at[0], *at[2:]], at[1]))


def _of_image(sampler: _Sampler, gradient: Array) -> Array:
    def share(entry: Sizes, channel: Sizes) -> Scalar:
        taps = sampler.chosen(entry)
        part = gradient.at([entry[0], *channel, *entry[1 : 1 + sampler.rank]])
        weight = _product(tap.weight for tap in taps)
        return where(_product(tap.is_inside for tap in taps), part * weight, 0)

    return scatter(
        full(sampler.x.shape, 0, sampler.real),
        [0, *range(2, sampler.x.rank)],
        [*sampler.grid.shape[:-1], *[sampler.width] * sampler.rank],
        lambda entry: [entry[0], *(as_index(tap.place) for tap in sampler.chosen(entry))],
        share,
        Scalar.__add__,
    )


def _of_coordinate(sampler: _Sampler, gradient: Array, axis: int) -> Array:
    def term(point: Sizes, channel: Sizes) -> Scalar:
        slope = sampler.sample(point, channel[0], axis)
        return gradient.at([point[0], *channel, *point[1:]]) * slope

    points = sampler.grid.shape[:-1]
    return reshape(reduce("add", points, [sampler.x.shape[1]], sampler.real, term), [*points, 1])


@primitive("grid_sampler_2d_backward grid_sampler_3d_backward")
def grid_sample_backward(
    outs: Specs,
    gradient: Array,
    x: Array,
    grid: Array,
    mode: int,
    padding: int,
    corners: bool,
    wanted: Sequence[bool],
) -> list[Array | None]:
    sampler, gradient = _Sampler(x, grid, mode, padding, corners), gradient.widened()
    slopes = [_of_coordinate(sampler, gradient, axis) for axis in reversed(range(sampler.rank))]
    return [_of_image(sampler, gradient) if wanted[0] else None, concatenate(slopes, grid.rank - 1)]
