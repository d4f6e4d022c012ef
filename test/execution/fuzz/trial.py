"""Runs generated programs, compares them with stock MLIR, and reduces those that fail."""

import random
import re
import resource
import shlex
import signal
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import harness
import numpy as np
from vector_programs import listed

from .arrays import Arrays
from .draft import types
from .kernels import Threads, Tiles

LEVELS = {"arrays": Arrays, "tiles": Tiles, "threads": Threads}
BATCH = 20
"""So many consecutive seeds share a subgroup size, and one start of stock MLIR."""
PROFILES = {
    "baseline": 1,
    "lavapipe": 8,
    "mali": 16,
    "intel-xe2": 16,
    "nvidia": 32,
    "amd-rdna2": 32,
    "amd-rdna3": 32,
    "apple": 32,
    "adreno": 64,
}
WITH_F64 = {"lavapipe", "intel-xe2", "nvidia", "amd-rdna2", "amd-rdna3", "native"}
SCHEDULES = {
    "staging": ["on", "off"],
    "matrices": ["on", "off"],
    "tile": ["8x8x8", "16x16x16", "32x16x4", "16x64x32", "12x20x3"],
    "threads": [1, 8, 16, 32, 64, 128],
}
FAULT = re.compile("internal error|crashed|cannot write")
CPU_SECONDS = 20
"""For one command. A limit on wall time would fail on a busy machine."""


class Failure(Exception):
    """Its arguments are a kind, which a reduction must keep, and the details."""


