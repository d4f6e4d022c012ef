"""Tile programs: their sequential meaning across threads, and the quality of their code."""

import dataclasses
import re

import harness
import numpy as np
import pytest
from numpy.testing import assert_array_equal

rng = np.random.default_rng(9)


def draw(*shape, dtype=np.float32):
    return rng.integers(-4, 5, shape).astype(dtype)


def on_tile(size, body, result):
    """A program that reads `%x`, runs `body` and writes `%y`."""
    zeros = ", ".join(["%c0"] * result.count("x"))
    return f"""
    func.func @main(%in: memref<{size}x{size}xf32>, %out: memref<{result}>) {{
      %c0 = arith.constant 0 : index
      %pad = arith.constant 0.0 : f32
      %none = arith.constant dense<0.0> : vector<{size}xf32>
      %x = vector.transfer_read %in[%c0, %c0], %pad
          : memref<{size}x{size}xf32>, vector<{size}x{size}xf32>
      {body}
      vector.transfer_write %y, %out[{zeros}] : vector<{result}>, memref<{result}>
      return
    }}"""


def tile_programs(n):
    tile, row = f"vector<{n}x{n}xf32>", f"vector<{n}xf32>"
    scan = f"{{inclusive = true, reduction_dim = 1 : i64}} : {tile}, {row}"
    return {
        "transpose": (
            on_tile(n, f"%y = vector.transpose %x, [1, 0] : {tile} to {tile}", f"{n}x{n}xf32"),
            np.transpose,
        ),
        "row_reduction": (
            on_tile(
                n, f"%y = vector.multi_reduction <add>, %x, %none [1] : {tile} to {row}", f"{n}xf32"
            ),
            lambda x: x.sum(1),
        ),
        "scan": (
            on_tile(n, f"%y, %last = vector.scan <add>, %x, %none {scan}", f"{n}x{n}xf32"),
            lambda x: x.cumsum(1),
        ),
    }


def stage(source, name, target):
    flags = ["--target", target, "--compile-to", name]
    return harness.lanewise("compile", "-", *flags, stdin=source, device=None).stdout


def elements_moved(text, op):
    """How many elements the accesses called `op` move in one thread."""
    lines = re.findall(rf"\b(?:vector|memref)\.(?:masked)?{op} .*", text)
    buffers = [line for line in lines if "workgroup" not in line]
    return sum(int((re.findall(r"vector<(\d)xf32>", line) or [1])[0]) for line in buffers)


@pytest.mark.parametrize("target", ["nvidia", "lavapipe", "baseline"])
@pytest.mark.parametrize("name", ["transpose", "row_reduction", "scan"])
def test_every_lane_does_an_equal_share(name, target):
    text = stage(tile_programs(64)[name][0], "distribute", target)
    threads = int(re.search(r"known_block_size = array<i32: (\d+)", text)[1])
    # A CPU reduces with as few threads as hold the tile.
    assert threads >= (32 if (name, target) == ("row_reduction", "lavapipe") else 128)
    assert "scf.for" not in text
    # No load is conditional, and together they cover the tile exactly once.
    assert "maskedload" not in text
    assert elements_moved(text, "load") * threads == 64 * 64
    if name != "row_reduction":
        assert "scf.if" not in text and "maskedstore" not in text
        assert elements_moved(text, "store") * threads == 64 * 64


@pytest.mark.parametrize("size", [64, 256])
@pytest.mark.parametrize("name", ["transpose", "row_reduction", "scan"])
def test_tiles_in_registers_and_in_scratch_memory(device, name, size):
    source, answer = tile_programs(size)[name]
    x = draw(size, size)
    assert_array_equal(harness.run(source, x, answer(x) * 0, device=device).args[1], answer(x))


def test_code_size_is_bounded_for_large_vectors_and_linear_in_ops():
    def instructions(size, count):
        tile = f"vector<{size}x{size}xf32>"
        body = [f"%v0 = arith.negf %x : {tile}"]
        body += [f"%v{i + 1} = arith.mulf %v{i}, %x : {tile}" for i in range(count)]
        body += [f"%y = arith.negf %v{count} : {tile}"]
        source = on_tile(size, "\n".join(body), f"{size}x{size}xf32")
        return harness.compile_for(source, "nvidia").text.count("\n")

    assert instructions(1024, 20) < 1.2 * instructions(256, 20) < 2000
    assert instructions(256, 200) < 11 * instructions(256, 20)


