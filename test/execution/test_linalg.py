"""Whole-array programs: fusion, the vector path, the per-element path, and the plan around them."""

import harness
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

rng = np.random.default_rng(5)


def draw(*shape, dtype=np.float32):
    return rng.integers(-4, 5, shape).astype(dtype)


def generic(maps, iterators):
    dims = ", ".join(f"d{i}" for i in range(len(iterators)))
    listed = ", ".join(f"affine_map<({dims}) -> ({each})>" for each in maps)
    kinds = ", ".join('"parallel"' if kind == "p" else '"reduction"' for kind in iterators)
    return f"linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}"


@pytest.mark.parametrize("rows, columns", [(1, 1), (37, 130), (0, 5), (3, 2051)])
def test_elementwise_with_broadcast_transpose_and_index(rows, columns):
    source = f"""
    func.func @main(%a: tensor<?x?xi32>, %b: tensor<?xi32>, %o: tensor<?x?xi32>, %s: i32)
        -> tensor<?x?xi32> {{
      %r = {generic(["d1, d0", "d1", "d0, d1"], "pp")}
          ins(%a, %b : tensor<?x?xi32>, tensor<?xi32>) outs(%o : tensor<?x?xi32>) {{
      ^bb0(%x: i32, %y: i32, %old: i32):
        %i = linalg.index 0 : index
        %row = arith.index_cast %i : index to i32
        %q = arith.divsi %x, %y : i32
        %t = arith.muli %row, %s : i32
        %u = arith.addi %q, %t : i32
        %v = arith.addi %u, %old : i32
        linalg.yield %v : i32
      }} -> tensor<?x?xi32>
      return %r : tensor<?x?xi32>
    }}"""
    a, o = draw(columns, rows, dtype=np.int32) * 9, draw(rows, columns, dtype=np.int32)
    b = rng.integers(1, 4, columns).astype(np.int32)
    out = harness.run(source, a, b, o, "-3").results[0]
    assert_array_equal(out, np.trunc(a.T / b) - 3 * np.arange(rows)[:, None] + o)


def test_fill_product_and_epilogue_on_memrefs_are_one_kernel(device):
    source = f"""
    func.func @main(%a: memref<19x7xf32>, %b: memref<7x21xf32>, %c: memref<19x21xf32>,
                    %d: memref<21x19xf32>) {{
      %one = arith.constant 1.0 : f32
      linalg.fill ins(%one : f32) outs(%c : memref<19x21xf32>)
      linalg.matmul ins(%a, %b : memref<19x7xf32>, memref<7x21xf32>) outs(%c : memref<19x21xf32>)
      {generic(["d1, d0", "d0, d1"], "pp")}
          ins(%c : memref<19x21xf32>) outs(%d : memref<21x19xf32>) {{
      ^bb0(%x: f32, %old: f32):
        %y = arith.subf %old, %x : f32
        linalg.yield %y : f32
      }}
      return
    }}"""
    a, b, d = draw(19, 7), draw(7, 21), draw(21, 19)
    out = harness.run(source, a, b, draw(19, 21), d, device=device)
    assert_array_equal(out.args[2], a @ b + 1)
    assert_array_equal(out.args[3], d - (a @ b + 1).T)
    assert len(harness.compile_for(source, "nvidia").kernels) == 1


def test_ops_that_read_other_tiles_do_not_fuse():
    source = f"""
    func.func @main(%a: memref<70x70xf32>, %b: memref<70x70xf32>, %c: memref<70x70xf32>) {{
      linalg.copy ins(%a : memref<70x70xf32>) outs(%b : memref<70x70xf32>)
      {generic(["d0, d1", "d1, d0", "d0, d1"], "pp")}
          ins(%b, %b : memref<70x70xf32>, memref<70x70xf32>) outs(%c : memref<70x70xf32>) {{
      ^bb0(%x: f32, %y: f32, %old: f32):
        %z = arith.subf %x, %y : f32
        linalg.yield %z : f32
      }}
      return
    }}"""
    a = draw(70, 70)
    assert_array_equal(harness.run(source, a, draw(70, 70), draw(70, 70)).args[2], a - a.T)


