"""Tensors that are made from numbers. They take no memory until something needs it."""

from typing import Any

from ..._ir.arrays import Array, full
from ..._ir.builder import Unsupported
from ..._ir.elements import I64
from ..._ir.indices import Size, Sizes, as_index, less, same, scalar_of
from ..._ir.scalars import Operand, Scalar, convert, where
from ..._ir.shapes import broadcast
from .table import Spec, pointwise, primitive


@primitive(
    """zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided new_empty_strided
    empty_permuted _efficientzerotensor"""
)
def zeros(out: Spec, *_: Any) -> Array:
    return full(out.shape, 0, out.element)


@primitive("ones ones_like new_ones")
def ones(out: Spec, *_: Any) -> Array:
    return full(out.shape, 1, out.element)


@primitive("full full_like new_full fill scalar_tensor")
@pointwise
def filled(out: Spec, *arguments: Any) -> Array:
    value = arguments[-1]
    if isinstance(value, Array):
        return broadcast(value, out.shape)
    return full(out.shape, value, out.element)


def _is_whole(number: Operand) -> bool:
    return number.element.is_integral if isinstance(number, Scalar) else isinstance(number, int)


@primitive("arange.start arange.start_step")
def arange(out: Spec, start: Any, end: Any, step: Any = 1) -> Array:
    if out.element.is_integral or (_is_whole(start) and _is_whole(step)):
        first, stride = (as_index(convert(each, I64)) for each in (start, step))
        return Array(out.shape, I64, lambda at: scalar_of(first + at[0] * stride).to(I64))
    wide = out.element.wide

    def element(at: Sizes) -> Scalar:
        return convert(start, wide) + convert(at[0], wide) * convert(step, wide)

    return Array(out.shape, wide, element)


@primitive("arange.default")
def count_up(out: Spec, end: Any) -> Array:
    return arange(out, 0, end)


@primitive("prims.iota")
def iota(out: Spec, length: Size, *, start: Size, step: Size, requires_grad: bool) -> Array:
    return arange(out, start, None, step)


@primitive("linspace.default")
def linspace(out: Spec, start: Operand, end: Operand, count: Size) -> Array:
    """From the nearer end, so that both are met exactly."""
    if out.element.is_integral:
        raise Unsupported("it steps through integers in f64")
    wide = out.element.wide
    first, last = convert(start, wide), convert(end, wide)
    if count == 1:
        return full(out.shape, first, wide)

    def element(at: Sizes) -> Scalar:
        step = (last - first) / convert(count - 1, wide)
        rising, falling = convert(at[0], wide), convert(count - 1 - at[0], wide)
        return where(less(at[0], count // 2), first + step * rising, last - step * falling)

    return Array(out.shape, wide, element)


@primitive("eye")
def eye(out: Spec, *_: Size) -> Array:
    return Array(out.shape, out.element, lambda at: convert(same(at[0], at[1]), out.element))
