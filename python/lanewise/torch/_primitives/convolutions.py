"""Convolutions and their gradients, as products that multiply no inserted zeros."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..._ir.arrays import Array, compute, reduce, reduce_axes
from ..._ir.builder import current
from ..._ir.control import fixed, only_if, settled
from ..._ir.elements import Element
from ..._ir.indices import Size, Sizes, all_of, ceil_div, less, same
from ..._ir.scalars import Scalar, constant
from ..._ir.shapes import pad
from .table import Spec, Specs, for_each_axis, primitive


@dataclass
class _Geometry:
    """Tap `k` of small pixel `i` is the large pixel `i * stride + k * dilation - padding`.

    Weights are the small image's channels, the large one's within a group, and taps.
    """

    window: Sequence[int]
    strides: Sequence[int]
    padding: Sizes
    dilations: Sequence[int]
    groups: Size

    @classmethod
    def of(
        cls, weights: Array, strides: Any, padding: Any, dilations: Any, groups: Size
    ) -> "_Geometry":
        rank = weights.rank - 2
        lists = [for_each_axis(each, rank) for each in (strides, padding, dilations)]
        window, steps, gaps = (list(map(fixed, each)) for each in (weights.shape[2:], *lists[::2]))
        return cls(
            window,
            steps,
            [*map(settled, lists[1])],
            gaps,
            groups if current().example else fixed(groups),
        )

    def in_group(self, channels: Size) -> Size:
        return channels if self.groups == 1 else settled(channels // self.groups)

    def reach(self, pixel: Sizes, tap: Sizes) -> list[Size]:
        """In the padded image."""
        parts = zip(pixel, tap, self.strides, self.dilations, strict=True)
        return [i * stride + k * dilation for i, k, stride, dilation in parts]

    def padded(self, large: Array) -> Array:
        sides = [size + 2 * low for size, low in zip(large.shape[2:], self.padding, strict=True)]
        return pad(large, [0, 0, *self.padding], [*large.shape[:2], *sides], 0)


def _finished(sums: Array, bias: Array | None, channel: int, element: Element) -> Array:
    """With the bias, and rounded. The groups are axis 1, and their channels the given one."""

    def each(at: Sizes) -> Scalar:
        total = sums.at(at)
        if bias:
            total += bias.at([at[1] * sums.shape[channel] + at[channel]]).to(total.element)
        return total.to(element)

    return compute(sums.shape, each)


def _gathered(
    large: Array, weights: Array, pixels: Sizes, geometry: _Geometry, bias: Array | None = None
) -> Array:
    """The small image."""
    wide, source = large.element.wide, geometry.padded(large)
    outputs, inputs = geometry.in_group(weights.shape[0]), weights.shape[1]

    def term(at: Sizes, step: Sizes) -> Scalar:
        batch, group, channel, *pixel = at
        x = source.at([batch, group * inputs + step[0], *geometry.reach(pixel, step[1:])])
        return x.to(wide) * weights.at([group * outputs + channel, *step]).to(wide)

    shape = [large.shape[0], geometry.groups, outputs, *pixels]
    sums = reduce("add", shape, [inputs, *geometry.window], wide, term)
    return _finished(sums, bias, 2, large.element)


def _weight_gradient(small: Array, large: Array, geometry: _Geometry) -> Array:
    wide, source = large.element.wide, geometry.padded(large)
    outputs, inputs = (geometry.in_group(x.shape[1]) for x in (small, large))

    def term(at: Sizes, step: Sizes) -> Scalar:
        (group, output, channel, *tap), (batch, *pixel) = at, step
        x = source.at([batch, group * inputs + channel, *geometry.reach(pixel, tap)])
        return small.at([batch, group * outputs + output, *pixel]).to(wide) * x.to(wide)

    shape = [geometry.groups, outputs, inputs, *geometry.window]
    return reduce("add", shape, [small.shape[0], *small.shape[2:]], wide, term)


@dataclass
class _Phases:
    """Along one axis of the large image, a pixel takes every `period`th tap, from its phase on.

    So each phase is a plain convolution of the small image. These are the `count` phases from
    `first`, which have equally many `taps`.
    """

    stride: int
    dilation: int
    first: int
    count: int
    taps: int

    @classmethod
    def all_of(cls, window: int, stride: int, dilation: int) -> list["_Phases"]:
        period = stride // math.gcd(stride, dilation)
        taps, longer = divmod(window, period)
        kinds = (0, longer, taps + 1), (longer, period - longer, taps)
        return [cls(stride, dilation, *kind) for kind in kinds if kind[1] and kind[2]]

    @property
    def divisor(self) -> int:
        return math.gcd(self.stride, self.dilation)

    @property
    def period(self) -> int:
        return self.stride // self.divisor

    @property
    def step(self) -> int:
        """From one of a phase's taps to the next, in the small image."""
        return self.dilation // self.divisor

    def rows(self, padding: Size, size: Size) -> tuple[Size, Size]:
        """The first and the number of the results of a phase that fall in the large image."""
        first = ceil_div(padding - (self.first + self.count - 1) * self.dilation, self.stride)
        last = (padding + size - 1 - self.first * self.dilation) // self.stride
        return first, last + 1 - first

    def locate(self, place: Size) -> tuple[Size, Size, Any]:
        """The phase and the row for a place in the padded image, and whether they are these."""
        phase = place // self.divisor * pow(self.step, -1, self.period) % self.period
        tests = [same(place % self.divisor, 0)]
        tests += [less(self.first - 1, phase)] if self.first else []
        tests += (
            [less(phase, self.first + self.count)] if self.first + self.count < self.period else []
        )
        row = (
            place // self.stride
            if self.dilation == 1
            else (place - phase * self.dilation) // self.stride
        )
        return phase - self.first, row, all_of(tests)


