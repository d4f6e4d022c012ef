"""Arguments that lie in a storage of the caller's, which the function may change."""

from collections.abc import Sequence
from dataclasses import dataclass

from .arrays import Array, mixed, tensor_type
from .builder import current, listed
from .elements import Element
from .indices import Index, Size, Sizes, named, scalar_of
from .scalars import Scalar


def _dynamic(size: Size | None) -> str:
    return str(size) if isinstance(size, int) else "?"


def _memref_type(shape: Sequence[Size | None], element: Element, layout: str = "") -> str:
    return f"memref<{''.join(f'{_dynamic(size)}x' for size in shape)}{element}{layout}>"


@dataclass
class Memory:
    array: Array
    """What it holds at the start."""
    memref: tuple[str, str] | None = None
    """The name and the type through which it is written."""

    def store(self, value: Array) -> None:
        assert self.memref
        name, kind = value.typed()
        if kind != self.array.type:
            name = current().pure(f"tensor.cast {name} : {kind} to {self.array.type}")
        current().statement(
            f"bufferization.materialize_in_destination {name} in writable {self.memref[0]} "
            f": ({self.array.type}, {self.memref[1]}) -> ()"
        )


def _written(name: str, kind: str, shape: Sizes, element: Element) -> Memory:
    text = f"bufferization.to_tensor {name} restrict : {kind} to {tensor_type(shape, element)}"
    return Memory(Array(shape, element, current().values(1, text)[0]), (name, kind))


class Dense:
    """A new argument in row-major order.

    `static` has None for each dynamic size, and `usual` is a shape for schedules to plan for.
    """

    def __init__(
        self,
        static: Sequence[int | None],
        element: Element,
        is_written: bool,
        usual: Sequence[int] = (),
    ) -> None:
        self._element, self._dialect = element, "memref" if is_written else "tensor"
        self._type = self._dialect + _memref_type(static, element).removeprefix("memref")
        self._name = current().argument(
            self._type,
            f"{{lanewise.usual_shape = array<i64: {listed(usual)}>}}"
            if usual and None in static
            else "",
        )

    def size_name(self, dim: int) -> str:
        return current().pure(f"{self._dialect}.dim {self._name}, {scalar_of(dim)} : {self._type}")

    def size(self, dim: int) -> Index:
        return named(self.size_name(dim))

    def memory(self, shape: Sizes) -> Memory:
        if self._dialect == "memref":
            return _written(self._name, self._type, shape, self._element)
        return Memory(Array(shape, self._element, self._name))


class Strided:
    """A new argument that is a whole storage, in one row."""

    def __init__(self, element: Element, offset: Size, is_written: bool) -> None:
        self._element, self._offset, self._is_written = element, offset, is_written
        self._type = f"{'memref' if is_written else 'tensor'}<?x{element}>"
        self._name = current().argument(self._type)

    def memory(self, shape: Sizes, strides: Sizes) -> Memory:
        def read(at: Sizes) -> Scalar:
            place = sum((i * step for i, step in zip(at, strides, strict=True)), self._offset)
            text = f"tensor.extract {self._name}[{scalar_of(place)}] : {self._type}"
            return Scalar(current().pure(text), self._element)

        if not self._is_written:
            return Memory(Array(shape, self._element, read))
        steps = listed([*map(_dynamic, strides)])
        layout = f", strided<[{steps}], offset: {_dynamic(self._offset)}>"
        kind = _memref_type(shape, self._element, layout)
        view = current().pure(
            f"memref.reinterpret_cast {self._name} to offset: {mixed([self._offset])}, "
            f"sizes: {mixed(shape)}, strides: {mixed(strides)} : {self._type} to {kind}"
        )
        return _written(view, kind, shape, self._element)
