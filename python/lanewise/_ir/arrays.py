"""Arrays, and the loops that compute them.

An array is a tensor, or a function from positions to elements that its readers evaluate in place.
Each `compute` or `fold` is one `linalg.generic`, and fusing those is the compiler's job.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .builder import current, listed
from .elements import BOOL, U8, Element
from .indices import Size, Sizes, agree, named, require, scalar_of
from .scalars import Operand, Scalar, binary, constant, convert, highest, lowest

Reader = Callable[[Sizes], Scalar]


def tensor_type(shape: Sizes, element: Element | str) -> str:
    return f"tensor<{''.join(f'{x}x' if isinstance(x, int) else '?x' for x in shape)}{element}>"


def mixed(sizes: Sizes) -> str:
    """A list of numbers and SSA values, as slices take them."""
    return f"[{listed(sizes)}]"


class Array:
    def __init__(self, shape: Sizes, element: Element, source: str | Reader) -> None:
        self.shape, self.element = tuple(shape), element
        self._name = source if isinstance(source, str) else ""
        self._read = None if isinstance(source, str) else source
        self.reshaped_from: Array = self
        self.uniform: Scalar | None = None
        """The value of all its elements, if it is known to be one."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_empty(self) -> bool:
        """Whether it is known to have no element."""
        return 0 in self.shape

    @property
    def is_tensor(self) -> bool:
        return self._read is None

    @property
    def type(self) -> str:
        return tensor_type(self.shape, self.element)

    def at(self, place: Sizes) -> Scalar:
        assert len(place) == self.rank
        if self.is_empty:
            return constant(0, self.element)
        if self._read:
            return self._read(place)
        if (loops := current().loops) and (operand := loops.operand(self, place)) is not None:
            return Scalar(operand, self.element)
        text = f"tensor.extract {self}[{listed([scalar_of(x) for x in place])}] : {self.type}"
        return Scalar(current().pure(text), self.element)

    def __str__(self) -> str:
        """The name of a tensor with its elements, which is computed if there is none yet."""
        if not self._name:
            assert current().loops is None
            self._name = str(compute(self.shape, self.at))
        return self._name

    def computed(self) -> "Array":
        """As a tensor, so that later writes to what it reads do not show."""
        return Array(self.shape, self.element, str(self))

    def typed(self) -> tuple[str, str]:
        return str(self), self.type

    def to(self, element: Element) -> "Array":
        if element is self.element:
            return self
        if self.uniform is not None:
            return full(self.shape, self.uniform.to(element), element)
        return Array(self.shape, element, lambda at: self.at(at).to(element))

    def widened(self) -> "Array":
        return self.to(self.element.wide)

    def moved(self, shape: Sizes, origin: Callable[[Sizes], Sizes]) -> "Array":
        """The array whose element at a place is this one's at the `origin` of that place."""
        if self.uniform is not None:
            return full(shape, self.uniform, self.element)
        return Array(shape, self.element, lambda at: self.at(origin(at)))

    def broadcast_at(self, place: Sizes) -> Scalar:
        """Its element for a place in any shape that it broadcasts to."""
        own = place[len(place) - self.rank :]
        return self.at([0 if size == 1 else x for x, size in zip(own, self.shape, strict=True)])


def full(shape: Sizes, value: Operand, element: Element) -> Array:
    scalar = convert(value, element)
    array = Array(shape, element, lambda _: scalar)
    array.uniform = scalar
    return array


def undefined(shape: Sizes, element: Element) -> Array:
    dynamic = listed([size for size in shape if not isinstance(size, int)])
    return Array(
        shape, element, current().pure(f"tensor.empty({dynamic}) : {tensor_type(shape, element)}")
    )


def from_bytes(shape: Sequence[int], element: Element, data: bytes) -> Array:
    """A constant, from its elements as a buffer holds them."""
    if element is BOOL:
        # MLIR would read the bytes as bits.
        return from_bytes(shape, U8, data).to(BOOL)
    if not data:
        return undefined(shape, element)
    text = f'arith.constant dense<"0x{data.hex()}"> : {tensor_type(shape, element)}'
    return Array(shape, element, current().pure(text))


@dataclass
class _Loops:
    """Those of one `linalg.generic`, and the tensors that it reads along them."""

    sizes: Sizes
    depth: int
    """How many blocks are open in its body, outside any branch."""
    counters: list[Size] = field(default_factory=list)
    inputs: dict[tuple[str, tuple[str, ...]], tuple[Array, str]] = field(default_factory=dict)
    """The body's argument for each tensor and indexing map."""

    def operand(self, array: Array, place: Sizes) -> str | None:
        """None unless each index is a whole loop."""
        dims = []
        for at, size in zip(place, array.shape, strict=True):
            if at == 0 and size == 1:
                dims.append("0")
            elif at not in self.counters:
                dims.append("")
            elif agree(self.sizes[loop := self.counters.index(at)], size):
                dims.append(f"d{loop}")
            else:
                if len(current().blocks) == self.depth:
                    require(operator.le, self.sizes[loop], size)
                dims.append("")
        if "" in dims:
            return None
        key = str(array), tuple(dims)
        if key not in self.inputs:
            self.inputs[key] = array, current().fresh()
        return self.inputs[key][1]

    def map_of(self, dims: Sequence[str]) -> str:
        return (
            f"affine_map<({listed([f'd{i}' for i in range(len(self.sizes))])}) -> ({listed(dims)})>"
        )


