"""Tensors and memrefs together: `to_buffer`, `to_tensor` and globals, with stores around them."""

from vector_programs import listed

from . import carry, linalg, memory, updates
from .draft import literal
from .updates import Updates


class Buffers(Updates):
    def menu(self):
        around = {updates.insert: 2, updates.update: 3, updates.slices: 2, updates.fill: 1}
        control = {step: weight for step, weight in carry.steps(self).items() if step != carry.call}
        return STEPS | around | control

    def any_buffer(self):
        buffers = [value for value in self.pool if value.kind == "memref"]
        return self.among(buffers) if buffers and self.chance(0.85) else self.step(new_buffer)

    def buffer_like(self, x):
        return memory.view(self.fresh(), x.shape, x.element, self.known(x.shape))

    def tensor_like(self, m):
        return self.value("tensor", m.shape, m.element)


def allocate(p, m):
    sizes = [p.size_value(size) for size in m.shape if size in p.dynamic]
    p.emit(f"{m} = memref.alloc({listed(sizes)}) : {m.type}")
    return m


def write_all(p, x, m):
    p.emit(
        f"bufferization.materialize_in_destination {x} in writable {m} : ({x.type}, {m.type}) -> ()"
    )


def new_buffer(p):
    x = p.any_value()
    m, source = p.buffer_like(x), p.choose("argument", "tensor", "tensor", "allocation", "global")
    if source == "tensor":
        p.emit(f"{m} = bufferization.to_buffer {x} : {x.type} to {m.type}")
    elif source == "allocation":
        write_all(p, x, allocate(p, m))
    elif source == "global" and "?" not in m.type:
        name, data = f"@g{p.steps}", literal(p.draw(m.name, m.shape, m.element), m.element)
        p.symbols.append((name, f'memref.global "private" {name} : {m.type} = dense<{data}>'))
        p.emit(f"{m} = memref.get_global {name} : {m.type}")
    else:
        p.declare(m)
    return m


def to_tensor(p, m, how=""):
    return p.op(f"bufferization.to_tensor {m} {how} : {m.type} to $", p.tensor_like(m))


def snapshot(p, m=None):
    return to_tensor(p, m or p.any_buffer())


def store(p, m=None):
    m = m or p.any_buffer()
    p.emit(
        f"memref.store {updates.some_scalar(p, m.element)}, {m}[{updates.place(p, m)}] : {m.type}"
    )


def loaded(p, m, at):
    return p.op(f"memref.load {m}[{at}] : {m.type}", m, kind="scalar", shape=())


def load(p):
    m = p.any_buffer()
    value, x = loaded(p, m, updates.place(p, m)), p.any_like(p.tensor_like(m))
    return p.op(f"tensor.insert {value} into {x}[{updates.place(p, x)}] : $", x)


def overwrite(p, m=None):
    m = m or p.any_buffer()
    if p.chance(0.3):
        value = updates.some_scalar(p, m.element)
        return p.emit(f"linalg.fill ins({value} : {m.element}) outs({m} : {m.type})")
    return write_all(p, p.any_like(p.tensor_like(m)), m)


def generate(p, m=None):
    """A tensor whose body reads a buffer, as that is now."""
    m = m or p.any_buffer()
    if p.chance():
        outs = [(m.shape, list(range(m.rank)))]

        def body():
            at = [p.scalar_op(f"linalg.index {dim} : index") for dim in range(m.rank)]
            return [loaded(p, m, listed(at))]

        return linalg.generic(p, m.rank, [], outs, body)[0]
    at, element = [p.fresh() for _ in m.shape], p.fresh()
    sizes = [p.size_value(size) for size in m.shape if size in p.dynamic]
    lines = [
        f"tensor.generate {listed(sizes)} {{",
        f"^bb0({listed(f'{index}: index' for index in at)}):",
        f"{element} = memref.load {m}[{listed(at)}] : {m.type}",
        f"tensor.yield {element} : {m.element}",
        "} : $",
    ]
    return p.op("\n".join(lines), p.tensor_like(m))


def read_after_write(p):
    """A tensor from a buffer, a write to that buffer, and only then a use of the tensor."""
    m = p.any_buffer()
    old = p.choose(snapshot, generate, generate)(p, m)
    p.choose(store, overwrite)(p, m)
    return updates.element_of(p, old) if p.chance() else updates.update(p, old)


def named_early(p):
    """A tensor of a new buffer, which is filled afterwards and then left alone."""
    x = p.any_value()
    m = allocate(p, p.buffer_like(x))
    named = to_tensor(p, m)
    if p.chance():
        write_all(p, x, m)
        return named
    at = [p.fresh() for _ in x.shape]
    for index, size in zip(at, x.shape, strict=True):
        p.emit(f"scf.for {index} = {p.number(0)} to {p.size_value(size)} step {p.number(1)} {{")
    p.emit(f"memref.store {updates.element_of(p, x, listed(at))}, {m}[{listed(at)}] : {m.type}")
    p.emit("}" * x.rank)
    return named


def in_place(p):
    """A new argument is updated as a tensor, which then materializes in it."""
    m = p.declare(p.buffer_like(p.any_value()))
    if p.depth:
        return None
    old = to_tensor(p, m, "restrict writable")
    new = p.choose(updates.update, updates.transfer, updates.fill)(p, old)
    if p.chance():
        return write_all(p, new, m)
    return p.op(f"bufferization.materialize_in_destination {new} in {old} : ($, $) -> $", old)


def between_buffers(p):
    """`linalg` on memrefs, into a buffer of its own."""
    m = p.any_buffer()
    order = p.order(m.rank)
    turned = allocate(p, p.buffer_like(p.value("tensor", [m.shape[d] for d in order], m.element)))
    operands = f"ins({m} : {m.type}) outs({turned} : {turned.type})"
    p.emit(f"linalg.transpose {operands} permutation = {order}")
    return turned


STEPS = {
    new_buffer: 2,
    snapshot: 5,
    store: 6,
    load: 2,
    overwrite: 3,
    generate: 3,
    read_after_write: 3,
    named_early: 1,
    in_place: 1,
    between_buffers: 1,
}
