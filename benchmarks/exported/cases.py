"""Each workload's function, inputs and work."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from exported import weights
from exported.draws import Draw

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    function: str
    """Its name in functions.py."""
    inputs: list[Draw]
    size: Shape
    multiply_adds: int = 0
    """Zero where memory is the limit, rather than arithmetic."""
    options: dict[str, int] = field(default_factory=dict)
    dynamic: bool = False
    by_lanewise: bool = False
    """Whether Lanewise's front end exports it, and not torch-mlir."""


def _draws(element: str, *shapes: Shape) -> list[Draw]:
    return [Draw(element, shape) for shape in shapes]


def product(element: str, m: int, n: int, k: int) -> Case:
    function = "integer_product" if element == "i8" else "product"
    return Case(function, _draws(element, (m, k), (k, n)), (m, n, k), m * n * k)


def dynamic_product(m: int, n: int, k: int) -> Case:
    return replace(product("f16", m, n, k), dynamic=True)


def batched_product(batch: int, m: int, n: int, k: int) -> Case:
    inputs = _draws("f16", (batch, m, k), (batch, k, n))
    return Case("batched_product", inputs, (batch, m, n, k), batch * m * n * k)


def linear(m: int, n: int, k: int) -> Case:
    """Of a few rows, so that reading the weights is the work."""
    return Case("linear", [Draw("f16", (m, k)), *weights.linear("f16", n, k)], (m, n, k))


def linear_gelu(m: int, n: int, k: int) -> Case:
    return replace(linear(m, n, k), function="linear_gelu", multiply_adds=m * n * k)


def quantized_linear(n: int, k: int) -> Case:
    inputs = [Draw("f16", (1, k)), Draw("i8", (n, k)), Draw("f16", (n, 1))]
    return Case("quantized_linear", inputs, (1, n, k))


