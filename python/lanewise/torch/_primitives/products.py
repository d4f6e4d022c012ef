"""Matrix products. Operands stay narrow, sums run in f32, and the result is rounded once."""

from typing import Any

from ..._ir.arrays import Array, broadcast_shape, compute, reduce
from ..._ir.elements import BOOL, I32, Element
from ..._ir.indices import Sizes
from ..._ir.scalars import Operand, Scalar, convert, equal, where
from ..._ir.shapes import reshape
from .table import Spec, primitive


def multiply(a: Array, b: Array, element: Element) -> Array:
    """Of matrices, whose batches broadcast. The sums have the type `element`."""
    a, b = a.to(element), b.to(element)
    return reduce(
        "add",
        [*broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]],
        [a.shape[-1]],
        element,
        lambda at, k: a.broadcast_at([*at[:-1], *k]) * b.broadcast_at([*at[:-2], *k, at[-1]]),
    )


@primitive("mm bmm mv dot _int_mm")
def product(out: Spec, a: Array, b: Array, dtype: Any = None) -> Array:
    a = a if a.rank > 1 else reshape(a, [1, *a.shape])
    b = b if b.rank > 1 else reshape(b, [*b.shape, 1])
    is_narrow = out.element.is_integral and out.element.bits < 32 and out.element is not BOOL
    return multiply(a, b, I32 if is_narrow else out.element.wide)


@primitive("addmm.default baddbmm.default addmv")
def add_product(out: Spec, c: Array, a: Array, b: Array, *, beta: Operand, alpha: Operand) -> Array:
    sums = reshape(product(out, a, b), out.shape)
    wide = sums.element

    def element(at: Sizes) -> Scalar:
        scaled = sums.at(at) * convert(alpha, wide)
        # With a beta of 0, not even a NaN of `c` shows.
        if beta == 0:
            return scaled.to(out.element)
        share = convert(beta, wide)
        added = c.broadcast_at(at).to(wide) * share
        return (scaled + (added if share.known else where(equal(share, 0), 0, added))).to(
            out.element
        )

    return compute(sums.shape, element)
