"""An answer of any size in 8 KB: a count sketch, which keeps the norm of a difference."""

from dataclasses import dataclass

import numpy as np

from exported.draws import Array, random_words

# The estimate of a norm is then within a few percent. A prime never lines up with a tile.
BUCKETS = 1021
# Past every input's seed.
SIGNS_SEED = 1 << 20


def bucket_sums(array: Array) -> Array:
    """Adds each element to one bucket, with a random sign so that no errors cancel."""
    rows = -(-array.size // BUCKETS)
    signed = np.zeros(rows * BUCKETS, "f4" if array.dtype.kind == "f" else "f8")
    signed[: array.size] = array.reshape(-1)
    bits = np.unpackbits(random_words(SIGNS_SEED, -(-signed.size // 16)).view("u1"))
    with np.errstate(invalid="ignore"):
        signed *= 1 - 2 * bits[: signed.size].view("i1")
        return np.asarray(signed.reshape(rows, BUCKETS).sum(0, dtype="f8"))


@dataclass(frozen=True)
class Sketch:
    shape: tuple[int, ...]
    nbytes: int
    """On the device."""
    sums: Array
    tolerance: float

    def error(self, result: Array) -> float:
        """The norm of the difference, as a share of the answer's."""
        return float(np.linalg.norm(bucket_sums(result) - self.sums) / np.linalg.norm(self.sums))
