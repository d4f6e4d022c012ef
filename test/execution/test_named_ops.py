"""Each named `linalg` op against numpy."""

import math
import re

import harness
import numpy as np
import pytest
from arrays import Function, draw

# Their names spell their layouts.
CONVOLUTIONS = """
linalg.conv_1d linalg.conv_2d linalg.conv_3d linalg.conv_1d_ncw_fcw linalg.conv_1d_nwc_wcf
linalg.conv_2d_nchw_fchw linalg.conv_2d_nchw_fchw_q linalg.conv_2d_ngchw_fgchw
linalg.conv_2d_ngchw_gfchw linalg.conv_2d_ngchw_gfchw_q linalg.conv_2d_nhwc_fhwc
linalg.conv_2d_nhwc_fhwc_q linalg.conv_2d_nhwc_hwcf linalg.conv_2d_nhwc_hwcf_q
linalg.conv_2d_nhwgc_gfhwc linalg.conv_2d_nhwgc_gfhwc_q linalg.conv_3d_ncdhw_fcdhw
linalg.conv_3d_ndhwc_dhwcf linalg.conv_3d_ndhwc_dhwcf_q linalg.depthwise_conv_1d_ncw_cw
linalg.depthwise_conv_1d_nwc_wc linalg.depthwise_conv_1d_nwc_wcm linalg.depthwise_conv_2d_nchw_chw
linalg.depthwise_conv_2d_nhwc_hwc linalg.depthwise_conv_2d_nhwc_hwc_q
linalg.depthwise_conv_2d_nhwc_hwcm linalg.depthwise_conv_2d_nhwc_hwcm_q
linalg.depthwise_conv_3d_ncdhw_cdhw linalg.depthwise_conv_3d_ndhwc_dhwc
linalg.depthwise_conv_3d_ndhwc_dhwcm""".split()
POOLINGS = """
linalg.pooling_nchw_max linalg.pooling_nchw_sum linalg.pooling_ncw_max linalg.pooling_ncw_sum
linalg.pooling_ndhwc_max linalg.pooling_ndhwc_min linalg.pooling_ndhwc_sum linalg.pooling_nhwc_max
linalg.pooling_nhwc_max_unsigned linalg.pooling_nhwc_min linalg.pooling_nhwc_min_unsigned
linalg.pooling_nhwc_sum linalg.pooling_nwc_max linalg.pooling_nwc_max_unsigned
linalg.pooling_nwc_min linalg.pooling_nwc_min_unsigned linalg.pooling_nwc_sum""".split()
SIZES = {"n": 2, "c": 3, "f": 5, "g": 2, "m": 2, "d": 2, "h": 3, "w": 5, "k": 7, "i": 4, "j": 3}
WINDOW = {"d": 2, "h": 2, "w": 3}
STRIDE = {"d": 1, "h": 1, "w": 2}
DILATION = {"d": 1, "h": 2, "w": 1}


class Windows:
    """An image in a layout such as nhwc, and the elements under each place of a window."""

    def __init__(self, layout, dtype, plain=False):
        self.layout, self.space = layout, [x for x in layout if x in WINDOW]
        self.stride = dict.fromkeys(WINDOW, 1) if plain else STRIDE
        self.dilation = dict.fromkeys(WINDOW, 1) if plain else DILATION
        self.image = draw(*map(self.size, layout), dtype=dtype)
        self.shape = [WINDOW[x] for x in self.space]
        self.attributes = f"""{{
            strides = dense<{[self.stride[x] for x in self.space]}> : tensor<{len(self.space)}xi64>,
            dilations = dense<{[self.dilation[x] for x in self.space]}>
                : tensor<{len(self.space)}xi64>}}""" * (not plain)

    def size(self, x):
        if x not in WINDOW:
            return SIZES[x]
        return (SIZES[x] - 1) * self.stride[x] + (WINDOW[x] - 1) * self.dilation[x] + 1

    def __iter__(self):
        for offsets in np.ndindex(*self.shape):
            place = dict(zip(self.space, offsets, strict=True))
            starts = {x: place.get(x, 0) * self.dilation.get(x, 1) for x in self.layout}
            steps = {x: self.stride.get(x, 1) for x in self.layout}
            part = [
                slice(starts[x], starts[x] + SIZES[x] * steps[x], steps[x]) for x in self.layout
            ]
            yield place, self.image[tuple(part)]


