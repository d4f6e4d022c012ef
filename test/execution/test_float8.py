"""The two 8-bit floats, against tables of their values that follow from their definitions."""

import harness
import numpy as np
import pytest
from numpy.testing import assert_array_equal

f32 = np.float32
FRACTION_BITS = {"f8E4M3FN": 3, "f8E5M2": 2}
each_format = pytest.mark.parametrize("name", FRACTION_BITS)


def steps(name):
    """The values of the patterns 0 to 127, if none stood for infinity or NaN."""
    bits = FRACTION_BITS[name]
    exponent, fraction = np.divmod(np.arange(128), 2**bits)
    bias = 2 ** (6 - bits) - 1
    return (fraction / 2**bits + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - bias)


def values(name):
    table = steps(name)
    if name == "f8E5M2":
        table[124:] = np.inf, np.nan, np.nan, np.nan
    else:
        table[127] = np.nan
    return np.concatenate([table, -table]).astype(f32)


def rounded(x, name):
    distances = abs(abs(x.astype(float))[..., None].clip(0, 1e6) - steps(name))
    is_nearest = distances == distances.min(-1, keepdims=True)
    nearest = (is_nearest * (2 - np.arange(128) % 2)).argmax(-1)
    overflow = np.isfinite(values(name)[:128]).sum()
    return np.where(np.isnan(x), x, np.copysign(values(name)[np.minimum(nearest, overflow)], x))


@each_format
def test_every_pattern_widens_and_every_tie_rounds_to_even(name, device):
    middles = ((steps(name)[:-1] + steps(name)[1:]) / 2).astype(f32)
    near = [np.nextafter(middles, f32(side)) for side in (0, np.inf)]
    x = np.concatenate([middles, *near, f32([0, 1e-30, 1e30, np.inf, np.nan])])
    x = np.concatenate([x, -x])
    source = f"""func.func @main(%bits: tensor<256xi8>, %x: tensor<?xf32>)
        -> (tensor<256xf32>, tensor<?x{name}>) {{
      %narrow = arith.bitcast %bits : tensor<256xi8> to tensor<256x{name}>
      %wide = arith.extf %narrow : tensor<256x{name}> to tensor<256xf32>
      %y = arith.truncf %x : tensor<?xf32> to tensor<?x{name}>
      return %wide, %y : tensor<256xf32>, tensor<?x{name}>
    }}"""
    wide, y = harness.run(source, np.arange(256).astype(np.int8), x, device=device).results
    assert_array_equal(wide, values(name))
    assert_array_equal(y, rounded(x, name))


@each_format
def test_arithmetic_constants_and_a_product(name):
    source = f"""!e = {name}
    func.func @main(%a: tensor<5x33x!e>, %b: tensor<33x7x!e>, %c: tensor<5x7xf32>)
        -> (tensor<5x33x!e>, tensor<5x7xf32>) {{
      %factor = arith.constant dense<1.25> : tensor<5x33x!e>
      %scaled = arith.mulf %a, %factor : tensor<5x33x!e>
      %r = linalg.matmul ins(%scaled, %b : tensor<5x33x!e>, tensor<33x7x!e>)
          outs(%c : tensor<5x7xf32>) -> tensor<5x7xf32>
      return %scaled, %r : tensor<5x33x!e>, tensor<5x7xf32>
    }}"""
    random = np.random.default_rng(8)
    a, b, c = (random.integers(-7, 8, shape).astype(f32) for shape in [(5, 33), (33, 7), (5, 7)])
    scaled, product = harness.run(source, a, b, c, flags=["--check"]).results
    assert_array_equal(scaled, rounded(a * 1.25, name))
    assert_array_equal(product, c + scaled @ b)
