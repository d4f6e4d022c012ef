"""The gradient of a convolution's filters where no size is known, as the PyTorch device has it."""

import json

import harness
import numpy as np
import places
import pytest

LOOPS = "(f, c, i, j, n, y, x)"
SOURCE = f"""
func.func @main(%seed: !images, %image: !images) -> !filters {{
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %f = tensor.dim %seed, %c1 : !images
  %c = tensor.dim %image, %c1 : !images
  %empty = tensor.empty(%f, %c) : !filters
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !filters) -> !filters
  %sums = linalg.generic {{
      indexing_maps = [affine_map<{LOOPS} -> (n, f, y, x)>,
                       affine_map<{LOOPS} -> (n, c, y + i, x + j)>,
                       affine_map<{LOOPS} -> (f, c, i, j)>],
      iterator_types = {json.dumps(["parallel"] * 4 + ["reduction"] * 3)}}}
      ins(%seed, %image : !images, !images) outs(%zeros : !filters) {{
  ^bb0(%a: f16, %b: f16, %sum: f32):
    %wide_a = arith.extf %a : f16 to f32
    %wide_b = arith.extf %b : f16 to f32
    %term = arith.mulf %wide_a, %wide_b : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  }} -> !filters
  return %sums : !filters
}}""".replace("!images", "tensor<?x?x?x?xf16>").replace("!filters", "tensor<?x?x3x3xf32>")


@pytest.mark.parametrize("target", ["native", "nvidia-ampere", "amd-rdna3"])
@pytest.mark.parametrize(
    "batch, filters, channels, height, width",
    [
        (3, 5, 7, 2, 2),
        (35, 18, 3, 7, 1),
        (1, 9, 4, 9, 11),
        (2, 3, 2, 4, 0),
        (0, 3, 2, 4, 4),
        (2, 72, 56, 8, 8),
    ],
)
def test_answers(target, batch, filters, channels, height, width):
    draw = np.random.default_rng(0).integers
    seed = draw(-3, 4, (batch, filters, height, width)).astype(np.float16)
    image = draw(-3, 4, (batch, channels, height + 2, width + 2)).astype(np.float16)
    wanted = np.zeros((filters, channels, 3, 3), np.float32)
    for i, j in np.ndindex(3, 3):
        window = image[:, :, i : i + height, j : j + width]
        wanted[:, :, i, j] = np.einsum("nfyx,ncyx->fc", seed, window, dtype=np.float32)
    if target == "native":
        out = harness.run(SOURCE, seed, image)
    else:
        out = places.simulate(SOURCE, [seed, image], target, [])
    np.testing.assert_array_equal(out.results[0], wanted)


def test_few_filters_share_their_sum_among_workgroups():
    inputs = "--input=32x16x14x14xf16=1", "--input=32x16x16x16xf16=1"
    command = "explain", "-", "--json", "--target", "nvidia-ampere", *inputs
    report = json.loads(harness.lanewise(*command, stdin=SOURCE, device=None).stdout)
    assert sum(each["dispatches"] for each in report["ranking"]) == 2
