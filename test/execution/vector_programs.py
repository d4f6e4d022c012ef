"""Builds seeded random vector programs together with numpy's answers to them.

A generator takes a `Program`, draws shapes and attributes from `p.random` and data through `p`,
and emits ops. At the thread level it runs once for each thread, with the same `p.random` but other
data, so every thread has the same code and its own slice of each argument.
"""

from __future__ import annotations

import math
import random
import zlib
from dataclasses import dataclass

import harness
import numpy as np
import pytest
from launches import DTYPES

TYPES = ["f32", "f32", "i32", "i1", "i4", "i8", "i16", "i64", "f16", "bf16"]
# Stock MLIR packs vectors of i1 and i4 into bits, unlike their scalars.
STOCK_TYPES = ["f32", "f32", "i32", "i8", "i64", "f16"]
SIZES = [1, 1, 2, 3, 4, 4, 5, 7, 8, 8, 12, 13, 16, 17]
LARGE_SHAPES = {1: [20011], 2: [157, 131], 3: [29, 23, 31], 4: [7, 13, 16, 17]}
THREADS = 5
VSCALE = 3


def is_float(element):
    return "f" in element


def bits_of(element):
    return 64 if element == "index" else int(element.lstrip("bfi"))


def wrap(values, element):
    """Integers wrap to the element's width. The floats of these tests are exact."""
    values = np.asarray(values)
    if element == "i1":
        values = values.astype(np.int64) & 1
    elif element == "i4":
        values = (values.astype(np.int64) + 8) % 16 - 8
    return np.asarray(values).astype(DTYPES[element])


def shaped(kind, shape, element, suffix=""):
    sizes = "".join(f"{'?' if size is None else size}x" for size in shape)
    return f"{kind}<{sizes}{element}{suffix}>"


def listed(items):
    return ", ".join("?" if item is None else str(item) for item in items)


def flags(values):
    return listed(str(bool(value)).lower() for value in values)


def affine_map(rank, dims):
    """None stands for a broadcast."""
    results = listed(0 if dim is None else f"d{dim}" for dim in dims)
    return f"affine_map<({listed(f'd{i}' for i in range(rank))}) -> ({results})>"


def row_major(shape):
    return [math.prod(shape[i + 1 :]) for i in range(len(shape))]


@dataclass
class Value:
    """An SSA value, and what it holds when the program runs."""

    name: str
    data: np.ndarray
    element: str
    is_vector: bool = True

    def __str__(self):
        return self.name

    @property
    def shape(self):
        return list(self.data.shape)

    @property
    def type(self):
        return shaped("vector", self.shape, self.element) if self.is_vector else self.element


@dataclass
class Memory(Value):
    """`data` is a numpy view, so stores reach the buffer. None is a `?` in the type."""

    sizes: list | None = None
    strides: list | None = None
    offset: int | None = 0
    kind: str = "memref"

    @property
    def type(self):
        layout = f", strided<[{listed(self.strides or [])}], offset: {listed([self.offset])}>"
        suffix = "" if self.strides is None else layout
        return shaped(self.kind, self.sizes, self.element, suffix)


