"""Transfers and the other vector loads and stores, against numpy."""

import dataclasses

import numpy as np
from vector_programs import Case, affine_map, flags, listed, shaped, spread


@dataclasses.dataclass
class Transfer:
    """A random transfer on `memory`: `dims` has None for a broadcast."""

    starts: list
    dims: list
    shape: list
    in_bounds: list

    @classmethod
    def draw(cls, p, memory, broadcasts):
        extents = memory.shape
        rank = len(extents)
        count = rank if p.large else p.random.randint(min(rank, p.chance(0.9)), rank)
        dims = list(range(rank - count, rank))
        if p.chance():
            dims = p.random.sample(range(rank), count)
        starts = [p.random.randrange(min(extent, 4) if p.large else extent) for extent in extents]
        shape, in_bounds = [], []
        for dim in dims:
            if p.chance(0.05):
                starts[dim] = extents[dim] + 1
            room = extents[dim] - starts[dim]
            overhang = room < 1 or p.chance(0.4)
            shape.append(max(room, 0) + p.random.randint(1, 3) if overhang else room)
            if not overhang and not p.large:
                shape[-1] = p.random.randint(1, room)
            in_bounds.append(not overhang and p.chance(0.7))
        while broadcasts and len(dims) < 4 and p.chance(0.3):
            at = p.random.randint(0, len(dims))
            dims.insert(at, None)
            shape.insert(at, p.random.randint(1, 4))
            in_bounds.insert(at, True)
        return cls(starts, dims, shape, in_bounds)

    @property
    def mask_order(self):
        return [self.dims.index(d) for d in range(len(self.starts)) if d in self.dims]

    def draw_mask(self, p):
        """A mask, which follows the order of memory, and its value for each element."""
        if not self.mask_order or p.chance():
            return None, np.ones(self.shape, bool)
        mask = p.mask([self.shape[i] for i in self.mask_order])
        grid = np.indices(self.shape)
        return mask, mask.data[tuple(grid[i] for i in self.mask_order)]

    def places(self, memory):
        """Each element's indices, clamped, and whether they lie inside the memory."""
        grid, inside, indices = np.indices(self.shape), np.ones(self.shape, bool), []
        for dim, (start, extent) in enumerate(zip(self.starts, memory.shape, strict=True)):
            steps = grid[self.dims.index(dim)] if dim in self.dims else np.zeros(self.shape, int)
            inside &= start + steps < extent
            indices.append(np.minimum(start + steps, extent - 1))
        return tuple(indices), inside

    @property
    def attributes(self):
        order = affine_map(len(self.starts), self.dims)
        return f"{{permutation_map = {order}, in_bounds = [{flags(self.in_bounds)}]}}"


def read_from(p, memory):
    transfer = Transfer.draw(p, memory, broadcasts=True)
    indices, inside = transfer.places(memory)
    mask, enabled = transfer.draw_mask(p)
    padding = p.scalar(memory.element)
    data = np.where(inside & enabled, memory.data[indices], padding.data)
    head = f"vector.transfer_read {memory}[{p.indices(transfer.starts)}], {padding}"
    tail = f"{transfer.attributes} : {memory.type}, $"
    if not mask or p.chance():
        text = f"{head}{f', {mask}' if mask else ''} {tail}"
    else:
        operands = str(mask)
        if not p.for_stock and p.chance():
            passed = p.vector(transfer.shape, memory.element)
            operands, data = f"{mask}, {passed}", np.where(enabled, data, passed.data)
        name = p.fresh()
        body = f"{name} = {head} {tail}\n vector.yield {name} : $"
        text = f"vector.mask {operands} {{ {body} }} : {mask.type} -> $"
    p.output(p.op(text, data, memory.element))


