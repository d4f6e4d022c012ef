"""Reports on launches, and their race check."""

import contextlib
import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .. import _native
from .._native import Error, Source
from .._program import AnyPath, compile
from ._launches import Slot, Variant, observers


def _command() -> str:
    """That of a build, else the one that pip has installed."""
    folders = Path(_native.__file__).parents[2] / "bin", sysconfig.get_path("scripts")
    return shutil.which("lanewise", path=os.pathsep.join(map(str, folders))) or "lanewise"


@dataclass(frozen=True)
class Launch:
    name: str
    grid: tuple[int, ...]
    source: str = field(repr=False)
    """The tile program, as MLIR."""
    inputs: Sequence[str] = field(repr=False)
    """Its arguments as `--input` spells them, with zeros in each storage."""

    def explain(self, *flags: AnyPath) -> str:
        """Gives the report of `lanewise explain`, which takes flags like `--html` too."""
        inputs = [f"--input={each}" for each in self.inputs]
        command = [_command(), "explain", "-", "--no-checks", *inputs, *flags]
        done = subprocess.run(command, input=self.source, capture_output=True, encoding="utf-8")
        if done.returncode:
            raise Error(done.stderr.strip())
        return done.stdout


@contextlib.contextmanager
def recording() -> Iterator[list[Launch]]:
    """Gives a list that gets each launch, of any thread."""
    launches: list[Launch] = []

    def record(name: str, variant: Variant, numbers: Sequence[int], leaves: Sequence[Any]) -> None:
        def spelled(slot: Slot) -> str:
            if slot.source is Source.STORAGE:
                size = leaves[slot.place].untyped_storage().nbytes()
                return f"{size * 8 // slot.element.bits}x{slot.element}"
            return str((numbers if slot.source is Source.CONSTANT else leaves)[slot.place])

        launches.append(
            Launch(name, (*numbers[:3],), variant.source, [*map(spelled, variant.slots)])
        )

    with observers.adding(record):
        yield launches


def _on_host(slot: Slot, numbers: Sequence[int], leaves: Sequence[Any]) -> Any:
    width = max(slot.element.bits // 8, 1)
    if slot.source is not Source.STORAGE:
        value = (numbers if slot.source is Source.CONSTANT else leaves)[slot.place]
        kind = f"{'f' if slot.element.is_float else 'i'}{width}"
        return slot.element.name, [], np.array(value, kind).tobytes()
    tensor = leaves[slot.place]
    data = tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).cpu().numpy()
    count = len(data) // width
    return slot.element.name, [count], data[: count * width].tobytes()


def simulate(
    target: AnyPath, variant: Variant, numbers: Sequence[int], leaves: Sequence[Any]
) -> list[bytes]:
    """Gives what the launch would leave in each storage."""
    program = compile(variant.source.encode(), target, checks=False)._instance.compiled
    return _native.simulate(program, [_on_host(each, numbers, leaves) for each in variant.slots])


@contextlib.contextmanager
def checking_races(target: AnyPath = "native") -> Iterator[None]:
    """Each launch first runs in the simulator, which raises if its result depends on timing."""

    def check(name: str, variant: Variant, numbers: Sequence[int], leaves: Sequence[Any]) -> None:
        try:
            simulate(target, variant, numbers, leaves)
        except Error as fault:
            # The arguments are the first buffers.
            names = {i: f"`{each.name}`" for i, each in enumerate(variant.slots) if each.name}
            text = re.sub(r"buffer (\d+)", lambda m: names.get(int(m[1]), m[0]), str(fault))
            raise Error(text.replace("kernel0", name)) from None

    with observers.adding(check):
        yield
