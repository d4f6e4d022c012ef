"""The results of ops for which PyTorch's own meta function is missing, or is not the CPU's."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

aten = torch.ops.aten


def _image_format(x: Tensor, weight: Tensor) -> Any:
    formats = [suggest_memory_format(each) for each in (x, weight)]
    return next((each for each in formats if each != torch.contiguous_format), formats[0])


def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    if min(rest[1]) < 0 or min(rest[2]) < 1:
        raise RuntimeError("a convolution's padding may not be negative, nor its dilation below 1")
    y = aten.convolution.default(x, weight, bias, *rest)
    if x.dtype != weight.dtype:
        raise RuntimeError(
            f"Input type ({x.dtype}) and weight type ({weight.dtype}) must be the same"
        )
    if bias is not None and bias.shape != y.shape[1:2]:
        raise RuntimeError(f"expected a bias of {y.shape[1]} elements, but got {list(bias.shape)}")
    return torch.empty(
        y.shape, dtype=y.dtype, device="meta", memory_format=_image_format(x, weight)
    )


def _convolution_backward(gradient: Tensor, x: Tensor, weight: Tensor, *rest: Any) -> Any:
    options = {"dtype": x.dtype, "device": "meta", "memory_format": _image_format(x, weight)}
    results = [torch.empty(each.shape, **options) for each in (x, weight)]
    results.append(gradient.new_empty(gradient.shape[1]))
    return [each if is_wanted else None for each, is_wanted in zip(results, rest[-1], strict=True)]


def _layer_norm(x: Tensor, shape: Sequence[int], weight: Any, bias: Any, epsilon: float) -> Any:
    rows, given = x.ndim - len(shape), [each for each in (weight, bias) if each is not None]
    if not shape or any(
        list(own) != list(shape) for own in (x.shape[max(rows, 0) :], *(y.shape for y in given))
    ):
        sizes = [list(each.shape) for each in (x, *given)]
        raise RuntimeError(
            f"layer_norm over {list(shape)} cannot take tensors of the sizes {sizes}"
        )
    if not x.is_floating_point():
        raise RuntimeError(f"layer_norm is not implemented for {x.dtype}")
    saved = (given[0] if given else x).new_empty([*x.shape[:rows], *[1] * len(shape)])
    return x.new_empty(x.shape), saved, saved


def _extreme(x: Tensor) -> Tensor:
    if not x.numel():
        raise RuntimeError("Expected reduction dim to be specified for input.numel() == 0.")
    return x.new_empty(())


def _bucketize(x: Tensor, edges: Tensor, out_int32: bool = False, right: bool = False) -> Tensor:
    if edges.ndim != 1:
        raise RuntimeError(f"boundaries tensor must be 1 dimension, but got dim({edges.ndim})")
    return x.new_empty(x.shape, dtype=torch.int32 if out_int32 else torch.int64)


def _lstm(given: Tensor, hidden: Tensor, old: Tensor, *_: Any) -> tuple[Tensor, ...]:
    return old.new_empty(old.shape), old.new_empty(old.shape), given.new_empty(given.shape)


def _gru(given: Tensor, hidden: Tensor, old: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return old.new_empty(old.shape), old.new_empty(old.shape[0], 5 * old.shape[1])


def _gru_backward(gradient: Tensor, saved: Tensor, has_bias: bool) -> tuple[Tensor | None, ...]:
    rows, width = gradient.shape
    shapes = [(rows, 3 * width)] * 2 + [(rows, width)] + [(3 * width,)] * 2 * has_bias
    return (*map(gradient.new_empty, shapes), None, None)[:5]


METAS: dict[Any, Callable[..., Any]] = {
    aten.convolution.default: _convolution,
    aten.convolution_backward.default: _convolution_backward,
    aten.native_layer_norm.default: _layer_norm,
    aten._logcumsumexp.default: lambda x, dim: x.new_empty(x.shape),
    aten.bucketize.Tensor: _bucketize,
    aten.max.default: _extreme,
    aten.min.default: _extreme,
    aten._thnn_fused_lstm_cell.default: _lstm,
    aten._thnn_fused_gru_cell.default: _gru,
    aten._thnn_fused_gru_cell_backward.default: _gru_backward,
}
