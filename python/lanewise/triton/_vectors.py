"""The ops of the `vector` dialect that move elements, and loops that take one element a thread."""

from collections.abc import Callable, Sequence

from .._ir.builder import current, listed
from .._ir.elements import INDEX, Element
from .._ir.scalars import Scalar, Shape, constant, spread, vector_type
from ._sums import NO_DIM, Dims


def vector_op(text: str, element: Element, shape: Shape) -> Scalar:
    return Scalar(current().pure(f"vector.{text}"), element, shape=shape)


def step(size: int) -> Scalar:
    return vector_op(f"step : {vector_type((size,), INDEX)}", INDEX, (size,))


def reshape(x: Scalar, shape: Shape) -> Scalar:
    if not x.shape or x.shape == shape:
        return spread(x, shape)
    if not shape:
        text = f"extract {x}[{listed([0] * len(x.shape))}] : {x.element} from {x.type}"
    else:
        text = f"shape_cast {x} : {x.type} to {vector_type(shape, x.element)}"
    return vector_op(text, x.element, shape)


def transpose(x: Scalar, order: Sequence[int]) -> Scalar:
    if list(order) == sorted(order):
        return x
    shape = tuple(x.shape[dim] for dim in order)
    text = f"transpose {x}, [{listed(order)}] : {x.type} to {vector_type(shape, x.element)}"
    return vector_op(text, x.element, shape)


def place(x: Scalar, dims: Dims, shape: Shape) -> Scalar:
    """Lays its dimensions along `dims` of a tile, and repeats it along the others."""
    kept = [(dim, size) for dim, size in zip(dims, x.shape, strict=True) if dim != NO_DIM]
    if not kept:
        return spread(reshape(x, ()), shape)
    if len(x.shape) != len(shape) or any(dim not in (i, NO_DIM) for i, dim in enumerate(dims)):
        x = reshape(x, tuple(size for _, size in kept))
        x = transpose(x, sorted(range(len(kept)), key=kept.__getitem__))
        x = reshape(x, tuple(size if dim in dims else 1 for dim, size in enumerate(shape)))
    return spread(x, shape)


def _window(rank: int, axis: int, start: int) -> str:
    return f"offsets = [{listed([start * (dim == axis) for dim in range(rank)])}]"


def part(x: Scalar, axis: int, start: int, size: int) -> Scalar:
    shape, rank = (*x.shape[:axis], size, *x.shape[axis + 1 :]), len(x.shape)
    window = f"{_window(rank, axis, start)}, sizes = {list(shape)}, strides = {[1] * rank}"
    text = f"extract_strided_slice {x} {{{window}}} : {x.type} to {vector_type(shape, x.element)}"
    return vector_op(text, x.element, shape)


def with_part(x: Scalar, axis: int, start: int, new: Scalar) -> Scalar:
    window = f"{_window(len(x.shape), axis, start)}, strides = {[1] * len(x.shape)}"
    text = f"insert_strided_slice {new}, {x} {{{window}}} : {new.type} into {x.type}"
    return vector_op(text, x.element, x.shape)


def take(a: Scalar, b: Scalar, rows: Sequence[int]) -> Scalar:
    """From the first dimension of both."""
    text = f"shuffle {a}, {b} [{listed(rows)}] : {a.type}, {b.type}"
    return vector_op(text, a.element, (len(rows), *a.shape[1:]))


def flip(x: Scalar, axis: int) -> Scalar:
    order = list(range(len(x.shape)))
    order[0], order[axis] = axis, 0
    x = transpose(x, order)
    return transpose(take(x, x, range(x.shape[0])[::-1]), order)


def interleave(a: Scalar, b: Scalar) -> Scalar:
    shape = (*a.shape[:-1], 2 * a.shape[-1])
    text = f"interleave {a}, {b} : {a.type} -> {vector_type(shape, a.element)}"
    return vector_op(text, a.element, shape)


def reduce(kind: str, x: Scalar, first: Scalar, axes: Sequence[int]) -> Scalar:
    first = spread(first, tuple(size for dim, size in enumerate(x.shape) if dim not in axes))
    text = f"multi_reduction <{kind}>, {x}, {first} [{listed(axes)}] : {x.type} to {first.type}"
    return vector_op(text, x.element, first.shape)


