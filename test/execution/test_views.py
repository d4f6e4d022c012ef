"""Every kind of access through random chains of memref views, against numpy's views."""

import dataclasses
import math

import numpy as np
import test_transfers
from vector_programs import Case, affine_map, listed, row_major, spread


def times(*factors):
    return None if None in factors else math.prod(factors)


def strides_of(memory):
    """As the type gives them."""
    if memory.strides is not None:
        return memory.strides
    return [times(*memory.sizes[i + 1 :]) for i in range(len(memory.sizes))]


def derive(p, source, text, **changes):
    view = dataclasses.replace(source, name=p.fresh(), **changes)
    assert np.shares_memory(view.data, source.data)
    p.emit(f"{view} = {text} : {source.type} {'into' if '_shape' in text else 'to'} {view.type}")
    return view


def mixed(p, numbers):
    """Some become operands. Gives the text, and what the types still know."""
    known = [None if p.chance(0.25) else number for number in numbers]
    texts = [p.uniform(n) if k is None else n for n, k in zip(numbers, known, strict=True)]
    return f"[{listed(texts)}]", known


def subview(p, memory):
    offsets = [p.random.randrange((size + 1) // 2) for size in memory.shape]
    steps = p.random.choices([1, 1, 1, 2, 3], k=len(offsets))
    data = memory.data[(*(slice(a, None, b) for a, b in zip(offsets, steps, strict=True)), ...)]
    shape = [1 if p.chance(0.2) else p.random.randint((n + 1) // 2, n) for n in data.shape]
    texts, (offsets, sizes, steps) = zip(
        *(mixed(p, x) for x in (offsets, shape, steps)), strict=True
    )
    strides = strides_of(memory)
    moves = [0 if at == 0 else times(at, by) for at, by in zip(offsets, strides, strict=True)]
    offset = None if None in [*moves, memory.offset] else memory.offset + sum(moves)
    kept = [i for i, size in enumerate(sizes) if size != 1 or p.chance(0.3)]
    if p.for_stock and None in strides + steps:
        kept = range(len(sizes))  # Stock MLIR may drop the wrong dimension.
    return derive(
        p,
        memory,
        f"memref.subview {memory}{' '.join(texts)}",
        data=data[(*(slice(n) if i in kept else 0 for i, n in enumerate(shape)), ...)],
        sizes=[sizes[i] for i in kept],
        strides=[times(strides[i], steps[i]) for i in kept],
        offset=offset,
    )


def transpose(p, memory):
    rank, strides = memory.data.ndim, strides_of(memory)
    if rank < 2:
        return memory
    order = p.random.sample(range(rank), rank)
    text = affine_map(rank, order).removeprefix("affine_map<").removesuffix(">")
    return derive(
        p,
        memory,
        f"memref.transpose {memory} {text}",
        data=memory.data.transpose(order),
        sizes=[memory.sizes[i] for i in order],
        strides=[strides[i] for i in order],
    )


def cast(p, memory):
    def forget(numbers):
        return [None if p.chance(0.4) else number for number in numbers]

    strides = strides_of(memory)
    changes = {"sizes": forget(memory.sizes), "strides": forget(strides[:-1]) + strides[-1:]}
    return derive(p, memory, f"memref.cast {memory}", offset=None, **changes)


def groups(rank, dim):
    """The reassociation that pairs `dim` with the next of `rank` dimensions."""
    return [[i, i + 1] if i == dim else [i] for i in range(rank) if i != dim + 1]


def expand_shape(p, memory):
    if not memory.sizes or None in memory.sizes or len(memory.sizes) > 3:
        return memory
    dim = p.random.randrange(len(memory.sizes))
    size, strides = memory.sizes[dim], memory.strides
    inner = p.random.choice([d for d in range(1, size + 1) if size % d == 0])
    sizes = [*memory.sizes[:dim], size // inner, inner, *memory.sizes[dim + 1 :]]
    if strides is not None:
        strides = [*strides[:dim], times(strides[dim], inner), *strides[dim:]]
    text = f"memref.expand_shape {memory} {groups(len(sizes), dim)} output_shape {sizes}"
    return derive(p, memory, text, data=memory.data.reshape(sizes), sizes=sizes, strides=strides)


def collapse_shape(p, memory):
    sizes, strides = memory.sizes, strides_of(memory)
    if None in sizes + strides:
        return memory
    contiguous = [
        dim
        for dim in range(len(sizes) - 1)
        if strides[dim] == strides[dim + 1] * sizes[dim + 1] and sizes[dim + 1] > 1
    ]
    if not contiguous:
        return memory
    dim = p.random.choice(contiguous)
    text = f"memref.collapse_shape {memory} {groups(len(sizes), dim)}"
    sizes = [*sizes[:dim], sizes[dim] * sizes[dim + 1], *sizes[dim + 2 :]]
    strides = memory.strides and strides[:dim] + strides[dim + 1 :]
    return derive(p, memory, text, data=memory.data.reshape(sizes), sizes=sizes, strides=strides)


def reinterpret_cast(p, memory):
    """Rows with gaps between them, in a whole buffer."""
    flat = memory.data.reshape(-1)
    offset = p.random.randrange(flat.size // 4 + 1)
    pitch = p.random.choice([row_major(memory.shape)[0], math.isqrt(flat.size - offset)])
    pitch = min(pitch, flat.size - offset)
    shape = [(flat.size - offset) // pitch, p.random.randint((pitch + 1) // 2, pitch)]
    data = flat[offset:][: shape[0] * pitch].reshape(-1, pitch)[:, : shape[1]]
    (at, [offset]), (size, sizes), (step, strides) = (
        mixed(p, x) for x in ([offset], shape, [pitch])
    )
    text = (
        f"memref.reinterpret_cast {memory} to offset: {at}, sizes: {size}, strides: {step[:-1]}, 1]"
    )
    return derive(p, memory, text, data=data, sizes=sizes, strides=[*strides, 1], offset=offset)


def view(p, element=None):
    element = element or p.element()
    shape = p.shape(2) if p.large else p.random.choices([4, 6, 7, 8, 12], k=p.random.randint(1, 3))
    memory = p.memory(p.draw(shape, element), element, dynamic=p.chance(0.3))
    if not p.threaded and p.chance(0.2):
        memory = reinterpret_cast(p, memory)
    steps = [subview, subview, subview, transpose, cast, expand_shape, collapse_shape]
    for step in p.random.choices(steps, k=1 if p.large else p.random.randint(1, 4)):
        memory = step(p, memory)
    return memory


def scalars(p):
    memory = view(p)

    def place():
        at = tuple(p.random.randrange(size) for size in memory.shape)
        return at, f"{memory}[{p.indices(at)}] : {memory.type}"

    dialects = ["memref"] if p.threaded else ["memref", "affine"]
    at, text = place()
    text = f"{p.random.choice(dialects)}.load {text}"
    p.output(p.op(text, memory.data[at], memory.element, is_vector=False))
    x, (at, text) = p.scalar(memory.element), place()
    p.emit(f"{p.random.choice(dialects)}.store {x}, {text}")
    memory.data[at] = x.data


def atomics(p):
    memory = view(p, "i32")
    x, at = p.scalar("i32", 9), tuple(p.random.randrange(size) for size in memory.shape)
    text = f"memref.atomic_rmw addi {x}, {memory}[{p.indices(at)}] : (i32, {memory.type}) -> $"
    p.output(p.op(text, memory.data[at], "i32", is_vector=False))
    memory.data[at] += x.data


def reads(p):
    test_transfers.read_from(p, view(p))


def writes(p):
    test_transfers.write_to(p, view(p))


def rows(p):
    memory = view(p)
    while strides_of(memory)[-1:] != [1]:
        memory = view(p)
    p.random.choice(test_transfers.ROW_ACCESSES)(p, memory)


def copy(p):
    source = view(p)
    element, order = source.element, list(range(source.data.ndim))[::-1]
    target = p.memory(p.draw([2 * size for size in source.shape[::-1]], element), element)
    strides = [2 * stride for stride in row_major(target.shape)]
    sizes, zeros, twos = source.shape[::-1], [0] * len(order), [2] * len(order)
    data = target.data[(*(slice(None, None, 2) for _ in order), ...)]
    text = f"memref.subview {target}{zeros} {sizes} {twos}"
    target = derive(p, target, text, data=data, sizes=sizes, strides=strides)
    text = affine_map(len(order), order).removeprefix("affine_map<").removesuffix(">")
    if len(order) > 1:
        changes = {"data": data.T, "sizes": sizes[::-1], "strides": strides[::-1]}
        target = derive(p, target, f"memref.transpose {target} {text}", **changes)
    p.emit(f"memref.copy {source}, {target} : {source.type} to {target.type}")
    target.data[...] = source.data


GENERATORS = [scalars, atomics, reads, writes, rows, copy]


@spread(GENERATORS, draws=3, large=[copy, reads, writes])
def test_views(draw, target):
    Case.generate(**draw).run(target)
