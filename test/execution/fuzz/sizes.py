"""Dynamic sizes through control flow. Every step is valid for any size, zero included, so that
tensors of one type may differ in size, and differ again in the next call."""

from vector_programs import listed, shaped

from . import carry, numbers
from .draft import Draft, dims_map, types

LARGEST_INPUT = 6
LARGEST = 9
"""What grows is cut back to this, or a loop would double it without end."""


class Sizes(carry.Carrier, Draft):
    """A tensor's `shape` holds only its rank."""

    kind = "tensor"
    calls = 2
    spare_outputs = 0.2

    def __init__(self, seed, lanes, cuts=frozenset()):
        super().__init__(seed, cuts)
        self.elements = [self.choose("i32", "i32", "i8", "i64")]
        rank = self.choose(1, 1, 2)
        for _ in range(2):
            self.step(lambda p: p.input([None] * rank, p.element()))
        self.write(self.menu(), self.between(2, 4))
        self.finish()

    def menu(self):
        return STEPS | {step: 2 * weight for step, weight in carry.steps(self).items()}

    def draw(self, name, shape, element, bound=0, call=0):
        sizes = self.numbers_for(f"{name} shape", call)
        shape = [sizes.integers(sizes.random() > 0.1, LARGEST_INPUT + 1) for _ in shape]
        return super().draw(name, shape, element, call=call)

    def dim(self, x, dim):
        return self.scalar_op(f"tensor.dim {x}, {self.number(dim)} : {x.type}")

    def dims(self, x):
        return [self.dim(x, dim) for dim in range(x.rank)]

    def arith(self, name, a, b):
        a, b = (self.number(x) if isinstance(x, int) else x for x in (a, b))
        return self.scalar_op(f"arith.{name} {a}, {b} : index")

    def any_size(self):
        if self.chance(0.2):
            return self.choose(self.number(self.between(0, 4)), self.varying(0, 5))
        x = self.any_value()
        size = self.dim(x, self.between(0, x.rank - 1))
        if self.counters and self.chance(0.3):
            size = self.arith("minui", self.arith("addi", size, self.counters[-1]), LARGEST)
        return self.arith("divui", size, 2) if self.chance(0.2) else size

    def empty(self, sizes):
        model = self.value("tensor", [None] * len(sizes), self.element())
        return self.op(f"tensor.empty({listed(sizes)}) : $", model)

    def sliced(self, x, offsets, sizes):
        where = f"[{listed(offsets)}] [{listed(sizes)}] {[1] * x.rank}"
        return self.op(f"tensor.extract_slice {x}{where} : $ to $", x)

    def cropped(self, x):
        return self.sliced(x, [0] * x.rank, [self.arith("minui", n, LARGEST) for n in self.dims(x)])

    def overlap(self, x, y):
        """The sizes that both have."""
        return [self.arith("minui", a, b) for a, b in zip(self.dims(x), self.dims(y), strict=True)]


def generic(p, operands, start, maps, reduced=()):
    """Adds up the operands, the first loop's counter, and in a reduction the old value."""
    scalars = [p.value("scalar", (), x.element) for x in [*operands, start]]
    outside, p.lines = p.lines, []
    total = numbers.convert(p, "index_cast", p.scalar_op("linalg.index 0 : index"), start.element)
    for term in scalars if reduced else scalars[:-1]:
        total = numbers.binary(p, "addi", total, term)
    inside, p.lines = p.lines, outside
    rank = len(maps[0])
    kinds = listed('"reduction"' if dim in reduced else '"parallel"' for dim in range(rank))
    lines = [
        f"linalg.generic {{indexing_maps = [{listed(dims_map(rank, dims) for dims in maps)}],",
        f"    iterator_types = [{kinds}]}}",
        f"    ins({listed(operands)} : {types(*operands)})" * bool(operands),
        f"    outs({start} : $) {{",
        f"^bb0({listed(f'{x}: {x.type}' for x in scalars)}):",
        *inside,
        f"linalg.yield {total} : {total.type}",
        "} -> $",
    ]
    return p.op("\n".join(lines), start)


def counted(p, sizes):
    return generic(p, [], p.empty(sizes), [range(len(sizes))])


