"""Integers and floats as raw bits: exact rounding, edge values and seeded samples."""

from __future__ import annotations

import functools
import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

INTEGERS = ["i1", "i4", "i8", "i16", "i27", "i32", "i45", "i64", "index"]
COUNT = 1536
"""Values for each operand: a multiple of every vector width times a workgroup's threads."""


@functools.cache
def width_of(name: str) -> int:
    return 64 if name == "index" else int(name.lstrip("bfi"))


def signed(bits: int, width: int) -> int:
    return bits - (bits >> width - 1 << width)


@dataclass(frozen=True)
class Float:
    name: str
    fraction: int

    @functools.cached_property
    def width(self) -> int:
        return width_of(self.name)

    @functools.cached_property
    def bias(self) -> int:
        return 2 ** (self.width - self.fraction - 2) - 1

    @functools.cached_property
    def infinity(self) -> int:
        return 2 ** (self.width - 1) - 2**self.fraction

    @functools.cached_property
    def least_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    def decode(self, bits: Sequence[int]) -> np.ndarray:
        raw = np.array(bits, np.uint64)
        if self.name == "bf16":
            return F32.decode(raw << np.uint64(16))
        with np.errstate(invalid="ignore"):
            return raw.astype(f"u{self.width // 8}").view(f"f{self.width // 8}").astype(float)

    def encode(self, value: float, mode: str = "to_nearest_even") -> int:
        """The bits of an integer or a float, rounded once in exact arithmetic."""
        if value != value:
            return self.infinity | 2 ** (self.fraction - 1)
        negative = value < 0 or (value == 0 and math.copysign(1, value) < 0)
        sign = int(negative) << self.width - 1
        if abs(value) == math.inf:
            return sign | self.infinity
        numerator, denominator = abs(value).as_integer_ratio()
        exponent = numerator.bit_length() - denominator.bit_length() if numerator else -self.bias
        exponent = max(exponent, 1 - self.bias)
        shift = exponent - self.fraction
        unit = denominator << max(shift, 0)
        whole, rest = divmod(numerator << max(-shift, 0), unit)
        inward = mode in ("toward_zero", "upward" if negative else "downward")
        if mode == "to_nearest_even":
            whole += 2 * rest + whole % 2 > unit
        elif mode == "to_nearest_away":
            whole += 2 * rest >= unit
        else:
            whole += rest > 0 and not inward
        bits = ((exponent + self.bias - 1) << self.fraction) + whole
        return sign | min(bits, self.infinity - inward)

    def encode_all(self, values: Sequence[float]) -> list[int]:
        return [self.encode(float(value)) for value in values]

    def flushable(self, values: np.ndarray) -> np.ndarray:
        """Where a device may see zero instead. Denormals of f16 are normal in f32."""
        return (values != 0) & (abs(values) < self.least_normal) & (self.name != "f16")

    def edges(self) -> list[int]:
        plain = self.encode_all([0, 0.5, 1, 1.5, 2, 2.5, 3, math.inf, self.least_normal])
        positive = [*plain, self.infinity - 1, self.encode(1) - 1, self.encode(1) + 1]
        negative = [bits | 1 << self.width - 1 for bits in positive]
        return [*positive, *negative, self.encode(math.nan)]

    def draw(self, rng: random.Random) -> int:
        """Half from all bit patterns, half of moderate size."""
        if rng.random() < 0.5:
            return rng.getrandbits(self.width)
        return self.encode(rng.uniform(-1, 1) * 2 ** rng.randint(-2, 7))


F16, BF16, F32, F64 = Float("f16", 10), Float("bf16", 7), Float("f32", 23), Float("f64", 52)
FLOATS = {kind.name: kind for kind in (F16, BF16, F32, F64)}


@functools.cache
def samples(*types: str, seed: int = 0) -> list[tuple[str, list[int]]]:
    """An operand of each type: combinations of edge values, then random ones."""
    rng = random.Random(seed)

    def edges(name: str) -> list[int]:
        if name in FLOATS:
            return FLOATS[name].edges()
        width = width_of(name)
        near = [0, 3, width, 2**31, 2**32, 2 ** (width - 1)]
        return sorted({(centre + step) % 2**width for centre in near for step in (-1, 0, 1)})

    def draw(name: str) -> int:
        if name in FLOATS:
            return FLOATS[name].draw(rng)
        width = width_of(name)
        return rng.choice((1, -1)) * rng.getrandbits(rng.randint(1, width)) % 2**width

    rows = list(itertools.product(*map(edges, types)))
    rows = rng.sample(rows, min(len(rows), COUNT // 2))
    rows += [tuple(map(draw, types)) for _ in range(COUNT - len(rows))]
    return [(name, [row[i] for row in rows]) for i, name in enumerate(types)]
