"""Runs MLIR text through `lanewise`, with Vulkan's validation layer and spirv-val watching.

def test_doubles(device):  # The fixture repeats a test on each of DEVICES.
    x = np.arange(4, dtype=np.float32)
    out = harness.run(SOURCE, x, device=device)
    np.testing.assert_array_equal(out.results[0], 2 * x)  # out.args[N] for a memref
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import op_coverage
import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build" / "bin"
HAS_MODULE = any(ROOT.glob("build/python/lanewise/_native*.so"))
# What lets Python import the module. scripts/sanitize names the libraries that must come first.
WITH_MODULE = {
    "PYTHONPATH": str(ROOT / "build" / "python"),
    "LD_PRELOAD": os.environ.get("LANEWISE_PYTHON_PRELOAD", ""),
}
CONDA = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lanewise" / "vulkan"
PYTORCH = CONDA.with_name("-".join(filter(None, ["pytorch", os.environ.get("LANEWISE_PYTORCH")])))
HAS_CONDA = os.environ.get("LANEWISE_LAVAPIPE") != "debian" and (CONDA / "bin/spirv-val").exists()
TOOLS = CONDA if HAS_CONDA else Path("/usr")
PROFILES = """baseline lavapipe nvidia nvidia-ampere amd-rdna2 amd-rdna3 intel-xe2 mali adreno
apple""".split()
# The layer takes a buffer that only cooperative matrices load for an image that changes its layout,
# and so reports a hazard though the barrier is there.
_FALSE_HAZARD = r"(.*\n){3}.*but layout transition"
LAYER_MESSAGE = re.compile(
    rf"(Validation (Error|Warning|Performance)|VUID-|SYNC-HAZARD)(?!{_FALSE_HAZARD})"
)
# On NVIDIA every run draws this, about a video function that Lanewise never asks for.
DRIVERS_OWN_WARNING = "WARNING-vkGetDeviceProcAddr-device"
RUN_ONLY_FLAGS = {"--check", "--emulate", "--no-unified-memory"}
TIMEOUT_SECONDS = 300

# In the bundle, the best device at hand stands in for the default lavapipe, and no other exists.
AT_HAND = os.environ.get("LANEWISE_LAVAPIPE") == "none"


def _default_lanes() -> int:
    if not AT_HAND:
        return 8
    listed = json.loads(subprocess.check_output([BIN / "lanewise", "devices", "--json"]))
    return next(device["subgroup_size"] for device in listed["devices"] if device["default"])


def require_conda(what: str) -> None:
    if not HAS_CONDA:
        pytest.skip(f"{what} needs conda-forge's Vulkan packages")


@dataclass(frozen=True)
class Device:
    """A lavapipe, and the profile to compile for."""

    name: str
    prefix: Path
    lanes: int = field(default_factory=_default_lanes)
    target: str = "native"

    @property
    def has_matrices(self) -> bool:
        return (self.prefix, self.lanes, self.target) == (CONDA, 8, "native")

    def environment(self) -> dict[str, str]:
        if AT_HAND:
            if self.name not in ("lanes8", "baseline"):
                pytest.skip("needs another lavapipe")
            return {}
        if self.prefix == CONDA:
            require_conda(self.name)
        driver = next(self.prefix.glob("share/vulkan/icd.d/lvp_icd*.json"))
        return {"VK_DRIVER_FILES": str(driver), "LP_NATIVE_VECTOR_WIDTH": str(32 * self.lanes)}


LANES4 = Device("lanes4", CONDA, lanes=4)
LANES8 = Device("lanes8", CONDA)
LANES16 = Device("lanes16", CONDA, lanes=16)
DEBIAN = Device("debian", Path("/usr"))
BASELINE = Device("baseline", TOOLS, target="baseline")
DEVICES = [LANES8, BASELINE] if AT_HAND else [LANES4, LANES8, LANES16, DEBIAN, BASELINE]
DEFAULT = LANES8 if HAS_CONDA else DEBIAN


def _layer_environment() -> dict[str, str]:
    layer = {
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_PATH": str(TOOLS / "share/vulkan/explicit_layer.d"),
        "VK_LAYER_MESSAGE_ID_FILTER": DRIVERS_OWN_WARNING,
    }
    if not HAS_CONDA:
        return layer | {
            "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
        }
    return layer | {
        "LD_LIBRARY_PATH": str(CONDA / "lib"),
        "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
        "VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "true",
    }


def environment(device: Device | None) -> dict[str, str]:
    """Selects `device` and the validation layer, or with None hides every driver."""
    if device is None:
        return {**os.environ, "VK_DRIVER_FILES": os.devnull}
    return {**os.environ, **device.environment(), **_layer_environment()}


def lanewise(
    *arguments: object, device: Device | None = DEFAULT, stdin: str = "", status: int = 0
) -> subprocess.CompletedProcess[str]:
    """Runs the command, which must exit with `status` and draw no message from the layer."""
    done = subprocess.run(
        [BIN / "lanewise", *map(str, arguments)],
        input=stdin,
        env=environment(device),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=TIMEOUT_SECONDS,
    )
    output = done.stdout + done.stderr
    assert not LAYER_MESSAGE.search(output), output[:4000]
    assert done.returncode == status, f"exit status {done.returncode}\n{output[:4000]}"
    if arguments[:1] == ("run",) and status == 0:
        op_coverage.record(stdin if arguments[1] == "-" else Path(str(arguments[1])))
    return done


def tool(name: str, *arguments: object, stdin: str = "") -> str:
    """The output of one of SPIRV-Tools, which must succeed."""
    command = [TOOLS / "bin" / name, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def vulkan_version_of(kernel: Path) -> str:
    """As spirv-val spells the oldest Vulkan that takes the kernel's version of SPIR-V."""
    is_newest = int.from_bytes(kernel.read_bytes()[4:8], "little") == 0x10600
    return "vulkan1.3" if is_newest else "vulkan1.1"


