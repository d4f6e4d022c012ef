"""Whole-array ops in the spelling that torch-mlir gives them, for programs shaped like models."""

import math

import numpy as np
from vector_programs import bits_of, is_float, listed

from . import linalg, numbers
from .arrays import Arrays, grouped

MINUS_INFINITY = {
    "f16": "0xFC00",
    "bf16": "0xFF80",
    "f32": "0xFF800000",
    "f64": "0xFFF0000000000000",
}


class Export(Arrays):
    """Results are inexact, and get the tolerances of `--check`. Each op here is a step."""

    def choose_types(self, *dynamic):
        """Some of these sizes become dynamic. A size of 1 never is, since it broadcasts."""
        self.narrow = self.choose("f32", "f16", "f16", "bf16")
        self.dynamic = (
            {n for n in dynamic if n > 1 and self.chance(0.7)} if self.chance(0.3) else set()
        )

    def finish(self):
        super().finish(lambda p, value: None)

    def give(self, *values):
        for value in values:
            self.step(lambda p, value=value: p.results.append(value))

    def tolerances(self):
        return {}

    def draw(self, name, shape, element, bound=0, call=0):
        draw = self.numbers_for(name, call)
        if is_float(element):
            return draw.integers(-16, 17, shape) / 16
        return draw.integers(0, 2, shape) if element == "i1" else draw.integers(-127, 128, shape)

    def weights(self, shape, element, data=None):
        """An argument, or a constant if it is small."""
        value = self.value("tensor", shape, element)
        data = data or (lambda call: self.draw(value.name, shape, element, call=call))
        if math.prod(shape) <= 64 and self.chance(0.4):
            self.embed(value, data(0))
            return value
        return self.declare(value, data)

    def scalar(self, number, element):
        """A Python number arrives as an `f64`, and is rounded where it is used."""
        if number == -math.inf:
            return self.scalar_op(f"arith.constant {MINUS_INFINITY[element]} : $", element)
        if not is_float(element):
            return self.number(number, element)
        if element == "f64" or np.float16(number) == number or self.chance():
            return self.scalar_op(f"arith.constant {number:.17e} : $", element)
        return numbers.convert(self, "truncf", self.scalar(number, "f64"), element)

    def map(self, function, *operands):
        """Operands broadcast as in numpy."""
        shape = np.broadcast_shapes(*(x.shape for x in operands))
        rank = len(shape)

        def indices(x):
            dims = range(rank - x.rank, rank)
            return [d if n == shape[d] else "0" for d, n in zip(dims, x.shape, strict=True)]

        inputs, outs = [(x, indices(x)) for x in operands], [(shape, list(range(rank)))]
        return self.step(
            lambda p: linalg.generic(p, rank, inputs, outs, lambda *xs: [function(*xs)])[0]
        )

    def arith(self, name, x, y):
        """`y` may be a number. A narrower `y` is widened in the body."""
        if isinstance(y, float | int):
            return self.map(lambda a: numbers.binary(self, name, a, self.scalar(y, a.element)), x)
        return self.map(
            lambda a, b: numbers.binary(self, name, a, self.converted(b, a.element)), x, y
        )

    def unary(self, name, x):
        return self.map(lambda a: self.op(f"{name} {a} : $", a), x)

    def compare(self, predicate, x, y):
        def holds(a, b=None):
            name = "cmpf" if is_float(a.element) else "cmpi"
            b = b or self.scalar(y, a.element)
            return self.op(f"arith.{name} {predicate}, {a}, {b} : {a.type}", a, element="i1")

        return self.map(holds, x, *[y] * (not isinstance(y, float | int)))

    def where(self, condition, x, y):
        return self.map(lambda c, a, b: numbers.select(self, c, a, b), condition, x, y)

    def splat(self, number, element, shape=()):
        text = MINUS_INFINITY[element] if number == -math.inf else f"{number:.9e}"
        model = self.value("tensor", shape, element)
        return self.inferred(f"arith.constant dense<{text}> : $", model, shape, shape)

    def converted(self, a, element):
        if a.element == element:
            return a
        widens = bits_of(element) > bits_of(a.element)
        if not is_float(a.element):
            return numbers.convert(self, "sitofp" if is_float(element) else "extsi", a, element)
        return numbers.convert(self, "extf" if widens else "truncf", a, element)

    def to(self, x, element):
        return x if x.element == element else self.map(lambda a: self.converted(a, element), x)

    def full(self, shape, number, element):
        return linalg.named(
            self, "fill", [self.scalar(number, element)], linalg.empty(self, shape, element)
        )

    def iota(self, size):
        def body():
            return [
                numbers.convert(self, "index_cast", self.scalar_op("linalg.index 0 : index"), "i64")
            ]

        return self.step(lambda p: linalg.generic(p, 1, [], [((size,), [0])], body)[0])

    def reduce(self, name, x, start, dim=-1):
        """The reduced dimension stays, with a size of 1."""
        dims, dim = list(range(x.rank)), dim % x.rank
        shape = [1 if d == dim else n for d, n in enumerate(x.shape)]

        def emit(p):
            outs = [(p.full(shape, start, x.element), ["0" if d == dim else d for d in dims])]
            return linalg.generic(
                p, x.rank, [(x, dims)], outs, lambda a, b: [numbers.binary(p, name, a, b)], [dim]
            )[0]

        return self.step(emit)

    def maximum(self, x):
        """Of each row. `torch.max` also finds the place, which nobody reads."""
        if self.chance():
            return self.reduce("maximumf", x, -math.inf)
        dims = list(range(x.rank))

        def body(a, best, place):
            here = numbers.convert(
                self, "index_cast", self.scalar_op(f"linalg.index {dims[-1]} : index"), "i64"
            )
            wins = self.op(f"arith.cmpf ogt, {a}, {best} : {a.type}", a, element="i1")
            return [
                numbers.binary(self, "maximumf", a, best),
                numbers.select(self, wins, here, place),
            ]

        def emit(p):
            starts = [p.full(x.shape[:-1], -math.inf, x.element), p.full(x.shape[:-1], 0, "i64")]
            outs = [(start, dims[:-1]) for start in starts]
            return linalg.generic(p, x.rank, [(x, dims)], outs, body, dims[-1:])[0]

        return self.split(self.step(emit), x.rank - 2, (x.shape[-2], 1))

    def mean(self, x):
        return self.arith("divf", self.reduce("addf", x, 0.0), float(x.shape[-1]))

    def transpose(self, x, order):
        shape, after = [x.shape[d] for d in order], f"permutation = {list(order)}"
        return self.step(
            lambda p: linalg.named(
                p, "transpose", [x], linalg.empty(p, shape, x.element), after=after
            )
        )

    def merge(self, x, dim):
        """Joins dimension `dim` and the next."""
        known, merged = self.known(x.shape), x.shape[dim] * x.shape[dim + 1]
        shape = [*x.shape[:dim], merged, *x.shape[dim + 2 :]]
        sizes = [*known[:dim], known[dim] and known[dim + 1] and merged, *known[dim + 2 :]]
        text = f"tensor.collapse_shape {x} {grouped(x.rank - 1, dim)} : {x.type} into $"
        return self.step(lambda p: p.inferred(text, x, shape, sizes))

    def split(self, x, dim, parts):
        known, shape = self.known(x.shape), [*x.shape[:dim], *parts, *x.shape[dim + 1 :]]
        # Just the larger part of a dynamic size is dynamic.
        larger = parts.index(max(parts))
        inner = [n if known[dim] or i != larger else None for i, n in enumerate(parts)]
        sizes = [*known[:dim], *inner, *known[dim + 1 :]]

        def emit(p):
            given = listed(size or p.size_value(n) for size, n in zip(sizes, shape, strict=True))
            text = f"tensor.expand_shape {x} {grouped(x.rank, dim)} output_shape [{given}]"
            return p.inferred(f"{text} : {x.type} into $", x, shape, sizes)

        return self.step(emit)

    def matmul(self, a, b):
        """Sums in 32 bits."""
        name, shape = "matmul" if a.rank == 2 else "batch_matmul", (*a.shape[:-1], b.shape[-1])
        start = (0.0, "f32") if is_float(a.element) else (0, "i32")
        return self.step(lambda p: linalg.named(p, name, [a, b], p.full(shape, *start)))
