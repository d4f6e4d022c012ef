"""Wraps a hand-written kernel in a compiled folder, for the runtime that times Lanewise's."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from problem import CACHE, Problem
from processes import output

SOURCES = Path(__file__).resolve().with_name("kernels")
# Debian's is too old for cooperative matrices.
_NEWER = CACHE / "vulkan" / "bin" / "glslangValidator"
GLSLANG = _NEWER if _NEWER.exists() else Path(_NEWER.name)


@dataclass(frozen=True)
class Kernel:
    """It binds a problem's inputs and then its result, all of one element type."""

    source: str
    defines: dict[str, int]
    threads: int
    workgroups: tuple[int, int]
    subgroup_size: int = 0
    workgroup_bytes: int = 0
    features: Sequence[str] = ()
    matrices: Sequence[dict[str, Any]] = ()

    def compile(self, file: Path) -> None:
        defines = self.defines | {"THREADS": self.threads, "LANES": self.subgroup_size}
        version = "vulkan1.3" if "cooperative_matrix2" in self.features else "vulkan1.1"
        flags = ["--quiet", "--target-env", version, *(f"-D{n}={v}" for n, v in defines.items())]
        output([GLSLANG, *flags, SOURCES / f"{self.source}.comp", "-o", file])

    def folder(self, problem: Problem, parent: Path) -> Path:
        """A new one, as docs/manifest.md describes it."""
        folder = Path(tempfile.mkdtemp(dir=parent))
        self.compile(folder / "kernel.spv")
        element, result = f"f{8 * problem.inputs[0].itemsize}", len(problem.inputs)
        arrays = [
            {"kind": "tensor", "element": element, "shape": shape, "buffer": buffer}
            for buffer, shape in enumerate(
                [*(x.shape for x in problem.inputs), problem.answer.shape]
            )
        ]
        kernel = {
            "name": self.source,
            "file": "kernel.spv",
            "bindings": ["read"] * result + ["read_write"],
            "workgroup_size": [self.threads, 1, 1],
            "subgroup_size": self.subgroup_size,
            "workgroup_bytes": self.workgroup_bytes,
            "push_constant_words": 0,
        }
        dispatch = {
            "step": "dispatch",
            "kernel": 0,
            "buffers": list(range(result + 1)),
            "workgroups": [*self.workgroups, 1],
            "push_constants": [],
        }
        manifest = {
            "format": 1,
            "entry": self.source,
            "target": "native",
            "features": self.features,
            "matrices": self.matrices,
            "safe_under_loop_limit": True,
            "arguments": arrays[:result],
            "results": arrays[result:],
            "buffers": [{"kind": "argument"}] * result + [{"kind": "temporary"}],
            "kernels": [kernel],
            "plan": [
                {"step": "allocate", "buffer": result, "bytes": problem.answer.nbytes},
                dispatch,
            ],
        }
        (folder / "manifest.json").write_text(json.dumps(manifest))
        return folder
