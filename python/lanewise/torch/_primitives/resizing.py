"""Resizing, one axis after another. A pixel is a weighted sum of a few neighbours in the source."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..._ir.arrays import Array, compute, reduce
from ..._ir.builder import Unsupported
from ..._ir.control import State, repeat
from ..._ir.elements import F32, I32, I64, Element
from ..._ir.indices import (
    Size,
    Sizes,
    as_index,
    ceil_div,
    clamped,
    larger,
    less,
    replaced,
    same,
)
from ..._ir.scalars import Scalar, call, constant, convert, equal, maximum, where
from .table import Spec, primitive

# Up to so many, a pixel's taps are written out, so that the axes can share a kernel.
_FEW_TAPS = 4


@dataclass
class _Filter:
    """From `length` pixels to `count`. Each reads `taps` from its `first`, which never falls."""

    length: Size
    count: Size
    first: Callable[[Size], Size]
    taps: Size = 1
    weight: Callable[[Size, Size], Scalar] | None = None
    """Of a pixel's tap. None copies the one tap."""

    def source(self, pixel: Size, tap: Size) -> Size:
        """The edge repeats."""
        return clamped(self.first(pixel) + tap, 0, self.length - 1)

    def forward(self, x: Array, dim: int) -> Array:
        shape = replaced(x.shape, dim, self.count)
        if not (weight := self.weight):
            return x.moved(shape, lambda at: replaced(at, dim, self.source(at[dim], 0)))

        def term(at: Sizes, tap: Sizes) -> Scalar:
            return weight(at[dim], *tap) * x.at(replaced(at, dim, self.source(at[dim], *tap)))

        if not isinstance(taps := self.taps, int) or taps > _FEW_TAPS:
            return reduce("add", shape, [taps], x.element, term)
        return compute(
            shape, lambda at: functools.reduce(Scalar.__add__, (term(at, [k]) for k in range(taps)))
        )

    def _pixels_before(self, tap: Size, margin: int) -> Array:
        """For each source, how many pixels have that tap below it, or with a margin, not above."""
        return reduce(
            "add",
            [self.length],
            [self.count],
            I32,
            lambda at, pixel: convert(less(self.source(pixel[0], tap), at[0] + margin), I32),
        )

    def backward(self, gradient: Array, dim: int) -> Array:
        firsts, ends = self._pixels_before(self.taps - 1, 0), self._pixels_before(0, 1)
        zero = constant(0, gradient.element)

        def element(at: Sizes) -> Scalar:
            def add_pixel(pixel: Size, total: State) -> State:
                part = gradient.at(replaced(at, dim, pixel))

                def add_tap(tap: Size, inner: State) -> State:
                    share = part * self.weight(pixel, tap) if self.weight else part
                    return [inner[0] + where(same(self.source(pixel, tap), at[dim]), share, 0)]

                return repeat(0, self.taps, total, add_tap)

            first, end = (as_index(each.at([at[dim]])) for each in (firsts, ends))
            return repeat(first, end, [zero], add_pixel)[0]

        return compute(replaced(gradient.shape, dim, self.length), element)