def _generic(
    shape: Sizes,
    steps: Sizes,
    starts: Sequence[Array],
    body: Callable[[Sizes, Sizes, list[Scalar]], Sequence[Scalar]],
) -> list[Array]:
    """With no `starts`, the results take the types that the body gives."""
    function, rank = current(), len(shape)
    assert function.loops is None
    loops = _Loops([*shape, *steps], len(function.blocks) + 1)
    carried = [Scalar(function.fresh(), start.element) for start in starts]
    with function.block() as block:
        for loop, size in enumerate(loops.sizes):
            counter = 0 if size == 1 else named(function.deferred(f"linalg.index {loop} : index"))
            loops.counters.append(counter)
        function.loops = loops
        try:
            results = body(loops.counters[:rank], loops.counters[rank:], carried)
            function.terminate("linalg.yield", [result.typed() for result in results])
        finally:
            function.loops = None
    if 0 in loops.sizes:
        return list(starts) or [undefined(shape, result.element) for result in results]
    if not starts:
        starts = [undefined(shape, result.element) for result in results]
        carried = [Scalar(function.fresh(), result.element) for result in results]

    inner = tuple(f"d{loop}" for loop in range(rank, len(loops.sizes)))
    if not set(inner) <= {dim for _, dims in loops.inputs for dim in dims}:
        # Only an operand can give a loop its length.
        window = undefined(steps, starts[0].element)
        loops.inputs[str(window), inner] = window, function.fresh()
    inputs = [array for array, _ in loops.inputs.values()]
    maps = [loops.map_of(dims) for _, dims in loops.inputs]
    maps += [loops.map_of([f"d{loop}" for loop in range(rank)])] * len(starts)
    kinds = ['"parallel"'] * rank + ['"reduction"'] * len(steps)
    arguments = [f"{name}: {array.element}" for array, name in loops.inputs.values()]
    arguments += [f"{x}: {x.element}" for x in carried]
    names = function.values(
        len(starts),
        f"linalg.generic {{indexing_maps = [{listed(maps)}], iterator_types = [{listed(kinds)}]}}"
        f"{operands('ins', inputs)}{operands('outs', starts)} {{",
        f"^body({listed(arguments)}):",
        *block.indented(),
        f"}} -> ({listed([start.type for start in starts])})",
    )
    return [Array(shape, start.element, name) for name, start in zip(names, starts, strict=True)]


def operands(keyword: str, arrays: Sequence[Array]) -> str:
    return f" {keyword}({listed(arrays)} : {listed([x.type for x in arrays])})" if arrays else ""


def compute(shape: Sizes, element_at: Reader) -> Array:
    return _generic(shape, [], [], lambda at, _step, _state: [element_at(at)])[0]


def fold(
    shape: Sizes,
    steps: Sizes,
    starts: Sequence[Scalar],
    step: Callable[[Sizes, Sizes, list[Scalar]], Sequence[Scalar]],
) -> list[Array]:
    """For each place, carries values from `starts` through all `steps`, in row-major order."""
    return _generic(shape, steps, [_filled(shape, start) for start in starts], step)


def _filled(shape: Sizes, value: Scalar) -> Array:
    room = undefined(shape, value.element)
    text = f"linalg.fill ins({value} : {value.element}){operands('outs', [room])} -> {room.type}"
    return Array(shape, value.element, current().values(1, text)[0])


def identity(kind: str, element: Element) -> Scalar:
    """What a reduction by that kind of `binary` op starts from."""
    if kind in ("add", "multiply"):
        return constant(kind == "multiply", element)
    return constant(lowest(element) if kind in ("maximum", "fmax") else highest(element), element)


def reduce(
    kind: str,
    shape: Sizes,
    steps: Sizes,
    element: Element,
    term: Callable[[Sizes, Sizes], Scalar],
    start: Operand | None = None,
) -> Array:
    """Combines the terms of each place by a kind of `binary` op, in any order."""
    first = identity(kind, element) if start is None else convert(start, element)
    return fold(shape, steps, [first], lambda at, k, old: [binary(kind, old[0], term(at, k))])[0]


def broadcast_shape(*shapes: Sizes) -> list[Size]:
    shape: list[Size] = [1] * max(map(len, shapes))
    for own in shapes:
        for dim, size in enumerate(own, len(shape) - len(own)):
            if shape[dim] == 1:
                shape[dim] = size
    return shape


def apply(function: Callable[..., Scalar], *arrays: Array) -> Array:
    """Element by element, with broadcasting."""
    shape = broadcast_shape(*(x.shape for x in arrays))
    return compute(shape, lambda at: function(*(x.broadcast_at(at) for x in arrays)))


def reduce_axes(
    kind: str,
    axes: Sequence[int],
    *arrays: Array,
    term: Callable[..., Scalar] = lambda x: x,
    element: Element | None = None,
    start: Operand | None = None,
) -> Array:
    """Reduces `term` of the arrays' elements, which broadcast. The `axes` stay, of size 1."""
    shape = broadcast_shape(*(x.shape for x in arrays))
    kept = [dim for dim in range(len(shape)) if dim not in axes]
    order = [*kept, *sorted(axes)]

    def term_at(at: Sizes, step: Sizes) -> Scalar:
        place = [[*at, *step][order.index(dim)] for dim in range(len(shape))]
        return term(*(x.broadcast_at(place) for x in arrays))

    outer, inner = [shape[dim] for dim in kept], [shape[dim] for dim in sorted(axes)]
    totals = reduce(kind, outer, inner, element or arrays[0].element, term_at, start)
    unit = [1 if dim in axes else size for dim, size in enumerate(shape)]
    return totals.moved(unit, lambda at: [at[dim] for dim in kept])