@dataclass
class Outputs:
    results: list[np.ndarray]
    args: dict[int, np.ndarray]


def input_flags(inputs: Sequence[object], folder: Path) -> list[str]:
    """A string is passed as it is, and anything else as a .npy file."""
    flags = []
    for i, value in enumerate(inputs):
        if not isinstance(value, str):
            np.save(folder / f"in{i}.npy", value)
        flags += ["--input", value if isinstance(value, str) else str(folder / f"in{i}.npy")]
    return flags


def _load_numbered(folder: Path, prefix: str) -> dict[int, np.ndarray]:
    return {int(f.stem.removeprefix(prefix)): np.load(f) for f in folder.glob(f"{prefix}*.npy")}


def run(
    program: str | Path, *inputs: object, device: Device = DEFAULT, flags: Sequence[str] = ()
) -> Outputs:
    """Runs MLIR text, whose kernels must be valid SPIR-V, or a compiled folder."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if isinstance(program, str):
            compiler_flags = [flag for flag in flags if flag not in RUN_ONLY_FLAGS]
            _compile(program, folder / "compiled", device.target, compiler_flags, device)
            flags = [*flags, "--target", device.target]
            (folder / "program.mlir").write_text(program)
            program = folder / "program.mlir"
        out = folder / "out"
        given = input_flags(inputs, folder)
        lanewise("run", program, *given, *flags, "--output-dir", out, device=device)
        results = _load_numbered(out, "result")
        return Outputs([results[i] for i in range(len(results))], _load_numbered(out, "arg"))


def refusal(
    source: str, *inputs: object, device: Device = DEFAULT, flags: Sequence[str] = ()
) -> str:
    """The message with which `run` refuses the source or its inputs."""
    with tempfile.TemporaryDirectory() as scratch:
        flags = [*input_flags(inputs, Path(scratch)), *flags, "--target", device.target]
        message = lanewise("run", "-", *flags, device=device, stdin=source, status=1).stderr
    assert "failed to legalize" not in message and "crashed" not in message, message
    return message


@dataclass
class Compiled:
    manifest: dict
    kernels: list[str]
    """The disassembly of each kernel."""

    @property
    def text(self) -> str:
        return "\n".join(self.kernels)


def _compile(
    source: str, folder: Path, target: str, flags: Sequence[str], device: Device | None
) -> dict:
    lanewise("compile", "-", "-o", folder, "--target", target, *flags, device=device, stdin=source)
    manifest = json.loads((folder / "manifest.json").read_text())
    if manifest["matrices"]:
        require_conda("validating cooperative matrices")
    for kernel in manifest["kernels"]:
        file = folder / kernel["file"]
        tool("spirv-val", "--target-env", vulkan_version_of(file), file)
    return manifest


def compile_for(source: str, target: str, flags: Sequence[str] = ()) -> Compiled:
    """Compiles for a named profile with no driver present, validates and disassembles."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        manifest = _compile(source, folder, target, flags, device=None)
        kernels = [tool("spirv-dis", folder / kernel["file"]) for kernel in manifest["kernels"]]
        return Compiled(manifest, kernels)