def _ratio(a: Size, b: Size, element: Element) -> Scalar:
    """Rounded as the CPU does it, since the last bit can decide which pixel is the nearest."""
    if isinstance(a, int) and isinstance(b, int):
        return constant(a / max(b, 1), element)
    b, scaled = larger(b, 1), a * 2**32
    inexact = convert(less(0, scaled % b), I64)
    return (convert(scaled // b, I64) | inexact).to(element) * 2.0**-32


def _step(length: Size, count: Size, factor: Any, corners: bool, element: Element) -> Scalar:
    """From one pixel to the next, in the source."""
    if corners:
        return _ratio(length - 1, count - 1, element)
    if isinstance(factor, Scalar):
        return 1 / factor.to(element)
    return constant(1 / factor, element) if factor else _ratio(length, count, element)


def _nearest(offset: float, length: Size, count: Size, factor: Any, *_: Any) -> _Filter:
    if isinstance(length, int) and isinstance(count, int) and length and count % length == 0:
        if count // length in (1, 2, 4, 8) and factor in (None, count // length):
            return _Filter(length, count, lambda pixel: pixel // (count // length))
    step = _step(length, count, factor, False, F32)
    return _Filter(length, count, lambda i: as_index(((convert(i, F32) + offset) * step).to(I32)))


def triangle(distance: Scalar) -> Scalar:
    return maximum(1 - abs(distance), 0)


def cubic(distance: Scalar, a: float = -0.75) -> Scalar:
    """Keys's kernel."""
    x = abs(distance)
    inner, outer = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return where(x <= 1, inner, where(x < 2, outer, 0))


def _smooth(
    taps: int, length: Size, count: Size, factor: Any, corners: bool, real: Element
) -> _Filter:
    """Linear with 2 taps, and cubic with 4."""
    step = _step(length, count, factor, corners, real)
    if taps == 2:
        step = where(same(length, count), 1, step)

    def centre(pixel: Size) -> Scalar:
        place = convert(pixel, real)
        place = step * place if corners else step * (place + 0.5) - 0.5
        return maximum(place, 0) if taps == 2 else place

    def first(pixel: Size) -> Size:
        return as_index(call("floor", centre(pixel)).to(I32)) + 1 - taps // 2

    def weight(pixel: Size, tap: Size) -> Scalar:
        past = centre(pixel) - call("floor", centre(pixel))
        return (triangle if taps == 2 else cubic)(convert(tap + 1 - taps // 2, real) - past)

    return _Filter(length, count, first, taps, weight)


def _antialiased(
    taps: int, length: Size, count: Size, factor: Any, corners: bool, real: Element
) -> _Filter:
    """The kernel widens with the step, and what falls outside the image is left out of it."""
    step = _step(length, count, factor, corners, real)
    width = maximum(step, 1)
    # No step is longer, whichever way it was found.
    most = taps * ceil_div(length, larger(count - 1, 1)) + 1
    kernel = triangle if taps == 2 else functools.partial(cubic, a=-0.5)

    def centre(pixel: Size) -> Scalar:
        return step * (convert(pixel, real) + 0.5)

    def first(pixel: Size) -> Size:
        return larger(as_index((centre(pixel) - width * (taps / 2) + 0.5).to(I32)), 0)

    def height(at: Sizes) -> Scalar:
        place = first(at[0]) + at[1]
        share = kernel((convert(place, real) - centre(at[0]) + 0.5) / width)
        return where(less(place, length), share, 0)

    heights = compute([count, most], height)
    totals = reduce("add", [count], [most], real, lambda at, k: heights.at([*at, *k]))

    def weight(pixel: Size, tap: Size) -> Scalar:
        total = totals.at([pixel])
        return heights.at([pixel, tap]) / where(equal(total, 0), 1, total)

    return _Filter(length, count, first, most, weight)


Maker = Callable[..., _Filter]


def _filters(
    make: Maker, large: Sizes, small: Sizes, rest: Sequence[Any], x: Array
) -> list[_Filter]:
    rank = len(large) - 2
    corners, factors = len(rest) > rank and rest[0], rest[-rank:]
    sizes = zip(large[2:], small[2:], factors, strict=True)
    return [make(*each, corners, x.element.wide) for each in sizes]


def resize(make: Maker, out: Spec, x: Array, size: Sizes, *rest: Any) -> Array:
    filters = _filters(make, x.shape, out.shape, rest, x)
    if x.element.is_integral and any(each.weight for each in filters):
        raise Unsupported("PyTorch resizes integers in fixed point")
    x = x.widened()
    for dim, each in reversed(list(enumerate(filters, 2))):
        x = each.forward(x, dim)
    return x


def resize_backward(
    make: Maker, out: Spec, gradient: Array, size: Sizes, old: Sizes, *rest: Any
) -> Array:
    gradient = gradient.widened()
    for dim, each in enumerate(_filters(make, out.shape, gradient.shape, rest, gradient), 2):
        gradient = each.backward(gradient, dim)
    return gradient


def resize_by_either(make: Maker, out: Spec, x: Array, size: Any, *rest: Any) -> Array:
    """The overload that takes sizes or a list of factors."""
    return resize(make, out, x, size, *rest[:-1], *(rest[-1] or [None] * (x.rank - 2)))


_MAKERS: dict[str, Maker] = {
    **{f"upsample_nearest{rank}d": functools.partial(_nearest, 0) for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": functools.partial(_nearest, 0.5) for rank in (1, 2, 3)},
    "upsample_linear1d": functools.partial(_smooth, 2),
    "upsample_bilinear2d": functools.partial(_smooth, 2),
    "upsample_trilinear3d": functools.partial(_smooth, 2),
    "upsample_bicubic2d": functools.partial(_smooth, 4),
    "_upsample_bilinear2d_aa": functools.partial(_antialiased, 2),
    "_upsample_bicubic2d_aa": functools.partial(_antialiased, 4),
}
for name, maker in _MAKERS.items():
    primitive(f"{name}.default")(functools.partial(resize, maker))
    primitive(f"{name}.vec")(functools.partial(resize_by_either, maker))
    primitive(f"{name}_backward")(functools.partial(resize_backward, maker))


def _edge_filters(amounts: Sizes, inner: Sizes, outer: Sizes) -> list[tuple[int, _Filter]]:
    return [
        (dim, _Filter(inner[dim], outer[dim], functools.partial(lambda low, i: i - low, low)))
        for dim, low in zip(reversed(range(len(inner))), amounts[::2], strict=False)
    ]


@primitive("replication_pad1d replication_pad2d replication_pad3d")
def replication_pad(out: Spec, x: Array, amounts: Sizes) -> Array:
    for dim, each in _edge_filters(amounts, x.shape, out.shape):
        x = each.forward(x, dim)
    return x


@primitive("replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward")
def replication_pad_backward(out: Spec, gradient: Array, x: Array, amounts: Sizes) -> Array:
    gradient = gradient.widened()
    for dim, each in _edge_filters(amounts, x.shape, gradient.shape):
        gradient = each.backward(gradient, dim)
    return gradient