def add_convolution(function, op):
    rank, image, kernel, quantized = re.search(r"(\d)d(?:_([a-z]+)_([a-z]+))?(_q)?", op).groups()
    plain = image is None
    if plain:
        image = kernel = "dhw"[-int(rank) :]
    out = image + "m" * ("m" in kernel) if "depthwise" in op else image.replace("c", "f")
    windows = Windows(image, np.int8 if quantized else np.float32, plain)
    weights = draw(*({**SIZES, **WINDOW}[x] for x in kernel), dtype=windows.image.dtype)
    zeros = [np.int32(3), np.int32(-2)] if quantized else [0, 0]
    start = draw(*(SIZES[x] for x in out), dtype=np.int32 if quantized else np.float32)
    channels = "".join(x for x in kernel if x not in WINDOW)
    expected = start + sum(
        np.einsum(
            f"{image},{channels}->{out}",
            part.astype(int) - zeros[0],
            weights[tuple(place.get(x, slice(None)) for x in kernel)].astype(int) - zeros[1],
        )
        for place, part in windows
    )
    inputs = [windows.image, weights] + zeros * bool(quantized)
    function.add(f"{op} {windows.attributes}", inputs, start, expected)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_convolutions(dynamic):
    function = Function(dynamic)
    for op in CONVOLUTIONS[dynamic::2]:
        add_convolution(function, op)
    function.check()


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_poolings(dynamic):
    function = Function(dynamic)
    for op in POOLINGS[dynamic::2]:
        _, layout, kind, *unsigned = op.split("_")
        windows = Windows(layout, np.int32 if unsigned else np.float32)
        start = draw(*(SIZES[x] for x in layout), dtype=windows.image.dtype)
        values = np.stack([start] + [part for _, part in windows])
        expected = getattr(values.astype(np.uint32) if unsigned else values, kind)(axis=0)
        inputs = [windows.image, np.zeros(windows.shape, start.dtype)]
        function.add(f"{op} {windows.attributes}", inputs, start, expected)
    function.check()


def maps(*operands):
    loops = ", ".join(sorted(set("".join(operands))))
    listed = [f"affine_map<({loops}) -> ({', '.join(each)})>" for each in operands]
    return f"indexing_maps = [{', '.join(listed)}]"


PRODUCTS = {
    "linalg.matmul": "wk,kf->wf",
    "linalg.matvec": "wk,k->w",
    "linalg.vecmat": "k,kf->f",
    "linalg.batch_matmul": "nwk,nkf->nwf",
    "linalg.batch_matvec": "nwk,nk->nw",
    "linalg.batch_vecmat": "nk,nkf->nf",
    "linalg.batch_reduce_matmul": "nwk,nkf->wf",
    "linalg.mmt4d": "wkic,fkjc->wfij",
    "linalg.batch_mmt4d": "nwkic,nfkjc->nwfij",
    "linalg.quantized_matmul": "wk,kf->wf",
    "linalg.quantized_batch_matmul": "nwk,nkf->nwf",
    f"linalg.contract {maps('kwc', 'fck', 'fw')}": "kwc,fck->fw",
}


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_products(dynamic):
    function = Function(dynamic)
    for op, formula in PRODUCTS.items():
        quantized = "quantized" in op
        shapes = [[SIZES[x] for x in letters] for letters in re.split(",|->", formula)]
        a, b = (draw(*shape, dtype=np.int8 if quantized else np.float32) for shape in shapes[:2])
        start = draw(*shapes[2], dtype=np.int32 if quantized else np.float32)
        zeros = [np.int32(3), np.int32(-2)] if quantized else [0, 0]
        expected = start + np.einsum(formula, a.astype(int) - zeros[0], b.astype(int) - zeros[1])
        function.add(op, [a, b] + zeros * quantized, start, expected)
    function.check()


