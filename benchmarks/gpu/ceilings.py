"""What Vulkan can reach on the device: the GLSL in kernels/, each swept over a few tiles.

Tiles are counted in the device's matrices. The first of each list is what won on an H200, for
other kernels of the same design; the others suit devices with fewer registers or wider subgroups.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from contenders import Lanewise
from exported import store
from exported.cases import FOR_GPU
from glsl import Kernel
from limits import copy_kernel
from problem import Problem
from processes import Failure

from gpu.results import Ceiling, device_ms, recording

Profile = dict[str, Any]
Tiles = Iterator[tuple[str, Kernel]]
WORD_BYTES, HALVES_A_WORD = 16, 8
MATRIX_FEATURES = ["float16", "subgroups", "cooperative_matrix"]
# 128 MiB: past any cache, and the most that every device binds.
COPIED_FLOATS, SMALL_COPIED_FLOATS = 1 << 25, 1 << 17


def _require(device: Profile, features: list[str]) -> None:
    if lacking := [feature for feature in features if feature not in device["features"]]:
        raise Failure(f"the device lacks {', '.join(lacking)}")


def _matrices(device: Profile, square: bool) -> tuple[int, int, int, list[dict[str, Any]]]:
    """The largest shape that sums in f32 and rounds to f16, and its entries for a manifest."""
    _require(device, MATRIX_FEATURES)
    shapes = {(each["m"], each["n"], each["k"]) for each in device["matrices"]}
    for m, n, k in sorted(shapes, key=lambda shape: (math.prod(shape), shape), reverse=True):
        entries = [
            {"m": m, "n": n, "k": k, "input": "f16", "accumulator": sums} for sums in ("f16", "f32")
        ]
        if all(entry in device["matrices"] for entry in entries) and (n == k or not square):
            return m, n, k, entries
    raise Failure("the device lacks f16 matrices of a shape that fits")


def _staged_bytes(rows: int, words: int) -> int:
    return rows * (words + 1) * WORD_BYTES


def _product_f16(device: Profile, problem: Problem) -> Tiles:
    (m, k), (_, n) = (x.shape for x in problem.inputs)
    mm, mn, mk, matrices = _matrices(device, square=False)
    lanes = device["subgroup_size"]
    names = ("DOWN", "ACROSS", "HIGH", "WIDE", "DEEP")
    for tile in [
        (2, 2, 4, 4, 2),
        (2, 4, 4, 4, 2),
        (2, 4, 4, 2, 2),
        (4, 2, 2, 4, 4),
        (2, 2, 2, 2, 2),
    ]:
        down, across, high, wide, deep = tile
        rows, columns, step = down * high * mm, across * wide * mn, deep * mk
        sizes = {"N": n, "K": k, "MM": mm, "MN": mn, "MK": mk}
        kernel = Kernel(
            "product_f16",
            sizes | dict(zip(names, tile, strict=True)),
            down * across * lanes,
            (n // columns, m // rows),
            lanes,
            _staged_bytes(rows, step // HALVES_A_WORD)
            + _staged_bytes(step, columns // HALVES_A_WORD),
            MATRIX_FEATURES,
            matrices,
        )
        yield f"{rows}x{columns}x{step}, {high * mm}x{wide * mn} a subgroup", kernel


def _product_f32(_: Profile, problem: Problem) -> Tiles:
    (m, k), n = problem.inputs[0].shape, problem.answer.shape[1]
    for threads, high, wide, deep in [
        (256, 8, 2, 4),
        (256, 8, 2, 2),
        (128, 8, 2, 2),
        (256, 4, 1, 4),
    ]:
        rows, columns, step = threads // 16 * high, 64 * wide, 4 * deep
        kernel = Kernel(
            "product_f32",
            {"N": n, "K": k, "HIGH": high, "WIDE": wide, "DEEP": deep},
            threads,
            (n // columns, m // rows),
            workgroup_bytes=_staged_bytes(rows, deep) + _staged_bytes(step, columns // 4),
        )
        yield f"{rows}x{columns}x{step}, {high}x{4 * wide} a thread", kernel


def _attention(device: Profile, problem: Problem, causal: bool) -> Tiles:
    *heads, tokens, depth = problem.answer.shape
    mm, mn, mk, matrices = _matrices(device, square=True)
    lanes, in_registers = device["subgroup_size"], "cooperative_matrix2" in device["features"]
    sizes = {"TOKENS": tokens, "DEPTH": depth, "MM": mm, "MN": mn, "MK": mk}
    sizes |= {"CAUSAL": int(causal), "IN_REGISTERS": int(in_registers)}
    for subgroups, high, wide in [(8, 1, 8), (8, 1, 4), (4, 2, 4), (4, 1, 4), (8, 1, 2), (4, 1, 2)]:
        queries, keys = subgroups * high * mm, wide * mn
        # The mask's table, and without the extension an f32 and an f16 matrix for each subgroup.
        tables = mm * mn * (4 + (0 if in_registers else 6 * subgroups))
        kernel = Kernel(
            "attention",
            sizes | {"HIGH": high, "WIDE": wide},
            subgroups * lanes,
            (tokens // queries, math.prod(heads)),
            lanes,
            2 * _staged_bytes(keys, depth // HALVES_A_WORD) + tables,
            MATRIX_FEATURES + ["cooperative_matrix2"] * in_registers,
            matrices,
        )
        yield f"{queries} queries by {keys} keys, {high * mm} queries a subgroup", kernel


def _matvec(device: Profile, problem: Problem) -> Tiles:
    rows, k = problem.inputs[1].shape
    features, lanes = ["storage16", "subgroups", "subgroup_arithmetic"], device["subgroup_size"]
    _require(device, features)
    for subgroups, high in [(2, 1), (8, 1), (4, 2), (2, 4)]:
        workgroups, defines = (rows // (subgroups * high), 1), {"K": k, "HIGH": high}
        kernel = Kernel("matvec", defines, subgroups * lanes, workgroups, lanes, features=features)
        yield f"{subgroups * high} rows, {high} a subgroup", kernel


def _copy(_: Profile, problem: Problem) -> Tiles:
    for words in (1, 4):
        yield f"{words * WORD_BYTES} bytes a thread", copy_kernel(problem.inputs[0].size, words)


# Each but the copy does the work of the workload of its name.
SWEEPS: dict[str, Callable[[Profile, Problem], Tiles]] = {
    "product_f16": _product_f16,
    "product_f32": _product_f32,
    "attention": partial(_attention, causal=False),
    "attention_causal": partial(_attention, causal=True),
    "linear_1_row": _matvec,
    "copy": _copy,
}


def ceiling_of(workload: str) -> str:
    if workload in SWEEPS:
        return workload
    if workload == "attention_written":
        return "attention"
    return "product_f16" if FOR_GPU[workload].multiply_adds else "copy"


def problem_of(name: str, prefix: str) -> Problem:
    if name != "copy":
        return store.problem(prefix + name)
    x = np.arange(SMALL_COPIED_FLOATS if prefix else COPIED_FLOATS, dtype=np.float32)
    # Of one magnitude, so that the check sees a wrong word wherever it lies.
    x = np.sin(x) + 2
    return Problem("", [x], x, str(x.size))


def tiles_that_fit(name: str, device: Profile, problem: Problem) -> dict[str, Kernel]:
    return {
        tile: kernel
        for tile, kernel in SWEEPS[name](device, problem)
        if kernel.workgroup_bytes <= device["workgroup_bytes"]
        and kernel.threads <= min(device["max_threads"], device["max_workgroup_size"][0])
    }


def measure(lanewise: Lanewise, name: str, prefix: str, scratch: Path) -> Ceiling:
    ceiling, folders = Ceiling(name), {}
    with recording(ceiling.failures, "every tile"):
        problem = problem_of(name, prefix)
        ceiling.describe(problem)
        tiles = tiles_that_fit(name, lanewise.profile, problem)
        if not tiles:
            raise Failure("the device has too few threads or too little shared memory")
        # Lavapipe takes minutes to compile the larger ones, so a trial does without.
        for tile, kernel in list(tiles.items())[-1 if prefix else 0 :]:
            with recording(ceiling.failures, tile):
                folders[tile] = kernel.folder(problem, scratch)
                ceiling.tiles[tile] = device_ms(lanewise.bench(problem, folders[tile]))
    for tile in sorted(ceiling.tiles, key=ceiling.tiles.__getitem__):
        with recording(ceiling.failures, tile):
            lanewise.check(problem, folders[tile])
            ceiling.tile, ceiling.ms = tile, ceiling.tiles[tile]
            break
    return ceiling
