"""Measures Lanewise beside its peers. docs/performance.md gives the method."""

import argparse
import dataclasses
import fnmatch
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import gpu.race
import gpu.tables
import growth
import pytorch_rival
import radv
import report
from contenders import Iree, Lanewise
from exported import store
from exported.cases import FOR_GPU
from problem import Problem
from processes import Failure
from pytorch_rival import PyTorch
from speed import Race
from workloads import WORKLOADS

ROOT = Path(__file__).resolve().parents[1]
BASELINES = ROOT.parent / "shared" / "baselines" / "run"
PAGE = ROOT / "docs" / "performance.md"


def is_model(name: str, for_gpu: bool) -> bool:
    return name.startswith("model_") if for_gpu else WORKLOADS[name].model


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benchmarks/run", description=__doc__)
    add = parser.add_argument
    among = f"{' '.join(WORKLOADS)}; with --gpu or --radv: {' '.join(FOR_GPU)}"
    add("names", nargs="*", metavar="NAME", help=f"names or patterns among: {among}")
    add("--lanewise", type=Path, default=ROOT / "build/bin/lanewise", help="the tool to measure")
    add("--device", default="", help="as for `lanewise`")
    add("--schedule", default="", help="as for `lanewise`")
    add("--flags", type=shlex.split, default=[], help="for `lanewise compile`, as --flags='...'")
    add("--against", type=Path, metavar="TOOL", help="another build, to time in the same turns")
    add("--against-flags", type=shlex.split, help="other --flags, to time in the same turns")
    add("--no-iree", action="store_true", help="leave out IREE")
    add("--no-pytorch", action="store_true", help="leave PyTorch out of --gpu")
    add("--no-inductor", action="store_true", help="leave `torch.compile` out of --gpu")
    add(
        "--no-models",
        action="store_true",
        help="leave out the models, and without --gpu all exports",
    )
    add("--iree-target", action="append", help="an --iree-vulkan-target to try; repeatable")
    add("--baselines", type=Path, default=BASELINES, help="script that times GLSL products")
    add("--pytorch", metavar="DEVICE", help="time the exports in PyTorch there, as on `cuda:1`")
    add("--small", action="store_true", help="try --gpu at the small sizes that a CPU gets")
    add("--rounds", type=int, default=3, help="turns that each contender gets")
    add("--output-dir", type=Path, default=ROOT / "build/benchmarks", help="receives the reports")
    add("--update-docs", action="store_true", help=f"also put the table in {PAGE.name}")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--gpu", action="store_true", help="instead, take the table for a GPU")
    instead("--radv", action="store_true", help="instead, list registers and spills on AMD RDNA3")
    instead("--growth", action="store_true", help="instead, time the compiler on long programs")
    arguments = parser.parse_intermixed_args()
    arguments.lanewise = arguments.lanewise.resolve()
    for_gpu = arguments.gpu or arguments.radv
    known = list(FOR_GPU if for_gpu else WORKLOADS)
    for name in arguments.names:
        if not fnmatch.filter(known, name):
            hint = "" if for_gpu else ", and --gpu has those of a GPU's size"
            parser.error(f"no workload is called {name}; there are {', '.join(known)}{hint}")
    patterns = arguments.names or ["*"]
    arguments.names = [
        name
        for name in known
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns)
        and not (arguments.no_models and is_model(name, for_gpu))
    ]
    if arguments.small and (not arguments.gpu or arguments.update_docs):
        parser.error("--small needs --gpu, and its figures are not for --update-docs")
    if arguments.gpu and other_build(arguments):
        parser.error("--gpu takes one build at a time; run it again with --lanewise or --flags")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def chosen(names: list[str]) -> Iterator[tuple[str, Problem, Path]]:
    """Each workload, with its program in a folder that lasts until the next."""
    store.export_missing(filter(None, (WORKLOADS[name].export for name in names)))
    for name in names:
        problem = WORKLOADS[name].make()
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder) / f"{name}.mlir"
            source.write_text(problem.source)
            yield name, problem, source


def other_build(arguments: argparse.Namespace) -> Lanewise | None:
    if arguments.against is None and arguments.against_flags is None:
        return None
    tool = (arguments.against or arguments.lanewise).resolve()
    flags = arguments.flags if arguments.against_flags is None else arguments.against_flags
    return Lanewise(tool, arguments.device, flags, name="other")


