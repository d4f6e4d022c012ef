"""`dot` and `dot_scaled`. Every precision is met, since f32 is multiplied in full."""

import math

from .._ir import elements
from .._ir.builder import listed
from .._ir.elements import BF16, F16, F32, I32, U8
from .._ir.scalars import Scalar, bitcast, convert, equal, maximum, spread, where
from . import _vectors
from ._kernel import Kernel, translates
from ._syntax import Op
from ._tiles import Tile

_E2M1, _FP16 = 4, 6


def _contract(a: Scalar, b: Scalar, total: Scalar) -> Scalar:
    # Matrices take f16, which holds every 8-bit float.
    a, b = (convert(x, F16) if x.element.is_float and x.element.bits == 8 else x for x in (a, b))
    wide = total.element.wide
    a, b, first = convert(a, wide), convert(b, wide), convert(total, wide)
    batch = [f"b{dim}" for dim in range(len(a.shape) - 2)]
    maps = [
        f"affine_map<({listed([*batch, *'mnk'])}) -> ({listed([*batch, *dims])})>"
        for dims in ("mk", "kn", "mn")
    ]
    kinds = listed(['"parallel"'] * len(a.shape) + ['"reduction"'])
    text = (
        f"contract {{indexing_maps = [{listed(maps)}], iterator_types = [{kinds}]}} "
        f"{a}, {b}, {first} : {a.type}, {b.type} into {first.type}"
    )
    return convert(_vectors.vector_op(text, wide, total.shape), total.element)


@translates("tt.dot")
def dot(kernel: Kernel, op: Op, a: Tile, b: Tile, total: Tile) -> Scalar:
    return _contract(a.value, b.value, total.value)


def _swapped(x: Scalar) -> Scalar:
    *batch, rows, columns = range(len(x.shape))
    return _vectors.transpose(x, [*batch, columns, rows])


def _from_four_bits(packed: Scalar) -> Scalar:
    """Two to a byte along the last dimension, the low half first."""
    word = convert(bitcast(packed, U8), I32)
    bits = _vectors.interleave(word & 15, word >> 4)
    size = bits & 7
    normal = bitcast((size + 252) << 22, F32)
    size = where(size < 2, convert(size, F32) * 0.5, normal)
    return where(bits < 8, size, -size)


def _scaled(x: Scalar, scale: Tile | None, is_four_bits: bool, packs_sum: bool) -> Scalar:
    """For an operand whose last dimension is summed."""
    if is_four_bits:
        x = _from_four_bits(x) if packs_sum else _swapped(_from_four_bits(_swapped(x)))
    if not scale:
        return x
    if scale.element.is_float:
        factors = convert(scale.value, F32)
    else:
        exponent = convert(bitcast(scale.value, elements.U8), I32)
        powers = bitcast(maximum(exponent << 23, 1 << 22), F32)
        factors = where(equal(exponent, 255), math.nan, powers)
    groups = (*scale.shape, x.shape[-1] // scale.shape[-1])
    factors = spread(_vectors.reshape(factors, (*scale.shape, 1)), groups)
    return convert(x, F32) * _vectors.reshape(factors, x.shape)


@translates("tt.dot_scaled")
def dot_scaled(kernel: Kernel, op: Op, a: Tile, b: Tile, total: Tile, *scales: Tile) -> Scalar:
    given = iter(scales)
    left, right = (next(given) if n else None for n in op.numbers("operandSegmentSizes")[3:])
    formats = [op.number(f"{side}_elem_type") for side in "ab"]
    packs = [op.attributes.get(f"{side}_k_pack") != "false" for side in ("lhs", "rhs")]
    first = _scaled(a.value, left, formats[0] == _E2M1, packs[0])
    second = _swapped(_scaled(_swapped(b.value), right, formats[1] == _E2M1, packs[1]))
    element = F32 if _FP16 in formats or any(x.element.is_float for x in scales) else BF16
    return _contract(convert(first, element), convert(second, element), total.value)
