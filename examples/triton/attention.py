"""Flash attention in Triton, causal or not. Run it to compare it with PyTorch's."""

import math

import torch
import torch_lanewise  # noqa: F401
import triton
import triton.language as tl


@triton.jit
def attention_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    tokens: int,
    scale: float,
    IS_CAUSAL: tl.constexpr,
    DEPTH: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    head, first = tl.program_id(1) * tokens * DEPTH, tl.program_id(0) * QUERIES
    rows, depth = first + tl.arange(0, QUERIES), tl.arange(0, DEPTH)
    own, is_query = head + rows[:, None] * DEPTH + depth, rows[:, None] < tokens
    queries = tl.load(q + own, is_query, 0.0)
    top = tl.full((QUERIES,), -math.inf, tl.float32)
    total = tl.zeros((QUERIES,), tl.float32)
    mixed = tl.zeros((QUERIES, DEPTH), tl.float32)
    for start in range(0, tl.minimum(first + QUERIES, tokens) if IS_CAUSAL else tokens, KEYS):
        columns = start + tl.arange(0, KEYS)
        at, is_key = head + columns[:, None] * DEPTH + depth, columns[:, None] < tokens
        scores = tl.dot(queries, tl.load(k + at, is_key, 0.0).T) * scale
        is_seen = columns <= rows[:, None] if IS_CAUSAL else is_key.T
        scores = tl.where(is_seen, scores, -math.inf)
        # What was summed so far shrinks whenever the maximum grows.
        higher = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp2(scores - higher[:, None]), tl.exp2(top - higher)
        values = tl.load(v + at, is_key, 0.0)
        mixed = tl.dot(weights.to(values.dtype), values, mixed * shrink[:, None])
        top, total = higher, total * shrink + tl.sum(weights, 1)
    tl.store(out + own, mixed / total[:, None], is_query)


def attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    is_causal: bool = False,
    tile: tuple[int, int] = (64, 64),
) -> torch.Tensor:
    """For contiguous heads x tokens x depth. A tile is so many queries by so many keys."""
    heads, tokens, depth = q.shape
    out, scale = torch.empty_like(q), math.log2(math.e) / math.sqrt(depth)
    grid = triton.cdiv(tokens, tile[0]), heads
    attention_kernel[grid](q, k, v, out, tokens, scale, is_causal, depth, *tile)
    return out


if __name__ == "__main__":
    q, k, v = torch.randn(3, 8, 500, 64, device="lanewise", dtype=torch.float16)
    theirs = torch.nn.functional.scaled_dot_product_attention
    torch.testing.assert_close(
        attention(q, k, v, is_causal=True), theirs(q, k, v, is_causal=True), atol=5e-3, rtol=5e-3
    )
    for name, function in {"Triton": attention, "PyTorch": theirs}.items():
        time = triton.testing.do_bench(lambda f=function: f(q, k, v, is_causal=True))
        print(f"{name}: {time:.3f} ms")
