"""Training steps and convolutions as the GPU profiles compile them, against eager PyTorch."""

import json
import sys
from pathlib import Path

import lanewise.torch
import pytest
import torch
from answers import assert_same
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

sys.path.append(str(Path(__file__).resolve().parents[1] / "execution"))
import harness
import places

F = torch.nn.functional
attention = F.scaled_dot_product_attention


def backward(function):
    """Takes the result's gradient first, and gives the result and the inputs' gradients."""

    def both(seed, *inputs):
        result, pull = torch.func.vjp(function, *inputs)
        return result, pull(seed)

    return both


def with_logsumexp(q, k, v):
    scores = (q @ k.mT / 4).float()
    return scores.softmax(-1).to(v.dtype) @ v, scores.logsumexp(-1)


def depthwise(stride, dilation=1):
    def function(x, w):
        return F.silu(F.conv2d(x, w, None, stride, w.shape[-1] // 2, dilation, w.shape[0]))

    return function


def channels_last(function):
    return lambda x, *rest: function(x.permute(0, 3, 1, 2), *rest).permute(0, 2, 3, 1)


def layer_norm(x, w, b):
    return F.layer_norm(x, w.shape, w, b)


def cross_entropy(x):
    return F.cross_entropy(x.float(), torch.arange(x.shape[0]) * 7 % x.shape[1])


def gated(x, scale, gate, up):
    y = F.rms_norm(x, scale.shape, scale)
    return F.silu(F.linear(y, gate / 8)) * F.linear(y, up / 8)


def hidden_by_the_lowest(q, k, v):
    places = torch.arange(q.shape[2])
    lowest = torch.finfo(torch.float16).min
    return (q @ k.mT / 4).masked_fill(places > places[:, None], lowest).softmax(-1) @ v


def running_totals(x, y):
    return (x * y).cumsum(-1).tanh()


LONG = (1, 1, 401, 16)
QUERIES, KEYS, SHARED_KEYS = (1, 2, 71, 16), (1, 2, 83, 16), (1, 1, 71, 16)
# A function, its inputs' shapes, and the most dispatches for nvidia-ampere.
WORK = {
    "logsumexp": (with_logsumexp, [QUERIES, KEYS, KEYS], 2),
    "attention_backward": (backward(attention), [QUERIES, QUERIES, KEYS, KEYS], 5),
    "causal_grouped_backward": (
        backward(lambda *each: attention(*each, is_causal=True, enable_gqa=True)),
        [QUERIES, QUERIES, SHARED_KEYS, SHARED_KEYS],
        5,
    ),
    "depthwise": (depthwise(1), [(3, 5, 13, 14), (5, 1, 7, 7)], 1),
    "depthwise_strided": (depthwise(2), [(3, 5, 37, 71), (5, 1, 5, 5)], 1),
    "depthwise_dilated": (depthwise(2, 2), [(3, 5, 19, 20), (5, 1, 3, 3)], 1),
    "depthwise_channels_last": (channels_last(depthwise(1)), [(3, 9, 11, 40), (40, 1, 3, 3)], 1),
    "pooling": (lambda x: (F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 1)), [(3, 5, 19, 21)], 2),
    "transposed": (
        lambda x, w: F.conv_transpose2d(x, w / 8, None, 2, 1),
        [(3, 16, 9, 7), (16, 24, 4, 4)],
        4,
    ),
    "strided_backward": (
        backward(lambda x, w: F.conv2d(x, w / 8, None, 2, 1)),
        [(3, 32, 10, 9), (3, 32, 19, 18), (32, 32, 3, 3)],
        11,
    ),
    "patches": (
        lambda x, w: F.conv2d(x.permute(0, 3, 1, 2), w / 8, None, 2),
        [(3, 9, 10, 16), (32, 16, 2, 2)],
        2,
    ),
    "group_norm": (
        lambda x, w, b: F.silu(F.group_norm(x, 2, w, b)),
        [(3, 6, 67, 71), (6,), (6,)],
        3,
    ),
    "layer_norm_backward": (backward(layer_norm), [(67, 50), (67, 50), (50,), (50,)], 3),
    "cross_entropy": (cross_entropy, [(5, 9001)], 5),
    "gated": (gated, [(3, 64), (64,), (75, 64), (75, 64)], 2),
    "gated_rows": (gated, [(71, 64), (64,), (75, 64), (75, 64)], 2),
    "long_causal_backward": (backward(lambda *x: attention(*x, is_causal=True)), [LONG] * 4, 5),
    "lowest_mask": (hidden_by_the_lowest, [LONG] * 3, 1),
    "long_variance": (lambda x: torch.var_mean(x + 9, 1), [(3, 40001)], 2),
    "long_search": (lambda x: tuple(y.float() for y in x.round().max(1)), [(3, 40001)], 2),
    "scan": (running_totals, [(5, 131), (5, 131)], 1),
    "sort": (lambda x: (x.abs() + 1).sort(-1)[0] * 2, [(5, 131)], 1),
}


def exported(function, inputs, dynamic=False):
    """With `dynamic`, the first input's first such size is dynamic wherever it occurs."""
    size = next((n for n in inputs[0].shape if n in (3, 5, 67, 71, 401)), None)
    free = torch.export.Dim.AUTO
    shapes = tuple({i: free for i, n in enumerate(x.shape) if n == size} for x in inputs)
    mode = "symbolic" if dynamic else "fake"
    graph = make_fx(lambda *given: function(*given), tracing_mode=mode)(*inputs)
    return lanewise.torch.to_mlir(
        lambda *given: graph(*given), inputs, (shapes,) if dynamic else None
    )[0]


def check(function, inputs, target, dynamic=False, flags=()):
    source, arrays = exported(function, inputs, dynamic), [x.numpy() for x in inputs]
    if target == "native":
        out = harness.run(source, *arrays, flags=flags)
    else:
        out = places.simulate(source, arrays, target, flags)
    wanted = tree_leaves(function(*(x.float() for x in inputs)))
    assert_same([torch.from_numpy(x).float() for x in out.results], wanted, 2e-2)


def drawn(shapes):
    return tuple(torch.randn(shape).half() for shape in shapes)


@pytest.mark.parametrize(
    "target, dynamic",
    [("native", False), ("nvidia-ampere", False), ("nvidia-ampere", True), ("amd-rdna3", False)],
)
@pytest.mark.parametrize("name", WORK)
def test_answers(name, target, dynamic):
    function, shapes, _ = WORK[name]
    check(function, drawn(shapes), target, dynamic)


def explained(function, shapes):
    source = exported(function, drawn(shapes))
    command = "explain", "-", "--json", "--target", "nvidia-ampere", "--schedule", "split=1"
    return json.loads(harness.lanewise(*command, stdin=source, device=None).stdout)


@pytest.mark.parametrize("name", WORK)
def test_dispatches(name):
    function, shapes, most = WORK[name]
    assert sum(each["dispatches"] for each in explained(function, shapes)["ranking"]) <= most


@pytest.mark.parametrize("target", ["nvidia-ampere", "lavapipe"])
def test_the_gradients_of_attention_store_no_scores(target):
    source = exported(backward(attention), drawn([(3, 2, 2048, 16)] * 4))
    plan = harness.compile_for(source, target).manifest["plan"]
    assert max(step["bytes"] for step in plan if step["step"] == "allocate") < 2048 * 2048


@pytest.mark.parametrize("target", ["native", "nvidia-ampere"])
def test_a_logsumexp_of_infinite_scores(target):
    q, k, v = drawn([QUERIES, KEYS, KEYS])
    k[0, 0, :, 0], k[0, 1, :, 1] = k[0, 0, :, 0].abs() + 1, -k[0, 1, :, 1].abs() - 1
    q[0, 0, 3, 0], q[0, 1, 4, 1], q[0, 1, 5, 2] = torch.inf, torch.inf, torch.nan
    check(with_logsumexp, (q, k, v), target)


@pytest.mark.parametrize("target", ["native", "nvidia-ampere", "amd-rdna3"])
@pytest.mark.parametrize("fault", ["padding", "large", "nan"])
def test_a_finite_mask_hides_only_what_weighs_nothing(fault, target):
    """A row that sees no key weighs all alike, and a large score outweighs the mask."""

    def function(q, k, v, is_padding):
        places = torch.arange(q.shape[2])
        seen = (places <= places[:, None]) & (is_padding == 0)
        return ((q @ k.mT).float() + torch.where(seen, 0, -1e4)).softmax(-1).to(v.dtype) @ v

    q, k, v = (x.round() for x in drawn([LONG] * 3))
    is_padding = (torch.arange(401) < 150 * (fault == "padding")).half()
    if fault == "large":
        q[..., 0], k[..., 0], k[..., 399, 0] = 128, 0, 128
    v[..., 400, 3] = torch.nan if fault == "nan" else 1
    check(function, (q, k, v, is_padding), target)


@pytest.mark.parametrize("name", ["long_causal_backward", "lowest_mask"])
def test_hidden_tiles_are_skipped(name):
    function, shapes, _ = WORK[name]
    report = explained(function, [(1, 8, 2048, 16)] * len(shapes))
    products = 2 if name == "lowest_mask" else 10
    assert sum(each["flops"] for each in report["ranking"]) < products * 2 * 8 * 2048**2 * 16 * 0.8


@pytest.mark.parametrize("flags", [[], ["--schedule", "split=1"]])
def test_the_first_nan_of_a_long_row_wins(flags):
    (x,) = drawn([(3, 40001)])
    x[0, [20000, 30000]], x[1], x[2, [9000, 39000]] = torch.nan, -torch.inf, 99
    check(
        lambda x: (x.argmax(1) - 20000).remainder(997).float(), (x,), "nvidia-ampere", flags=flags
    )


def test_a_long_variance_beside_a_large_mean():
    x = torch.randn(3, 40001) + 3000
    source = exported(lambda x: x.var(1), (x,))
    (got,) = places.simulate(source, [x.numpy()], "nvidia-ampere", []).results
    assert_same(torch.from_numpy(got), x.double().var(1).float())


@pytest.mark.parametrize("function", [torch.erf, torch.tanh, F.gelu])
def test_functions_that_are_rounded_to_16_bits(function):
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.float16).repeat(3, 1)
    source = exported(lambda x: function(x.float()).half(), (x,))
    (got,) = places.simulate(source, [x.numpy()], "nvidia-ampere", []).results
    finite = x.isfinite() | (function is not F.gelu)
    wanted = function(x.double()).half()
    torch.testing.assert_close(
        torch.from_numpy(got)[finite], wanted[finite], atol=4e-7, rtol=1e-3, equal_nan=True
    )


