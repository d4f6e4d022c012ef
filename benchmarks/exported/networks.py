"""Vision, diffusion and training workloads. Each takes its inputs, and then all its weights."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from exported.weights import CNN_CHANNELS, CONVNEXT_TINY, HEAD_DEPTH, efficientnet_blocks

GROUPS, DIFFUSION_HEADS = 32, 8


class Layers:
    """Each call takes the next weights."""

    def __init__(self, weights: tuple[Tensor, ...]) -> None:
        self._rest = iter(weights)

    def take(self, count: int = 2) -> list[Tensor]:
        return [next(self._rest) for _ in range(count)]

    def linear(self, x: Tensor) -> Tensor:
        return functional.linear(x, *self.take())

    def norm(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self.take())

    def group_norm(self, x: Tensor) -> Tensor:
        return functional.group_norm(x, GROUPS, *self.take())

    def convolution(self, x: Tensor, stride: int = 1, has_bias: bool = True) -> Tensor:
        filters, *bias = self.take(1 + has_bias)
        padding, groups = (filters.shape[-1] - stride + 1) // 2, x.shape[1] // filters.shape[1]
        return functional.conv2d(x, filters, *bias, stride=stride, padding=padding, groups=groups)

    def normed_convolution(self, x: Tensor, stride: int = 1) -> Tensor:
        y = self.convolution(x, stride, has_bias=False)
        scale, shift, mean, variance = self.take(4)
        return functional.batch_norm(y, mean, variance, scale, shift)


def convnext(x: Tensor, *weights: Tensor) -> Tensor:
    layers = Layers(weights)

    def channel_norm(x: Tensor) -> Tensor:
        return layers.norm(x.movedim(1, -1)).movedim(-1, 1)

    x = channel_norm(layers.convolution(x, 4))
    for width, blocks in CONVNEXT_TINY:
        if width != x.shape[1]:
            x = layers.convolution(channel_norm(x), 2)
        for _ in range(blocks):
            y = layers.norm(layers.convolution(x).movedim(1, -1))
            y = layers.linear(functional.gelu(layers.linear(y)))
            x = x + (y * layers.take(1)[0]).movedim(-1, 1)
    return layers.linear(layers.norm(x.mean((2, 3))))


def efficientnet(x: Tensor, *weights: Tensor) -> Tensor:
    layers, silu = Layers(weights), functional.silu
    x = silu(layers.normed_convolution(x, 2))
    for ins, inner, _, _, stride in efficientnet_blocks():
        y = x if inner == ins else silu(layers.normed_convolution(x))
        y = silu(layers.normed_convolution(y, stride))
        gate = layers.convolution(silu(layers.convolution(y.mean((2, 3), keepdim=True))))
        y = layers.normed_convolution(y * gate.sigmoid())
        x = x + y if x.shape == y.shape else y
    return layers.linear(silu(layers.normed_convolution(x)).mean((2, 3)))


def _attend(q: Tensor, k: Tensor, v: Tensor, heads: int, is_causal: bool = False) -> Tensor:
    split = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    seen = functional.scaled_dot_product_attention(*split, is_causal=is_causal)
    return seen.transpose(1, 2).reshape(q.shape)


def gpt2(ids: Tensor, words: Tensor, *weights: Tensor) -> Tensor:
    layers, x = Layers(weights), functional.embedding(ids, words)
    weights_a_block = 12
    for _ in range(len(weights) // weights_a_block):
        q, k, v = layers.linear(layers.norm(x)).chunk(3, -1)
        x = x + layers.linear(_attend(q, k, v, x.shape[-1] // HEAD_DEPTH, is_causal=True))
        inner = layers.linear(layers.norm(x))
        x = x + layers.linear(functional.gelu(inner, approximate="tanh"))
    return functional.linear(layers.norm(x), weights[-1])


def diffusion_block(picture: Tensor, text: Tensor, *weights: Tensor) -> Tensor:
    """A residual block, attention to itself and to the text, and a gated layer."""
    layers, y = Layers(weights), picture
    for _ in range(2):
        y = layers.convolution(functional.silu(layers.group_norm(y)))
    x = (picture + y).flatten(2).transpose(1, 2)
    for is_cross in (False, True):
        y = layers.norm(x)
        q, k, v = map(layers.linear, [y, *[text if is_cross else y] * 2])
        x = x + layers.linear(_attend(q, k, v, DIFFUSION_HEADS))
    values, gates = layers.linear(layers.norm(x)).chunk(2, -1)
    x = x + layers.linear(values * functional.gelu(gates))
    return x.transpose(1, 2).reshape(picture.shape)


def upscaler(x: Tensor, *weights: Tensor) -> Tensor:
    layers, silu = Layers(weights), functional.silu
    x = functional.interpolate(silu(layers.group_norm(x)), scale_factor=2)
    x = silu(layers.convolution(x))
    return layers.convolution(silu(functional.conv_transpose2d(x, *layers.take(), 2, 1)))


def cnn(x: Tensor, *weights: Tensor) -> Tensor:
    layers = Layers(weights)
    for _ in CNN_CHANNELS[1:]:
        x = layers.convolution(layers.convolution(x).relu(), 2).relu()
    return layers.linear(x.flatten(1))


def training(model: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The gradients of all weights under cross entropy, as one row."""

    def step(x: Tensor, labels: Tensor, *weights: Tensor) -> Tensor:
        def loss(*own: Tensor) -> Tensor:
            logits = model(x, *own).float()
            return functional.cross_entropy(logits.view(labels.numel(), -1), labels.view(-1))

        gradients = torch.func.grad(loss, tuple(range(len(weights))))(*weights)
        return torch.cat([each.reshape(-1) for each in gradients])

    return step


NETWORKS: dict[str, Callable[..., Tensor]] = {
    "convnext": convnext,
    "efficientnet": efficientnet,
    "gpt2": gpt2,
    "diffusion_block": diffusion_block,
    "upscaler": upscaler,
    "train_gpt2": training(gpt2),
    "train_cnn": training(cnn),
}
