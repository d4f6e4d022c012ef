"""The meter's counts against ones worked out by hand, and what it says of our own kernels."""

import json

import harness
import pytest
from test_matmul import Product
from test_matrices import attention, linear


def explained(source, target="nvidia-ampere"):
    command = ["explain", "-", "--json", "--target", target]
    return json.loads(harness.lanewise(*command, stdin=source, device=None).stdout)["kernels"]


def strided(stride, shared_stride, steps=1000):
    """In each step, 32 lanes load words `stride` apart, and store them `shared_stride` apart."""
    shared = "memref<1024xf32, #gpu.address_space<workgroup>>"
    return f"""func.func @main(%x: memref<100000000xf32>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c32 = arith.constant 32 : index
      %grid = arith.constant 5000 : index
      %steps = arith.constant {steps} : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %grid, %gy = %c1, %gz = %c1)
                 threads(%t, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
                 workgroup(%shared : {shared}) {{
        scf.for %k = %c0 to %steps step %c1 {{
          %i = affine.apply affine_map<(t, k) -> (t * {stride} + k * 1024)>(%t, %k)
          %j = affine.apply affine_map<(t) -> (t * {shared_stride})>(%t)
          %v = memref.load %x[%i] : memref<100000000xf32>
          memref.store %v, %shared[%j] : {shared}
          gpu.barrier
        }}
        %first = memref.load %shared[%c0] : {shared}
        memref.store %first, %x[%t] : memref<100000000xf32>
        gpu.terminator
      }}
      return
    }}"""


@pytest.mark.parametrize(
    "stride, shared_stride, sectors, conflicts",
    [(1, 1, 4, 0), (2, 2, 8, 1), (8, 3, 32, 0), (32, 32, 32, 31)],
)
def test_counts_of_a_step(stride, shared_stride, sectors, conflicts):
    meter = explained(strided(stride, shared_stride))[0]["meter"]
    assert (meter["workgroups"], meter["steps"], meter["dispatches"]) == (5000, 1000, 1)
    step, rest = meter["step"], meter["rest"]
    assert (step["sectors_fetched"], step["sectors_used"]) == (sectors, 4)
    assert (step["bank_conflicts"], step["barriers"]) == (conflicts, 1)
    # All lanes read one word of workgroup memory, which is a broadcast.
    assert (rest["bank_passes"], rest["bank_conflicts"], rest["barriers"]) == (1, 0, 0)


def test_the_text_gives_the_counts():
    text = harness.lanewise("explain", "-", "--target", "nvidia", stdin=strided(2, 2), device=None)
    assert "in each of 1000 steps" in text.stdout.replace(",", "")
    assert "1 barrier, 8 sectors (50% used), 1 bank conflict" in text.stdout


LOOPS = {
    "f16": Product(4096, 4096, 4096, "f16", "f16").on_tensors(),
    "bf16": Product(4096, 4096, 4096, "bf16", "bf16").on_tensors(),
    "i8": Product(4096, 4096, 4096, "i8", "i32").on_tensors(),
    "f32": Product(4096, 4096, 4096, "f32", "f32").on_tensors(),
    "16 rows": Product(16, 8192, 4096, "f16", "f32").on_tensors(),
    "a tile program": linear(512, 512, 512, "f16"),
    "flash attention": attention(1024, 1024, 64, causal=True),
}


@pytest.mark.parametrize("name", LOOPS)
def test_main_loops_waste_nothing(name):
    kernel = max(explained(LOOPS[name]), key=lambda each: each["workgroup_bytes"])
    step = kernel["meter"]["step"]
    assert (step["barriers"], step["bank_conflicts"]) == (2, 0)
    assert step["sectors_fetched"] == step["sectors_used"]
    assert (step["matrix_multiply_adds"] > 0) == (name != "f32")
    assert kernel["workgroup_bytes"] <= 21 * 1024


