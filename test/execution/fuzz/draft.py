"""A random program while it is being written.

A program is a list of steps, each of which takes recent values and adds one. Floats hold whole
numbers of a known bound, so that sums are exact in any order and answers must be equal. A step
can be cut without changing any other: its value then comes from a new argument.
"""

import math
import random
import re
import zlib
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from launches import DTYPES
from vector_programs import bits_of, is_float, listed, shaped

ELEMENTS = ["f32"] * 5 + ["i32"] * 3 + "f16 f16 bf16 i8 i8 i16 i64 i1 i4 i24".split()
SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 13, 16, 16, 17, 24, 31, 32, 33, 64, 67, 130]
INPUT_BOUND = 4
NAME = re.compile(r"%\w+")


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
    data: np.ndarray
    result: Value | None = None
    """What the program writes to it, if it is an output."""

    def save(self, file):
        np.save(file, self.data.astype(DTYPES.get(self.element, np.int32)))
        return file

    @property
    def spelling(self):
        """As the command line takes it."""
        sizes = "".join(f"{size}x" for size in self.data.shape)
        return f"{sizes}{self.element}={' '.join(map(str, self.data.ravel().tolist()))}"


def types(*values):
    return listed(value.type for value in values)


def dims_map(rank, results):
    """A number stands for that dimension, and text for itself."""
    spelled = listed(f"d{r}" if isinstance(r, int) else r for r in results)
    return f"affine_map<({listed(f'd{i}' for i in range(rank))}) -> ({spelled})>"


class Draft:
    """What the three levels share."""

    kind = "vector"
    most_elements = 128

    def __init__(self, seed, cuts=frozenset()):
        self.seed, self.cuts = seed, cuts
        self.random = random.Random(seed)
        self.arguments, self.results = {}, []
        self.prologue, self.lines, self.epilogue = [], [], []
        self.pool, self.taken, self.counters = [], set(), []
        self.names = self.steps = self.depth = 0
        self.needs_lanes = False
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

    def draw(self, name, shape, element, bound=INPUT_BOUND):
        numbers = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        if is_float(element):
            bound = int(min(bound, INPUT_BOUND))
            return numbers.integers(-bound, bound + 1, shape)
        if element == "i1":
            return numbers.integers(0, 2, shape)
        half = 2 ** (numbers.choice([3, bits_of(element)]).item() - 1)
        return numbers.integers(-half, half, shape)

    def declare(self, value):
        data = self.draw(value.name, value.shape, value.element, value.bound)
        self.arguments[value.name] = Argument(value.type, value.element, np.asarray(data))
        return value

    def hidden(self, number):
        """An index that the compiler cannot know."""
        value = self.value("scalar", (), "index")
        self.arguments[value.name] = Argument("index", "index", np.asarray(number))
        return value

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
        number, marks = self.steps, (len(self.lines), len(self.results))
        self.steps += 1
        value = function(self, *arguments)
        if number in self.cuts:
            del self.lines[marks[0] :], self.results[marks[1] :]
            if value and not self.defines(value):
                self.provide(value)
        if value:
            self.pool.append(value)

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

    def finish(self, output):
        for value in list(self.pool):
            if value.name not in self.taken or self.chance(0.1):
                self.step(output, value)
        lines = [*self.prologue, *self.lines, *self.epilogue]
        lines.append(f"return {listed(self.results)} {':' * bool(self.results)} ")
        lines[-1] += types(*self.results)
        self.body, used = [], set()
        for line in reversed(lines):
            pure = re.match(r"(%\w+) = (?!scf\.|gpu\.|memref.atomic)", line)
            if not pure or pure[1] in used:
                self.body.insert(0, line)
                used.update(NAME.findall(line))
        self.arguments = {name: a for name, a in self.arguments.items() if name in used}
        return self

    def source(self, name="main"):
        parameters = listed(f"{name}: {a.type}" for name, a in self.arguments.items())
        head = f"func.func @{name}({parameters}) -> ({types(*self.results)}) {{"
        return "\n".join([head, *self.body, "}", ""])
