"""The vector ops that move elements or make masks, against numpy."""

import math

import numpy as np
from vector_programs import VSCALE, Case, Value, bits_of, listed, spread


def factors(p, count):
    """A random shape of `count` elements."""
    shape = []
    for _ in range(p.random.randint(0, 3)):
        shape.append(p.random.choice([d for d in range(1, count + 1) if count % d == 0]))
        count //= shape[-1]
    return shape if count == 1 and p.chance() else [*shape, count]


def shape_cast(p):
    x = p.vector(p.shape(), p.element())
    for _ in range(2):
        data = x.data.reshape(factors(p, x.data.size))
        x = p.op(f"vector.shape_cast {x} : {x.type} to $", data, x.element)
        p.output(x)


def shuffle(p):
    shape, element = p.shape(), p.element()
    a = p.vector(shape, element)
    b = p.vector([p.random.randint(1, 6), *shape[1:]] if shape else [], element)
    both = np.concatenate([np.atleast_1d(a.data), np.atleast_1d(b.data)])
    picks = [p.random.randrange(len(both)) for _ in range(p.random.randint(1, len(both) + 2))]
    if p.chance():
        picks[p.random.randrange(len(picks))] = -1
    result = p.op(f"vector.shuffle {a}, {b} {picks} : {a.type}, {b.type}", both[picks], element)
    p.output(result, poison=np.reshape(picks, [-1] + [1] * (both.ndim - 1)) < 0)


def transpose(p):
    x = p.vector(p.shape(2 * p.large, 4), p.element())
    order = p.random.sample(range(x.data.ndim), x.data.ndim)
    if p.large:
        order = [*range(1, x.data.ndim), 0]
    text = f"vector.transpose {x}, {order} : {x.type} to $"
    p.output(p.op(text, x.data.transpose(order), x.element))


def broadcast(p):
    shape, element = p.shape(0, 4), p.element()
    narrow = [1 if p.chance(0.4) else size for size in shape[p.random.randint(0, len(shape)) :]]
    x = p.scalar(element) if p.chance(0.2) else p.vector(narrow, element)
    text = f"vector.broadcast {x} : {x.type} to $"
    p.output(p.op(text, np.broadcast_to(x.data, shape), element))


def position(p, shape):
    """Some leading coordinates, static or dynamic, as text and as numbers."""
    texts, numbers = [], []
    for size in shape[: p.random.randint(min(1, len(shape)), len(shape))]:
        at = p.varying(0, size - 1) if p.chance() else p.random.randrange(size)
        texts.append(at)
        numbers.append(int(at.data) if isinstance(at, Value) else at)
    return listed(texts), tuple(numbers)


def extract(p):
    x = p.vector(p.shape(), p.element())
    text, at = position(p, x.shape)
    text = f"vector.extract {x}[{text}] : $ from {x.type}"
    p.output(p.op(text, x.data[at], x.element, is_vector=len(at) < x.data.ndim))


def insert(p):
    x = p.vector(p.shape(), p.element())
    text, at = position(p, x.shape)
    rest = x.shape[len(at) :]
    part = p.vector(rest, x.element) if rest else p.scalar(x.element)
    data = x.data.copy()
    data[at] = part.data
    p.output(p.op(f"vector.insert {part}, {x}[{text}] : {part.type} into $", data, x.element))


def poison_position(p):
    """The result is poison, so only the way there is checked."""
    x = p.vector(p.shape(2), p.element())
    row = p.op(f"vector.extract {x}[-1] : $ from {x.type}", x.data[0], x.element)
    text = f"vector.insert {row}, {x}[0] : {row.type} into $"
    first = np.zeros(x.shape, bool)
    first[0] = True
    p.output(p.op(text, x.data, x.element), poison=first)


def window(p, shape):
    sizes = [p.random.randint(1, size) for size in shape]
    offsets = [p.random.randint(0, whole - size) for whole, size in zip(shape, sizes, strict=True)]
    return offsets, sizes


def slices(offsets, sizes):
    return tuple(slice(at, at + size) for at, size in zip(offsets, sizes, strict=True))


def extract_strided_slice(p):
    x = p.vector(p.shape(1), p.element())
    offsets, sizes = window(p, x.shape[: p.random.randint(1, x.data.ndim)])
    attributes = f"offsets = {offsets}, sizes = {sizes}, strides = {[1] * len(sizes)}"
    text = f"vector.extract_strided_slice {x} {{{attributes}}} : {x.type} to $"
    p.output(p.op(text, x.data[slices(offsets, sizes)], x.element))


def insert_strided_slice(p):
    x = p.vector(p.shape(1), p.element())
    offsets, sizes = window(p, x.shape)
    dropped = p.random.randrange(len(sizes))
    part = p.vector(sizes[dropped:], x.element)
    data = x.data.copy()
    data[slices(offsets, [1] * dropped + part.shape)] = part.data
    attributes = f"offsets = {offsets}, strides = {[1] * part.data.ndim}"
    text = f"vector.insert_strided_slice {part}, {x} {{{attributes}}} : {part.type} into $"
    p.output(p.op(text, data, x.element))