def summed(shape, dimensions, result):
    return f"""func.func @main(%x: tensor<{shape}xf32>, %start: {result}) -> {result} {{
      %sum = linalg.reduce {{arith.addf}} ins(%x : tensor<{shape}xf32>) outs(%start : {result})
          dimensions = {dimensions}
      return %sum : {result}
    }}"""


@pytest.mark.parametrize(
    "source",
    [
        summed("30000000", [0], "tensor<f32>"),
        summed("6x5000000", [1], "tensor<6xf32>"),
        summed("700x50000", [1], "tensor<700xf32>"),
        summed("10000x3072", [0], "tensor<3072xf32>"),
    ],
    ids=["all", "a few rows", "rows", "columns"],
)
def test_long_sums_fill_the_device(source):
    assert explained(source)[0]["meter"]["workgroups"] >= 500


def test_a_pointwise_convolution_loads_whole_sectors_across_short_rows():
    x, w, y = "memref<32x256x28x28xf16>", "memref<128x256x1x1xf16>", "memref<32x128x28x28xf32>"
    source = f"""func.func @main(%x: {x}, %w: {w}, %y: {y}) {{
      linalg.conv_2d_nchw_fchw ins(%x, %w : {x}, {w}) outs(%y : {y})
      return
    }}"""
    step = explained(source)[0]["meter"]["step"]
    assert step["sectors_fetched"] == step["sectors_used"]


def test_a_loop_that_grows_along_the_grid_counts_by_its_mean():
    source = """func.func @main(%x: memref<64x32xf32>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c32 = arith.constant 32 : index
      %c40 = arith.constant 40 : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c40, %gy = %c32, %gz = %c1)
                 threads(%t, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
        %steps = arith.addi %bx, %c1 : index
        scf.for %k = %c0 to %steps step %c1 {
          %one = arith.constant 1.0 : f32
          memref.store %one, %x[%k, %t] : memref<64x32xf32>
        }
        gpu.terminator
      }
      return
    }"""
    assert explained(source)[0]["meter"]["steps"] in (20, 21)


def test_each_op_of_a_shared_kernel_counts():
    def moved(*lengths):
        types = [(f"memref<256x{n}xf32>", f"memref<{n}xf32>") for n in lengths]
        y = "memref<256xf32>"
        arguments = ", ".join(
            f"%w{i}: {w}, %x{i}: {x}, %y{i}: {y}" for i, (w, x) in enumerate(types)
        )
        body = "\n".join(
            f"linalg.matvec ins(%w{i}, %x{i} : {w}, {x}) outs(%y{i} : {y})"
            for i, (w, x) in enumerate(types)
        )
        (kernel,) = explained(f"func.func @main({arguments}) {{ {body} return }}")
        meter = kernel["meter"]
        in_loop = meter["steps"] and meter["steps"] * meter["step"]["sectors_fetched"]
        return meter["workgroups"] * (meter["rest"]["sectors_fetched"] + in_loop)

    assert moved(2048, 8192) == pytest.approx(moved(2048) + moved(8192), rel=0.05)


def test_the_steps_that_store_a_long_row_do_not_wait_for_each_other():
    rows, sums = "tensor<4096x65536xf32>", "tensor<4096xf32>"
    (kernel,) = explained(
        f"""func.func @main(%x: {rows}) -> {rows} {{
          %zeros = arith.constant dense<0.0> : {sums}
          %sum = linalg.reduce {{arith.addf}} ins(%x : {rows}) outs(%zeros : {sums})
              dimensions = [1]
          %empty = tensor.empty() : {rows}
          %wide = linalg.broadcast ins(%sum : {sums}) outs(%empty : {rows}) dimensions = [1]
          %y = arith.divf %x, %wide : {rows}
          return %y : {rows}
        }}"""
    )
    meter = kernel["meter"]
    assert meter["steps"] > 8
    assert meter["step"]["barriers"] == 0
    assert meter["rest"]["barriers"] <= 2
