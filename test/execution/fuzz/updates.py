"""Tensors with several readers and writers in every order, which is what strains a bufferizer."""

from dataclasses import replace

from vector_programs import flags, is_float, listed, shaped

from . import carry, linalg, numbers
from .arrays import Arrays
from .draft import dims_map, types
from .numbers import STORED_BOUND


class Updates(carry.Carrier, Arrays):
    """No float grows past one bound, so any tensor can take the place of any other."""

    calls = 2
    spare_outputs = 0.25

    def compose(self):
        self.elements = [self.choose("f32", "f32", "i32", "i32", self.element())]
        self.dynamic = self.dynamic if self.chance() else set()
        side = self.between(2, 5)
        shape = [self.choose(side, side, 1, self.size(8)) for _ in range(self.choose(1, 2, 2, 3))]
        for _ in range(self.between(1, 2)):
            self.step(lambda p: p.input(shape, p.element()))
        self.write(self.menu(), self.between(2, 5))

    def menu(self):
        return STEPS | carry.steps(self) | ({forall: 3} if self.depth < 2 else {})

    def value(self, kind, shape, element, **facts):
        made = super().value(kind, shape, element, **{"bound": STORED_BOUND} | facts)
        return replace(made, bound=STORED_BOUND) if kind == "tensor" else made

    def of_shape(self, shape, element):
        return self.any_like(self.value("tensor", shape, element))


def mix(p, a, b):
    return numbers.tame(p, numbers.combine(p, a, b), STORED_BOUND)


def place(p, x):
    return listed(p.index(0, size - 1) for size in x.shape)


def element_of(p, x, at=None):
    return p.op(f"tensor.extract {x}[{at or place(p, x)}] : {x.type}", x, kind="scalar", shape=())


def some_scalar(p, element):
    if p.chance():
        return p.number(p.between(0, 1) if element == "i1" else p.between(-7, 7), element)
    return numbers.tame(p, numbers.cast(p, element_of(p, p.any_value()), element), STORED_BOUND)


def insert(p):
    x = p.any_value()
    return p.op(f"tensor.insert {some_scalar(p, x.element)} into {x}[{place(p, x)}] : $", x)