class Memory:
    """A memref."""

    def __init__(self, name: str, kind: str, element: Element, rank: int = 1) -> None:
        self.name, self.type, self.element, self.rank = name, kind, element, rank

    @classmethod
    def scratch(cls, element: Element, shape: Shape) -> "Memory":
        kind = vector_type(shape, element).replace("vector", "memref")
        return cls(current().values(1, f"memref.alloc() : {kind}")[0], kind, element, len(shape))

    @classmethod
    def holding(cls, x: Scalar) -> "Memory":
        (memory := cls.scratch(x.element, x.shape)).write(x)
        return memory

    def at(self, indices: Sequence[Scalar] = ()) -> str:
        return f"{self.name}[{listed(indices or [constant(0, INDEX)] * self.rank)}]"

    def _result(self, text: str, shape: Shape = ()) -> Scalar:
        return Scalar(current().values(1, text)[0], self.element, shape=shape)

    def load(self, at: Sequence[Scalar]) -> Scalar:
        return self._result(f"memref.load {self.at(at)} : {self.type}")

    def store(self, x: Scalar, at: Sequence[Scalar]) -> None:
        current().statement(f"memref.store {x}, {self.at(at)} : {self.type}")

    def update(self, kind: str, x: Scalar, at: Sequence[Scalar]) -> Scalar:
        types = f"({x.type}, {self.type}) -> {x.type}"
        return self._result(f"memref.atomic_rmw {kind} {x}, {self.at(at)} : {types}")

    def _limits(self, mask: Scalar | None, fits: Sequence[bool] | None) -> str:
        in_bounds = listed([str(each).lower() for each in fits or [True] * self.rank])
        return f"{f', {mask}' if mask is not None else ''} {{in_bounds = [{in_bounds}]}}"

    def read(
        self,
        shape: Shape,
        fill: Scalar | None = None,
        mask: Scalar | None = None,
        fits: Sequence[bool] | None = None,
    ) -> Scalar:
        """`fits` says for each dimension whether the memref is as long as the vector."""
        fill = constant(0, self.element) if fill is None else fill
        operands = f"{self.at()}, {fill}{self._limits(mask, fits)}"
        types = f"{self.type}, {vector_type(shape, self.element)}"
        return self._result(f"vector.transfer_read {operands} : {types}", shape)

    def write(
        self, x: Scalar, mask: Scalar | None = None, fits: Sequence[bool] | None = None
    ) -> None:
        operands = f"{x}, {self.at()}{self._limits(mask, fits)}"
        current().statement(f"vector.transfer_write {operands} : {x.type}, {self.type}")

    def gather(self, offsets: Scalar, mask: Scalar, fill: Scalar) -> Scalar:
        fill = spread(fill, offsets.shape)
        types = f"{self.type}, {offsets.type}, {mask.type}, {fill.type} into {fill.type}"
        text = f"vector.gather {self.at()}[{offsets}], {mask}, {fill} : {types}"
        return self._result(text, offsets.shape)

    def scatter(self, offsets: Scalar, mask: Scalar, x: Scalar) -> None:
        types = f"{self.type}, {offsets.type}, {mask.type}, {x.type}"
        current().statement(f"vector.scatter {self.at()}[{offsets}], {mask}, {x} : {types}")


def for_each_element(
    operands: Sequence[Scalar], body: Callable[[list[Scalar]], Sequence[Scalar]]
) -> list[Scalar]:
    """For scalar code that has no form in vectors. The elements pass through scratch memory."""
    function, shape = current(), max(x.shape for x in operands)
    if not shape:
        return list(body(list(operands)))
    inputs = [Memory.holding(x) if x.shape else x for x in operands]
    at = [Scalar(function.fresh(), INDEX) for _ in shape]
    bounds = [
        listed([constant(n, INDEX) for n in x]) for x in ([0] * len(at), shape, [1] * len(at))
    ]
    with function.block() as block:
        results = body([x.load(at) if isinstance(x, Memory) else x for x in inputs])
    outputs = [Memory.scratch(x.element, shape) for x in results]
    with function.block(block):
        for memory, x in zip(outputs, results, strict=True):
            memory.store(x, at)
    head = f"scf.parallel ({listed(at)}) = ({bounds[0]}) to ({bounds[1]}) step ({bounds[2]}) {{"
    function.statement(head, *block.indented(), "}")
    return [memory.read(shape) for memory in outputs]


def when(condition: Scalar, then: Callable[[], object]) -> None:
    function, head = current(), f"scf.if {condition} {{"
    with function.block() as block:
        then()
    function.statement(head, *block.indented(), "}")
