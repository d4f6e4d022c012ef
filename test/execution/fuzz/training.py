"""What a training step adds to a model: saved statistics, gradients and losses. Also windows."""

import math

from . import linalg, numbers
from .attention import mask, product, visible
from .exports import Export
from .layers import activation


class Training(Export):
    needs_float_controls = True

    def compose(self):
        self.choose(attention, attention, norm, norm, loss, search, windows, windows)(self)


def flipped(p, x):
    return p.transpose(x, (0, 1, 3, 2))


def attention(p):
    """Its logsumexp, and some of its gradients, which compute the scores again."""
    p.batch, heads = p.choose(1, 1, 2), p.choose(1, 2)
    p.queries, p.keys, depth = (
        *p.choose((16, 16), (19, 17), (33, 40), (19, 40), (70, 67)),
        p.choose(2, 4, 4, 8),
    )
    p.choose_types(p.queries, p.keys)
    q, k, v = (p.input((p.batch, heads, n, depth), p.narrow) for n in (p.queries, p.keys, p.keys))
    is_masked = p.chance(0.3)

    def scores():
        scaled = p.arith("mulf", product(p, q, flipped(p, k)), 0.5)
        return mask(p, scaled) if is_masked else scaled

    forward = scores()
    largest = p.maximum(forward)
    powers = p.unary("math.exp", p.arith("subf", forward, largest))
    total = p.reduce("addf", powers, 0.0)

    def attend():
        return product(p, p.to(p.arith("divf", powers, total), p.narrow), v)

    seen = attend() if p.chance() else None
    logarithms = p.arith("addf", p.unary("math.log", total), largest)
    seen = seen or (attend() if p.chance(0.8) else p.input(q.shape, "f32"))
    p.give(p.to(seen, p.narrow), *[logarithms] * p.chance(0.7), *[largest] * p.chance(0.1))
    if p.chance(0.3):
        return
    gradient = p.input(q.shape, p.narrow)
    again = forward if is_masked or p.chance(0.2) else scores()
    weights = p.unary("math.exp", p.arith("subf", again, logarithms))
    means = p.reduce("addf", p.arith("mulf", seen, gradient), 0.0)
    centered = p.arith("subf", product(p, gradient, flipped(p, v)), means)
    of_scores = p.arith("mulf", weights, centered)
    if p.chance(0.4):
        seen, zero = visible(p), p.splat(0, "f32")
        of_scores, weights = (p.where(seen, x, zero) for x in (of_scores, weights))
    of_scores = p.to(of_scores, p.narrow)
    gradients = [
        lambda: product(p, of_scores, k),
        lambda: product(p, flipped(p, of_scores), q),
        lambda: product(p, flipped(p, p.to(weights, p.narrow)), gradient),
    ]
    for each in p.random.sample(gradients, p.choose(1, 2, 3, 3)):
        p.give(p.to(each(), p.narrow))


def rows(p):
    shape = p.choose((1, 300), (2, 517), (3, 64), (19, 20), (33, 7), (70, 16))
    # Longer than any profile keeps in registers.
    shape = (p.choose(1, 2), 8300) if p.chance(0.06) else shape
    p.choose_types(*shape)
    return p.to(p.input(shape, p.narrow), "f32")


def norm(p):
    """It saves its statistics, and the gradients of its weight and bias read one array."""
    x = rows(p)
    mean = p.mean(x)
    centered = p.arith("subf", x, mean)
    variance = p.mean(p.arith("mulf", centered, centered))
    scale = p.unary("math.rsqrt", p.arith("addf", variance, 0.01))
    unit, weight = p.arith("mulf", centered, scale), p.weights(x.shape[1:], p.narrow)
    p.give(p.to(p.arith("mulf", unit, weight), p.narrow))
    p.give(*(each for each in (mean, variance, scale) if p.chance()))
    if p.chance(0.3):
        return
    gradient = p.to(p.input(x.shape, p.narrow), "f32")
    along = p.arith("mulf", gradient, unit)
    sums = [(along, "addf", 0.0), (gradient, "addf", 0.0), (gradient, "maximumf", -math.inf)]
    dim = p.choose(0, 0, 1)
    for terms, name, start in p.random.sample(sums, p.between(2, 3)):
        p.give(p.to(p.reduce(name, terms, start, dim), p.choose("f32", p.narrow)))
    if p.chance():
        rest = p.arith("subf", gradient, p.arith("mulf", unit, p.mean(along)))
        p.give(p.to(p.arith("mulf", p.arith("subf", rest, p.mean(gradient)), scale), p.narrow))