def write_to(p, memory):
    transfer = Transfer.draw(p, memory, broadcasts=False)
    indices, inside = transfer.places(memory)
    mask, enabled = transfer.draw_mask(p)
    x = p.vector(transfer.shape, memory.element)
    stored = inside & enabled
    memory.data[tuple(index[stored] for index in indices)] = x.data[stored] if indices else x.data
    head = f"vector.transfer_write {x}, {memory}[{p.indices(transfer.starts)}]"
    tail = f"{transfer.attributes} : {x.type}, {memory.type}"
    is_tensor = memory.kind == "tensor"
    if not mask or p.chance():
        text = f"{head}{f', {mask}' if mask else ''} {tail}"
    else:
        text = f"vector.mask {mask} {{ {head} {tail} }} : {mask.type}"
        text += f" -> {memory.type}" * is_tensor
    if is_tensor:
        p.results.append(dataclasses.replace(memory, name=p.define(text)))
    else:
        p.emit(text)


def buffer(p, lowest=0, highest=3):
    element = p.element()
    return p.memory(p.draw(p.shape(lowest, highest), element), element, dynamic=True)


def buffer_or_tensor(p):
    if p.threaded or p.chance(0.7):
        return buffer(p)
    element = p.element()
    return p.tensor(p.draw(p.shape(), element), element)


def transfer_read(p):
    read_from(p, buffer_or_tensor(p))


def transfer_write(p):
    write_to(p, buffer_or_tensor(p))


def block(p, memory, rank):
    """A vector's worth of the last dimensions, as text and as a numpy view."""
    starts = [p.random.randrange(min(size, 4) if p.large else size) for size in memory.shape]
    outer = len(starts) - rank
    spans = [
        slice(start, size if p.large else p.random.randint(start + 1, size))
        for start, size in zip(starts[outer:], memory.shape[outer:], strict=True)
    ]
    return f"{memory}[{p.indices(starts)}]", memory.data[(*starts[:outer], *spans, ...)]


def load_and_store(p, memory=None):
    memory = memory or buffer(p)
    highest = min(memory.data.ndim, 1) if p.for_stock else memory.data.ndim
    place, data = block(p, memory, highest if p.large else p.random.randint(0, highest))
    p.output(p.op(f"vector.load {place} : {memory.type}, $", data, memory.element))
    place, data = block(p, memory, p.random.randint(0, highest))
    x = p.vector(data.shape, memory.element)
    p.emit(f"vector.store {x}, {place} : {memory.type}, {x.type}")
    data[...] = x.data


def masked_row(p, memory):
    place, data = block(p, memory, 1)
    mask, x = p.mask(list(data.shape)), p.vector(data.shape, memory.element)
    return f"{place}, {mask}, {x} : {memory.type}, {mask.type}, {x.type}", data, mask.data, x.data


def masked_load_and_store(p, memory=None):
    memory = memory or buffer(p, 1, 2)
    operands, data, on, passed = masked_row(p, memory)
    text = f"vector.maskedload {operands} into $"
    p.output(p.op(text, np.where(on, data, passed), memory.element))
    operands, data, on, stored = masked_row(p, memory)
    p.emit(f"vector.maskedstore {operands}")
    data[on] = stored[on]


def expand_and_compress(p, memory=None):
    memory = memory or buffer(p, 1, 1 if p.large else 2)
    operands, data, on, passed = masked_row(p, memory)
    expanded = passed.copy()
    expanded[on] = data[: on.sum()]
    p.output(p.op(f"vector.expandload {operands} into $", expanded, memory.element))
    operands, data, on, stored = masked_row(p, memory)
    p.emit(f"vector.compressstore {operands}")
    data[: on.sum()] = stored[on]


