"""Types, constants and small dispatches, in programs as torch-mlir writes them."""

import json

import harness
import numpy as np
import pytest
from exports import DEVICES, Export, Plan

f16, f32, f64 = np.float16, np.float32, np.float64
# An emulated GPU's usual tiles take lavapipe a minute to compile.
SMALL_TILES = ["--schedule", "tile=32x32x16,threads=32"]
everywhere = pytest.mark.parametrize("target", DEVICES)


def linear(x, outputs):
    e = x.export
    weights, bias = e.input(outputs, x.shape[-1], dtype=f16), e.input(outputs, dtype=f16)
    return (x.to(f32) @ weights.flipped().to(f32) + bias.to(f32)).to(f16)


def shared_widening():
    e = Export()
    x = e.input(70, 48, dtype=f16).to(f32)
    return e.returning(*(linear(x, 40) for _ in "qkv")), 3


def after_an_activation():
    e = Export()
    hidden = linear(e.input(70, 48, dtype=f16), 56)
    return e.returning(linear(hidden * hidden.math("tanh", np.tanh), 24)), 2


def scaled_factors():
    e = Export(dynamic=(37,))
    a, b = e.input(37, 50, dtype=f16), e.input(50, 44, dtype=f16)
    return e.returning((a.to(f32) * 0.3) @ (b.to(f32) / 7.0)), 1


def byte_weights():
    e = Export()
    x, weights = e.input(40, 64, dtype=f16), e.input(33, 64, dtype=np.int8)
    return e.returning(x.to(f32) @ (weights.to(f32) * e.input(33, 1)).flipped()), 1


def widened_bytes():
    e = Export()
    a, b = (e.input(*shape, dtype=np.int8).to(np.int32) for shape in ((33, 64), (64, 35)))
    return e.returning(a @ b), 1


@everywhere
@pytest.mark.parametrize(
    "make", [shared_widening, after_an_activation, scaled_factors, byte_weights, widened_bytes]
)
def test_widened_products_reach_matrices(make, target):
    program, products = make()
    program.check(target)
    if target != "native":
        plan = program.plan(target)
        assert plan.on_matrices == plan.dispatches <= products


def test_comparisons_in_f64_are_narrowed_exactly():
    e = Export()
    near = np.array([0.1, 0.5, np.inf, -0.1], f32)
    x = e.given(np.concatenate([near, np.nextafter(near, 9), np.nextafter(near, -9), [f32("nan")]]))
    tests = {"olt": np.less, "ole": np.less_equal, "ogt": np.greater, "oeq": np.equal}
    wide = x.to(f64)
    results = [wide.compare(*test, bound) for test in tests.items() for bound in (0.1, 0.5, 1e300)]
    results.append(wide.like(-0.1).compare("ole", np.less_equal, wide))
    out = harness.run(e.returning(*results).source, x.value, device=harness.BASELINE)
    np.testing.assert_array_equal(out.results, [each.value for each in results])


def test_a_sum_in_f64_is_refused_until_it_may_be_narrowed():
    e = Export()
    x = e.input(5, 300)
    e.returning(x.to(f64).sum().to(f32))
    assert "--f64-as-f32" in harness.refusal(e.source, x.value, device=harness.BASELINE)
    out = harness.run(e.source, x.value, device=harness.BASELINE, flags=["--f64-as-f32"])
    np.testing.assert_allclose(out.results[0], e.results[0].value, atol=1e-4)


def test_f64_as_f32_keeps_the_signature():
    source = """
    func.func @main(%x: tensor<?xf64>, %k: f64, %m: memref<2xf64>) -> (tensor<?xf64>, f64) {
      %c0 = arith.constant 0 : index
      %third = arith.constant 0.333333333333333 : f64
      %y = arith.negf %x : tensor<?xf64>
      %scaled = arith.mulf %k, %third : f64
      memref.store %scaled, %m[%c0] : memref<2xf64>
      return %y, %scaled : tensor<?xf64>, f64
    }"""
    x = np.array([0.1, -0.0, 1e300, -np.inf, np.nan, 1e-300, 1 + 2**-24, 1 + 3 * 2**-24, 3.4e38])
    flags = ["--f64-as-f32"]
    out = harness.run(source, x, "6.0", np.array([5, 0.1]), device=harness.BASELINE, flags=flags)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(out.results[0], -x.astype(f32).astype(f64), strict=True)
    assert out.results[1] == 2 and out.args[2].tolist() == [2, 0.1]


