"""Pooling. A gradient gathers from the windows that hold a pixel, so nothing is scattered."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..._ir.arrays import Array, apply, compute, identity, reduce
from ..._ir.control import fixed, only_if
from ..._ir.elements import I32
from ..._ir.indices import (
    Size,
    Sizes,
    all_of,
    ceil_div,
    larger,
    less,
    linearized,
    product,
    smaller,
)
from ..._ir.scalars import Condition, Scalar, constant, convert, equal, highest, is_nan, where
from .table import Spec, Specs, for_each_axis, primitive

Tap = tuple[Size, Condition]
"""A place along one axis, and whether it counts."""


@dataclass
class _Sliding:
    """`count` windows along an axis of `length` pixels."""

    length: Size
    count: Size
    taps: Size
    stride: Size
    padding: Size
    dilation: Size = 1

    @property
    def _span(self) -> Size:
        return (self.taps - 1) * self.dilation + 1

    @property
    def overlaps(self) -> Size:
        """The most windows that hold one pixel."""
        return ceil_div(self._span, self.stride)

    def pixel(self, window: Size, tap: Size) -> Tap:
        place = window * self.stride + tap * self.dilation - self.padding
        excess = (self.count - 1) * self.stride + self._span - self.padding - self.length
        tests = [less(-1, place)] if self.padding != 0 else []
        tests += [] if less(0, excess) is False else [less(place, self.length)]
        return place, all_of(tests)

    def holder(self, pixel: Size, number: Size) -> Tap:
        window = (pixel + self.padding) // self.stride - number
        reaches = less(pixel + self.padding - window * self.stride, self._span)
        return window, all_of([less(-1, window), less(window, self.count), reaches])

    def size(self, window: Size, counts_padding: bool) -> Size:
        if (
            self.padding == 0
            and less(self.length, (self.count - 1) * self.stride + self.taps) is False
        ):
            return self.taps
        first, margin = window * self.stride - self.padding, self.padding if counts_padding else 0
        return smaller(first + self.taps, self.length + margin) - larger(first, -margin)


def _share(number: Size, parts: Size, whole: Size) -> tuple[Size, Size]:
    """Where one of several even parts starts and ends, rounded outward."""
    return number * whole // parts, ceil_div((number + 1) * whole, parts)


def _longest_share(parts: Size, whole: Size) -> Size:
    return whole // parts if whole % parts == 0 else whole // parts + 2


@dataclass
class _Adaptive:
    length: Size
    count: Size

    @property
    def taps(self) -> Size:
        return _longest_share(self.count, self.length)

    @property
    def overlaps(self) -> Size:
        return _longest_share(self.length, self.count)

    def pixel(self, window: Size, tap: Size) -> Tap:
        first, end = _share(window, self.count, self.length)
        return first + tap, self.length % self.count == 0 or less(first + tap, end)

    def holder(self, pixel: Size, number: Size) -> Tap:
        first, end = _share(pixel, self.length, self.count)
        return first + number, less(first + number, end)

    def size(self, window: Size, counts_padding: bool) -> Size:
        first, end = _share(window, self.count, self.length)
        return end - first


Windows = Sequence[_Sliding | _Adaptive]


def _sliding(rank: int, x: Sizes, y: Sizes, taps: Any, strides: Any, *rest: Any) -> Windows:
    settings = (map(fixed, for_each_axis(each, rank)) for each in (taps, strides or taps, *rest))
    return [_Sliding(*each) for each in zip(x[-rank:], y[-rank:], *settings, strict=True)]


def _adaptive(rank: int, x: Sizes, y: Sizes) -> Windows:
    return [_Adaptive(*each) for each in zip(x[-rank:], y[-rank:], strict=True)]


def _over_windows(
    kind: str, x: Array, windows: Windows, start: Scalar, term: Callable[[Sizes, Sizes], Scalar]
) -> Array:
    """`term` takes the result's place and the pixel's."""
    outer = x.rank - len(windows)

    def guarded(at: Sizes, step: Sizes) -> Scalar:
        taps = [w.pixel(i, k) for w, i, k in zip(windows, at[outer:], step, strict=True)]
        pixel = [*at[:outer], *(place for place, _ in taps)]
        return only_if(all_of(test for _, test in taps), lambda: term(at, pixel), start)

    shape = [*x.shape[:outer], *(w.count for w in windows)]
    return reduce(kind, shape, [w.taps for w in windows], start.element, guarded)


def _over_holders(
    gradient: Array, windows: Windows, term: Callable[[Sizes, Sizes], Scalar]
) -> Array:
    """`term` takes the pixel's place and the window's."""
    outer, zero = gradient.rank - len(windows), constant(0, gradient.element)

    def guarded(at: Sizes, step: Sizes) -> Scalar:
        taps = [w.holder(i, k) for w, i, k in zip(windows, at[outer:], step, strict=True)]
        window = [*at[:outer], *(place for place, _ in taps)]
        return only_if(all_of(test for _, test in taps), lambda: term(at, window), zero)

    shape = [*gradient.shape[:outer], *(w.length for w in windows)]
    return reduce("add", shape, [w.overlaps for w in windows], zero.element, guarded)


def _position(pixel: Sizes, windows: Windows) -> Scalar:
    return convert(linearized(pixel[-len(windows) :], [w.length for w in windows]), I32)


def _maxima(x: Array, windows: Windows) -> list[Array]:
    """The index is that of the first maximum, or of the last NaN."""
    x, nowhere = x.widened(), constant(highest(I32), I32)
    best = _over_windows(
        "maximum", x, windows, identity("maximum", x.element), lambda _, p: x.at(p)
    )

    def rank(at: Sizes, pixel: Sizes) -> Scalar:
        each, place = x.at(pixel), _position(pixel, windows)
        return where(is_nan(each), ~place, where(equal(each, best.at(at)), place, nowhere))

    ranks = _over_windows("minimum", x, windows, nowhere, rank)
    return [best, apply(lambda each: where(each < 0, ~each, each), ranks)]


def _maxima_backward(gradient: Array, indices: Array, windows: Windows) -> Array:
    gradient = gradient.widened()

    def term(pixel: Sizes, window: Sizes) -> Scalar:
        is_chosen = equal(indices.at(window).to(I32), _position(pixel, windows))
        return where(is_chosen, gradient.at(window), 0)

    return _over_holders(gradient, windows, term)


def _divided(x: Array, windows: Windows, counts_padding: bool, divisor: Size | None) -> Array:
    def element(at: Sizes) -> Scalar:
        places = zip(windows, at[-len(windows) :], strict=True)
        count = (
            product(w.size(i, counts_padding) for w, i in places) if divisor is None else divisor
        )
        return x.at(at) / convert(count, x.element)

    return compute(x.shape, element)


def _means(x: Array, windows: Windows, counts_padding: bool = True, divisor: Any = None) -> Array:
    x = x.widened()
    sums = _over_windows("add", x, windows, constant(0, x.element), lambda _, pixel: x.at(pixel))
    return _divided(sums, windows, counts_padding, divisor)


def _means_backward(
    gradient: Array, windows: Windows, counts_padding: bool = True, divisor: Any = None
) -> Array:
    shares = _divided(gradient.widened(), windows, counts_padding, divisor)
    return _over_holders(shares, windows, lambda _, window: shares.at(window))


def max_pool(rank: int, outs: Specs, x: Array, *settings: Any) -> list[Array]:
    return _maxima(x, _sliding(rank, x.shape, outs[0].shape, *settings[:4]))


def max_pool_backward(rank: int, out: Spec, gradient: Array, x: Array, *rest: Any) -> Array:
    return _maxima_backward(gradient, rest[-1], _sliding(rank, x.shape, gradient.shape, *rest[:4]))


def avg_pool(rank: int, out: Spec, x: Array, *settings: Any) -> Array:
    return _means(x, _sliding(rank, x.shape, out.shape, *settings[:3]), *settings[4:])


def avg_pool_backward(rank: int, out: Spec, gradient: Array, x: Array, *settings: Any) -> Array:
    windows = _sliding(rank, x.shape, gradient.shape, *settings[:3])
    return _means_backward(gradient, windows, *settings[4:])


def adaptive_max_pool(rank: int, outs: Specs, x: Array, sizes: Any) -> list[Array]:
    return _maxima(x, _adaptive(rank, x.shape, outs[0].shape))


def adaptive_max_pool_backward(rank: int, out: Spec, gradient: Array, x: Array, at: Array) -> Array:
    return _maxima_backward(gradient, at, _adaptive(rank, x.shape, gradient.shape))


def adaptive_avg_pool(rank: int, out: Spec, x: Array, sizes: Any) -> Array:
    return _means(x, _adaptive(rank, x.shape, out.shape))


def adaptive_avg_pool_backward(rank: int, out: Spec, gradient: Array, x: Array) -> Array:
    return _means_backward(gradient, _adaptive(rank, x.shape, gradient.shape))


_BY_NAME: dict[str, Callable[..., Any]] = {
    "max_pool{}d_with_indices": max_pool,
    "max_pool{}d_with_indices_backward": max_pool_backward,
    "avg_pool{}d": avg_pool,
    "avg_pool{}d_backward": avg_pool_backward,
    "adaptive_max_pool{}d": adaptive_max_pool,
    "adaptive_max_pool{}d_backward": adaptive_max_pool_backward,
    "_adaptive_avg_pool{}d": adaptive_avg_pool,
    "_adaptive_avg_pool{}d_backward": adaptive_avg_pool_backward,
}
for name, lowering in _BY_NAME.items():
    for rank in (2, 3):
        primitive(name.format(rank))(functools.partial(lowering, rank))
