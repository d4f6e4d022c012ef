"""The models' weights, in the order in which functions.py and networks.py read them.

They are random, and scaled so that each layer keeps the size of its input and nothing leaves f16.
"""

import itertools
from collections.abc import Iterator

from exported.draws import Draw

HEAD_DEPTH = 64
BERT_VOCABULARY, BERT_POSITIONS = 30522, 512
# The width, that of the gated layer, and the heads of keys.
SMOLLM2_135M, LLAMA_1B = (576, 1536, 3), (2048, 8192, 8)
# Each stage's channels and blocks.
CONVNEXT_TINY = (96, 3), (192, 3), (384, 9), (768, 3)
DIFFUSION_CONTEXT, CNN_CHANNELS = 768, (3, 64, 128, 256)
# For one picture of 224 x 224.
RESNET50_MULTIPLY_ADDS = 4_090_000_000
CONVNEXT_MULTIPLY_ADDS, EFFICIENTNET_MULTIPLY_ADDS = 4_460_000_000, 390_000_000
SMALL = 0.1


def _matrix(element: str, outs: int, ins: int) -> Draw:
    return Draw(element, (outs, ins), deviation=ins**-0.5)


def _near(element: str, value: float, length: int) -> Draw:
    return Draw(element, (length,), value, SMALL * (value or 1))


def linear(element: str, outs: int, ins: int) -> list[Draw]:
    return [_matrix(element, outs, ins), _near(element, 0, outs)]


def resnet50_blocks() -> Iterator[tuple[int, int, int]]:
    """Each bottleneck's input channels, inner channels and stride."""
    channels = 64
    for inner, blocks, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block in range(blocks):
            yield channels, inner, 1 if block else stride
            channels = 4 * inner


def resnet50(element: str) -> list[Draw]:
    def layer(outs: int, ins: int, window: int, gain: float = 1) -> list[Draw]:
        """Filters, then batch norm's scale, shift, mean and variance."""
        filters = Draw(element, (outs, ins, window, window), deviation=(2 / ins) ** 0.5 / window)
        return [filters, *(_near(element, value, outs) for value in (gain, 0, 0, 1))]

    draws = layer(64, 3, 7)
    for ins, inner, _ in resnet50_blocks():
        draws += layer(inner, ins, 1) + layer(inner, inner, 3) + layer(4 * inner, inner, 1, 0.25)
        if ins != 4 * inner:
            draws += layer(4 * inner, ins, 1)
    return draws + linear(element, 1000, 2048)


def bert(element: str, layers: int, width: int) -> list[Draw]:
    scale = norm(element, width)
    tables = [Draw(element, (rows, width)) for rows in (BERT_VOCABULARY, BERT_POSITIONS, 2)]
    attention = linear(element, width, width) * 4
    perceptron = linear(element, 4 * width, width) + linear(element, width, 4 * width)
    return tables + scale + (attention + scale + perceptron + scale) * layers


def llama(
    element: str, layers: int, vocabulary: int, cached: int, sizes: tuple[int, int, int]
) -> list[Draw]:
    width, inner, key_heads = sizes
    key_width = key_heads * HEAD_DEPTH
    cosines = sines = Draw(element, (HEAD_DEPTH,), deviation=0.5**0.5)
    scale, cache = _near(element, 1, width), Draw(element, (1, key_heads, cached, HEAD_DEPTH))
    q, k, v, out = (_matrix(element, outs, width) for outs in (width, key_width, key_width, width))
    up, down = _matrix(element, inner, width), _matrix(element, width, inner)
    layer = [scale, q, k, v, cache, cache, out, scale, up, up, down]
    return [cosines, sines, _matrix(element, vocabulary, width), *layer * layers, scale]


def norm(element: str, width: int) -> list[Draw]:
    return [_near(element, 1, width), _near(element, 0, width)]


def convolution(element: str, outs: int, ins: int, window: int) -> list[Draw]:
    filters = Draw(element, (outs, ins, window, window), deviation=ins**-0.5 / window)
    return [filters, _near(element, 0, outs)]


def convnext(element: str) -> list[Draw]:
    before = CONVNEXT_TINY[0][0]
    draws = convolution(element, before, 3, 4) + norm(element, before)
    for width, blocks in CONVNEXT_TINY:
        if width != before:
            draws += norm(element, before) + convolution(element, width, before, 2)
        mixer = linear(element, 4 * width, width) + linear(element, width, 4 * width)
        block = convolution(element, width, 1, 7) + norm(element, width) + mixer
        draws += [*block, _near(element, 0.5, width)] * blocks
        before = width
    return draws + norm(element, before) + linear(element, 1000, before)


def efficientnet_blocks() -> Iterator[tuple[int, int, int, int, int]]:
    """Of B0: each one's input, inner and output channels, window and stride."""
    channels = 32
    for growth, outs, blocks, window, stride in [
        (1, 16, 1, 3, 1),
        (6, 24, 2, 3, 2),
        (6, 40, 2, 5, 2),
        (6, 80, 3, 3, 2),
        (6, 112, 3, 5, 1),
        (6, 192, 4, 5, 2),
        (6, 320, 1, 3, 1),
    ]:
        for block in range(blocks):
            yield channels, growth * channels, outs, window, 1 if block else stride
            channels = outs


def efficientnet(element: str) -> list[Draw]:
    def layer(outs: int, ins: int, window: int) -> list[Draw]:
        filters = convolution(element, outs, ins, window)[0]
        return [filters, *(_near(element, value, outs) for value in (1.5, 0, 0, 1))]

    draws = layer(32, 3, 3)
    for ins, inner, outs, window, _ in efficientnet_blocks():
        draws += layer(inner, ins, 1) * (inner != ins) + layer(inner, 1, window)
        draws += convolution(element, ins // 4, inner, 1) + convolution(element, inner, ins // 4, 1)
        draws += layer(outs, inner, 1)
    return draws + layer(1280, 320, 1) + linear(element, 1000, 1280)


def gpt2(element: str, layers: int, width: int, vocabulary: int) -> list[Draw]:
    attention = linear(element, 3 * width, width) + linear(element, width, width)
    perceptron = linear(element, 4 * width, width) + linear(element, width, 4 * width)
    scale = norm(element, width)
    body = (scale + attention + scale + perceptron) * layers
    return [Draw(element, (vocabulary, width)), *body, *scale, _matrix(element, vocabulary, width)]


def diffusion_block(element: str, width: int) -> list[Draw]:
    scale = norm(element, width)
    draws = (scale + convolution(element, width, width, 3)) * 2
    for seen in (width, DIFFUSION_CONTEXT):
        draws += scale
        for ins in (width, seen, seen, width):
            draws += linear(element, width, ins)
    return draws + scale + linear(element, 8 * width, width) + linear(element, width, 4 * width)


def upscaler(element: str, width: int) -> list[Draw]:
    half = width // 2
    transposed = Draw(element, (width, half, 4, 4), deviation=width**-0.5 / 2)
    first = norm(element, width) + convolution(element, width, width, 3)
    return [*first, transposed, _near(element, 0, half), *convolution(element, 3, half, 3)]


def cnn(element: str, side: int) -> list[Draw]:
    draws = []
    for ins, outs in itertools.pairwise(CNN_CHANNELS):
        draws += convolution(element, outs, ins, 3) + convolution(element, outs, outs, 3)
    return draws + linear(element, 10, CNN_CHANNELS[-1] * (side // 8) ** 2)
