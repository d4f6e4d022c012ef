"""Attention as models write it, and programs that only look like it."""

import math

from . import linalg
from .exports import Export

NEAR_MISSES = "start no_maximum other_axis other_sum scores_too probabilities_too dropout".split()


class Attention(Export):
    needs_float_controls = True

    def compose(self):
        self.batch, self.groups, self.repeats = (
            self.choose(1, 1, 2),
            self.choose(1, 1, 2),
            self.choose(1, 1, 1, 2),
        )
        self.keys = self.choose(1, 3, 7, 16, 19, 33, 70, 70, 300)
        self.queries = self.choose(1, 1, 2, 5, 16, min(self.keys, 19), min(self.keys, 19))
        depth = self.choose(3, 4, 8, 16)
        self.choose_types(self.queries, self.keys)
        self.miss = self.choose(*NEAR_MISSES) if self.chance(0.25) else None
        self.widens_first = self.chance(0.6)

        q = heads(self, self.groups * self.repeats, self.queries, depth)
        k = heads(self, self.groups, self.keys, depth)
        v = heads(self, self.groups, self.keys, self.choose(depth, depth, 5))
        scale, changes = depth**-0.5, [bias] * self.chance(0.3) + [cap] * self.chance(0.2)
        changes += [mask] * self.choose(0, 1, 1, 1, 2)
        if (where := self.choose("scores", "scores", "query", "both", "nowhere")) == "scores":
            changes.append(
                lambda p, s: p.arith(*p.choose(("mulf", s, scale), ("divf", s, 1 / scale)))
            )
        elif where != "nowhere":
            q = self.arith("mulf", q, scale if where == "query" else math.sqrt(scale))
        k = self.transpose(k, (0, 1, 3, 2))
        if where == "both":
            k = self.arith("mulf", k, math.sqrt(scale))
        scores = product(self, q, k)
        if not self.widens_first and self.chance():
            scores = self.to(scores, self.narrow)
        for change in self.random.sample(changes, len(changes)):
            scores = change(self, scores)
        result = self.to(attend(self, self.to(scores, "f32"), v), self.narrow)
        if self.chance(0.3):
            result = self.merge(self.transpose(result, (0, 2, 1, 3)), 2)
        self.give(result)


def heads(p, count, length, depth):
    """`[batch, head, position, depth]`, given so or split off a row, and repeated for a group."""
    if p.chance(0.6):
        x = p.input((p.batch, count, length, depth), p.narrow)
    else:
        rows = p.input((p.batch, length, count * depth), p.narrow)
        x = p.transpose(p.split(rows, 2, (count, depth)), (0, 2, 1, 3))
    x = p.to(x, "f32") if p.widens_first else x
    if count == p.groups * p.repeats:
        return x
    outs = [((p.batch, count, p.repeats, length, depth), list(range(5)))]
    return p.merge(
        p.step(lambda p: linalg.generic(p, 5, [(x, [0, 1, 3, 4])], outs, lambda a: [a])[0]), 1
    )


def product(p, a, b):
    return p.split(p.matmul(p.merge(a, 0), p.merge(b, 0)), 0, a.shape[:2])


def bias(p, scores):
    shape = [n if p.chance(0.7) else 1 for n in scores.shape][p.choose(0, 0, 2) :]
    return p.arith("addf", scores, p.input(shape, scores.element))


def cap(p, scores):
    limit = p.choose(2.0, 30.0)
    return p.arith("mulf", p.unary("math.tanh", p.arith("divf", scores, limit)), limit)


def visible(p):
    """Which keys each query sees. Some rows may see none."""
    kind = p.choose("causal", "causal", "window", "padding", "data")
    if kind == "data":
        value = p.value("tensor", (p.batch, 1, p.queries, p.keys), "i1")

        def data(call):
            draw = p.numbers_for(value.name, call)
            return (draw.random(value.shape) < 0.7) * draw.integers(0, 4, (p.queries, 1)).clip(0, 1)

        return p.declare(value, data)
    columns = p.split(p.iota(p.keys), 0, (1, p.keys))
    if kind == "padding":
        lengths = p.value("tensor", (p.batch, 1, 1, 1), "i64")
        p.declare(
            lengths,
            lambda call: p.numbers_for(lengths.name, call).integers(0, p.keys + 1, lengths.shape),
        )
        return p.compare("slt", columns, lengths)
    ahead = p.arith("subi", columns, p.split(p.iota(p.queries), 0, (p.queries, 1)))
    offset = p.choose(0, 0, p.keys - p.queries, -1)
    seen = p.compare("sle", ahead, offset)
    if kind == "window":
        seen = p.arith("andi", seen, p.compare("sgt", ahead, offset - p.choose(1, 4, 17)))
    return seen


def mask(p, scores):
    seen = visible(p)
    hidden = p.splat(p.choose(-math.inf, -math.inf, -10000.0, -65504.0), scores.element)
    if p.chance():
        return p.where(seen, scores, hidden)
    return p.arith("addf", scores, p.where(seen, p.splat(0, scores.element), hidden))


def normalized(p, x, total):
    if p.chance(0.7):
        return p.arith("divf", x, total)
    return p.arith("mulf", x, p.arith("divf", p.splat(1, "f32"), total))


def guarded(p, x, scores, total):
    """Zero for a row that sees no key."""
    if total and p.chance():
        return p.where(p.compare("ogt", total, 0.0), x, p.splat(0, "f32"))
    is_hidden = p.compare("oeq", p.to(scores, p.choose("f32", "f64")), -math.inf)
    return p.where(p.reduce("andi", is_hidden, 1), p.splat(0, "f32", p.choose((), x.shape)), x)


def attend(p, scores, v):
    has_guard, total = p.chance(0.4), None
    divides_last = p.chance(0.25) and p.miss != "other_axis"
    if not p.miss and not divides_last and p.chance(0.2):
        start = linalg.empty(p, scores.shape, "f32")
        weights = p.step(lambda p: linalg.named(p, "softmax", [scores], start, "dimension(3)"))
    else:
        shifted = scores if p.miss == "no_maximum" else p.arith("subf", scores, p.maximum(scores))
        weights = p.unary("math.exp", shifted)
        terms = p.arith("mulf", weights, weights) if p.miss == "other_sum" else weights
        start = p.choose(1e-6, 1.0) if p.miss == "start" else 0.0
        total = p.reduce("addf", terms, start, 2 if p.miss == "other_axis" else 3)
        weights = weights if divides_last else normalized(p, weights, total)
    if has_guard and not divides_last:
        weights = guarded(p, weights, scores, total)
    if p.miss == "dropout":
        weights = p.arith("mulf", weights, p.input(weights.shape, "f32"))
    p.give(*[scores] * (p.miss == "scores_too"), *[weights] * (p.miss == "probabilities_too"))
    result = product(p, p.to(weights, v.element), v)
    if not divides_last:
        return result
    result = normalized(p, result, total)
    return guarded(p, result, scores, total) if has_guard else result
