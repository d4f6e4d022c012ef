"""Activations, softmax, norms and losses that most networks have, with their gradients.

PyTorch could decompose them. Whole, they need no tracing, and one alone is still one kernel.
"""

import math
from collections.abc import Sequence
from typing import Any

from ..._ir.arrays import Array, apply, compute, full, reduce_axes
from ..._ir.elements import I32, I64, Element
from ..._ir.indices import Size, Sizes
from ..._ir.scalars import (
    Operand,
    Scalar,
    call,
    constant,
    convert,
    equal,
    largest_float,
    unequal,
    where,
)
from ..._ir.shapes import move_axis, reshape
from .elementwise import elementwise
from .indexing import checked
from .reductions import count_of, moments
from .table import Spec, Specs, axes, primitive

# ATen's numbers for what a loss does with its terms.
_NONE, _MEAN = 0, 1
_TANH_SCALE, _TANH_CUBE = math.sqrt(2 / math.pi), 0.044715


@elementwise("relu")
def relu(x: Scalar) -> Scalar:
    return where(x < 0, 0, x)


@elementwise("threshold_backward")
def threshold_backward(gradient: Scalar, x: Scalar, threshold: Scalar) -> Scalar:
    return where(x <= threshold, 0, gradient)


@elementwise("sigmoid")
def sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + call("exp", -x))


@elementwise("sigmoid_backward")
def sigmoid_backward(gradient: Scalar, y: Scalar) -> Scalar:
    return gradient * ((1 - y) * y).conjugate()


@elementwise("tanh_backward")
def tanh_backward(gradient: Scalar, y: Scalar) -> Scalar:
    return gradient * (1 - y * y).conjugate()


@elementwise("silu")
def silu(x: Scalar) -> Scalar:
    return x / (1 + call("exp", -x))


@elementwise("silu_backward")
def silu_backward(gradient: Scalar, x: Scalar) -> Scalar:
    gate = sigmoid(x)
    return gradient * gate * (1 + x * (1 - gate))


def _gelu_curve(x: Scalar, approximate: str) -> Scalar:
    if approximate == "tanh":
        return call("tanh", _TANH_SCALE * (x + _TANH_CUBE * x * x * x))
    return call("erf", x * math.sqrt(0.5))


@elementwise("gelu")
def gelu(x: Scalar, approximate: str) -> Scalar:
    return 0.5 * x * (1 + _gelu_curve(x, approximate))


@elementwise("gelu_backward")
def gelu_backward(gradient: Scalar, x: Scalar, approximate: str) -> Scalar:
    curve = _gelu_curve(x, approximate)
    if approximate == "tanh":
        slope = (1 - curve * curve) * _TANH_SCALE * (1 + 3 * _TANH_CUBE * x * x)
    else:
        slope = _TANH_SCALE * call("exp", -0.5 * x * x)
    return gradient * 0.5 * (1 + curve + x * slope)


def exponentials(x: Array, dims: Sequence[int], may_be_empty: bool) -> tuple[Array, Array, Array]:
    """exp(x - max), its sum, and the maximum. With `may_be_empty`, a row of -inf gives zeros."""
    start = -largest_float(x.element) if may_be_empty else None
    largest = reduce_axes("fmax", dims, x, start=start)
    powers = apply(lambda each, most: call("exp", each - most), x, largest)
    return powers, reduce_axes("add", dims, powers), largest


def shares(powers: Array, totals: Array, may_be_empty: bool, element: Element) -> Array:
    def share(each: Scalar, total: Scalar) -> Scalar:
        exact = where(equal(total, 0), 0, each / total) if may_be_empty else each / total
        return exact.to(element)

    return apply(share, powers, totals)


@primitive("_softmax")
def softmax(out: Spec, x: Array, dim: int, half_to_float: bool) -> Array:
    return shares(*exponentials(x.widened(), axes(dim, x), False)[:2], False, out.element)


@primitive("_safe_softmax")
def safe_softmax(out: Spec, x: Array, dim: int, dtype: Any) -> Array:
    x = x.to(out.element).widened()
    return shares(*exponentials(x, axes(dim, x), True)[:2], True, out.element)


@primitive("_log_softmax")
def log_softmax(out: Spec, x: Array, dim: int, half_to_float: bool) -> Array:
    _, totals, largest = exponentials(x.widened(), axes(dim, x), False)
    return apply(lambda each, most, t: each - most - call("log", t), x.widened(), largest, totals)


