"""Steps on vectors in registers, for tile and thread programs."""

import math

from vector_programs import bits_of, is_float, listed

from . import numbers
from .draft import dims_map, types


def reshape(p, x, shape):
    if x.shape == tuple(shape):
        return x
    return p.op(f"vector.shape_cast {x} : {x.type} to $", x, shape=shape)


def conform(p, x, shape):
    """Some of the elements of `x`, repeated if need be."""
    size = math.prod(shape)
    if x.size != size:
        flat, start = reshape(p, x, (x.size,)), p.between(0, x.size - 1)
        picks = [(start + i) % x.size for i in range(size)]
        x = p.op(f"vector.shuffle {flat}, {flat} {picks} : {types(flat, flat)}", x, shape=(size,))
    return reshape(p, x, shape)


def operand(p, shape, element, bound=math.inf):
    """An exact vector of this type, often made from an earlier one."""
    shape, size = tuple(shape), math.prod(shape)
    x = p.find(lambda v: v.exact and v.size == size)
    x = x or (p.chance(0.3) and p.find(lambda v: v.exact)) or p.input(shape, element)
    return numbers.tame(p, numbers.cast(p, conform(p, x, shape), element), bound)


def scalar(p, element, bound=math.inf):
    x = p.find(lambda v: v.exact, "scalar") or p.input((), element, "scalar")
    return numbers.tame(p, numbers.cast(p, x, element), bound)


