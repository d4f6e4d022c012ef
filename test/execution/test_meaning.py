"""Tensors are values: no update in place, and no simplification, may show."""

import harness
import numpy as np
import pytest
from numpy.testing import assert_array_equal

PRELUDE = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %nine = arith.constant 9.0 : f32
"""


def main(arguments, results, body, size="6"):
    return f"""!t = tensor<{size}xf32>
    !m = memref<{size}xf32>
    func.func @main({arguments}) -> ({results}) {{{PRELUDE}{body}\n}}"""


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) + 1


def changed(array, **elements):
    array = array.copy()
    for name, value in elements.items():
        array[int(name[1:])] = value
    return array


@pytest.fixture(params=["6", "?"])
def size(request):
    return request.param


def test_an_earlier_value_outlives_its_updates(size):
    body = """
      %a = arith.addf %x, %x : !t
      %b = tensor.insert %nine into %a[%c0] : !t
      %c = tensor.insert %nine into %a[%c1] : !t
      %d = tensor.insert %nine into %c[%c2] : !t
      return %a, %b, %c, %d : !t, !t, !t, !t"""
    a = 2 * counting(6)
    out = harness.run(main("%x: !t", "!t, !t, !t, !t", body, size), counting(6)).results
    assert_array_equal(out, [a, changed(a, e0=9), changed(a, e1=9), changed(a, e1=9, e2=9)])


def test_a_slice_moves_within_its_own_tensor():
    body = """
      %a = arith.addf %x, %x : !t
      %head = tensor.extract_slice %a[0] [5] [1] : !t to tensor<5xf32>
      %b = tensor.insert_slice %head into %a[1] [5] [1] : tensor<5xf32> into !t
      return %b : !t"""
    out = harness.run(main("%x: !t", "!t", body), counting(6)).results[0]
    assert out.tolist() == [2, 2, 4, 6, 8, 10]


@pytest.mark.parametrize("trips", [0, 1, 4])
def test_a_loop_rotates_tensors_and_reads_the_first_throughout(size, trips):
    body = """
      %first = arith.addf %x, %x : !t
      %r:3 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %first, %b = %first, %c = %x)
          -> (!t, !t, !t) {
        %sum = arith.addf %a, %first : !t
        %marked = tensor.insert %nine into %b[%i] : !t
        scf.yield %marked, %c, %sum : !t, !t, !t
      }
      return %r#0, %r#1, %r#2 : !t, !t, !t"""
    x = counting(6)
    a, b, c = 2 * x, 2 * x, x
    for i in range(trips):
        a, b, c = changed(b, **{f"e{i}": 9}), c, a + 2 * x
    source = main("%x: !t, %n: index", "!t, !t, !t", body, size)
    assert_array_equal(harness.run(source, x, str(trips)).results, [a, b, c])


def test_a_while_loop_passes_one_tensor_on_twice(size):
    body = """
      %r:3 = scf.while (%a = %x, %i = %c0) : (!t, index) -> (!t, !t, index) {
        %more = arith.cmpi ult, %i, %c2 : index
        scf.condition(%more) %a, %a, %i : !t, !t, index
      } do {
      ^bb0(%a: !t, %b: !t, %i: index):
        %marked = tensor.insert %nine into %a[%i] : !t
        %sum = arith.addf %marked, %b : !t
        %next = arith.addi %i, %c1 : index
        scf.yield %sum, %next : !t, index
      }
      return %r#0, %r#1 : !t, !t"""
    x = counting(6)
    once = changed(x, e0=9) + x
    twice = changed(once, e1=9) + once
    assert_array_equal(harness.run(main("%x: !t", "!t, !t", body, size), x).results, [twice] * 2)


@pytest.mark.parametrize("first", [True, False])
def test_a_choice_has_the_size_of_what_it_picks(first):
    body = """
      %picked = arith.select %c, %x, %y : !t
      %r = scf.if %c -> !t {
        %longer = tensor.concat dim(0) %picked, %y : (!t, !t) -> !t
        scf.yield %longer : !t
      } else {
        scf.yield %picked : !t
      }
      return %r : !t"""
    x, y = counting(3), -counting(5)
    source = main("%c: i1, %x: !t, %y: !t", "!t", body, "?")
    out = harness.run(source, np.array(first), x, y).results[0]
    assert_array_equal(out, np.concatenate([x, y]) if first else y)


def test_iterations_of_a_forall_read_its_output_as_it_was():
    body = """
      %start = arith.addf %x, %x : !t
      %r = scf.forall (%i) in (6) shared_outs(%o = %start) -> !t {
        %j = affine.apply affine_map<(i) -> (5 - i)>(%i)
        %one = tensor.extract_slice %o[%j] [1] [1] : !t to tensor<1xf32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %one into %o[%i] [1] [1] : tensor<1xf32> into !t
        }
      }
      return %r : !t"""
    out = harness.run(main("%x: !t", "!t", body), counting(6)).results[0]
    assert_array_equal(out, 2 * counting(6)[::-1])


