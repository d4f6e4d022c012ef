"""Models of many layers: shared memory and kernels, constants, and what front ends write."""

import json
import os
import pty
import re
import subprocess

import harness
import numpy as np
import pytest
from arrays import draw
from numpy.testing import assert_allclose, assert_array_equal


def steps(manifest, kind):
    return [step for step in manifest["plan"] if step["step"] == kind]


def temporaries(manifest):
    return sum(buffer["kind"] == "temporary" for buffer in manifest["buffers"])


def chain(layers, rows="8", body="{layers}"):
    """Each layer is a product. `body` uses them to make %x{layers} of %x0."""
    t = f"tensor<{rows}x16xf32>"
    products = "\n".join(
        f"%x{i + 1} = linalg.matmul ins(%x{i}, %w : {t}, tensor<16x16xf32>) outs(%z : {t}) -> {t}"
        for i in range(layers)
    )
    return f"""
    func.func @main(%in: {t}, %w: tensor<16x16xf32>, %rounds: index) -> {t} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %z = linalg.fill ins(%zero : f32) outs(%in : {t}) -> {t}
      {body.format(layers=products, t=t)}
    }}"""


def straight(layers, rows="8"):
    body = f"%x0 = tensor.cast %in : {{t}} to {{t}}\n{{layers}}\nreturn %x{layers} : {{t}}"
    return chain(layers, rows, body)


SHUFFLE = np.eye(16, dtype=np.float32)[np.random.default_rng(3).permutation(16)]


@pytest.mark.parametrize("rows", ["8", "?"])
def test_fifty_layers_take_the_memory_and_kernels_of_a_few(rows):
    manifest = harness.compile_for(straight(50, rows), "nvidia").manifest
    assert temporaries(manifest) <= 4
    assert len(manifest["kernels"]) <= 6
    x = draw(8, 16)
    out = harness.run(straight(50, rows), x, SHUFFLE, "0").results[0]
    assert_array_equal(out, x @ np.linalg.matrix_power(SHUFFLE, 50))


@pytest.mark.parametrize("rows", ["8", "?"])
def test_a_temporary_from_before_a_loop_lasts_through_it(rows):
    body = """
      %early = linalg.matmul ins(%in, %w : {t}, tensor<16x16xf32>) outs(%z : {t}) -> {t}
      %r = scf.for %i = %c0 to %rounds step %c1 iter_args(%sum = %in) -> {t} {{
        %x0 = arith.addf %sum, %early : {t}
        {layers}
        scf.yield %x5 : {t}
      }}
      return %r : {t}"""
    x = expected = draw(8, 16)
    for _ in range(3):
        expected = (expected + x @ SHUFFLE) @ np.linalg.matrix_power(SHUFFLE, 5)
    assert_array_equal(harness.run(chain(5, rows, body), x, SHUFFLE, "3").results[0], expected)


def test_sharing_adds_no_barrier():
    """Two chains of three products, in turns. Only a chain's own steps must wait."""
    product = "%{0}{2} = linalg.matmul ins(%{0}{1}, %{3} : !t, !t) outs(%{0}0 : !t) -> !t"
    body = "\n".join(product.format(x, i, i + 1, "w") for i in range(3) for x in "ab")
    source = f"""
    !t = tensor<16x16xf32>
    func.func @main(%a0: !t, %b0: !t, %w: !t) -> (!t, !t) {{
      {body}
      return %a3, %b3 : !t, !t
    }}"""
    report = json.loads(harness.lanewise("bench", "-", "--json", "--runs", 1, stdin=source).stdout)
    assert report["barriers"] == 2


