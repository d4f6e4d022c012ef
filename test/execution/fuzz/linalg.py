"""Steps of `linalg` ops on tensors: maps, reductions, products and convolutions."""

import math

from vector_programs import is_float, listed

from . import numbers
from .draft import dims_map, types

ARITH = {"add": "addi", "mul": "muli", "and": "andi", "or": "ori", "xor": "xori"}


def empty(p, shape, element):
    sizes = [p.size_value(size) for size in shape if size in p.dynamic]
    return p.op(f"tensor.empty({listed(sizes)}) : $", p.value("tensor", shape, element))


def named(p, name, operands, start, before="", after="", **facts):
    arrow = "-> $" * (not after)
    ins = f"ins({listed(operands)} : {types(*operands)})"
    text = f"linalg.{name} {before} {ins} outs({start} : $) {arrow}{after}"
    return p.op(text, start, *operands, **facts)


def filled(p, shape, element):
    x = p.number(p.choose(0, 0, 1), element)
    return named(p, "fill", [x], empty(p, shape, element), bound=x.bound)


def generic(p, rank, operands, outs, body, reduced=()):
    """Operands come with the results of their maps. One of `outs` may be only a shape."""
    outside, p.lines = p.lines, []
    known = [x for x, _ in operands + outs if not isinstance(x, tuple)]
    scalars = [p.like(x, kind="scalar", shape=()) for x in known]
    yielded = body(*scalars)
    inside, p.lines = p.lines, outside
    starts = [x for x, _ in outs]
    if isinstance(starts[0], tuple):
        starts = [empty(p, starts[0], x.element) for x in yielded]
        scalars += [p.like(x) for x in yielded]
    results = [
        p.like(s, bound=x.bound, exact=x.exact) for s, x in zip(starts, yielded, strict=True)
    ]
    maps = listed(dims_map(rank, dims) for _, dims in operands + outs)
    kinds = listed('"reduction"' if dim in reduced else '"parallel"' for dim in range(rank))
    ins = [x for x, _ in operands]
    lines = [
        f"{listed(results)} = linalg.generic {{indexing_maps = [{maps}],",
        f"    iterator_types = [{kinds}]}}",
        f"    ins({listed(ins)} : {types(*ins)})" * bool(ins),
        f"    outs({listed(starts)} : {types(*starts)}) {{",
        f"^bb0({listed(f'{x}: {x.type}' for x in scalars)}):",
        *inside,
        f"linalg.yield {listed(yielded)} : {types(*yielded)}",
        f"}} -> ({types(*results)})",
    ]
    p.emit("\n".join(lines))
    return results


def each(p, x, function):
    dims = list(range(x.rank))
    return generic(p, x.rank, [(x, dims)], [(x.shape, dims)], lambda a: [function(a)])[0]


def joined(p, x, y):
    """A tensor that depends on two of one shape."""
    x, y = (y, x) if x.exact and not y.exact else (x, y)
    dims = list(range(x.rank))

    def body(a, b):
        return [numbers.combine(p, a, numbers.cast(p, b, a.element))]

    return generic(p, x.rank, [(x, dims), (y, dims)], [(x.shape, dims)], body)[0]


def fit(p, x, element, bound=math.inf):
    if x.element == element and not (is_float(element) and x.exact and x.bound > bound):
        return x
    return each(p, x, lambda a: numbers.tame(p, numbers.cast(p, a, element), bound))


def operand(p, shape, element, bound=math.inf):
    x = p.find(lambda v: v.exact and v.shape == tuple(shape)) or p.input(shape, element)
    return fit(p, x, element, bound)


def start_of(p, shape, element):
    return filled(p, shape, element) if p.chance(0.7) else operand(p, shape, element, 100)


def position(p, dim, element):
    index = p.scalar_op(f"linalg.index {dim} : index")
    return numbers.cast(p, numbers.convert(p, "index_cast", index, "i32"), element)


def elementwise(p):
    x = p.pick()
    dims = list(range(x.rank))
    operands = [(x, dims)]
    for _ in range(p.choose(0, 1, 1, 2)):
        used = p.choose(dims, dims[-1:], dims[:-1], p.order(x.rank)[: p.between(0, x.rank)])
        if p.chance(0.15):
            used = [dim if p.chance() else "0" for dim in used]
        shape = [1 if dim == "0" else x.shape[dim] for dim in used]
        operands.append((operand(p, shape, x.element), used))

    def body(first, *others):
        for other in others:
            first = numbers.combine(p, first, other)
        if p.chance(0.15):
            first = numbers.combine(p, first, position(p, p.choose(*dims), x.element))
        if in_place:
            return [first]
        last = numbers.alter(p, first) if p.chance() or not others else first
        return [last, first][: len(outs)]

    in_place = p.chance(0.12)
    out = p.order(x.rank) if p.chance(0.2) else dims
    shape = tuple(x.shape[dim] for dim in out)
    outs = [(shape, out)] * p.choose(1, 1, 1, 1, 1, 2)
    if in_place:
        outs = [(operand(p, shape, x.element), out)]
    results = generic(p, x.rank, operands, outs, body)
    return results[0] if len(results) == 1 else p.choose(*results, joined(p, *results))