@primitive("_softmax_backward_data")
def softmax_backward(out: Spec, gradient: Array, y: Array, dim: int, dtype: Any) -> Array:
    gradient, y = gradient.widened(), y.widened()
    totals = reduce_axes("add", axes(dim, y), gradient, y, term=Scalar.__mul__)
    return apply(lambda g, each, total: each * (g - total), gradient, y, totals)


@primitive("_log_softmax_backward_data")
def log_softmax_backward(out: Spec, gradient: Array, y: Array, dim: int, dtype: Any) -> Array:
    gradient, y = gradient.widened(), y.widened()
    totals = reduce_axes("add", axes(dim, y), gradient)
    return apply(lambda g, each, total: g - call("exp", each) * total, gradient, y, totals)


def _inverse_deviation(variance: Array, epsilon: Operand) -> Array:
    return apply(lambda each: call("rsqrt", each + convert(epsilon, each.element)), variance)


def _standardized(x: Array, centre: Array, scale: Array) -> Array:
    def element(at: Sizes) -> Scalar:
        return (x.at(at) - centre.broadcast_at(at)) * scale.broadcast_at(at)

    return Array(x.shape, x.element, element)


def _affine(x: Array, weight: Array | None, bias: Array | None = None) -> Array:
    def element(at: Sizes) -> Scalar:
        scaled = x.at(at) * (weight.broadcast_at(at).to(x.element) if weight else 1)
        return scaled + bias.broadcast_at(at).to(x.element) if bias else scaled

    return compute(x.shape, element)


def _sums(gradient: Array, normal: Array, dims: Sequence[int]) -> list[Array]:
    """Of the gradient times the standardized input, and of the gradient alone."""
    return [
        reduce_axes("add", dims, gradient, normal, term=Scalar.__mul__),
        reduce_axes("add", dims, gradient),
    ]


def _through_moments(
    gradient: Array, normal: Array, scale: Array, sums: Sequence[Array], count: Size
) -> Array:
    """The gradient of the input, from that of its standardized form."""
    n = convert(count, normal.element)
    return apply(lambda g, y, s, a, b: (g - (y * a + b) / n) * s, gradient, normal, scale, *sums)


@primitive("native_layer_norm")
def layer_norm(
    outs: Specs, x: Array, shape: Sizes, weight: Array | None, bias: Array | None, epsilon: Operand
) -> list[Array]:
    x = x.widened()
    variance, centre = moments(x, range(x.rank - len(shape), x.rank))
    scale = _inverse_deviation(variance, epsilon)
    return [_affine(_standardized(x, centre, scale), weight, bias), centre, scale]


@primitive("native_layer_norm_backward")
def layer_norm_backward(
    outs: Specs,
    gradient: Array,
    x: Array,
    shape: Sizes,
    centre: Array,
    scale: Array,
    weight: Array | None,
    *_: Any,
) -> list[Array]:
    gradient, x, rows = gradient.widened(), x.widened(), x.rank - len(shape)
    centre, scale = centre.to(x.element), scale.to(x.element)
    normal = _standardized(x, centre, scale)
    dims, scaled = range(rows, x.rank), _affine(gradient, weight)
    of_x = _through_moments(scaled, normal, scale, _sums(scaled, normal, dims), count_of(x, dims))
    return [of_x, *_sums(gradient, normal, range(rows))]


