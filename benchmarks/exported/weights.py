"""The models' weights, in the order in which functions.py reads them.

They are random, and scaled so that each layer keeps the size of its input and nothing leaves f16.
"""

from collections.abc import Iterator

from exported.draws import Draw

HEAD_DEPTH = 64
BERT_VOCABULARY, BERT_POSITIONS = 30522, 512
# SmolLM2-135M's.
LLAMA_WIDTH, LLAMA_INNER, LLAMA_KEY_HEADS = 576, 1536, 3
# For one picture of 224 x 224.
RESNET50_MULTIPLY_ADDS = 4_090_000_000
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
    norm = [_near(element, 1, width), _near(element, 0, width)]
    tables = [Draw(element, (rows, width)) for rows in (BERT_VOCABULARY, BERT_POSITIONS, 2)]
    attention = linear(element, width, width) * 4
    perceptron = linear(element, 4 * width, width) + linear(element, width, 4 * width)
    return tables + norm + (attention + norm + perceptron + norm) * layers


def llama(element: str, layers: int, vocabulary: int, cached: int) -> list[Draw]:
    width, inner, key_width = LLAMA_WIDTH, LLAMA_INNER, LLAMA_KEY_HEADS * HEAD_DEPTH
    cosines = sines = Draw(element, (HEAD_DEPTH,), deviation=0.5**0.5)
    norm, cache = _near(element, 1, width), Draw(element, (1, LLAMA_KEY_HEADS, cached, HEAD_DEPTH))
    q, k, v, out = (_matrix(element, outs, width) for outs in (width, key_width, key_width, width))
    up, down = _matrix(element, inner, width), _matrix(element, width, inner)
    layer = [norm, q, k, v, cache, cache, out, norm, up, up, down]
    return [cosines, sines, _matrix(element, vocabulary, width), *layer * layers, norm]
