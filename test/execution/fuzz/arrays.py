"""Programs on whole arrays: `linalg` ops among slices, pads, reshapes and control flow."""

import math

from vector_programs import listed, shaped

from . import linalg, numbers
from .draft import Draft, types
from .numbers import STORED_BOUND


class Arrays(Draft):
    """A size that is dynamic is so in every type."""

    kind = "tensor"

    def __init__(self, seed, lanes, cuts=frozenset()):
        super().__init__(seed, cuts)
        self.compose()
        self.finish()

    def compose(self):
        self.most_elements = self.choose(64, 256, 256, 1024, 1024, 4096)
        self.write(self.menu(), self.between(2, 8))

    def menu(self):
        nested = {loop: 1, branch: 1, tiled: 1} if self.depth == 0 else {}
        return linalg.STEPS | STEPS | nested

    def size_value(self, size):
        tensors = (v for v in reversed(self.pool) if v.kind == "tensor")
        source = next((v for v in tensors if size in v.shape), None)
        if size not in self.dynamic or not source:
            return self.hidden(size) if size in self.dynamic else self.number(size)
        dim = self.number(source.shape.index(size))
        return self.scalar_op(f"tensor.dim {source}, {dim} : {source.type}")

    def sizes(self, shape):
        return listed(self.size_value(n) if n in self.dynamic else n for n in shape)

    def inferred(self, text, x, shape, sizes, *others):
        """An op whose type has `sizes`, and a cast to the type that `shape` has here."""
        given = shaped("tensor", sizes, x.element)
        result = self.op(text.replace("$", given), x, *others, shape=shape)
        if given == result.type:
            return result
        return self.op(f"tensor.cast {result} : {given} to $", result)

    def with_rank(self, x, rank):
        while x.rank != rank:
            x = collapse(self, x) if x.rank > rank else expand(self, x)
        return x

    def pad(self, x, low, high):
        shape = [a + n + b for a, n, b in zip(low, x.shape, high, strict=True)]
        sizes = [known and n for known, n in zip(self.known(x.shape), shape, strict=True)]
        fill = self.number(self.choose(0, 0, 1), x.element)
        indices = listed(f"{self.fresh()}: index" for _ in shape)
        region = f"{{\n^bb0({indices}):\ntensor.yield {fill} : {x.element}\n}}"
        text = f"tensor.pad {x} low{low} high{high} {region} : {x.type} to $"
        return self.inferred(text, x, shape, sizes, fill)


def pad(p):
    x = p.pick()
    low, high = ([p.choose(0, 0, 1, 3) for _ in x.shape] for _ in range(2))
    return p.pad(x, low, high) if x.size <= p.most_elements // 2 else None


def strided_slice(p):
    x = p.pick()
    offsets, shape, steps = [], [], []
    for size in x.shape:
        steps.append(p.choose(1, 1, 1, 2))
        most = (size - 1) // steps[-1] + 1
        shape.append(p.choose(most, p.between(1, most)))
        room = size - 1 - (shape[-1] - 1) * steps[-1]
        offsets.append(p.index(0, room) if p.chance(0.3) else p.between(0, room))
    where = f"[{listed(offsets)}] [{p.sizes(shape)}] {steps}"
    if 1 in shape and 1 not in p.dynamic and p.chance():
        shape.remove(1)
    if p.chance():
        return p.op(f"tensor.extract_slice {x}{where} : {x.type} to $", x, shape=shape)
    part = linalg.operand(p, shape, x.element)
    return p.op(f"tensor.insert_slice {part} into {x}{where} : {part.type} into $", x, part)


def concat(p):
    x = p.pick()
    dim, shape = p.between(0, x.rank - 1), list(x.shape)
    shape[dim] = p.size(x.shape[dim])
    y = linalg.operand(p, shape, x.element)
    shape[dim] += x.shape[dim]
    return p.op(f"tensor.concat dim({dim}) {x}, {y} : ({types(x, y)}) -> $", x, y, shape=shape)


def grouped(rank, dim):
    return [[d, d + 1] if d == dim else [d + (d > dim)] for d in range(rank)]


def collapse(p, x):
    dim, known = p.between(0, x.rank - 2), p.known(x.shape)
    merged = math.prod(x.shape[dim : dim + 2])
    shape = [*x.shape[:dim], merged, *x.shape[dim + 2 :]]
    sizes = [*known[:dim], known[dim] and known[dim + 1] and merged, *known[dim + 2 :]]
    text = f"tensor.collapse_shape {x} {grouped(x.rank - 1, dim)} : {x.type} into $"
    return p.inferred(text, x, shape, sizes)