class Window:
    """The sizes and strides of a slice, whose type may drop sizes of 1 and leave any open."""

    def __init__(self, p, whole):
        self.p, self.whole = p, whole
        self.steps = [p.choose(1, 1, 1, 2) for _ in whole.shape]
        most = [(n - 1) // step + 1 for n, step in zip(whole.shape, self.steps, strict=True)]
        self.counts = [p.choose(n, 1, p.between(1, n)) for n in most]
        self.sizes = [
            p.choose(p.number, p.number, p.hidden)(n) if p.chance(0.25) else n for n in self.counts
        ]
        kept = [d for d, size in enumerate(self.sizes) if size != 1 or p.chance(0.6)] or [0]
        self.shape = [self.counts[d] for d in kept]
        self.stated = [self.sizes[d] if isinstance(self.sizes[d], int) else None for d in kept]

    def anywhere(self):
        p, both = self.p, zip(self.whole.shape, self.counts, self.steps, strict=True)
        rooms = [n - 1 - (count - 1) * step for n, count, step in both]
        offsets = [p.index(0, room) if p.chance(0.3) else p.between(0, room) for room in rooms]
        return f"[{listed(offsets)}] [{listed(self.sizes)}] {self.steps}"

    def extract(self, x, where):
        text = f"tensor.extract_slice {x}{where} : {x.type} to $"
        return self.p.inferred(text, x, self.shape, self.stated)

    def insert(self, part, x, where):
        p, stated = self.p, shaped("tensor", self.stated, part.element)
        if stated != part.type:
            part = p.op(f"tensor.cast {part} : {part.type} to {stated}", part)
        return p.op(f"tensor.insert_slice {part} into {x}{where} : {stated} into $", x)


def slices(p):
    """A slice taken out, perhaps changed, and put back there or elsewhere."""
    x = p.any_value()
    window = Window(p, x)
    where = window.anywhere()
    if p.chance(0.25):
        return window.insert(p.of_shape(window.shape, x.element), x, where)
    part = window.extract(x, where)
    if p.chance(0.2):
        return part
    made = [part] * p.chance(0.3)
    if p.chance(0.7):
        part = p.choose(update, update, fill, transfer)(p, part)
    target = p.choose(x, x, p.any_like(x))
    return [*made, window.insert(part, target, p.choose(where, where, window.anywhere()))]


def update(p, x=None):
    """A `linalg.generic` into a tensor that it may also read, in any order."""
    x = x or p.any_value()
    dims, order = list(range(x.rank)), p.order(x.rank)
    turned = order if p.chance(0.4) else dims
    other = p.choose(x, p.any_like(x)) if turned == dims else None
    operands = [(other or p.of_shape([x.shape[d] for d in turned], x.element), turned)]
    if p.chance(0.15):
        operands.append(
            (p.choose(x, p.any_like(x)), [f"{n - 1} - d{d}" for d, n in enumerate(x.shape)])
        )
    looked_up = p.choose(x, p.any_like(x)) if p.chance(0.2) else None
    outs = [(x, dims)] + [(p.any_like(x), dims)] * (p.depth < 2 and p.chance(0.1))

    def body(first, *others):
        for value in others[: len(operands) - 1 + p.chance()]:
            first = mix(p, first, value)
        if looked_up:
            first = mix(p, first, element_of(p, looked_up))
        return [first, others[-2]][: len(outs)] if len(outs) > 1 else [first]

    return p.choose(*linalg.generic(p, x.rank, operands, outs, body))


def fill(p, x=None):
    x = x or p.any_value()
    return linalg.named(p, "fill", [some_scalar(p, x.element)], x)


def copy(p):
    """`linalg.copy` converts too."""
    x = fill(p) if p.chance(0.2) else p.any_value()
    if x.element not in ("f32", "i32") or p.chance(0.6):
        return linalg.named(p, "copy", [x], p.any_like(x))
    between = p.choose("f16", "f32", "i32", "i16") if is_float(x.element) else p.choose("i8", "i64")
    there = linalg.named(p, "copy", [x], linalg.empty(p, x.shape, between))
    return [there, linalg.named(p, "copy", [there], p.any_like(x))][: p.between(1, 2)]


def transpose(p):
    x = p.any_value()
    order = p.order(x.rank)
    start = p.of_shape([x.shape[d] for d in order], x.element)
    return linalg.named(p, "transpose", [x], start, after=f"permutation = {order}")


def elementwise(p):
    x = p.any_value()
    name = "maximumf" if is_float(x.element) else p.choose("addi", "xori")
    return numbers.binary(p, name, x, p.any_like(x))


def mask_for(p, shape):
    model = p.value("vector", shape, "i1")
    if p.chance(0.3):
        return p.op(f"vector.constant_mask {[p.between(1, size) for size in shape]} : $", model)
    ends = [p.varying(0, size) if p.chance() else p.index(1, size) for size in shape]
    return p.op(f"vector.create_mask {listed(ends)} : $", model)


def transfer(p, x=None):
    """A vector from one tensor to another: all of it, a row, a part, or the lanes of a mask."""
    x = x or p.any_value()
    is_whole, rank = p.chance(), p.choose(x.rank, p.between(1, x.rank))
    dims = p.order(x.rank)[:rank] if p.chance(0.25) else list(range(x.rank - rank, x.rank))
    shape = [x.shape[d] if is_whole else p.between(1, x.shape[d] + 1) for d in dims]
    extents = dict(zip(dims, shape, strict=True))

    def access(text, result):
        inside = [n <= x.shape[d] and p.chance(0.8) for d, n in extents.items()]
        reach = {d: n for (d, n), stays in zip(extents.items(), inside, strict=True) if stays}
        at = [p.index(0, (n - reach.get(d, 1)) * p.chance()) for d, n in enumerate(x.shape)]
        how = f"{{in_bounds = [{flags(inside)}], permutation_map = {dims_map(x.rank, dims)}}}"
        mask = p.chance(0.4) and mask_for(p, [n for _, n in sorted(extents.items())])
        if mask and p.chance(0.3):
            text = f"vector.mask {mask} {{ {text.format(listed(at), how)} }} : {mask.type} -> $"
            return p.op(text, result)
        return p.op(text.format(listed(at), f", {mask} {how}" if mask else how), result)

    vector, source = p.value("vector", shape, x.element), p.any_like(x)
    if p.chance(0.3):
        vector = p.constant(1, vector)
    else:
        padding, shown = some_scalar(p, x.element), types(source, vector)
        vector = access(f"vector.transfer_read {source}[{{}}], {padding} {{}} : {shown}", vector)
    if p.chance(0.3):
        vector = mix(p, vector, vector)
    return access(f"vector.transfer_write {vector}, {x}[{{}}] {{}} : {types(vector, x)}", x)


def scatter(p):
    x = p.any_value()
    dim = p.between(0, x.rank - 1)
    picks = [[i] for i in p.order(x.shape[dim])[: p.between(1, x.shape[dim])]]
    indices = f"tensor<{len(picks)}x1xindex>"
    at = p.scalar_op(f"arith.constant dense<{picks}> : {indices}")
    sizes = [len(picks), *(1 if d == dim else n for d, n in enumerate(p.known(x.shape)))]
    rows, source = shaped("tensor", sizes, x.element), p.any_like(x)
    taken = p.scalar_op(
        f"tensor.gather {source}[{at}] gather_dims([{dim}]) : ({x.type}, {indices}) -> {rows}"
    )
    how = f"scatter_dims([{dim}]) unique : ({rows}, $, {indices}) -> $"
    return p.op(f"tensor.scatter {taken} into {x}[{at}] {how}", x)


def shift(p):
    """A negative pad crops."""
    x = p.any_value()
    low = [p.between(-min(n - 1, 2), 2) for n in x.shape]
    keeps_shape = p.chance(0.7)
    high = [
        -a if keeps_shape else p.between(-min(n + a - 1, 2), 1)
        for a, n in zip(low, x.shape, strict=True)
    ]
    return p.pad(x, low, high)


def reshaped(p):
    """An update through another shape of the same elements."""
    x = p.any_value()
    if x.rank == 1 or p.known(x.shape) != list(x.shape):
        return None
    groups, flat = [list(range(x.rank))], f"tensor<{x.size}x{x.element}>"
    row = p.inferred(f"tensor.collapse_shape {x} {groups} : {x.type} into $", x, [x.size], [x.size])
    new = p.choose(update, transfer)(p, row)
    if new.type != flat:
        new = p.op(f"tensor.cast {new} : {new.type} to {flat}", new)
    text = f"tensor.expand_shape {new} {groups} output_shape {list(x.shape)} : {flat} into $"
    return [row, p.op(text, x)][p.chance(0.7) :]


def fresh(p):
    x = p.any_value()
    if p.chance(0.3):
        return p.op(f"bufferization.alloc_tensor() copy({x}) : $", x)
    if p.chance(0.4):
        p.embed(constant := p.like(x), p.draw(constant.name, x.shape, x.element))
        return constant
    room = linalg.empty(p, x.shape, x.element)
    # Two writers share one empty tensor.
    return [fill(p, room), linalg.named(p, "copy", [x], room)]


def materialize(p):
    x = p.any_value()
    return p.op(f"bufferization.materialize_in_destination {p.any_like(x)} in {x} : ($, $) -> $", x)


def forall(p):
    """Each trip reads and writes its own slice of each output, and together they may miss some."""
    first = p.any_value()
    outs = [first, *(p.any_like(first) for _ in range(p.choose(0, 1, 1, 2)))]
    shared, results = carry.copies(p, outs), carry.copies(p, outs)
    dim, counter = p.between(0, first.rank - 1), p.fresh()
    tile = p.choose(1, first.shape[dim], p.between(1, first.shape[dim]))
    count = p.choose(most := first.shape[dim] // tile, most, p.between(0, most))
    shape = [tile if d == dim else n for d, n in enumerate(first.shape)]
    sizes, bound = p.sizes(shape), p.hidden(count) if p.chance(0.2) else count
    head = f"scf.forall ({counter}) in ({bound}) shared_outs({carry.assigned(shared, outs)})"
    others = [p.any_like(first) for _ in range(p.choose(0, 1))]
    with p.region(f"{listed(results)} = {head} -> ({types(*outs)}) {{", counter=counter):
        start = p.scalar_op(f"affine.apply {dims_map(1, [f'd0 * {tile}'])}({counter})")
        offsets = [start if d == dim else 0 for d in range(first.rank)]
        where = f"[{listed(offsets)}] [{sizes}] {[1] * first.rank}"
        p.pool = [
            p.op(f"tensor.extract_slice {x}{where} : {x.type} to $", x, shape=shape)
            for x in [*shared, *others]
        ]
        parts = carry.after_steps(p, [p.pool[0]] * len(outs), 2)
        inserts = [
            f"tensor.parallel_insert_slice {part} into {x}{where} : {part.type} into {x.type}"
            for part, x in zip(parts, shared, strict=True)
        ]
        inserts = p.random.sample(inserts, p.choose(len(outs), p.between(1, len(outs))))
        p.emit("\n".join(["scf.forall.in_parallel {", *inserts, "}"]))
    return results


STEPS = {
    insert: 2,
    slices: 6,
    update: 5,
    fill: 1.5,
    copy: 1.5,
    transpose: 1,
    elementwise: 1,
    transfer: 5,
    scatter: 0.5,
    shift: 1,
    reshaped: 1,
    fresh: 1.5,
    materialize: 0.5,
}
