"""Writes programs as torch-mlir does, one `linalg` op at a time, while numpy computes each step."""

import math
from dataclasses import dataclass, replace

import harness
import numpy as np

TYPES = {"float16": "f16", "float32": "f32", "float64": "f64", "bool": "i1"}
TYPES |= {"int8": "i8", "int32": "i32", "int64": "i64"}
DEVICES = {
    name: replace(harness.DEFAULT, name=name, target=name)
    for name in ("native", "nvidia-ampere", "amd-rdna3")
}


@dataclass
class Tensor:
    export: "Export"
    name: str
    value: np.ndarray

    @property
    def shape(self):
        return self.value.shape

    @property
    def element(self):
        return TYPES[self.value.dtype.name]

    @property
    def type(self):
        return self.export.type(self.shape, self.element)

    def binary(self, other, stem, function):
        op = f"arith.{stem}{'f' if self.value.dtype.kind == 'f' else 'i'}"
        return self.export.map(f"{op} %a0, %a1 : {self.element}", function, self, self.like(other))

    def like(self, other):
        if isinstance(other, Tensor):
            return other
        return self.export.splat(np.array(other, self.value.dtype))

    def __add__(self, other):
        return self.binary(other, "add", np.add)

    def __sub__(self, other):
        return self.binary(other, "sub", np.subtract)

    def __mul__(self, other):
        return self.binary(other, "mul", np.multiply)

    def __truediv__(self, other):
        return self.binary(other, "div", np.divide)

    def __and__(self, other):
        return self.binary(other, "and", np.bitwise_and)

    def compare(self, predicate, function, other):
        op = f"arith.cmp{'f' if self.value.dtype.kind == 'f' else 'i'} {predicate},"
        return self.export.map(f"{op} %a0, %a1 : {self.element}", function, self, self.like(other))

    def math(self, name, function):
        return self.export.map(f"math.{name} %a0 : {self.element}", function, self)

    def exp(self):
        return self.math("exp", np.exp)

    def reciprocal(self):
        e = self.element
        before = f"""%zero = arith.constant 0.0 : {e} %one = arith.constant 1.0 : {e}
            %ok = arith.cmpf one, %a0, %zero : {e}
            cf.assert %ok, "unimplemented: tensor with zero element" """
        return self.export.map(f"arith.divf %one, %a0 : {e}", np.reciprocal, self, before=before)

    def to(self, dtype):
        old, new = self.value.dtype, np.dtype(dtype)
        if old == new:
            return self
        wider = new.itemsize > old.itemsize
        op = "sitofp" if old.kind == "i" else "extf" if wider else "truncf"
        op = "extsi" if new.kind == "i" else op
        line = f"arith.{op} %a0 : {self.element} to {TYPES[new.name]}"
        return self.export.map(line, lambda x: x.astype(new), self)

    def where(self, a, b):
        b = a.like(b)
        return self.export.map(f"arith.select %a0, %a1, %a2 : {a.element}", np.where, self, a, b)

    def reduce(self, op, start, function):
        """Along the last dimension, which is kept."""
        value = function(self.value, axis=-1, keepdims=True).astype(self.value.dtype)
        loops = [f"d{i}" for i in range(value.ndim)]
        first = self.export.filled(np.full_like(value, start))
        maps = [loops, [*loops[:-1], "0"]]
        body = f"%r = arith.{op} %a0, %out : {self.element}"
        return self.export.generic([self], first, maps, body, value, reduces=True)

    def sum(self):
        return self.reduce("addf", 0, lambda x, **k: x.astype(np.float64).sum(**k))

    def max(self):
        return self.reduce("maximumf", -np.inf, lambda x, **k: x.max(initial=-np.inf, **k))

    def softmax(self):
        powers = (self - self.max()).exp()
        return powers / powers.sum()

    def permute(self, *order):
        value = self.value.transpose(order)
        room = self.export.empty(value)
        return self.export.emit(
            f"linalg.transpose ins({self.name} : {self.type}) outs({room.name} : {room.type}) "
            f"permutation = {list(order)}",
            value,
        )

    def flipped(self):
        rank = len(self.shape)
        return self.permute(*range(rank - 2), rank - 1, rank - 2)

    def reshape(self, *shape):
        export, value = self.export, self.value.reshape(shape)
        sizes = ", ".join(export.size(size) for size in value.shape)
        listed = f"tensor<{value.ndim}xindex>"
        sizes = export.emit(f"tensor.from_elements {sizes} : {listed}", value).name
        to = export.type(value.shape, self.element)
        line = f"tensor.reshape {self.name}({sizes}) : ({self.type}, {listed}) -> {to}"
        return export.emit(line, value)

    def expand(self, *shape):
        value = np.broadcast_to(self.value, shape)
        export, loops = self.export, [f"d{i}" for i in range(len(shape))]
        maps = [export.broadcasting(self, loops, shape), loops]
        return export.generic([self], export.empty(value), maps, "", value, result="%a0")

    def __matmul__(self, other):
        """Leading dimensions become one batch, and narrow floats are summed in f32."""
        export, batch = self.export, self.shape[:-2]
        a, b = (x.reshape(math.prod(batch), *x.shape[-2:]) if batch else x for x in (self, other))
        dtype = np.int32 if a.value.dtype.kind == "i" else np.float32
        value = (a.value.astype(np.float64) @ b.value.astype(np.float64)).astype(dtype)
        zeros = export.filled(np.zeros_like(value))
        product = export.emit(
            f"linalg.{'batch_' * bool(batch)}matmul ins({a.name}, {b.name} : {a.type}, {b.type}) "
            f"outs({zeros.name} : {zeros.type}) -> {zeros.type}",
            value,
        )
        return product.reshape(*batch, *value.shape[-2:]) if batch else product


