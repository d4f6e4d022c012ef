"""Reads Triton's IR in MLIR's generic form. Its Python objects hide locations and attributes."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote

from .._ir import elements
from .._ir.builder import Location, Unsupported
from .._ir.elements import Element
from .._ir.scalars import Shape

_ELEMENTS = {
    each.name: each
    for each in (
        *(elements.BOOL, elements.I8, elements.I16, elements.I32, elements.I64),
        *(elements.F8E4M3FN, elements.F8E5M2, elements.F16, elements.BF16),
        *(elements.F32, elements.F64),
    )
}
_HEAD = re.compile(r'(?:(%.*?) = )?"(\d+)"\((.*?)\)(?:\[(.*?)\])?(?: <\{(.*)\}>)? (.*)')
_TAIL = re.compile(r"(?:\{(.*)\} )?: \(.*?\) -> (.*?) loc\((.*)\)")


@dataclass(frozen=True)
class Type:
    element: Element
    """Of a pointer, what it points to."""
    shape: Shape = ()
    is_pointer: bool = False


@functools.cache
def type_of(text: str) -> Type:
    match = re.fullmatch(r"(?:tensor<((?:\d+x)*))?(!tt\.ptr<)?(\w+)[^<]*", text)
    if not match or match[3] not in _ELEMENTS:
        raise Unsupported(f"there is no type {text}; convert to one of {', '.join(_ELEMENTS)}")
    shape = tuple(map(int, re.findall(r"\d+", match[1] or "")))
    element = _ELEMENTS[match[3]]
    # A bool takes a byte, and Triton casts its pointer to say so.
    return Type(elements.I8 if match[2] and element.bits == 1 else element, shape, bool(match[2]))


@dataclass
class Block:
    arguments: dict[str, str] = field(default_factory=dict)
    """The type of each name."""
    ops: list["Op"] = field(default_factory=list)


Region = dict[str, Block]
"""By their labels, from the entry on."""


@dataclass(eq=False)
class Op:
    name: str
    results: list[str]
    operands: list[str]
    successors: list[str]
    attributes: dict[str, str]
    regions: list[Region] = field(default_factory=list)
    result_types: list[str] = field(default_factory=list)
    location: Location = field(default_factory=Location)

    @property
    def type(self) -> Type:
        return type_of(self.result_types[0])

    def number(self, attribute: str) -> int:
        return self.numbers(attribute)[0]

    def numbers(self, attribute: str) -> list[int]:
        return [int(each) for each in re.findall(r"(?<!\w)-?\d+", self.attributes[attribute])]

    def body(self, region: int = 0) -> Block:
        return next(iter(self.regions[region].values()), Block())

    def walk(self) -> Iterator["Op"]:
        yield self
        for region in self.regions:
            for block in region.values():
                for op in block.ops:
                    yield from op.walk()


def _items(text: str | None) -> list[str]:
    """Splits at the commas outside brackets."""
    items, depth = [""], 0
    for part in re.split(r"(->|[][<>(){},])", text or ""):
        depth += (part in [*"[<({"]) - (part in [*"]>)}"])
        if part == "," and not depth:
            items.append("")
        else:
            items[-1] += part
    return [each.strip() for each in items if each]


def _result_names(text: str | None) -> list[str]:
    names = []
    for name, _, count in (each.partition(":") for each in _items(text)):
        names += [f"{name}#{i}" for i in range(int(count))] if count else [name]
    return names


class _Reader:
    def __init__(self, text: str) -> None:
        self._strings: list[str] = []
        lines = [line.strip() for line in re.sub(r'"(.*?)"', self._hide, text).split("\n")]
        self._aliases = dict(line.split(" = ", 1) for line in lines if line.startswith("#"))
        self._lines = iter(line for line in lines if line and not line.startswith("#"))

    def _hide(self, match: re.Match[str]) -> str:
        """Brackets and commas in a string mean nothing, so a number stands for it."""
        escaped = match[1].replace("%", "%25").replace("\\\\", "%5C").replace("\\", "%")
        self._strings.append(unquote(escaped))
        return f'"{len(self._strings) - 1}"'

    def _attributes(self, text: str | None) -> dict[str, str]:
        pairs = (each.partition(" = ") for each in _items(text))
        return {
            name: re.sub(r'@?"(\d+)"|@', lambda m: m[1] and self._strings[int(m[1])], value)
            for name, _, value in pairs
        }

    def _frames(self, text: str) -> Iterator[Location]:
        """From the innermost call on."""
        for match in re.finditer(r'"(\d+)":(\d+)|#\w+', text):
            if match[1]:
                yield Location(self._strings[int(match[1])], int(match[2]))
            else:
                yield from self._frames(self._aliases.get(match[0], ""))

    def _region(self) -> tuple[Region, str]:
        """Also the line that ends it."""
        region: Region = {}
        block = None
        while not (line := next(self._lines)).startswith("}"):
            if label := re.match(r"(\^\w+)(?:\((.*)\))?:", line):
                pairs = (each.partition(" loc(")[0].split(": ") for each in _items(label[2]))
                block = region[label[1]] = Block(dict(pairs))
                continue
            block = block or region.setdefault("^", Block())
            block.ops.append(self.op(line))
        return region, line

    def op(self, line: str | None = None) -> Op:
        head = _HEAD.fullmatch(line or next(self._lines))
        assert head, line
        results, name, operands, successors, properties, rest = head.groups()
        op = Op(
            self._strings[int(name)],
            _result_names(results),
            _items(operands),
            _items(successors),
            self._attributes(properties),
        )
        while rest in ("({", "}, {"):
            region, rest = self._region()
            op.regions.append(region)
        tail = _TAIL.fullmatch(rest.removeprefix("}) "))
        assert tail, rest
        op.attributes |= self._attributes(tail[1])
        op.result_types = _items(tail[2].removeprefix("(").removesuffix(")"))
        # Users want their own line, not one of Triton's library.
        own = (each for each in self._frames(tail[3]) if "/triton/language/" not in each.file)
        op.location = next(own, op.location)
        return op


def read_functions(text: str) -> dict[str, Op]:
    return {op.attributes["sym_name"]: op for op in _Reader(text).op().body().ops}
