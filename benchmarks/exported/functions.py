"""What each workload computes, in PyTorch as people write it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from exported.cases import Case
from exported.draws import Array
from exported.networks import NETWORKS
from exported.weights import HEAD_DEPTH, resnet50_blocks

attend = functional.scaled_dot_product_attention


def convolution(image: Tensor, filters: Tensor, **options: int) -> Tensor:
    return functional.conv2d(image, filters, padding=filters.shape[-1] // 2, **options).relu()


def quantized_linear(x: Tensor, weights: Tensor, scales: Tensor) -> Tensor:
    return functional.linear(x, weights.to(x.dtype) * (scales / 128))


def written_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = q @ k.transpose(-2, -1) / q.shape[-1] ** 0.5
    return torch.softmax(scores, -1) @ v


def rms_norm(x: Tensor, scale: Tensor) -> Tensor:
    wide = x.to(torch.float32)
    mean_square = wide.pow(2).mean(-1, keepdim=True)
    return scale * (wide * (mean_square + 1e-5).rsqrt()).to(x.dtype)


def resnet50(x: Tensor, *weights: Tensor) -> Tensor:
    rest = iter(weights)

    def layer(x: Tensor, stride: int = 1) -> Tensor:
        filters, scale, shift, mean, variance = (next(rest) for _ in range(5))
        y = functional.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        return functional.batch_norm(y, mean, variance, scale, shift)

    x = functional.max_pool2d(layer(x, 2).relu(), 3, stride=2, padding=1)
    for ins, inner, stride in resnet50_blocks():
        y = layer(layer(layer(x).relu(), stride).relu())
        x = (y + (x if ins == 4 * inner else layer(x, stride))).relu()
    return functional.linear(functional.adaptive_avg_pool2d(x, 1).flatten(1), *rest)


def _groups(weights: Sequence[Tensor], size: int) -> Iterator[Sequence[Tensor]]:
    return (weights[first : first + size] for first in range(0, len(weights), size))


def bert(
    ids: Tensor,
    mask: Tensor,
    words: Tensor,
    places: Tensor,
    segments: Tensor,
    *weights: Tensor,
    depth: int,
) -> Tensor:
    def norm(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return functional.layer_norm(x, scale.shape, scale, shift, eps=1e-12)

    def heads(x: Tensor) -> Tensor:
        return x.view(*ids.shape, -1, depth).transpose(1, 2)

    x = functional.embedding(ids, words) + functional.embedding(torch.zeros_like(ids), segments)
    positions = torch.arange(ids.shape[1], device=ids.device).unsqueeze(0)
    x = norm(x + functional.embedding(positions, places), *weights[:2])
    for layer in _groups(weights[2:], 16):
        *projections, out, first_norm, up, down, second_norm = _groups(layer, 2)
        seen = attend(*(heads(functional.linear(x, *pair)) for pair in projections), mask)
        seen = seen.transpose(1, 2).contiguous().reshape(x.shape)
        x = norm(functional.linear(seen, *out) + x, *first_norm)
        inner = functional.gelu(functional.linear(x, *up))
        x = norm(functional.linear(inner, *down) + x, *second_norm)
    return x


def llama_step(
    token: Tensor, cosines: Tensor, sines: Tensor, words: Tensor, *weights: Tensor
) -> Tensor:
    """The next token's logits, with each layer's cache of keys and values among the weights."""

    def heads(x: Tensor, matrix: Tensor) -> Tensor:
        return functional.linear(x, matrix).view(1, -1, 1, HEAD_DEPTH)

    def rotate(x: Tensor) -> Tensor:
        half = HEAD_DEPTH // 2
        return x * cosines + torch.cat([-x[..., half:], x[..., :half]], dim=-1) * sines

    x = functional.embedding(token, words)
    for layer in _groups(weights[:-1], 11):
        first_norm, q, k, v, keys, values, out, second_norm, gate, up, down = layer
        y = rms_norm(x, first_norm)
        keys = torch.cat([keys, rotate(heads(y, k))], dim=2)
        values = torch.cat([values, heads(y, v)], dim=2)
        seen = attend(rotate(heads(y, q)), keys, values, enable_gqa=True)
        x = x + functional.linear(seen.reshape(x.shape), out)
        y = rms_norm(x, second_norm)
        inner = functional.silu(functional.linear(y, gate)) * functional.linear(y, up)
        x = x + functional.linear(inner, down)
    return functional.linear(rms_norm(x, weights[-1]), words)


FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "product": torch.mm,
    "integer_product": lambda a, b: torch._int_mm(a, b),
    "batched_product": torch.bmm,
    "linear": functional.linear,
    "linear_gelu": lambda *inputs: functional.gelu(functional.linear(*inputs)),
    "quantized_linear": quantized_linear,
    "convolution": convolution,
    "attention": attend,
    "written_attention": written_attention,
    "causal_attention": partial(attend, is_causal=True),
    "grouped_attention": partial(attend, enable_gqa=True),
    "softmax": partial(torch.softmax, dim=-1),
    "layer_norm": lambda x, scale, shift: functional.layer_norm(x, scale.shape, scale, shift),
    "rms_norm": rms_norm,
    "swiglu": lambda gate, up: functional.silu(gate) * up,
    "sum_all": torch.sum,
    "sum_columns": partial(torch.sum, dim=0),
    "argmax": partial(torch.argmax, dim=-1),
    "transpose": lambda x: x.t().contiguous(),
    "cumsum": partial(torch.cumsum, dim=-1),
    "top_50": lambda x: torch.topk(x, 50)[0],
    "resnet50": resnet50,
    "bert": bert,
    "llama_step": llama_step,
    **NETWORKS,
}


def function_of(case: Case) -> Callable[..., Tensor]:
    return partial(FUNCTIONS[case.function], **case.options)


def tensors(case: Case, arrays: Sequence[Array]) -> list[Tensor]:
    return [
        torch.from_numpy(array).bfloat16() if draw.element == "bf16" else torch.from_numpy(array)
        for draw, array in zip(case.inputs, arrays, strict=True)
    ]


def widened(x: Tensor) -> Tensor:
    return x.float() if x.is_floating_point() else x
