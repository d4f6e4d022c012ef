"""Each way to solve a problem. None gives a time unless its answer is right."""

import importlib.metadata
import json
import math
import re
import statistics
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from problem import CACHE, Problem, check
from processes import TIMEOUT_SECONDS, Command, Failure, output, wall_ms

ROUND_MS = 100
SLOW_MS = 1000
SHORT_MS = 10


@dataclass
class Contender:
    median_ms: Callable[[int], float]
    """Of so many runs after one to warm up, from submit to completion."""
    compile_ms: float | None = None
    variant: str = ""
    time_compiler: Callable[[], float] | None = None
    code: int | None = None
    """A checksum of what was compiled."""
    ms: float = math.inf

    def take_turn(self) -> None:
        """Keeps the best round, since other load can only slow one. A slow call gets one."""
        if SLOW_MS < self.ms < math.inf:
            return
        runs = min(max(int(ROUND_MS / self.ms), 3), 100)
        # A CPU driver's threads may stay on one core for a whole process, if calls are short.
        for _ in range(3 if self.ms < SHORT_MS else 1):
            self.ms = min(self.ms, self.median_ms(runs))

    def take_compiler_turn(self) -> None:
        if self.time_compiler and self.compile_ms and self.compile_ms < SLOW_MS:
            self.compile_ms = min(self.compile_ms, self.time_compiler())


def _input_flags(problem: Problem, folder: Path) -> list[str]:
    return [f"--input=@{file}" for file in problem.input_files(folder)]


@dataclass(frozen=True)
class Lanewise:
    tool: Path
    device: str
    flags: Sequence[str] = ()
    """For `compile`."""
    name: str = "compiled"
    """Of the folder that it compiles to, beside the source."""

    @cached_property
    def profile(self) -> dict[str, Any]:
        listed = json.loads(output([self.tool, "devices", "--json", "--device", self.device]))
        return dict(next(device for device in listed["devices"] if device["default"]))

    def compile_command(self, source: Path, target: str | Path, schedule: str = "") -> Command:
        flags = [*self.flags, "--schedule", schedule] if schedule else self.flags
        folder = source.with_name(self.name)
        return [self.tool, "compile", source, "--target", target, *flags, "-o", folder]

    def _native_command(self, source: Path, schedule: str) -> Command:
        """For the device's saved profile: IREE's compiler opens no device, so neither does this."""
        target = source.with_name(f"{self.name}.json")
        target.write_text(json.dumps({"format": 1, "devices": [self.profile]}))
        return self.compile_command(source, target, schedule)

    def compile(self, source: Path, schedule: str) -> Path:
        output(self._native_command(source, schedule))
        return source.with_name(self.name)

    def enter(self, problem: Problem, source: Path, schedule: str) -> Contender:
        time_compiler = partial(wall_ms, self._native_command(source, schedule))
        compile_ms, folder = time_compiler(), source.with_name(self.name)
        # The manifest holds each kernel's checksum.
        code = zlib.crc32((folder / "manifest.json").read_bytes())
        return Contender(self.load(problem, folder), compile_ms, "", time_compiler, code)

    def _call(self, problem: Problem, folder: Path) -> Command:
        return [folder, "--device", self.device, *_input_flags(problem, folder.parent)]

    def check(self, problem: Problem, folder: Path) -> None:
        output([self.tool, "run", *self._call(problem, folder), "--output-dir", folder])
        check(np.load(folder / "result0.npy"), problem.answer)

    def bench(self, problem: Problem, folder: Path, *flags: str) -> dict[str, Any]:
        command = [self.tool, "bench", *self._call(problem, folder), "--json", *flags]
        return dict(json.loads(output(command)))

    def load(self, problem: Problem, folder: Path) -> Callable[[int], float]:
        self.check(problem, folder)
        return lambda runs: float(self.bench(problem, folder, f"--runs={runs}")["median_ms"])


