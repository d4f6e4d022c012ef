"""The device at its best, in arithmetic and in bandwidth."""

import tempfile
from pathlib import Path

import numpy as np
from contenders import Contender, Lanewise
from exported.draws import Array
from glsl import Kernel
from problem import Problem

THREADS = 256
CHAINS, STEPS = 3, 4096
# Any device binds a buffer of so many.
MOST_FLOATS = 1 << 24


def copy_kernel(floats: int, words: int) -> Kernel:
    return Kernel("copy", {"WORDS": words}, THREADS, (floats // (4 * words * THREADS), 1))


def _enter(lanewise: Lanewise, kernel: Kernel, x: Array, answer: Array, parent: Path) -> Contender:
    problem = Problem("", [x], answer, "")
    folder = kernel.folder(problem, Path(tempfile.mkdtemp(dir=parent)))
    return Contender(lanewise.load(problem, folder), variant=kernel.source)


def limit(lanewise: Lanewise, problem: Problem, folder: Path, gpu: bool) -> tuple[Contender, float]:
    """The kernel that bounds a problem, and how many of its runs make the problem's work."""
    if not problem.multiply_adds:
        # As many bytes as the problem moves, so that caches help both alike.
        floats, words = min(problem.bytes_moved // 8, MOST_FLOATS), 4
        x = np.arange(floats - floats % (4 * words * THREADS), dtype=np.float32)
        copy = _enter(lanewise, copy_kernel(x.size, words), x, x, folder)
        return copy, problem.bytes_moved / (2 * x.nbytes)
    kernel = Kernel("multiply_add", {}, THREADS, (4096 if gpu else 32, 1))
    x = np.ones(kernel.workgroups[0] * THREADS * 4, np.float32)
    arithmetic = _enter(lanewise, kernel, x, x * (CHAINS * STEPS + 6), folder)
    return arithmetic, problem.multiply_adds / (x.size * CHAINS * STEPS)
