"""The `affine`, `index` and `scf` dialects, and what is left of `memref` and `gpu`."""

import harness
import numpy as np
import pytest
from arrays import draw
from numpy.testing import assert_array_equal

SUM_AND_MAXIMUM = """
    %r:2 = scf.parallel (%i) = (%c0) to (%n) step (%c1) init(%seven, %seven) -> (i32, i32) {
      %x = memref.load %m[%row, %i] : memref<?x100000xi32>
      scf.reduce(%x, %x : i32, i32) {
      ^bb0(%a: i32, %b: i32):
        %sum = arith.addi %a, %b : i32
        scf.reduce.return %sum : i32
      }, {
      ^bb0(%a: i32, %b: i32):
        %most = arith.maxsi %a, %b : i32
        scf.reduce.return %most : i32
      }
    }
    memref.store %r#0, %out[%row, %c0] : memref<2x2xi32>
    memref.store %r#1, %out[%row, %c1] : memref<2x2xi32>"""


@pytest.mark.parametrize("count", [0, 3, 100_000])
@pytest.mark.parametrize("rows", ["scf.for %row = %c0 to %c2 step %c1", "scf.forall (%row) in (2)"])
def test_reductions_run_in_parallel(rows, count):
    """One thread of lavapipe could not make so many trips."""
    source = f"""
    func.func @main(%m: memref<?x100000xi32>, %n: index, %out: memref<2x2xi32>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %seven = arith.constant 7 : i32
      {rows} {{ {SUM_AND_MAXIMUM} }}
      return
    }}"""
    m = np.random.default_rng(0).integers(-999, 999, (2, 100_000), np.int32)
    out = harness.run(source, m, str(count), np.zeros((2, 2), np.int32)).args[2]
    assert_array_equal(out.T, [7 + m[:, :count].sum(1), m[:, :count].max(1, initial=7)])


def test_tensors_in_a_parallel_loop_are_each_iterations_own():
    source = """
    func.func @main(%x: tensor<4xindex>, %out: memref<40xindex>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %c40 = arith.constant 40 : index
      %twice = arith.addi %x, %x : tensor<4xindex>
      scf.parallel (%i) = (%c0) to (%c40) step (%c1) {
        %at = arith.remui %i, %c4 : index
        %own = tensor.insert %i into %twice[%at] : tensor<4xindex>
        %first = tensor.extract %own[%c0] : tensor<4xindex>
        memref.store %first, %out[%i] : memref<40xindex>
      }
      return
    }"""
    out = harness.run(source, np.full(4, 50), np.zeros(40, np.int64)).args[1]
    assert_array_equal(out, [100 if i % 4 else i for i in range(40)])


@pytest.mark.parametrize("choice", [2, 5, 9])
def test_a_switch(choice):
    source = """
    !v = tensor<6xf32>
    func.func @main(%x: !v, %choice: index) -> !v {
      %r = scf.index_switch %choice -> !v
      case 2 {
        %y = arith.negf %x : !v
        scf.yield %y : !v
      }
      case 5 {
        %y = scf.execute_region -> !v {
          %z = arith.mulf %x, %x : !v
          scf.yield %z : !v
        }
        scf.yield %y : !v
      }
      default {
        scf.yield %x : !v
      }
      return %r : !v
    }"""
    x = draw(6)
    assert_array_equal(
        harness.run(source, x, str(choice)).results[0], {2: -x, 5: x * x, 9: x}[choice]
    )