@primitive("native_group_norm")
def group_norm(
    outs: Specs,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    batch: Size,
    channels: Size,
    pixels: Size,
    groups: Size,
    epsilon: Operand,
) -> list[Array]:
    split = [groups, x.shape[1] // groups]
    x = reshape(x.widened(), [x.shape[0], *split, *x.shape[2:]])
    variance, centre = moments(x, range(2, x.rank))
    scale = _inverse_deviation(variance, epsilon)
    weight, bias = (v and reshape(v, [*split, *[1] * (x.rank - 3)]) for v in (weight, bias))
    return [_affine(_standardized(x, centre, scale), weight, bias), centre, scale]


def _along_channels(vector: Array | None, x: Array) -> Any:
    return vector and reshape(vector.to(x.element), [x.shape[1], *[1] * (x.rank - 2)])


def _all_but_channels(x: Array) -> list[int]:
    return [0, *range(2, x.rank)]


@primitive("_native_batch_norm_legit_functional")
def batch_norm(
    outs: Specs,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    old_mean: Array | None,
    old_variance: Array | None,
    trains: bool,
    momentum: Operand,
    epsilon: Operand,
) -> list[Array | None]:
    x, dims = x.widened(), _all_but_channels(x)
    running = [_along_channels(each, x) for each in (old_mean, old_variance)]
    variance, centre = moments(x, dims) if trains else running[::-1]
    scale = _inverse_deviation(variance, epsilon)
    y = _affine(
        _standardized(x, centre, scale), _along_channels(weight, x), _along_channels(bias, x)
    )
    if trains and old_mean and old_variance:
        count, share = convert(count_of(x, dims), x.element), convert(momentum, x.element)
        unbiased = apply(lambda each: each * count / (count - 1), variance)
        running = [
            apply(lambda old, new: share * new + (1 - share) * old, *pair)
            for pair in zip(running, (centre, unbiased), strict=True)
        ]
    return [y, centre, scale, *running][: len(outs)]


@primitive("_native_batch_norm_legit_no_training")
def batch_norm_for_inference(outs: Specs, *arguments: Any) -> list[Array | None]:
    x, weight, bias, mean, variance, momentum, epsilon = arguments
    return batch_norm(outs, x, weight, bias, mean, variance, False, momentum, epsilon)


@primitive("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(outs: Specs, *arguments: Any) -> list[Array | None]:
    x, weight, bias, trains, momentum, epsilon = arguments
    return batch_norm(outs, x, weight, bias, None, None, trains, momentum, epsilon)


@primitive("native_batch_norm_backward")
def batch_norm_backward(
    outs: Specs,
    gradient: Array,
    x: Array,
    weight: Array | None,
    old_mean: Array | None,
    old_variance: Array | None,
    saved_mean: Array | None,
    saved_scale: Array | None,
    trains: bool,
    epsilon: Operand,
    wanted: Sequence[bool],
) -> list[Array]:
    gradient, x, dims = gradient.widened(), x.widened(), _all_but_channels(x)
    centre = _along_channels(saved_mean if trains else old_mean, x)
    scale = _along_channels(saved_scale if trains else old_variance, x)
    scale = scale if trains else _inverse_deviation(scale, epsilon)
    normal, gain = _standardized(x, centre, scale), _affine(scale, _along_channels(weight, x))
    sums = _sums(gradient, normal, dims)
    if not trains:
        return [apply(Scalar.__mul__, gradient, gain), *sums]
    return [_through_moments(gradient, normal, gain, sums, count_of(x, dims)), *sums]


@primitive("nll_loss_forward nll_loss2d_forward")
def nll_loss(
    outs: Specs, x: Array, labels: Array, weight: Array | None, reduction: int, ignored: Size
) -> list[Array]:
    x = move_axis(x.widened(), min(1, x.rank - 1), -1)
    labels = reshape(labels, x.shape[:-1])

    def unless_ignored(at: Sizes, with_score: bool) -> Scalar:
        label = labels.at(at).to(I64)
        counts = unequal(label, convert(ignored, I64))
        place = checked(where(counts, label, 0), x.shape[-1])
        share = weight.at([place]).to(x.element) if weight else constant(1, x.element)
        return where(counts, -x.at([*at, place]) * share if with_score else share, 0)

    losses = compute(labels.shape, lambda at: unless_ignored(at, with_score=True))
    if reduction == _NONE and x.rank > 1:
        return [losses, full([], 0, x.element)]
    weights = compute(labels.shape, lambda at: unless_ignored(at, with_score=False))
    loss, count = (reduce_axes("add", range(labels.rank), each) for each in (losses, weights))
    return [apply(Scalar.__truediv__, loss, count) if reduction == _MEAN else loss, count]


@primitive("nll_loss_backward nll_loss2d_backward")
def nll_loss_backward(
    out: Spec,
    gradient: Array,
    x: Array,
    labels: Array,
    weight: Array | None,
    reduction: int,
    ignored: Size,
    count: Array,
) -> Array:
    """A comparison instead of a scatter, so that it fuses with the softmax's gradient."""
    dim, wide = min(1, x.rank - 1), x.element.wide
    labels = reshape(labels, [size for i, size in enumerate(x.shape) if i != dim])
    scale = (
        apply(Scalar.__truediv__, gradient.to(wide), count.to(wide))
        if reduction == _MEAN
        else gradient
    )

    def element(at: Sizes) -> Scalar:
        row = [*at[:dim], *at[dim + 1 :]]
        label = labels.at(row).to(I64)
        counts = unequal(label, convert(ignored, I64)) & equal(label, label.to(I32).to(I64))
        # Once for each row, so that each element compares only 32 bits.
        is_label = equal(where(counts, label.to(I32), -1), convert(at[dim], I32))
        share = -scale.broadcast_at(row).to(wide) * (weight.at([at[dim]]).to(wide) if weight else 1)
        return where(is_label, share, 0)

    return compute(out.shape, element)
