"""Tile and thread programs: vectors, memory and control flow, and what threads do together."""

import math
from dataclasses import replace

from launches import WORKGROUP
from vector_programs import flags, listed, shaped

from . import memory, numbers, vectors
from .draft import Draft, types
from .numbers import STORED_BOUND


class Tiles(Draft):
    """Each workgroup has its own slice of every argument."""

    def __init__(self, seed, lanes, cuts=frozenset()):
        super().__init__(seed, cuts)
        self.lanes, self.uniform = lanes, True
        self.prologue.append("%c0 = arith.constant 0 : index")
        self.slices = self.open()
        self.memories = [self.new_memory() for _ in range(self.between(1, 2))]
        self.write(self.menu(), self.between(3, 14))
        self.finish(output)

    def menu(self):
        nested = {loop: 3, branch: 2, while_loop: 1} if self.depth < 2 else {}
        return vectors.STEPS | memory.STEPS | nested

    def open(self):
        """Gives the number of slices, or None if there is no loop over them."""
        self.most_elements = self.choose(32, 64, 64, 128, 128, 256, 512)
        if self.chance():
            return None
        count = self.between(2, 3)
        self.prologue.append(f"scf.forall (%id) in ({count}) {{")
        self.epilogue.append("}")
        self.counters.append("%id")
        return count

    def own(self, name, shape, element, sizes, bound=STORED_BOUND):
        """A new memref argument, or this workgroup's or thread's slice of one."""
        if not self.slices:
            return self.declare(replace(memory.view(name, shape, element, sizes), bound=bound))
        whole = memory.view(f"{name}_all", (self.slices, *shape), element, (self.slices, *sizes))
        self.declare(replace(whole, bound=bound))
        part = memory.view(name, shape, element, sizes, whole.strides[1:], None)
        counts = [size or f"{name}_size{dim}" for dim, size in enumerate(sizes)]
        for dim, size in enumerate(sizes):
            if size is None:
                self.prologue.append(f"{name}_dim{dim} = arith.constant {dim + 1} : index")
                self.prologue.append(
                    f"{counts[dim]} = memref.dim {whole}, {name}_dim{dim} : {whole.type}"
                )
        where = (
            f"[{listed(['%id'] + [0] * len(shape))}] [{listed([1, *counts])}] {[1] * whole.rank}"
        )
        self.prologue.append(
            f"{part} = memref.subview {whole}{where} : {whole.type} to {part.type}"
        )
        return part

    def new_memory(self):
        shape, element = self.shape(most=2 * self.most_elements), self.element()
        if self.chance(0.7):
            return self.own(self.fresh(), shape, element, self.known(shape))
        scratch = memory.view(self.fresh(), shape, element, shape)
        start = self.own(self.fresh(), shape, element, shape)
        self.emit(f"{scratch} = memref.alloca() : {scratch.type}")
        self.emit(f"memref.copy {start}, {scratch} : {start.type} to {scratch.type}")
        return scratch

    def with_rank(self, x, rank):
        return vectors.reshape(self, x, self.factors(x.size, rank))

    def provide(self, value):
        m = self.own(f"{value}_in", value.shape, value.element, value.shape, value.bound)
        if value.kind == "scalar":
            self.emit(f"{value} = memref.load {m}[] : {m.type}")
        else:
            self.emit(f"{value}_pad = ub.poison : {value.element}")
            text = f"{whole(m)}, {value}_pad {in_bounds(value)} : {types(m, value)}"
            self.emit(f"{value} = vector.transfer_read {text}")


