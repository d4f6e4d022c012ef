"""The workloads: each is a program, its inputs, numpy's answer and the work that it takes."""

import math
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from exported import store
from exported.draws import Array
from linalg import DYNAMIC, Function, Shape, Tensor
from numpy.lib.stride_tricks import sliding_window_view
from problem import CACHE, Problem

MODELS = CACHE / "benchmarks"


def _draw(shape: Shape, element: str) -> Array:
    """Values with a mean above zero, so that a term that a sum drops is missed."""
    random = np.random.default_rng(shape)
    if element == "i8":
        return random.integers(-128, 128, shape, dtype=np.int8)
    values = random.random(shape, dtype=np.float32) * 2 - 0.75
    return values.astype(np.float16) if element == "f16" else values


class Builder(Function):
    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[Array] = []

    def input(self, *shape: int, element: str = "f32", dynamic: bool = False) -> Tensor:
        # Rolled, so that two inputs of one shape differ.
        self.inputs.append(np.roll(_draw(shape, element), 7 * len(self.inputs)))
        return self.argument([DYNAMIC] * len(shape) if dynamic else shape, element)

    def finish(
        self, result: Tensor, reference: Callable[..., Array], size: Shape, multiply_adds: int = 0
    ) -> Problem:
        answer = np.asarray(reference(*(x.astype(np.float64) for x in self.inputs)))
        answer = answer.astype(np.int32 if result.element == "i32" else np.float32)
        spelled = "x".join(map(str, size))
        return Problem(self.text(result), self.inputs, answer, spelled, multiply_adds)


def matmul(m: int, n: int, k: int, element: str = "f32", dynamic: bool = False) -> Problem:
    f = Builder()
    a, b = (f.input(*shape, element=element, dynamic=dynamic) for shape in [(m, k), (k, n)])
    sizes = [f.size(a, 0), f.size(b, 1)] if dynamic else []
    zeros = f.zeros([a.shape[0], b.shape[1]], "i32" if element == "i8" else "f32", sizes)
    return f.finish(f.named("matmul", [a, b], zeros), np.matmul, [m, n, k], m * n * k)


def batched(batch: int, n: int) -> Problem:
    f = Builder()
    c = f.named(
        "batch_matmul", [f.input(batch, n, n), f.input(batch, n, n)], f.zeros([batch, n, n])
    )
    return f.finish(c, np.matmul, [batch, n, n, n], batch * n**3)


def matvec(m: int, k: int) -> Problem:
    f = Builder()
    return f.finish(f.named("matvec", [f.input(m, k), f.input(k)], f.zeros([m])), np.matmul, [m, k])


def linear(n: int) -> Problem:
    f = Builder()
    x, weights = f.input(n, n), f.input(n, n)
    y = f.named("matmul", [x, f.transpose(weights, [1, 0])], f.zeros([n, n]))
    return f.finish(y, lambda x, w: x @ w.T, [n] * 3, n**3)


def one_row(n: int, dynamic: bool) -> Problem:
    """A linear layer on one token, whose program may take any number of them."""
    f = Builder()
    f.inputs.append(_draw([1, n], "f32"))
    x, weights = f.argument([DYNAMIC if dynamic else 1, n], "f32"), f.input(n, n)
    zeros = f.zeros(x.shape, sizes=[f.size(x, 0)] if dynamic else [])
    y = f.named("matmul", [x, f.transpose(weights, [1, 0])], zeros)
    return f.finish(y, lambda x, w: x @ w.T, [1, n, n])


def epilogue(n: int) -> Problem:
    f = Builder()
    y = f.named("matmul", [f.input(n, n), f.input(n, n)], f.zeros([n, n]))
    y = f.map("arith.maximumf", f.map("arith.addf", y, f.input(n), along="j"), 0)
    # Centres the sums on zero, so that the maximum takes both sides.
    f.inputs[2] -= n / 16
    return f.finish(y, lambda a, b, bias: np.maximum(a @ b + bias, 0), [n] * 3, n**3)