def test_equal_kernels_with_scratch_buffers_keep_their_own_sizes():
    reverse = """
      scf.forall (%row) in (2) {{
        %copy = memref.alloc(%{0}) : memref<?xi32>
        %part = memref.subview %m[%row, 0] [1, %{0}] [1, 1] : !m to !row
        memref.copy %part, %copy : !row to memref<?xi32>
        linalg.map outs(%part : !row) (%old: i32) {{
          %i = linalg.index 0 : index
          %at = affine.apply affine_map<(i)[n] -> (n - 1 - i)>(%i)[%{0}]
          %x = memref.load %copy[%at] : memref<?xi32>
          linalg.yield %x : i32
        }}
      }}"""
    source = f"""
    !m = memref<2x900xi32>
    !row = memref<?xi32, strided<[1], offset: ?>>
    func.func @main(%m: !m, %few: index, %many: index) {{
      {reverse.format("few")}
      {reverse.format("many")}
      return
    }}"""
    manifest = harness.compile_for(source, "nvidia", ["--no-checks"]).manifest
    assert (len(manifest["kernels"]), len(steps(manifest, "dispatch"))) == (1, 2)
    m = np.arange(1800, dtype=np.int32).reshape(2, 900)
    expected = np.hstack([m[:, 4::-1], m[:, 5:]])[:, ::-1]
    assert_array_equal(harness.run(source, m, "5", "900").args[0], expected)


def test_equal_kernels_name_their_own_assertion():
    check = """scf.forall (%i) in (4) {{
        %ok = memref.load %{0}[%i] : memref<4xi1>
        cf.assert %ok, "not all true"
      }}"""
    source = f"""func.func @main(%a: memref<4xi1>, %b: memref<4xi1>) {{
      {check.format("a")}
      {check.format("b")}
      return
    }}"""
    message = harness.refusal(source, np.ones(4, bool), np.arange(4) != 2)
    assert "<stdin>:8:" in message and "not all true" in message


def resources(**arrays):
    blobs = ", ".join(f'{name}: "0x40000000{x.tobytes().hex()}"' for name, x in arrays.items())
    return f"{{-# dialect_resources: {{builtin: {{{blobs}}}}} #-}}"


def normalizer(variance):
    """As torch-mlir writes a linear layer and a batch norm."""
    w = np.arange(80 * 64, dtype=np.float32).reshape(80, 64) % 7
    source = f"""
    !v = tensor<80xf32>
    !y = tensor<3x80xf32>
    func.func @main(%x: tensor<3x64xf32>, %y: !y) -> !y {{
      %w = arith.constant dense_resource<w> : tensor<80x64xf32>
      %variance = arith.constant dense_resource<variance> : !v
      %tiny = arith.constant 0.1 : f64
      %zero = arith.constant 0.0 : f32
      %e0 = tensor.empty() : tensor<64x80xf32>
      %wt = linalg.transpose ins(%w : tensor<80x64xf32>) outs(%e0 : tensor<64x80xf32>)
          permutation = [1, 0]
      %e1 = tensor.empty() : !v
      %spread = linalg.map ins(%variance : !v) outs(%e1 : !v) (%v: f32, %old: f32) {{
        %valid = arith.cmpf oge, %v, %zero : f32
        cf.assert %valid, "negative variance"
        %more = arith.truncf %tiny : f64 to f32
        %sum = arith.addf %v, %more : f32
        %root = math.sqrt %sum : f32
        linalg.yield %root : f32
      }}
      %p = linalg.matmul ins(%x, %wt : tensor<3x64xf32>, tensor<64x80xf32>) outs(%y : !y) -> !y
      %r = linalg.generic {{
          indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
          iterator_types = ["parallel", "parallel"]}} ins(%spread : !v) outs(%p : !y) {{
      ^bb0(%s: f32, %v: f32):
        %q = arith.divf %v, %s : f32
        linalg.yield %q : f32
      }} -> !y
      return %r : !y
    }}
    {resources(w=w, variance=variance)}"""
    return source, w


