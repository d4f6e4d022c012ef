"""Where a tile of pointers leads, and the check that it stays inside its storage."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._ir.builder import Unsupported, current
from .._ir.elements import INDEX, Element
from .._ir.scalars import Scalar, Shape, constant, equal, maximum, minimum
from ._checks import check_all, is_below
from ._kernel import Kernel
from ._sums import NO_DIM, Dims, Sum, coordinate, dim_of
from ._tiles import Condition, Storage, Tile, divided, index_of, mask_of, tile_of


def limit_of(condition: Condition) -> tuple[int, bool, Sum] | None:
    """If it bounds one coordinate: that dimension, whether from above, and the start or end."""
    if (slack := condition.slack) is None or len(terms := (slack - slack.uniform).terms) != 1:
        return None
    [(product, factor)] = terms.items()
    if (dim := dim_of(product)) is None or abs(factor) != 1:
        return None
    return dim, factor < 0, slack.uniform + 1 if factor < 0 else -slack.uniform


@dataclass(frozen=True)
class Reach:
    storage: Storage
    element: Element
    shape: Shape
    offset: Sum
    """In elements."""
    conditions: Sequence[Condition]

    @property
    def strides(self) -> dict[int, Sum]:
        """Of the dimensions in which the elements are evenly spaced."""
        groups = self.offset.by_varying_product()
        uneven = {dim for each in groups if dim_of(each) is None for x in each for dim in x.along}
        own = {dim_of(product): factor for product, factor in groups.items()}
        return {dim: own.get(dim, Sum()) for dim in range(len(self.shape)) if dim not in uneven}

    def limits(self, dim: int, from_above: bool) -> list[Sum]:
        limits = filter(None, map(limit_of, self.conditions))
        return [limit for *side, limit in limits if side == [dim, from_above]]

    def ordered(self, drops_repeats: bool) -> tuple["Reach", Dims]:
        """With no unit dimensions, and adjacent elements last. Also where each dimension was."""
        used = self.offset.along.union(*(each.along for each in self.conditions))
        kept = [
            dim
            for dim, size in enumerate(self.shape)
            if size > 1 and (dim in used or not drops_repeats)
        ]
        groups = self.offset.by_varying_product().items()
        adjacent = {dim for each, n in groups if n == 1 and len(each) == 1 for dim in each[0].along}
        is_even = {dim for dim, stride in self.strides.items() if stride == 1}
        kept.sort(key=lambda dim: (dim in is_even, dim in adjacent))
        to = [kept.index(dim) if dim in kept else NO_DIM for dim in range(len(self.shape))]
        conditions = [each.moved(to) for each in self.conditions]
        shape = tuple(self.shape[dim] for dim in kept)
        return replace(self, shape=shape, offset=self.offset.moved(to), conditions=conditions), (
            *kept,
        )


def _inside(reach: Reach) -> tuple[Scalar, Scalar]:
    """Where it is inside and where it is masked, by the ends of each evenly spaced run."""
    others = [each for each in reach.conditions if not limit_of(each)]
    runs = {
        dim: stride
        for dim, stride in reach.strides.items()
        if not any(dim in each.along for each in others)
    }
    others += [x for x in reach.conditions if (own := limit_of(x)) and own[0] not in runs]
    shape = tuple(1 if dim in runs else size for dim, size in enumerate(reach.shape))
    shape = shape if len(runs) < len(shape) else ()
    is_active = mask_of(others, shape)
    start, low, high = reach.offset, constant(0, INDEX), constant(0, INDEX)
    for dim, stride in runs.items():
        size = reach.shape[dim]
        start -= coordinate(size, dim) * stride
        starts, ends = ([*map(index_of, reach.limits(dim, above))] for above in (False, True))
        first = functools.reduce(maximum, starts, constant(0, INDEX))
        last = functools.reduce(minimum, ends, constant(size, INDEX)) - 1
        if starts or ends:
            is_active &= first <= last
        a, b = first * index_of(stride), last * index_of(stride)
        is_rising = (stride.constant or -1) > 0
        low, high = (
            low + (a if is_rising else minimum(a, b)),
            high + (b if is_rising else maximum(a, b)),
        )
    origin = index_of(start, shape)
    count = index_of(divided(reach.storage.bytes, reach.element.bits // 8))
    return is_below(origin + low, count) & is_below(origin + high, count), ~is_active


def _with_unit_strides(kernel: Kernel, address: Sum, width: int) -> Sum:
    """Triton tells of most strides that are 1, but not of those that it may not specialize."""
    for product, factor in address.by_varying_product().items():
        is_open = len(product) == 1 and factor.constant is None and factor.multiple == width
        if is_open and kernel.proves(factor - width, -factor + width):
            address += Sum([(product, 1)]) * (-factor + width)
    return address


def reaches_of(kernel: Kernel, pointer: Tile, mask: Tile | None, verb: str) -> list[Reach]:
    """One for each storage that it may point into. What fails its check is masked."""
    if not pointer.storages:
        raise Unsupported(
            "this pointer comes from memory or from a number, and Vulkan needs to know its tensor; "
            "pass the tensor as an argument, and load offsets into it"
        )
    given, width = mask.facts if mask else (), pointer.element.bits // 8
    conditions = [
        each
        for each in (mask.conditions if mask else ())
        if each.slack is None or not kernel.proves(each.slack)
    ]
    address = _with_unit_strides(kernel, pointer.known, width)
    if address.multiple < width:
        is_aligned = equal(index_of(address, pointer.shape) & width - 1, 0)
        check_all(is_aligned | ~mask_of(conditions, pointer.shape), f"{verb} a misaligned address")
    reaches = []
    for storage in pointer.storages:
        offset = divided(address - storage.base, width, pointer.shape)
        reaches.append(Reach(storage, pointer.element, pointer.shape, offset, conditions))
        start, room = address - storage.base, storage.bytes - width
        is_only = len(pointer.storages) == 1 and not current().checks
        if is_only or kernel.proves(start, room - start, given=given):
            return reaches[-1:]
    outcomes = [_inside(each) for each in reaches]
    names = " or ".join(f"`{name}`" for each in pointer.storages for name in each.names)
    passes = functools.reduce(operator.or_, [inside for inside, _ in outcomes], outcomes[0][1])
    check_all(passes, f"{verb} memory outside the storage of {names}; mask the access")
    return [
        replace(each, conditions=[*conditions, *tile_of(inside).conditions])
        for each, (inside, _) in zip(reaches, outcomes, strict=True)
    ]
