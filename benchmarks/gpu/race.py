"""Takes the ceilings and then each workload, and saves the reports after every step."""

import argparse
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_rival
from contenders import Iree, Lanewise
from exported import store
from exported.cases import FOR_GPU, SMALL
from problem import Problem
from pytorch_rival import PyTorch

from gpu import aims, ceilings, tables
from gpu.results import Results, Row, device_ms, recording

# For each of IREE's tools. Some of its kernels would run for minutes.
IREE_SECONDS = 20
IREE_RUNS = 5


def iree_targets(device: dict[str, Any]) -> list[str]:
    """The vendor's, where IREE has one. Its default has no f16, and `pascal` has."""
    described = f"{device['name']} {device['driver']}".lower()
    for word, with_matrices, without in [
        ("nvidia", "ampere", "pascal"),
        ("amd", "rdna3", "rdna2"),
        ("adreno", "adreno", "adreno"),
        ("mali", "valhall4", "valhall4"),
    ]:
        if word in described:
            return [with_matrices if device["matrices"] else without]
    return [Iree.DEFAULT_TARGET, "pascal"]


@dataclass(frozen=True)
class Race:
    lanewise: Lanewise
    schedule: str
    pytorch: PyTorch | None
    with_inductor: bool
    iree: Iree | None
    iree_targets: list[str]
    prefix: str

    def _run_lanewise(self, row: Row, problem: Problem, source: Path) -> None:
        folder = self.lanewise.compile(source, self.schedule)
        start = time.perf_counter()
        self.lanewise.check(problem, folder)
        row.first_run_seconds = time.perf_counter() - start
        report = self.lanewise.bench(problem, folder)
        row.ms, row.wall_ms, row.kernels = device_ms(report), report["median_ms"], report["kernels"]

    def _run_peers(self, row: Row, problem: Problem, source: Path) -> None:
        task = (self.prefix + row.name, problem, source.parent)
        if self.pytorch:
            with recording(row.failures, "PyTorch"):
                row.pytorch_wall_ms = self.pytorch.wall_ms(*task)
            if self.pytorch.kind == "cuda" and row.pytorch_wall_ms:
                with recording(row.failures, "PyTorch's graph"):
                    row.pytorch_graph_ms = self.pytorch.graph_ms(*task)
        if self.pytorch and self.with_inductor:
            with recording(row.failures, "Inductor"):
                row.inductor_wall_ms = self.pytorch.wall_ms(*task, compiles=True)
                if self.pytorch.kind == "cuda":
                    row.inductor_graph_ms = self.pytorch.graph_ms(*task, compiles=True)
        # IREE's tools read no bf16 from numpy's files.
        if self.iree and all(draw.element != "bf16" for draw in FOR_GPU[row.name].inputs):
            with recording(row.failures, "IREE"):
                contender = self.iree.enter(problem, source, self.iree_targets)
                row.iree_wall_ms = contender.median_ms(IREE_RUNS)

    def run(self, name: str, scratch: Path) -> Row:
        row = Row(name, ceiling=ceilings.ceiling_of(name))
        with recording(row.failures, "the set-up"):
            problem, source = store.problem(self.prefix + name), scratch / f"{name}.mlir"
            source.write_text(problem.source)
            problem.input_files(scratch)
            row.describe(problem)
            with recording(row.failures, "Lanewise"):
                self._run_lanewise(row, problem, source)
            self._run_peers(row, problem, source)
        return row


def _prepare(arguments: argparse.Namespace, lanewise: Lanewise) -> tuple[Race, Results]:
    device, absent = lanewise.profile, dict[str, str]()
    pytorch = iree = None
    if not arguments.no_pytorch:
        with recording(absent, "PyTorch"):
            pytorch = PyTorch(pytorch_rival.find_python(), arguments.pytorch)
    if not arguments.no_iree:
        with recording(absent, "IREE"):
            iree = Iree(device["name"], IREE_SECONDS)
    targets = arguments.iree_target or iree_targets(device)
    parts = [f"{device['name']}, {device['driver']}"]
    parts += [pytorch.description] if pytorch else []
    parts += [f"IREE {iree.version} for {' or '.join(targets)}"] if iree else []
    # At full size, a CPU would take an hour.
    on_gpu = device["kind"] != "CPU" and not arguments.small
    results = Results("; ".join(parts), on_gpu, bool(pytorch and pytorch.kind != "cpu"), absent)
    prefix = "" if on_gpu else SMALL
    peers = pytorch, not arguments.no_inductor, iree
    return Race(lanewise, arguments.schedule, *peers, targets, prefix), results


def measure(arguments: argparse.Namespace, lanewise: Lanewise, names: Sequence[str]) -> Results:
    race, results = _prepare(arguments, lanewise)
    needed = {each for name in names for each in aims.ceilings_for(name)}
    sweeps = [name for name in ceilings.SWEEPS if name in needed]
    # One process for all is quicker. What it leaves out fails alone, later.
    with recording({}, ""):
        store.export_missing(race.prefix + name for name in FOR_GPU if name in {*names, *sweeps})
    try:
        print(tables.opening(results), tables.CEILINGS_HEAD, sep="\n\n", flush=True)
        for name in sweeps:
            with tempfile.TemporaryDirectory() as scratch:
                ceiling = ceilings.measure(lanewise, name, race.prefix, Path(scratch))
            results.ceilings[name] = ceiling
            print(tables.ceiling_line(ceiling), flush=True)
            tables.save(results, arguments.output_dir)
        print("", tables.ROWS_HEAD, sep="\n", flush=True)
        for name in names:
            with tempfile.TemporaryDirectory() as scratch:
                results.rows[name] = race.run(name, Path(scratch))
            print(tables.row_line(results, results.rows[name]), flush=True)
            tables.save(results, arguments.output_dir)
    finally:
        if race.pytorch:
            race.pytorch.stop()
    print("", tables.summary(results), sep="\n")
    return results