def lanes_for(seed):
    return (8, 32, 1, 16, 8, 32, 64)[seed // BATCH % 7]


def generate(level, seed, cuts=frozenset()):
    return LEVELS[level](seed, lanes_for(seed), cuts)


@dataclass(frozen=True)
class Setup:
    target: str
    schedule: str
    device: harness.Device | None = None
    """None for the simulator."""


def setups_for(program, simulated, on_device):
    """So many profiles for the simulator, and with the chance `on_device` a lavapipe."""
    draw = random.Random(f"setups {program.seed}")
    has_f64 = "f64" in program.source()

    def suits(target, lanes):
        fits = not program.needs_lanes or lanes == lanes_for(program.seed)
        return fits and (target in WITH_F64 or not has_f64)

    def schedule():
        keys = [key for key in SCHEDULES if draw.random() < 0.25]
        return ",".join(f"{key}={draw.choice(SCHEDULES[key])}" for key in keys)

    targets = [target for target, lanes in PROFILES.items() if suits(target, lanes)]
    targets = draw.sample(targets, min(simulated, len(targets)))
    setups = [Setup(target, schedule()) for target in targets]
    devices = [
        device
        for device in (harness.DEVICES if harness.HAS_CONDA else [harness.DEBIAN, harness.BASELINE])
        if suits(device.target, 1 if device == harness.BASELINE else device.lanes)
    ]
    if devices and draw.random() < on_device:
        device = draw.choice(devices)
        setups.append(Setup(device.target, schedule(), device))
    return setups


def call(kind, *command, env=None):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(list(map(str, command)), env=env, **pipes) as process:
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        said = process.stdout.read().decode(errors="replace")
    if process.returncode == -signal.SIGKILL:
        raise Failure(f"{kind}: too slow", "")
    if process.returncode or harness.LAYER_MESSAGE.search(said):
        cause = said.split("error: ", 1)[-1].partition("\n")[0]
        raise Failure(f"{kind}: {re.sub(r'[^a-z ].*', '', cause)[:40]}", said[:2000])


def wanted_outputs(program):
    """Each output's file name, with the value that it holds if that is known."""
    outputs = {f"result{i}": value for i, value in enumerate(program.results)}
    for i, argument in enumerate(program.arguments.values()):
        if argument.type.startswith("memref"):
            outputs[f"arg{i}"] = argument.result
    return outputs


def compare(program, folder, expected):
    for name, value in wanted_outputs(program).items():
        got, wanted = np.load(folder / f"{name}.npy"), expected[name]
        if got.shape != wanted.shape:
            raise Failure("wrong value", f"{name} has shape {got.shape}, not {wanted.shape}")
        wrong = got != wanted
        if value and not value.exact:
            wrong = ~np.isclose(got, wanted, rtol=0, atol=2e-5 * value.bound)
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            said = f"{name}{list(at)} is {got[at]}, not {wanted[at]}"
            raise Failure("wrong value", f"{said} ({wrong.sum()} of {got.size} differ)")


def together(programs):
    """One function that calls each program, with all their arguments and results."""
    parameters, calls, results = [], [], []
    for i, program in enumerate(programs):
        given = {f"%p{i}_{n[1:]}": a.type for n, a in program.arguments.items()}
        made = [f"%r{i}_{k}" for k in range(len(program.results))]
        signature = f"({listed(given.values())}) -> ({types(*program.results)})"
        calls.append(f"{listed(made)}{' = ' * bool(made)}call @p{i}({listed(given)}) : {signature}")
        parameters += [f"{name}: {text}" for name, text in given.items()]
        results += made
    returned = types(*(value for program in programs for value in program.results))
    lines = [program.source(f"p{i}") for i, program in enumerate(programs)]
    lines += [f"func.func @main({listed(parameters)}) -> ({returned}) {{", *calls]
    return "\n".join([*lines, f"return {listed(results)} {':' * bool(results)} {returned}", "}"])


@dataclass
class Fuzzer:
    binaries: Path = harness.BIN
    simulated: int = 1
    on_device: float = 0.1
    counts: Counter = field(default_factory=Counter)

    def references(self, programs):
        """Each program's outputs by file name."""
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "all.mlir").write_text(together(programs))
            arguments = [a for program in programs for a in program.arguments.values()]
            inputs = [a.save(folder / f"in{i}.npy") for i, a in enumerate(arguments)]
            command = [self.binaries / "lanewise-cpu", folder / "all.mlir", folder]
            call("no reference", *command, "--subgroup-size", lanes_for(programs[0].seed), *inputs)
            first, answers = Counter(), []
            for program in programs:
                answers.append({})
                for name in wanted_outputs(program):
                    prefix, number = re.match(r"(\D+)(\d+)", name).groups()
                    answers[-1][name] = np.load(
                        folder / f"{prefix}{first[prefix] + int(number)}.npy"
                    )
                first.update(arg=len(program.arguments), result=len(program.results))
            return answers

    def run(self, program, setup, folder):
        source, compiled = folder / "program.mlir", folder / "compiled"
        source.write_text(program.source())
        env = harness.environment(setup.device)
        # Every kernel is new, and short-lived.
        env |= {"MESA_SHADER_CACHE_DISABLE": "true", "LP_NUM_THREADS": "1"}
        command = [self.binaries / "lanewise", "compile", source, "-o", compiled]
        command += ["--target", setup.target]
        try:
            call(
                "refused", *command, *["--schedule", setup.schedule] * bool(setup.schedule), env=env
            )
        except Failure as failure:
            if not setup.schedule or FAULT.search(failure.args[1]) or not failure.args[1]:
                raise
            call("refused", *command, env=env)
        validator = [harness.TOOLS / "bin/spirv-val", "--target-env", "vulkan1.1"]
        if (
            harness.HAS_CONDA
            or "cooperative_matrix" not in (compiled / "manifest.json").read_text()
        ):
            for kernel in compiled.glob("*.spv"):
                call("invalid SPIR-V", *validator, kernel)
        inputs = [a.save(folder / f"in{i}.npy") for i, a in enumerate(program.arguments.values())]
        if setup.device:
            command = [self.binaries / "lanewise", "run", compiled, "--output-dir", folder]
            call("device", *command, *(f"--input={text}" for text in inputs), env=env)
        else:
            call("simulator", self.binaries / "lanewise-cpu", compiled, folder, *inputs)

    def check(self, program, setup, expected=None):
        """Raises `Failure`."""
        with tempfile.TemporaryDirectory() as scratch:
            self.run(program, setup, Path(scratch))
            compare(program, Path(scratch), expected or self.references([program])[0])

    def batch(self, level, seeds):
        """Yields a seed, a setup and a failure for each program that fails."""
        programs = [generate(level, seed) for seed in seeds]
        try:
            answers = self.references(programs)
        except Failure:
            answers = [None] * len(programs)
        for program, expected in zip(programs, answers, strict=True):
            setups = setups_for(program, self.simulated, self.on_device)
            try:
                for setup in setups:
                    self.check(program, setup, expected)
                    self.counts["on lavapipe" if setup.device else "simulated"] += 1
                self.counts["passed"] += bool(setups)
            except Failure as failure:
                if failure.args[0].startswith("no reference"):
                    self.counts["that stock MLIR cannot run"] += 1
                    continue
                self.counts["failed"] += 1
                yield program.seed, setup, failure

    def reduce(self, level, seed, setup, failure):
        """A file that fails in the same way with as few steps as it can, and how to run it."""
        program, cuts = generate(level, seed), frozenset()
        width = 0 if "too slow" in failure.args[0] else max(program.steps // 2, 1)
        while width:
            for start in reversed(range(0, program.steps, width)):
                more = cuts | set(range(start, start + width))
                smaller = generate(level, seed, more)
                if more == cuts or not smaller.arguments:
                    continue
                try:
                    self.check(smaller, setup)
                except Failure as again:
                    if again.args[0] == failure.args[0]:
                        program, cuts, failure = smaller, more, again
            width //= 2
        notes = [f"{level} {seed}: {failure.args[0]}", *failure.args[1].splitlines()[:6]]
        notes.append(f"on {setup.device.name if setup.device else 'the simulator'}")
        notes.append(f"--target {setup.target} --schedule '{setup.schedule}'")
        notes.append(shlex.join(f"--input={a.spelling}" for a in program.arguments.values()))
        return program.source() + "".join(f"// {note}\n" for note in notes)
