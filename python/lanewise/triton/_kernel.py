"""The state of one translation, and the table of what each of Triton's ops becomes."""

import contextlib
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from .._ir.builder import Unsupported, current
from .._ir.scalars import Scalar, Shape, spread
from .._native import Error
from ._proofs import Claim, Prover
from ._sums import Sum
from ._syntax import Block, Op, Region
from ._tiles import Tile, tile_of

Results = Tile | Scalar | Sequence[Tile | Scalar] | None
Rule = TypeVar("Rule", bound=Callable[..., Results])
_RULES: dict[str, Callable[..., Results]] = {}


def translates(names: str) -> Callable[[Rule], Rule]:
    """A rule takes the `Kernel`, the `Op` and a `Tile` for each operand."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


class Kernel:
    def __init__(self, functions: dict[str, Op], prover: Prover, fuses: bool) -> None:
        self.functions = functions
        self.fuses = fuses
        """Whether a product and a sum may be rounded once."""
        self.values = ChainMap[str, Tile]()
        self.program_ids: list[Tile] = []
        self.grid: list[Tile] = []
        self.claims: dict[Claim, bool] = {}
        """What the code rests on, and what would have made it simpler."""
        self.given: tuple[Sum, ...] = ()
        """Are at least 0 in the code that is being written."""
        self.lifted: Shape = ()
        """The shape for whose elements a scalar function is being written."""
        self.region: Region = {}
        self.callers: tuple[Op, ...] = ()
        self.branches = 0
        self._prover = prover
        ops = [op for function in functions.values() for op in function.walk()]
        self.used = {name for op in ops for name in op.operands}
        self.communicates = any(
            self.used.intersection(op.results) or op.name == "tt.atomic_poll"
            for op in ops
            if "sem" in op.attributes or op.attributes.get("isVolatile") == "true"
        )
        """Whether a program can learn what another has done."""

    def proves(self, *sums: Sum, given: Sequence[Sum] = ()) -> bool:
        """That each is at least 0 for this launch. The code then serves only such launches."""
        for each in sums:
            claim = Claim(each, (*self.given, *given))
            if claim not in self.claims:
                self.claims[claim] = self._prover.holds(claim)
            if not self.claims[claim]:
                return False
        return True

    @contextlib.contextmanager
    def setting(self, **fields: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        try:
            yield
        finally:
            vars(self).update(before)

    def operand(self, name: str) -> Tile:
        tile = self.values[name]
        if tile.shape or not self.lifted:
            return tile
        return tile.followed((), self.lifted, lambda x: spread(x, self.lifted))

    def run(self, block: Block, arguments: Sequence[Tile] = ()) -> list[Tile]:
        """Gives what it ends with. A branch runs on through the rest of its function."""
        self.values.update(zip(block.arguments, arguments, strict=True))
        function, results = current(), []
        outer = function.location
        for op in block.ops:
            if op.location.line:
                function.location = replace(outer, file=op.location.file, line=op.location.line)
            results = self._translate(op)
            self.values.update(zip(op.results, results, strict=False))
        function.location = outer
        return results

    def _translate(self, op: Op) -> list[Tile]:
        try:
            if not (rule := _RULES.get(op.name)):
                raise Unsupported(f"{op.name} has no meaning on Vulkan; write it with `tl` ops")
            results = rule(self, op, *map(self.operand, op.operands))
        except Unsupported as refusal:
            at = current().location
            raise Error(f"{at.file}:{at.line}: in {at.name}: {refusal}") from None
        listed = [results] if isinstance(results, Tile | Scalar) else results or []
        return [each if isinstance(each, Tile) else tile_of(each) for each in listed]
