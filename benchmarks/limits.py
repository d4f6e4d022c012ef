"""The device at its best: the GLSL in kernels/, timed by the runtime that times Lanewise."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from contenders import Contender, Lanewise
from exported.draws import Array
from problem import Problem

KERNELS = Path(__file__).resolve().parents[1] / "build" / "benchmarks"
FLOATS_A_WORKGROUP = {"copy": 256 * 16, "multiply_add": 256 * 4}
CHAINS, STEPS = 3, 4096
# Any device binds a buffer of so many.
MOST_FLOATS = 1 << 24


def _enter(lanewise: Lanewise, name: str, x: Array, answer: Array, parent: Path) -> Contender:
    """Wraps a kernel from one array to another in a compiled folder (docs/manifest.md)."""
    folder = Path(tempfile.mkdtemp(dir=parent)) / name
    folder.mkdir()
    shutil.copy(KERNELS / f"{name}.spv", folder)
    array = {"kind": "tensor", "element": "f32", "shape": [x.size]}
    kernel = {"name": name, "file": f"{name}.spv", "bindings": ["read", "read_write"]}
    needs = {"subgroup_size": 0, "workgroup_bytes": 0, "push_constant_words": 0}
    grid = {"workgroups": [x.size // FLOATS_A_WORKGROUP[name], 1, 1], "push_constants": []}
    manifest = {
        "format": 1,
        "entry": name,
        "target": "native",
        "features": [],
        "matrices": [],
        "safe_under_loop_limit": True,
        "arguments": [array | {"buffer": 0}],
        "results": [array | {"buffer": 1}],
        "buffers": [{"kind": "argument"}, {"kind": "temporary"}],
        "kernels": [{**kernel, **needs, "workgroup_size": [256, 1, 1]}],
        "plan": [
            {"step": "allocate", "buffer": 1, "bytes": x.nbytes},
            {"step": "dispatch", "kernel": 0, "buffers": [0, 1], **grid},
        ],
    }
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return Contender(lanewise.load(Problem("", [x], answer, ""), folder), variant=name)


def limit(lanewise: Lanewise, problem: Problem, folder: Path, gpu: bool) -> tuple[Contender, float]:
    """The kernel that bounds a problem, and how many of its runs make the problem's work."""
    if not problem.multiply_adds:
        # As many bytes as the problem moves, so that caches help both alike.
        floats = min(problem.bytes_moved // 8, MOST_FLOATS)
        x = np.arange(floats - floats % FLOATS_A_WORKGROUP["copy"], dtype=np.float32)
        return _enter(lanewise, "copy", x, x, folder), problem.bytes_moved / (2 * x.nbytes)
    x = np.ones((4096 if gpu else 32) * FLOATS_A_WORKGROUP["multiply_add"], np.float32)
    kernel = _enter(lanewise, "multiply_add", x, x * (CHAINS * STEPS + 6), folder)
    return kernel, problem.multiply_adds / (x.size * CHAINS * STEPS)
