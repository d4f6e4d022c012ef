"""`cf` branches, which become `scf` loops and conditions."""

import random

import harness
import numpy as np
import pytest
from numpy.testing import assert_array_equal

STEPS = 40


def draw_graph(seed, size=9):
    """Successors of each block but the last. Only a block's dominator is jumped back to."""
    draw = random.Random(seed)
    graph = [
        [block + 1, *draw.choices(range(block + 1, size + 1), k=draw.randrange(3))]
        for block in range(size)
    ]
    dominators = [{0}]
    for block in range(1, size):
        before = [dominators[other] for other in range(block) if block in graph[other]]
        dominators.append({block} | set.intersection(*before))
    for block in range(size):
        if draw.random() < 0.5:
            graph[block].append(draw.choice(sorted(dominators[block])))
    return graph


def walk(graph, x):
    """Each block stirs `x`, which then picks the edge. After `STEPS`, it is always the first."""
    block = steps = 0
    while block < len(graph):
        x, steps = (x * 31 + block) % 1009, steps + 1
        block = graph[block][x % len(graph[block]) if steps < STEPS else 0]
    return x + 10_000 * steps


def source_of(graph):
    numbers = sorted({*range(len(graph) + 5), 31, 1009, 10_000, STEPS})
    lines = [f"%c{n} = arith.constant {n} : i32" for n in numbers]
    lines.append("cf.br ^b0(%x, %c0 : i32, i32)")
    for b, successors in enumerate(graph):
        edges = [f"^b{to}(%y{b}, %m{b} : i32, i32)" for to in successors]
        lines.append(f"""^b{b}(%x{b}: i32, %n{b}: i32):
          %p{b} = arith.muli %x{b}, %c31 : i32
          %s{b} = arith.addi %p{b}, %c{b} : i32
          %y{b} = arith.remui %s{b}, %c1009 : i32
          %m{b} = arith.addi %n{b}, %c1 : i32
          %k{b} = arith.remui %y{b}, %c{len(edges)} : i32
          %early{b} = arith.cmpi ult, %m{b}, %c{STEPS} : i32
          %e{b} = arith.select %early{b}, %k{b}, %c0 : i32""")
        if len(edges) == 1:
            lines.append(f"cf.br {edges[0]}")
        elif len(edges) == 2:
            lines.append(f"%t{b} = arith.trunci %e{b} : i32 to i1")
            lines.append(f"cf.cond_br %t{b}, {edges[1]}, {edges[0]}")
        else:
            cases = ", ".join(f"{i or 'default'}: {edge}" for i, edge in enumerate(edges))
            lines.append(f"cf.switch %e{b} : i32, [{cases}]")
    body = "\n".join(lines)
    return f"""func.func private @walk(%x: i32) -> i32 {{
      {body}
    ^b{len(graph)}(%last: i32, %steps: i32):
      %high = arith.muli %steps, %c10000 : i32
      %r = arith.addi %last, %high : i32
      return %r : i32
    }}
    func.func @main(%xs: tensor<?xi32>, %x: i32) -> (tensor<?xi32>, i32) {{
      %each = linalg.map ins(%xs : tensor<?xi32>) outs(%xs : tensor<?xi32>) (%a: i32, %b: i32) {{
        %y = func.call @walk(%a) : (i32) -> i32
        linalg.yield %y : i32
      }}
      %one = func.call @walk(%x) : (i32) -> i32
      return %each, %one : tensor<?xi32>, i32
    }}"""


@pytest.mark.parametrize("seed", range(8))
def test_any_reducible_graph_in_threads_and_alone(seed):
    graph, xs = draw_graph(seed), np.arange(101, dtype=np.int32)
    each, one = harness.run(source_of(graph), xs, np.int32(7)).results
    assert_array_equal(each, [walk(graph, int(x)) for x in xs])
    assert one == walk(graph, 7)


@pytest.mark.parametrize(("limit", "doublings"), [(0, 0), (100, 7), (1e9, 10)])
def test_a_loop_around_kernels_with_two_exits(limit, doublings):
    source = """func.func @main(%x: tensor<70xf32>, %limit: f32) -> (tensor<70xf32>, index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c10 = arith.constant 10 : index
      cf.br ^head(%x, %c0 : tensor<70xf32>, index)
    ^head(%t: tensor<70xf32>, %n: index):
      %first = tensor.extract %t[%c0] : tensor<70xf32>
      %large = arith.cmpf ogt, %first, %limit : f32
      cf.cond_br %large, ^early, ^body
    ^early:
      return %t, %n : tensor<70xf32>, index
    ^body:
      %twice = arith.addf %t, %t : tensor<70xf32>
      %m = arith.addi %n, %c1 : index
      %order = arith.cmpi ult, %m, %c10 : index
      %flag = arith.extui %order : i1 to i32
      cf.switch %flag : i32,
          [default: ^never, 0: ^late, 1: ^head(%twice, %m : tensor<70xf32>, index)]
    ^never:
      ub.unreachable
    ^late:
      return %twice, %c10 : tensor<70xf32>, index
    }"""
    x = np.arange(1, 71, dtype=np.float32)
    result, count = harness.run(source, x, np.float32(limit), flags=["--check"]).results
    assert count == doublings
    assert_array_equal(result, x * 2**doublings)


def test_a_loop_with_two_entries_is_refused():
    source = """func.func @main(%p: i1, %q: i1) {
      cf.cond_br %p, ^a, ^b
    ^a:
      cf.br ^b
    ^b:
      cf.cond_br %q, ^a, ^end
    ^end:
      return
    }"""
    assert "several entries" in harness.refusal(source, np.True_, np.False_)
