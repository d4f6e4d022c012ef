"""Random inputs that are the same on every machine, and in every version of numpy."""

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# numpy has no bf16, so `lanewise` takes it as f32.
STORED_AS = {"f16": "f2", "bf16": "f4", "f32": "f4", "i8": "i1", "i64": "i8"}
ELEMENT_BYTES = {"f16": 2, "bf16": 2, "f32": 4, "i8": 1, "i64": 8}
LEVELS = 1 << 16


def random_words(seed: int, count: int) -> Array:
    """Of 16 bits. numpy keeps a generator's raw stream stable, but not its distributions."""
    words = np.random.PCG64(seed).random_raw(-(-count // 4))
    return np.asarray(words, "<u8").view("<u2")[:count]


@functools.cache
def _normal_quantiles() -> Array:
    normal = statistics.NormalDist()
    return np.array([normal.inv_cdf((level + 0.5) / LEVELS) for level in range(LEVELS)], "f4")


@dataclass(frozen=True)
class Draw:
    """An array of normally distributed floats, or of integers spread evenly over `integers`."""

    element: str
    shape: tuple[int, ...]
    mean: float = 0
    deviation: float = 1
    integers: range = range(-128, 128)

    @property
    def device_bytes(self) -> int:
        return math.prod(self.shape) * ELEMENT_BYTES[self.element]

    def _levels(self) -> Array:
        if self.element.startswith("i"):
            return self.integers.start + np.arange(LEVELS) * len(self.integers) // LEVELS
        levels = _normal_quantiles() * np.float32(self.deviation) + np.float32(self.mean)
        if self.element == "bf16":
            return np.asarray(levels.view("u4") & np.uint32(0xFFFF0000)).view("f4")
        return np.asarray(levels)

    def array(self, seed: int) -> Array:
        levels = self._levels().astype(STORED_AS[self.element])
        words = random_words(seed, math.prod(self.shape))
        values = levels[words]
        if self.element == "f32":
            # A long row holds each level several times, and its largest value should be unique.
            values += (levels - np.float32(self.mean))[words[::-1]] / np.float32(1024)
        return np.asarray(values).reshape(self.shape)


def arrays(draws: Sequence[Draw]) -> list[Array]:
    return [draw.array(seed) for seed, draw in enumerate(draws)]