def indexed_row(p, memory, distinct):
    """Masked-off offsets point far outside."""
    place, row = block(p, memory, 1)
    shape = list(row.shape) if distinct else p.shape(1, 1 if p.for_stock else 2)
    if distinct and shape[0] % 2 == 0 and not p.for_stock:
        shape = [2, shape[0] // 2]
    picks = p.numbers.permutation(len(row)) if distinct else p.numbers.integers(0, len(row), shape)
    mask, x = p.mask(shape), p.vector(shape, memory.element)
    picks = picks.reshape(shape)
    offsets = p.load(np.where(mask.data, picks, 30000), p.random.choice(["i16", "i32", "index"]))
    types = f"{memory.type}, {offsets.type}, {mask.type}, {x.type}"
    return f"{place}[{offsets}], {mask}, {x} : {types}", row, picks, mask.data, x.data


def gather_and_scatter(p, memory=None):
    memory = memory or buffer(p, 1, 1 if p.large else 2)
    operands, row, picks, on, passed = indexed_row(p, memory, distinct=False)
    text = f"vector.gather {operands} into $"
    p.output(p.op(text, np.where(on, row[picks], passed), memory.element))
    operands, row, picks, on, stored = indexed_row(p, memory, distinct=True)
    p.emit(f"vector.scatter {operands}")
    row[picks[on]] = stored[on]


def type_cast(p):
    x = p.vector(
        [*p.shape(1, 2), p.random.choice([4, 8] if p.for_stock else [1, 3, 4])], p.element()
    )
    split = p.random.randint(1, x.data.ndim - 1)
    row = shaped("vector", x.shape[split:], x.element)
    rows, whole = shaped("memref", x.shape[:split], row), f"memref<{x.type}>"
    memory = p.define(f"memref.alloca() : {whole}")
    p.emit(f"memref.store {x}, {memory}[] : {whole}")
    cast = p.define(f"vector.type_cast {memory} : {whole} to {rows}")
    at = [p.varying(0, size - 1) for size in x.shape[:split]]
    data = x.data[tuple(i.data for i in at)]
    p.output(p.op(f"memref.load {cast}[{listed(at)}] : {rows}", data, x.element))


def memref_of_vectors(p):
    """Fills one through a strided view, and reads past its end with a vector as padding."""
    element, inner, count = p.element(), p.random.choice([[1], [3], [4], [2, 3]]), 3
    x, padding = p.vector([count, *inner], element), p.vector(inner, element)
    whole = f"memref<{2 * count}x{padding.type}>"
    odd = f"memref<{count}x{padding.type}, strided<[2], offset: 1>>"
    memory = p.define(f"memref.alloca() : {whole}")
    data = np.repeat(x.data, 2, axis=0)
    # MLIR's verifier wants the memref to have at least the rank of what vector.load gives.
    stores = ["memref.store {}"] + [f"vector.store {{}}, {padding.type}"] * (len(inner) == 1)
    for i in range(count):
        value = p.vector(inner, element)
        store = p.random.choice(stores)
        p.emit(store.format(f"{value}, {memory}[{p.constant(2 * i)}] : {whole}"))
        data[2 * i] = value.data
    view = p.define(f"memref.subview {memory}[1] [{count}] [2] : {whole} to {odd}")
    p.emit(f"vector.transfer_write {x}, {view}[{p.constant(0)}] : {x.type}, {odd}")
    start = p.varying(0, 2 * count)
    padded = np.concatenate([data, np.broadcast_to(padding.data, [4, *inner])])
    text = f"vector.transfer_read {memory}[{start}], {padding} : {whole}, $"
    p.output(p.op(text, padded[start.data : start.data + 4], element))
    place = f"{memory}[{p.index(3)}] : {whole}"
    text = f"vector.load {place}, $" if len(inner) == 1 else f"memref.load {place}"
    p.output(p.op(text, data[3], element))


TRANSFERS = [transfer_read, transfer_write]
ROW_ACCESSES = [load_and_store, masked_load_and_store, expand_and_compress, gather_and_scatter]
GENERATORS = [*TRANSFERS, *ROW_ACCESSES, type_cast, memref_of_vectors]


@spread(TRANSFERS, draws=6, large=TRANSFERS + TRANSFERS[::-1])
def test_transfers(draw, target):
    Case.generate(**draw).run(target)


@spread([*ROW_ACCESSES, type_cast, memref_of_vectors], large=[expand_and_compress, load_and_store])
def test_loads_and_stores(draw, target):
    Case.generate(**draw).run(target)