def test_no_call_repeats_work_on_constants():
    variance, x, y = np.arange(80, dtype=np.float32), draw(3, 64), draw(3, 80)
    source, w = normalizer(variance)
    manifest = harness.compile_for(source, "baseline").manifest
    assert len(steps(manifest, "dispatch")) == 1
    assert sum(b.get("bytes", 0) for b in manifest["buffers"]) == w.nbytes + variance.nbytes
    out = harness.run(source, x, y, device=harness.BASELINE).results[0]
    assert_allclose(out, (x @ w.T + y) / np.sqrt(variance + 0.1), rtol=1e-5)


def test_an_assertion_on_constants_still_fails():
    source, _ = normalizer(np.arange(80, dtype=np.float32) - 1)
    assert "negative variance" in harness.refusal(source, draw(3, 64), draw(3, 80))


def test_bytecode_with_aligned_resources(tmp_path):
    source, _ = normalizer(np.ones(80, np.float32))
    file = tmp_path / "model.mlirbc"
    command = [harness.BIN / "lanewise-opt", "--emit-bytecode", "-o", file]
    subprocess.run(command, input=source, text=True, check=True)
    inputs = draw(3, 64), draw(3, 80)
    assert_array_equal(harness.run(file, *inputs).results, harness.run(source, *inputs).results)


EXPORTED = """
    !x = tensor<?x6xf32>
    func.func @main(%x: !x, %rows: index) -> (tensor<?x2x3xf32>, tensor<3x?xf32>, !x) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0 : i64
      %two = arith.constant 2 : i64
      %three = arith.constant 3 : i64
      %dim = tensor.dim %x, %c0 : !x
      %given = arith.index_cast %dim : index to i64
      %negative = arith.cmpi slt, %given, %zero : i64
      %n = arith.select %negative, %two, %given : i64
      %twice = arith.muli %n, %two : i64
      %y = arith.mulf %x, %x : !x
      %s0 = tensor.from_elements %n, %two, %three : tensor<3xi64>
      %split = tensor.reshape %y(%s0) : (!x, tensor<3xi64>) -> tensor<?x2x3xf32>
      %s1 = tensor.from_elements %three, %twice : tensor<2xi64>
      %other = tensor.reshape %y(%s1) : (!x, tensor<2xi64>) -> tensor<3x?xf32>
      %room = tensor.empty(SIZE) : !x
      %wide = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
          iterator_types = ["parallel", "parallel"]} outs(%room : !x) {
      ^bb0(%old: f32):
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %single = arith.cmpi eq, %dim, %c1 : index
        %row = arith.select %single, %c0, %i : index
        %v = tensor.extract %y[%row, %j] : !x
        linalg.yield %v : f32
      } -> !x
      return %split, %other, %wide : tensor<?x2x3xf32>, tensor<3x?xf32>, !x
    }"""


@pytest.mark.parametrize("size, given, rows", [("%dim", 1, 1), ("%dim", 4, 4), ("%rows", 1, 5)])
def test_dynamic_reshapes_and_broadcasts_never_wait_for_the_device(size, given, rows):
    source, x = EXPORTED.replace("SIZE", size), draw(given, 6)
    assert steps(harness.compile_for(source, "nvidia", ["--no-checks"]).manifest, "read") == []
    split, other, wide = harness.run(source, x, str(rows)).results
    assert_array_equal(split, (x * x).reshape(-1, 2, 3))
    assert_array_equal(other, (x * x).reshape(3, -1))
    assert_array_equal(wide, np.broadcast_to(x * x, (rows, 6)))


def test_a_terminal_shows_the_progress_of_a_long_compilation(tmp_path):
    """The compiler is stopped once the line appears, so the size of the program costs nothing."""
    (tmp_path / "long.mlir").write_text(straight(20_000))
    screen, terminal = pty.openpty()
    command = ["compile", tmp_path / "long.mlir", "-o", tmp_path / "out", "--target", "nvidia"]
    with subprocess.Popen([harness.BIN / "lanewise", *command], stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        try:
            while not re.search(rb"Compiling for \d+ s: [a-z]+", shown):
                shown += os.read(screen, 100)
        finally:
            process.kill()
            os.close(screen)
