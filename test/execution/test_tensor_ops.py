"""The `tensor` and `bufferization` dialects, and the `linalg` ops that are no loop nests."""

import harness
import numpy as np
import pytest
from arrays import draw, type_of
from numpy.testing import assert_allclose, assert_array_equal

SHAPES = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def check(source, inputs, expected):
    results = harness.run(source, *inputs).results
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        assert_array_equal(result, wanted, err_msg=f"result {number}")
        assert result.shape == np.shape(wanted)


@pytest.mark.parametrize("rows", [3, 0])
def test_slices_pads_and_reshapes(rows):
    source = """
    !m = tensor<?x6xf32>
    func.func @main(%x: !m, %s: f32)
        -> (tensor<?x9xf32>, !m, tensor<?xf32>, tensor<6x?xf32>, !m, tensor<?x?xi32>, index) {
      %c0 = arith.constant 0 : index
      %c6 = arith.constant 6 : index
      %n = tensor.dim %x, %c0 : !m
      %padded = tensor.pad %x low[%n, 1] high[0, 2] {
      ^bb0(%i: index, %j: index):
        %k = arith.index_cast %j : index to i32
        %v = arith.sitofp %k : i32 to f32
        tensor.yield %v : f32
      } : !m to tensor<?x9xf32>
      %same = tensor.splat %s[%n] : !m
      %both = tensor.concat dim(0) %x, %same : (!m, !m) -> !m
      %split = tensor.expand_shape %x [[0], [1, 2]] output_shape [%n, 2, 3]
          : !m into tensor<?x2x3xf32>
      %half = tensor.extract_slice %split[0, 1, 0] [%n, 1, 3] [1, 1, 1]
          : tensor<?x2x3xf32> to tensor<?x3xf32>
      %flat = tensor.collapse_shape %half [[0, 1]] : tensor<?x3xf32> into tensor<?xf32>
      %shape = tensor.from_elements %c6, %n : tensor<2xindex>
      %turned = tensor.reshape %x(%shape) : (!m, tensor<2xindex>) -> tensor<6x?xf32>
      %mixed = tensor.insert_slice %half into %x[0, 0] [%n, 3] [1, 2] : tensor<?x3xf32> into !m
      %bits = tensor.bitcast %x : !m to tensor<?x?xi32>
      %any = tensor.cast %x : !m to tensor<*xf32>
      %rank = tensor.rank %any : tensor<*xf32>
      return %padded, %both, %flat, %turned, %mixed, %bits, %rank
          : tensor<?x9xf32>, !m, tensor<?xf32>, tensor<6x?xf32>, !m, tensor<?x?xi32>, index
    }"""
    x = draw(rows, 6)
    padded, mixed = np.tile(np.arange(9.0), (2 * rows, 1)), x.copy()
    padded[rows:, 1:7], mixed[:, ::2] = x, x[:, 3:]
    both = np.concatenate([x, np.full_like(x, 7)])
    expected = [padded, both, x[:, 3:].ravel(), x.reshape(6, rows), mixed, x.view(np.int32), 2]
    check(source, [x, "7"], expected)


def test_single_elements_and_tiles():
    source = """
    !v = tensor<12xindex>
    func.func @main(%at: index) -> (!v, !v) {
      %squares = tensor.generate {
      ^bb0(%i: index):
        %square = arith.muli %i, %i : index
        tensor.yield %square : index
      } : !v
      %one = tensor.extract %squares[%at] : !v
      %changed = tensor.insert %at into %squares[%one] : !v
      %room = ub.poison : !v
      %dealt = scf.forall (%i) in (3) shared_outs(%out = %room) -> !v {
        %first = affine.apply affine_map<(i) -> (4 * i)>(%i)
        %part = tensor.extract_slice %squares[%first] [4] [1] : !v to tensor<4xindex>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %part into %out[%i] [4] [3] : tensor<4xindex> into !v
        }
      }
      return %changed, %dealt : !v, !v
    }"""
    squares = np.arange(12) ** 2
    check(source, ["3"], [np.where(squares == 81, 3, squares), squares.reshape(3, 4).T.ravel()])