def expand(p, x):
    dim, known = p.choose(x.shape.index(max(x.shape)), p.between(0, x.rank - 1)), p.known(x.shape)
    outer, inner = p.factors(x.shape[dim], 2)
    shape = [*x.shape[:dim], outer, inner, *x.shape[dim + 1 :]]
    sizes = [*known[:dim], known[dim] and outer, inner, *known[dim + 1 :]]
    given = listed(size or p.size_value(n) for size, n in zip(sizes, shape, strict=True))
    text = f"tensor.expand_shape {x} {grouped(x.rank, dim)} output_shape [{given}]"
    return p.inferred(f"{text} : {x.type} into $", x, shape, sizes)


def reshape(p):
    x = p.pick()
    return p.with_rank(x, p.between(1, 4))


def element(p):
    x = p.pick()
    at, other = (listed([p.index(0, size - 1) for size in x.shape]) for _ in range(2))
    taken = p.op(f"tensor.extract {x}[{at}] : {x.type}", x, kind="scalar", shape=())
    if p.chance():
        return linalg.each(p, x, lambda a: numbers.combine(p, a, taken))
    return p.op(f"tensor.insert {taken} into {x}[{other}] : $", x)


def constant(p):
    x = p.pick(exact=True)
    model = p.value("vector", x.shape[-1:], x.element)
    data = p.draw(model.name, model.shape, x.element).astype(float if "f" in x.element else int)
    text = f"arith.constant dense<{data.tolist()}> : $"
    row = p.inferred(text, p.like(model, kind="tensor"), model.shape, model.shape)
    dims = list(range(x.rank))
    operands, outs = [(x, dims), (row, dims[-1:])], [(x.shape, dims)]
    return linalg.generic(p, x.rank, operands, outs, lambda a, b: [numbers.combine(p, a, b)])[0]


def carried(p):
    x = p.pick(exact=True)
    x = linalg.fit(p, x, x.element, STORED_BOUND)
    return x, p.like(x, bound=STORED_BOUND), p.like(x, bound=STORED_BOUND)


def body(p, x):
    """Some steps, and then a tensor like `x` that may depend on them."""
    p.write(p.menu(), p.between(0, 2))
    dims, other = list(range(x.rank)), linalg.operand(p, x.shape, x.element)

    def mix(a, b):
        return [numbers.tame(p, numbers.combine(p, a, b), STORED_BOUND)]

    return linalg.generic(p, x.rank, [(other, dims)], [(x, dims)], mix)[0]


def loop(p):
    start, inner, result = carried(p)
    counter = p.fresh()
    bounds = f"{p.number(0)} to {p.index(0, 3)} step {p.number(1)}"
    head = (
        f"{result} = scf.for {counter} = {bounds} iter_args({inner} = {start}) -> {start.type} {{"
    )
    with p.region(head, inner, counter=counter):
        p.emit(f"scf.yield {body(p, inner)} : {start.type}")
    return result


def branch(p):
    x, _, result = carried(p)
    at = listed([p.index(0, size - 1) for size in x.shape])
    taken = p.op(f"tensor.extract {x}[{at}] : {x.type}", x, kind="scalar", shape=())
    condition = numbers.compare(p, taken, p.constant(1, taken))
    with p.region(f"{result} = scf.if {condition} -> {x.type} {{", tail="} else {"):
        p.emit(f"scf.yield {body(p, x)} : {x.type}")
    with p.region(""):
        p.emit(f"scf.yield {body(p, x) if p.chance() else x} : {x.type}")
    return result


def tiled(p):
    """An `scf.forall` over the first dimension, with whole-array ops in each iteration."""
    x, shared, result = carried(p)
    counter, shape = p.fresh(), (1, *x.shape[1:])
    head = f"scf.forall ({counter}) in ({p.sizes(x.shape[:1])}) shared_outs({shared} = {x})"
    with p.region(f"{result} = {head} -> {x.type} {{"):
        offsets = listed([counter] + [0] * (x.rank - 1))
        where = f"[{offsets}] [{p.sizes(shape)}] {[1] * x.rank}"
        part = p.op(f"tensor.extract_slice {shared}{where} : {x.type} to $", shared, shape=shape)
        p.pool = [part]
        done = body(p, part)
        insert = f"tensor.parallel_insert_slice {done} into {shared}{where}"
        p.emit(f"scf.forall.in_parallel {{ {insert} : {done.type} into {x.type} }}")
    return result


STEPS = {pad: 2, strided_slice: 4, concat: 1, reshape: 5, element: 1, constant: 1}
