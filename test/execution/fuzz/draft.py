"""A random program while it is being written.

A program is a list of steps, each of which takes recent values and adds one. Floats hold whole
numbers of a known bound, so that sums are exact in any order and answers must be equal. A step
can be cut without changing any other: its value then comes from a new argument.
"""

import math
import random
import re
import zlib
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from vector_programs import bits_of, is_float, listed, shaped

ELEMENTS = ["f32"] * 5 + ["i32"] * 3 + "f16 f16 bf16 i8 i8 i16 i64 i1 i4 i24".split()
SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 13, 16, 16, 17, 24, 31, 32, 33, 64, 67, 130]
INPUT_BOUND = 4
INEXACT_SHARE = 2e-5
"""Of its bound, the error that a value may have after math functions and sums in `f32`."""
NAME = re.compile(r"%\w+")
PURE = re.compile(r"(%\w+) = (?!scf\.|gpu\.|memref.atomic|bufferization.materialize)")


@dataclass(frozen=True)
class Value:
    name: str
    kind: str
    """`scalar`, `vector`, `tensor` or `memref`."""
    shape: tuple
    element: str
    type: str
    bound: float = INPUT_BOUND
    """No float is larger."""
    exact: bool = True
    """False after a math function, whose result is only near the reference's."""

    def __str__(self):
        return self.name

    @property
    def rank(self):
        return len(self.shape)

    @property
    def size(self):
        return math.prod(self.shape)


@dataclass
class Argument:
    type: str
    element: str
    data: Callable
    """Gives the array for the call with this number."""
    result: Value | None = None
    """What the program writes to it, if it is an output."""

    def spelling(self, call):
        """As the command line takes it."""
        data = np.asarray(self.data(call))
        sizes = "".join(f"{size}x" for size in data.shape)
        return f"{sizes}{self.element}={' '.join(map(str, data.ravel().tolist()))}"


def literal(data, element):
    """Nested lists, as in a constant. Infinities and NaN need hexadecimal, so they are left out."""
    if not is_float(element):
        return str(np.asarray(data).tolist())
    finite = np.nan_to_num(np.asarray(data, float), nan=1, posinf=2, neginf=-2)
    return re.sub(r"(?<![.\d])(\d+)e", r"\1.0e", str(finite.tolist()))


def types(*values):
    return listed(value.type for value in values)


def declared(values):
    return listed(f"{value}: {value.type}" for value in values)


def with_types(values):
    return f"{listed(values)} : {types(*values)}" if values else ""


def without_dead(lines):
    kept, used = [], set()
    for line in reversed(lines):
        pure = PURE.match(line)
        if not pure or pure[1] in used:
            kept.append(line)
            used.update(NAME.findall(line))
    return kept[::-1]


def dims_map(rank, results):
    """A number stands for that dimension, and text for itself."""
    spelled = listed(f"d{r}" if isinstance(r, int) else r for r in results)
    return f"affine_map<({listed(f'd{i}' for i in range(rank))}) -> ({spelled})>"