def _of_phases(
    small: Array,
    weights: Array,
    pixels: Sizes,
    geometry: _Geometry,
    kinds: Sequence[_Phases],
    bias: Array | None,
) -> tuple[Array, Sizes]:
    """By batch, group, phases, channel and rows; and the first row along each axis."""
    wide, rank = small.element.wide, len(kinds)
    inputs = geometry.in_group(weights.shape[0])
    firsts, counts = zip(
        *(kind.rows(*rest) for kind, *rest in zip(kinds, geometry.padding, pixels, strict=True)),
        strict=True,
    )
    spans = [(kind.taps - 1) * kind.step for kind in kinds]
    before = [span - first for span, first in zip(spans, firsts, strict=True)]
    sides = [span + count for span, count in zip(spans, counts, strict=True)]
    source = pad(small, [0, 0, *before], [*small.shape[:2], *sides], 0)

    def term(at: Sizes, step: Sizes) -> Scalar:
        batch, group, *phases, channel = at[:-rank]
        own, each = (
            group * inputs + step[0],
            list(zip(kinds, phases, at[-rank:], step[1:], strict=True)),
        )
        pixel = [row + k * kind.step for kind, _, row, k in each]
        tap = [kind.first + phase + (kind.taps - 1 - k) * kind.period for kind, phase, _, k in each]
        return source.at([batch, own, *pixel]).to(wide) * weights.at([own, channel, *tap]).to(wide)

    shape = [small.shape[0], geometry.groups, *(kind.count for kind in kinds), weights.shape[1]]
    steps = [inputs, *(kind.taps for kind in kinds)]
    sums = reduce("add", [*shape, *counts], steps, wide, term)
    return _finished(sums, bias, 2 + rank, small.element), firsts


def _spread(
    small: Array, weights: Array, pixels: Sizes, geometry: _Geometry, bias: Array | None = None
) -> Array:
    """The large image, with the phases interleaved. They are rounded first, so less is stored."""
    axes = zip(geometry.window, geometry.strides, geometry.dilations, strict=True)
    parts = [
        (kinds, *_of_phases(small, weights, pixels, geometry, kinds, bias))
        for kinds in itertools.product(*(_Phases.all_of(*each) for each in axes))
    ]

    def element(at: Sizes) -> Scalar:
        channel = at[1] * weights.shape[1] + at[2]
        result = bias.at([channel]).to(small.element) if bias else constant(0, small.element)
        for kinds, sums, firsts in parts:
            phases, rows, tests = zip(
                *(
                    k.locate(i + low)
                    for k, i, low in zip(kinds, at[3:], geometry.padding, strict=True)
                ),
                strict=True,
            )
            place = [*at[:2], *phases, at[2], *(a - b for a, b in zip(rows, firsts, strict=True))]
            result = only_if(all_of(tests), functools.partial(sums.at, place), result)
        return result

    return compute([small.shape[0], geometry.groups, weights.shape[1], *pixels], element)


@primitive("convolution")
def convolution(
    out: Spec,
    x: Array,
    weights: Array,
    bias: Array | None,
    strides: Any,
    padding: Any,
    dilations: Any,
    transposed: bool,
    output_padding: Any,
    groups: Size,
) -> Array:
    geometry = _Geometry.of(weights, strides, padding, dilations, groups)
    return (_spread if transposed else _gathered)(x, weights, out.shape[2:], geometry, bias)


@primitive("convolution_backward")
def convolution_backward(
    outs: Specs,
    gradient: Array,
    x: Array,
    weights: Array,
    bias_shape: Any,
    strides: Any,
    padding: Any,
    dilations: Any,
    transposed: bool,
    output_padding: Any,
    groups: Size,
    wanted: Sequence[bool],
) -> list[Array | None]:
    geometry = _Geometry.of(weights, strides, padding, dilations, groups)
    back = _gathered if transposed else _spread
    small, large = (x, gradient) if transposed else (gradient, x)
    return [
        back(gradient, weights, x.shape[2:], geometry) if wanted[0] else None,
        _weight_gradient(small, large, geometry) if wanted[1] else None,
        reduce_axes("add", [0, *range(2, x.rank)], gradient.widened()) if wanted[2] else None,
    ]
