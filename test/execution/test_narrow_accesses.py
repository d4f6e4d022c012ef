"""Narrow elements move in wide words, and use the device's own instructions where it has them."""

import harness
import numpy as np
import places
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_matmul import CONTRACT
from test_matrices import draw
from test_meter import explained

PLACES = [
    places.Place("lavapipe"),
    places.SIMULATED_AMPERE,
    places.EMULATED_AMPERE,
    places.EMULATED_RDNA3,
]


def widths(source, argument, target="nvidia-ampere"):
    accesses = explained(source, target)[0]["accesses"]
    return {use["bits"] for use in accesses if use["memory"].startswith(f"argument {argument}")}


def product(arguments, factors, element, steps):
    """One 32x32 tile of `%l` times `%r`, which `factors` makes for each step `%k` of 32."""
    wide, zero = ("i32", "0") if element == "i8" else ("f32", "0.0")
    return f"""func.func @main({arguments}, %out: memref<32x32x{wide}>) {{
      %c0 = arith.constant 0 : index
      %c32 = arith.constant 32 : index
      %end = arith.constant {32 * steps} : index
      %pad = arith.constant {zero} : {element}
      %zeros = arith.constant dense<{zero}> : #S
      scf.forall (%w) in (1) {{
        %sum = scf.for %k = %c0 to %end step %c32 iter_args(%before = %zeros) -> #S {{
          {factors}
          %next = vector.contract {CONTRACT} %l, %r, %before : #T, #T into #S
          scf.yield %next : #S
        }}
        vector.transfer_write %sum, %out[%c0, %c0] : #S, memref<32x32x{wide}>
      }}
      return
    }}""".replace("#S", f"vector<32x32x{wide}>").replace("#T", f"vector<32x32x{element}>")


DEQUANTIZED = product(
    "%a: memref<32x64xf16>, %w: memref<64x32xi8>, %scales: memref<32xf16>".replace("%w", "%b"),
    """%l = vector.transfer_read %a[%c0, %k], %pad : memref<32x64xf16>, #T
       %none = arith.constant 0 : i8
       %q = vector.transfer_read %b[%k, %c0], %none : memref<64x32xi8>, vector<32x32xi8>
       %row = vector.transfer_read %scales[%c0], %pad : memref<32xf16>, vector<32xf16>
       %scale = vector.broadcast %row : vector<32xf16> to #T
       %real = arith.sitofp %q : vector<32x32xi8> to #T
       %r = arith.mulf %real, %scale : #T""",
    "f16",
    2,
)


@pytest.mark.parametrize("place", PLACES, ids=str)
def test_dequantized_weights(place):
    a, b, scales = draw(32, 64), 40 * draw(64, 32, dtype=np.int8, seed=1), draw(32, seed=2) / 8
    got = place.run(DEQUANTIZED, a, b, scales, np.zeros((32, 32), np.float32)).args[3]
    assert_array_equal(got, np.float32(a) @ (b * scales))


# A convolution along 32 pixels of 32 channels, three pixels wide and padded with zeros.
GATHERED = product(
    "%image: memref<1024xf16>, %filter: memref<96x32xf16>",
    """%steps = vector.step : vector<32xindex>
       %channel = vector.broadcast %steps : vector<32xindex> to #I
       %pixel = vector.transpose %channel, [1, 0] : #I to #I
       %tap = affine.apply affine_map<(k) -> (k floordiv 32 - 1)>(%k)
       %taps = vector.broadcast %tap : index to #I
       %source = arith.addi %pixel, %taps : #I
       %size = arith.constant dense<32> : #I
       %inside = arith.cmpi ult, %source, %size : #I
       %start = arith.muli %source, %size : #I
       %offsets = arith.addi %start, %channel : #I
       %fill = arith.constant dense<0.0> : #T
       %l = vector.gather %image[%c0] [%offsets], %inside, %fill
           : memref<1024xf16>, #I, vector<32x32xi1>, #T into #T
       %r = vector.transfer_read %filter[%k, %c0], %pad : memref<96x32xf16>, #T""",
    "f16",
    3,
).replace("#I", "vector<32x32xindex>")


