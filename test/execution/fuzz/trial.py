"""Runs generated programs, compares them with the reference, and reduces those that fail."""

import random
import re
import shlex
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import harness

from .arrays import Arrays
from .attention import Attention
from .buffers import Buffers
from .kernels import Threads, Tiles
from .layers import Layers
from .maps import Maps
from .scalars import Scalars
from .sizes import Sizes
from .training import Training
from .updates import Updates
from .worker import Failure, Worker, call

FAMILIES = {
    "arrays": (Arrays, 1),
    "tiles": (Tiles, 4),
    "threads": (Threads, 2),
    "maps": (Maps, 3),
    "updates": (Updates, 5),
    "buffers": (Buffers, 3),
    "sizes": (Sizes, 1),
    "scalars": (Scalars, 5),
    "attention": (Attention, 1),
    "layers": (Layers, 1),
    "training": (Training, 1),
}
"""Each with its share of the seeds, which is smaller where a program takes longer."""
PROFILES = {
    "baseline": 1,
    "apple": 1,
    "lavapipe": 8,
    "mali": 16,
    "intel-xe2": 16,
    "nvidia": 32,
    "nvidia-ampere": 32,
    "amd-rdna2": 32,
    "amd-rdna3": 32,
    "adreno": 64,
}
WITH_F64 = {"lavapipe", "intel-xe2", "nvidia", "nvidia-ampere", "amd-rdna2", "amd-rdna3", "native"}
SCHEDULES = {
    "staging": ["on", "off"],
    "matrices": ["on", "off"],
    "tile": ["8x8x8", "16x16x16", "32x16x4", "16x64x32", "12x20x3"],
    "threads": [1, 8, 16, 32, 64, 128],
    "split": [1, 2, 8],
}
FAULT = re.compile("internal error|crashed|too slow|cannot write")


def family_of(seed, families):
    weights = [FAMILIES[family][1] for family in families]
    return random.Random(f"family {seed}").choices(families, weights)[0]


def lanes_for(seed):
    return (8, 32, 1, 16, 8, 32, 64)[seed % 7]


def generate(family, seed, cuts=frozenset()):
    return FAMILIES[family][0](seed, lanes_for(seed), cuts)


@dataclass(frozen=True)
class Setup:
    target: str
    schedule: str = ""
    device: harness.Device | None = None
    """None for the simulator."""
    calls: int = 1
    """Each has other inputs."""
    validates: bool = False

    @property
    def lanes(self):
        return self.device.lanes if self.target == "native" else PROFILES[self.target]