def named_elementwise(p):
    x = p.pick(exact=True)
    x = fit(p, x, "i8" if x.element == "i1" else x.element, 10)
    y, name = operand(p, x.shape, x.element, 10), p.choose("add", "sub", "mul", "max")
    return named(p, name, [x, y], p.choose(x, empty(p, x.shape, x.element)), bound=100)


def transpose(p):
    x = p.pick()
    order = p.order(x.rank)
    start = empty(p, [x.shape[dim] for dim in order], x.element)
    return named(p, "transpose", [x], start, after=f"permutation = {order}")


def broadcast(p):
    x = p.pick(p.between(1, 3))
    shape, dim = list(x.shape), p.between(0, x.rank)
    shape.insert(dim, p.size(p.most_elements // x.size))
    return named(p, "broadcast", [x], empty(p, shape, x.element), after=f"dimensions = [{dim}]")


def reduce(p):
    x = p.pick()
    dims = list(range(x.rank))
    reduced = dims[-1:] if p.chance() else p.order(x.rank)[: p.between(1, x.rank)]
    kept = [dim for dim in dims if dim not in reduced]
    terms = math.prod(x.shape[dim] for dim in reduced)
    kind = numbers.reduction_kind(p, x.element, terms)
    name = "addf" if kind == "add" and is_float(x.element) else ARITH.get(kind, kind)

    def body(a, total):
        if kind == "add":
            a = numbers.tame(p, a, numbers.room_for(a.element, terms))
        bound = terms * a.bound + total.bound if kind == "add" else max(a.bound, total.bound)
        return [numbers.binary(p, name, *p.choose((a, total), (total, a)), bound=bound)]

    start = start_of(p, [x.shape[dim] for dim in kept], x.element)
    [result] = generic(p, x.rank, [(x, dims)], [(start, kept)], body, reduced)
    if p.chance():
        return result
    operands, outs = [(x, dims), (result, kept)], [(x.shape, dims)]
    return generic(p, x.rank, operands, outs, lambda a, b: [numbers.combine(p, a, b)])[0]


def argmax(p):
    x = p.pick(exact=True)
    dims, dim = list(range(x.rank)), p.between(0, x.rank - 1)
    kept = dims[:dim] + dims[dim + 1 :]
    outs = [(filled(p, [x.shape[d] for d in kept], e), kept) for e in (x.element, "i32")]

    def body(a, best, where):
        name = "cmpf ogt" if is_float(a.element) else "cmpi sgt"
        wins = p.op(f"arith.{name}, {a}, {best} : {a.type}", a, element="i1")
        here = position(p, dim, "i32")
        return [numbers.select(p, wins, a, best), numbers.select(p, wins, here, where)]

    results = generic(p, x.rank, [(x, dims)], outs, body, [dim])
    return p.choose(results[1], joined(p, *results))


def softmax(p):
    x = p.pick(exact=True)
    x = fit(p, x, "f32", 20)
    dim, start = p.choose(x.rank - 1, p.between(0, x.rank - 1)), empty(p, x.shape, "f32")
    return named(p, "softmax", [x], start, f"dimension({dim})", bound=1, exact=False)


def factors(p, a, right_shape, out_shape, terms):
    """Both factors and a start, and the facts of the result."""
    factor = "i8" if a.element == "i1" else a.element
    element = numbers.accumulator_for(p, factor, terms)
    room = math.sqrt(numbers.room_for(element, terms))
    a, b = fit(p, a, factor, room), operand(p, right_shape, factor, room)
    start = start_of(p, out_shape, element)
    return [a, b], start, {"bound": terms * a.bound * b.bound + start.bound}


def product(p):
    name, left, right, out = p.choose(
        *[("matmul", "mk", "kn", "mn")] * 3,
        ("batch_matmul", "bmk", "bkn", "bmn"),
        ("batch_reduce_matmul", "lmk", "lkn", "mn"),
        p.choose(("matvec", "mk", "k", "m"), ("vecmat", "k", "kn", "n"), ("dot", "k", "k", "")),
        *[("contract", p.choose("km", "mk", "bmk", "mbk", "mkl", "mpk"), "", "")] * 3,
    )
    a = p.pick(len(left))
    sizes = dict(zip(left, a.shape, strict=True))
    terms = sizes["k"] * sizes.get("l", 1)
    sizes["n"] = p.size(p.most_elements // max(a.size // terms, terms * sizes.get("b", 1)))
    maps = ""
    if name == "contract":
        loops = p.random.sample(list(sizes), len(sizes))
        right = [role for role in p.random.sample(loops, len(loops)) if role not in "mp"]
        out = [role for role in loops if role not in "kl"]
        spelled = (dims_map(len(loops), map(loops.index, used)) for used in (left, right, out))
        maps = f"indexing_maps = [{listed(spelled)}]"
    shapes = ([sizes[role] for role in used] for used in (right, out))
    operands, start, facts = factors(p, a, *shapes, terms)
    return named(p, name, operands, start, maps, **facts)


def convolution(p):
    """Capital letters are spatial: positions in the image and the result, taps in the filter."""
    name, image, kernel, out = p.choose(
        ("conv_2d_nhwc_hwcf", "nHWc", "HWcf", "nHWf"),
        ("conv_2d_nchw_fchw", "ncHW", "fcHW", "nfHW"),
        ("conv_2d_nhwc_fhwc", "nHWc", "fHWc", "nHWf"),
        ("conv_1d_nwc_wcf", "nWc", "Wcf", "nWf"),
        ("conv_1d_ncw_fcw", "ncW", "fcW", "nfW"),
        ("depthwise_conv_2d_nhwc_hwc", "nHWc", "HWc", "nHWc"),
        ("depthwise_conv_2d_nchw_chw", "ncHW", "cHW", "ncHW"),
        (p.choose("pooling_nhwc_max", "pooling_nhwc_sum"), "nHWc", "HW", "nHWc"),
        (p.choose("pooling_nchw_max", "pooling_nchw_sum"), "ncHW", "HW", "ncHW"),
    )
    x = p.pick(len(image))
    spatial = [role for role in image if role.isupper()]
    if p.chance():
        low = [p.between(0, 1) * (role in spatial) for role in image]
        x = p.pad(x, low, low)
    sizes = dict(zip(image, x.shape, strict=True))
    taps, strides, dilations = dict(sizes), [], []
    for role in spatial:
        strides.append(p.choose(1, 1, 2))
        dilations.append(p.choose(1, 1, 1, 2))
        taps[role] = min(p.choose(1, 2, 3, 3), (sizes[role] - 1) // dilations[-1] + 1)
        sizes[role] = (sizes[role] - (taps[role] - 1) * dilations[-1] - 1) // strides[-1] + 1
    terms = math.prod(taps[role] for role in kernel if role in spatial or role not in out)
    places = math.prod(sizes[role] for role in out if role != "f")
    sizes["f"] = taps["f"] = p.size(p.most_elements // max(places, terms))
    shapes = [taps[role] for role in kernel], [sizes[role] for role in out]
    operands, start, facts = factors(p, x, *shapes, terms)
    facts["bound"] += terms * operands[0].bound * name.startswith("pooling")
    kind = f"tensor<{len(spatial)}xi64>"
    how = f"{{strides = dense<{strides}> : {kind}, dilations = dense<{dilations}> : {kind}}}"
    return named(p, name, operands, start, how, **facts)


def gather(p):
    x = p.pick()
    dim, count = p.between(0, x.rank - 1), p.size(p.most_elements // x.size * min(x.shape))
    picks, size = operand(p, [count], "i32"), p.size_value(x.shape[dim])

    def body(pick):
        at = [p.scalar_op(f"linalg.index {d} : index") for d in range(x.rank)]
        at[dim] = numbers.binary(p, "remui", numbers.convert(p, "index_cast", pick, "index"), size)
        return [p.op(f"tensor.extract {x}[{listed(at)}] : {x.type}", x, kind="scalar", shape=())]

    outs = [((*x.shape[:dim], count, *x.shape[dim + 1 :]), list(range(x.rank)))]
    return generic(p, x.rank, [(picks, [dim])], outs, body)[0]


STEPS = {
    elementwise: 12,
    named_elementwise: 2,
    transpose: 3,
    broadcast: 2,
    reduce: 6,
    argmax: 1,
    softmax: 2,
    product: 7,
    convolution: 3,
    gather: 1,
}