class Program:
    def __init__(self, seed, thread=None, large=False, for_stock=False):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng([seed, thread or 0])
        self.threaded, self.large, self.for_stock = thread is not None, large, for_stock
        self.lines, self.functions, self.parameters, self.results = [], [], [], []
        self.inputs, self.buffers, self.ignored = [], {}, {}
        self.count = 0

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def element(self, choices=TYPES):
        return self.random.choice([t for t in choices if t in STOCK_TYPES or not self.for_stock])

    def shape(self, lowest=0, highest=3):
        rank = self.random.randint(max(lowest, self.large), highest)
        if self.large:
            return list(LARGE_SHAPES[rank])
        while True:
            shape = self.random.choices(SIZES + [37, 67] * (rank == 1), k=rank)
            if math.prod(shape) <= (100 if self.threaded or self.for_stock else 700):
                return shape

    def draw(self, shape, element, limit=100):
        if element in ("i64", "i32") and limit == 100:
            limit = 2 ** (bits_of(element) - 2)
        return wrap(self.numbers.integers(-limit, limit + 1, shape), element)

    def fresh(self):
        self.count += 1
        return f"%v{self.count}"

    def emit(self, text):
        self.lines.append(text)

    def define(self, text):
        name = self.fresh()
        self.emit(f"{name} = {text}")
        return name

    def op(self, text, data, element, is_vector=True):
        """`text` may name the result's type as `$`."""
        value = Value(self.fresh(), wrap(data, element), element, is_vector)
        self.emit(f"{value} = {text.replace('$', value.type)}")
        return value

    def constant(self, number, element="index"):
        text = f"{number:.1f}" if is_float(element) else int(number)
        return self.op(f"arith.constant {text} : $", number, element, is_vector=False)

    def _parameter(self, type_text, data):
        name = f"%arg{len(self.parameters)}"
        self.parameters.append(f"{name}: {type_text}")
        self.inputs.append(np.array(data))
        return name

    def uniform(self, number):
        """An index that the compiler cannot know, the same in all threads."""
        return self._parameter("index", np.int64(number))

    def index(self, number):
        return self.uniform(number) if self.chance(0.3) else self.constant(number).name

    def indices(self, numbers):
        return listed([self.index(number) for number in numbers])

    def memory(self, data, element, dynamic=False):
        """A memref argument, or this thread's part of one. Its final contents are checked."""
        data, shape = np.array(data), list(np.shape(data))
        self.buffers[len(self.parameters)] = data
        if not self.threaded:
            sizes = [None if dynamic and self.chance() else size for size in shape]
            name = self._parameter(shaped("memref", sizes, element), data)
            return Memory(name, data, element, sizes=sizes)
        whole = shaped("memref", [THREADS, *shape], element)
        own = Memory(self.fresh(), data, element, False, shape, row_major(shape), None)
        self.emit(
            f"{own} = memref.subview {self._parameter(whole, data)}"
            f"[{listed(['%tx'] + [0] * len(shape))}] [{listed([1, *shape])}]"
            f" [{listed([1] * (len(shape) + 1))}] : {whole} to {own.type}"
        )
        return own

    def tensor(self, data, element):
        sizes = [None if self.chance(0.3) else size for size in data.shape]
        name = self._parameter(shaped("tensor", sizes, element), data)
        return Memory(name, data.copy(), element, sizes=sizes, kind="tensor")

    def _whole(self, memory):
        zeros = listed([self.constant(0)] * memory.data.ndim)
        return f"{memory}[{zeros}]", f"{{in_bounds = [{flags([True] * memory.data.ndim)}]}}"

    def load(self, data, element, is_vector=True):
        """A value that comes from memory."""
        memory = self.memory(wrap(data, element), element)
        if not is_vector:
            return self.op(f"memref.load {memory}[] : {memory.type}", data, element, False)
        place, in_bounds = self._whole(memory)
        padding = self.constant(0, element)
        text = f"vector.transfer_read {place}, {padding} {in_bounds} : {memory.type}, $"
        return self.op(text, data, element)

    def vector(self, shape, element, limit=100):
        return self.load(self.draw(shape, element, limit), element)

    def scalar(self, element, limit=100):
        return self.load(self.draw([], element, limit), element, is_vector=False)

    def varying(self, low, high):
        """An index from `low` to `high` that differs between threads."""
        return self.load(self.numbers.integers(low, high + 1), "index", is_vector=False)

    def mask(self, shape):
        """From data or from `vector.create_mask`."""
        if self.chance():
            values = self.vector(shape, "i32", 3)
            zeros = self.op("arith.constant dense<0> : $", np.zeros(shape), "i32")
            text = f"arith.cmpi sge, {values}, {zeros} : {values.type}"
            return self.op(text, values.data >= 0, "i1")
        ends = [self.varying(size // 2 - 1, size + 1) for size in shape]
        data = np.zeros(shape, bool)
        data[tuple(slice(max(end.data, 0)) for end in ends)] = True
        return self.op(f"vector.create_mask {listed(ends)} : $", data, "i1")

    def output(self, value, poison=None):
        """Checks the value, but for the elements where `poison` is true."""
        if value.element == "i1" and self.for_stock:
            widen = f"arith.extui {value} : {value.type} to $"
            value = self.op(widen, value.data, "i8", value.is_vector)
        self.ignored[len(self.parameters)] = poison
        memory = self.memory(self.draw(value.shape, value.element), value.element)
        memory.data[...] = value.data
        place, in_bounds = self._whole(memory)
        if value.is_vector:
            types = f"{value.type}, {memory.type}"
            self.emit(f"vector.transfer_write {value}, {place} {in_bounds} : {types}")
        else:
            self.emit(f"memref.store {value}, {place} : {memory.type}")

    @property
    def source(self):
        lines = self.lines
        if self.threaded:
            lines = [
                "%one = arith.constant 1 : index",
                f"%threads = arith.constant {THREADS} : index",
                "gpu.launch blocks(%bx, %by, %bz) in (%gx = %one, %gy = %one, %gz = %one)",
                "    threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %one, %sz = %one) {",
                *lines,
                "gpu.terminator",
                "}",
            ]
        types = listed(result.type for result in self.results)
        returned = f"return {listed(self.results)} : {types}" if types else "return"
        head = f"func.func @main({listed(self.parameters)}) -> ({types}) {{"
        return "\n".join([*self.functions, head, *lines, returned, "}", ""])


@dataclass
class Case:
    programs: list[Program]
    """One for each thread, or a single tile program."""

    @classmethod
    def generate(cls, generator, seed, threaded=False, rounds=3, **options):
        seed = zlib.crc32(f"{generator.__name__} {seed}".encode())
        programs = [Program(seed, t, **options) for t in (range(THREADS) if threaded else [None])]
        for program in programs:
            for _ in range(rounds):
                generator(program)
        assert len({program.source for program in programs}) == 1
        return cls(programs)

    @property
    def first(self):
        return self.programs[0]

    def _gather(self, pick):
        parts = [pick(program) for program in self.programs]
        return np.stack(parts) if self.first.threaded else parts[0]

    @property
    def inputs(self):
        return [
            self._gather(lambda p, i=i: p.inputs[i]) if i in self.first.buffers else value
            for i, value in enumerate(self.first.inputs)
        ]

    def check(self, outputs):
        source = self.first.source
        for got, result in zip(outputs.results, self.first.results, strict=True):
            np.testing.assert_array_equal(got, result.data, f"{result}\n{source}")
        for i in self.first.buffers:
            wanted, got = self._gather(lambda p, i=i: p.buffers[i]), outputs.args[i]
            if self.first.ignored.get(i) is not None:
                got = np.where(self.first.ignored[i], wanted, got)
            np.testing.assert_array_equal(got, wanted, f"%arg{i}\n{source}")

    def run(self, device):
        options = ["--vscale", str(VSCALE)]
        self.check(harness.run(self.first.source, *self.inputs, device=device, flags=options))


def spread(generators, draws=2, large=()):
    """Parametrizes `draw` and `target` over generators and levels, taking the devices in turn."""
    plans = [
        (generator, level, seed, {})
        for generator in generators
        for level in ("tile", "thread")
        for seed in range(draws)
    ]
    for i, generator in enumerate(large):
        plans.append((generator, ("tile", "thread")[i % 2], "large", {"large": True, "rounds": 1}))
    parameters = []
    for i, (generator, level, seed, options) in enumerate(plans):
        # Debian's lavapipe can take a minute to compile the kernel of a large vector.
        devices = [d for d in harness.DEVICES if d != harness.DEBIAN or seed != "large"]
        device = devices[i % len(devices)]
        name = f"{generator.__name__}-{level}-{seed}-{device.name}"
        draw = {"generator": generator, "seed": seed, "threaded": level == "thread", **options}
        parameters.append(pytest.param(draw, device, id=name))
    return pytest.mark.parametrize(("draw", "target"), parameters)