def test_a_shape_cast_within_a_thread_emits_nothing():
    def program(shape):
        return f"""
        func.func @main(%in: memref<8x6x8xf32>, %out: memref<8x{shape}xf32>) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c8 = arith.constant 8 : index
          gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                     threads(%t, %ty, %tz) in (%sx = %c8, %sy = %c1, %sz = %c1) {{
            %x = vector.load %in[%t, %c0, %c0] : memref<8x6x8xf32>, vector<6x8xf32>
            %s = arith.mulf %x, %x : vector<6x8xf32>
            %y = vector.shape_cast %s : vector<6x8xf32> to vector<{shape}xf32>
            %z = arith.negf %y : vector<{shape}xf32>
            vector.store %z, %out[%t, %c0, %c0] : memref<8x{shape}xf32>, vector<{shape}xf32>
            gpu.terminator
          }}
          return
        }}"""

    def opcodes(shape):
        return re.findall(r"Op\w+", harness.compile_for(program(shape), "nvidia").text)

    assert opcodes("4x12") == opcodes("6x8")
    assert not {"OpVectorShuffle", "OpCompositeConstruct"} & set(opcodes("4x12"))


def test_inner_tiles_have_no_masks():
    source = """
    func.func @main(%a: memref<509x509xf32>, %b: memref<509x509xf32>, %c: memref<509x509xf32>) {
      linalg.matmul ins(%a, %b : memref<509x509xf32>, memref<509x509xf32>)
          outs(%c : memref<509x509xf32>)
      return
    }"""

    def masked(pattern, text):
        return ["masked" in part or "scf.if" in part for part in re.findall(pattern, text, re.S)]

    # Without staging, inner and edge tiles each have a loop.
    direct = stage(source, "distribute", "lavapipe")
    assert masked(r"scf\.for .*?scf\.yield", direct) == [False, True]
    # With it, each of the two reads in a loop has an unmasked and a masked form.
    staged = stage(source, "distribute", "nvidia")
    loop = re.search(r"scf\.for .*?vector\.fma", staged, re.S)[0]
    reads = re.findall(r"^        %\S+ = scf\.if [^{]*\{(.*?)^        }$", loop, re.S | re.M)
    forms = [masked(r"(?:^|        } else {).*?(?=\n        } else {|$)", read) for read in reads]
    assert forms == [[False, True]] * 2


def test_scalar_effects_happen_once_and_all_lanes_see_them(device):
    source = """
    func.func @main(%counts: memref<5xi32>, %out: memref<5x100xi32>) {
      %c0 = arith.constant 0 : index
      %c7 = arith.constant 7 : index
      %three = arith.constant 3 : i32
      scf.forall (%i) in (5) {
        %before = memref.atomic_rmw addi %three, %counts[%i] : (i32, memref<5xi32>) -> i32
        %row = vector.broadcast %before : i32 to vector<100xi32>
        vector.store %row, %out[%i, %c0] : memref<5x100xi32>, vector<100xi32>
        %seen = memref.load %out[%i, %c7] : memref<5x100xi32>
        %more = arith.addi %seen, %three : i32
        memref.store %more, %out[%i, %c7] : memref<5x100xi32>
        %again = vector.load %out[%i, %c0] : memref<5x100xi32>, vector<100xi32>
        %sum = vector.reduction <add>, %again : vector<100xi32> into i32
        memref.store %sum, %out[%i, %c0] : memref<5x100xi32>
      }
      return
    }"""
    counts = draw(5, dtype=np.int32)
    out = harness.run(source, counts, np.zeros((5, 100), np.int32), device=device)
    expected = np.repeat(counts[:, None], 100, 1)
    expected[:, 7] += 3
    expected[:, 0] = expected.sum(1)
    assert_array_equal(out.args[0], counts + 3)
    assert_array_equal(out.args[1], expected)


def test_scratch_of_any_size_belongs_to_its_workgroup(device):
    source = """
    func.func @main(%in: memref<3x?xf32>, %out: memref<3x?xf32>) {
      %c1 = arith.constant 1 : index
      %n = memref.dim %in, %c1 : memref<3x?xf32>
      scf.forall (%i) in (3) {
        %scratch = memref.alloc(%n) : memref<?xf32, #gpu.address_space<workgroup>>
        %row = memref.subview %in[%i, 0] [1, %n] [1, 1]
            : memref<3x?xf32> to memref<?xf32, strided<[1], offset: ?>>
        memref.copy %row, %scratch : memref<?xf32, strided<[1], offset: ?>>
            to memref<?xf32, #gpu.address_space<workgroup>>
        scf.forall (%j) in (%n) {
          %mirror = affine.apply affine_map<(j)[n] -> (n - 1 - j)>(%j)[%n]
          %x = memref.load %scratch[%mirror] : memref<?xf32, #gpu.address_space<workgroup>>
          memref.store %x, %out[%i, %j] : memref<3x?xf32>
        }
      }
      return
    }"""
    x = draw(3, 20011)
    assert_array_equal(harness.run(source, x, x * 0, device=device).args[1], x[:, ::-1])