@pytest.mark.parametrize("kept, axis", [("d0", 1), ("d1", 0), ("", (0, 1)), ("0", (0, 1))])
def test_reduction_ignores_padding(device, kept, axis):
    shape = {"d0": [45], "d1": [1030], "": [], "0": [1]}[kept]
    result = f"tensor<{''.join(f'{size}x' for size in shape)}f32>"
    iterators = {"d0": "pr", "d1": "rp"}.get(kept, "rr")
    source = f"""
    func.func @main(%a: tensor<45x1030xf32>, %o: {result}) -> {result} {{
      %r = {generic(["d0, d1", kept], iterators)}
          ins(%a : tensor<45x1030xf32>) outs(%o : {result}) {{
      ^bb0(%x: f32, %most: f32):
        %y = arith.maximumf %most, %x : f32
        linalg.yield %y : f32
      }} -> {result}
      return %r : {result}
    }}"""
    a = -rng.uniform(1, 100, (45, 1030)).astype(np.float32)
    start = np.full(shape, -1000, np.float32)
    assert_array_equal(harness.run(source, a, start, device=device).results[0], a.max(axis))


def test_strided_convolution_and_argmax_run_per_element(device):
    source = f"""
    func.func @main(%x: tensor<41xf32>, %w: tensor<5xf32>, %o: tensor<19xf32>,
                    %best: tensor<f32>, %at: tensor<index>) -> (tensor<19xf32>, tensor<index>) {{
      %y = {generic(["2 * d0 + d1", "d1", "d0"], "pr")}
          ins(%x, %w : tensor<41xf32>, tensor<5xf32>) outs(%o : tensor<19xf32>) {{
      ^bb0(%a: f32, %b: f32, %sum: f32):
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %sum, %p : f32
        linalg.yield %s : f32
      }} -> tensor<19xf32>
      %r:2 = {generic(["d0", "", ""], "r")}
          ins(%y : tensor<19xf32>) outs(%best, %at : tensor<f32>, tensor<index>) {{
      ^bb0(%v: f32, %most: f32, %where: index):
        %i = linalg.index 0 : index
        %more = arith.cmpf ogt, %v, %most : f32
        %m = arith.select %more, %v, %most : f32
        %j = arith.select %more, %i, %where : index
        linalg.yield %m, %j : f32, index
      }} -> (tensor<f32>, tensor<index>)
      return %y, %r#1 : tensor<19xf32>, tensor<index>
    }}"""
    x, w, o = draw(41), draw(5), draw(19)
    y, at = harness.run(source, x, w, o, np.float32(-1e9), np.int64(0), device=device).results
    expected = np.correlate(x, w)[::2] + o
    assert_array_equal(y, expected)
    assert at == expected.argmax()


def test_softmax_on_memrefs():
    source = """
    func.func @main(%a: memref<?x33xf32>) {
      linalg.softmax dimension(1) ins(%a : memref<?x33xf32>) outs(%a : memref<?x33xf32>)
      return
    }"""
    a = draw(6, 33)
    expected = np.exp(a) / np.exp(a).sum(1, keepdims=True)
    assert_allclose(harness.run(source, a).args[0], expected, rtol=1e-5)