class Draft:
    """What the families share."""

    kind = "vector"
    most_elements = 128
    calls = 1
    """How many sets of inputs are worth running."""
    needs_float_controls = False
    """Whether NaN, infinities or the signs of zeros matter."""
    spare_outputs = 0.1
    """The chance that a value is returned although a step has used it."""

    def __init__(self, seed, cuts=frozenset()):
        self.seed, self.cuts = seed, cuts
        self.random = random.Random(seed)
        self.arguments, self.results = {}, []
        self.prologue, self.lines, self.epilogue = [], [], []
        self.pool, self.taken, self.counters = [], set(), []
        self.names = self.steps = self.depth = 0
        self.needs_lanes = self.is_isolated = False
        self.symbols, self.layout = [], "{}"
        self.elements = self.random.choices(ELEMENTS + ["f64"] * self.chance(0.2), k=3)
        share = self.random.choice([0, 0, 0.4, 1])
        self.dynamic = {size for size in range(1, 300) if self.chance(share)}

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def choose(self, *choices):
        return self.random.choice(choices)

    def between(self, low, high):
        return self.random.randint(low, high)

    def order(self, count):
        return self.random.sample(range(count), count)

    def element(self):
        return self.random.choice(self.elements)

    def size(self, most):
        return self.random.choice([size for size in SIZES if size <= max(most, 1)])

    def shape(self, rank=None, most=None):
        left, shape = most or self.most_elements, []
        for _ in range(self.choose(1, 2, 2, 2, 3, 3, 4) if rank is None else rank):
            shape.append(self.size(left))
            left //= shape[-1]
        self.random.shuffle(shape)
        return tuple(shape)

    def factors(self, number, count):
        parts = []
        for _ in range(count - 1):
            parts.append(self.random.choice([d for d in range(1, number + 1) if number % d == 0]))
            number //= parts[-1]
        return (*parts, number)

    def known(self, shape):
        """With None for each size that this program's types leave open."""
        return [None if size in self.dynamic else size for size in shape]

    def fresh(self):
        self.names += 1
        return f"%v{self.names}"

    def emit(self, text):
        self.lines.append(text)

    def value(self, kind, shape, element, **facts):
        sizes = self.known(shape) if kind == "tensor" else shape
        text = element if kind == "scalar" else shaped(kind, sizes, element)
        return Value(self.fresh(), kind, tuple(shape), element, text, **facts)

    def like(self, model, **changes):
        """A new value that differs from `model` only by `changes`."""
        fields = ("kind", "shape", "element", "bound", "exact")
        return self.value(**{field: getattr(model, field) for field in fields} | changes)

    def op(self, text, model, *others, **changes):
        """`$` is the result's type. Elements may also come from `others`."""
        sources = (model, *others)
        facts = {"bound": max(v.bound for v in sources), "exact": all(v.exact for v in sources)}
        result = self.like(model, **facts | changes)
        self.emit(f"{result} = {text.replace('$', result.type)}")
        return result

    def scalar_op(self, text, element="index"):
        return self.op(text, self.value("scalar", (), element))

    def constant(self, number, model):
        text = f"{number:.1f}" if is_float(model.element) else str(number)
        text = text if model.kind == "scalar" else f"dense<{text}>"
        return self.op(f"arith.constant {text} : $", model, bound=abs(number), exact=True)

    def number(self, number, element="index"):
        return self.constant(number, self.value("scalar", (), element))

    def numbers_for(self, name, call):
        return np.random.default_rng([self.seed, zlib.crc32(name.encode()), call])

    def draw(self, name, shape, element, bound=INPUT_BOUND, call=0):
        numbers = self.numbers_for(name, call)
        if is_float(element):
            bound = int(min(bound, INPUT_BOUND))
            return numbers.integers(-bound, bound + 1, shape)
        if element == "i1":
            return numbers.integers(0, 2, shape)
        half = 2 ** (numbers.choice([3, bits_of(element)]).item() - 1)
        return numbers.integers(-half, half, shape)

    def declare(self, value, data=None):
        """Makes `value` an argument. In a function other than `main`, it is a constant."""
        data = data or (
            lambda call: self.draw(value.name, value.shape, value.element, value.bound, call)
        )
        if self.is_isolated:
            self.embed(value, data(0))
        else:
            self.arguments[value.name] = Argument(value.type, value.element, data)
        return value

    def embed(self, value, data):
        text = literal(data, value.element)
        if value.kind == "scalar":
            return self.emit(f"{value} = arith.constant {text} : {value.type}")
        static = shaped(value.kind, np.shape(data), value.element)
        name = value.name + "_static" * (static != value.type)
        self.emit(f"{name} = arith.constant dense<{text * bool(np.size(data))}> : {static}")
        if static != value.type:
            self.emit(f"{value} = tensor.cast {name} : {static} to {value.type}")

    def hidden(self, number, element="index"):
        """A number that the compiler cannot know."""
        return self.declare(self.value("scalar", (), element), lambda call: number)

    def varying(self, low, high, element="index"):
        """An argument that changes from call to call."""
        value = self.value("scalar", (), element)
        return self.declare(
            value, lambda call: self.numbers_for(value.name, call).integers(low, high + 1)
        )

    def index(self, low, high):
        """Any index from `low` to `high`: a constant, an argument, or one that varies."""
        if self.counters and high > low and self.chance(0.4):
            counter, scale = self.random.choice(self.counters), self.between(1, 5)
            expression = f"(d0 * {scale} + 1) mod {high - low + 1} + {low}"
            return self.scalar_op(f"affine.apply {dims_map(1, [expression])}({counter})")
        number = self.choose(low, self.between(low, high), max(low, high // 4 * 4))
        return self.hidden(number) if self.chance(0.25) else self.number(number)

    def provide(self, value):
        """Defines `value` from a new argument, without drawing from `self.random`."""
        self.declare(value)

    def input(self, shape, element, kind=None):
        value = self.value(kind or self.kind, shape, element)
        self.provide(value)
        return value

    def find(self, accepts, kind=None):
        """Mostly the latest value that will do."""
        for value in reversed(self.pool):
            if value.kind == (kind or self.kind) and accepts(value) and self.chance(0.75):
                self.taken.add(value.name)
                return value
        return None

    def pick(self, rank=None, exact=False):
        found = self.find(lambda v: v.rank and (v.exact or not exact))
        if not found:
            return self.input(self.shape(rank), self.element())
        return found if rank in (None, found.rank) else self.with_rank(found, rank)

    def step(self, function, *arguments):
        """`function` gives a value, a list of them, or None."""
        number, marks = self.steps, (len(self.lines), len(self.results), len(self.pool))
        self.steps += 1
        value = function(self, *arguments)
        self.pool += value if isinstance(value, list) else [value] * bool(value)
        if number in self.cuts:
            del self.lines[marks[0] :], self.results[marks[1] :]
            older = {each.name for each in self.pool[: marks[2]]}
            for each in self.pool[marks[2] :]:
                if each.name not in older and not self.defines(each):
                    self.provide(each)
        return value

    def defines(self, value):
        heads = (line.split(" = ")[0] for line in self.lines)
        return value.name in self.arguments or any(value.name in NAME.findall(h) for h in heads)

    def write(self, steps, count):
        for function in self.random.choices(list(steps), list(steps.values()), k=count):
            self.step(function)

    @contextmanager
    def region(self, head, *arguments, counter=None, tail="}"):
        outside = list(self.pool), list(self.counters)
        self.emit(head)
        self.pool += arguments
        self.counters += [counter] if counter else []
        self.depth += 1
        yield
        self.depth -= 1
        self.pool, self.counters = outside
        self.emit(tail)

    @contextmanager
    def function(self, name, parameters):
        """Writes another function. The caller appends what it returns to the list that it gets."""
        outside = self.lines, self.pool, self.counters, self.is_isolated
        self.lines, self.pool, self.counters, self.is_isolated = [], list(parameters), [], True
        self.depth += 1
        returned = []
        yield returned
        self.depth -= 1
        head = f"func.func private {name}({declared(parameters)}) -> ({types(*returned)}) {{"
        lines = without_dead([*self.lines, f"return {with_types(returned)}"])
        self.symbols.append((name, "\n".join([head, *lines, "}"])))
        self.lines, self.pool, self.counters, self.is_isolated = outside

    def nest(self):
        """Puts the program in a module, or next to one whose private symbols have its names."""
        names = ["@main", *(name for name, _ in self.symbols)]
        decoys = "\n".join(f"func.func private {name}() {{{{ return }}}}" for name in names)
        other = f"module @library {{{{\n{decoys}\n}}}}"
        layouts = ["module {{\n{}\n}}", "module {{ module @inner {{\n{}\n}} }}"]
        layout = self.choose(*layouts, "{}\n" + other, other + "\n{}")
        self.layout = self.layout if self.steps - 1 in self.cuts else layout

    def finish(self, output=lambda p, value: p.results.append(value)):
        for value in list(self.pool):
            if value.name not in self.taken or self.chance(self.spare_outputs):
                self.step(output, value)
        if self.chance(0.05):
            self.step(Draft.nest)
        lines = [*self.prologue, *self.lines, *self.epilogue]
        self.body = without_dead([*lines, f"return {with_types(self.results)}"])
        used = set(NAME.findall("\n".join(self.body)))
        self.arguments = {name: a for name, a in self.arguments.items() if name in used}

    def source(self):
        parameters = listed(f"{name}: {a.type}" for name, a in self.arguments.items())
        head = f"func.func @main({parameters}) -> ({types(*self.results)}) {{"
        text = "\n".join([head, *self.body, "}"])
        for name, definition in reversed(self.symbols):
            text = f"{definition}\n{text}" if re.search(rf"{name}\b", text) else text
        return self.layout.format(text) + "\n"

    def inputs(self, call):
        return [argument.spelling(call) for argument in self.arguments.values()]

    def tolerances(self):
        """How far each output may be off, by the name of its file."""
        outputs = {f"result{i}": value for i, value in enumerate(self.results)}
        outputs |= {f"arg{i}": a.result for i, a in enumerate(self.arguments.values())}
        return {
            name: 0 if not value or value.exact else INEXACT_SHARE * value.bound
            for name, value in outputs.items()
        }
