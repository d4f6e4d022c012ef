"""Exact ops on awkward numbers: chains of casts, identities that hold only nearly, signed zeros,
and loops with narrow counters. The values are scalars, or the elements of tensors or vectors."""

import math

import numpy as np
from vector_programs import bits_of, is_float, listed

from . import carry, numbers
from .draft import Draft, literal

INTEGERS = "i1 i4 i8 i8 i16 i24 i32 i32 i64 index index".split()
FLOATS = ["f16", "bf16", "f32", "f32"]
PLAIN_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 255.0, 257.0, -129.0, 65504.0]
"""None is small enough for a few ops to make it denormal."""


def near_tie(draw, most_bits):
    """A number at or next to the middle between two floats of some type."""
    precision = draw.choice([8, 11, 24])
    top = draw.integers(min(precision, most_bits - 1), most_bits).item()
    tie = (1 << top) + (draw.choice([1, 3]).item() << max(top - precision.item(), 0))
    return (tie + draw.integers(-1, 2).item()) * draw.choice([1, 1, -1]).item()


def awkward(draw, element):
    if is_float(element):
        if draw.random() < 0.35:
            return float(near_tie(draw, 15 if element == "f16" else 40))
        return draw.choice(
            PLAIN_FLOATS + [math.inf, -math.inf, math.nan] * (draw.random() < 0.3)
        ).item()
    half = 1 << (bits_of(element) - 1)
    edge = (1 << draw.integers(0, bits_of(element)).item()) + draw.integers(-1, 2).item()
    number = [edge, -edge, draw.integers(-3, 4).item(), *[near_tie(draw, bits_of(element))] * 2][
        draw.integers(5)
    ]
    return (number + half) % (2 * half) - half + (element == "i1")


class Scalars(carry.Carrier, Draft):
    calls = 4
    needs_float_controls = True

    def __init__(self, seed, lanes, cuts=frozenset()):
        super().__init__(seed, cuts)
        self.kind, self.dynamic = (
            self.choose("scalar", "scalar", "scalar", "tensor", "vector"),
            set(),
        )
        self.common_shape = () if self.kind == "scalar" else (self.choose(5, 16, 19),)
        self.floats = FLOATS + ["f64"] * self.chance(0.15)
        self.step(source)
        self.write(self.menu(), self.between(2, 6))
        self.finish()

    def menu(self):
        steps = {source: 2, casts: 8, identity: 5, binary: 3, sign_of_zero: 2}
        if self.kind == "scalar" and self.depth < 2:
            steps |= {narrow_loop: 4} | carry.steps(self)
        if self.kind == "scalar" and self.depth == 0:
            steps |= {generate: 2, sum_of_zeros: 0.7, long_sum: 0.3}
        return steps

    def element(self):
        return self.choose(*INTEGERS, *self.floats, *self.floats)

    def draw(self, name, shape, element, bound=0, call=0):
        draw = self.numbers_for(name, call)
        return np.reshape([awkward(draw, element) for _ in range(math.prod(shape))], shape)

    def special(self, x):
        """A constant like `x`."""
        value = self.like(x)
        if is_float(x.element):
            number = self.choose(*PLAIN_FLOATS[:4] * 3, *PLAIN_FLOATS[:-1])
        else:
            number = self.draw(value.name, (), x.element)
        text = literal(number, x.element)
        return self.op(f"arith.constant {text if x.kind == 'scalar' else f'dense<{text}>'} : $", x)


def source(p):
    value = p.value(p.kind, p.common_shape, p.element())
    if p.chance(0.2):
        p.embed(value, p.draw(value.name, value.shape, value.element))
    else:
        p.provide(value)
    return value


