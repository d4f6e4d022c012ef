"""Attention as the plain softmax(QK^T)V, which the compiler fuses into flash attention.

As in PyTorch's kernels, the factors of every product are rounded to the type of the inputs.
"""

import math

from ..._ir.arrays import Array, apply, compute, reduce, reduce_axes
from ..._ir.builder import Unsupported
from ..._ir.control import settled
from ..._ir.elements import BOOL, U32, Element
from ..._ir.indices import Size, Sizes, less
from ..._ir.scalars import Operand, Scalar, call, constant, convert, equal, where
from ..._ir.shapes import move_axis, reshape
from .layers import exponentials, shares
from .products import multiply
from .table import Specs, primitive

# 2^32 over the golden ratio, and the constants with which MurmurHash3 (Appleby) ends.
_GOLDEN, _MIXES = 0x9E3779B9, ((16, 0x85EBCA6B), (13, 0xC2B2AE35))


class _Attention:
    """Arrays are batch, head of keys, query head among those that share it, row and column."""

    def __init__(
        self,
        q: Array,
        k: Array,
        v: Array,
        seeds: Array | None,
        dropout: float,
        scale: Operand | None,
    ) -> None:
        if dropout != 0 and seeds is None:
            raise Unsupported("its dropout draws random numbers")
        self._seeds, self._dropout = seeds, dropout
        self.wide = q.element.wide
        self.heads: Size = k.shape[1]
        self.group = settled(q.shape[1] // self.heads)
        q, k, v = (x.moved([*x.shape[:-1], settled(x.shape[-1])], list) for x in (q, k, v))
        self.q = self.grouped(q)
        self.k, self.v = (reshape(x, [*x.shape[:2], 1, *x.shape[2:]]) for x in (k, v))
        depth = q.shape[-1]
        if scale is not None:
            self.scale = convert(scale, self.wide)
        elif isinstance(depth, int):
            self.scale = constant(1 / math.sqrt(max(depth, 1)), self.wide)
        else:
            self.scale = call("rsqrt", depth.to(self.wide))

    def grouped(self, x: Array) -> Array:
        """From an array with a dimension for the query heads."""
        return x.moved(
            [x.shape[0], self.heads, self.group, *x.shape[2:]],
            lambda at: [at[0], at[1] * self.group + at[2], *at[3:]],
        )

    def scores(self, is_causal: bool, mask: Array | None) -> Array:
        products = multiply(self.q, move_axis(self.k, -1, -2), self.wide)

        def score(at: Sizes) -> Scalar:
            result = products.at(at) * self.scale
            if mask:
                term = mask.broadcast_at([at[0], at[1] * self.group + at[2], *at[3:]])
                is_bool = mask.element is BOOL
                result = where(term, result, -math.inf) if is_bool else result + term.to(self.wide)
            return where(less(at[3], at[4]), -math.inf, result) if is_causal else result

        return compute(products.shape, score)

    def dropped(self, weights: Array) -> Array:
        """A hash of its query's seed and its key says which weight goes, so no mask is stored."""
        if (seeds := self._seeds) is None:
            return weights

        def weight(at: Sizes) -> Scalar:
            seed = seeds.at([at[0], at[1] * self.group + at[2], at[3]]).to(U32)
            bits = seed ^ convert(at[4], U32) * _GOLDEN
            for shift, factor in _MIXES:
                bits = (bits ^ bits >> shift) * factor
            return where(bits >= int(self._dropout * 2**32), weights.at(at), 0)

        return Array(weights.shape, weights.element, weight)

    def made_up_for(self, x: Array) -> Array:
        if self._seeds is None:
            return x
        return apply(lambda each: each * (1 / (1 - self._dropout)), x)

    def over_queries(self, weights: Array, x: Array) -> Array:
        """For each key, the weighted sum of `x` over all queries that see it."""
        batch, heads, group, queries, keys = weights.shape
        return reduce(
            "add",
            [batch, heads, keys, x.shape[-1]],
            [group, queries],
            self.wide,
            lambda at, k: (
                weights.at([*at[:2], *k, at[2]]).to(self.wide)
                * x.at([*at[:2], *k, at[3]]).to(self.wide)
            ),
        )


def _as_factor(x: Array, is_causal: bool, element: Element) -> Array:
    """Plainly zero for a hidden key, which lets the compiler skip whole tiles of them."""
    if is_causal:
        return compute(x.shape, lambda at: where(less(at[3], at[4]), 0, x.at(at)).to(element))
    return compute(x.shape, lambda at: x.at(at).to(element))


@primitive("lanewise.attention")
def attention(
    outs: Specs,
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    seeds: Array | None,
    dropout: float,
    is_causal: bool,
    scale: Operand | None,
) -> list[Array]:
    """A row that is masked as a whole gives zeros."""
    parts, may_be_empty = _Attention(q, k, v, seeds, dropout, scale), mask is not None
    powers, totals, largest = exponentials(parts.scores(is_causal, mask), [4], may_be_empty)
    weights = shares(parts.dropped(powers), totals, may_be_empty, v.element)
    logarithms = apply(
        lambda t, most: where(equal(t, 0), 0, most + call("log", t)), totals, largest
    )
    return [parts.made_up_for(multiply(weights, parts.v, parts.wide)), logarithms]


@primitive("lanewise.attention_backward")
def attention_backward(
    outs: Specs,
    gradient: Array,
    seen: Array,
    logarithms: Array,
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    seeds: Array | None,
    dropout: float,
    is_causal: bool,
    scale: Operand | None,
) -> list[Array]:
    parts = _Attention(q, k, v, seeds, dropout, scale)
    # That of a sum is a broadcast, with which the products below would be none.
    gradient = gradient.computed()
    gradient, seen = (parts.grouped(x.widened()) for x in (gradient, seen))
    logarithms = parts.grouped(reshape(logarithms.to(parts.wide), [*logarithms.shape, 1]))
    weights = apply(lambda s, t: call("exp", s - t), parts.scores(is_causal, mask), logarithms)
    of_weights = multiply(gradient, move_axis(parts.v, -1, -2), parts.wide)
    of_weights = parts.made_up_for(parts.dropped(of_weights))
    means = reduce_axes("add", [4], gradient, seen, term=Scalar.__mul__)
    of_scores = apply(lambda w, g, mean: w * (g - mean), weights, of_weights, means)
    of_scores, weights = (
        _as_factor(x, is_causal, q.element) for x in (of_scores, parts.dropped(weights))
    )
    of_q, of_k = multiply(of_scores, parts.k, parts.wide), parts.over_queries(of_scores, parts.q)
    return [
        *(apply(lambda each: each * parts.scale, x) for x in (of_q, of_k)),
        parts.made_up_for(parts.over_queries(weights, gradient)),
    ]


@primitive("_scaled_dot_product_flash_attention_for_cpu")
def attention_for_cpu(
    outs: Specs,
    q: Array,
    k: Array,
    v: Array,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Array | None,
    scale: Operand | None,
) -> list[Array]:
    return attention(outs, q, k, v, attn_mask, None, dropout, is_causal, scale)


@primitive("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_for_cpu_backward(
    outs: Specs,
    gradient: Array,
    q: Array,
    k: Array,
    v: Array,
    seen: Array,
    logarithms: Array,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Array | None,
    scale: Operand | None,
) -> list[Array]:
    return attention_backward(
        outs, gradient, seen, logarithms, q, k, v, attn_mask, None, dropout, is_causal, scale
    )