def test_values_cross_between_kernels_and_host_loops(device):
    source = """
    func.func @main(%m: memref<4x10xf32>, %rounds: memref<index>) -> vector<10xf32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = memref.load %rounds[] : memref<index>
      %first = vector.load %m[%c0, %c0] : memref<4x10xf32>, vector<10xf32>
      %r = scf.for %k = %c0 to %n step %c1 iter_args(%v = %first) -> vector<10xf32> {
        scf.forall (%i) in (4) {
          %x = vector.load %m[%i, %c0] : memref<4x10xf32>, vector<10xf32>
          %y = arith.addf %x, %v : vector<10xf32>
          vector.store %y, %m[%i, %c0] : memref<4x10xf32>, vector<10xf32>
        }
        %next = vector.load %m[%k, %c0] : memref<4x10xf32>, vector<10xf32>
        scf.yield %next : vector<10xf32>
      }
      return %r : vector<10xf32>
    }"""
    m = draw(4, 10)
    out = harness.run(source, m, np.int64(3), device=device)
    v = m[0].copy()
    for k in range(3):
        m += v
        v = m[k].copy()
    assert_array_equal(out.args[0], m)
    assert_array_equal(out.results[0], v)


def test_a_parallel_loop_with_a_reduction():
    source = """
    func.func @main(%m: memref<7x9xi32>) -> i32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c7 = arith.constant 7 : index
      %c9 = arith.constant 9 : index
      %start = arith.constant 100 : i32
      %r = scf.parallel (%i, %j) = (%c1, %c0) to (%c7, %c9) step (%c1, %c2) init (%start) -> i32 {
        %x = memref.load %m[%i, %j] : memref<7x9xi32>
        scf.reduce(%x : i32) {
        ^bb0(%a: i32, %b: i32):
          %s = arith.addi %a, %b : i32
          scf.reduce.return %s : i32
        }
      }
      return %r : i32
    }"""
    m = draw(7, 9, dtype=np.int32)
    assert harness.run(source, m).results[0] == 100 + m[1:, ::2].sum()


CHAIN = """
#maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
         affine_map<(m, n, k) -> (m, n)>]
func.func @main(%a: memref<32x24xf16>, %b: memref<16x24xf16>, %bias: memref<16xf32>,
                %w: memref<8x16xf16>, %relu: memref<32x16xf32>, %out: memref<32x8xf32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant dense<0.0> : vector<32x16xf32>
  %none = arith.constant dense<0.0> : vector<32x8xf32>
  %x = vector.load %a[%c0, %c0] : memref<32x24xf16>, vector<32x24xf16>
  %y = vector.load %b[%c0, %c0] : memref<16x24xf16>, vector<16x24xf16>
  %row = vector.load %bias[%c0] : memref<16xf32>, vector<16xf32>
  %shift = vector.broadcast %row : vector<16xf32> to vector<32x16xf32>
  %p = vector.contract {indexing_maps = #maps,
                        iterator_types = ["parallel", "parallel", "reduction"]}
      %x, %y, %zero : vector<32x24xf16>, vector<16x24xf16> into vector<32x16xf32>
  %q = arith.addf %p, %shift : vector<32x16xf32>
  %positive = arith.cmpf ogt, %q, %zero : vector<32x16xf32>
  %r = arith.select %positive, %q, %zero : vector<32x16xi1>, vector<32x16xf32>
  vector.store %r, %relu[%c0, %c0] : memref<32x16xf32>, vector<32x16xf32>
  %h = arith.truncf %r : vector<32x16xf32> to vector<32x16xf16>
  %v = vector.load %w[%c0, %c0] : memref<8x16xf16>, vector<8x16xf16>
  %s = vector.contract {indexing_maps = #maps,
                        iterator_types = ["parallel", "parallel", "reduction"]}
      %h, %v, %none : vector<32x16xf16>, vector<8x16xf16> into vector<32x8xf32>
  vector.store %s, %out[%c0, %c0] : memref<32x8xf32>, vector<32x8xf32>
  return
}"""