def loss(p):
    """Cross entropy against shares, and its gradient."""
    x = rows(p)
    shifted = p.arith("subf", x, p.maximum(x))
    logarithm = p.unary("math.log", p.reduce("addf", p.unary("math.exp", shifted), 0.0))
    logits, wanted = p.arith("subf", shifted, logarithm), p.input(x.shape, "f32")
    p.give(p.mean(p.arith("mulf", logits, wanted)), *[logarithm] * p.chance(0.3))
    if p.chance():
        p.give(p.to(p.arith("subf", p.unary("math.exp", logits), wanted), p.narrow))


def search(p):
    """An extreme and its first or last place, as two passes."""
    x = rows(p)
    best = p.reduce(*p.choose(("maximumf", x, -math.inf), ("minimumf", x, 9.0)))
    none, kind = p.choose((2**63 - 1, "minsi"), (-(2**63), "maxsi"))
    places = p.map(
        lambda is_best, at: numbers.select(p, is_best, at, p.scalar(none, "i64")),
        p.compare("oeq", x, best),
        p.iota(x.shape[1]),
    )
    p.give(p.reduce(kind, places, none), *[best] * p.chance())


def windows(p):
    """A depthwise convolution or a pooling, in either layout."""
    batch, channels = p.choose(1, 2, 3), p.choose(1, 3, 8, 17)
    taps, strides, gaps = (
        [p.choose(*choices) for _ in range(2)]
        for choices in ((1, 2, 3, 3, 5), (1, 1, 2, 3), (1, 1, 1, 2))
    )
    sides = p.choose(1, 4, 7, 18), p.choose(1, 5, 8, 35 if channels < 8 else 9)
    reach = [
        (n - 1) * stride + (k - 1) * gap + 1
        for n, stride, k, gap in zip(sides, strides, taps, gaps, strict=True)
    ]
    border = [min(k // 2, (n - 1) // 2) * p.chance(0.7) for k, n in zip(taps, reach, strict=True)]
    p.choose_types(batch, channels)
    is_last = p.chance()

    def placed(first, channel, pixel):
        return [*first, *pixel, channel] if is_last else [*first, channel, *pixel]

    inner = [n - 2 * pad for n, pad in zip(reach, border, strict=True)]
    x = p.input(placed([batch], channels, inner), p.narrow)
    x = p.arith("mulf", x, 0.5) if p.chance(0.2) else x
    pads = placed([0], 0, border)
    x = p.step(lambda p: p.pad(x, pads, pads)) if any(border) else x
    layout = "nhwc" if is_last else "nchw"
    if p.chance(0.7):
        name = f"depthwise_conv_2d_{layout}_{layout[1:]}"
        w, start, element = p.weights(placed([], channels, taps), p.narrow), 0.0, "f32"
    else:
        kind, start, element = p.choose(("max", -math.inf, p.narrow), ("sum", 0.0, "f32"))
        name, w = f"pooling_{layout}_{kind}", p.input(taps, p.narrow)
    pair = "vector<2xi64>"
    how = f"{{dilations = dense<{gaps}> : {pair}, strides = dense<{strides}> : {pair}}}"
    shape = placed([batch], channels, sides)
    y = p.step(lambda p: linalg.named(p, name, [x, w], p.full(shape, start, element), how))
    y = p.to(y, p.narrow)
    y = activation(p, y) if p.chance(0.3) else y
    p.give(p.transpose(y, (0, 2, 3, 1)) if p.chance(0.2) else y)
