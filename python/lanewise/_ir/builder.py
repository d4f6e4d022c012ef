"""Modules, functions and blocks as lines of text. Every op gets the current location."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


class Unsupported(Exception):
    """What was asked for has no spelling in the builder. The message says why."""


def quoted(text: str) -> str:
    escaped = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text.encode())
    return f'"{"".join(escaped)}"'


def listed(values: Sequence[object]) -> str:
    return ", ".join(map(str, values))


@dataclass(frozen=True)
class Location:
    file: str = "<graph>"
    line: int = 0
    name: str = ""
    """What messages say that the op is in, such as a layer."""
    op: str = ""
    """What a profile calls the op."""

    def __str__(self) -> str:
        place = f"{quoted(self.file)}:{self.line}:0"
        place = f"fused<{quoted(self.op)}>[{place}]" if self.op else place
        return f"loc({quoted(self.name)}({place}))" if self.name else f"loc({place})"


@dataclass
class Block:
    lines: list[str] = field(default_factory=list)
    known: dict[str, str] = field(default_factory=dict)
    """The result of each pure op in it, by the op's text."""

    def indented(self) -> list[str]:
        return ["  " + line for line in self.lines]


class Function:
    def __init__(self, module: "Module", name: str, checks: bool) -> None:
        self.module, self.name = module, name
        self.checks = checks
        """Whether to check what MLIR leaves undefined, such as an index from data."""
        self.location = Location()
        self.arguments: list[str] = []
        self.result_types: list[str] = []
        self.blocks = [Block()]
        self.loops: Any = None
        """Those of the `linalg.generic` whose body is being written."""
        self.specialize: Callable[[Any], Any] | None = None
        """Gives a dynamic number's value in the example, and has other values compile anew."""
        self.example: Any = None
        """An `Example`, if only that tells how the function's sizes relate."""
        self._numbers = itertools.count()
        self._deferred: dict[str, Callable[[], None]] = {}

    def fresh(self) -> str:
        return f"%{next(self._numbers)}"

    def argument(self, type_name: str, attributes: str = "") -> str:
        name = f"%arg{len(self.arguments)}"
        self.arguments.append(f"{name}: {type_name}{attributes and ' ' + attributes}")
        return name

    def statement(self, *lines: str) -> None:
        """Adds an op, which has several lines if it has regions."""
        self.blocks[-1].lines += [*lines[:-1], f"{lines[-1]} {self.module.alias(self.location)}"]

    def values(self, count: int, *lines: str) -> list[str]:
        names = [self.fresh() for _ in range(count)]
        self.statement(f"{listed(names)} = {lines[0]}" if names else lines[0], *lines[1:])
        return names

    def pure(self, text: str) -> str:
        """The one result of an op without effects, which is written once where it is in scope."""
        for block in self.blocks:
            if name := block.known.get(text):
                return name
        [name] = self.values(1, text)
        self.blocks[-1].known[text] = name
        return name

    def deferred(self, text: str | Callable[[], str]) -> str:
        """Names an op that reads only arguments, which starts this block if `needed` asks."""
        name, block = self.fresh(), self.blocks[-1]

        def write() -> None:
            op = text if isinstance(text, str) else text()
            block.lines.insert(0, f"{name} = {op} {self.module.alias(self.location)}")

        self._deferred[name] = write
        return name

    def needed(self, name: str) -> str:
        if name in self._deferred:
            self._deferred.pop(name)()
        return name

    @contextlib.contextmanager
    def block(self, begun: Block | None = None) -> Iterator[Block]:
        """Gathers the ops of a region, for the op that is then written around them."""
        self.blocks.append(block := begun or Block())
        try:
            yield block
        finally:
            self.blocks.pop()

    def terminate(self, op: str, values: Sequence[tuple[str, str]]) -> None:
        """`values` are names with their types."""
        names, types = [name for name, _ in values], [kind for _, kind in values]
        self.statement(f"{op} {listed(names)} : {listed(types)}" if values else op)

    def finish(self, results: Sequence[tuple[str, str]]) -> None:
        self.result_types = [kind for _, kind in results]
        self.terminate("return", results)

    def lines(self) -> list[str]:
        signature = f"({listed(self.arguments)}) -> ({listed(self.result_types)})"
        return [f"func.func @{quoted(self.name)}{signature} {{", *self.blocks[0].indented(), "}"]


_current: ContextVar[Function] = ContextVar("function")


def current() -> Function:
    """The function that is being written."""
    return _current.get()


class Module:
    def __init__(self) -> None:
        self.declarations: list[str] = []
        self._functions: list[Function] = []
        self._aliases: dict[Location, str] = {}

    def alias(self, location: Location) -> str:
        return f"loc({self._aliases.setdefault(location, f'#at{len(self._aliases)}')})"

    @contextlib.contextmanager
    def function(self, name: str, checks: bool = True) -> Iterator[Function]:
        self._functions.append(function := Function(self, name, checks))
        token = _current.set(function)
        try:
            yield function
        finally:
            _current.reset(token)

    def __str__(self) -> str:
        aliases = [f"{alias} = {location}" for location, alias in self._aliases.items()]
        functions = [line for function in self._functions for line in function.lines()]
        return "\n".join([*aliases, *self.declarations, *functions, ""])