def create(p):
    sizes = [p.any_size() for _ in p.any_value().shape]
    if p.chance():
        return counted(p, sizes)
    model, x = p.value("tensor", [None] * len(sizes), p.element()), p.number(7, p.element())
    return p.op(f"tensor.splat {x}[{listed(sizes)}] : $", model)


def each(p):
    x = p.any_value()
    order = p.order(x.rank)
    sizes = p.dims(x)
    start = x if order == sorted(order) and p.chance() else p.empty([sizes[d] for d in order])
    return generic(p, [x], start, [range(x.rank), order])


def combine(p):
    x = p.any_value()
    y = p.any_like(x)
    sizes = p.overlap(x, y)
    a, b = (p.sliced(whole, [0] * x.rank, sizes) for whole in (x, y))
    if p.chance():
        return numbers.binary(p, "subi", a, b)
    return generic(p, [a, b], p.choose(a, p.empty(sizes)), [range(x.rank)] * 3)


def reduce(p):
    """The reduced dimension goes, or stays with a size that only the destination tells."""
    x = p.any_value()
    dim, sizes, index = p.between(0, x.rank - 1), p.dims(x), list(range(x.rank))
    if x.rank > 1 and p.chance():
        del sizes[dim], index[dim]
    else:
        sizes[dim], index[dim] = p.arith("addi", p.varying(0, 2), 1), "0"
    return generic(p, [x], counted(p, sizes), [range(x.rank), index], [dim])


def drop_front(p):
    x = p.any_value()
    offsets = [p.arith("minui", n, p.between(0, 2)) for n in p.dims(x)]
    return p.sliced(
        x, offsets, [p.arith("subi", *pair) for pair in zip(p.dims(x), offsets, strict=True)]
    )


def paste(p):
    x = p.any_value()
    y = p.any_like(x)
    sizes = p.overlap(x, y)
    offsets = [p.arith("subi", *pair) for pair in zip(p.dims(x), sizes, strict=True)]
    part, where = p.sliced(y, [0] * x.rank, sizes), f"[{listed(offsets)}] [{listed(sizes)}]"
    return p.op(f"tensor.insert_slice {part} into {x}{where} {[1] * x.rank} : $ into $", x)


def concat(p):
    x = p.any_value()
    y, dim = p.any_like(x), p.between(0, x.rank - 1)
    if x.rank > 1:
        common = p.overlap(x, y)
        x, y = (
            p.sliced(z, [0, 0], [*common[:dim], p.dim(z, dim), *common[dim + 1 :]]) for z in (x, y)
        )
    return p.cropped(p.op(f"tensor.concat dim({dim}) {x}, {y} : ($, $) -> $", x))


def pad(p):
    """An amount may be negative, but it never crops more than there is."""
    x = p.any_value()
    low = [
        p.arith("subi", p.varying(0, 2), p.arith("minui", n, p.between(0, 2))) for n in p.dims(x)
    ]
    high = [p.choose(0, 1, p.varying(0, 2)) for _ in x.shape]
    indices, fill = listed(f"{p.fresh()}: index" for _ in x.shape), p.number(-5, x.element)
    region = f"{{\n^bb0({indices}):\ntensor.yield {fill} : {x.element}\n}}"
    return p.cropped(
        p.op(f"tensor.pad {x} low[{listed(low)}] high[{listed(high)}] {region} : $ to $", x)
    )


def reshape(p):
    x = p.any_value()
    if x.rank == 2:
        flat = p.op(f"tensor.collapse_shape {x} [[0, 1]] : {x.type} into $", x, shape=[None])
        return p.cropped(flat)
    rows, split = p.arith("divui", p.dim(x, 0), 2), shaped("tensor", [None, 2], x.element)
    even = p.sliced(x, [0], [p.arith("muli", rows, 2)])
    text = f"tensor.expand_shape {even} [[0, 1]] output_shape [{rows}, 2] : {x.type} into {split}"
    return p.op(f"tensor.cast {p.op(text, x)} : {split} to $", x, shape=[None, None])


def measure(p):
    x = p.any_value()
    return p.dim(x, p.between(0, x.rank - 1))


STEPS = {create: 2, each: 3, combine: 2, reduce: 2, drop_front: 2, paste: 2, concat: 2, pad: 1}
STEPS |= {reshape: 1, measure: 2}