@pytest.mark.parametrize(
    "index, place",
    [("(i, i)", np.diag_indices(3)), ("(1, i)", (1, slice(None))), ("(i, 2)", (slice(None), 2))],
)
def test_an_output_keeps_what_its_map_does_not_reach(index, place):
    body = f"""
      %room = arith.negf %x : !t
      %r = linalg.generic {{iterator_types = ["parallel"],
          indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> {index}>]}}
          ins(%v : tensor<3xf32>) outs(%room : !t) {{
      ^bb0(%a: f32, %old: f32):
        linalg.yield %a : f32
      }} -> !t
      return %r : !t"""
    expected = -counting(3, 3)
    expected[place] = counting(3)
    source = main("%x: !t, %v: tensor<3xf32>", "!t", body, "3x3")
    assert_array_equal(harness.run(source, counting(3, 3), counting(3)).results[0], expected)


@pytest.mark.parametrize("keeps_old", [False, True])
def test_a_buffer_is_updated_through_a_tensor(size, keeps_old):
    body = f"""
      %old = bufferization.to_tensor %m : !m to !t
      %new = tensor.insert %nine into %old[%c1] : !t
      bufferization.materialize_in_destination %new in writable %m : (!t, !m) -> ()
      %again = bufferization.to_tensor %m : !m to !t
      %newer = tensor.insert %nine into %again[%c2] : !t
      bufferization.materialize_in_destination %newer in writable %m : (!t, !m) -> ()
      return {"%old" if keeps_old else "%new"} : !t"""
    m = counting(6)
    out = harness.run(main("%m: !m", "!t", body, size), m)
    assert_array_equal(out.results[0], m if keeps_old else changed(m, e1=9))
    assert_array_equal(out.args[0], changed(m, e1=9, e2=9))


def test_an_update_of_a_buffer_copies_nothing():
    body = """
      %old = bufferization.to_tensor %m : !m to !t
      %new = tensor.insert_slice %row into %old[%at, 0] [1, 64] [1, 1] : tensor<64xf32> into !t
      bufferization.materialize_in_destination %new in writable %m : (!t, !m) -> ()
      return"""
    source = main("%m: !m, %row: tensor<64xf32>, %at: index", "", body, "1000x64")
    manifest = harness.compile_for(source, "nvidia").manifest
    assert len(manifest["kernels"]) == 1 and len(manifest["buffers"]) == 2


@pytest.mark.parametrize("low, high", [(-2, 1), (3, -4), (-7, 3), (0, 0)])
def test_a_negative_pad_crops(low, high):
    body = """
      %r = tensor.pad %x low[%low] high[%high] {
      ^bb0(%i: index):
        tensor.yield %nine : f32
      } : !t to !t
      return %r : !t"""
    expected = np.pad(counting(6), 10, constant_values=9)[10 - low : 16 + high]
    source = main("%x: !t, %low: index, %high: index", "!t", body, "?")
    assert_array_equal(harness.run(source, counting(6), str(low), str(high)).results[0], expected)


@pytest.mark.parametrize(
    "kind, first, end, step", [("", 100, 127, 100), ("", -128, 127, 127), ("unsigned", 3, 255, 200)]
)
def test_a_narrow_counter_does_not_wrap(kind, first, end, step):
    source = f"""
    func.func @main(%first: i8, %end: i8, %step: i8) -> i32 {{
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %r = scf.for {kind} %i = %first to %end step %step iter_args(%n = %zero) -> i32 : i8 {{
        %next = arith.addi %n, %one : i32
        scf.yield %next : i32
      }}
      return %r : i32
    }}"""
    inputs = [np.array(each).astype(np.int8) for each in (first, end, step)]
    assert harness.run(source, *inputs).results[0] == len(range(first, end, step))


DISAGREEING = {
    "linalg.matmul": "%r = linalg.matmul ins(%a, %b : !t, !t) outs(%a : !t) -> !t",
    "arith.addf": "%r = arith.addf %a, %b : !t",
    "tensor.concat": "%r = tensor.concat dim(0) %a, %b : (!t, !t) -> !t",
    "tensor.cast": """%s = tensor.cast %b : !t to tensor<?x3xf32>
        %r = tensor.cast %s : tensor<?x3xf32> to !t""",
    "tensor.insert_slice": """%r = tensor.insert_slice %a into %b[0, 0] [%c2, %c2] [1, 1]
        : !t into !t""",
    "linalg.conv_2d": "%r = linalg.conv_2d ins(%a, %b : !t, !t) outs(%a : !t) -> !t",
}


@pytest.mark.parametrize("op", DISAGREEING)
def test_sizes_that_disagree_fail_the_call(op):
    source = main("%a: !t, %b: !t", "!t", DISAGREEING[op] + "\nreturn %r : !t", "?x?")
    message = harness.refusal(source, counting(2, 3), counting(5, 2))
    assert "<stdin>:8:" in message and f"'{op}' has sizes that disagree" in message
    assert "{" not in message and "?" not in message
    if op == "linalg.matmul":
        assert "dimension 1 of operand 0 is 3, but dimension 0 of operand 1 is 5" in message


def test_sparse_constants():
    source = """func.func @main() -> tensor<SIZExSIZExf32> {
      %c = arith.constant sparse<[[0, 1], [99, 2]], [5.0, 7.0]> : tensor<SIZExSIZExf32>
      return %c : tensor<SIZExSIZExf32>
    }"""
    expected = np.zeros((100, 100), np.float32)
    expected[0, 1], expected[99, 2] = 5, 7
    assert_array_equal(harness.run(source.replace("SIZE", "100")).results[0], expected)
    assert "where the limit is" in harness.refusal(source.replace("SIZE", "20000"))