def cast(p, x, element):
    """One op where one will do. A float too large for its integer gives poison, which is fine."""
    pair, signed = {x.element, element}, p.chance()
    if len(pair) == 1:
        return x
    if "index" in pair and any(map(is_float, pair)):
        return cast(p, cast(p, x, p.choose("i32", "i64")), element)
    if pair == {"f16", "bf16"}:
        return cast(p, cast(p, x, "f32"), element)
    widens = bits_of(element) > bits_of(x.element)
    if "index" in pair:
        name = "index_cast" if signed else "index_castui"
    elif is_float(x.element):
        name = (
            ("extf" if widens else "truncf")
            if is_float(element)
            else ("fptosi" if signed else "fptoui")
        )
    elif is_float(element):
        name = "sitofp" if signed else "uitofp"
    else:
        name = ("extsi" if signed else "extui") if widens else "trunci"
    return numbers.convert(p, name, x, element)


def casts(p):
    x = first = p.any_value()
    for _ in range(p.between(1, 3)):
        to_float = p.chance(0.8 if is_float(x.element) else 0.3)
        x = cast(p, x, p.choose(*(p.floats if to_float else INTEGERS)))
    return cast(p, x, first.element) if p.chance(0.4) else x


def identity(p):
    """An op with a constant, and then often the op that seems to undo it."""
    x = p.any_value()
    c, bits = p.special(x), bits_of(x.element)
    if is_float(x.element):
        there, back = p.choose(
            ("addf", "subf"), ("subf", "addf"), ("mulf", "mulf"), ("maximumf", "minimumf")
        )
    elif bits > 2 and p.chance(0.4):
        c = p.constant(p.between(1, min(bits - 1, 7)), x)
        there, back = p.choose(
            *[("shli", name) for name in ("shrsi", "shrui")],
            *[("muli", name) for name in ("divsi", "divui", "floordivsi", "ceildivsi", "remsi")],
            *[(name, "muli") for name in ("divsi", "divui", "remui", "ceildivui")],
        )
        return numbers.binary(p, back, numbers.binary(p, there, x, c), c)
    else:
        there, back = p.choose(
            ("addi", "subi"),
            ("subi", "addi"),
            ("muli", "addi"),
            ("andi", "ori"),
            ("minsi", "maxui"),
        )
    y = numbers.binary(p, there, *p.choose((x, c), (x, c), (c, x)))
    return numbers.binary(p, back, y, p.choose(c, c, x, p.special(x))) if p.chance() else y


def binary(p):
    x = p.any_value()
    y = p.choose(x, p.special(x), cast(p, p.any_value(), x.element), p.any_like(x))
    if p.chance(0.35):
        orders = (
            "oeq olt oge one ule ugt une uno"
            if is_float(x.element)
            else "eq ne slt sle sgt ult ule ugt"
        )
        name = "cmpf" if is_float(x.element) else "cmpi"
        holds = p.op(
            f"arith.{name} {p.choose(*orders.split())}, {x}, {y} : {x.type}", x, element="i1"
        )
        return numbers.select(p, holds, *p.choose((x, y), (y, x))) if p.chance(0.6) else holds
    if not is_float(x.element):
        return numbers.binary(p, p.choose(*numbers.INTEGER), x, y)
    if p.chance(0.25):
        return p.op(f"{p.choose('arith.negf', 'math.absf', 'math.trunc', 'math.ceil')} {x} : $", x)
    return numbers.binary(p, p.choose("addf", "subf", "mulf", "maximumf", "minimumf"), x, y)


def is_negative_zero(p, x):
    """Only the reciprocal tells the zeros apart."""
    reciprocal = numbers.binary(p, "divf", p.constant(1, x), x)
    zero = p.constant(0, x)
    is_zero, is_below = (
        p.op(f"arith.cmpf {order}, {y}, {zero} : {x.type}", x, element="i1")
        for order, y in (("oeq", x), ("olt", reciprocal))
    )
    return numbers.binary(p, "andi", is_zero, is_below)


def sign_of_zero(p):
    x = p.any_value()
    return is_negative_zero(p, x if is_float(x.element) else cast(p, x, "f32"))


