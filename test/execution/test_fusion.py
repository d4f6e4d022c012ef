"""Whole-array programs as front ends write them: their answers, and how many kernels they take."""

import json
import math
import re
import subprocess
import sys
from dataclasses import replace

import harness
import numpy as np
import pytest

sys.path.append(str(harness.ROOT / "benchmarks"))

import workloads
from problem import Problem
from workloads import Builder

NCHW = ("conv_2d_nchw_fchw", "nchw,fcyx->nfhw")
NHWC = ("conv_2d_nhwc_hwcf", "nhwc,yxcf->nhwf")
DEPTHWISE = ("depthwise_conv_2d_nhwc_hwc", "nhwc,yxc->nhwc")


def product_bias_gelu(m, n, k):
    f = Builder()
    y = f.named("matmul", [f.input(m, k), f.input(k, n)], f.zeros([m, n]))
    y = f.map("arith.addf", y, f.input(n), along="j")
    gate = f.map("arith.addf", f.map("math.erf", f.map("arith.mulf", y, 0.5**0.5)), 1)
    y = f.map("arith.mulf", f.map("arith.mulf", y, 0.5), gate)

    def reference(a, b, bias):
        y = a @ b + bias
        return y / 2 * (1 + np.vectorize(math.erf)(y * 0.5**0.5))

    return f.finish(y, reference, [])


def sum_of_squares(rows, columns):
    f = Builder()
    x = f.input(rows, columns)
    return f.finish(f.sum(f.map("arith.mulf", x, x), "i"), lambda x: (x * x).sum(1), [])


def masked_attention(heads, tokens, depth):
    """The first scores of each row are minus infinity, so its running maximum starts there."""
    f = Builder()
    q, k, v = (f.input(heads, tokens, depth) for _ in "qkv")
    s = f.named("batch_matmul", [q, f.transpose(k, [0, 2, 1])], f.zeros([heads, tokens, tokens]))
    weights = f.softmax(f.map("arith.addf", s, f.input(tokens), along="k"))
    f.inputs[3][:-3] = -np.inf

    def reference(q, k, v, mask):
        powers = np.exp(q @ k.swapaxes(1, 2) + mask)
        return powers / powers.sum(2, keepdims=True) @ v

    return f.finish(f.named("batch_matmul", [weights, v], f.zeros(v.shape)), reference, [])


ONE_KERNEL = {
    "product_bias_gelu": lambda: product_bias_gelu(19, 37, 12),
    "transposed_weights": lambda: workloads.linear(21),
    "padded_nchw": lambda: workloads.convolution(*NCHW, h=7, c=3, f=5, y=3),
    "padded_nhwc": lambda: workloads.convolution(*NHWC, h=6, c=8, f=12, y=3),
    "depthwise": lambda: workloads.convolution(*DEPTHWISE, h=9, c=12, y=3),
    "softmax": lambda: workloads.softmax(5, 77),
    "softmax_of_long_rows": lambda: workloads.softmax(4, 4001),
    "layer_norm": lambda: workloads.layer_norm(13, 100),
    "sum_of_squares": lambda: sum_of_squares(9, 333),
    "elementwise": lambda: workloads.elementwise(7, 45),
    "transpose": lambda: workloads.transpose(67),
    "attention": lambda: workloads.attention(2, 37, 12),
    "masked_attention": lambda: masked_attention(2, 45, 8),
}


def assert_right(got, problem):
    np.testing.assert_allclose(got, problem.answer, atol=2e-5 * np.abs(problem.answer).max())


def simulate(problem, folder, profile, *flags):
    """Runs a profile's own kernels, and fails on a race. Returns the manifest."""
    command = ["compile", "-", "-o", folder, "--target", profile, *flags]
    harness.lanewise(*command, stdin=problem.source, device=None)
    values = harness.input_flags(problem.inputs, folder)[1::2]
    subprocess.run([harness.BIN / "lanewise-cpu", folder, folder, *values], check=True)
    assert_right(np.load(folder / "result0.npy"), problem)
    return json.loads((folder / "manifest.json").read_text())


def dispatches(manifest):
    return sum(step["step"] == "dispatch" for step in manifest["plan"])


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_one_dispatch_and_no_temporary(name, tmp_path):
    problem = ONE_KERNEL[name]()
    assert_right(harness.run(problem.source, *problem.inputs).results[0], problem)
    for profile in ("baseline", "lavapipe", "nvidia", "adreno"):
        manifest = simulate(problem, tmp_path / profile, profile)
        assert dispatches(manifest) == 1
    assert len(manifest["buffers"]) == len(problem.inputs) + 1