class Iree:
    DEFAULT_TARGET = "vp_android_baseline_2022"
    # Flags beyond O3 that speed it up, by the workload, which names its file.
    _IM2COL = "--iree-global-opt-use-im2col-for-convs"
    FLAGS = (
        ("conv*[37]x[37]*", _IM2COL),
        ("*resnet*", _IM2COL),
        # Without this it repeats each row's sums for every element.
        ("*layer_norm", "--iree-dispatch-creation-enable-aggressive-fusion=false"),
    )

    @staticmethod
    def targets(gpu: bool) -> list[str]:
        """Its default, and one for each vendor's schedules. None is meant for a CPU's driver."""
        general = [Iree.DEFAULT_TARGET, "adreno", "pascal", "valhall4"]
        return [*general, "ampere", "rdna2", "rdna3"] if gpu else general

    def __init__(self, device_name: str = "", seconds: int = TIMEOUT_SECONDS) -> None:
        self.device_name, self.seconds = device_name, seconds
        try:
            compiler, runtime = map(
                importlib.metadata.distribution, ["iree-base-compiler", "iree-base-runtime"]
            )
        except importlib.metadata.PackageNotFoundError as error:
            raise Failure(f"{error.name} is not installed") from None
        # The executables themselves: the packages' commands start Python first.
        self.compiler = Path(str(compiler.locate_file("iree/compiler/_mlir_libs/iree-compile")))
        self.runtime = Path(str(runtime.locate_file("iree/_runtime_libs")))
        self.version = compiler.version

    @cached_property
    def device_flag(self) -> str:
        listed = output([self.runtime / "iree-run-module", "--dump_devices=vulkan"])
        if found := re.search(rf"(--device=\S+)\s+#\s+{re.escape(self.device_name)}", listed):
            return found[1]
        raise Failure(f"IREE does not list {self.device_name}")

    def compile_command(self, source: Path, target: str) -> Command:
        flags = ["--iree-hal-target-device=vulkan", "--iree-opt-level=O3"]
        flags += [flag for pattern, flag in self.FLAGS if fnmatch(source.stem, pattern)]
        module = source.with_name(f"{target}.vmfb")
        return [self.compiler, source, *flags, f"--iree-vulkan-target={target}", "-o", module]

    def enter(self, problem: Problem, source: Path, targets: Sequence[str]) -> Contender:
        """Under the fastest of the targets that give the right answer."""
        right, failures = [], []
        for target in targets:
            try:
                right.append(self._load(problem, source, target))
            except Failure as failure:
                failures.append(failure)
        if not right:
            raise failures[0]
        if len(right) > 1:
            for contender in right:
                contender.take_turn()
        return min(right, key=lambda contender: contender.ms)

    def _load(self, problem: Problem, source: Path, target: str) -> Contender:
        time_compiler = partial(wall_ms, self.compile_command(source, target), self.seconds)
        compile_ms = time_compiler()
        call = [
            self.device_flag,
            f"--module={source.with_name(target)}.vmfb",
            "--function=main",
            *_input_flags(problem, source.parent),
        ]
        result = source.with_name("iree.npy")
        output([self.runtime / "iree-run-module", *call, f"--output=@{result}"], self.seconds)
        check(np.load(result), problem.answer)

        def median_ms(runs: int) -> float:
            flags = ["min_time=1x", f"repetitions={runs + 1}", "format=json"]
            tool = self.runtime / "iree-benchmark-module"
            command: Command = [tool, *call, *(f"--benchmark_{flag}" for flag in flags)]
            report = json.loads(output(command, self.seconds))
            return float(
                statistics.median(r["real_time"] for r in report["benchmarks"][1 : runs + 1])
            )

        return Contender(median_ms, compile_ms, target, time_compiler)


def baseline(script: Path, name: str) -> Contender:
    """A hand-written product. Its script checks it, and prints its name and median time."""
    return Contender(
        lambda _: float(output([script, CACHE / "vulkan", name]).split()[1]), variant=name
    )