class Threads(Tiles):
    """Each thread has its own slice of every argument."""

    shared_bytes = 0

    def menu(self):
        together = {exchange: 3, shuffle: 3, reduce_threads: 3} if self.uniform else {}
        return super().menu() | together

    def open(self):
        self.most_elements = self.choose(8, 16, 32, 32, 64, 300 if self.chance(0.2) else 16)
        full = min(max(self.lanes, 4) * self.between(1, 3), 64)
        self.threads, blocks = self.choose(full, full, 5, 12), self.between(1, 2)
        across = self.choose(self.threads, self.factors(self.threads, 2)[0])
        sizes = {"one": 1, "blocks": blocks, "across": across, "down": self.threads // across}
        self.prologue += [f"%{name} = arith.constant {n} : index" for name, n in sizes.items()]
        self.prologue += [
            "gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %one, %gz = %one)",
            "    threads(%tx, %ty, %tz) in (%sx = %across, %sy = %down, %sz = %one) {",
            f"%t = affine.apply affine_map<(x, y) -> (y * {across} + x)>(%tx, %ty)",
            f"%id = affine.apply affine_map<(b, t) -> (b * {self.threads} + t)>(%bx, %t)",
        ]
        self.epilogue += ["gpu.terminator", "}"]
        self.counters += ["%id", "%tx"]
        return blocks * self.threads


def whole(m):
    return f"{m}[{listed(['%c0'] * m.rank)}]"


def in_bounds(x):
    return f"{{in_bounds = [{flags([True] * x.rank)}]}}"


def output(p, x):
    m = p.own(p.fresh(), x.shape, x.element, x.shape)
    p.arguments[m.name + "_all" * bool(p.slices)].result = x
    if x.kind == "scalar":
        p.emit(f"memref.store {x}, {m}[] : {m.type}")
    else:
        p.emit(f"vector.transfer_write {x}, {whole(m)} {in_bounds(x)} : {types(x, m)}")


def carried(p):
    x = numbers.tame(p, p.pick(exact=True), STORED_BOUND)
    return x, p.like(x, bound=STORED_BOUND), p.like(x, bound=STORED_BOUND)


def body(p, x, uniform):
    """Some steps, and then a value like `x` that depends on them."""
    outside, p.uniform = p.uniform, p.uniform and uniform
    p.write(p.menu(), p.between(1, 3))
    p.uniform = outside
    mixed = numbers.combine(p, x, vectors.operand(p, x.shape, x.element))
    return numbers.tame(p, mixed, STORED_BOUND)


def loop(p):
    start, inner, result = carried(p)
    uniform, counter = p.chance(), p.fresh()
    end = p.choose(p.number, p.hidden)(p.between(0, 5)) if uniform else p.index(0, 5)
    bounds = f"{p.number(p.between(0, 1))} to {end} step {p.number(p.between(1, 2))}"
    head = (
        f"{result} = scf.for {counter} = {bounds} iter_args({inner} = {start}) -> {start.type} {{"
    )
    with p.region(head, inner, counter=counter):
        p.emit(f"scf.yield {body(p, inner, uniform)} : {start.type}")
    return result


def while_loop(p):
    start, before, result = carried(p)
    after, count, counter = p.like(before), p.fresh(), p.fresh()
    both, end = f"{start.type}, index", p.index(0, 3)
    first = f"({before} = {start}, {count} = %c0) : ({both}) -> ({both})"
    with p.region(f"{result}, {p.fresh()} = scf.while {first} {{", before, tail="} do {"):
        x = body(p, before, False) if p.chance(0.3) else before
        more = p.scalar_op(f"arith.cmpi slt, {count}, {end} : index", "i1")
        p.emit(f"scf.condition({more}) {x}, {count} : {both}")
    with p.region(f"^bb0({after}: {start.type}, {counter}: index):", after, counter=counter):
        x = body(p, after, False)
        following = p.scalar_op(f"arith.addi {counter}, {p.number(1)} : index")
        p.emit(f"scf.yield {x}, {following} : {both}")
    return result


def branch(p):
    x, _, result = carried(p)
    head = f"{result} = scf.if {vectors.condition(p)} -> {x.type} {{"
    with p.region(head, tail="} else {"):
        p.emit(f"scf.yield {body(p, x, False)} : {x.type}")
    with p.region(""):
        p.emit(f"scf.yield {body(p, x, False) if p.chance() else x} : {x.type}")
    return result


def exchange(p):
    """Each thread takes another's vector through workgroup memory."""
    x = p.pick()
    p.shared_bytes += 8 * x.size * p.threads
    if p.shared_bytes > 12000:
        return None
    shared = f"%shared{p.steps}"
    text = shaped("memref", (p.threads, *x.shape), x.element, f", {WORKGROUP}")
    p.prologue.append(f"{shared} = memref.alloc() : {text}")
    rest = ", %c0" * x.rank
    other = f"affine.apply affine_map<(t) -> ((t + {p.between(1, 9)}) mod {p.threads})>(%t)"
    p.emit(f"vector.transfer_write {x}, {shared}[%t{rest}] {in_bounds(x)} : {x.type}, {text}")
    p.emit("gpu.barrier")
    where = f"{shared}[{p.scalar_op(other)}{rest}], {p.number(0, x.element)}"
    result = p.op(f"vector.transfer_read {where} {in_bounds(x)} : {text}, $", x)
    p.emit("gpu.barrier")
    return result


def few(p):
    """A scalar, or the 1-D vector that a subgroup op takes."""
    x = p.pick(exact=True)
    return vectors.conform(p, x, [p.between(1, 5)]) if p.chance() else vectors.scalar(p, x.element)


def shuffle(p):
    if p.threads % p.lanes:
        return None
    p.needs_lanes = True
    x = few(p)
    taken, valid = p.like(x), p.value("scalar", (), "i1")
    offset, width = p.number(p.between(0, p.lanes - 1), "i32"), p.number(p.lanes, "i32")
    mode = p.choose("xor", "idx", "up", "down")
    p.emit(f"{taken}, {valid} = gpu.shuffle {mode} {x}, {offset}, {width} : {x.type}")
    return numbers.select(p, valid, taken, x)


def reduce_threads(p):
    x = few(p)
    kind = numbers.reduction_kind(p, x.element, p.threads)
    if kind == "add":
        x = numbers.tame(p, x, numbers.room_for(x.element, p.threads))
    bound = x.bound * (p.threads if kind == "add" else 1)
    if x.kind == "scalar" and p.chance():
        return p.op(f"gpu.all_reduce {kind} {x} uniform {{}} : ($) -> $", x, bound=bound)
    p.needs_lanes = True
    cluster = f"cluster(size = {2 ** p.between(0, int(math.log2(p.lanes)))})" * p.chance(0.3)
    how = f"{'uniform' * p.chance()} {cluster}"
    return p.op(f"gpu.subgroup_reduce {kind} {x} {how} : ($) -> $", x, bound=bound)
