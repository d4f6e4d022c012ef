"""Contractions, reductions and scans of every kind, against numpy.

Floats are small integers whose sums and products are exact in any order.
"""

import math

import numpy as np
from vector_programs import Case, Value, affine_map, bits_of, is_float, listed, spread, wrap

INTEGER_KINDS = {
    "add": np.add,
    "mul": np.multiply,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "minui": np.minimum,
    "maxui": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
FLOAT_KINDS = {
    "add": np.add,
    "mul": np.multiply,
    "minimumf": np.minimum,
    "maximumf": np.maximum,
    "minnumf": np.fmin,
    "maxnumf": np.fmax,
}
WIDER = {"i4": "i16", "i8": "i32", "i16": "i32", "i32": "i64", "f16": "f32", "bf16": "f32"}


class Kind:
    """A combining kind on one element type."""

    def __init__(self, p, element):
        kinds = FLOAT_KINDS if is_float(element) else INTEGER_KINDS
        self.name = "add" if p.chance(0.3) else p.random.choice(list(kinds))
        self.p, self.element, self.function = p, element, kinds[self.name]

    def __str__(self):
        return f"<{self.name}>"

    def operand(self, shape, element=None, is_vector=True):
        p, element = self.p, element or self.element
        data = p.draw(shape, element, limit=9 if is_float(element) else 100)
        if is_float(element) and self.name in ("add", "mul"):
            # Few non-zero terms keep a bf16 sum exact.
            density = 1 if self.name == "mul" else min(1, 100 / math.prod(shape))
            data = p.numbers.choice([-1, 1], shape) * (p.numbers.random(shape) < density)
        elif self.name == "mul":
            data = wrap(data.astype(np.int64) | 1, element)
        return p.load(data, element, is_vector)

    def lift(self, data):
        """Numbers that order as this kind reads them."""
        if is_float(self.element):
            return np.asarray(data, np.float64)
        spare = 64 - bits_of(self.element)
        top = np.asarray(data).astype(np.int64) << spare
        if self.name.endswith("ui"):
            return top.astype(np.uint64) >> np.uint64(spare)
        return top >> spare

    def fold(self, initial, terms, enabled):
        """Combines the leading axis of `terms` into `initial`."""
        total = self.lift(initial)
        with np.errstate(over="ignore"):
            for term, on in zip(self.lift(terms), enabled, strict=True):
                total = np.where(on, self.function(total, term), total)
        return total


def masked(p, space, text):
    """Perhaps wraps an op in `vector.mask`. Gives the text, and the points that count."""
    if p.chance(0.6):
        return text, np.ones(space, bool)
    mask = p.mask(space)
    return f"vector.mask {mask} {{ {text} }} : {mask.type} -> $", mask.data


def reduced(kind, initial, terms, enabled, kept):
    """Folds all dimensions but `kept`, which come in that order."""
    order = [dim for dim in range(terms.ndim) if dim not in kept] + kept
    terms, enabled = (x.transpose(order).reshape([-1, *initial.shape]) for x in (terms, enabled))
    return kind.fold(initial.data, terms, enabled)


def reduction(p):
    kind = Kind(p, p.element())
    x = kind.operand(p.shape(0, 1))
    if not x.shape or p.chance(0.3):
        terms = x.data.reshape(-1)
        text = f"vector.reduction {kind}, {x} : {x.type} into $"
        total = kind.fold(terms[0], terms[1:], [True] * (terms.size - 1))
    else:
        initial = kind.operand([], is_vector=False)
        text = f"vector.reduction {kind}, {x}, {initial} : {x.type} into $"
        text, enabled = masked(p, x.shape, text)
        total = kind.fold(initial.data, x.data, enabled)
    p.output(p.op(text, total, x.element, is_vector=False))


def multi_reduction(p):
    kind = Kind(p, p.element())
    x = kind.operand(p.shape(1, 4))
    dims = sorted(p.random.sample(range(x.data.ndim), p.random.randint(1, x.data.ndim)))
    kept = [dim for dim in range(x.data.ndim) if dim not in dims]
    initial = kind.operand([x.shape[dim] for dim in kept], is_vector=bool(kept))
    text = f"vector.multi_reduction {kind}, {x}, {initial} {dims} : {x.type} to $"
    text, enabled = masked(p, x.shape, text)
    p.output(p.op(text, reduced(kind, initial, x.data, enabled, kept), x.element, bool(kept)))


def products(kind, space, factors):
    """The product at each point of `space` of operands that have the dimensions `dims`."""
    grid, number = np.indices(space), np.float64 if is_float(kind.element) else np.int64
    a, b = (x.data[tuple(grid[dim] for dim in dims)].astype(number) for x, dims in factors)
    return np.broadcast_to(a * b, space)


def contract(p):
    narrow = p.element()
    kind = Kind(p, WIDER.get(narrow, narrow) if p.chance() else narrow)
    roles = ["k", *p.random.choices("bmnmnk", k=p.random.randint(0, 3))]
    p.random.shuffle(roles)
    sizes = [1, 2, 3, 4, 5] + [8, 13] * (len(roles) < (3 if p.threaded else 4))
    space = p.random.choices(sizes, k=len(roles))
    if p.large:
        roles, space = list("mnk"), [157, 131, 19]

    def having(names):
        dims = [dim for dim, role in enumerate(roles) if role in names]
        return p.random.sample(dims, len(dims))

    left, right, kept = having("bmk"), having("bnk"), having("bmn")
    a, b = (kind.operand([space[dim] for dim in dims], narrow) for dims in (left, right))
    initial = kind.operand([space[dim] for dim in kept], is_vector=bool(kept))
    maps = listed(affine_map(len(roles), dims) for dims in (left, right, kept))
    iterators = listed('"reduction"' if role == "k" else '"parallel"' for role in roles)
    traits = f"indexing_maps = [{maps}], iterator_types = [{iterators}], kind = #vector.kind{kind}"
    text = f"vector.contract {{{traits}}} {a}, {b}, {initial} : {a.type}, {b.type} into $"
    text, enabled = masked(p, space, text)
    total = reduced(kind, initial, products(kind, space, [(a, left), (b, right)]), enabled, kept)
    p.output(p.op(text, total, kind.element, bool(kept)))


def outerproduct(p):
    kind, space = Kind(p, p.element()), p.shape(1, 2)
    a, b = kind.operand(space[:1]), kind.operand(space[1:], is_vector=len(space) == 2)
    terms = products(kind, space, [(a, [0]), (b, range(1, len(space)))])
    text = f"vector.outerproduct {a}, {b} : {a.type}, {b.type}"
    if p.chance(0.7):
        initial = kind.operand(space)
        text = text.replace(" :", f", {initial} {{kind = #vector.kind{kind}}} :")
        text, enabled = masked(p, space, text)
        terms = kind.fold(initial.data, [terms], [enabled])
    p.output(p.op(text, terms, kind.element))


def fma(p):
    shape, element = p.shape(), p.element(["f32", "f16", "bf16"])
    a, b, c = (p.vector(shape, element, limit=9) for _ in range(3))
    p.output(p.op(f"vector.fma {a}, {b}, {c} : $", a.data * b.data + c.data, element))


def scan(p):
    kind = Kind(p, p.element())
    x, inclusive = kind.operand(p.shape(1)), p.chance()
    dim = p.random.randrange(x.data.ndim)
    initial = kind.operand(x.shape[:dim] + x.shape[dim + 1 :])
    terms = np.moveaxis(x.data, dim, 0)
    if not inclusive:
        terms = np.concatenate([initial.data[None], terms[:-1]])
    sums = wrap(kind.function.accumulate(kind.lift(terms)), x.element)
    result = Value(p.fresh(), np.moveaxis(sums, 0, dim), x.element)
    last = Value(p.fresh(), sums[-1, ...], x.element)
    attributes = f"inclusive = {str(inclusive).lower()}, reduction_dim = {dim} : i64"
    operands = f"{kind}, {x}, {initial} {{{attributes}}} : {x.type}, {initial.type}"
    p.emit(f"{result}, {last} = vector.scan {operands}")
    p.output(result)
    p.output(last)


GENERATORS = [reduction, multi_reduction, contract, outerproduct, fma, scan]


@spread(GENERATORS, draws=4, large=[scan, reduction, contract, multi_reduction, reduction, scan])
def test_reductions(draw, target):
    Case.generate(**draw).run(target)
