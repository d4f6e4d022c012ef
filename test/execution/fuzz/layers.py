"""A few layers of a model: lookups, norms, products and their siblings, and convolutions."""

import math

from vector_programs import listed

from . import linalg, numbers
from .exports import Export


class Layers(Export):
    def compose(self):
        if self.chance(0.25):
            return self.give(convolutions(self))
        rows, width = self.choose(1, 1, 2, 3, 16, 19, 33), self.choose(4, 8, 16, 16, 20, 32)
        self.choose_types(rows)
        x = (
            lookup(self, rows, width)
            if self.chance(0.25)
            else self.input((rows, width), self.narrow)
        )
        for _ in range(self.choose(1, 1, 2)):
            x = self.choose(block, block, gated, siblings, triangle)(self, x)
        return self.give(x)


def checked(p, holds):
    p.emit(f'cf.assert {holds}, "out of range"')


def lookup(p, rows, width):
    """An embedding: rows of a table, at indices from data that the body asserts or wraps."""
    count, wraps = p.choose(3, 11), p.chance(0.3)
    table, ids = (
        p.weights((count, width), p.narrow),
        p.value("tensor", (rows,), p.choose("i64", "i32")),
    )
    p.declare(ids, lambda call: p.numbers_for(ids.name, call).integers(-count * wraps, count, rows))

    def body(id):
        if wraps:
            below = p.op(f"arith.cmpi slt, {id}, {p.constant(0, id)} : {id.type}", id, element="i1")
            id = numbers.select(p, below, numbers.binary(p, "addi", id, p.constant(count, id)), id)
        row = numbers.convert(p, "index_cast", id, "index")
        if p.chance(0.7):
            checked(p, p.scalar_op(f"arith.cmpi slt, {row}, {p.number(count)} : index", "i1"))
            checked(p, p.scalar_op(f"arith.cmpi sge, {id}, {p.constant(0, id)} : {id.type}", "i1"))
        at = listed([row, p.scalar_op("linalg.index 1 : index")])
        return [
            p.op(f"tensor.extract {table}[{at}] : {table.type}", table, kind="scalar", shape=())
        ]

    return p.step(lambda p: linalg.generic(p, 2, [(ids, [0])], [((rows, width), [0, 1])], body)[0])


def norm(p, x):
    """Layer norm or RMS norm."""
    wide, scale = p.to(x, "f32"), p.weights(x.shape[-1:], x.element)
    if p.chance():
        squares = p.map(lambda a: p.op(f"math.fpowi {a}, {p.number(2, 'i64')} : $, i64", a), wide)
        unit = p.arith("mulf", wide, p.unary("math.rsqrt", p.arith("addf", p.mean(squares), 1e-5)))
        return p.arith("mulf", p.to(unit, x.element), scale)
    summed = p.to(wide, p.choose("f32", "f32", "f64"))
    deviations = p.arith("subf", summed, p.mean(summed))
    variance = p.to(p.mean(p.arith("mulf", deviations, deviations)), "f32")
    centered = deviations if summed == wide and p.chance() else p.arith("subf", wide, p.mean(wide))
    unit = p.arith("mulf", centered, p.unary("math.rsqrt", p.arith("addf", variance, 1e-5)))
    shifted = p.arith("addf", p.arith("mulf", unit, scale), p.weights(x.shape[-1:], x.element))
    return p.to(shifted, x.element)


def linear(p, x, width, widened=None):
    """`widened` is `x` in `f32`, which siblings share."""
    shape = (width, x.shape[-1])
    if p.chance(0.2):
        scales = p.arith("divf", p.weights((width, 1), x.element), 128.0)
        w = p.arith("mulf", p.to(p.weights(shape, "i8"), x.element), scales)
    else:
        w = p.weights(shape, x.element)
    w = p.transpose(w, (1, 0))
    a, w = (widened or p.to(x, "f32"), p.to(w, "f32")) if widened or p.chance() else (x, w)
    scaled = p.choose(None, None, None, "input", "result")
    y = p.matmul(p.arith("mulf", a, 0.3) if scaled == "input" else a, w)
    y = p.arith("mulf", y, 0.3) if scaled == "result" else y
    if p.chance():
        y = p.arith("addf", y, p.to(p.weights((width,), x.element), "f32"))
    return p.to(y, x.element)


def quantized(p, x, width):
    """A product of bytes, scaled afterwards."""
    a = p.map(
        lambda a: numbers.convert(p, "fptosi", p.op(f"math.ceil {a} : $", a), "i8"),
        p.input(x.shape, "f32"),
    )
    w = p.transpose(p.weights((width, x.shape[-1]), "i8"), (1, 0))
    a, w = (p.to(a, "i32"), p.to(w, "i32")) if p.chance() else (a, w)
    return p.to(p.arith("mulf", p.to(p.matmul(a, w), "f32"), 1 / 256), x.element)


