"""Views, and the ops that copy elements to other places."""

from collections.abc import Sequence
from typing import Any

from ..._ir import elements, shapes
from ..._ir.arrays import Array, compute, full
from ..._ir.control import check, only_if
from ..._ir.elements import BOOL
from ..._ir.indices import (
    Size,
    Sizes,
    larger,
    less,
    pick,
    replaced,
    same,
)
from ..._ir.orders import scatter
from ..._ir.scalars import Operand, Scalar, bitcast, constant, convert, from_parts, unequal, where
from .table import Dims, Spec, Specs, axes, axis, pointwise, primitive


@primitive(
    """alias clone detach lift_fresh lift_fresh_copy _to_copy prims.convert_element_type
    view.default _unsafe_view _reshape_alias unsqueeze prims.view_of prims.collapse_view
    prims.split_dim prims.squeeze"""
)
def unchanged(out: Spec, x: Array, *_: Any) -> Array:
    """The result's shape and type say all."""
    return x


@primitive("squeeze")
def squeeze(out: Spec, x: Array, dims: Dims = None) -> Array:
    for dim in [] if dims == [] else axes(dims, x):
        if not isinstance(size := x.shape[dim], int):
            check(unequal(size, 1), "`squeeze` would drop a dynamic dimension, whose size is 1")
    return x


@primitive("expand")
def expand(out: Spec, x: Array, size: Sizes, *, implicit: bool) -> Array:
    return shapes.broadcast(x, out.shape)


@primitive("copy")
@pointwise
def copy(out: Spec, old: Array, new: Array, non_blocking: bool) -> Array:
    return shapes.broadcast(new, out.shape)


@primitive("prims.broadcast_in_dim")
def broadcast_in_dim(out: Spec, x: Array, shape: Sizes, dims: Sequence[int]) -> Array:
    spread = [x.shape[dims.index(dim)] if dim in dims else 1 for dim in range(len(shape))]
    return shapes.broadcast(shapes.reshape(x, spread), out.shape)


@primitive("permute")
def permute(out: Spec, x: Array, dims: Sequence[int]) -> Array:
    return shapes.permute(x, [axis(dim, x) for dim in dims])


@primitive("t transpose.int")
def transpose(out: Spec, x: Array, first: int = 0, second: int = -1) -> Array:
    swap = {axis(first, x): axis(second, x), axis(second, x): axis(first, x)}
    return shapes.permute(x, [swap.get(dim, dim) for dim in range(x.rank)])


def from_start(index: Size | None, size: Size) -> Size:
    """A negative index counts from the end."""
    return 0 if index is None else pick(less(index, 0), index + size, index)


def _slice_start(start: Size | None, size: Size) -> Size:
    # Past the end, the slice is empty.
    return larger(from_start(start, size), 0)


@primitive("slice.Tensor")
def slice_of(out: Spec, x: Array, dim: int, start: Size | None, end: Any, step: Size) -> Array:
    dim = axis(dim, x)
    return shapes.narrow(x, dim, _slice_start(start, x.shape[dim]), out.shape[dim], step)


@primitive("select.int")
def select(out: Spec, x: Array, dim: int, index: Size) -> Array:
    dim = axis(dim, x)
    return shapes.narrow(x, dim, from_start(index, x.shape[dim]), 1)


@primitive("split.Tensor split_with_sizes unsafe_split unsafe_split_with_sizes")
def split(outs: Specs, x: Array, sizes: Any, dim: int) -> list[Array]:
    dim, parts = axis(dim, x), []
    first: Size = 0
    for out in outs:
        parts.append(shapes.narrow(x, dim, first, out.shape[dim]))
        first += out.shape[dim]
    return parts


@primitive("unbind.int")
def unbind(outs: Specs, x: Array, dim: int) -> list[Array]:
    return [shapes.narrow(x, axis(dim, x), i, 1) for i in range(len(outs))]


@primitive("diagonal.default")
def diagonal(out: Spec, x: Array, offset: int, rows: int, columns: int) -> Array:
    starts = {axis(rows, x): max(-offset, 0), axis(columns, x): max(offset, 0)}

    def origin(at: Sizes) -> Sizes:
        others = iter(at)
        return [at[-1] + starts[dim] if dim in starts else next(others) for dim in range(x.rank)]

    return x.moved(out.shape, origin)


@primitive("unfold")
def unfold(out: Spec, x: Array, dim: int, size: Size, step: Size) -> Array:
    if x.rank == 0:
        return x
    dim = axis(dim, x)
    return x.moved(out.shape, lambda at: replaced(at[:-1], dim, at[dim] * step + at[-1]))


def _strided(at: Sizes, strides: Sizes, offset: Size) -> Size:
    return sum((each * stride for each, stride in zip(at, strides, strict=True)), offset)


def read_strided(storage: Array, shape: Sizes, strides: Sizes, offset: Size) -> Array:
    return storage.moved(shape, lambda at: [_strided(at, strides, offset)])


def write_strided(storage: Array, values: Array, strides: Sizes, offset: Size) -> Array:
    return scatter(
        storage,
        [0],
        values.shape,
        lambda at: [_strided(at, strides, offset)],
        lambda at, _: values.at(at).to(storage.element),
        lambda _, new: new,
    )


