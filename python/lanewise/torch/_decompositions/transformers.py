"""PyTorch's fused ops for transformers."""

import math
from typing import Any

import torch
from torch import Tensor

from .table import count_to, decomposes, wide

F = torch.nn.functional
# ATen's number for a kind of mask.
_MASKS_KEYS = 1


@decomposes("_native_multi_head_attention")
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    """What `nn.MultiheadAttention` calls for inference."""
    q, k, v = (
        F.linear(x, weight, bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, weight, bias in zip(
            (query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True
        )
    )
    scores = wide(q) @ wide(k).transpose(-2, -1) * (1 / math.sqrt(width // heads))
    if mask is not None:
        scores = scores.masked_fill(
            (mask[:, None, None] if mask_type == _MASKS_KEYS else mask) != 0, -math.inf
        )
    weights = scores.softmax(-1)
    seen = (weights @ wide(v)).to(query.dtype).transpose(1, 2).flatten(2)
    shown = (weights.mean(1) if average_attn_weights else weights).to(query.dtype)
    return F.linear(seen, out_weight, out_bias), shown if need_weights else query.new_empty(0)


@decomposes("_transformer_encoder_layer_fwd")
def encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    *rest: Any,
) -> Tensor:
    """What `nn.TransformerEncoderLayer` calls for inference."""
    first_norm, second_norm, up, down = rest[0:2], rest[2:4], rest[4:6], rest[6:8]
    mask, mask_type = (*rest[8:], None, None)[:2]
    projections = qkv_weight, qkv_bias, out_weight, out_bias

    def attend(y: Tensor) -> Tensor:
        return multi_head_attention(y, y, y, width, heads, *projections, mask, mask_type=mask_type)[
            0
        ]

    def feed_forward(y: Tensor) -> Tensor:
        return F.linear((F.gelu if use_gelu else F.relu)(F.linear(y, *up)), *down)

    for block, norm in ((attend, first_norm), (feed_forward, second_norm)):
        if norm_first:
            x = x + block(F.layer_norm(x, [width], *norm, eps))
        else:
            x = F.layer_norm(x + block(x), [width], *norm, eps)
    return x


# Hugging Face's models call the second for the types that the first lacks.
@decomposes("_grouped_mm transformers::grouped_mm_fallback")
def grouped_mm(
    x: Tensor, weights: Tensor, offs: Tensor | None = None, *more: Any, **named: Any
) -> Any:
    """For a mixture of experts: rows up to `offs[e]` are expert `e`'s. Each multiplies all."""
    if (
        offs is None
        or (x.ndim, weights.ndim) != (2, 3)
        or any(each is not None for each in (*more, *named.values()))
    ):
        return NotImplemented
    expert = (count_to(x.shape[0], x)[:, None] >= offs).sum(1)
    is_own = expert == count_to(weights.shape[0], x)[:, None]
    return torch.where(is_own[..., None], x.expand(weights.shape[0], -1, -1) @ weights, 0).sum(0)
