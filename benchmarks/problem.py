"""What every contender gets: a program, its inputs and the answer."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from exported.draws import Array
from exported.sketch import Sketch
from processes import Failure

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lanewise"
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Problem:
    source: str
    inputs: list[Array]
    answer: Array | Sketch
    size: str
    multiply_adds: int = 0
    """Zero where memory is the limit, rather than arithmetic."""
    input_bytes: int = 0
    """On the device, where the arrays' own size does not tell."""

    @property
    def bytes_moved(self) -> int:
        return (self.input_bytes or sum(x.nbytes for x in self.inputs)) + self.answer.nbytes

    def input_files(self, folder: Path) -> list[Path]:
        """Writes them once for all contenders, in a folder that serves no other problem."""
        files = [folder / f"input{number}.npy" for number in range(len(self.inputs))]
        for file, array in zip(files, self.inputs, strict=True):
            if not file.exists():
                np.save(file, array)
        return files


def check(result: Array, answer: Array | Sketch) -> None:
    if result.shape != answer.shape:
        raise Failure(f"wrong shape {result.shape}")
    if isinstance(answer, Sketch):
        error, tolerance, scale = answer.error(result), answer.tolerance, "its norm"
    else:
        error, scale = np.abs(result - answer).max() / np.abs(answer).max(), "the largest value"
        tolerance = TOLERANCE if answer.dtype.kind == "f" else 0
    if not error <= tolerance:
        raise Failure(f"wrong answer, by {error:.1g} of {scale}")