def test_a_convolution_reaches_cooperative_matrices(tmp_path):
    problem = workloads.convolution(*NHWC, h=6, c=16, f=16, y=3)
    source = problem.source
    for shape in ("1x6x6x16", "1x8x8x16", "3x3x16x16"):
        source = source.replace(f"{shape}xf32", f"{shape}xf16")
    source = source.replace("f32", "f16")
    assert "OpCooperativeMatrixMulAddKHR" in harness.compile_for(source, "nvidia").text
    signs = [np.sign(x) for x in problem.inputs]
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(signs[0], [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2)
    )
    answer = np.einsum("nhwcyx,yxcf->nhwf", windows, signs[1])
    inputs = [x.astype(np.float16) for x in signs]
    simulate(replace(problem, source=source, inputs=inputs, answer=answer), tmp_path, "nvidia")


@pytest.mark.parametrize("profile", ["lavapipe", "nvidia"])
@pytest.mark.parametrize(
    "make",
    [lambda: workloads.matmul(3, 5, 9001), lambda: workloads.reduction(601, "")],
    ids=["product", "sum"],
)
def test_a_long_sum_with_few_results_is_split(make, profile, tmp_path):
    assert dispatches(simulate(make(), tmp_path, profile)) == 2


@pytest.mark.parametrize("prefetch", ["on", "off"])
def test_prefetching_changes_no_answer(prefetch, tmp_path):
    simulate(workloads.matmul(70, 45, 53), tmp_path, "mali", f"--schedule=prefetch={prefetch}")


@pytest.mark.parametrize(
    ("sizes", "variant"),
    [((2, 8, 12), 0), ((3, 9, 11), 1), ((7, 9, 11), 2), ((164, 168, 172), 3), ((163, 165, 167), 4)],
)
def test_the_plan_picks_a_kernel_for_dynamic_sizes(sizes, variant, tmp_path):
    problem = workloads.matmul(*sizes, dynamic=True)
    assert_right(harness.run(problem.source, *problem.inputs).results[0], problem)
    inputs = harness.input_flags(problem.inputs, tmp_path)
    done = harness.lanewise("bench", "-", *inputs, "--json", "--runs=1", stdin=problem.source)
    ran = [kernel["name"] for kernel in json.loads(done.stdout)["kernels"] if kernel["dispatches"]]
    assert ran == [f"kernel{variant}"]


def test_only_the_aligned_variants_have_wide_loads():
    source = workloads.matmul(1, 1, 1, dynamic=True).source
    report = harness.lanewise("explain", "-", "--target", "nvidia", stdin=source).stdout
    loads = re.findall(r"^kernel kernel(\d) .*?argument 0 \S+ ([^\n]*)", report, re.S | re.M)
    assert ["128 bits" in text for _, text in sorted(loads)] == [True, False, False, True, False]


@pytest.mark.parametrize(
    ("element", "predicate", "update"),
    [
        ("f32", "arith.cmpf ogt", "arith.maximumf %v, %best"),
        ("f32", "arith.cmpf ole", "arith.minimumf %best, %v"),
        ("f32", "arith.cmpf oge", "arith.select %wins, %v, %best"),
        ("f32", "arith.cmpf olt", "arith.select %wins, %v, %best"),
        ("i32", "arith.cmpi sgt", "arith.maxsi %v, %best"),
        ("i32", "arith.cmpi ule", "arith.select %wins, %v, %best"),
    ],
)
def test_lanes_share_a_search_and_keep_its_order(element, predicate, update):
    """Stock MLIR runs the steps one by one. Rows have ties, NaNs, and starts that stay."""
    types = f"tensor<?x{element}>, tensor<?xi64>"
    source = f"""
    func.func @main(%x: tensor<?x301x{element}>, %start: tensor<?x{element}>, %none: tensor<?xi64>)
        -> ({types}) {{
      %r:2 = linalg.generic {{iterator_types = ["parallel", "reduction"], indexing_maps = [
          affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>]}}
          ins(%x : tensor<?x301x{element}>) outs(%start, %none : {types}) {{
      ^bb0(%v: {element}, %best: {element}, %at: i64):
        %j = linalg.index 1 : index
        %here = arith.index_cast %j : index to i64
        %wins = {predicate}, %v, %best : {element}
        %next = {update} : {element}
        %place = arith.select %wins, %here, %at : i64
        linalg.yield %next, %place : {element}, i64
      }} -> ({types})
      return %r#0, %r#1 : {types}
    }}"""
    dtype = np.float32 if element == "f32" else np.int32
    x = np.random.default_rng(0).integers(-40, 41, (9, 301)).astype(dtype)
    start = np.array([0, 0, 0, 0, 40, -40, 99, -99, 0], dtype)
    if element == "f32":
        x[0, 0] = x[1, 17] = x[1, 200] = x[2] = start[8] = np.nan
    harness.run(source, x, start, np.full(9, -7), flags=["--check"])
    assert "OpGroupNonUniform" in harness.compile_for(source, "nvidia").text


