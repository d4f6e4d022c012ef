"""Loops, conditions, calls and local memory that carry vectors, against numpy.

At the thread level, bounds and conditions differ between the threads.
"""

import numpy as np
from vector_programs import Case, Value, is_float, listed, shaped, spread, wrap


def square(p):
    """A vector whose transpose has its type, so that a loop can change its layout."""
    side = 143 if p.large else p.random.choice([1, 2, 3, 4, 7, 8])
    return p.vector([side, side], p.element(), limit=9)


def advance(p, name, addend):
    """Emits `transpose(name) + addend`."""
    turned = p.define(f"vector.transpose {name}, [1, 0] : {addend.type} to {addend.type}")
    add = "addf" if is_float(addend.element) else "addi"
    return p.define(f"arith.{add} {turned}, {addend} : {addend.type}")


def advanced(data, addend, times=1):
    for _ in range(times):
        data = wrap(data.T.astype(np.int64) + addend.data.astype(np.int64), addend.element)
    return data


def for_loop(p):
    """Two vectors trade places in each iteration."""
    a = square(p)
    b, addend = (p.vector(a.shape, a.element, limit=9) for _ in range(2))
    low, high, step = p.constant(1), p.varying(0, 7), p.index(2)
    first, second, i, x, y = (p.fresh() for _ in range(5))
    types = f"{a.type}, {a.type}"
    p.emit(
        f"{first}, {second} = scf.for {i} = {low} to {high} step {step}"
        f" iter_args({x} = {a}, {y} = {b}) -> ({types}) {{"
    )
    p.emit(f"scf.yield {y}, {advance(p, x, addend)} : {types}\n}}")
    x, y = a.data, b.data
    for _ in range(1, high.data, 2):
        x, y = y, advanced(x, addend)
    p.output(Value(first, x, a.element))
    p.output(Value(second, y, a.element))


def condition(p):
    x, taken = square(p), p.varying(0, 1)
    memory = p.memory(p.draw(x.shape, x.element), x.element)
    zero, result = p.constant(0), p.fresh()
    test = p.define(f"arith.cmpi ne, {taken}, {zero} : index")
    p.emit(f"{result} = scf.if {test} -> {x.type} {{")
    p.emit(f"scf.yield {advance(p, x, x)} : {x.type}\n}} else {{")
    p.emit(f"vector.transfer_write {x}, {memory}[{zero}, {zero}] : {x.type}, {memory.type}")
    p.emit(f"scf.yield {x} : {x.type}\n}}")
    if not taken.data:
        memory.data[...] = x.data
    p.output(Value(result, advanced(x.data, x, taken.data), x.element))


def while_loop(p):
    """Runs until a reduction of the carried vector reaches a limit."""
    x = p.vector(square(p).shape, "i32", limit=9)
    addend = p.load(p.numbers.integers(1, 5, x.shape), "i32")
    limit, lowest = p.constant(20, "i32"), p.constant(-99, "i32")
    result, before, after = (p.fresh() for _ in range(3))
    p.emit(f"{result} = scf.while ({before} = {x}) : ({x.type}) -> {x.type} {{")
    top = p.define(f"vector.multi_reduction <maxsi>, {before}, {lowest} [0, 1] : {x.type} to i32")
    below = p.define(f"arith.cmpi slt, {top}, {limit} : i32")
    p.emit(f"scf.condition({below}) {before} : {x.type}\n}} do {{\n^bb0({after}: {x.type}):")
    p.emit(f"scf.yield {advance(p, after, addend)} : {x.type}\n}}")
    data = x.data
    while data.max() < limit.data:
        data = advanced(data, addend)
    p.output(Value(result, data, "i32"))


def index_switch(p):
    x, choice, result = square(p), p.varying(0, 3), p.fresh()
    steps = {0: 1, 2: 2}
    p.emit(f"{result} = scf.index_switch {choice} -> {x.type}")
    for label, times in steps.items():
        p.emit(f"case {label} {{")
        name = x
        for _ in range(times):
            name = advance(p, name, x)
        p.emit(f"scf.yield {name} : {x.type}\n}}")
    p.emit(f"default {{\nscf.yield {x} : {x.type}\n}}")
    p.output(Value(result, advanced(x.data, x, steps.get(int(choice.data), 0)), x.element))


def call(p):
    x = square(p)
    name, types = f"@advance{p.count}", f"({x.type}, {x.type}) -> {x.type}"
    outer, p.lines = p.lines, []
    body = advance(p, "%a", Value("%b", x.data, x.element))
    head = f"func.func private {name}(%a: {x.type}, %b: {x.type}) -> {x.type} {{"
    p.functions += [head, *p.lines, f"return {body} : {x.type}", "}"]
    p.lines = outer
    result = x
    for _ in range(2):
        text = f"func.call {name}({result}, {x}) : {types}"
        result = p.op(text, advanced(result.data, x), x.element)
    p.output(result)


def local_memory(p):
    """A scalar store lands between a vector's write and its transposed read."""
    x = square(p)
    scalar, at = p.scalar(x.element), [p.varying(0, size - 1) for size in x.shape]
    type_text, zero = shaped("memref", x.shape, x.element), p.constant(0)
    allocation = "memref.alloca" if p.threaded or p.chance() else "memref.alloc"
    memory = p.define(f"{allocation}() : {type_text}")
    p.emit(f"vector.transfer_write {x}, {memory}[{zero}, {zero}] : {x.type}, {type_text}")
    p.emit(f"memref.store {scalar}, {memory}[{listed(at)}] : {type_text}")
    data = x.data.copy()
    data[tuple(i.data for i in at)] = scalar.data
    turn = "{permutation_map = affine_map<(i, j) -> (j, i)>}"
    text = f"vector.transfer_read {memory}[{zero}, {zero}], {scalar} {turn} : {type_text}, $"
    p.output(p.op(text, data.T, x.element))


GENERATORS = [for_loop, condition, while_loop, index_switch, call, local_memory]


@spread(GENERATORS, large=[for_loop, condition, local_memory])
def test_control(draw, target):
    Case.generate(**draw).run(target)