UNARY = {
    "linalg.abs": np.abs,
    "linalg.ceil": np.ceil,
    "linalg.copy": np.copy,
    "linalg.erf": np.vectorize(math.erf),
    "linalg.exp": np.exp,
    "linalg.floor": np.floor,
    "linalg.log": np.log,
    "linalg.negf": np.negative,
    "linalg.reciprocal": np.reciprocal,
    "linalg.round": lambda x: np.floor(x + 0.5),
    "linalg.rsqrt": lambda x: x**-0.5,
    "linalg.sqrt": np.sqrt,
    "linalg.square": np.square,
    "linalg.tanh": np.tanh,
}
BINARY = {
    "linalg.add": np.add,
    "linalg.div": np.divide,
    "linalg.max": np.maximum,
    "linalg.min": np.minimum,
    "linalg.mul": np.multiply,
    "linalg.powf": np.power,
    "linalg.sub": np.subtract,
    "linalg.elementwise kind=#linalg.elementwise_kind<sub>": np.subtract,
}


def test_elementwise_ops():
    function = Function()
    x, y, n = draw(3, 5) / 4 + 1.25, draw(3, 5) / 2 + 2.5, draw(3, 5, dtype=np.int32)
    for op, compute in UNARY.items():
        function.add(op, [x], y, compute(x))
    for op, compute in BINARY.items():
        function.add(op, [x, y], y, compute(x, y))
    function.add("linalg.div_unsigned", [n, n + 5], n, n.astype(np.uint32) // (n + 5))
    function.add("linalg.select", [n > 0, x, y], y, np.where(n > 0, x, y))
    function.check()


@pytest.mark.parametrize("rows, columns", [(3, 5), (0, 5), (3, 0)])
def test_dynamic_sizes_may_be_zero(rows, columns):
    function = Function(dynamic=True)
    x, row, column = draw(rows, columns), draw(columns), draw(rows)
    powers = np.exp(x)
    function.add("linalg.fill", [np.float32(2)], x, np.full_like(x, 2))
    function.add("linalg.map { arith.subf }", [x, x * x], x, x - x * x, "")
    function.add("linalg.transpose", [x], x.T.copy(), x.T, "permutation = [1, 0]")
    function.add("linalg.broadcast", [row], x, row + 0 * x, "dimensions = [0]")
    function.add("linalg.reduce { arith.addf }", [x], row, row + x.sum(0), "dimensions = [0]")
    function.add("linalg.reduce { arith.addf }", [x], column, column + x.sum(1), "dimensions = [1]")
    function.add("linalg.softmax dimension(1)", [x], x, powers / powers.sum(1, keepdims=True))
    function.add("linalg.matvec", [x, row], column, column + x @ row)
    square = draw(rows, rows)
    function.add("linalg.matmul", [x, x.T.copy()], square, square + x @ x.T)
    function.add("linalg.matmul", [square, x], x, x + square @ x)
    function.check()


def test_dot_and_random_fill():
    source = """
    func.func @main(%a: tensor<300xf32>, %low: f64, %high: f64, %seed: i32)
        -> (tensor<f32>, tensor<4x9xf32>) {
      %one = arith.constant dense<1.0> : tensor<f32>
      %dot = linalg.dot ins(%a, %a : tensor<300xf32>, tensor<300xf32>) outs(%one : tensor<f32>)
          -> tensor<f32>
      %room = tensor.empty() : tensor<4x9xf32>
      %noise = linalg.fill_rng_2d ins(%low, %high, %seed : f64, f64, i32)
          outs(%room : tensor<4x9xf32>) -> tensor<4x9xf32>
      return %dot, %noise : tensor<f32>, tensor<4x9xf32>
    }"""
    a = draw(300)
    dot, noise = harness.run(source, a, "-2", "3", "7", flags=["--check"]).results
    assert dot == 1 + a @ a
    assert -2 <= noise.min() < noise.max() <= 3
