"""Sums, extremes and statistics. Narrow floats accumulate in f32."""

import math
from collections.abc import Sequence
from typing import Any

from ..._ir.arrays import Array, apply, reduce_axes
from ..._ir.elements import BOOL, I32, Element
from ..._ir.indices import Size, product, scalar_of
from ..._ir.scalars import (
    Operand,
    Scalar,
    call,
    constant,
    convert,
    equal,
    highest,
    is_nan,
    maximum,
    unequal,
    where,
)
from ..._ir.shapes import flatten
from .elementwise import power
from .table import Dims, Spec, Specs, at_least_1d, axes, axis, primitive


def count_of(x: Array, dims: Sequence[int]) -> Size:
    return product(x.shape[dim] for dim in dims)


def positions(x: Array, dim: int, element: Element = I32) -> Array:
    """Each element's index along `dim`."""
    return Array(x.shape, element, lambda at: scalar_of(at[dim]).to(element))


def _accumulating(x: Array, element: Element) -> Array:
    """Eager PyTorch converts to the result's type first."""
    return x.to(element).widened()


@primitive("sum")
def total(out: Spec, x: Array, dims: Dims = None, keepdim: bool = False) -> Array:
    return reduce_axes("add", axes(dims, x), _accumulating(x, out.element))


@primitive("prod")
def prod(out: Spec, x: Array, dims: Dims = None, keepdim: bool = False) -> Array:
    return reduce_axes("multiply", axes(dims, x), _accumulating(x, out.element))


def mean_of(x: Array, dims: Sequence[int]) -> Array:
    count = convert(count_of(x, dims), x.element)
    return apply(lambda each: each / count, reduce_axes("add", dims, x))


@primitive("mean")
def mean(out: Spec, x: Array, dims: Dims = None, keepdim: bool = False) -> Array:
    return mean_of(x.to(out.element.wide), axes(dims, x))


@primitive("any")
def any_of(out: Spec, x: Array, dims: Dims = None, keepdim: bool = False) -> Array:
    return reduce_axes("maximum", [] if dims == [] else axes(dims, x), x.to(BOOL))


@primitive("all")
def all_of(out: Spec, x: Array, dims: Dims = None, keepdim: bool = False) -> Array:
    return reduce_axes("minimum", [] if dims == [] else axes(dims, x), x.to(BOOL))


@primitive("amax max.default")
def amax(out: Spec, x: Array, dims: Dims = None, keepdim: bool = False) -> Array:
    return reduce_axes("maximum", axes(dims, x), x.widened())


@primitive("amin min.default")
def amin(out: Spec, x: Array, dims: Dims = None, keepdim: bool = False) -> Array:
    return reduce_axes("minimum", axes(dims, x), x.widened())


def _search(kind: str, x: Array, dim: int | None) -> list[Array]:
    """The extreme, and the first place that has it. NaN beats all."""
    x = (flatten(x) if dim is None else at_least_1d(x)).widened()
    dims = [axis(dim or 0, x)]
    best = reduce_axes(kind, dims, x)

    def place_if_best(place: Scalar, each: Scalar, extreme: Scalar) -> Scalar:
        return where(equal(each, extreme) | is_nan(each), place, highest(I32))

    return [best, reduce_axes("minimum", dims, positions(x, dims[0]), x, best, term=place_if_best)]


primitive("max.dim")(lambda outs, x, dim, keepdim: _search("maximum", x, dim))
primitive("min.dim")(lambda outs, x, dim, keepdim: _search("minimum", x, dim))
primitive("argmax")(lambda out, x, dim, keepdim: _search("maximum", x, dim)[1])
primitive("argmin")(lambda out, x, dim, keepdim: _search("minimum", x, dim)[1])


def _squared_size(x: Scalar) -> Scalar:
    return x.real * x.real + x.imag * x.imag if x.element.is_complex else x * x


def moments(x: Array, dims: Sequence[int], correction: Operand = 0) -> tuple[Array, Array]:
    """The variance and the mean, in two passes."""
    centre, real = mean_of(x, dims), x.element.real
    squares = reduce_axes(
        "add", dims, x, centre, term=lambda a, b: _squared_size(a - b), element=real
    )
    freedom = maximum(convert(count_of(x, dims), real) - convert(correction, real), 0)
    return apply(lambda each: each / freedom, squares), centre


@primitive("var_mean.correction")
def var_mean(outs: Any, x: Array, dims: Dims, *, correction: Any, keepdim: bool) -> Sequence[Array]:
    return moments(x.widened(), axes(dims, x), 1 if correction is None else correction)


@primitive("std_mean.correction")
def std_mean(outs: Specs, x: Array, dims: Dims, *, correction: Any, keepdim: bool) -> list[Array]:
    variance, centre = var_mean(outs, x, dims, correction=correction, keepdim=keepdim)
    return [apply(lambda each: call("sqrt", each), variance), centre]


@primitive("var.correction")
def var(out: Spec, x: Array, dims: Dims, *, correction: Any, keepdim: bool) -> Array:
    return var_mean([out], x, dims, correction=correction, keepdim=keepdim)[0]


@primitive("std.correction")
def std(out: Spec, x: Array, dims: Dims, *, correction: Any, keepdim: bool) -> Array:
    return std_mean([out], x, dims, correction=correction, keepdim=keepdim)[0]


@primitive("linalg_vector_norm")
def vector_norm(out: Spec, x: Array, order: float, dims: Dims, keepdim: bool) -> Array:
    wide, along = out.element.wide, axes(dims, x)
    x = x.widened() if x.element.is_complex else x.to(wide)
    sizes = Array(x.shape, wide, lambda at: abs(x.at(at)).to(wide))
    if abs(order) == math.inf:
        return reduce_axes(
            "maximum" if order > 0 else "minimum", along, sizes, start=max(-order, 0)
        )
    if order == 0:
        return reduce_axes("add", along, sizes, term=lambda each: unequal(each, 0).to(wide))
    powers = reduce_axes("add", along, sizes, term=lambda each: power(each, constant(order, wide)))
    return apply(lambda each: power(each, constant(1 / order, wide)), powers)