def convolution(window: int, stride: int, batch: int, ins: int, outs: int, side: int) -> Case:
    image, filters = (batch, ins, side, side), (outs, ins, window, window)
    work = batch * (side // stride) ** 2 * math.prod(filters)
    return Case("convolution", _draws("f16", image, filters), image, work, {"stride": stride})


def depthwise(batch: int, channels: int, side: int) -> Case:
    image = (batch, channels, side, side)
    inputs = _draws("f16", image, (channels, 1, 3, 3))
    return Case("convolution", inputs, image, options={"groups": channels})


def attention(function: str, element: str, *shape: int) -> Case:
    """The shape ends in tokens and depth."""
    products = 1 if function == "causal_attention" else 2
    work = products * math.prod(shape) * shape[-2]
    return Case(function, _draws(element, shape, shape, shape), shape, work)


def decoding_attention(batch: int, heads: int, key_heads: int, keys: int, depth: int) -> Case:
    cache = (batch, key_heads, keys, depth)
    return Case("grouped_attention", _draws("f16", (batch, heads, 1, depth), cache, cache), cache)


def on_rows(function: str, element: str, rows: int, columns: int, vectors: int = 0) -> Case:
    """Of a matrix, and of so many vectors that are as long as its rows."""
    inputs = _draws(element, (rows, columns), *[(columns,)] * vectors)
    return Case(function, inputs, (rows, columns))


def logits_softmax(rows: int, columns: int) -> Case:
    # With a deviation of 1, nearly every probability would be subnormal in f16.
    return Case("softmax", [Draw("f16", (rows, columns), deviation=3)], (rows, columns))


def swiglu(*shape: int) -> Case:
    return Case("swiglu", _draws("f16", shape, shape), shape)


def resnet50(batch: int, side: int) -> Case:
    image = Draw("f16", (batch, 3, side, side))
    work = batch * weights.RESNET50_MULTIPLY_ADDS * side**2 // 224**2
    return Case("resnet50", [image, *weights.resnet50("f16")], image.shape, work)


def bert(element: str, batch: int, tokens: int, layers: int, width: int, depth: int = 64) -> Case:
    ids = Draw("i64", (batch, tokens), integers=range(weights.BERT_VOCABULARY))
    mask = Draw(element, (batch, 1, tokens, tokens), deviation=0)
    work = batch * tokens * layers * (12 * width**2 + 2 * tokens * width)
    return Case(
        "bert",
        [ids, mask, *weights.bert(element, layers, width)],
        ids.shape,
        work,
        {"depth": depth},
    )


def llama_step(sizes: tuple[int, int, int], layers: int, vocabulary: int, cached: int) -> Case:
    token = Draw("i64", (1,), integers=range(vocabulary))
    inputs = [token, *weights.llama("f16", layers, vocabulary, cached, sizes)]
    return Case("llama_step", inputs, (1, cached + 1))


def _network(function: str, inputs: list[Draw], own: list[Draw], work: int) -> Case:
    return Case(function, [*inputs, *own], inputs[0].shape, work, by_lanewise=True)


def convnext(batch: int, side: int) -> Case:
    work = batch * weights.CONVNEXT_MULTIPLY_ADDS * side**2 // 224**2
    image = Draw("f16", (batch, 3, side, side))
    return _network("convnext", [image], weights.convnext("f16"), work)


def efficientnet(batch: int, side: int) -> Case:
    work = batch * weights.EFFICIENTNET_MULTIPLY_ADDS * side**2 // 224**2
    image = Draw("f16", (batch, 3, side, side))
    return _network("efficientnet", [image], weights.efficientnet("f16"), work)


def gpt2(trains: bool, batch: int, tokens: int, layers: int, width: int, vocabulary: int) -> Case:
    ids = Draw("i64", (batch, tokens), integers=range(vocabulary))
    work = batch * tokens * width * (layers * (12 * width + tokens) + vocabulary)
    own = weights.gpt2("bf16" if trains else "f16", layers, width, vocabulary)
    if trains:
        return _network("train_gpt2", [ids, ids], own, 3 * work)
    return _network("gpt2", [ids], own, work)


def diffusion_block(batch: int, width: int, side: int) -> Case:
    inputs = _draws("f16", (batch, width, side, side), (batch, 77, weights.DIFFUSION_CONTEXT))
    work = batch * side**2 * width * (36 * width + 2 * (side**2 + 77))
    return _network("diffusion_block", inputs, weights.diffusion_block("f16", width), work)


def upscaler(width: int, side: int) -> Case:
    image, work = Draw("f16", (1, width, side, side)), side**2 * width * (68 * width + 216)
    return _network("upscaler", [image], weights.upscaler("f16", width), work)


def train_cnn(batch: int, side: int) -> Case:
    inputs = [Draw("f32", (batch, 3, side, side)), Draw("i64", (batch,), integers=range(10))]
    stages = enumerate(itertools.pairwise(weights.CNN_CHANNELS))
    work = sum(9 * outs * (ins + outs // 4) * (side >> stage) ** 2 for stage, (ins, outs) in stages)
    return _network("train_cnn", inputs, weights.cnn("f32", side), 3 * batch * work)


_f16_product = partial(product, "f16")
_LARGE, _SMALL = (4096, 4096, 4096), (256, 256, 256)

# For each: what makes it, its sizes on a GPU, and small ones that lavapipe runs in a moment.
_GPU_SIZES: dict[str, tuple[Callable[..., Case], Shape, Shape]] = {
    "product_f16": (_f16_product, _LARGE, _SMALL),
    "product_f16_small": (_f16_product, (1024, 1024, 1024), (64, 64, 64)),
    "product_f16_ragged": (_f16_product, (4000, 3000, 2040), (200, 152, 104)),
    "product_f16_odd": (_f16_product, (2047, 2049, 2051), (127, 129, 131)),
    "product_f16_dynamic": (dynamic_product, _LARGE, _SMALL),
    "product_bf16": (partial(product, "bf16"), _LARGE, _SMALL),
    "product_f32": (partial(product, "f32"), _LARGE, _SMALL),
    "product_i8": (partial(product, "i8"), _LARGE, _SMALL),
    "product_batched": (batched_product, (128, 512, 512, 256), (4, 64, 64, 32)),
    "linear_gelu": (linear_gelu, (4096, 3072, 768), (128, 192, 48)),
    "linear_16_rows": (linear, (16, 14336, 4096), (16, 448, 512)),
    "linear_1_row": (linear, (1, 14336, 4096), (1, 448, 512)),
    "linear_int8_weights": (quantized_linear, (28672, 4096), (896, 512)),
    "conv_3x3": (partial(convolution, 3, 1), (32, 128, 128, 56), (2, 32, 32, 14)),
    "conv_1x1": (partial(convolution, 1, 1), (32, 512, 256, 28), (2, 64, 32, 14)),
    "conv_7x7_stem": (partial(convolution, 7, 2), (32, 3, 64, 224), (2, 3, 64, 32)),
    "conv_depthwise": (depthwise, (32, 96, 112), (2, 24, 28)),
    "attention": (partial(attention, "attention", "f16"), (4, 16, 2048, 64), (2, 2, 256, 64)),
    "attention_written": (
        partial(attention, "written_attention", "f16"),
        (64, 2048, 64),
        (4, 256, 64),
    ),
    "attention_causal": (
        partial(attention, "causal_attention", "f16"),
        (1, 32, 4096, 128),
        (1, 2, 256, 128),
    ),
    "attention_decode": (decoding_attention, (4, 32, 8, 8192, 128), (2, 8, 2, 512, 128)),
    "softmax_f32": (partial(on_rows, "softmax", "f32"), (16384, 2048), (256, 512)),
    "softmax_vocabulary": (logits_softmax, (256, 128256), (8, 16032)),
    "layer_norm": (partial(on_rows, "layer_norm", "f16", vectors=2), (32768, 1024), (256, 512)),
    "rms_norm": (partial(on_rows, "rms_norm", "bf16", vectors=1), (8192, 4096), (256, 512)),
    "swiglu": (swiglu, (4096, 8192), (256, 512)),
    "sum_all": (partial(on_rows, "sum_all", "f32"), (8192, 4096), (512, 256)),
    "sum_columns": (partial(on_rows, "sum_columns", "f32"), (8192, 4096), (512, 256)),
    "argmax": (partial(on_rows, "argmax", "f32"), (256, 128256), (8, 16032)),
    "transpose": (partial(on_rows, "transpose", "f16"), (8192, 8192), (512, 512)),
    "cumsum": (partial(on_rows, "cumsum", "f32"), (4096, 4096), (256, 512)),
    "top_k": (partial(on_rows, "top_50", "f32"), (64, 32000), (8, 2000)),
    "model_resnet50": (resnet50, (32, 224), (1, 32)),
    "model_bert": (partial(bert, "f16"), (8, 512, 12, 768), (2, 32, 2, 128)),
    "model_llama_step": (
        partial(llama_step, weights.SMOLLM2_135M),
        (30, 49152, 511),
        (2, 1024, 63),
    ),
    "model_convnext": (convnext, (32, 224), (1, 32)),
    "model_efficientnet": (efficientnet, (32, 224), (1, 32)),
    "model_minilm": (partial(bert, "f32"), (1, 128, 6, 384, 32), (1, 32, 2, 64, 32)),
    "model_gpt2_prompt": (partial(gpt2, False), (4, 1024, 12, 768, 50257), (1, 32, 2, 64, 257)),
    "model_llama_1b_step": (partial(llama_step, weights.LLAMA_1B), (16, 128256, 1023), (1, 64, 63)),
    "model_diffusion_block": (diffusion_block, (2, 320, 64), (1, 64, 8)),
    "model_upscaler": (upscaler, (256, 128), (32, 8)),
    "model_train_gpt2": (partial(gpt2, True), (8, 1024, 2, 768, 50257), (2, 32, 1, 64, 257)),
    "model_train_cnn": (train_cnn, (128, 32), (2, 8)),
}
FOR_GPU = {name: make(*large) for name, (make, large, _) in _GPU_SIZES.items()}
SMALL = "small_"

CASES = {
    **FOR_GPU,
    **{SMALL + name: make(*small) for name, (make, _, small) in _GPU_SIZES.items()},
    "attention_f32": attention("attention", "f32", 1, 8, 512, 64),
    "bert_f32": bert("f32", 1, 128, 12, 768),
}
