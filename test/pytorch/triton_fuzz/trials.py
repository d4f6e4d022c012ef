"""Runs a drawn kernel in the interpreter, and then with Lanewise in storages that barely fit."""

import concurrent.futures
import multiprocessing
import os
import random
import runpy
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from .kernels import Drawing

LAUNCHES, MARGIN = 3, 1 << 14
# None is the device. The simulator is far quicker, since no driver compiles for it.
TARGETS = [
    None,
    *["nvidia-ampere", "amd-rdna3"] * 2,
    "lavapipe",
    "intel-xe2",
    "apple",
    "adreno",
    "baseline",
]


class Astray(Exception):
    pass


class Simulated(Exception):
    """Keeps a launch from the device."""


def _load(drawing, folder):
    (file := Path(folder) / "drawn.py").write_text(drawing.source)
    return runpy.run_path(str(file))["kernel"]


def _launch_for(drawing, seed):
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    grid = draw.randint(1, 3), draw.randint(1, 2)
    even = [drawing.rows * grid[0], drawing.columns * grid[1], 16, 32]
    sizes = [draw.choice([*even, draw.randint(1, 40), draw.randint(1, 40)]) for _ in "nm"]
    strides = [draw.choice([1, 1, 16, drawing.columns, draw.randint(-3, 20)]) for _ in "st"]
    data = torch.randint(-4, 5, (2, 2 * MARGIN), generator=generator)
    tensors = [
        *(each.to(getattr(torch, drawing.dtype), copy=True) for each in data),
        torch.randint(-2, 20, (32,), generator=generator, dtype=torch.int32),
        torch.zeros(grid[0] * grid[1] * drawing.room, dtype=torch.int32),
        torch.zeros(16, dtype=torch.int32),
    ]
    return grid, tensors, [*sizes, *strides]


def _splat(builder, kind, scalar):
    return type(scalar)(np.full(kind.shape, scalar.data[0]), scalar.dtype.scalar)


def _apart(tensor):
    """So that an address that leaves one tensor does not land in another."""
    gap = 1 << 24
    return tensor.new_empty(2 * gap)[gap : gap + len(tensor)].copy_(tensor)


def _interpret(seed, launches):
    """For each launch, what it stores and the range of `x` and `y` that it reads; or None."""
    from triton.runtime import interpreter

    builder, drawing, answers = interpreter.InterpreterBuilder, Drawing(seed), []
    load = builder.create_masked_load

    def watched(self, pointers, mask, *rest):
        addresses = np.atleast_1d(pointers.data)[np.atleast_1d(mask.data).astype(bool)]
        for tensor, reach in zip(tensors, reaches, strict=True):
            at = (addresses.astype(np.int64) - tensor.data_ptr()) // tensor.itemsize
            inside = (at >= 0) & (at < tensor.numel())
            reach += at[inside].tolist()
            addresses = addresses[~inside]
        if addresses.size:
            raise Astray
        return load(self, pointers, mask, *rest)

    builder.create_masked_load = watched
    # It forgets that a comparison gives bools, and a broadcast then makes them integers.
    builder.create_splat = _splat
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        kernel = _load(drawing, folder)
        for launch in range(launches):
            grid, tensors, numbers = _launch_for(drawing, seed * LAUNCHES + launch)
            tensors, reaches = [*map(_apart, tensors)], [[] for _ in tensors]
            try:
                kernel[grid](*(x[MARGIN:] for x in tensors[:2]), *tensors[2:], *numbers)
            except interpreter.InterpreterError as error:
                answers.append(None if "Astray" in repr(error) else repr(error))
            else:
                ends = [(min(each, default=MARGIN), max(each, default=MARGIN)) for each in reaches]
                answers.append(([each.numpy() for each in tensors[3:]], ends[:2]))
    builder.create_masked_load = load
    return answers


def _outputs(launch, arguments, target):
    from lanewise.triton import _inspection, _launches

    def simulate(name, *details):
        raise Simulated(*_inspection.simulate(target, *details)[3:])

    if not target:
        launch(*arguments)
        return [each.cpu().numpy() for each in arguments[3:5]]
    try:
        with _launches.observers.adding(simulate):
            launch(*arguments)
    except Simulated as done:
        return [np.frombuffer(each, np.int32) for each in done.args]


def _compare(kernel, drawing, seed, answer, target):
    import lanewise

    grid, tensors, numbers = _launch_for(drawing, seed)
    wanted, ends = answer
    draw, views, is_short = random.Random(seed), [], False
    for tensor, (least, most) in zip(tensors, ends, strict=False):
        first, end = min(least, MARGIN), max(most, MARGIN) + 1
        cut = draw.choice(["start", "end", *["", "aligned", "aligned"] * 4])
        if cut == "aligned":
            first -= first % 16
        elif cut == "start" and first < MARGIN:
            first, is_short = first + 1, True
        elif cut == "end" and end > MARGIN + 1:
            end, is_short = end - 1, True
        views.append(tensor[first:end].clone().to("lanewise")[MARGIN - first :])
    others = [each.to("lanewise") for each in tensors[2:]]
    try:
        got = _outputs(kernel[grid], [*views, *others, *numbers], target)
    except lanewise.Error as error:
        assert is_short and "outside the storage" in str(error), error
        return "refused rightly"
    # A load whose value nothing needs is dropped, and with it its check.
    for x, y in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(x, y)
    return "unneeded" if is_short else "equal"


def _use_interpreter():
    os.environ["TRITON_INTERPRET"] = "1"


def run(seeds, launches=LAUNCHES, targets=TARGETS):
    """Gives the count of each outcome, and a line for each fault."""
    import torch_lanewise  # noqa: F401

    counts, faults = Counter(), []
    fresh = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, fresh, _use_interpreter) as oracle:
        interpreted = oracle.map(_interpret, seeds, [launches] * len(seeds))
        for seed, answers in zip(seeds, interpreted, strict=True):
            with tempfile.TemporaryDirectory() as folder:
                kernel = _load(drawing := Drawing(seed), folder)
                target = targets[seed % len(targets)]
                for launch, answer in enumerate(answers):
                    if answer is None:
                        counts["too far"] += 1
                        continue
                    try:
                        assert not isinstance(answer, str), answer
                        own = seed * LAUNCHES + launch
                        counts[_compare(kernel, drawing, own, answer, target)] += 1
                    except Exception as error:
                        faults.append(f"seed {seed}, launch {launch}, {target}: {error!r:.600}")
                        break
    return counts, faults


if __name__ == "__main__":
    first, end, *launches = map(int, sys.argv[1:])
    if first + 1 == end:
        print(Drawing(first).source)
    counts, faults = run(range(first, end), *launches)
    print(*faults, f"seeds {first} to {end}: {dict(counts)}, {len(faults)} faults", sep="\n")
    sys.exit(bool(faults))
