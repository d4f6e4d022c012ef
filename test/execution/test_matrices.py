"""Products on cooperative matrices, with their edges and epilogues, against numpy."""

import harness
import numpy as np
import places
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_matmul import CONTRACT, Product

MUL_ADD = "OpCooperativeMatrixMulAddKHR"
# The first two run the target's own SPIR-V, with and without VK_NV_cooperative_matrix2.
QUICK = [places.SIMULATED_AMPERE, places.SIMULATED_RDNA3, places.LAVAPIPE_MATRICES]
EMULATED = [places.EMULATED_AMPERE, places.EMULATED_RDNA3]


def draw(*shape, dtype=np.float16, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def as_bf16(x):
    bits = np.float32(x).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def tiled(m, n, k, arguments, epilogue, element="f16", dynamic=False):
    """A tile program whose `epilogue` gets the 32x32 %sum of a * b at %i, %j."""
    a, b = (f"memref<{'?x?' if dynamic else s}x{element}>" for s in (f"{m}x{k}", f"{k}x{n}"))
    wide, zero = ("i32", "0") if element == "i8" else ("f32", "0.0")
    factor, tile = f"vector<32x32x{element}>", f"vector<32x32x{wide}>"
    return f"""func.func @main(%a: {a}, %b: {b}, {arguments}) {{
      %c0 = arith.constant 0 : index
      %c32 = arith.constant 32 : index
      %end = arith.constant {k} : index
      %pad = arith.constant {zero} : {element}
      %none = arith.constant 0.0 : f32
      %zeros = arith.constant dense<{zero}> : {tile}
      scf.forall (%i, %j) = (0, 0) to ({m}, {n}) step (32, 32) {{
        %sum = scf.for %k = %c0 to %end step %c32 iter_args(%before = %zeros) -> {tile} {{
          %l = vector.transfer_read %a[%i, %k], %pad : {a}, {factor}
          %r = vector.transfer_read %b[%k, %j], %pad : {b}, {factor}
          %next = vector.contract {CONTRACT} %l, %r, %before : {factor}, {factor} into {tile}
          scf.yield %next : {tile}
        }}
        {epilogue}
      }}
      return
    }}""".replace("#F", "vector<32x32xf32>").replace("#H", "vector<32x32xf16>")


def linear(m, n, k, element, dynamic=False):
    """max(a * b + bias, 0) + residual, rounded to `element` and stored over the residual."""
    out = f"memref<{'?x?' if dynamic else f'{m}x{n}'}x{element}>"
    narrow = f"vector<32x32x{element}>"
    epilogue = f"""
      %row = vector.transfer_read %bias[%j], %pad : memref<{n}x{element}>, vector<32x{element}>
      %wide = arith.extf %row : vector<32x{element}> to vector<32xf32>
      %rows = vector.broadcast %wide : vector<32xf32> to #F
      %biased = arith.addf %sum, %rows : #F
      %active = arith.maximumf %biased, %zeros : #F
      %old = vector.transfer_read %out[%i, %j], %pad : {out}, {narrow}
      %kept = arith.extf %old : {narrow} to #F
      %total = arith.addf %active, %kept : #F
      %rounded = arith.truncf %total : #F to {narrow}
      vector.transfer_write %rounded, %out[%i, %j] : {narrow}, {out}"""
    arguments = f"%bias: memref<{n}x{element}>, %out: {out}"
    return tiled(m, n, k, arguments, epilogue, element, dynamic)


SIZES = {"aligned": (64, 64, 64), "ragged": (40, 72, 56), "odd": (33, 35, 37)}
LINEAR = [(place, size, "f16", False) for place in QUICK for size in SIZES]
LINEAR += [(place, "ragged", "f16", True) for place in QUICK + EMULATED]
LINEAR += [(places.SIMULATED_AMPERE, size, "bf16", False) for size in SIZES]
LINEAR += [(places.EMULATED_AMPERE, "aligned", "bf16", False)]


@pytest.mark.parametrize("place, size, element, dynamic", LINEAR, ids=str)
def test_bias_activation_residual_and_rounding(place, size, element, dynamic):
    m, n, k = SIZES[size]
    dtype, rounded = (np.float16, np.float16) if element == "f16" else (np.float32, as_bf16)
    a, b = 16 * draw(m, k, dtype=dtype), 4 * draw(k, n, dtype=dtype, seed=1)
    bias, old = draw(n, dtype=dtype, seed=2), draw(m, n, dtype=dtype, seed=3)
    out = place.run(linear(m, n, k, element, dynamic), a, b, bias, old)
    assert_array_equal(out.args[3], rounded(np.maximum(np.float32(a) @ b + bias, 0) + old))


@pytest.mark.parametrize("target", ["nvidia-ampere", "amd-rdna3"])
@pytest.mark.parametrize("size", SIZES)
def test_no_epilogue_passes_through_workgroup_memory(size, target):
    compiled = harness.compile_for(linear(*SIZES[size], "f16"), target)
    assert MUL_ADD in compiled.text
    assert compiled.manifest["kernels"][0]["workgroup_bytes"] == 2 * 32 * 80


M, N, K = 64, 48, 32
EPILOGUES = {
    "transposed": (
        f"{N}x{M}xf16",
        """%h = arith.truncf %sum : #F to #H
           %t = vector.transpose %h, [1, 0] : #H to #H
           vector.transfer_write %t, %out[%j, %i] : #H, #OUT""",
        lambda product: product.T,
    ),
    "strided": (
        f"{M}x{N}x2xf32",
        """vector.transfer_write %sum, %out[%i, %j, %c0]
               {permutation_map = affine_map<(i, j, c) -> (i, j)>} : #F, #OUT""",
        lambda product: np.stack([product, 0 * product], -1),
    ),
    "below the diagonal": (
        f"{M}x{N}xf32",
        """%steps = vector.step : vector<32xindex>
           %across = vector.broadcast %steps : vector<32xindex> to vector<32x32xindex>
           %down = vector.transpose %across, [1, 0] : vector<32x32xindex> to vector<32x32xindex>
           %lead = arith.subi %j, %i : index
           %leads = vector.broadcast %lead : index to vector<32x32xindex>
           %column = arith.addi %across, %leads : vector<32x32xindex>
           %below = arith.cmpi sle, %column, %down : vector<32x32xindex>
           vector.transfer_write %sum, %out[%i, %j], %below : #F, #OUT""",
        np.tril,
    ),
    "bytes": (
        f"{M}x{N}xi8",
        """%q = arith.fptosi %sum : #F to vector<32x32xi8>
           vector.transfer_write %q, %out[%i, %j] : vector<32x32xi8>, #OUT""",
        lambda product: product,
    ),
    "too wide for a matrix": (
        f"{M}x{N}xi64",
        """%q = arith.fptosi %sum : #F to vector<32x32xi64>
           vector.transfer_write %q, %out[%i, %j] : vector<32x32xi64>, #OUT""",
        lambda product: product,
    ),
    "column maxima": (
        f"{M // 32}x{N}xf32",
        """%low = arith.constant dense<-1.0e9> : vector<32xf32>
           %top = vector.multi_reduction <maximumf>, %sum, %low [0] : #F to vector<32xf32>
           %band = arith.divui %i, %c32 : index
           vector.transfer_write %top, %out[%band, %j] : vector<32xf32>, #OUT""",
        lambda product: product.reshape(-1, 32, N).max(1),
    ),
    "less a row's total": (
        f"{M}x{N}xf32",
        """%start = arith.constant dense<0.0> : vector<32xf32>
           %totals = vector.multi_reduction <add>, %sum, %start [1] : #F to vector<32xf32>
           %across = vector.broadcast %totals : vector<32xf32> to #F
           %down = vector.transpose %across, [1, 0] : #F to #F
           %less = arith.subf %sum, %down : #F
           vector.transfer_write %less, %out[%i, %j] : #F, #OUT""",
        lambda product: np.hstack([p - p.sum(1)[:, None] for p in np.hsplit(product, [32])]),
    ),
}


@pytest.mark.parametrize("place", QUICK, ids=str)
@pytest.mark.parametrize("name", EPILOGUES)
def test_epilogue(name, place):
    shape, lines, answer = EPILOGUES[name]
    *sizes, element = shape.split("x")
    out = f"memref<{shape}>"
    source = tiled(M, N, K, f"%out: {out}", lines.replace("#OUT", out))
    a, b = draw(M, K), draw(K, N, seed=1)
    dtype = element.replace("f", "float").replace("i", "int")
    got = place.run(source, a, b, np.zeros(list(map(int, sizes)), dtype)).args[2]
    assert_array_equal(got, answer(np.float32(a) @ b))


@pytest.mark.parametrize("place", QUICK, ids=str)
@pytest.mark.parametrize("result", ["f32", "f16"])
def test_integers_are_scaled_to_floats(result, place):
    out, floats = f"memref<{M}x{N}x{result}>", f"vector<32x32x{result}>"
    lines = f"""
      %column = vector.transfer_read %scales[%i], %none : memref<{M}xf32>, vector<32xf32>
      %across = vector.broadcast %column : vector<32xf32> to #F
      %down = vector.transpose %across, [1, 0] : #F to #F
      %real = arith.sitofp %sum : vector<32x32xi32> to #F
      %scaled = arith.mulf %real, %down : #F
      %r = arith.{"truncf" if result == "f16" else "bitcast"} %scaled : #F to {floats}
      vector.transfer_write %r, %out[%i, %j] : {floats}, {out}"""
    source = tiled(M, N, K, f"%scales: memref<{M}xf32>, %out: {out}", lines, "i8")
    a, b = 40 * draw(M, K, dtype=np.int8), 9 * draw(K, N, dtype=np.int8, seed=1)
    scales, dtype = draw(M, dtype=np.float32, seed=2) / 64, result.replace("f", "float")
    got = place.run(source, a, b, scales, np.zeros((M, N), dtype)).args[3]
    assert_array_equal(got, ((np.int32(a) @ b) * scales[:, None]).astype(dtype))


@pytest.mark.parametrize("place", [places.SIMULATED_AMPERE, places.EMULATED_AMPERE], ids=str)
def test_bf16_reaches_matrices(place):
    source = Product(40, 48, 64, "bf16", "f32").on_tensors()
    assert MUL_ADD in harness.compile_for(source, "nvidia-ampere").text
    a, b, _ = Product(40, 48, 64, "f32", "f32").operands()
    assert_array_equal(place.run(source, a, b).results[0], a @ b)


def attention(queries, keys, depth, element="f16", causal=False, biased=False, dynamic=False):
    """Flash attention as a tile program: 32 queries a workgroup, and 32 keys a step."""
    q, kv = (f"memref<{'?' if dynamic else n}x{depth}x{element}>" for n in (queries, keys))
    held = -(-depth // 16) * 16
    bias = f"memref<{queries}x{keys}xf32>"
    scores = CONTRACT.replace("(k, n)", "(n, k)")
    add_bias = f"""%given = vector.transfer_read %bias[%i, %j], %none : {bias}, #S
                   %s = arith.addf %scaled, %given : #S"""
    source = f"""func.func @main(%q: {q}, %k: {kv}, %v: {kv}, %bias: {bias}, %out: {q}) {{
      %c0 = arith.constant 0 : index
      %c32 = arith.constant 32 : index
      %pad = arith.constant 0.0 : {element}
      %none = arith.constant 0.0 : f32
      %queries = memref.dim %q, %c0 : {q}
      %keys = memref.dim %k, %c0 : {kv}
      %low = arith.constant dense<0xFF800000> : #R
      %nothing = arith.constant dense<0.0> : #R
      %no_scores = arith.constant dense<0.0> : #S
      %no_results = arith.constant dense<0.0> : #O
      %masked = arith.constant dense<0xFF800000> : #S
      %scale = arith.constant dense<0.125> : #S
      %steps = vector.step : vector<32xindex>
      %across = vector.broadcast %steps : vector<32xindex> to #I
      %down = vector.transpose %across, [1, 0] : #I to #I
      scf.forall (%i) = (0) to (%queries) step (32) {{
        %own = vector.transfer_read %q[%i, %c0], %pad : {q}, #T
        %diagonal = arith.addi %i, %c32 : index
        %end = arith.minsi %keys, {"%diagonal" if causal else "%keys"} : index
        %last:3 = scf.for %j = %c0 to %end step %c32
            iter_args(%top = %low, %total = %nothing, %results = %no_results) -> (#R, #R, #O) {{
          %key = vector.transfer_read %k[%j, %c0], %pad : {kv}, #T
          %raw = vector.contract {scores} %own, %key, %no_scores : #T, #T into #S
          %scaled = arith.mulf %raw, %scale : #S
          {add_bias if biased else ""}
          %left = arith.subi %keys, %j : index
          %inside = vector.create_mask %c32, %left : #B
          %lead = arith.subi %j, %i : index
          %leads = vector.broadcast %lead : index to #I
          %column = arith.addi %across, %leads : #I
          %earlier = arith.cmpi sle, %column, %down : #I
          %seen = arith.andi %inside, {"%earlier" if causal else "%inside"} : #B
          %x = arith.select %seen, {"%s" if biased else "%scaled"}, %masked : #B, #S
          %higher = vector.multi_reduction <maxnumf>, %x, %top [1] : #S to #R
          %fall = arith.subf %top, %higher : #R
          %shrink = math.exp %fall : #R
          %higher_t = vector.broadcast %higher : #R to #S
          %shift = vector.transpose %higher_t, [1, 0] : #S to #S
          %shifted = arith.subf %x, %shift : #S
          %p = math.exp %shifted : #S
          %shrunk = arith.mulf %total, %shrink : #R
          %more = vector.multi_reduction <add>, %p, %shrunk [1] : #S to #R
          %shrink_t = vector.broadcast %shrink : #R to #U
          %factor = vector.transpose %shrink_t, [1, 0] : #U to #O
          %kept = arith.mulf %results, %factor : #O
          %weights = arith.truncf %p : #S to #W
          %value = vector.transfer_read %v[%j, %c0], %pad : {kv}, #T
          %next = vector.contract {CONTRACT} %weights, %value, %kept : #W, #T into #O
          scf.yield %higher, %more, %next : #R, #R, #O
        }}
        %total_t = vector.broadcast %last#1 : #R to #U
        %divisor = vector.transpose %total_t, [1, 0] : #U to #O
        %mean = arith.divf %last#2, %divisor : #O
        %rounded = arith.truncf %mean : #O to #T
        vector.transfer_write %rounded, %out[%i, %c0] : #T, {q}
      }}
      return
    }}"""
    vectors = {"R": "32xf32", "S": "32x32xf32", "O": f"32x{held}xf32", "U": f"{held}x32xf32"}
    vectors |= {"T": f"32x{held}x{element}", "W": f"32x32x{element}"}
    for name, shape in (vectors | {"I": "32x32xindex", "B": "32x32xi1"}).items():
        source = source.replace(f"#{name}", f"vector<{shape}>")
    return source


FORMS = {
    "plain": (64, 96, 64, {}),
    "shallow": (32, 64, 16, {"causal": True}),
    "causal": (96, 96, 32, {"causal": True}),
    "ragged and biased": (40, 70, 40, {"biased": True}),
    "dynamic": (50, 50, 32, {"causal": True, "dynamic": True}),
    "deep bf16": (32, 64, 128, {"element": "bf16"}),
}
SIMULATED = [places.SIMULATED_AMPERE, places.SIMULATED_RDNA3]
ATTENTION = [(form, place) for form in FORMS for place in SIMULATED if "bf16" not in form]
ATTENTION += [("shallow", place) for place in [places.LAVAPIPE_MATRICES, *EMULATED]]
ATTENTION += [("deep bf16", places.SIMULATED_AMPERE), ("causal", places.Place("simulated", "mali"))]


@pytest.mark.parametrize("form, place", ATTENTION, ids=str)
def test_attention(form, place):
    queries, keys, depth, options = FORMS[form]
    dtype = np.float32 if "element" in options else np.float16
    q, k, v = (draw(n, depth, dtype=dtype, seed=i) / 2 for i, n in enumerate([queries, keys, keys]))
    bias = draw(queries, keys, dtype=np.float32, seed=3)
    scores = np.float64(q) @ k.T / 8 + bias * options.get("biased", 0)
    if options.get("causal"):
        scores[np.triu_indices(queries, 1, keys)] = -np.inf
    weights = np.exp(scores - scores.max(1, keepdims=True))
    source = attention(queries, keys, depth, **options)
    schedule = "threads=32" if place.how == "lavapipe" else ""
    got = place.run(source, q, k, v, bias, q, schedule=schedule).args[4]
    tolerance = 1e-2 if "element" in options else 2e-3
    assert_allclose(got, weights @ v / weights.sum(1, keepdims=True), atol=tolerance)


def test_attention_stays_in_registers():
    compiled = harness.compile_for(attention(64, 96, 64, causal=True), "nvidia-ampere")
    assert compiled.text.count("OpControlBarrier") == 2
    assert compiled.manifest["kernels"][0]["workgroup_bytes"] == 2 * 32 * (128 + 16)


def test_a_per_element_function_stores_to_an_array_past_the_binding_limit():
    a, b, c = "tensor<5803x8xf16>", "tensor<8x5803xf16>", "tensor<5803x5803xf32>"
    source = f"""func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %zeros = arith.constant dense<0.0> : {c}
      %c = linalg.matmul ins(%a, %b : {a}, {b}) outs(%zeros : {c}) -> {c}
      return %c : {c}
    }}"""
    harness.require_conda("matrices")
    x = (np.arange(5803 * 8) % 7).astype(np.float16).reshape(-1, 8)
    [got] = harness.run(source, x, x.T.copy(), flags=["--schedule=matrices=on"]).results
    np.testing.assert_array_equal(got[-3:], x[-3:].astype(np.float32) @ x.T)
