"""Loads and stores: transfers where the elements are evenly spaced, else gathers and scatters."""

import functools
from dataclasses import replace

from .._ir.builder import Unsupported, current, listed
from .._ir.elements import INDEX
from .._ir.scalars import Scalar, constant, equal, maximum, minimum, where
from . import _atomics, _vectors
from ._checks import check_all
from ._kernel import Kernel, translates
from ._reaches import Reach, limit_of, reaches_of
from ._sums import NO_DIM, Sum
from ._syntax import Op
from ._tiles import WIDEST_ACCESS, Tile, index_of, mask_of, source_of, tile_of
from ._vectors import Memory


def _mixed(x: Sum) -> tuple[object, str]:
    """As an operand, and in a type."""
    return (index_of(x), "?") if x.constant is None else (x.constant, str(x.constant))


def _window(reach: Reach) -> tuple[Memory, Scalar | None, list[bool]]:
    """A view that ends where the mask does, what is left of the mask, and which sizes are whole."""
    uniform = [each for each in reach.conditions if not each.along]
    sizes: list[Scalar | int] = []
    for dim, size in enumerate(reach.shape):
        ends = [maximum(index_of(each), 0) for each in reach.limits(dim, from_above=True)]
        end = functools.reduce(minimum, ends, constant(size, INDEX))
        if uniform and dim == 0:
            end = where(mask_of(uniform, ()), end, 0)
        sizes.append(end if end.known is None else size)
    rest = [x for x in reach.conditions if x.along and not ((own := limit_of(x)) and own[1])]
    whole = reach.storage.viewed_as(reach.element)
    offset, strides = _mixed(reach.offset.uniform), [*map(_mixed, reach.strides.values())]
    fits = [isinstance(each, int) for each in sizes]
    layout = f"strided<[{listed([each[1] for each in strides])}], offset: {offset[1]}>"
    dims = "".join(f"{each}x" if isinstance(each, int) else "?x" for each in sizes)
    kind = f"memref<{dims}{reach.element}, {layout}>"
    name = current().pure(
        f"memref.reinterpret_cast {whole.name} to offset: [{offset[0]}], sizes: [{listed(sizes)}], "
        f"strides: [{listed([each[0] for each in strides])}] : {whole.type} to {kind}"
    )
    mask = mask_of(rest, reach.shape) if rest else None
    return Memory(name, kind, reach.element, len(sizes)), mask, fits


def _is_window(reach: Reach) -> bool:
    strides = [reach.offset.uniform, *reach.strides.values()]
    # A type spells a dynamic number as the least one, and has no negative offset.
    is_spelled = all((each.constant or 0) >= 0 for each in strides)
    return len(reach.strides) == len(reach.shape) and is_spelled


def _read(reach: Reach, fill: Scalar) -> Scalar:
    shape = reach.shape
    reach, dims = reach.ordered(drops_repeats=True)
    if reach.shape and _is_window(reach):
        memory, mask, fits = _window(reach)
        return _vectors.place(memory.read(reach.shape, fill, mask, fits), dims, shape)
    memory = reach.storage.viewed_as(reach.element)
    at, mask = index_of(reach.offset, reach.shape), mask_of(reach.conditions, reach.shape)
    if reach.shape:
        return _vectors.place(memory.gather(at, mask, fill), dims, shape)
    return _vectors.place(where(mask, memory.load([where(mask, at, 0)]), fill), (), shape)


def _with_hint(op: Op, x: Scalar) -> Tile:
    """Only what comes from memory needs `multiple_of`. A false one would give other addresses."""
    hinted = "tt.divisibility" in op.attributes and not x.shape and x.element.is_integral
    multiple = min(op.number("tt.divisibility"), WIDEST_ACCESS) if hinted else 1
    if multiple & (multiple - 1) or multiple < 2:
        return tile_of(x)
    check_all(equal(x & multiple - 1, 0), "loads a number that breaks its `multiple_of`")
    return tile_of(x & -multiple, source_of(x & -multiple, multiple=multiple))


@translates("tt.load")
def load(
    kernel: Kernel, op: Op, pointer: Tile, mask: Tile | None = None, other: Tile | None = None
) -> Tile | Scalar:
    if op.type.is_pointer:
        return replace(pointer, element=op.type.element, storages=())
    if op.attributes.get("isVolatile") == "true":
        x = _atomics.load(kernel, op, pointer, mask)
        return where(mask.value, x, other.value) if mask and other else x
    fill = other.splat if other and other.splat is not None else constant(0, pointer.element)
    first, *others = reaches_of(kernel, pointer, mask, "loads from")
    x = _read(first, fill)
    for each in others:
        x = where(mask_of(each.conditions, each.shape), _read(each, fill), x)
    if mask and other and other.splat is None:
        x = where(mask.value, x, other.value)
    return _with_hint(op, x)


@translates("tt.store")
def store(kernel: Kernel, op: Op, pointer: Tile, value: Tile, mask: Tile | None = None) -> None:
    if value.storages:
        raise Unsupported("a Vulkan buffer has no address to store; store an offset instead")
    for whole in reaches_of(kernel, pointer, mask, "stores to"):
        whole.storage.is_written = True
        reach, dims = whole.ordered(drops_repeats=False)
        to = tuple(dims.index(dim) if dim in dims else NO_DIM for dim in range(len(whole.shape)))
        _write(reach, _vectors.place(value.value, to, reach.shape))


def _write(reach: Reach, x: Scalar) -> None:
    if reach.shape and _is_window(reach):
        memory, rest, fits = _window(reach)
        return memory.write(x, rest, fits)
    memory = reach.storage.viewed_as(reach.element)
    at, mask = index_of(reach.offset, reach.shape), mask_of(reach.conditions, reach.shape)
    if reach.shape:
        return memory.scatter(at, mask, x)
    return _vectors.when(mask, lambda: memory.store(x, [at]))
