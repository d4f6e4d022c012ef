"""Writes linalg on tensors as a front end does: one op for each step, and nothing fused."""

from collections.abc import Sequence
from dataclasses import dataclass

Shape = Sequence[int]
DYNAMIC = -1


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape
    element: str

    @property
    def type(self) -> str:
        sizes = ("?" if size == DYNAMIC else str(size) for size in self.shape)
        return f"tensor<{'x'.join([*sizes, self.element])}>"


def _listed(tensors: Sequence[Tensor]) -> str:
    return f"{', '.join(t.name for t in tensors)} : {', '.join(t.type for t in tensors)}"


class Function:
    def __init__(self) -> None:
        self.arguments: list[Tensor] = []
        self.lines: list[str] = []

    def argument(self, shape: Shape, element: str) -> Tensor:
        self.arguments.append(Tensor(f"%arg{len(self.arguments)}", shape, element))
        return self.arguments[-1]

    def text(self, result: Tensor) -> str:
        arguments = ", ".join(f"{a.name}: {a.type}" for a in self.arguments)
        body = "\n".join([*self.lines, f"return {_listed([result])}"]).replace("\n", "\n  ")
        return f"func.func @main({arguments}) -> {result.type} {{\n  {body}\n}}\n"

    def add(self, op: str) -> str:
        name = f"%{len(self.lines)}"
        self.lines.append(f"{name} = {op}")
        return name

    def constant(self, value: float, element: str = "f32") -> str:
        spelling = f"{value:.9e}" if element.startswith("f") else int(value)
        return self.add(f"arith.constant {spelling} : {element}")

    def size(self, x: Tensor, axis: int) -> str:
        return self.add(f"tensor.dim {x.name}, {self.constant(axis, 'index')} : {x.type}")

    def empty(self, shape: Shape, element: str = "f32", sizes: Sequence[str] = ()) -> Tensor:
        kind = Tensor("", shape, element).type
        return Tensor(self.add(f"tensor.empty({', '.join(sizes)}) : {kind}"), shape, element)

    def zeros(self, shape: Shape, element: str = "f32", sizes: Sequence[str] = ()) -> Tensor:
        zero, out = self.constant(0, element), self.empty(shape, element, sizes)
        fill = f"linalg.fill ins({zero} : {element}) outs({_listed([out])}) -> {out.type}"
        return Tensor(self.add(fill), shape, element)

    def _structured(self, head: str, ins: Sequence[Tensor], out: Tensor, tail: str) -> Tensor:
        op = f"linalg.{head} ins({_listed(ins)}) outs({_listed([out])}) {tail}"
        return Tensor(self.add(op), out.shape, out.element)

    def named(self, op: str, ins: Sequence[Tensor], out: Tensor) -> Tensor:
        return self._structured(op, ins, out, f"-> {out.type}")

    def transpose(self, x: Tensor, order: list[int]) -> Tensor:
        out = self.empty([x.shape[axis] for axis in order], x.element)
        return self._structured("transpose", [x], out, f"permutation = {order}")

    def softmax(self, x: Tensor) -> Tensor:
        return self.named(f"softmax dimension({len(x.shape) - 1})", [x], self.empty(x.shape))

    def pad(self, x: Tensor, widths: list[int]) -> Tensor:
        shape = [size + 2 * width for size, width in zip(x.shape, widths, strict=True)]
        indices = ", ".join(f"%i{axis}: index" for axis in range(len(shape)))
        region = f"{{\n^bb0({indices}):\n  tensor.yield {self.constant(0)} : {x.element}\n}}"
        types = f"{x.type} to {Tensor('', shape, x.element).type}"
        op = f"tensor.pad {x.name} low{widths} high{widths} {region} : {types}"
        return Tensor(self.add(op), shape, x.element)

    def generic(self, axes: str, op: str, ins: Sequence[Tensor], out: Tensor) -> Tensor:
        """`axes` is as in einsum. `op` takes the inputs as %a and %b, and the output as %out."""
        inputs, output = axes.split("->")
        loops = list(dict.fromkeys(inputs.replace(",", "")))
        maps = ", ".join(
            f"affine_map<({', '.join(loops)}) -> ({', '.join(used)})>"
            for used in [*inputs.split(","), output]
        )
        kinds = ", ".join('"parallel"' if loop in output else '"reduction"' for loop in loops)
        values = "".join(f"%{name}: {x.element}, " for name, x in zip("ab", ins, strict=False))
        element = out.element
        region = f"^bb0({values}%out: {element}):\n  %r = {op} : {element}\n  linalg.yield %r"
        head = f"generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
        return self._structured(head, ins, out, f"{{\n{region} : {element}\n}} -> {out.type}")

    def map(
        self, op: str, x: Tensor, other: Tensor | float | None = None, along: str = ""
    ) -> Tensor:
        """Applies `op` to each element. `other` is broadcast, and lies `along` axes of "ijk"."""
        axes, out = "ijk"[: len(x.shape)], self.empty(x.shape)
        if isinstance(other, Tensor):
            return self.generic(f"{axes},{along or axes}->{axes}", f"{op} %a, %b", [x, other], out)
        operands = "%a" if other is None else f"%a, {self.constant(other)}"
        return self.generic(f"{axes}->{axes}", f"{op} {operands}", [x], out)

    def cumsum(self, x: Tensor) -> Tensor:
        """Of a vector, in torch-mlir's dialect, as is `sort`."""
        outs = [self.zeros(x.shape), self.zeros([])]
        body = "^bb0(%a: f32, %b: f32):\n  %r = arith.addf %a, %b : f32\n  tm_tensor.yield %r : f32"
        return self._tm_tensor(
            f"scan dimension(0) inclusive(true) ins({_listed([x])})", outs, body
        )[0]

    def sort(self, keys: Tensor, *others: Tensor) -> list[Tensor]:
        """Vectors, from the greatest key to the least."""
        outs = [keys, *others]
        pairs = ", ".join(f"%a{i}: {x.element}, %b{i}: {x.element}" for i, x in enumerate(outs))
        body = f"^bb0({pairs}):\n  %r = arith.cmpf oge, %a0, %b0 : f32\n  tm_tensor.yield %r : i1"
        return self._tm_tensor("sort dimension(0)", outs, body)

    def _tm_tensor(self, head: str, outs: Sequence[Tensor], body: str) -> list[Tensor]:
        name, types = f"%{len(self.lines)}", ", ".join(x.type for x in outs)
        op = f"tm_tensor.{head} outs({_listed(outs)}) {{\n{body}\n}} -> {types}"
        self.lines.append(f"{name}:{len(outs)} = {op}")
        return [Tensor(f"{name}#{i}", x.shape, x.element) for i, x in enumerate(outs)]

    def positions(self, count: int) -> Tensor:
        out = self.empty([count], "i32")
        head = 'generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}'
        body = "%i = linalg.index 0 : index\n  %r = arith.index_cast %i : index to i32"
        region = f"{{\n^bb0(%out: i32):\n  {body}\n  linalg.yield %r : i32\n}} -> {out.type}"
        return Tensor(self.add(f"linalg.{head} outs({_listed([out])}) {region}"), [count], "i32")

    def first(self, x: Tensor, count: int) -> Tensor:
        types = f"{x.type} to {Tensor('', [count], x.element).type}"
        op = f"tensor.extract_slice {x.name}[0] [{count}] [1] : {types}"
        return Tensor(self.add(op), [count], x.element)

    def sum(self, x: Tensor, keep: str) -> Tensor:
        """Sums along the axes of "ijk" that are not in `keep`."""
        axes = "ijk"[: len(x.shape)]
        out = self.zeros([x.shape[axes.index(axis)] for axis in keep])
        return self.generic(f"{axes}->{keep}", "arith.addf %a, %out", [x], out)
