"""`--check`: the reference agrees with right answers, or says why it has none.

unittests/Reference tests the interpreter alone, and test_threads.py checks thread programs.
"""

import harness
import numpy as np
import pytest
import test_control
import test_rearrange
import test_reductions
import test_transfers
import test_views
from launches import launch
from vector_programs import VSCALE, Case

GENERATORS = [
    test_rearrange.extract,
    test_rearrange.insert,
    test_rearrange.scalable,
    *test_transfers.GENERATORS,
    test_views.scalars,
    test_reductions.reduction,
    test_reductions.multi_reduction,
    test_reductions.contract,
    test_reductions.scan,
    test_control.call,
]


def check(source, *inputs, flags=()):
    return harness.run(source, *inputs, flags=["--check", *flags])


@pytest.mark.parametrize("generator", GENERATORS, ids=lambda g: g.__name__)
def test_agrees_with_numpy(generator):
    case = Case.generate(generator, "check", threaded=GENERATORS.index(generator) % 3 == 0)
    case.check(check(case.first.source, *case.inputs, flags=["--vscale", str(VSCALE)]))


@pytest.mark.parametrize("element", ["f32", "f16", "bf16"])
def test_a_long_product_in_its_own_type(element):
    a, b, c = (f"tensor<{shape}x{element}>" for shape in ("24x900", "900x24", "24x24"))
    source = f"""
func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
  %d = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
  return %d : {c}
}}"""
    assert "check passed" in harness.lanewise("run", "-", "--check", stdin=source).stdout


def test_math_near_zero():
    source = """
func.func @main(%x: vector<3xf32>, %scale: f32) -> vector<3xf32> {
  %grown = math.expm1 %x : vector<3xf32>
  %back = math.log1p %grown : vector<3xf32>
  %scales = vector.broadcast %scale : f32 to vector<3xf32>
  %scaled = arith.mulf %back, %scales : vector<3xf32>
  return %scaled : vector<3xf32>
}"""
    x = np.array([1e-9, -3e-7, 2e-5], np.float32)
    np.testing.assert_allclose(check(source, x, "4").results[0], 4 * x, rtol=1e-6)


def test_unsigned_arithmetic_on_vectors_of_an_odd_width():
    buffer, vector = "memref<6xi4>", "vector<6xi4>"
    source = f"""
func.func @main(%x: {buffer}, %y: {buffer}) -> ({vector}, {vector}) {{
  %c0 = arith.constant 0 : index
  %ones = arith.constant dense<1> : {vector}
  %a = vector.load %x[%c0] : {buffer}, {vector}
  %b = vector.load %y[%c0] : {buffer}, {vector}
  %larger = arith.maxui %a, %b : {vector}
  %half = arith.shrui %a, %ones : {vector}
  return %larger, %half : {vector}, {vector}
}}"""
    x, y = np.array([[-8, -1, 3, 7, -3, 0], [7, -2, -5, 1, -3, -1]], np.int8)
    larger, half = check(source, x, y).results
    np.testing.assert_array_equal(larger & 15, np.maximum(x & 15, y & 15))
    np.testing.assert_array_equal(half, (x & 15) >> 1)


def test_another_entry():
    source = """
func.func @twice(%x: i32) -> i32 {
  %y = arith.addi %x, %x : i32
  return %y : i32
}
func.func @main(%x: i32) -> i32 { return %x : i32 }"""
    assert check(source, "21", flags=["--entry", "twice"]).results[0] == 42


def test_arguments_with_layouts_and_vector_elements():
    strided, rows = "memref<2x3xf32, strided<[1, 5], offset: 2>>", "memref<?xvector<3xf32>>"
    source = f"""
func.func @main(%from: {strided}, %to: {rows}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %pad = arith.constant 0.0 : f32
  %row = vector.transfer_read %from[%c1, %c0], %pad : {strided}, vector<3xf32>
  memref.store %row, %to[%c1] : {rows}
  return
}}"""
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    out = check(source, x, -x)
    np.testing.assert_array_equal(out.args[1], [-x[0], x[1]])