def describe_machine(device: dict[str, str], iree: Iree | None) -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    host = f"{len(os.sched_getaffinity(0))} cores of {cpu[1] if cpu else os.uname().machine}"
    return f"{device['name']}, {device['driver']}, on {host}" + (
        f"; IREE {iree.version}" if iree else ""
    )


def measure_speed(arguments: argparse.Namespace, lanewise: Lanewise) -> tuple[str, bool]:
    """The report, and whether Lanewise gave every answer."""
    device = lanewise.profile
    on_gpu = device["kind"] != "CPU"
    iree = None if arguments.no_iree else Iree(device["name"])
    machine = describe_machine(device, iree)
    folder = arguments.output_dir
    race = Race(
        lanewise=lanewise,
        other=other_build(arguments),
        gpu=on_gpu,
        schedule=arguments.schedule,
        iree=iree,
        iree_targets=arguments.iree_target or Iree.targets(on_gpu),
        baselines=arguments.baselines.resolve()
        if arguments.baselines.exists() and not on_gpu
        else None,
        pytorch=arguments.pytorch and PyTorch(pytorch_rival.find_python(), arguments.pytorch),
        rounds=arguments.rounds,
    )
    print(machine, report.table(report.HEADINGS, []), sep="\n\n")
    rows = []
    for name, problem, source in chosen(arguments.names):
        rows.append(race.run(name, WORKLOADS[name], problem, source))
        print(report.line(report.cells(rows[-1])), flush=True)
    print("", report.summary(rows), sep="\n")
    if race.other:
        compared = report.comparison(rows, shlex.join([str(race.other.tool), *race.other.flags]))
        print("", compared, sep="\n")
        (folder / "against.md").write_text(compared + "\n")

    results = [
        dataclasses.asdict(row)
        | {"speedup": {who: row.speedup(who) for who in row.timings if who != "lanewise"}}
        | {"compile_speedup": row.compile_speedup()}
        for row in rows
    ]
    record = {"machine": machine, "geometric_means": report.means(rows), "workloads": results}
    (folder / "speed.json").write_text(json.dumps(record, indent=1) + "\n")
    chart = report.chart(rows, f"Speed-up over IREE on {device['name']}")
    for place in [folder, PAGE.parent] if arguments.update_docs else [folder]:
        (place / "speed.svg").write_text(chart)
    table = report.table(report.HEADINGS, map(report.cells, rows))
    right = all("lanewise" in row.timings for row in rows)
    return f"{machine}.\n\n{report.summary(rows)}\n\n{table}", right


def measure_on_gpu(arguments: argparse.Namespace, lanewise: Lanewise) -> tuple[str, bool]:
    if arguments.update_docs and lanewise.profile["kind"] == "CPU":
        raise Failure(f"{lanewise.profile['name']} is no GPU, so its figures are not for the docs")
    results = gpu.race.measure(arguments, lanewise, arguments.names)
    return gpu.tables.page(results), all(row.ms for row in results.rows.values())


def main() -> None:
    arguments = parse_arguments()
    lanewise = Lanewise(arguments.lanewise, arguments.device, arguments.flags)
    arguments.output_dir.mkdir(parents=True, exist_ok=True)
    if arguments.growth:
        with tempfile.TemporaryDirectory() as folder:
            part, text, right = "growth", growth.measure(lanewise, Path(folder)), True
        print(text)
    elif arguments.gpu:
        part, (text, right) = "gpu", measure_on_gpu(arguments, lanewise)
    elif arguments.radv:
        part, (text, right) = "radv", radv.measure(lanewise, arguments.schedule, arguments.names)
    else:
        part, (text, right) = "speed", measure_speed(arguments, lanewise)
    (arguments.output_dir / f"{part}.md").write_text(text + "\n")
    if arguments.update_docs:
        between = re.compile(f"(?<=<!-- {part} -->).*(?=<!-- end {part} -->)", re.DOTALL)
        PAGE.write_text(between.sub(lambda _: f"\n{text}\n", PAGE.read_text()))
    sys.exit(0 if right else 1)


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"benchmarks/run: {error}")
