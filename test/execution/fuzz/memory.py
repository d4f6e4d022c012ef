"""Steps that read and write a few memrefs through views, so that accesses overlap."""

from dataclasses import dataclass

from vector_programs import flags, is_float, listed, shaped

from . import numbers, vectors
from .draft import Value, dims_map, types
from .numbers import STORED_BOUND


@dataclass(frozen=True)
class View(Value):
    """None stands for a `?`."""

    sizes: tuple = ()
    strides: tuple = ()
    offset: int | None = 0


def times(a, b):
    return 0 if 0 in (a, b) else None if None in (a, b) else a * b


def row_major(sizes):
    strides = [1]
    for size in sizes[:0:-1]:
        strides.insert(0, times(strides[0], size))
    return strides[: len(sizes)]


def view(name, shape, element, sizes, strides=None, offset=0):
    layout = f", strided<[{listed(strides or [])}], offset: {listed([offset])}>"
    text = shaped("memref", sizes, element, layout * (strides is not None))
    strides = tuple(strides or row_major(sizes))
    facts = STORED_BOUND, True, tuple(sizes), strides, offset
    return View(name, "memref", tuple(shape), element, text, *facts)


def subview(p, m, dense):
    offsets, shape, steps, offset = [], [], [], m.offset
    for dim, (size, stride) in enumerate(zip(m.shape, m.strides, strict=True)):
        steps.append(1 if dense and dim == m.rank - 1 else p.choose(1, 1, 1, 2, 3))
        most = (size - 1) // steps[-1] + 1
        shape.append(p.between((most + 1) // 2, most))
        room = size - 1 - (shape[-1] - 1) * steps[-1]
        fixed = p.between(0, room) if p.chance(0.6) else None
        offsets.append(p.index(0, room) if fixed is None else fixed)
        moved = times(fixed, stride)
        offset = None if None in (offset, moved) else offset + moved
    sizes = [None if p.chance(0.2) else size for size in shape]
    strides = list(map(times, m.strides, steps))
    counts = [size or p.hidden(n) for size, n in zip(sizes, shape, strict=True)]
    part = view(p.fresh(), shape, m.element, sizes, strides, offset)
    where = f"[{listed(offsets)}] [{listed(counts)}] {steps}"
    p.emit(f"{part} = memref.subview {m}{where} : {m.type} to {part.type}")
    return part


def transposed(p, m):
    order = p.order(m.rank)
    shape, sizes, strides = ([part[i] for i in order] for part in (m.shape, m.sizes, m.strides))
    turned = view(p.fresh(), shape, m.element, sizes, strides, m.offset)
    spelled = dims_map(m.rank, order).removeprefix("affine_map<")[:-1]
    p.emit(f"{turned} = memref.transpose {m} {spelled} : {m.type} to {turned.type}")
    return turned


def pick(p, dense=False):
    """With `dense`, neighbours in the last dimension are neighbours in memory."""
    m = p.random.choice(p.memories)
    while p.chance(0.35):
        m = transposed(p, m) if p.chance(0.25) and not dense else subview(p, m, dense)
    return m


def place(p, m, extents):
    """Indices from which so many elements in each dimension are in range."""
    at = [p.index(0, size - extent) for size, extent in zip(m.shape, extents, strict=True)]
    return f"{m}[{listed(at)}]"


def transfer(p):
    m, reads = pick(p), p.chance(0.55)
    rank = p.between(1, m.rank)
    dims = p.order(m.rank)[:rank] if p.chance(0.4) else list(range(m.rank - rank, m.rank))
    shape, inside, extents, left = [], [], [1] * m.rank, p.most_elements
    for dim in dims:
        inside.append(p.chance(0.6))
        most = min(left, m.shape[dim] + 3 * (not inside[-1]))
        shape.append(p.choose(most, p.size(most)))
        extents[dim] = shape[-1] if inside[-1] else 1
        left //= shape[-1]
    m_shape = [size for _, size in sorted(zip(dims, shape, strict=True))]
    under = f", {vectors.mask(p, m_shape)}" if p.chance(0.3) else ""
    if reads and p.chance(0.2):
        at = p.between(0, rank)
        dims.insert(at, "0"), shape.insert(at, p.size(left)), inside.insert(at, True)
    how = f"{{in_bounds = [{flags(inside)}], permutation_map = {dims_map(m.rank, dims)}}}"
    where = place(p, m, extents)
    if reads:
        padding = vectors.scalar(p, m.element, STORED_BOUND)
        text = f"vector.transfer_read {where}, {padding}{under} {how} : {m.type}, $"
        return p.op(text, m, kind="vector", shape=shape)
    x = vectors.operand(p, shape, m.element, STORED_BOUND)
    p.emit(f"vector.transfer_write {x}, {where}{under} {how} : {types(x, m)}")
    return None


def row(p):
    """Loads and stores of part of one row."""
    m = pick(p, dense=True)
    size = p.size(min(m.shape[-1], p.most_elements))
    where = place(p, m, [1] * (m.rank - 1) + [size])
    x = vectors.operand(p, [size], m.element, STORED_BOUND)
    on = vectors.mask(p, [size])
    name = p.choose(*"load store maskedload maskedstore expandload compressstore".split())
    operands = [x] if name == "store" else [] if name == "load" else [on, x]
    if name == "store":
        p.emit(f"vector.store {x}, {where} : {types(m, x)}")
    elif name == "load":
        return p.op(f"vector.load {where} : {m.type}, $", x, m)
    elif name.endswith("store"):
        p.emit(f"vector.{name} {where}, {listed(operands)} : {types(m, *operands)}")
    else:
        return p.op(f"vector.{name} {where}, {on}, {x} : {types(m, on, x)} into $", x, m)
    return None


def indexed(p):
    m = pick(p, dense=True)
    size = p.size(min(m.shape[-1], p.most_elements))
    reach = p.between(size, m.shape[-1])
    x, on = vectors.operand(p, [size], m.element, STORED_BOUND), vectors.mask(p, [size])
    offsets = p.op(f"arith.constant dense<{p.order(reach)[:size]}> : $", x, element="i32")
    gathers = p.chance()
    if gathers and p.chance():
        drawn = vectors.operand(p, [size], "i32")
        offsets = numbers.binary(p, "remui", drawn, p.constant(reach, drawn))
    where = place(p, m, [1] * (m.rank - 1) + [reach])
    text = f"{where} [{offsets}], {on}, {x} : {types(m, offsets, on, x)}"
    if gathers:
        return p.op(f"vector.gather {text} into $", x, m)
    p.emit(f"vector.scatter {text}")
    return None


def element(p):
    m = pick(p)
    where = place(p, m, [1] * m.rank)
    if p.chance(0.4):
        return p.op(f"memref.load {where} : {m.type}", m, kind="scalar", shape=())
    x = vectors.scalar(p, m.element, STORED_BOUND)
    if p.chance(0.3) and m.element in ("i8", "i16", "i32", "f16", "f32"):
        kind = "maximumf" if is_float(m.element) else p.choose("addi", "maxs", "ori", "muli")
        return p.op(f"memref.atomic_rmw {kind} {x}, {where} : ({types(x, m)}) -> $", x, m)
    p.emit(f"memref.store {x}, {where} : {m.type}")
    return None


STEPS = {transfer: 10, row: 3, indexed: 1, element: 3}