def test_affine_loops():
    source = """
    !m = memref<6x8xf32>
    func.func @main(%a: !m, %b: !m, %n: index) -> (f32, index, index) {
      affine.for %i = 0 to 6 {
        affine.prefetch %a[%i, 0], read, locality<3>, data : !m
        %row = affine.vector_load %a[5 - %i, 4] : !m, vector<4xf32>
        affine.vector_store %row, %b[%i, 0] : !m, vector<4xf32>
      }
      affine.parallel (%i, %j) = (0, 4) to (6, 8) {
        affine.if affine_set<(i, j) : (j - i - 1 >= 0)>(%i, %j) {
          %x = affine.load %a[%i, %j floordiv 2] : !m
          affine.store %x, %b[%i, %j] : !m
        }
      }
      %sum = affine.parallel (%k) = (0) to (48) reduce ("addf") -> f32 {
        %at:2 = affine.delinearize_index %k into (8, 6) : index, index
        %x = memref.load %a[%at#1, %at#0] : !m
        affine.yield %x : f32
      }
      %low = affine.min affine_map<()[n] -> (n mod 4, 9)>()[%n]
      %high = affine.max affine_map<()[n] -> (n ceildiv 4, -9)>()[%n]
      %both = affine.linearize_index [%high, %low] by (100) : index
      return %sum, %low, %both : f32, index, index
    }"""
    a, b = draw(6, 8), draw(6, 8)
    out = harness.run(source, a, b, "-7")
    i, j = np.indices((6, 8))
    expected = np.where(j > i, a[i, j // 2], b)
    expected[:, :4] = a[::-1, 4:]
    assert_array_equal(out.args[1], expected)
    assert out.results == [a.sum(), 1, -99]


def test_index_ops():
    a, b = -45, 7
    unsigned = a % 2**64
    ops = {
        "index.add": a + b,
        "index.sub": a - b,
        "index.mul": a * b,
        "index.divs": -6,
        "index.divu": unsigned // b,
        "index.ceildivs": -6,
        "index.ceildivu": -(-unsigned // b),
        "index.floordivs": -7,
        "index.rems": -3,
        "index.remu": unsigned % b,
        "index.maxs": b,
        "index.maxu": a,
        "index.mins": a,
        "index.minu": b,
        "index.shl": a << b,
        "index.shrs": a >> b,
        "index.shru": unsigned >> b,
        "index.and": a & b,
        "index.or": a | b,
        "index.xor": a ^ b,
    }
    body = "\n".join(f"%r{i} = {op} %a, %b" for i, op in enumerate(ops))
    names = ", ".join(f"%r{i}" for i in range(len(ops)))
    source = f"""
    func.func @main(%a: index, %b: index) -> (vector<{len(ops) + 2}xindex>, i1, i1) {{
      {body}
      %byte = index.casts %a : index to i8
      %wide = index.castu %byte : i8 to index
      %bits = index.sizeof
      %less = index.cmp ult(%a, %b)
      %true = index.bool.constant true
      %all = vector.from_elements {names}, %wide, %bits : vector<{len(ops) + 2}xindex>
      return %all, %less, %true : vector<{len(ops) + 2}xindex>, i1, i1
    }}"""
    values, less, true = harness.run(source, str(a), str(b)).results
    assert values.tolist() == [*ops.values(), 256 + a, 64]
    assert (less, true) == (False, True)


def test_transfers_and_hints_on_buffers():
    source = """
    func.func @main(%x: memref<4x6xf32>, %y: memref<?xf32>, %n: index)
        -> (memref<2x3xf32, 1>, memref<?xf32>, index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %c6 = arith.constant 6 : index
      %a, %b = memref.distinct_objects %x, %y : memref<4x6xf32>, memref<?xf32>
      %slow = memref.assume_alignment %a, 16 : memref<4x6xf32>
      memref.prefetch %slow[%c0, %c0], read, locality<0>, data : memref<4x6xf32>
      %fast = memref.alloc() : memref<2x3xf32, 1>
      memref.alloca_scope {
        %tag = memref.alloca() : memref<1xi32>
        memref.dma_start %slow[%c1, %c1], %fast[%c0, %c0], %c6, %tag[%c0], %c6, %c3
            : memref<4x6xf32>, memref<2x3xf32, 1>, memref<1xi32>
        memref.dma_wait %tag[%c0], %c6 : memref<1xi32>
        affine.dma_start %fast[1, 0], %slow[0, 2], %tag[0], %c3
            : memref<2x3xf32, 1>, memref<4x6xf32>, memref<1xi32>
        affine.dma_wait %tag[0], %c3 : memref<1xi32>
        memref.alloca_scope.return
      }
      %copy = bufferization.clone %b : memref<?xf32> to memref<?xf32>
      %cut = memref.realloc %copy(%n) : memref<?xf32> to memref<?xf32>
      %rank = memref.rank %x : memref<4x6xf32>
      return %fast, %cut, %rank : memref<2x3xf32, 1>, memref<?xf32>, index
    }"""
    x, y = draw(4, 6), draw(9)
    out = harness.run(source, x, y, "4")
    assert_array_equal(out.results[0], x[1:3, 1:4])
    assert_array_equal(out.results[1], y[:4])
    assert out.results[2] == 2
    assert_array_equal(out.args[0][0, 2:5], x[2, 1:4])