def interleave(p):
    shape, element = p.shape(), p.element()
    a, b = p.vector(shape, element), p.vector(shape, element)
    data = np.stack([a.data, b.data], -1).reshape([*shape[:-1], -1])
    p.output(p.op(f"vector.interleave {a}, {b} : {a.type} -> $", data, element))


def deinterleave(p):
    shape = p.shape(1)
    x = p.vector([*shape[:-1], 2 * shape[-1]], p.element())
    even, odd = (Value(p.fresh(), x.data[..., i::2], x.element) for i in range(2))
    p.emit(f"{even}, {odd} = vector.deinterleave {x} : {x.type} -> {even.type}")
    p.output(even)
    p.output(odd)


def to_and_from_elements(p):
    x = p.vector(factors(p, p.random.choice([1, 2, 7, 12, 30])), p.element())
    names = [p.fresh() for _ in range(x.data.size)]
    p.emit(f"{listed(names)} = vector.to_elements {x} : {x.type}")
    shape = factors(p, p.random.choice([1, 4, 5, 18]))
    picks = p.random.choices(range(len(names)), k=math.prod(shape))
    text = f"vector.from_elements {listed(names[i] for i in picks)} : $"
    p.output(p.op(text, x.data.reshape(-1)[picks].reshape(shape), x.element))


def step(p):
    steps = p.op("vector.step : $", np.arange(p.shape(1, 1)[0]), "index")
    start = p.varying(-50, 50)
    starts = np.full(steps.shape, start.data)
    starts = p.op(f"vector.broadcast {start} : index to $", starts, "index")
    p.output(p.op(f"arith.addi {steps}, {starts} : $", steps.data + starts.data, "index"))


def bitcast(p):
    integers = ["i1", "i4", "i8", "i16", "i32", "i64"]
    source, result = p.element([*integers, "f32", "f16"]), p.element(integers)
    have, want = bits_of(source), bits_of(result)
    shape = p.shape(1, 2)
    shape[-1] = min(shape[-1], shape[-1] if p.large else 5) * max(want // have, 1)
    x = p.vector(shape, source)
    octets = np.ascontiguousarray(x.data)[..., None].view(np.uint8)
    bits = np.unpackbits(octets, axis=-1, bitorder="little")[..., :have]
    bits = bits.reshape([*shape[:-1], -1, want]).astype(np.uint64)
    data = (bits << np.arange(want, dtype=np.uint64)).sum(-1).view(np.int64)
    p.output(p.op(f"vector.bitcast {x} : {x.type} to $", data, result))


def masks(p):
    shape = p.shape(1)
    ends = [p.random.randint(1, size) for size in shape] if p.chance(0.8) else [0] * len(shape)
    data = np.zeros(shape, bool)
    data[tuple(map(slice, ends))] = True
    p.output(p.op(f"vector.constant_mask {ends} : $", data, "i1"))
    p.output(p.mask(shape))
    end = p.varying(-1, 2)
    p.output(p.op(f"vector.create_mask {end} : $", end.data > 0, "i1"))


def scalable(p):
    element, unit = p.element(), p.random.choice([1, 2, 4])
    lanes = unit * VSCALE
    source, result = (p.memory(p.draw([2 * lanes + 1], element), element) for _ in range(2))
    half, whole, mask = (
        f"vector<[{n * unit}]x{t}>" for n, t in [(1, element), (2, element), (2, "i1")]
    )
    zero, one, padding = p.constant(0), p.constant(1), p.constant(1, element)
    all_on = p.define(f"vector.constant_mask [{2 * unit}] : {mask}")
    read = f"vector.transfer_read {source}[{zero}], {padding}, {all_on}"
    x = p.define(f"{read} : {source.type}, {whole}")
    upper = p.define(f"vector.scalable.extract {x}[{unit}] : {half} from {whole}")
    x = p.define(f"vector.scalable.insert {upper}, {x}[0] : {half} into {whole}")
    fixed = p.vector([unit], element)
    x = p.define(f"vector.scalable.insert {fixed}, {x}[{unit}] : {fixed.type} into {whole}")
    p.emit(f"vector.transfer_write {x}, {result}[{one}] : {whole}, {result.type}")
    result.data[1:] = np.tile(source.data[lanes:-1], 2)
    result.data[1 + unit : 1 + 2 * unit] = fixed.data
    p.output(p.op("vector.vscale", VSCALE, "index", is_vector=False))


GENERATORS = [
    shape_cast,
    shuffle,
    transpose,
    broadcast,
    extract,
    insert,
    poison_position,
    extract_strided_slice,
    insert_strided_slice,
    interleave,
    deinterleave,
    to_and_from_elements,
    step,
    bitcast,
    masks,
]
LARGE = [transpose, shape_cast, insert_strided_slice, insert, interleave, broadcast]


@spread([*GENERATORS, scalable], large=LARGE)
def test_rearranging(draw, target):
    Case.generate(**draw).run(target)