@SHAPES
@pytest.mark.parametrize("keeps", [False, True], ids=["reduced", "kept"])
def test_gather_and_scatter(dynamic, keeps):
    x, places = draw(4, 5, 3), np.array([[[3, 0], [0, 2]], [[1, 1], [3, 2]]], np.int32)
    array = "tensor<4x?x3xf32>" if dynamic else type_of(x)
    indices = "tensor<?x2x2xi32>" if dynamic else type_of(places)
    batch, middle = "??" if dynamic else "25"
    slices = f"tensor<{batch}x2x{f'1x{middle}x1' if keeps else middle}xf32>"
    source = f"""
    func.func @main(%x: {array}, %places: {indices}) -> ({slices}, {array}) {{
      %some = tensor.gather %x[%places] gather_dims([0, 2]) : ({array}, {indices}) -> {slices}
      %minus = arith.negf %some : {slices}
      %all = tensor.scatter %minus into %x[%places] scatter_dims([0, 2]) unique
          : ({slices}, {array}, {indices}) -> {array}
      return %some, %all : {slices}, {array}
    }}"""
    some, changed = x[places[..., 0], :, places[..., 1]], x.copy()
    changed[places[..., 0], :, places[..., 1]] = -some
    check(source, [x, places], [some[:, :, None, :, None] if keeps else some, changed])


@pytest.mark.parametrize("sizes", ["static", "dynamic", "dynamic tiles"])
def test_pack_and_unpack(sizes):
    x = draw(7, 2, 9)
    padded = np.pad(x, [(0, 2), (0, 0), (0, 3)], constant_values=8)
    packed = padded.reshape(3, 3, 2, 3, 4).transpose(2, 3, 0, 4, 1).copy()
    plain = type_of(x, sizes != "static")
    tiled = "tensor<?x?x?x4x3xf32>" if sizes == "dynamic" else type_of(packed, sizes != "static")
    tiles = "%a, %b" if sizes == "dynamic tiles" else "4, 3"
    form = f"outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 0] inner_tiles = [{tiles}]"
    source = f"""
    func.func @main(%x: {plain}, %y: {tiled}, %pad: f32, %a: index, %b: index)
        -> ({tiled}, {plain}) {{
      %p = linalg.pack %x padding_value(%pad : f32) {form} into %y : {plain} -> {tiled}
      %u = linalg.unpack %y {form} into %x : {tiled} -> {plain}
      return %p, %u : {tiled}, {plain}
    }}"""
    check(source, [x, -packed, "8", "4", "3"], [packed, -x])


def test_winograd_transforms_make_a_convolution():
    source = """
    func.func @main(%x: tensor<1x6x6x2xf32>, %w: tensor<3x3x3x2xf32>, %o: tensor<1x4x4x3xf32>)
        -> tensor<1x4x4x3xf32> {
      %e0 = tensor.empty() : tensor<4x4x2x3xf32>
      %f = linalg.winograd_filter_transform fmr(F_2_3) ins(%w : tensor<3x3x3x2xf32>)
          outs(%e0 : tensor<4x4x2x3xf32>) -> tensor<4x4x2x3xf32>
      %e1 = tensor.empty() : tensor<4x4x2x2x1x2xf32>
      %i = linalg.winograd_input_transform fmr(F_2_3) ins(%x : tensor<1x6x6x2xf32>)
          outs(%e1 : tensor<4x4x2x2x1x2xf32>) -> tensor<4x4x2x2x1x2xf32>
      %b = tensor.collapse_shape %f [[0, 1], [2], [3]] : tensor<4x4x2x3xf32> into tensor<16x2x3xf32>
      %a = tensor.collapse_shape %i [[0, 1], [2, 3, 4], [5]]
          : tensor<4x4x2x2x1x2xf32> into tensor<16x4x2xf32>
      %zero = arith.constant dense<0.0> : tensor<16x4x3xf32>
      %c = linalg.batch_matmul ins(%a, %b : tensor<16x4x2xf32>, tensor<16x2x3xf32>)
          outs(%zero : tensor<16x4x3xf32>) -> tensor<16x4x3xf32>
      %v = tensor.expand_shape %c [[0, 1], [2, 3, 4], [5]] output_shape [4, 4, 2, 2, 1, 3]
          : tensor<16x4x3xf32> into tensor<4x4x2x2x1x3xf32>
      %r = linalg.winograd_output_transform fmr(F_2_3) ins(%v : tensor<4x4x2x2x1x3xf32>)
          outs(%o : tensor<1x4x4x3xf32>) -> tensor<1x4x4x3xf32>
      return %r : tensor<1x4x4x3xf32>
    }"""
    x, w, start = draw(1, 6, 6, 2), draw(3, 3, 3, 2), draw(1, 4, 4, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(1, 2))
    expected = start + np.einsum("nhwcij,fijc->nhwf", windows, w)
    assert_allclose(harness.run(source, x, w, start).results[0], expected, atol=1e-4)