def mask(p, shape):
    if p.chance(0.3):
        x = operand(p, shape, "i32")
        return numbers.compare(p, x, p.constant(1, x))
    model = p.value("vector", shape, "i1")
    if p.chance(0.2):
        return p.op(f"vector.constant_mask {[p.between(1, size) for size in shape]} : $", model)
    ends = [p.index(size // 2, size + 1) for size in shape]
    return p.op(f"vector.create_mask {listed(ends)} : $", model)


def masked(p, text, shape):
    """`text`, an op whose type is `$`, sometimes under a mask."""
    if p.chance(0.7):
        return text
    m = mask(p, shape)
    return f"vector.mask {m} {{ {text} }} : {m.type} -> $"


def unary(p):
    return numbers.alter(p, p.pick())


def binary(p):
    x = p.pick()
    return numbers.combine(p, x, operand(p, x.shape, x.element))


def select(p):
    x = p.pick()
    return numbers.select(p, mask(p, x.shape), x, operand(p, x.shape, x.element))


def add_positions(p):
    x = p.pick(exact=True)
    steps = p.op("vector.step : $", x, shape=x.shape[-1:], element="index")
    steps = numbers.cast(p, numbers.convert(p, "index_cast", steps, "i32"), x.element)
    return numbers.combine(p, x, broadcast_to(p, steps, x.shape))


def shape_cast(p):
    x = p.pick()
    return reshape(p, x, p.factors(x.size, p.between(1, 3)))


def transpose(p):
    x = p.pick()
    order = p.order(x.rank)
    text = f"vector.transpose {x}, {order} : {x.type} to $"
    return p.op(text, x, shape=[x.shape[i] for i in order])


def broadcast_to(p, x, shape):
    return p.op(f"vector.broadcast {x} : {x.type} to $", x, kind="vector", shape=shape)


def broadcast(p):
    x = p.pick() if p.chance(0.7) else scalar(p, p.element())
    shape = list(x.shape)
    size = p.size(p.most_elements // x.size)
    if 1 in shape:
        shape[shape.index(1)] = size
    elif x.rank < 4:
        shape.insert(0, size)
    return broadcast_to(p, x, shape)


def position(p, x):
    """A place in `x`, and what is found there."""
    count = p.between(1, x.rank)
    at = [p.index(0, n - 1) if p.chance(0.4) else p.between(0, n - 1) for n in x.shape[:count]]
    return listed(at), x.shape[count:]


def extract(p):
    x = p.pick()
    at, shape = position(p, x)
    kind = "vector" if shape else "scalar"
    return p.op(f"vector.extract {x}[{at}] : $ from {x.type}", x, kind=kind, shape=shape)


def insert(p):
    x = p.pick()
    at, shape = position(p, x)
    part = operand(p, shape, x.element) if shape else scalar(p, x.element)
    return p.op(f"vector.insert {part}, {x}[{at}] : {part.type} into $", x, part)


def strided_slice(p):
    x = p.pick()
    sizes = [p.between((n + 1) // 2, n) for n in x.shape]
    offsets = [p.between(0, n - size) for n, size in zip(x.shape, sizes, strict=True)]
    where = f"offsets = {offsets}, strides = {[1] * x.rank}"
    if p.chance():
        text = f"vector.extract_strided_slice {x} {{{where}, sizes = {sizes}}} : {x.type} to $"
        return p.op(text, x, shape=sizes)
    part = operand(p, sizes, x.element)
    text = f"vector.insert_strided_slice {part}, {x} {{{where}}} : {part.type} into $"
    return p.op(text, x, part)


def shuffle(p):
    x = p.pick()
    y = operand(p, x.shape, x.element)
    rows = [p.between(0, 2 * x.shape[0] - 1) for _ in range(p.between(1, x.shape[0]))]
    text = f"vector.shuffle {x}, {y} {rows} : {types(x, y)}"
    return p.op(text, x, y, shape=(len(rows), *x.shape[1:]))


def interleave(p):
    x = p.pick()
    *outer, last = x.shape
    if last % 2 == 0 and p.chance(0.7):
        even, odd = (p.like(x, shape=(*outer, last // 2)) for _ in range(2))
        p.emit(f"{even}, {odd} = vector.deinterleave {x} : {x.type} -> {odd.type}")
        return numbers.combine(p, even, odd)
    if 2 * x.size > p.most_elements:
        return None
    y = operand(p, x.shape, x.element)
    return p.op(f"vector.interleave {x}, {y} : {x.type} -> $", x, y, shape=(*outer, 2 * last))


def bitcast(p):
    x = numbers.cast(p, p.pick(exact=True), p.choose("i8", "i16", "i32"))
    element = p.choose("i8", "i16", "i32", "i64")
    last, rest = divmod(x.shape[-1] * bits_of(x.element), bits_of(element))
    if rest or x.size // x.shape[-1] * last > p.most_elements:
        return x
    text = f"vector.bitcast {x} : {x.type} to $"
    return p.op(text, x, shape=(*x.shape[:-1], last), element=element)


def reducible(p, x, dims):
    """A kind, the operand and a start that keep the result exact, and the result's facts."""
    terms = math.prod(x.shape[dim] for dim in dims)
    kind = numbers.reduction_kind(p, x.element, terms)
    shape = [size for dim, size in enumerate(x.shape) if dim not in dims]
    start = operand(p, shape, x.element, 100) if shape else scalar(p, x.element, 100)
    if kind != "add":
        return kind, x, start, {"bound": max(x.bound, start.bound), "exact": x.exact}
    x = numbers.tame(p, x, numbers.room_for(x.element, terms))
    return kind, x, start, {"bound": terms * x.bound + start.bound, "exact": x.exact}


def reduce(p):
    whole = p.pick()
    dims = sorted(p.order(whole.rank)[: p.between(1, whole.rank)])
    kind, x, start, facts = reducible(p, whole, dims)
    text = f"vector.multi_reduction <{kind}>, {x}, {start} {dims} : {x.type} to $"
    if x.rank == 1 and p.chance():
        text = f"vector.reduction <{kind}>, {x}, {start} : {x.type} into $"
    result = p.op(masked(p, text, x.shape), start, **facts)
    if p.chance():
        return result
    if result.kind == "vector":
        result = reshape(p, result, [1 if i in dims else n for i, n in enumerate(x.shape)])
    return numbers.combine(p, whole, broadcast_to(p, result, x.shape))


def scan(p):
    x = p.pick(p.choose(2, 3))
    dim = p.between(0, x.rank - 1)
    kind, x, start, facts = reducible(p, x, [dim])
    result = p.like(x, **facts)
    how = f"inclusive = {p.choose('true', 'false')}, reduction_dim = {dim} : i64"
    text = f"vector.scan <{kind}>, {x}, {start} {{{how}}} : {types(x, start)}"
    p.emit(f"{result}, {p.fresh()} = {text}")
    return result


def contract(p):
    if p.most_elements >= 256 and p.chance(0.4):
        # Shapes that cooperative matrices divide.
        a = operand(p, (16, p.choose(16, 32)), p.choose("f16", "f16", "i8"))
        roles, size = "mk", 16
    else:
        a = p.pick(p.choose(1, 2, 2, 2, 3), exact=True)
        roles = "".join(
            p.random.sample({1: "k", 2: "mk", 3: p.choose("bmk", "mkl")}[a.rank], a.rank)
        )
        size = p.size(min(p.most_elements // max(a.shape), 2 * p.most_elements // a.size))
    a = numbers.cast(p, a, "i8") if a.element == "i1" else a
    sizes = dict(zip(roles, a.shape, strict=True)) | {"n": size}
    loops = p.random.sample(list(sizes), len(sizes))
    right = [role for role in p.random.sample(loops, len(loops)) if role != "m"]
    out = [role for role in loops if role not in "kl"]
    terms = sizes["k"] * sizes.get("l", 1)
    element = numbers.accumulator_for(p, a.element, terms)
    room = math.sqrt(numbers.room_for(element, terms))
    a = numbers.tame(p, a, room)
    b = operand(p, [sizes[role] for role in right], a.element, room)
    c = operand(p, [sizes[role] for role in out], element, 100)
    maps = [dims_map(len(loops), map(loops.index, used)) for used in (roles, right, out)]
    kinds = ['"reduction"' if role in "kl" else '"parallel"' for role in loops]
    how = f"{{indexing_maps = [{listed(maps)}], iterator_types = [{listed(kinds)}]}}"
    text = f"vector.contract {how} {a}, {b}, {c} : {types(a, b)} into $"
    text = masked(p, text, [sizes[role] for role in loops]) if p.chance() else text
    return p.op(text, c, bound=terms * a.bound * b.bound + c.bound)


def outer_product(p):
    a = p.pick(1, exact=True)
    a = numbers.tame(p, numbers.cast(p, a, "i8") if a.element == "i1" else a, 10)
    b = operand(p, [p.size(p.most_elements // a.size)], a.element, 10)
    c = operand(p, (a.size, b.size), a.element, 100)
    return p.op(f"vector.outerproduct {a}, {b}, {c} : {types(a, b)}", c, bound=200)


def condition(p):
    if p.chance():
        return p.scalar_op(f"arith.cmpi ult, {p.index(0, 3)}, {p.number(2)} : index", "i1")
    x = scalar(p, p.choose("i32", "f32") if is_float(p.element()) else "i32")
    return numbers.compare(p, x, p.constant(1, x))


STEPS = {
    unary: 5,
    binary: 5,
    select: 1,
    add_positions: 1,
    shape_cast: 3,
    transpose: 3,
    broadcast: 2,
    extract: 1,
    insert: 2,
    strided_slice: 2,
    shuffle: 1,
    interleave: 1,
    bitcast: 1,
    reduce: 4,
    scan: 1,
    contract: 3,
    outer_product: 1,
}