@dataclass
class Fuzzer:
    tool: Path | None = None
    """A `lanewise` to compile with, in place of the compiler in the worker."""
    simulated: int = 1
    """Profiles for each program."""
    on_device: float = 0.005
    validated: float = 0.1
    counts: Counter = field(default_factory=Counter)

    def __enter__(self):
        self.folder, self.workers = Path(tempfile.mkdtemp()), {}
        return self

    def __exit__(self, *exception):
        for worker in self.workers.values():
            worker.close()
        shutil.rmtree(self.folder)

    @cached_property
    def profiles(self):
        """Another compiler may not have them all."""

        def knows(target):
            try:
                self.compile_with_tool("func.func @main() { return }", Setup(target))
            except Failure:
                return False
            return True

        return [target for target in PROFILES if not self.tool or knows(target)]

    def setups_for(self, program):
        """Some profiles for the simulator, and sometimes a lavapipe."""
        draw = random.Random(f"setups {program.seed}")
        may_lack_f64 = "f64" not in program.source() or draw.random() < 0.5

        def suits(setup):
            fits = not program.needs_lanes or setup.lanes == lanes_for(program.seed)
            return fits and (setup.target in WITH_F64 or may_lack_f64)

        def varied(setup, calls):
            keys = [key for key in SCHEDULES if draw.random() < 0.25]
            schedule = ",".join(f"{key}={draw.choice(SCHEDULES[key])}" for key in keys)
            validates = draw.random() < self.validated
            return replace(setup, schedule=schedule, calls=calls, validates=validates)

        simulated = list(filter(suits, map(Setup, self.profiles)))
        simulated = draw.sample(simulated, min(self.simulated, len(simulated)))
        setups = [varied(setup, program.calls) for setup in simulated]
        devices = harness.DEVICES if harness.HAS_CONDA else [harness.DEBIAN, harness.BASELINE]
        if program.needs_float_controls:
            devices = [each for each in devices if each not in (harness.DEBIAN, harness.BASELINE)]
        real = list(filter(suits, (Setup(device.target, device=device) for device in devices)))
        if real and draw.random() < self.on_device:
            # A device's buffers still hold what the call before left there.
            setups.append(varied(draw.choice(real), max(program.calls, 2)))
        return setups

    def compile_with_tool(self, source, setup):
        file = self.folder / "program.mlir"
        file.write_text(source)
        flags = ["--target", setup.target, *["--schedule", setup.schedule] * bool(setup.schedule)]
        command = [self.tool, "compile", file, "-o", self.folder / "compiled", *flags]
        call("compiler", *command, device=setup.device)

    def validate(self):
        compiled = self.folder / "compiled"
        if (
            harness.HAS_CONDA
            or "cooperative_matrix" not in (compiled / "manifest.json").read_text()
        ):
            for kernel in compiled.glob("*.spv"):
                version = ["--target-env", harness.vulkan_version_of(kernel)]
                call("invalid SPIR-V", harness.TOOLS / "bin/spirv-val", *version, kernel)

    def run(self, program, setup):
        source, compiled = program.source(), str(self.folder / "compiled")
        if self.tool:
            self.compile_with_tool(source, setup)
        folder = {"load": compiled} if self.tool else {"save": compiled} if setup.validates else {}
        self.workers.setdefault(setup.device, Worker(setup.device)).run(
            source=source,
            target=setup.target,
            schedule=setup.schedule,
            lanes=setup.lanes,
            calls=[program.inputs(number) for number in range(setup.calls)],
            tolerances=program.tolerances(),
            **folder,
        )
        if setup.validates:
            self.validate()

    def check(self, program, setup):
        """Raises `Failure`. A schedule that cannot be met is no fault, nor is a lack of f64."""
        try:
            self.run(program, setup)
        except Failure as failure:
            if failure.phase != "compiler" or FAULT.search(failure.details):
                raise
            if "has no f64" in failure.details and "f64" in program.source():
                self.counts["that need f64"] += 1
            elif setup.schedule:
                self.check(program, replace(setup, schedule=""))
            else:
                raise

    def trial(self, family, seed):
        """Gives a setup and its failure, or None."""
        program = generate(family, seed)
        self.counts["programs"] += 1
        for setup in self.setups_for(program):
            try:
                self.check(program, setup)
            except Failure as failure:
                if failure.phase == "no reference":
                    self.counts["without a reference"] += 1
                    return None
                self.counts["failed"] += 1
                return setup, failure
            self.counts["on lavapipe" if setup.device else "simulated"] += 1
        return None

    def fails_alike(self, program, setup, failure):
        try:
            self.check(program, setup)
        except Failure as again:
            return again if again.kind == failure.kind else None
        return None

    def reduce(self, family, seed, setup, failure):
        """A file that fails in the same way with as few steps as it can, and how to run it."""
        program, cuts = generate(family, seed), frozenset()
        is_slow = "too slow" in failure.kind
        for plainer in () if is_slow else ({"schedule": ""}, {"calls": 1}):
            if again := self.fails_alike(program, replace(setup, **plainer), failure):
                setup, failure = replace(setup, **plainer), again
        halves = [program.steps >> shift for shift in range(1, program.steps.bit_length())]
        # A cut may free an earlier step, so single steps get a second round.
        for width in () if is_slow else (*halves, 1):
            for start in reversed(range(0, program.steps, width)):
                more = cuts | set(range(start, start + width))
                if more == cuts:
                    continue
                smaller = generate(family, seed, more)
                if again := self.fails_alike(smaller, setup, failure):
                    program, cuts, failure = smaller, more, again
        notes = [f"{family} {seed}: {failure.phase}", *failure.details.splitlines()[:6]]
        notes.append(f"on {setup.device.name if setup.device else 'the simulator'}")
        notes.append(f"--target {setup.target} --schedule '{setup.schedule}'")
        for number in range(setup.calls):
            notes.append(shlex.join(f"--input={text}" for text in program.inputs(number)))
        return program.source() + "".join(f"// {note}\n" for note in notes)