def literal(scalar):
    if scalar.dtype.kind == "f":
        return hex(scalar.view(f"u{scalar.itemsize}"))
    return str(scalar.item()).lower()


class Export:
    """Any size that one of the `dynamic` numbers divides is dynamic."""

    def __init__(self, dynamic=(), seed=0):
        self.dynamic, self.rng = dynamic, np.random.default_rng(seed)
        self.inputs, self.lines, self.results = [], [], []

    def is_dynamic(self, size):
        return any(size % factor == 0 for factor in self.dynamic)

    def type(self, shape, element):
        sizes = "".join("?x" if self.is_dynamic(size) else f"{size}x" for size in shape)
        return f"tensor<{sizes}{element}>"

    def emit(self, line, value=None):
        self.lines.append(f"%{len(self.lines)} = {line}")
        return Tensor(self, f"%{len(self.lines) - 1}", value)

    def size(self, size):
        factors = [factor for factor in self.dynamic if size % factor == 0]
        name = self.emit(f"arith.constant {size // math.prod(factors)} : index").name
        for factor in factors:
            source = next(x for x in self.inputs if factor in x.shape)
            dim = self.emit(f"arith.constant {source.shape.index(factor)} : index").name
            own = self.emit(f"tensor.dim {source.name}, {dim} : {source.type}").name
            name = self.emit(f"arith.muli {own}, {name} : index").name
        return name

    def given(self, value):
        self.inputs.append(Tensor(self, f"%in{len(self.inputs)}", value))
        return self.inputs[-1]

    def input(self, *shape, dtype=np.float32):
        if np.dtype(dtype).kind == "i":
            return self.given(self.rng.integers(-100, 100, shape).astype(dtype))
        return self.given(self.rng.standard_normal(shape).astype(dtype))

    def constant(self, value):
        kind = Tensor(self, "", value).type
        return self.emit(f'arith.constant dense<"0x{value.tobytes().hex()}"> : {kind}', value)

    def splat(self, scalar, shape=()):
        kind = self.type(shape, TYPES[scalar.dtype.name])
        return self.emit(
            f"arith.constant dense<{literal(scalar)}> : {kind}", np.full(shape, scalar)
        )

    def empty(self, like):
        sizes = ", ".join(self.size(size) for size in like.shape if self.is_dynamic(size))
        return self.emit(f"tensor.empty({sizes}) : {Tensor(self, '', like).type}", like)

    def filled(self, value):
        room, scalar = self.empty(value), np.array(value.flat[0])
        suffix = "" if room.element == "i1" else f" : {room.element}"
        name = self.emit(f"arith.constant {literal(scalar)}{suffix}").name
        line = f"linalg.fill ins({name} : {room.element}) outs({room.name} : {room.type})"
        return self.emit(f"{line} -> {room.type}", value)

    def arange(self, size):
        body = "%i = linalg.index 0 : index %r = arith.index_cast %i : index to i64"
        value = np.arange(size)
        return self.generic([], self.empty(value), [["d0"]], body, value)

    @staticmethod
    def broadcasting(x, loops, shape):
        own = zip(x.shape, loops[len(loops) - len(x.shape) :], strict=True)
        wanted = shape[len(shape) - len(x.shape) :]
        return [
            loop if size == full else "0" for (size, loop), full in zip(own, wanted, strict=True)
        ]

    def generic(self, inputs, output, maps, body, value, reduces=False, result="%r"):
        loops = ", ".join(f"d{i}" for i in range(value.ndim))
        maps = ", ".join(f"affine_map<({loops}) -> ({', '.join(each)})>" for each in maps)
        kinds = ", ".join(['"parallel"'] * (value.ndim - reduces) + ['"reduction"'] * reduces)
        names, types = (", ".join(getattr(x, part) for x in inputs) for part in ("name", "type"))
        arguments = "".join(f"%a{i}: {x.element}, " for i, x in enumerate(inputs))
        return self.emit(
            f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
                {f"ins({names} : {types})" * bool(inputs)} outs({output.name} : {output.type}) {{
            ^bb0({arguments}%out: {output.element}):
              {body}
              linalg.yield {result} : {output.element}
            }} -> {output.type}""",
            value,
        )

    def map(self, line, function, *inputs, before=""):
        with np.errstate(all="ignore"):
            value = np.asarray(function(*(x.value for x in inputs)))
        loops = [f"d{i}" for i in range(value.ndim)]
        maps = [*(self.broadcasting(x, loops, value.shape) for x in inputs), loops]
        return self.generic(inputs, self.empty(value), maps, f"{before}\n%r = {line}", value)

    def returning(self, *results):
        self.results = results
        return self

    @property
    def source(self):
        arguments = ", ".join(f"{x.name}: {x.type}" for x in self.inputs)
        names, types = (", ".join(getattr(x, p) for x in self.results) for p in ("name", "type"))
        lines = "\n".join(self.lines)
        return (
            f"func.func @main({arguments}) -> ({types}) {{\n{lines}\nreturn {names} : {types}\n}}"
        )

    def check(self, device, flags=()):
        """Runs it on one of DEVICES against numpy, within the rounding of the coarsest input."""
        inputs = [x.value for x in self.inputs]
        out = harness.run(self.source, *inputs, device=DEVICES[device], flags=["--emulate", *flags])
        tolerance = 6e-3 if any(x.dtype == np.float16 for x in inputs) else 3e-5
        for got, wanted in zip(out.results, self.results, strict=True):
            finite = np.abs(wanted.value[np.isfinite(wanted.value)].astype(np.float64))
            scale = finite.mean() if finite.size else 1
            np.testing.assert_allclose(got, wanted.value, tolerance, tolerance * scale)

    def plan(self, target="nvidia-ampere", flags=()):
        return Plan(harness.compile_for(self.source, target, flags))


class Plan:
    """Over the last branch of each choice, which is the one for large sizes."""

    def __init__(self, compiled):
        def kernels(steps):
            for step in steps:
                yield from [step["kernel"]] if step["step"] == "dispatch" else []
                yield from kernels(step.get("else", []))

        self.manifest = compiled.manifest
        dispatched = [compiled.kernels[number] for number in kernels(compiled.manifest["plan"])]
        self.dispatches = len(dispatched)
        self.on_matrices = sum("OpCooperativeMatrixMulAdd" in text for text in dispatched)