def test_an_example_size_reaches_the_scheduler():
    def tiles(rows):
        inputs = torch.empty(rows, 512).half(), torch.empty(512, 512).half()
        free = ({0: torch.export.Dim.AUTO}, None)
        source = lanewise.torch.to_mlir(lambda *x: F.linear(*x), inputs, (free,))[0]
        command = "explain", "-", "--json", "--target", "nvidia-ampere"
        report = json.loads(harness.lanewise(*command, stdin=source, device=None).stdout)
        return [kernel["schedule"] for kernel in report["kernels"]]

    assert tiles(300) != tiles(30000)


def test_an_image_that_changes_is_repacked_again():
    image, filters, result = "memref<2x8x6x6xf32>", "memref<32x8x3x3xf32>", "memref<2x32x4x4xf32>"
    convolve = f"linalg.conv_2d_nchw_fchw ins(%x, %w : {image}, {filters}) outs(%y : {result})"
    source = f"""func.func @main(%x: {image}, %w: {filters}, %y: {result}) {{
      {convolve}
      {convolve}
      linalg.add ins(%x, %x : {image}, {image}) outs(%x : {image})
      {convolve}
      return
    }}"""
    x, w, y = torch.randn(2, 8, 6, 6), torch.randn(32, 8, 3, 3), torch.zeros(2, 32, 4, 4)
    out = places.simulate(source, [x.numpy(), w.numpy(), y.numpy()], "nvidia-ampere", [])
    assert_same(torch.from_numpy(out.args[2]), 4 * F.conv2d(x, w))


@pytest.mark.parametrize("name", ["group_norm", "layer_norm_backward", "logsumexp"])
def test_passes_that_are_split(name):
    function, shapes, _ = WORK[name]
    check(function, drawn(shapes), "nvidia-ampere", flags=["--schedule", "split=4"])
