"""Where a program can run: on lavapipe itself, emulating a GPU there, or in the simulator."""

import dataclasses
import json
import subprocess
import tempfile
from pathlib import Path

import harness
import numpy as np


@dataclasses.dataclass(frozen=True)
class Place:
    how: str
    target: str = "native"
    schedule: str = ""

    def __str__(self):
        return "-".join(filter(None, [self.how, self.target, self.schedule]))

    def run(self, source, *inputs, schedule=""):
        wishes = ",".join(filter(None, [self.schedule, schedule]))
        flags = ["--schedule", wishes] if wishes else []
        if self.how == "simulated":
            return simulate(source, inputs, self.target, flags)
        device = dataclasses.replace(harness.LANES8, target=self.target)
        flags += ["--emulate"] if self.how == "emulated" else []
        return harness.run(source, *inputs, device=device, flags=flags)


def simulate(source, inputs, target, flags):
    """Runs the profile's own SPIR-V, and fails on a race or an access out of bounds."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        harness.compile_for(source, target, flags)
        command = ["compile", "-", "-o", folder, "--target", target, *flags]
        harness.lanewise(*command, stdin=source, device=None)
        values = harness.input_flags(inputs, folder)[1::2]
        subprocess.run([harness.BIN / "lanewise-cpu", folder, folder, *values], check=True)
        count = len(json.loads((folder / "manifest.json").read_text())["results"])
        return harness.Outputs(
            [np.load(folder / f"result{i}.npy") for i in range(count)],
            {int(file.stem[3:]): np.load(file) for file in folder.glob("arg*.npy")},
        )


LAVAPIPE_MATRICES = Place("lavapipe", schedule="matrices=on,staging=on,prefetch=on")
EMULATED_AMPERE = Place("emulated", "nvidia-ampere")
EMULATED_RDNA3 = Place("emulated", "amd-rdna3")
SIMULATED_AMPERE = Place("simulated", "nvidia-ampere")
SIMULATED_RDNA3 = Place("simulated", "amd-rdna3")
