"""A kernel's grid of programs, as a tile program in the function that is being written."""

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass

from .._ir.builder import Location, current, listed
from .._ir.elements import BOOL, I8, I32, INDEX, Element
from .._ir.scalars import Scalar, constant, convert
from . import (  # noqa: F401  They fill the table.
    _accesses,
    _arithmetic,
    _libdevice,
    _products,
    _reductions,
    _shapes,
)
from ._control import run_function
from ._kernel import Kernel
from ._proofs import Claim, Numbers, Prover
from ._sums import Meaning, Source, Sum
from ._syntax import Op, Type, read_functions, type_of
from ._tiles import Storage, Tile, pointer_to, source_of, tile_of
from ._vectors import Memory

_MODEST = 1 << 30


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Type
    multiple: int
    """Of the number, or of the address in bytes."""


class Code:
    """What Triton's compiler gives for one specialization of a kernel."""

    def __init__(self, binary: bytes) -> None:
        given = json.loads(binary)
        self.name: str = given["name"]
        self.fuses: bool = given["fuses"]
        self.functions = read_functions(given["ir"])
        self.entry: Op = self.functions[self.name]

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        hints = self.entry.attributes.get("arg_attrs", "").split("}")
        return [
            Parameter(
                name[1:], type_of(kind), 16 if "divisibility" in "".join(hints[i:][:1]) else 1
            )
            for i, (name, kind) in enumerate(self.entry.body().arguments.items())
        ]

    @functools.cached_property
    def described(self) -> list[int]:
        """The parts of descriptors, of whose alignment Triton says nothing."""
        return [i for i, each in enumerate(self.parameters) if "." in each.name]

    @functools.cached_property
    def _retypes(self) -> bool:
        ops = (op for function in self.functions.values() for op in function.walk())
        return any(op.name in ("tt.bitcast", "tt.int_to_ptr") and op.type.is_pointer for op in ops)

    def element_of(self, sharing: Sequence[Parameter]) -> Element:
        """Of the storage that they point into: bytes, if it may be read as several types."""
        own = {each.type.element for each in sharing}
        return I8 if self._retypes or len(own) > 1 else own.pop()


class Grid:
    """Takes the arguments, and then writes the kernel. `numbers` are those of the launch at hand:
    each argument says which of them it is, and None stands for one that is not known."""

    def __init__(self, code: Code, numbers: Numbers) -> None:
        self._code = code
        self._kernel = Kernel(code.functions, Prover(numbers), code.fuses)
        self._storages = 0

    @property
    def claims(self) -> dict[Claim, bool]:
        return self._kernel.claims

    def number(self, x: Scalar, place: int, multiple: int = 1) -> Tile:
        """Clearing the bits that it cannot have shows its range and alignment to the compiler."""
        if x.element is BOOL or not x.element.is_integral:
            return tile_of(x)
        if x.known is not None:
            return tile_of(x, Sum.of(int(x.known.real)))
        source = source_of(x, Meaning.LAUNCH, multiple=multiple)
        source.place, known = place, Sum.of(source)
        is_modest = x.element.bits >= 32 and self._kernel.proves(known, -known + (_MODEST - 1))
        source.value = x & (_MODEST - multiple if is_modest else -multiple)
        return tile_of(source.value, source)

    def storage(self, memory: Memory, size: Tile, sharing: Sequence[Parameter]) -> Storage:
        self._storages += 1
        width, names = memory.element.bits // 8, [each.name for each in sharing]
        return Storage(memory, self._storages << 40, size.known * width, names)

    @staticmethod
    def pointer(parameter: Parameter, storage: Storage, offset: Tile) -> Tile:
        element = parameter.type.element
        return pointer_to(element, (), offset.known * (element.bits // 8) + storage.base, [storage])

    def write(self, sizes: Sequence[Tile], arguments: Sequence[Tile]) -> None:
        function, kernel, entry = current(), self._kernel, self._code.entry
        outer, name = function.location, self._code.name
        function.location = Location(
            entry.location.file, entry.location.line, outer.name or name, name
        )
        ids = [Scalar(function.fresh(), INDEX) for _ in sizes]
        counts = listed([convert(each.value, INDEX) for each in sizes[::-1]])
        with function.block() as body:
            kernel.grid = list(sizes)
            for at, size in zip(ids, sizes, strict=True):
                own = convert(at, I32)
                is_only = size.known == 1
                tile = tile_of(constant(0, I32), Sum()) if is_only else None
                tile = tile or tile_of(own, Source(own, (), 0, _MODEST))
                kernel.program_ids.append(tile)
                kernel.given += (size.known - tile.known - 1,)
            run_function(kernel, entry, arguments)
        function.statement(
            f"scf.forall ({listed(ids[::-1])}) in ({counts}) {{", *body.indented(), "}"
        )
        function.location = outer
