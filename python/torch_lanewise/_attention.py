"""`scaled_dot_product_attention` as flash attention, with dropout too.

ATen's op for the CPU has no dropout, and those for CUDA keep a generator's state. Ours takes a
random word for each query, from which the gradients find the same mask again.
"""

from typing import Any

import torch
from lanewise.torch._devices import NAME
from torch import Tensor

aten = torch.ops.aten
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_OPERANDS = (
    "Tensor q, Tensor k, Tensor v, Tensor? mask, Tensor seeds, float dropout, bool is_causal, "
    "float? scale"
)

library = torch.library.Library(NAME, "DEF")
library.define(f"attention({_OPERANDS}) -> (Tensor, Tensor)")
library.define(
    f"attention_backward(Tensor gradient, Tensor seen, Tensor logarithms, {_OPERANDS}) "
    "-> (Tensor, Tensor, Tensor)"
)
OPS = torch.ops.lanewise.attention.default, torch.ops.lanewise.attention_backward.default
_forward, _backward = OPS


def _results(q: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    wide = torch.promote_types(q.dtype, torch.float32)
    return q.new_empty(q.shape), q.new_empty(q.shape[:-1], dtype=wide)


def _gradients(*arguments: Any) -> tuple[Tensor, ...]:
    return tuple(x.new_empty(x.shape) for x in arguments[3:6])


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*output, *inputs[:5])
    ctx.options = inputs[5:]


def _differentiate(ctx: Any, gradient: Tensor, unused: Any) -> tuple[Any, ...]:
    return (*_backward(gradient, *ctx.saved_tensors, *ctx.options), *[None] * 5)


torch.library.register_fake(_forward, _results, lib=library)
torch.library.register_fake(_backward, _gradients, lib=library)
torch.library.register_autograd(_forward, _differentiate, setup_context=_save, lib=library)


def _is_flash(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, is_grouped: bool) -> bool:
    """What is left over, and what is wrong, goes to PyTorch's attention in plain ops."""
    return bool(
        q.ndim == k.ndim == v.ndim == 4
        and q.dtype == k.dtype == v.dtype
        and q.is_floating_point()
        and k.shape == v.shape
        and (q.shape[0], q.shape[3]) == (k.shape[0], k.shape[3])
        and q.numel() > 0
        and k.numel() > 0
        and (q.shape[1] % k.shape[1] == 0 if is_grouped else q.shape[1] == k.shape[1])
        and (mask is None or (mask.ndim <= 4 and not mask.requires_grad))
        and (mask is None or mask.dtype in (torch.bool, torch.float32, q.dtype))
    )


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    is_plain = 0 <= dropout < 1 and not (is_causal and mask is not None)
    if not (is_plain and _is_flash(q, k, v, mask, enable_gqa)):
        return aten.scaled_dot_product_attention.default._op_dk(
            _COMPOSITE, q, k, v, mask, dropout, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    if dropout:
        seeds = torch.randint(-(2**31), 2**31 - 1, q.shape[:-1], dtype=torch.int32, device=q.device)
        return _forward(q, k, v, mask, seeds, dropout, is_causal, scale)[0]
    flash = aten._scaled_dot_product_flash_attention_for_cpu.default
    return flash(q, k, v, 0.0, is_causal, attn_mask=mask, scale=scale)[0]