def test_barriers_in_a_condition_in_a_while_loop():
    """Each round, a thread adds its neighbour's value, but only in odd rounds."""
    shared = "memref<6xindex, #gpu.address_space<workgroup>>"
    body = f"""
    %start = memref.load %x[%t] : memref<12xindex>
    %next = arith.addi %tx, %c1 : index
    %neighbour = arith.remui %next, %c6 : index
    %rounds = arith.addi %bx, %c3 : index
    %end:2 = scf.while (%i = %c0, %v = %start) : (index, index) -> (index, index) {{
      %more = arith.cmpi ult, %i, %rounds : index
      scf.condition(%more) %i, %v : index, index
    }} do {{
    ^bb0(%i: index, %v: index):
      %odd = arith.index_cast %i : index to i1
      %w = scf.if %odd -> index {{
        memref.store %v, %shared[%tx] : {shared}
        gpu.barrier
        %other = memref.load %shared[%neighbour] : {shared}
        gpu.barrier
        %sum = arith.addi %v, %other : index
        scf.yield %sum : index
      }} else {{
        scf.yield %v : index
      }}
      %j = arith.addi %i, %c1 : index
      scf.yield %j, %w : index, index
    }}
    memref.store %end#1, %x[%t] : memref<12xindex>"""
    source = launch("%x: memref<12xindex>", body, 6, 2, f"workgroup(%shared: {shared})")
    x = np.arange(12).reshape(2, 6) ** 2
    once = x + np.roll(x, -1, 1)
    wanted = [once[0], once[1] + np.roll(once[1], -1)]
    np.testing.assert_array_equal(check(source, x.ravel()).args[0], np.ravel(wanted))


def test_a_lanes_share_of_a_matrix():
    matrix = '!gpu.mma_matrix<8x8xf32, "COp">'
    body = f"""
    %one = arith.constant 1.0 : f32
    %ones = gpu.subgroup_mma_constant_matrix %one : {matrix}
    %mine = gpu.subgroup_mma_extract_thread_local %ones[%c0] : {matrix} -> f32
    memref.store %mine, %x[%t] : memref<8xf32>"""
    out = check(launch("%x: memref<8xf32>", body, 8), np.zeros(8, np.float32))
    np.testing.assert_array_equal(out.args[0], 1)


def test_needs_no_other_program_and_counts_what_it_cannot_compare(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    source = """
func.func @main(%x: f32) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  %room = tensor.empty() : tensor<4xf32>
  %y = tensor.insert %x into %room[%c1] : tensor<4xf32>
  return %y : tensor<4xf32>
}"""
    said = harness.lanewise("run", "-", "--check", stdin=source).stdout
    assert "check passed" in said and "3 of 4 elements were not compared" in said


@pytest.mark.parametrize(("m", "r"), [(2, 3), (4, 3), (2, 5)])
def test_winograd_transforms_have_mlirs_matrices(m, r):
    """The reference derives them, and the compiler takes them from MLIR."""
    n = m + r - 1
    image, taps, out = (f"tensor<1x{k}x{k}x1xf32>" for k in (n, r, m))
    tiles, kernel = f"tensor<{n}x{n}x1x1x1x1xf32>", f"tensor<{n}x{n}x1x1xf32>"
    steps = {"filter": (taps, kernel), "input": (image, tiles), "output": (tiles, out)}
    lines = [
        f"%{name} = linalg.winograd_{name}_transform fmr(F_{m}_{r})"
        f" ins(%{name}_in : {a}) outs(%{name}_out : {b}) -> {b}"
        for name, (a, b) in steps.items()
    ]
    parameters = ", ".join(f"%{name}_in: {a}, %{name}_out: {b}" for name, (a, b) in steps.items())
    results = f"{kernel}, {tiles}, {out}"
    lines.append(f"return %filter, %input, %output : {results}")
    source = "\n".join([f"func.func @main({parameters}) -> ({results}) {{", *lines, "}"])
    assert "check passed" in harness.lanewise("run", "-", "--check", stdin=source).stdout


def test_a_check_that_compares_nothing_fails():
    source = """func.func @main() -> memref<4xi32> {
      %never_written = memref.alloc() : memref<4xi32>
      return %never_written : memref<4xi32>
    }"""
    said = harness.lanewise("run", "-", "--check", stdin=source, status=1).stderr
    assert "4 of 4 elements were not compared" in said