def test_a_loop_swaps_tensors_until_the_device_says_stop(device):
    source = """
    func.func @main(%a: tensor<9xi32>, %b: tensor<9xi32>) -> (tensor<9xi32>, tensor<9xi32>, i32) {
      %c0 = arith.constant 0 : index
      %none = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %limit = arith.constant 1000 : i32
      %r:3 = scf.while (%x = %a, %y = %b, %n = %none)
          : (tensor<9xi32>, tensor<9xi32>, i32) -> (tensor<9xi32>, tensor<9xi32>, i32) {
        %first = tensor.extract %y[%c0] : tensor<9xi32>
        %go = arith.cmpi slt, %first, %limit : i32
        scf.condition(%go) %x, %y, %n : tensor<9xi32>, tensor<9xi32>, i32
      } do {
      ^bb0(%x: tensor<9xi32>, %y: tensor<9xi32>, %n: i32):
        %room = tensor.empty() : tensor<9xi32>
        %sum = linalg.add ins(%x, %y : tensor<9xi32>, tensor<9xi32>) outs(%room : tensor<9xi32>)
            -> tensor<9xi32>
        %m = arith.addi %n, %one : i32
        scf.yield %y, %sum, %m : tensor<9xi32>, tensor<9xi32>, i32
      }
      return %r#0, %r#1, %r#2 : tensor<9xi32>, tensor<9xi32>, i32
    }"""
    x, y, steps = np.arange(1, 10, dtype=np.int32), np.arange(2, 11, dtype=np.int32), 0
    results = harness.run(source, x, y, device=device).results
    while y[0] < 1000:
        x, y, steps = y, x + y, steps + 1
    for got, expected in zip(results, (x, y, steps), strict=True):
        assert_array_equal(got, expected)


@pytest.mark.parametrize("steps", [0, 3])
def test_memrefs_that_control_flow_chooses_stay_aliases(device, steps):
    source = """
    !view = memref<6xf32, strided<[1], offset: ?>>
    func.func @main(%a: memref<12xf32>, %b: memref<6xf32>, %steps: index, %flag: i1) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %tail = memref.subview %a[%steps] [6] [1] : memref<12xf32> to !view
      %other = memref.cast %b : memref<6xf32> to !view
      %r:2 = scf.for %i = %c0 to %steps step %c1 iter_args(%from = %tail, %to = %other)
          -> (!view, !view) {
        %x = vector.load %from[%c0] : !view, vector<6xf32>
        %y = arith.addf %x, %x : vector<6xf32>
        vector.store %y, %to[%c0] : !view, vector<6xf32>
        scf.yield %to, %from : !view, !view
      }
      %last = arith.select %flag, %r#0, %r#1 : !view
      %mark = arith.constant 99.0 : f32
      memref.store %mark, %last[%c1] : !view
      return
    }"""
    a, b = draw(12), draw(6)
    out = harness.run(source, a, b, str(steps), np.bool_(True), device=device)
    current, following = a[steps : steps + 6], b
    for _ in range(steps):
        following[:] = 2 * current
        current, following = following, current
    current[1] = 99
    assert_array_equal(out.args[0], a)
    assert_array_equal(out.args[1], b)


def test_a_strided_argument_has_the_layout_that_it_declares():
    source = """
    func.func @main(%m: memref<3x4xi32, strided<[1, 5], offset: 2>>) -> index {
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %m
          : memref<3x4xi32, strided<[1, 5], offset: 2>>
          -> memref<i32>, index, index, index, index, index
      %flat = memref.reinterpret_cast %base to offset: [0], sizes: [20], strides: [1]
          : memref<i32> to memref<20xi32>
      %at = arith.addi %offset, %strides#1 : index
      %x = memref.load %flat[%at] : memref<20xi32>
      memref.store %x, %m[%c2, %c2] : memref<3x4xi32, strided<[1, 5], offset: 2>>
      return %at : index
    }"""
    m = np.arange(12, dtype=np.int32).reshape(3, 4)
    out = harness.run(source, m)
    m[2, 2] = m[0, 1]
    assert_array_equal(out.args[0], m)
    assert out.results[0] == 7


def test_a_reshape_and_a_snapshot_of_a_memref():
    source = """
    func.func @main(%m: memref<6x4xf32>, %shape: tensor<2xi32>) -> tensor<?x?xf32> {
      %c0 = arith.constant 0 : index
      %mark = arith.constant 99.0 : f32
      %t = bufferization.to_tensor %m : memref<6x4xf32> to tensor<6x4xf32>
      memref.store %mark, %m[%c0, %c0] : memref<6x4xf32>
      %r = tensor.reshape %t(%shape) : (tensor<6x4xf32>, tensor<2xi32>) -> tensor<?x?xf32>
      return %r : tensor<?x?xf32>
    }"""
    m = draw(6, 4)
    assert_array_equal(harness.run(source, m, np.int32([3, 8])).results[0], m.reshape(3, 8))