@everywhere
def test_a_long_narrow_sum_rounds_once(target):
    e = Export()
    e.returning(e.given(np.ones((3, 5001), f16)).sum()).check(target)


def test_splats_iotas_and_masks_take_no_memory():
    e = Export()
    distance = e.arange(900).reshape(1, 900) - e.arange(900).reshape(900, 1)
    mask = distance.compare("sle", np.less_equal, 0) & e.splat(np.array(True), (900, 900))
    zeros = e.splat(np.array(0, f32), (900, 900))
    e.returning(mask.where(e.input(900, 900), zeros).sum(), mask.where(zeros, e.input(900)).max())
    e.check("native")
    assert len(e.plan().manifest["buffers"]) == 4


def batch_norm(constant):
    e = Export()
    x = e.input(2, 6, 5, 7)
    variance = np.arange(6, dtype=f32).reshape(6, 1, 1)
    variance = e.constant(variance) if constant else e.given(variance)
    return e.returning(x * (variance + 1e-5).math("sqrt", np.sqrt).reciprocal())


@everywhere
@pytest.mark.parametrize("constant", [False, True])
def test_work_on_weights_is_folded_or_fused(constant, target):
    program = batch_norm(constant)
    program.check(target)
    plan = program.plan("nvidia")
    assert plan.dispatches == 1
    assert ("zero element" in str(plan.manifest)) != constant


@pytest.mark.parametrize("columns", [12, 6])
def test_an_assertion_holds_for_elements_that_nothing_reads(columns):
    e = Export()
    x = e.input(3, 12)
    x.value[2, 11] = 0
    inverse = x.reciprocal()
    part = f"tensor<3x{columns}xf32>"
    head = e.emit(
        f"tensor.extract_slice {inverse.name}[0, 0] [3, {columns}] [1, 1] : {x.type} to {part}",
        inverse.value[:, :columns],
    )
    assert "zero element" in harness.refusal(e.returning(head + 1.0).source, x.value)


def decoder_layer(width=96):
    e = Export()

    def norm(x):
        wide = x.to(f32)
        scale = ((wide * wide).sum() / width + 1e-5).math("rsqrt", lambda y: y**-0.5)
        return e.input(width, dtype=f16) * (wide * scale).to(f16)

    def project(x, outputs):
        return ((x @ e.input(outputs, x.shape[1], dtype=f16).flipped()) * 0.1).to(f16)

    x = e.input(1, width, dtype=f16)
    normed = norm(x)
    q, k, v = (project(normed, outputs) for outputs in (width, 32, 32))
    x = x + project(q, width)
    normed = norm(x)
    gated = project(normed, 160).math("tanh", np.tanh) * project(normed, 160)
    return e.returning(k, v, x + project(gated, width))


@everywhere
def test_a_token_takes_one_dispatch_for_each_set_of_products(target):
    program = decoder_layer()
    program.check(target)
    assert program.plan().dispatches == 4


@everywhere
@pytest.mark.parametrize("rows", [1, 4, 5])
def test_a_dynamic_product_has_a_variant_for_a_few_rows(rows, target):
    e = Export(dynamic=(37,))
    x, weights = e.input(37, 200), e.input(45, 200)
    source = e.returning(x @ weights.flipped()).source
    given = x.value[:rows], weights.value
    out = harness.run(source, *given, device=DEVICES[target], flags=["--emulate"])
    np.testing.assert_allclose(out.results[0], e.results[0].value[:rows], atol=1e-4)
    report = harness.lanewise("explain", "-", "--target", "nvidia", stdin=source).stdout
    assert "few-rows" in report


@pytest.mark.parametrize("nan", [False, True])
def test_long_rows_are_split_over_workgroups(nan):
    e = Export()
    x = e.input(3, 20011)
    x.value[1, :9000] = -np.inf
    x.value[2, 15000] = np.nan if nan else 9
    e.returning(x.softmax()).check("nvidia-ampere")
    assert e.plan().dispatches == 2


