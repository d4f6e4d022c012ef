"""Puts torch-mlir's functions, which take weights as arguments, behind ones that use globals."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import Node

from .. import _native
from ._graphs import Part, bytes_of, value_of

_FLOATS = {
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e5m2: "f8E5M2",
    torch.complex64: "complex<f32>",
    torch.complex128: "complex<f64>",
}


def _element(dtype: torch.dtype) -> str:
    """torch-mlir's integers have no sign."""
    bits = 1 if dtype == torch.bool else 8 * dtype.itemsize
    return _FLOATS.get(dtype) or f"{'f' if dtype.is_floating_point else 'i'}{bits}"


def _is_unsigned(value: object) -> bool:
    return isinstance(value, Tensor) and not value.dtype.is_signed and value.dtype != torch.bool


def _type(value: object) -> str:
    if not isinstance(value, Tensor):
        return {torch.SymFloat: "f64", torch.SymBool: "i1"}.get(type(value), "i64")
    sizes = [str(size) if isinstance(size, int) else "?" for size in value.shape]
    return f"tensor<{'x'.join([*sizes, _element(value.dtype)])}>"


def _symbol(name: str) -> str:
    escaped = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in name.encode())
    return f'@"{"".join(escaped)}"'


@dataclass
class Global:
    name: str
    tensor: Tensor
    is_mutable: bool = False

    @functools.cached_property
    def starts_as_zeros(self) -> bool:
        return self.is_mutable and not bytes_of(self.tensor).any()

    def load(self) -> str:
        op = "global_load" if self.is_mutable else "global_load_const"
        return f"ml_program.{op} {_symbol(self.name)} : {_type(self.tensor)}"

    def declaration(self) -> str:
        kind = _type(self.tensor)
        zero = (
            "(0.0, 0.0)"
            if self.tensor.is_complex()
            else "0.0"
            if self.tensor.is_floating_point()
            else "0"
        )
        value = f"dense<{zero}>" if self.starts_as_zeros else "#ml_program.extern"
        mutable = "mutable " * self.is_mutable
        return f"ml_program.global private {mutable}{_symbol(self.name)}({value} : {kind}) : {kind}"


def as_weight(held: Global) -> _native.Weight:
    """Only state is copied, since the module changes that too."""
    data = bytes_of(held.tensor.clone() if held.is_mutable else held.tensor)
    return _native.Weight(_element(held.tensor.dtype), held.tensor.shape, data)


@dataclass
class Method:
    name: str
    part: Part
    arguments: list[Node]
    loads: dict[Node, Global]
    stores: list[Global]
    """They take the part's last outputs."""

    @property
    def graph_name(self) -> str:
        return f"{self.name}_graph"

    def globals(self) -> list[Global]:
        return [
            *(self.loads[node] for node in self.part.inputs if node in self.loads),
            *self.stores,
        ]

    def lines(self) -> Iterator[str]:
        """All that the compiled function depends on."""
        yield from self.part.lines()
        yield from (each.declaration() for each in self.globals())
        yield self.function([_type(value_of(node)) for node in self.part.outputs])

    def function(self, outputs: Sequence[str]) -> str:
        """The entry point, given the types that the graph's function returns."""
        body, names = [], {node: f"%arg{i}" for i, node in enumerate(self.arguments)}
        for i, node in enumerate(self.part.inputs):
            if held := self.loads.get(node):
                names[node] = f"%global{i}"
                body.append(f"%global{i} = {held.load()}")
        operands = ", ".join(names[node] for node in self.part.inputs)
        inputs = ", ".join(_type(value_of(node)) for node in self.part.inputs)
        call = f"call {_symbol(self.graph_name)}({operands}) : ({inputs}) -> ({', '.join(outputs)})"
        body.append(f"%out:{len(outputs)} = {call}" if outputs else call)

        count = len(outputs) - len(self.stores)
        for i, held in enumerate(self.stores, count):
            kind = _type(held.tensor)
            body.append(f"%new{i} = tensor.cast %out#{i} : {outputs[i]} to {kind}")
            body.append(f"ml_program.global_store {_symbol(held.name)} = %new{i} : {kind}")
        values, kinds = [f"%out#{i}" for i in range(count)], list(outputs[:count])
        for i, node in enumerate(self.part.outputs[:count]):
            if _is_unsigned(value_of(node)):
                values[i], kinds[i] = f"%unsigned{i}", re.sub(r"(?=i\d+>)", "u", outputs[i])
                body.append(f"{values[i]} = tensor.bitcast %out#{i} : {outputs[i]} to {kinds[i]}")
        body.append(f"return {', '.join(values)} : {', '.join(kinds)}" if count else "return")
        listed = ", ".join(f"{names[node]}: {_type(value_of(node))}" for node in self.arguments)
        head = f"func.func {_symbol(self.name)}({listed}) -> ({', '.join(kinds)}) {{"
        return "\n  ".join([head, *body]) + "\n}"


def wrap(methods: Sequence[Method], texts: Sequence[str]) -> str:
    """One source, from the module that torch-mlir has printed for each method."""
    declarations = [each.declaration() for method in methods for each in method.globals()]
    functions = []
    for method, text in zip(methods, texts, strict=True):
        # Without the `module {` and `}` around them.
        lines = text.strip().splitlines()[1:-1]
        start = next(i for i, line in enumerate(lines) if line.startswith("  func.func "))
        # The seed of torch-mlir's random numbers, which the methods share too.
        declarations += [line.partition(" loc(")[0].strip() for line in lines[:start]]
        returned = re.search(r"\) -> \(?([^()]*?)\)? (attributes )?\{[^()]*$", lines[start])
        lines[start] = lines[start].replace("func.func", "func.func private", 1)
        functions += [method.function(returned[1].split(", ") if returned else []), *lines[start:]]
    return "\n".join([*dict.fromkeys(declarations), *functions]) + "\n"
