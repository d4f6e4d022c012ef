"""`gpu.subgroup_mma` ops: native, split into native ones, and emulated."""

import harness
import numpy as np
import pytest
from launches import draw, lanes_of, launch
from numpy.testing import assert_array_equal

MUL_ADD = "OpCooperativeMatrixMulAddKHR"


def matrix(rows, columns, element, role):
    return f'!gpu.mma_matrix<{rows}x{columns}x{element}, "{role}Op">'


def product(m, n, k, element, accumulator, threads, skew=0):
    """Two blocks make `max(A * B^T + bias, 1)`, in two steps along K. Rows of A start at
    `skew`, and the bias is one row that the load repeats."""
    stored = element.lstrip("su")
    a, b = f"memref<{2 * m}x{2 * k + skew}x{stored}>", f"memref<{n}x{2 * k}x{stored}>"
    bias, out = f"memref<{n}x{accumulator}>", f"memref<{2 * m}x{n}x{accumulator}>"
    left, right = matrix(m, k, element, "A"), matrix(k, n, element, "B")
    total = matrix(m, n, accumulator, "C")
    one, last = ("1", "addi") if accumulator == "i32" else ("1.0", "maxf")
    body = f"""
      %row = affine.apply affine_map<(b) -> (b * {m})>(%bx)
      %first = gpu.subgroup_mma_load_matrix %bias[%c0] {{leadDimension = 0 : index}}
          : {bias} -> {total}
      %sum = scf.for %i = %c0 to %c2 step %c1 iter_args(%before = %first) -> {total} {{
        %ak = affine.apply affine_map<(i) -> (i * {k} + {skew})>(%i)
        %bk = affine.apply affine_map<(i) -> (i * {k})>(%i)
        %l = gpu.subgroup_mma_load_matrix %a[%row, %ak]
            {{leadDimension = {2 * k + skew} : index}} : {a} -> {left}
        %r = gpu.subgroup_mma_load_matrix %b[%c0, %bk]
            {{leadDimension = {2 * k} : index, transpose}} : {b} -> {right}
        %after = gpu.subgroup_mma_compute %l, %r, %before : {left}, {right} -> {total}
        scf.yield %after : {total}
      }}
      %one = arith.constant {one} : {accumulator}
      %ones = gpu.subgroup_mma_constant_matrix %one : {total}
      %result = gpu.subgroup_mma_elementwise {last} %sum, %ones : ({total}, {total}) -> {total}
      gpu.subgroup_mma_store_matrix %result, %out[%row, %c0] {{leadDimension = {n} : index}}
          : {total}, {out}"""
    return launch(f"%a: {a}, %b: {b}, %bias: {bias}, %out: {out}", body, threads, 2)


@pytest.mark.parametrize(
    "m, n, k, element, accumulator, skew",
    [
        (8, 8, 8, "f16", "f32", 0),
        (16, 24, 16, "f16", "f16", 0),
        (8, 8, 8, "si8", "i32", 0),
        (16, 16, 32, "ui8", "i32", 0),
        (8, 8, 8, "f16", "f32", 1),
        (5, 3, 7, "f32", "f32", 0),
    ],
)
def test_product(device, m, n, k, element, accumulator, skew):
    program = product(m, n, k, element, accumulator, lanes_of(device), skew)
    stored = element.lstrip("su")
    a, b = draw(stored, 2 * m, 2 * k + skew), draw(stored, n, 2 * k, seed=1)
    bias = draw(accumulator, n, seed=2)
    inputs = a, b, bias, draw(accumulator, 2 * m, n)
    out = harness.run(program, *inputs, device=device, flags=["--check"])
    if element == "ui8":
        a, b = a.view(np.uint8), b.view(np.uint8)
    total = a[:, skew:].astype(np.float64) @ b.T + bias
    assert_array_equal(out.args[3], total + 1 if accumulator == "i32" else np.maximum(total, 1))


@pytest.mark.parametrize(
    "target, size, skew, native_products",
    [
        ("lavapipe", 8, 0, 1),
        ("lavapipe", 16, 0, 8),
        ("lavapipe", 8, 1, 0),
        ("nvidia", 16, 0, 1),
        ("amd-rdna3", 32, 0, 8),
        ("mali", 16, 0, 0),
    ],
)
def test_listed_shapes_stay_native(target, size, skew, native_products):
    compiled = harness.compile_for(product(size, size, size, "f16", "f32", 64, skew), target)
    assert compiled.text.count(MUL_ADD) == native_products


def test_a_lane_changes_its_own_elements(device):
    tile, lanes = matrix(8, 8, "f32", "C"), lanes_of(device)
    body = f"""
      %in = gpu.subgroup_mma_load_matrix %a[%c0, %c0] {{leadDimension = 8 : index}}
          : memref<8x8xf32> -> {tile}
      %share = arith.constant {64 // lanes} : index
      %squared = scf.for %i = %c0 to %share step %c1 iter_args(%m = %in) -> {tile} {{
        %x = gpu.subgroup_mma_extract_thread_local %m[%i] : {tile} -> f32
        %y = arith.mulf %x, %x : f32
        %next = gpu.subgroup_mma_insert_thread_local %y, %m[%i] : f32, {tile} -> {tile}
        scf.yield %next : {tile}
      }}
      %chosen = arith.select %square, %squared, %in : {tile}
      gpu.subgroup_mma_store_matrix %chosen, %a[%c0, %c0] {{leadDimension = 8 : index, transpose}}
          : {tile}, memref<8x8xf32>"""
    program, x = launch("%a: memref<8x8xf32>, %square: i1", body, lanes), draw("f32", 8, 8)
    assert_array_equal(harness.run(program, x, "1", device=device).args[0], (x * x).T)


def test_a_store_by_one_subgroup_comes_before_the_barrier(device):
    tile, lanes = matrix(5, 3, "f32", "C"), lanes_of(device)
    body = f"""
      %subgroup = gpu.subgroup_id : index
      %first = arith.cmpi eq, %subgroup, %c0 : index
      scf.if %first {{
        %m = gpu.subgroup_mma_load_matrix %a[%c0] {{leadDimension = 3 : index}}
            : memref<15xf32> -> {tile}
        gpu.subgroup_mma_store_matrix %m, %b[%c0] {{leadDimension = 3 : index}}
            : {tile}, memref<15xf32>
      }}
      gpu.barrier
      %x = memref.load %b[%c7] : memref<15xf32>
      memref.store %x, %seen[%t] : memref<{4 * lanes}xf32>"""
    arguments = f"%a: memref<15xf32>, %b: memref<15xf32>, %seen: memref<{4 * lanes}xf32>"
    a, zeros = np.arange(15, dtype=np.float32), np.zeros(64, np.float32)
    program = launch(arguments, body, 4 * lanes)
    out = harness.run(program, a, zeros[:15], zeros[: 4 * lanes], device=device)
    assert_array_equal(out.args[2], 7)
