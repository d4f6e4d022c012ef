"""A Llama or Qwen of Hugging Face's, as two methods that share weights and a KV cache.

`prefill` reads a prompt and `decode` one token. Each gives the next token's id.
"""

import math
from typing import Any

import lanewise
import torch
from chat import FAMILIES
from torch import Tensor, nn

PRECISIONS = ("f32", "f16", "int8", "int4")
# So many 4-bit weights share a scale, and so many lie in one word.
GROUP, PER_WORD = 32, 8
# Sampling leaves out the tokens that are less likely than this share of the likeliest (min-p).
MIN_P = 0.1


class Matrix(nn.Module):  # type: ignore[misc]  # The checker has no PyTorch.
    """Weights in some precision. Kernels widen them as they read them."""

    def __init__(self, weight: Tensor, precision: str) -> None:
        super().__init__()
        self.precision = precision
        self.operand_type = torch.float32 if precision == "f32" else torch.float16
        if precision == "int4":
            groups = weight.float().unflatten(1, (-1, GROUP))
            # The largest of a group becomes -8, which has no positive twin.
            scale = groups.gather(2, groups.abs().argmax(2, keepdim=True)) / -8
            nibbles = (groups / scale).nan_to_num().round().clamp(-8, 7).int() + 8
            words = nibbles.reshape(len(weight), -1, PER_WORD) << 4 * torch.arange(PER_WORD)
            self.values = nn.Buffer(words.sum(2).int())
            self.scale = nn.Buffer(scale.half())
        elif precision == "int8":
            scale = weight.float().abs().amax(1, keepdim=True) / 127
            self.values = nn.Buffer((weight / scale).nan_to_num().round().to(torch.int8))
            self.scale = nn.Buffer(scale)
        else:
            self.values = nn.Buffer(weight.to(self.operand_type))

    def rows(self, ids: Tensor) -> Tensor:
        rows = nn.functional.embedding(ids, self.values).float()
        return rows * nn.functional.embedding(ids, self.scale) if self.precision == "int8" else rows

    def forward(self, x: Tensor) -> Tensor:
        weight = self.values
        if self.precision == "int4":
            shifts = 4 * torch.arange(PER_WORD, dtype=torch.int32)
            nibbles = (weight[..., None] >> shifts) & 15
            weight = ((nibbles - 8).reshape(len(weight), -1, GROUP).half() * self.scale).flatten(1)
        # Operands of 16 bits suit tensor cores, and the sum stays in f32.
        product = x.to(self.operand_type).float() @ weight.to(self.operand_type).float().T
        return product * self.scale.T if self.precision == "int8" else product


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, theirs: Any, precision: str, context: int) -> None:
        super().__init__()
        attention, mlp = theirs.self_attn, theirs.mlp
        projections = attention.q_proj, attention.k_proj, attention.v_proj
        self.depth, self.scale = attention.head_dim, attention.scaling
        self.heads = [each.out_features // self.depth for each in projections]
        self.before, self.after = (
            theirs.input_layernorm.float(),
            theirs.post_attention_layernorm.float(),
        )
        self.q_norm = getattr(attention, "q_norm", nn.Identity()).float()
        self.k_norm = getattr(attention, "k_norm", nn.Identity()).float()
        self.qkv = Matrix(torch.cat([each.weight for each in projections]), precision)
        has_bias = attention.q_proj.bias is not None
        self.bias = (
            nn.Buffer(torch.cat([each.bias for each in projections]).float()) if has_bias else None
        )
        self.out, self.gate, self.up, self.down = (
            Matrix(each.weight, precision)
            for each in (attention.o_proj, mlp.gate_proj, mlp.up_proj, mlp.down_proj)
        )
        shape = self.heads[1], context, self.depth
        self.keys = nn.Buffer(torch.zeros(shape, dtype=self.qkv.operand_type))
        self.values = nn.Buffer(torch.zeros(shape, dtype=self.qkv.operand_type))

    def attend(self, x: Tensor, start: int, cos: Tensor, sin: Tensor) -> Tensor:
        def rotated(heads: Tensor) -> Tensor:
            halves = heads.unflatten(2, (2, -1))
            return (halves * cos + halves.flip(2) * sin).flatten(2)

        count, end = x.shape[0], start + x.shape[0]
        qkv = self.qkv(x) if self.bias is None else self.qkv(x) + self.bias
        q, k, v = qkv.unflatten(1, (-1, self.depth)).split(self.heads, 1)
        self.keys[:, start:end] = rotated(self.k_norm(k)).transpose(0, 1)
        self.values[:, start:end] = v.transpose(0, 1)

        # The queries that share a head of keys are the rows of one product.
        shared = self.heads[0] // self.heads[1]
        q = rotated(self.q_norm(q)).unflatten(1, (-1, shared)).transpose(0, 1).flatten(1, 2)
        scores = (
            q.to(self.keys.dtype).float() @ self.keys[:, :end].float().transpose(1, 2) * self.scale
        )
        if count > 1:
            last = start + torch.arange(count * shared) // shared
            scores = scores.masked_fill(torch.arange(end) > last[:, None], -math.inf)
        seen = (scores.softmax(2) @ self.values[:, :end].float()).to(self.values.dtype)
        return self.out(seen.unflatten(1, (count, shared)).transpose(0, 1).flatten(1))

    def forward(self, x: Tensor, start: int, cos: Tensor, sin: Tensor) -> Tensor:
        x = x + self.attend(self.before(x), start, cos, sin)
        y = self.after(x)
        return x + self.down(nn.functional.silu(self.gate(y)) * self.up(y))


def gumbel_noise(seed: Tensor, count: int) -> Tensor:
    """From a hash of the seed and of each position, so that it needs no state."""
    bits = torch.arange(count, dtype=torch.int32) + seed
    for factor in (0x2C1B3C6D, 0x297A2D39, 0x2C1B3C6D):
        bits = (bits ^ ((bits >> 16) & 0xFFFF)) * factor
    uniform = (((bits >> 9) & 0x7FFFFF).float() + 0.5) / 2**23
    return -(-uniform.log()).log()


class Llama(nn.Module):  # type: ignore[misc]
    def __init__(self, theirs: Any, precision: str, context: int) -> None:
        super().__init__()
        config, body = theirs.config, theirs.model
        biased = getattr(config, "attention_bias", False) or getattr(config, "mlp_bias", False)
        if config.model_type not in FAMILIES or biased or config.hidden_act != "silu":
            raise lanewise.Error(f"this example runs only plain {', '.join(FAMILIES)} models")
        self.context = context
        # Small models suffer most from a coarse vocabulary.
        for_words = "int8" if precision == "int4" else precision
        self.embedding = Matrix(body.embed_tokens.weight, for_words)
        tied = theirs.lm_head.weight is body.embed_tokens.weight
        self.head = self.embedding if tied else Matrix(theirs.lm_head.weight, for_words)
        self.layers = nn.ModuleList(Layer(each, precision, context) for each in body.layers)
        self.norm = body.norm.float()
        cos, sin = body.rotary_emb(torch.zeros(1), torch.arange(context)[None])
        self.cos = nn.Buffer(cos.reshape(context, 1, 2, -1))
        self.sin = nn.Buffer(sin.reshape(context, 1, 2, -1) * torch.tensor([[-1], [1]]))

    def prefill(self, tokens: Tensor, start: int, temperature: Tensor, seed: Tensor) -> Tensor:
        """`start` tokens are in the cache already. A temperature of 0 takes the likeliest token."""
        x, end = self.embedding.rows(tokens), start + tokens.shape[0]
        torch._check(end <= self.context)
        for layer in self.layers:
            x = layer(x, start, self.cos[start:end], self.sin[start:end])
        logits = self.head(self.norm(x[-1:]))
        unlikely = logits < logits.amax(1, keepdim=True) + temperature * math.log(MIN_P)
        noisy = logits + temperature * gumbel_noise(seed, logits.shape[1])
        return noisy.masked_fill(unlikely, -math.inf).argmax(1).int()

    decode = prefill


def compile(theirs: Any, precision: str, context: int, **options: Any) -> lanewise.Program:
    with torch.no_grad():
        model = Llama(theirs, precision, context).eval()
    free = torch.export.Dim.DYNAMIC
    rest = 2, torch.tensor(1.0), torch.tensor(0, dtype=torch.int32)
    program: lanewise.Program = lanewise.torch.compile(
        model,
        methods={
            "prefill": (torch.zeros(3, dtype=torch.int32), *rest),
            "decode": (torch.zeros(1, dtype=torch.int32), *rest),
        },
        dynamic_shapes={
            "prefill": ({0: free}, free, None, None),
            "decode": (None, free, None, None),
        },
        **options,
    )
    return program
