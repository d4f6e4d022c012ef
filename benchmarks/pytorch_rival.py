"""PyTorch as a contender, in one process for all workloads, since it takes seconds to start."""

import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from problem import CACHE, Problem, check
from processes import Failure

START_SECONDS = 180
# cuDNN tries many kernels for each convolution of a model.
REQUEST_SECONDS = 60
COMPILE_SECONDS = 300


def find_python() -> str:
    """The user's PyTorch comes first, since the one that exports may have only the CPU."""
    has_torch = "import importlib.util as u, sys; sys.exit(not u.find_spec('torch'))"
    names = [os.environ.get("PYTHON", sys.executable), "python3", CACHE / "pytorch/bin/python"]
    for python in filter(None, map(shutil.which, map(str, names))):
        if subprocess.run([python, "-c", has_torch]).returncode == 0:
            return os.path.abspath(python)
    raise Failure("PyTorch is not installed")


class PyTorch:
    def __init__(self, python: str, device: str | None) -> None:
        self._command = [python, "-B", "-m", "exported.peer", *filter(None, [device])]
        greeting = self._start()
        self.kind: str = greeting["kind"]
        """`cuda` stands for ROCm too."""
        self.description: str = greeting["description"]

    def _start(self) -> dict[str, Any]:
        self._log = tempfile.TemporaryFile("w+", errors="replace")
        self._process = subprocess.Popen(
            self._command,
            cwd=Path(__file__).parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
        )
        return self._reply(START_SECONDS)

    def _reply(self, seconds: int) -> dict[str, Any]:
        assert self._process.stdout
        in_time = select.select([self._process.stdout], [], [], seconds)[0]
        if in_time and (line := self._process.stdout.readline()):
            return dict(json.loads(line))
        self.stop()
        self._log.seek(0)
        errors = [line.strip() for line in self._log if "Error:" in line]
        cause = errors[-1][:200] if errors else f"status {self._process.returncode}"
        raise Failure(f"PyTorch: {cause}" if in_time else f"PyTorch took over {seconds} s")

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _measure(
        self, case: str, problem: Problem, folder: Path, graph: bool, compiles: bool
    ) -> float:
        if self._process.poll() is not None:
            self._start()
        files = {"inputs": problem.input_files(folder), "result": folder / "pytorch.npy"}
        request = json.dumps(
            {"case": case, "graph": graph, "compiles": compiles, **files}, default=os.path.abspath
        )
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{request}\n".encode())
        return float(self._reply(COMPILE_SECONDS if compiles else REQUEST_SECONDS)["ms"])

    def wall_ms(self, case: str, problem: Problem, folder: Path, compiles: bool = False) -> float:
        ms = self._measure(case, problem, folder, graph=False, compiles=compiles)
        check(np.load(folder / "pytorch.npy"), problem.answer)
        return ms

    def graph_ms(self, case: str, problem: Problem, folder: Path, compiles: bool = False) -> float:
        """In a CUDA graph, which counts no launch."""
        return self._measure(case, problem, folder, graph=True, compiles=compiles)