@primitive("view.dtype")
def reinterpret(out: Spec, x: Array, dtype: Any) -> Array:
    """The lower bits come first, as on every Vulkan device."""
    if out.element.is_complex or x.element.is_complex:
        if x.element.is_complex:
            pairs = view_as_real(Spec((*x.shape, 2), x.element.real), x)
            return reinterpret(out, shapes.reshape(pairs, [*x.shape[:-1], 2 * x.shape[-1]]), dtype)
        parts = Spec((*out.shape[:-1], 2 * out.shape[-1]), out.element.real)
        return view_as_complex(out, shapes.reshape(reinterpret(parts, x, dtype), [*out.shape, 2]))
    source = x.to(elements.U8) if x.element is BOOL else x
    target = elements.U8 if out.element is BOOL else out.element
    old, new = elements.unsigned(source.element.bits), elements.unsigned(target.bits)

    def element(at: Sizes) -> Scalar:
        if old.bits > new.bits:
            count = old.bits // new.bits
            whole = bitcast(source.at([*at[:-1], at[-1] // count]), old)
            shift = convert(at[-1] % count * new.bits, old)
            return bitcast((whole >> shift).to(new), target)
        count, bits = new.bits // old.bits, constant(0, new)
        for i in range(count):
            part = source.at([*at[:-1], at[-1] * count + i] if at else [])
            bits |= bitcast(part, old).to(new) << i * old.bits
        return bitcast(bits, target)

    return compute(out.shape, element)


@primitive("view_as_real")
def view_as_real(out: Spec, x: Array) -> Array:
    def part(at: Sizes) -> Scalar:
        number = x.at(at[:-1])
        return where(same(at[-1], 0), number.real, number.imag)

    return Array(out.shape, out.element, part)


@primitive("view_as_complex")
def view_as_complex(out: Spec, x: Array) -> Array:
    return Array(out.shape, out.element, lambda at: from_parts(x.at([*at, 0]), x.at([*at, 1])))


@primitive("flip")
def flip(out: Spec, x: Array, dims: Sequence[int]) -> Array:
    flipped = {axis(dim, x) for dim in dims}
    return x.moved(
        x.shape, lambda at: [x.shape[d] - 1 - i if d in flipped else i for d, i in enumerate(at)]
    )


@primitive("roll")
def roll(out: Spec, x: Array, shifts: Sizes, dims: Sequence[int]) -> Array:
    if x.is_empty or x.rank == 0:
        return x
    x = x if dims else shapes.flatten(x)
    for shift, dim in zip(shifts, dims or [0], strict=True):
        x = _rolled(x, shift, axis(dim, x))
    return x


def _rolled(x: Array, shift: Size, dim: int) -> Array:
    size = x.shape[dim]
    shift = shift - shift // larger(size, 1) * size
    return x.moved(x.shape, lambda at: replaced(at, dim, from_start(at[dim] - shift, size)))


@primitive("repeat")
def repeat(out: Spec, x: Array, counts: Sizes) -> Array:
    shape = [*[1] * (len(counts) - x.rank), *x.shape]
    spread = shapes.reshape(x, [each for size in shape for each in (1, size)])
    return shapes.broadcast(
        spread, [each for pair in zip(counts, shape, strict=True) for each in pair]
    )


@primitive("cat")
def cat(out: Spec, parts: Sequence[Array], dim: int) -> Array:
    # An empty vector joins anything, as a new KV cache does.
    kept = [part.to(out.element) for part in parts if not part.is_empty]
    if not kept:
        return full(out.shape, 0, out.element)
    return shapes.concatenate(kept, axis(dim, kept[0]))


@primitive("constant_pad_nd")
def constant_pad(out: Spec, x: Array, amounts: Sizes, value: Operand) -> Array:
    before = [*[0] * (x.rank - len(amounts) // 2), *reversed(amounts[::2])]
    return shapes.pad(x, before, out.shape, value)


@primitive("slice_scatter")
def slice_scatter(
    out: Spec, x: Array, part: Array, dim: int, start: Size | None, end: Any, step: Size
) -> Array:
    dim = axis(dim, x)
    first = _slice_start(start, x.shape[dim])
    if x.uniform is not None and step == 1:
        return shapes.pad(
            part.to(x.element), replaced([0] * x.rank, dim, first), x.shape, x.uniform
        )
    return shapes.overwrite(x, part.to(x.element), dim, first, step)


@primitive("select_scatter")
def select_scatter(out: Spec, x: Array, part: Array, dim: int, index: Size) -> Array:
    dim = axis(dim, x)
    row = shapes.reshape(part, replaced(x.shape, dim, 1))
    return slice_scatter(out, x, row, dim, index, None, 1)


@primitive("diagonal_scatter")
def diagonal_scatter(
    out: Spec, x: Array, part: Array, offset: int, rows: int, columns: int
) -> Array:
    rows, columns = axis(rows, x), axis(columns, x)

    def element(at: Sizes) -> Scalar:
        others = [each for dim, each in enumerate(at) if dim not in (rows, columns)]
        return only_if(
            same(at[columns] - at[rows], offset),
            lambda: part.at([*others, at[rows] - max(-offset, 0)]).to(x.element),
            x.at(at),
        )

    return compute(x.shape, element)


@primitive("tril")
def tril(out: Spec, x: Array, offset: Size) -> Array:
    return compute(x.shape, lambda at: where(less(offset, at[-1] - at[-2]), 0, x.at(at)))


@primitive("triu")
def triu(out: Spec, x: Array, offset: Size) -> Array:
    return compute(x.shape, lambda at: where(less(at[-1] - at[-2], offset), 0, x.at(at)))