def convolution(op: str, axes: str, **sizes: int) -> Problem:
    """`axes` is as in einsum: h and w lie along the image, and y and x along the window."""
    sizes |= {"n": 1, "w": sizes["h"], "x": sizes["y"]}
    image, window, result = axes.replace("->", ",").split(",")
    widths = [sizes["y"] // 2 if axis in "hw" else 0 for axis in image]
    f = Builder()
    x, weights = (f.input(*(sizes[axis] for axis in used)) for used in (image, window))
    ones = "dense<1> : vector<2xi64>"
    y = f.named(
        f"{op} {{dilations = {ones}, strides = {ones}}}",
        [f.pad(x, widths) if any(widths) else x, weights],
        f.zeros([sizes[axis] for axis in result]),
    )

    def reference(x: Array, weights: Array) -> Array:
        padded = np.pad(x, [(width, width) for width in widths])
        along = (image.index("h"), image.index("w"))
        windows = sliding_window_view(padded, (sizes["y"], sizes["x"]), along)
        return np.asarray(
            np.einsum(f"{image}yx,{window}->{result}", windows, weights, optimize=True)
        )

    work = math.prod(sizes.values()) if "f" in sizes else 0
    return f.finish(y, reference, x.shape, work)


def _softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def softmax(rows: int, columns: int) -> Problem:
    f = Builder()
    return f.finish(f.softmax(f.input(rows, columns)), _softmax, [rows, columns])


def layer_norm(rows: int, columns: int) -> Problem:
    f = Builder()
    x, scale, shift = f.input(rows, columns), f.input(columns), f.input(columns)
    centred = f.map("arith.subf", x, f.map("arith.divf", f.sum(x, "i"), columns), along="i")
    variance = f.map("arith.divf", f.sum(f.map("arith.mulf", centred, centred), "i"), columns)
    y = f.map("arith.mulf", centred, f.map("math.rsqrt", f.map("arith.addf", variance, 1e-5)), "i")
    y = f.map("arith.addf", f.map("arith.mulf", y, scale, along="j"), shift, along="j")

    def reference(x: Array, scale: Array, shift: Array) -> Array:
        deviation = np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return np.asarray((x - x.mean(1, keepdims=True)) / deviation * scale + shift)

    return f.finish(y, reference, [rows, columns])


def reduction(n: int, keep: str) -> Problem:
    f = Builder()
    return f.finish(f.sum(f.input(n, n), keep), partial(np.einsum, f"ij->{keep}"), [n, n])


def transpose(n: int) -> Problem:
    f = Builder()
    return f.finish(f.transpose(f.input(n, n), [1, 0]), np.transpose, [n, n])


def elementwise(rows: int, columns: int) -> Problem:
    f = Builder()
    a, b, c = (f.input(rows, columns) for _ in range(3))
    y = f.map("arith.addf", f.map("arith.mulf", a, b), c)
    y = f.map("arith.subf", f.map("arith.mulf", f.map("arith.maximumf", y, 0), 0.5), a)
    return f.finish(y, lambda a, b, c: np.maximum(a * b + c, 0) / 2 - a, [rows, columns])


def attention(heads: int, tokens: int, depth: int) -> Problem:
    f, shape, scale = Builder(), [heads, tokens, depth], depth**-0.5
    q, k, v = (f.input(*shape) for _ in range(3))
    s = f.named("batch_matmul", [q, f.transpose(k, [0, 2, 1])], f.zeros([heads, tokens, tokens]))
    y = f.named("batch_matmul", [f.softmax(f.map("arith.mulf", s, scale)), v], f.zeros(shape))
    work = 2 * heads * tokens**2 * depth
    return f.finish(y, lambda q, k, v: _softmax(q @ k.swapaxes(1, 2) * scale) @ v, shape, work)


def scan(n: int) -> Problem:
    f = Builder()
    return f.finish(f.cumsum(f.input(n)), np.cumsum, [n])


def sort(n: int) -> Problem:
    f = Builder()
    return f.finish(f.sort(f.input(n))[0], lambda x: -np.sort(-x), [n])


def top_k(n: int, k: int) -> Problem:
    """As torch-mlir spells it: the start of a sort. The answer is the indices."""
    f = Builder()
    _, order = f.sort(f.input(n), f.positions(n))
    return f.finish(f.first(order, k), lambda x: np.argsort(-x, kind="stable")[:k], [n])


def pretrained(name: str) -> Problem:
    """A pretrained model, with PyTorch's answer. The first call exports it."""
    if not (MODELS / f"{name}.npz").exists():
        subprocess.run([store.EXPORTER, "export_models", name, MODELS], check=True)
    with np.load(MODELS / f"{name}.npz") as saved:
        inputs = [saved[key] for key in saved if key.startswith("arr_")]
        source, size = (MODELS / f"{name}.mlir").read_text(), "x".join(map(str, inputs[0].shape))
        return Problem(source, inputs, saved["answer"], size, int(saved["multiply_adds"]))


@dataclass(frozen=True)
class Workload:
    make: Callable[[], Problem]
    f32_product: bool = False
    schedule: str = ""
    """Set where the workload is another's program under a schedule that is not the default."""
    baseline: str = ""
    """The hand-written kernel that does the same."""
    twin: str = ""
    """Another workload that does the same, and is timed in the same turns."""
    export: str = ""
    """Its name among the exported cases."""
    model: bool = False
    iree_seconds: int | None = None
    """A shorter wait for IREE, where it is known to take minutes."""


def _workload(make: Callable[..., Problem], *sizes: object, **more: object) -> Workload:
    return Workload(partial(make, *sizes, **more))


def _product(make: Callable[..., Problem], *sizes: object, **more: object) -> Workload:
    return Workload(partial(make, *sizes, **more), f32_product=True)


def _exported(case: str, twin: str = "") -> Workload:
    return Workload(partial(store.problem, case), twin=twin, export=case, model=True)


_SQUARE, _HALF = _product(matmul, 512, 512, 512), _workload(matmul, 512, 512, 512, "f16")
_NCHW = ("conv_2d_nchw_fchw", "nchw,fcyx->nfhw")
_NHWC = ("conv_2d_nhwc_hwcf", "nhwc,yxcf->nhwf")
_DEPTHWISE = ("depthwise_conv_2d_nhwc_hwc", "nhwc,yxc->nhwc")

WORKLOADS = {
    "matmul": replace(_SQUARE, baseline="registers"),
    "matmul_large": _product(matmul, 1024, 1024, 1024),
    "matmul_skinny": _product(matmul, 16, 2048, 2048),
    "matmul_ragged": _product(matmul, 509, 509, 509),
    "matmul_dynamic": _product(matmul, 512, 512, 512, dynamic=True),
    "matmul_batched": _product(batched, 32, 128),
    "matmul_transposed": _product(linear, 512),
    "matmul_bias_relu": _product(epilogue, 512),
    "matmul_f16": _HALF,
    "matmul_i8": _workload(matmul, 512, 512, 512, "i8"),
    "matvec": _workload(matvec, 2048, 2048),
    "linear_row": _workload(one_row, 2048, dynamic=False),
    "linear_row_dynamic": replace(_workload(one_row, 2048, dynamic=True), twin="linear_row"),
    "conv3x3_nchw": _workload(convolution, *_NCHW, h=56, c=64, f=64, y=3),
    "conv3x3_nhwc": _workload(convolution, *_NHWC, h=56, c=64, f=64, y=3),
    "conv1x1": _workload(convolution, *_NHWC, h=56, c=256, f=128, y=1),
    "conv_depthwise": _workload(convolution, *_DEPTHWISE, h=112, c=96, y=3),
    "softmax": _workload(softmax, 2048, 1024),
    "layer_norm": _workload(layer_norm, 2048, 768),
    "sum_all": _workload(reduction, 2048, ""),
    "sum_columns": _workload(reduction, 2048, "j"),
    "transpose": _workload(transpose, 2048),
    "elementwise": _workload(elementwise, 2048, 1024),
    "attention": _workload(attention, 8, 512, 64),
    "scan": _workload(scan, 2**24),
    "sort": Workload(partial(sort, 2**20), iree_seconds=20),
    "top_k": _workload(top_k, 49152, 50),
    "resnet18": Workload(partial(pretrained, "resnet18"), model=True),
    "minilm": Workload(partial(pretrained, "minilm"), model=True),
    "attention_exported": _exported("attention_f32", twin="attention"),
    "bert": _exported("bert_f32"),
    "llama_token": _exported("model_llama_step"),
    "matmul_staged": replace(_SQUARE, schedule="staging=on", baseline="staged"),
    "matmul_matrices": replace(_HALF, schedule="matrices=on", baseline="cooperative"),
}
