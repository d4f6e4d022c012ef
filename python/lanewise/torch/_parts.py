"""Some nodes of a graph as one program."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_aggregate

from .._ir.arrays import undefined
from .._ir.builder import Module, Unsupported
from .._ir.elements import I64
from .._ir.scalars import convert
from .._ir.shapes import broadcast, permute
from .._program import _Instance
from ._compiler import Settings, needs_f64
from ._device_tensors import DeviceFunction
from ._devices import generators, is_on_device
from ._graphs import fake_mode_of, is_inline, is_write, value_of
from ._guards import assert_multiples
from ._held import Held
from ._layouts import fills_storage, is_dense, memory_order
from ._lowering import Lowerer, scalar_argument
from ._primitives.random import Key, drawing_by
from ._primitives.table import element_of
from ._symbols import Symbols, expression_of, hint_of, on_host
from ._tensors import Passing, Result, TensorFunction
from ._tuning import Call, Tuned

Numbers = dict[str, Any]
"""The values of the symbols in one call."""
_SEED, _FIRST_DRAW = sympy.symbols("seed first_draw", integer=True)


class Refused(Exception):
    def __init__(self, causes: dict[Node, str]) -> None:
        self.causes = causes


def _strides_of(fake: Tensor) -> Callable[[Numbers], Any]:
    if not is_dense(fake):
        return lambda _: None
    strides = [expression_of(stride) for stride in fake.stride()]
    if all(stride.is_Integer for stride in strides):
        fixed = list(map(int, strides))
        return lambda _: fixed
    # A size that comes from data is not known before the call, so none is among these.
    return lambda numbers: [on_host(stride)(numbers) for stride in strides]


@dataclass
class Part:
    inputs: list[Node]
    """The tensors that it takes. The numbers that it asks for follow them."""
    outputs: list[Node]
    function: Call
    asked: list[sympy.Basic]
    reserve: Callable[[], tuple[int, int]] | None = None
    """Gives the seed and the first number of its random draws."""

    def __post_init__(self) -> None:
        self._numbers = list(map(on_host, self.asked))
        self._strides = [_strides_of(value_of(node)) for node in self.outputs]

    def __call__(self, tensors: Sequence[Tensor], numbers: Numbers) -> list[Tensor]:
        if self.reserve:
            seed, first = self.reserve()
            numbers |= {_SEED.name: seed - (seed >> 63 << 64), _FIRST_DRAW.name: first}
        arguments = [*tensors, *(each(numbers) for each in self._numbers)]
        return self.function(arguments, [each(numbers) for each in self._strides])


def lower_all(lowerer: Lowerer, nodes: Sequence[Node]) -> None:
    """Goes on after an op that cannot be lowered, so that `Refused` names them all."""

    def stand_in(fake: Any) -> Any:
        if not isinstance(fake, Tensor):
            return fake
        return Held(fake, undefined(lowerer.shape_of(fake.shape), element_of(fake.dtype)))

    causes = {}
    for node in nodes:
        try:
            lowerer.lower_node(node)
        except Unsupported as error:
            causes[node] = str(error)
            try:
                lowerer.values[node] = map_aggregate(value_of(node), stand_in)
            except Unsupported:
                break
    if causes:
        raise Refused(causes)


def _passing_of(node: Node, is_written: bool) -> Passing:
    fake = value_of(node)
    is_whole = (
        fills_storage(fake) if is_written else is_dense(fake) and not hint_of(fake.storage_offset())
    )
    return Passing(memory_order(fake), is_on_device(fake) and not is_whole, is_written)


class _Draws:
    """The keys of a part's random ops, from two of its arguments."""

    def __init__(self, symbols: Symbols) -> None:
        self.count, self._symbols = 0, symbols

    def next_key(self) -> Key:
        seed, first = (self._symbols.evaluate(each) for each in (_SEED, _FIRST_DRAW))
        key = convert(seed, I64), convert(first + self.count, I64)
        self.count += 1
        return lambda: key


def compile_part(
    nodes: Sequence[Node], outputs: Sequence[Node], settings: Settings, index: int | None
) -> Part:
    """For tensors on the device with that index, or on the CPU.

    Raises `Refused` if an op has no lowering, and `Error` if the compiler refuses.
    """
    inside, asked = set(nodes), []
    operands = dict.fromkeys(each for node in nodes for each in node.all_input_nodes)
    outside = [each for each in operands if each not in inside and not is_inline(each)]
    inputs = [each for each in outside if isinstance(value_of(each), Tensor)]
    writes = {node.args[0]: node for node in nodes if is_write(node)}
    passings = {node: _passing_of(node, node in writes) for node in inputs}
    results = [
        Result(str(fake.dtype).removeprefix("torch."), memory_order(fake))
        for fake in map(value_of, outputs)
    ]

    def ask(expression: sympy.Basic) -> Any:
        asked.append(expression)
        return scalar_argument(expression)

    module = Module()
    with module.function("main", settings.checks) as function:
        lowerer = Lowerer(Symbols(ask), fake_mode_of(nodes[0].graph))
        lowerer.values |= {node: value_of(node) for node in outside}
        lowerer.add_arguments(passings)
        with drawing_by((draws := _Draws(lowerer.symbols)).next_key):
            lower_all(lowerer, [node for node in nodes if not is_write(node)])
        assert_multiples(getattr(lowerer.fake_mode, "shape_env", None), lowerer.symbols)
        arrays = [lowerer.values[node].array for node in outputs]
        typed = [permute(x, each.order).typed() for x, each in zip(arrays, results, strict=True)]
        # All are computed from what the arguments held before.
        stores = []
        for target, node in writes.items():
            old, new = (lowerer.operand(each).array for each in node.args[:2])
            new = permute(broadcast(new.to(old.element), old.shape), passings[target].order)
            stores.append((lowerer.memories[target], new.computed()))
        for memory, array in stores:
            memory.store(array)
        function.finish(typed)
    program = str(module), needs_f64([*inputs, *nodes])
    arguments = [*passings.values(), *[None] * len(asked)]

    def call_of(instance: _Instance) -> Call:
        if index is None:
            return TensorFunction(instance, [x.order if x else None for x in arguments], results)
        return DeviceFunction(instance, index, arguments, results)

    if settings.tune:
        call: Call = Tuned(settings, program, arguments, call_of)
    else:
        call = call_of(settings.instance_of(*program))
    if index is None or not draws.count:
        return Part(inputs, list(outputs), call, asked)
    return Part(inputs, list(outputs), call, asked, lambda: generators[index].reserve(draws.count))