@pytest.mark.parametrize("place", PLACES, ids=str)
def test_gathered_factor(place):
    image, weights = draw(32, 32), draw(96, 32, seed=1)
    got = place.run(GATHERED, image.ravel(), weights, np.zeros((32, 32), np.float32)).args[2]
    padded = np.pad(np.float32(image), [(1, 1), (0, 0)])
    assert_array_equal(got, np.hstack([padded[tap : tap + 32] for tap in range(3)]) @ weights)


def test_computed_and_gathered_factors_move_128_bits():
    assert widths(DEQUANTIZED, 1) == widths(GATHERED, 0) == {128}


def bytes_product(extension):
    lines = [
        f"%{name}8 = vector.transfer_read {read}, %pad : memref<64x64xi8>, #T\n"
        f"%{name} = arith.{extension[name]} %{name}8 : #T to #S"
        for name, read in [("l", "%a[%c0, %k]"), ("r", "%b[%k, %c0]")]
    ]
    source = product("%a: memref<64x64xi8>, %b: memref<64x64xi8>", "\n".join(lines), "i8", 2)
    return source.replace("vector<32x32xi8>, vector<32x32xi8> into", "#S, #S into").replace(
        "#S", "vector<32x32xi32>"
    )


@pytest.mark.parametrize("how", ["simulated", "emulated"])
@pytest.mark.parametrize(
    "left, right, instruction",
    [("extsi", "extsi", "OpSDot"), ("extui", "extui", "OpUDot"), ("extui", "extsi", "OpSUDot")],
)
def test_bytes_use_dot_products(left, right, instruction, how):
    source = bytes_product({"l": left, "r": right})
    assert instruction in harness.compile_for(source, "amd-rdna2").text
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 64, 64), np.int8)
    got = places.Place(how, "amd-rdna2").run(source, a, b, np.zeros((32, 32), np.int32)).args[2]
    types = {"extsi": np.int8, "extui": np.uint8}
    assert_array_equal(got, np.int32(a.view(types[left])[:32]) @ b.view(types[right])[:, :32])


def softmax(element):
    row = f"vector<2048x{element}>"
    widen, narrow = ("extf", "truncf") if element == "f16" else ("bitcast", "bitcast")
    return f"""func.func @main(%x: memref<4x2048x{element}>) {{
      %c0 = arith.constant 0 : index
      scf.forall (%i) in (4) {{
        %given = vector.load %x[%i, %c0] : memref<4x2048x{element}>, {row}
        %v = arith.{widen} %given : {row} to #F
        %top = vector.reduction <maxnumf>, %v : #F into f32
        %tops = vector.broadcast %top : f32 to #F
        %shifted = arith.subf %v, %tops : #F
        %e = math.exp %shifted : #F
        %total = vector.reduction <add>, %e : #F into f32
        %totals = vector.broadcast %total : f32 to #F
        %p = arith.divf %e, %totals : #F
        %r = arith.{narrow} %p : #F to {row}
        vector.store %r, %x[%i, %c0] : memref<4x2048x{element}>, {row}
      }}
      return
    }}""".replace("#F", "vector<2048xf32>")


@pytest.mark.parametrize("place", PLACES, ids=str)
def test_softmax_of_halves(place):
    x = np.random.default_rng(0).normal(0, 4, (4, 2048)).astype(np.float16)
    x[1, ::2], x[2, 5] = -np.inf, 60000
    weights = np.exp(np.float64(x) - x.max(1, keepdims=True))
    got = place.run(softmax("f16"), x).args[0]
    assert_allclose(got, weights / weights.sum(1, keepdims=True), rtol=2**-10, atol=2**-24)


def test_softmax_uses_the_device():
    halves, floats = (harness.compile_for(softmax(e), "nvidia-ampere").text for e in ("f16", "f32"))
    assert "OpGroupNonUniformFAdd" in halves
    assert "OpGroupNonUniformShuffle" not in halves
    assert " Exp2 " in halves
    assert " Exp2 " not in floats
    assert widths(softmax("f16"), 0) == {128}