def test_tensors_and_buffers():
    source = """
    !t = tensor<5xf32>
    !m = memref<5xf32>
    func.func @main(%x: !t, %m: !m) -> (!t, !m) {
      %old = bufferization.to_tensor %m : !m to !t
      %copy = bufferization.alloc_tensor() copy(%x) : !t
      %sum = arith.addf %copy, %old : !t
      bufferization.dealloc_tensor %copy : !t
      bufferization.materialize_in_destination %sum in writable %m : (!t, !m) -> ()
      %buffer = bufferization.to_buffer %x : !t to !m
      %clone = bufferization.clone %buffer : !m to !m
      %spare = memref.alloc() : !m
      %true = arith.constant true
      bufferization.dealloc (%spare : !m) if (%true)
      return %old, %clone : !t, !m
    }"""
    x, m = draw(5), draw(5)
    out = harness.run(source, x, m)
    assert_array_equal([*out.results, out.args[1]], [m, x, x + m])


def test_an_encoding_or_a_layout_changes_no_value():
    source = """
    !t = tensor<2x4xi32, "blocked">
    !m = memref<2x4xi32, affine_map<(i, j) -> (j floordiv 2, i, j mod 2)>>
    func.func @main(%x: !t, %m: !m) -> !t {
      %c = arith.constant dense<[[1, 2, 3, 4], [5, 6, 7, 8]]> : !t
      %sum = arith.addi %x, %c : !t
      %other = memref.alloc() : !m
      linalg.add ins(%m, %m : !m, !m) outs(%other : !m)
      memref.copy %other, %m : !m to !m
      return %sum : !t
    }"""
    x = draw(2, 4, dtype=np.int32)
    out = harness.run(source, x, x)
    assert_array_equal([out.results[0], out.args[1]], [x + np.arange(1, 9).reshape(2, 4), 2 * x])


@pytest.mark.parametrize("rounds", [0, 4])
def test_carried_arrays_change_size(rounds):
    """The two arrays swap, and one grows. The `scf.while` then halves it."""
    source = """
    !v = tensor<?xf32>
    func.func @main(%a: !v, %b: !v, %rounds: index) -> (!v, !v, !v) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %r:2 = scf.for %i = %c0 to %rounds step %c1 iter_args(%x = %a, %y = %b) -> (!v, !v) {
        %z = tensor.concat dim(0) %x, %y : (!v, !v) -> !v
        scf.yield %y, %z : !v, !v
      }
      %short = scf.while (%x = %r#1) : (!v) -> !v {
        %n = tensor.dim %x, %c0 : !v
        %more = arith.cmpi ugt, %n, %c2 : index
        scf.condition(%more) %x : !v
      } do {
      ^bb0(%x: !v):
        %n = tensor.dim %x, %c0 : !v
        %half = arith.divui %n, %c2 : index
        %low = tensor.extract_slice %x[0] [%half] [1] : !v to !v
        %high = tensor.extract_slice %x[%half] [%half] [1] : !v to !v
        %sum = arith.addf %low, %high : !v
        scf.yield %sum : !v
      }
      return %r#0, %r#1, %short : !v, !v, !v
    }"""
    x, y = a, b = draw(3), draw(5)
    for _ in range(rounds):
        x, y = y, np.concatenate([x, y])
    short = y
    while (half := len(short) // 2) and len(short) > 2:
        short = short[:half] + short[half : 2 * half]
    check(source, [a, b, str(rounds)], [x, y, short])


@pytest.mark.parametrize("first", [-1, 4])
def test_a_branch_reads_the_size_of_its_result(first):
    source = """
    !v = tensor<?xi32>
    func.func @main(%x: !v) -> !v {
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0 : i32
      %first = tensor.extract %x[%c0] : !v
      %positive = arith.cmpi sgt, %first, %zero : i32
      %r = scf.if %positive -> !v {
        %at = arith.index_cast %first : i32 to index
        %count = tensor.extract %x[%at] : !v
        %n = arith.index_cast %count : i32 to index
        %same = tensor.splat %first[%n] : !v
        scf.yield %same : !v
      } else {
        scf.yield %x : !v
      }
      return %r : !v
    }"""
    x = np.array([first, 0, 0, 0, 9], np.int32)
    check(source, [x], [np.full(9, first) if first > 0 else x])


def test_a_result_that_is_a_strided_slice_without_its_unit_dimension():
    source = """
    func.func @main(%x: tensor<1x?x6x2xf32>, %n: index) -> tensor<?x2x1xf32> {
      %r = tensor.extract_slice %x[0, 0, 0, 0] [1, %n, 2, 1] [1, 1, 1, 2]
          : tensor<1x?x6x2xf32> to tensor<?x2x1xf32>
      return %r : tensor<?x2x1xf32>
    }"""
    x = draw(1, 8, 6, 2)
    assert_array_equal(harness.run(source, x, "7", flags=["--check"]).results[0], x[0, :7, :2, :1])