def activation(p, x):
    def gelu(a):
        scaled = numbers.binary(p, "divf", a, p.scalar(math.sqrt(2), a.element))
        total = numbers.binary(
            p, "addf", p.op(f"math.erf {scaled} : $", a), p.scalar(1.0, a.element)
        )
        return numbers.binary(
            p, "mulf", a, numbers.binary(p, "mulf", total, p.scalar(0.5, a.element))
        )

    def silu(a):
        power = p.op(f"math.exp {p.op(f'arith.negf {a} : $', a)} : $", a)
        return numbers.binary(
            p, "divf", a, numbers.binary(p, "addf", power, p.scalar(1.0, a.element))
        )

    def relu(a):
        zero = p.scalar(0.0, a.element)
        return numbers.select(
            p, p.op(f"arith.cmpf ugt, {a}, {zero} : {a.type}", a, element="i1"), a, zero
        )

    return p.to(p.map(p.choose(gelu, silu, relu), p.to(x, p.choose("f32", x.element))), x.element)


def block(p, x):
    y = norm(p, x) if p.chance(0.6) else x
    if p.chance(0.4):
        y = activation(p, linear(p, y, p.choose(8, 16, 24)))
    y = (quantized if p.chance(0.1) else linear)(p, y, x.shape[-1])
    return p.arith("addf", x, y) if p.chance(0.7) else y


def branches(p, x, widths):
    y = norm(p, x) if p.chance() else x
    widened = p.to(y, "f32") if p.chance() else None
    return [linear(p, y, width, widened) for width in widths]


def gated(p, x):
    gate, up = branches(p, x, [p.choose(8, 16, 21)] * 2)
    return p.arith("mulf", activation(p, gate), up)


def siblings(p, x):
    first, *others = branches(p, x, [p.choose(4, 16, 16, 17) for _ in range(p.between(2, 3))])
    p.give(*others)
    return first


def triangle(p, x):
    """A mask from positions, as `torch.tril` has."""
    rows, columns = x.shape
    ahead = p.arith("subi", p.iota(columns), p.split(p.iota(rows), 0, (rows, 1)))
    if p.chance():
        return p.arith("addf", x, p.to(ahead, x.element))
    return p.where(p.compare("sle", ahead, p.between(-1, 2)), x, p.splat(0, x.element))


def batch_norm(p, x):
    """Its statistics are vectors, and the scale is computed from them on each call."""
    channels = x.shape[1]
    mean, scale, shift = (p.weights((channels,), x.element) for _ in range(3))
    spread = p.numbers_for(f"variance {p.steps}", 0).integers(4, 33, channels) / 16
    variance = p.weights((channels,), x.element, lambda call: spread)

    def reciprocal(a):
        if p.chance():
            nonzero = f"arith.cmpf one, {a}, {p.scalar(0.0, a.element)} : {a.type}"
            checked(p, p.scalar_op(nonzero, "i1"))
        return numbers.binary(p, "divf", p.scalar(1.0, a.element), a)

    inverse = p.map(reciprocal, p.unary("math.sqrt", p.arith("addf", variance, 1e-5)))
    for name, vector in (("subf", mean), ("mulf", inverse), ("mulf", scale), ("addf", shift)):
        x = p.arith(name, x, p.split(p.split(vector, 0, (channels, 1)), 1, (1, 1)))
    return x


def convolutions(p):
    batch, channels, height, width = (
        p.choose(1, 1, 2),
        p.choose(3, 4, 8),
        p.choose(3, 5, 6),
        p.choose(4, 7),
    )
    p.choose_types(batch)
    x = p.input((batch, channels, height, width), p.narrow)
    for _ in range(p.choose(1, 1, 2)):
        y = batch_norm(p, convolution(p, x))
        y = p.arith("addf", y, x) if y.shape == x.shape else y
        x = activation(p, y) if p.chance() else y
    return x


def convolution(p, x):
    taps, stride, filters = p.choose(1, 3, 3), p.choose(1, 1, 2), p.choose(x.shape[1], 5, 16)
    border = [0, 0, taps // 2, taps // 2]
    padded = p.step(lambda p: p.pad(x, border, border)) if taps > 1 else x
    shape = (x.shape[0], filters, *((n - 1) // stride + 1 for n in x.shape[2:]))
    w = p.weights((filters, x.shape[1], taps, taps), x.element)
    how = f"{{dilations = dense<1> : vector<2xi64>, strides = dense<{stride}> : vector<2xi64>}}"
    y = p.step(
        lambda p: linalg.named(p, "conv_2d_nchw_fchw", [padded, w], p.full(shape, 0.0, "f32"), how)
    )
    return p.to(y, x.element)
