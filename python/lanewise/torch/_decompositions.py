"""How PyTorch's larger ops are spelled in small ones.

The usual spellings compute variances in f64, which many devices lack, and widen the operands of
16-bit products, which keeps them off tensor cores.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

aten = torch.ops.aten
F = torch.nn.functional
Dims = Sequence[int] | None
# ATen's numbers for a kind of reduction and for a kind of mask.
_MEAN, _MASKS_KEYS = 1, 1


def _wide(x: Tensor) -> Tensor:
    """A 16-bit float as f32, in which its sums run."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _axes(x: Tensor, dim: Dims) -> list[int]:
    return list(dim or range(x.ndim))


def _count(x: Tensor, axes: Sequence[int]) -> int:
    return math.prod(x.shape[axis] for axis in axes) if x.ndim else 1


def mean(
    x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    axes = _axes(x, dim)
    total = _wide(x.to(dtype or x.dtype)).sum(axes, keepdim)
    return (total / _count(x, axes)).to(dtype or x.dtype)


def var_mean(
    x: Tensor, dim: Dims = None, *, correction: float | None = None, keepdim: bool = False
) -> Any:
    if x.is_complex():
        return NotImplemented
    axes, wide = _axes(x, dim), _wide(x)
    centre = mean(wide, axes, keepdim=True)
    deviation = wide - centre
    freedom = _count(x, axes) - (1 if correction is None else correction)
    variance = (deviation * deviation).sum(axes, keepdim) / (freedom if freedom > 0 else 0)
    return variance.to(x.dtype), centre.reshape(variance.shape).to(x.dtype)


def var(x: Tensor, dim: Dims = None, **options: Any) -> Any:
    return NotImplemented if x.is_complex() else var_mean(x, dim, **options)[0]


def addmm(bias: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    product = a @ b if alpha == 1 else (a @ b) * alpha
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Any:
    """A new KV cache starts as an empty list, which is no reason to copy what joins it."""
    dtype = functools.reduce(torch.promote_types, (x.dtype for x in tensors))
    if any(x.dtype != dtype for x in tensors):
        # torch-mlir would extend a byte's sign.
        return torch.cat([x.to(dtype) for x in tensors], dim)
    kept = [x for x in tensors if not (x.ndim == 1 and statically_known_true(x.shape[0] == 0))]
    if len(kept) in (0, len(tensors)):
        return NotImplemented
    return (
        torch.cat(kept, dim)
        if len(kept) > 1
        else kept[0].clone(memory_format=torch.contiguous_format)
    )


def power(x: Tensor, exponent: Any) -> Any:
    """Norms square and GELU cubes, which needs no general power."""
    if not x.is_floating_point() or not isinstance(exponent, int | float) or exponent not in (2, 3):
        return NotImplemented
    return x * x if exponent == 2 else x * x * x


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """The plain softmax(QK^T)V, which the compiler fuses into flash attention."""
    if enable_gqa:
        key = key.repeat_interleave(query.shape[-3] // key.shape[-3], -3)
        value = value.repeat_interleave(query.shape[-3] // value.shape[-3], -3)
    if torch.is_autocast_enabled("cpu") and query.dtype != torch.float64:
        query, key, value = (x.to(torch.get_autocast_dtype("cpu")) for x in (query, key, value))
    with torch.autocast("cpu", enabled=False):
        scores = _wide(query) @ _wide(key).transpose(-2, -1)
        scores = scores * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)
        if is_causal:
            rows, columns = (torch.arange(size) for size in scores.shape[-2:])
            scores = scores.masked_fill(columns > rows[:, None], -math.inf)
        if attn_mask is None:
            weights = scores.softmax(-1)
        elif attn_mask.dtype == torch.bool:
            # A row that is masked as a whole gives zeros.
            weights = aten._safe_softmax(torch.where(attn_mask, scores, -math.inf), -1)
        else:
            weights = aten._safe_softmax(scores + attn_mask, -1)
        if dropout_p > 0:
            weights = F.dropout(weights, dropout_p)
        return (weights @ _wide(value)).to(query.dtype)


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
    scores = _wide(q) @ _wide(k).transpose(-2, -1) * (1 / math.sqrt(width // heads))
    if mask is not None:
        scores = scores.masked_fill(
            (mask[:, None, None] if mask_type == _MASKS_KEYS else mask) != 0, -math.inf
        )
    weights = scores.softmax(-1)
    seen = (weights @ _wide(v)).to(query.dtype).transpose(1, 2).flatten(2)
    shown = (weights.mean(1) if average_attn_weights else weights).to(query.dtype)
    return F.linear(seen, out_weight, out_bias), shown if need_weights else query.new_empty(0)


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
    expert = (torch.arange(x.shape[0])[:, None] >= offs).sum(1)
    is_own = expert == torch.arange(weights.shape[0])[:, None]
    return torch.where(is_own[..., None], x.expand(weights.shape[0], -1, -1) @ weights, 0).sum(0)


def histc(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Any:
    """A mixture of experts counts their rows with it."""
    if min >= max:
        return NotImplemented
    column = _wide(x).reshape(-1, 1)
    chosen = ((column - min) * bins / (max - min)).long().clamp(max=bins - 1)
    return ((chosen == torch.arange(bins)) & (column >= min) & (column <= max)).sum(0).to(x.dtype)


def nll_loss_backward(
    gradient: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: int,
    total_weight: Tensor,
) -> Tensor:
    """A comparison instead of a scatter, so that it fuses with the softmax's gradient."""
    label = target[..., None]
    is_label = (torch.arange(x.shape[-1]) == label) & (label != ignore_index)
    scale = gradient / total_weight if reduction == _MEAN else gradient[..., None]
    return torch.where(is_label, -(scale if weight is None else scale * weight), 0).reshape(x.shape)


def native_dropout(x: Tensor, p: float, train: bool | None) -> Any:
    """The mask does not depend on `x`, so PyTorch can draw it before the device starts."""
    if train is False or p in (0, 1):
        return NotImplemented
    # Eager PyTorch draws in the order of memory.
    order = list(torch._prims_common.compute_elementwise_output_logical_to_physical_perm(x)[0])
    drawn = aten.bernoulli.p(torch.empty([x.shape[dim] for dim in order], dtype=x.dtype), 1 - p)
    kept = drawn.permute([order.index(dim) for dim in range(x.ndim)]) != 0
    return x * kept * (1 / (1 - p)), kept


def stable_sort(x: Tensor, *, stable: bool | None, dim: int = -1, descending: bool = False) -> Any:
    """Every sort on the device is stable."""
    return aten.sort.default(x, dim, descending)


def in_int32(op: Any) -> Callable[..., Any]:
    """In a sort or scatter, torch-mlir takes bytes and bools as signed, and adds bools modulo 2."""

    def widened(x: Tensor, *arguments: Any, **named: Any) -> Any:
        if x.dtype not in (torch.bool, torch.uint8):
            return NotImplemented
        wide = [a.int() if isinstance(a, Tensor) and a.dtype == x.dtype else a for a in arguments]
        result = op(x.int(), *wide, **named)
        if isinstance(result, Tensor):
            return result.to(x.dtype)
        return result[0].to(x.dtype), result[1]

    return widened


def plain_scatter(op: Any) -> Callable[..., Any]:
    """torch-mlir crashes on a dimension that counts from the end."""

    def scatter(x: Tensor, dim: int, *arguments: Any, **named: Any) -> Any:
        if dim < 0 < x.ndim:
            return op(x, dim + x.ndim, *arguments, **named)
        return in_int32(op)(x, dim, *arguments, **named)

    return scatter


def from_parts(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


def polar(radius: Tensor, angle: Tensor) -> Tensor:
    return from_parts(radius * angle.cos(), radius * angle.sin())


def decompositions() -> dict[Any, Callable[..., Any]]:
    # torch-mlir lacks these, or computes them in the narrow type.
    borrowed = [
        aten._batch_norm_with_update_functional,
        aten._safe_softmax,
        aten._softmax,
        aten.addmv,
        aten.copysign,
        aten.native_batch_norm_backward,
    ]
    own = {
        aten.__lshift__.Tensor: torch.bitwise_left_shift,
        aten.__rshift__.Tensor: torch.bitwise_right_shift,
        aten._grouped_mm.default: grouped_mm,
        aten._native_multi_head_attention.default: multi_head_attention,
        aten._transformer_encoder_layer_fwd.default: encoder_layer,
        aten.addmm.default: addmm,
        aten.cat.default: cat,
        aten.complex.default: from_parts,
        aten.histc.default: histc,
        aten.mean.default: mean,
        aten.mean.dim: mean,
        aten.nll_loss_backward.default: nll_loss_backward,
        aten.polar.default: polar,
        aten.pow.Tensor_Scalar: power,
        aten.scaled_dot_product_attention.default: attention,
        aten.sort.stable: stable_sort,
        aten.var.correction: var,
        aten.var_mean.correction: var_mean,
    }
    for op in aten.sort.default, aten.topk.default, aten.index_put.default:
        own[op] = in_int32(op)
    for op in aten.scatter.src, aten.scatter_add.default, aten.scatter_reduce.two:
        own[op] = plain_scatter(op)
    # What Hugging Face's models call for the types that `_grouped_mm` lacks.
    if hasattr(torch.ops.transformers, "grouped_mm_fallback"):
        own[torch.ops.transformers.grouped_mm_fallback.default] = grouped_mm
    return {**get_decomposition_table(), **get_decompositions(borrowed), **own}