def notes_of(problem):
    command = "explain", "-", "--json", "--target", "nvidia-ampere"
    report = json.loads(harness.lanewise(*command, stdin=problem.source, device=None).stdout)
    return [" ".join(kernel["notes"]) for kernel in report["kernels"]]


@pytest.mark.parametrize("columns, kernels", [(64, 1), (8192, 2)])
def test_a_factor_is_computed_in_its_product_only_where_that_saves_time(columns, kernels):
    f = Builder()
    x = f.map("math.tanh", f.input(2048, 256))
    y = f.named("matmul", [x, f.input(256, columns)], f.zeros([2048, columns]))
    notes = notes_of(f.finish(y, lambda *_: 0, []))
    assert len(notes) == kernels
    assert ("would take longer than storing it" in notes[0]) == (kernels == 2)


@pytest.mark.parametrize("rows, kernels", [(8, 2), (4096, 1)])
def test_a_short_sum_does_not_leave_long_rows_to_a_few_workgroups(rows, kernels):
    f = Builder()
    y = f.map("arith.mulf", f.input(rows, 2**22 // rows), f.sum(f.input(rows, 10), "i"), "i")
    assert len(notes_of(f.finish(y, lambda *_: 0, []))) == kernels


def test_a_near_miss_has_its_reason():
    f = Builder()
    y = f.named("matmul", [f.input(64, 512), f.input(512, 64)], f.zeros([64, 64]))
    product, _ = notes_of(f.finish(f.sum(y, "i"), lambda *_: 0, []))
    assert "not fused into what reads it: its reduction would lie inside another" in product


def test_odd_rows_of_a_constant_are_padded_once(tmp_path):
    w = np.random.default_rng(0).integers(-4, 5, (8, 37)).astype(np.float32)
    x, y = "tensor<600x8xf32>", "tensor<600x37xf32>"
    source = f"""func.func @main(%x: {x}, %y: {y}) -> {y} {{
      %w = arith.constant dense<{w.tolist()}> : tensor<8x37xf32>
      %r = linalg.matmul ins(%x, %w : {x}, tensor<8x37xf32>) outs(%y : {y}) -> {y}
      return %r : {y}
    }}"""
    a = np.random.default_rng(1).integers(-4, 5, (600, 8)).astype(np.float32)
    problem = Problem(source, [a, np.zeros((600, 37), np.float32)], a @ w, "")
    manifest = simulate(problem, tmp_path, "nvidia")
    assert dispatches(manifest) == 1
    assert [each["bytes"] for each in manifest["buffers"] if "bytes" in each] == [8 * 40 * 4]


@pytest.mark.parametrize("update", ["maximumf %v, %best", "select %wins, %v, %best"])
@pytest.mark.parametrize("predicate", ["ogt", "oge"])
def test_a_long_search_is_split(predicate, update):
    types = "tensor<3xf32>, tensor<3xi64>"
    source = f"""func.func @main(%x: tensor<3x?xf32>, %start: tensor<3xf32>, %none: tensor<3xi64>)
        -> ({types}) {{
      %r:2 = linalg.generic {{iterator_types = ["parallel", "reduction"], indexing_maps = [
          affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>]}}
          ins(%x : tensor<3x?xf32>) outs(%start, %none : {types}) {{
      ^bb0(%v: f32, %best: f32, %at: i64):
        %j = linalg.index 1 : index
        %here = arith.index_cast %j : index to i64
        %wins = arith.cmpf {predicate}, %v, %best : f32
        %next = arith.{update} : f32
        %place = arith.select %wins, %here, %at : i64
        linalg.yield %next, %place : f32, i64
      }} -> ({types})
      return %r#0, %r#1 : {types}
    }}"""
    x = np.random.default_rng(0).integers(-40, 41, (3, 20011)).astype(np.float32)
    x[0, [9000, 15000]], x[0, 12000], x[1, 0] = np.nan, 99, np.nan
    inputs = x, np.array([0, 0, 40], np.float32), np.full(3, -7)
    harness.run(source, *inputs, flags=["--check"])
    emulated = replace(harness.LANES8, target="nvidia")
    harness.run(source, *inputs, device=emulated, flags=["--check", "--emulate"])
    assert json.dumps(harness.compile_for(source, "nvidia").manifest).count('"dispatch"') >= 2
