"""Keeps the exports in the cache. As a script, it exports all and prints their folder."""

import hashlib
import subprocess
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from problem import CACHE, Problem
from processes import Failure

from exported import draws
from exported.cases import CASES
from exported.sketch import Sketch

HERE = Path(__file__).resolve().parent
EXPORTER = HERE.parent / "export_models"
# A change in one of these outdates every export.
_SOURCES = ["cases", "draws", "export", "functions", "networks", "sketch", "weights"]
_DIGEST = hashlib.sha256(b"".join((HERE / f"{name}.py").read_bytes() for name in _SOURCES))
FOLDER = CACHE / "exports" / _DIGEST.hexdigest()[:12]


def export_missing(names: Iterable[str]) -> None:
    missing = [name for name in names if not (FOLDER / f"{name}.mlir").exists()]
    if missing and not EXPORTER.exists():
        raise Failure(f"{FOLDER} has no {missing[0]}.mlir; only a checkout can export it")
    if missing:
        FOLDER.mkdir(parents=True, exist_ok=True)
        subprocess.run([EXPORTER, "exported.export", FOLDER, *missing], check=True)


def source(name: str) -> str:
    export_missing([name])
    return (FOLDER / f"{name}.mlir").read_text()


def problem(name: str) -> Problem:
    program, case = source(name), CASES[name]
    with np.load(FOLDER / f"{name}.npz") as saved:
        shape, tolerance = tuple(map(int, saved["shape"])), float(saved["tolerance"])
        answer = Sketch(shape, int(saved["nbytes"]), saved["sums"], tolerance)
    return Problem(
        program,
        draws.arrays(case.inputs),
        answer,
        "x".join(map(str, case.size)),
        case.multiply_adds,
        input_bytes=sum(draw.device_bytes for draw in case.inputs),
    )


if __name__ == "__main__":
    export_missing(CASES)
    print(FOLDER)
