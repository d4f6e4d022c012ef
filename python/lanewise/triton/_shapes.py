"""Ops that move elements."""

import math
from collections.abc import Sequence
from dataclasses import replace

from .._ir.builder import current
from .._ir.elements import BOOL, INDEX
from .._ir.scalars import Scalar, Shape, constant, convert, spread, vector_type
from . import _vectors
from ._arithmetic import repeated
from ._checks import check_all, is_below
from ._kernel import Kernel, translates
from ._sums import NO_DIM, Sum, coordinate
from ._syntax import Op
from ._tiles import Tile, dims_after_reshape, index_of
from ._vectors import Memory


@translates("tt.splat")
def splat(kernel: Kernel, op: Op, a: Tile) -> Tile:
    return repeated(a, op.type.shape)


@translates("tt.broadcast")
def broadcast(kernel: Kernel, op: Op, a: Tile) -> Tile:
    shape = op.type.shape
    return a.followed(tuple(range(len(shape))), shape, lambda x: spread(x, shape))


def _reshaped(a: Tile, shape: Shape) -> Tile:
    dims = dims_after_reshape(a.shape, shape)
    if dims is None and (a.splat is not None or (a.vector is None and not a.known.along)):
        dims = (NO_DIM,) * len(a.shape)
    if dims is None:
        return a.holding(_vectors.reshape(a.value, shape))
    return a.followed(dims, shape, lambda x: _vectors.reshape(x, shape))


@translates("tt.reshape tt.expand_dims tt.unsplat")
def reshape(kernel: Kernel, op: Op, a: Tile) -> Tile:
    return _reshaped(a, op.type.shape)


@translates("tt.trans")
def transpose(kernel: Kernel, op: Op, a: Tile) -> Tile:
    order = op.numbers("order")
    places = tuple(map(order.index, range(len(order))))
    return a.followed(places, op.type.shape, lambda x: _vectors.transpose(x, order))


def _of_both(a: Tile, b: Tile, x: Scalar) -> Tile:
    return replace(a, storages=tuple(dict.fromkeys(a.storages + b.storages))).holding(x)


@translates("tt.cat")
def concatenate(kernel: Kernel, op: Op, a: Tile, b: Tile) -> Tile:
    return _of_both(a, b, _vectors.take(a.value, b.value, range(op.type.shape[0])))


@translates("tt.join")
def join(kernel: Kernel, op: Op, a: Tile, b: Tile) -> Tile:
    return _of_both(a, b, _vectors.reshape(_vectors.interleave(a.value, b.value), op.type.shape))


@translates("tt.split")
def split(kernel: Kernel, op: Op, a: Tile) -> Sequence[Tile]:
    shape = op.type.shape or (1,)
    x = _vectors.reshape(a.value, (*shape[:-1], 2 * shape[-1]))
    text = f"vector.deinterleave {x} : {x.type} -> {vector_type(shape, x.element)}"
    halves = [Scalar(name, x.element, shape=shape) for name in current().values(2, text)]
    return [a.holding(_vectors.reshape(each, op.type.shape)) for each in halves]


@translates("tt.gather")
def gather(kernel: Kernel, op: Op, source: Tile, indices: Tile) -> Tile:
    axis, shape = op.number("axis"), indices.shape
    strides = [math.prod(source.shape[dim + 1 :]) for dim in range(len(shape))]
    others = (coordinate(n, dim) * strides[dim] for dim, n in enumerate(shape) if dim != axis)
    at = convert(indices.value, INDEX)
    inside = spread(constant(True, BOOL), shape)
    if not kernel.proves(indices.known, -indices.known + (source.shape[axis] - 1)):
        inside = is_below(at, constant(source.shape[axis], INDEX))
        check_all(inside, "gathers from an index that is out of range")
    x = source.value
    memory = Memory.holding(_vectors.reshape(x, (math.prod(x.shape),)))
    offsets = at * strides[axis] + index_of(sum(others, Sum()), shape)
    return source.holding(memory.gather(offsets, inside, constant(0, x.element)))