def narrow_loop(p):
    """Up to 40 trips anywhere in the counter's range. The result depends on each counter."""
    element, unsigned = p.choose("i4", "i8", "i8", "i16", "i32", "i64"), p.chance(0.4)
    span = 1 << bits_of(element)
    least = 0 if unsigned else -span // 2
    low, high = sorted(
        least + p.choose(0, span - 1, *[p.between(0, span - 1)] * 4) for _ in range(2)
    )
    step = min(max((high - low) // p.choose(1, 2, 3, 7, 40), 1) + p.between(0, 2), span // 2 - 1)
    if p.chance(0.1):
        low, high = high, low
    stated = [(n + span // 2) % span - span // 2 for n in (low, high, step)]
    start, end, stride = (p.choose(p.number, p.number, p.hidden)(n, element) for n in stated)
    first = [p.number(0, "i32"), p.any_value()]
    inner, results, counter = carry.copies(p, first), carry.copies(p, first), p.like(start)
    head = f"scf.for {'unsigned' * unsigned} {counter} = {start} to {end} step {stride}"
    head += f" iter_args({carry.assigned(inner, first)}) -> (i32, {first[1].type}) : {element}"
    with p.region(f"{listed(results)} = {head} {{", inner[1], counter):
        total = numbers.binary(p, "muli", inner[0], p.number(3, "i32"))
        total = numbers.binary(p, "addi", total, cast(p, counter, "i32"))
        total = numbers.binary(p, "addi", total, p.number(1, "i32"))
        [other] = carry.after_steps(p, first[1:], 1)
        p.emit(f"scf.yield {total}, {other} : i32, {other.type}")
    return results


def generate(p):
    """Steps on a position, for more positions than a byte can count."""
    size, at = p.choose(7, 130, 300), p.value("scalar", (), "index")
    outside, p.lines = p.lines, []
    with p.region("", at, tail=""):
        p.pool = [at] if p.chance(0.7) else p.pool
        p.write(p.menu(), p.between(1, 3))
        last = p.pool[-1]
    inside, p.lines = p.lines, outside
    lines = [
        "tensor.generate {",
        f"^bb0({at}: index):",
        *inside,
        f"tensor.yield {last} : {last.type}",
    ]
    return p.op("\n".join([*lines, "} : $"]), last, kind="tensor", shape=(size,))


def of_pattern(p, shape, element, choices):
    value = p.value("tensor", shape, element)
    return p.declare(value, lambda call: p.numbers_for(value.name, call).choice(choices, shape))


def product(p, a, b, c):
    return p.op(f"linalg.matmul ins({a}, {b} : {a.type}, {b.type}) outs({c} : $) -> $", c)


def row_sums(p, a, start):
    text = f"linalg.reduce {{ arith.addf }} ins({a} : {a.type}) outs({start} : $) dimensions = [1]"
    return p.op(text, start)


def sum_of_zeros(p):
    """In any order, a sum is -0 just if its start and all its terms are."""
    element, (m, k, n) = p.choose(*FLOATS), (p.choose(1, 3, 17, 33, most) for most in (40, 70, 130))
    a = of_pattern(p, (m, k), element, p.choose([-0.0], [-0.0] * 4 * k + [0.0]))
    if p.chance():
        return is_negative_zero(p, row_sums(p, a, of_pattern(p, (m,), element, [-0.0, -0.0, 0.0])))
    b, c = of_pattern(p, (k, n), element, [1.0, 2.0]), of_pattern(p, (m, n), element, [-0.0, 0.0])
    return is_negative_zero(p, product(p, a, b, c))


def long_sum(p):
    """It is exact in `f32`, and so rounds once to one answer, but a narrow total would stall."""
    element, rows, k = p.choose("f16", "bf16"), p.between(1, 3), p.choose(700, 3001)
    a = of_pattern(p, (rows, k), element, [1.0, 1.0, 3.0])
    if p.chance():
        return row_sums(p, a, of_pattern(p, (rows,), element, [0.0, 1.0]))
    b, c = of_pattern(p, (k, 2), element, [1.0]), of_pattern(p, (rows, 2), element, [0.0, 1.0])
    return product(p, a, b, c)