def convolution(x, filters, window, constant):
    e, (batch, channels, side, _) = x.export, x.shape
    weights = e.rng.standard_normal((filters, channels, window, window)).astype(f16) / 8
    weights = e.constant(weights) if constant else e.given(weights)
    views = np.lib.stride_tricks.sliding_window_view(x.value.astype(f64), (window, window), (2, 3))
    value = np.einsum("nchwyx,fcyx->nfhw", views, weights.value.astype(f64)).astype(f32)
    assert value.shape == (batch, filters, side - window + 1, side - window + 1)
    zeros = e.filled(np.zeros_like(value))
    line = f"""linalg.conv_2d_nchw_fchw ins({x.name}, {weights.name} : {x.type}, {weights.type})
        outs({zeros.name} : {zeros.type}) -> {zeros.type}"""
    return e.emit(line, value).to(f16)


@pytest.mark.parametrize("constant", [False, True])
def test_convolutions_run_with_their_channels_last(constant):
    e = Export()
    x = convolution(e.input(2, 16, 11, 11, dtype=f16), 32, 3, constant)
    y = convolution(convolution(x, 32, 1, constant) + x, 32, 3, constant)
    e.returning(y).check("nvidia-ampere", SMALL_TILES)
    plan = e.plan()
    assert (plan.on_matrices, plan.dispatches) == (3, 4)


@pytest.mark.parametrize(("channels", "constant"), [(3, False), (3, True), (12, False)])
def test_a_few_channels_are_padded_with_zeros(channels, constant):
    e = Export()
    x = e.input(2, channels, 12, 12, dtype=f16)
    e.returning(convolution(x, 32, 3, constant)).check("nvidia-ampere", SMALL_TILES)
    flags = "--target", "nvidia-ampere", "--compile-to", "lay-out-arrays"
    text = harness.lanewise("compile", "-", *flags, stdin=e.source).stdout
    assert f"memref<2x12x12x{-(-channels // 8) * 8}xf16>" in text


def test_rows_that_are_not_aligned_are_repacked():
    e = Export()
    e.returning(e.input(513, 67, dtype=f16) @ e.input(67, 515, dtype=f16))
    e.check("nvidia-ampere", SMALL_TILES)
    assert e.plan().dispatches == 2


def test_one_op_on_many_large_buffers_packs_them_within_the_limit():
    type = "tensor<12000000xf32>"
    names = [f"%x{i}" for i in range(7)]
    adds = "\n".join(f"%s{i} = arith.addf %s{i - 1}, %e{i} : f32" for i in range(1, 7))
    source = f"""func.func @main({", ".join(f"{name}: {type}" for name in names)}) -> {type} {{
      %room = tensor.empty() : {type}
      %sum = linalg.map ins({", ".join(names)} : {", ".join([type] * 7)}) outs(%room : {type})
          (%s0: f32, {", ".join(f"%e{i}: f32" for i in range(1, 7))}, %unused: f32) {{
        {adds}
        linalg.yield %s6 : f32
      }}
      return %sum : {type}
    }}"""
    inputs = [np.arange(12_000_000, dtype=f32) % (i + 2) for i in range(7)]
    out = harness.run(source, *inputs, device=harness.BASELINE)
    np.testing.assert_array_equal(out.results[0], sum(inputs))


def test_a_dynamic_size_that_must_be_one_still_fuses():
    type = "tensor<?x?xf32>"
    source = f"""func.func @main(%x: {type}) -> tensor<?x1xf32> {{
      %abs = math.absf %x : {type}
      %root = math.sqrt %abs : {type}
      %column = tensor.cast %root : {type} to tensor<?x1xf32>
      return %column : tensor<?x1xf32>
    }}"""
    x = -(np.arange(9, dtype=f32).reshape(9, 1) ** 2)
    np.testing.assert_array_equal(harness.run(source, x).results[0], np.sqrt(-x))
    assert Plan(harness.compile_for(source, "nvidia")).dispatches == 1


@pytest.mark.parametrize("dynamic", [(), (12_000_000,)])
def test_fusion_makes_no_kernel_whose_large_buffers_must_be_packed(dynamic):
    e = Export(dynamic)
    terms = [e.given(np.broadcast_to(f32(1), 12_000_000)) for _ in range(7)]
    steps = e.returning(sum(terms[1:], terms[0])).plan("baseline").manifest["plan"]
    assert '"copy"' not in json.dumps(steps)