@pytest.mark.parametrize("staging", ["on", "off"])
def test_a_chain_enters_and_leaves_cooperative_matrices(staging):
    flags = ["--schedule", f"matrices=on,staging={staging}"]
    a, b, w = (draw(*shape, dtype=np.float16) for shape in [(32, 24), (16, 24), (8, 16)])
    bias = draw(16)
    inputs = a, b, bias, w, draw(32, 16), draw(32, 8)
    out = harness.run(CHAIN, *inputs, device=harness.LANES8, flags=flags)
    relu = np.maximum(a.astype(np.float32) @ b.T + bias, 0)
    assert_array_equal(out.args[4], relu)
    assert_array_equal(out.args[5], relu @ w.T.astype(np.float32))
    text = harness.compile_for(CHAIN, "lavapipe", flags).text
    assert "OpCooperativeMatrixMulAddKHR" in text and "OpCooperativeMatrixPerElementOp" in text


def test_a_contraction_too_large_to_unroll_loops_over_its_sums(device):
    source = """
    func.func @main(%a: vector<48x1024xf32>, %b: vector<1024x40xf32>, %c: vector<48x40xf32>)
        -> vector<48x40xf32> {
      %r = vector.contract {
          indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                           affine_map<(m, n, k) -> (m, n)>],
          iterator_types = ["parallel", "parallel", "reduction"]}
          %a, %b, %c : vector<48x1024xf32>, vector<1024x40xf32> into vector<48x40xf32>
      return %r : vector<48x40xf32>
    }"""
    a, b, c = draw(48, 1024), draw(1024, 40), draw(48, 40)
    assert_array_equal(harness.run(source, a, b, c, device=device).results[0], a @ b + c)


@pytest.mark.parametrize("flag", [0, 1])
def test_an_edge_that_a_vector_op_just_before_it_decides(flag):
    source = """
    func.func @main(%flags: memref<1xi32>, %out: memref<8xi32>) {
      %c0 = arith.constant 0 : index
      %c8 = arith.constant 8 : index
      %zero = arith.constant dense<0> : vector<1xi32>
      %sevens = arith.constant dense<7> : vector<8xi32>
      %flag = vector.load %flags[%c0] : memref<1xi32>, vector<1xi32>
      %are_set = arith.cmpi ne, %flag, %zero : vector<1xi32>
      %is_set = vector.extract %are_set[0] : i1 from vector<1xi1>
      %size = arith.select %is_set, %c8, %c0 : index
      %part = memref.subview %out[0] [%size] [1] : memref<8xi32> to memref<?xi32, strided<[1]>>
      vector.transfer_write %sevens, %part[%c0] : vector<8xi32>, memref<?xi32, strided<[1]>>
      return
    }"""
    out = harness.run(source, np.int32([flag]), np.zeros(8, np.int32))
    assert_array_equal(out.args[1], np.full(8, 7 * flag))


def test_a_column_with_a_unit_dimension_enters_cooperative_matrices():
    source = """
    func.func @main(%a: vector<16x16xf16>, %start: vector<16x1xf32>, %steps: index)
        -> vector<16x16xf32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant dense<0.0> : vector<16x16xf32>
      %p = vector.contract {
          indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                           affine_map<(m, n, k) -> (m, n)>],
          iterator_types = ["parallel", "parallel", "reduction"]}
          %a, %a, %zero : vector<16x16xf16>, vector<16x16xf16> into vector<16x16xf32>
      %column = scf.for %i = %c0 to %steps step %c1 iter_args(%x = %start) -> vector<16x1xf32> {
        %twice = arith.addf %x, %x : vector<16x1xf32>
        scf.yield %twice : vector<16x1xf32>
      }
      %wide = vector.broadcast %column : vector<16x1xf32> to vector<16x16xf32>
      %r = arith.addf %p, %wide : vector<16x16xf32>
      return %r : vector<16x16xf32>
    }"""
    a, start = draw(16, 16, dtype=np.float16), draw(16, 1)
    ampere = dataclasses.replace(harness.DEFAULT, target="nvidia-ampere")
    out = harness.run(source, a, start, np.int64(2), device=ampere, flags=["--emulate"])
    assert_array_equal(out.results[0], a.astype(np.float32) @ a + 4 * start)
