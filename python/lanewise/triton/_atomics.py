"""Atomics: a thread for each element, between the fences that their ordering asks for."""

from collections.abc import Callable

from .._ir import elements
from .._ir.builder import Unsupported, current
from .._ir.control import only_if, repeat_while
from .._ir.elements import BOOL, I32, INDEX
from .._ir.scalars import Scalar, bitcast, constant, convert, equal, spread, unequal, where
from ._kernel import Kernel, translates
from ._reaches import reaches_of
from ._syntax import Op
from ._tiles import Tile, index_of, mask_of
from ._vectors import Memory, for_each_element

Update = Callable[..., Scalar]
"""Takes the memory, the index, and an element of each operand. Gives the old value."""

_KINDS = dict(enumerate("andi ori xori addi addf maxs mins maxu minu assign".split(), 1))
_ACQUIRE, _RELEASE, _BOTH = 2, 3, 4


def _fence(kernel: Kernel, op: Op, side: int) -> None:
    ordering = op.number("sem") if "sem" in op.attributes else _ACQUIRE
    if kernel.communicates and ordering in (side, _BOTH):
        current().statement("gpu.barrier {lanewise.device_fence}")


def _each(
    kernel: Kernel, op: Op, pointer: Tile, mask: Tile | None, update: Update, *operands: Tile
) -> Scalar:
    values = [each.value if each.splat is None else each.splat for each in operands]
    zero = constant(0, pointer.element)
    is_used = kernel.used.intersection(op.results)
    old = spread(zero, pointer.shape)
    _fence(kernel, op, _RELEASE)
    for reach in reaches_of(kernel, pointer, mask, "updates"):
        reach.storage.is_written = True
        memory = reach.storage.viewed_as(reach.element)

        def one(elements: list[Scalar], memory: Memory = memory) -> list[Scalar]:
            at, *rest = elements
            found = only_if(at >= 0, lambda: update(memory, [convert(at, INDEX)], *rest), zero)
            return [found] if is_used else []

        is_active = mask_of(reach.conditions, reach.shape)
        at = where(is_active, convert(index_of(reach.offset, reach.shape), I32), -1)
        for found in for_each_element([at, *values], one):
            old = where(is_active, found, old)
    _fence(kernel, op, _ACQUIRE)
    return old


def _replace(memory: Memory, at: list[Scalar], new: Callable[[Scalar], Scalar]) -> Scalar:
    function = current()
    old = Scalar(function.fresh(), memory.element)
    head = f"memref.generic_atomic_rmw {memory.at(at)} : {memory.type} {{"
    with function.block() as body:
        function.terminate("memref.atomic_yield", [new(old).typed()])
    [name] = function.values(1, head, f"^update({old}: {old.type}):", *body.indented(), "}")
    return Scalar(name, memory.element)


def _read(memory: Memory, at: list[Scalar]) -> Scalar:
    if memory.element.is_integral:
        return memory.update("ori", constant(0, memory.element), at)
    return _replace(memory, at, lambda old: old)


@translates("tt.atomic_rmw")
def combine(kernel: Kernel, op: Op, pointer: Tile, value: Tile, mask: Tile | None = None) -> Scalar:
    kind = _KINDS[op.number("atomic_rmw_op")]
    return _each(kernel, op, pointer, mask, lambda to, at, x: to.update(kind, x, at), value)


@translates("tt.atomic_cas")
def compare_and_swap(kernel: Kernel, op: Op, pointer: Tile, expected: Tile, value: Tile) -> Scalar:
    bits = elements.signed(pointer.element.bits)

    def swap(memory: Memory, at: list[Scalar], wanted: Scalar, new: Scalar) -> Scalar:
        pattern = bitcast(wanted, bits)
        return _replace(memory, at, lambda old: where(equal(bitcast(old, bits), pattern), new, old))

    return _each(kernel, op, pointer, None, swap, expected, value)


@translates("tt.atomic_load")
def load(kernel: Kernel, op: Op, pointer: Tile, mask: Tile | None = None) -> Scalar:
    return _each(kernel, op, pointer, mask, _read)


@translates("tt.atomic_store")
def store(kernel: Kernel, op: Op, pointer: Tile, value: Tile, mask: Tile | None = None) -> None:
    _each(kernel, op, pointer, mask, lambda to, at, x: to.update("assign", x, at), value)


@translates("tt.atomic_poll")
def poll(kernel: Kernel, op: Op, pointer: Tile, expected: Tile, *timeout: Tile) -> Scalar:
    if timeout:
        raise Unsupported("a kernel has no clock; poll with `atomic_load` in a counted loop")

    def wait(memory: Memory, at: list[Scalar], wanted: Scalar) -> Scalar:
        first = [_read(memory, at)]
        return repeat_while(first, lambda x: unequal(x[0], wanted), lambda _: [_read(memory, at)])[
            0
        ]

    _each(kernel, op, pointer, None, wait, expected)
    return spread(constant(True, BOOL), pointer.shape)
