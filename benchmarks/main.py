"""Measures Lanewise beside IREE's Vulkan back end. docs/performance.md gives the method."""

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

import growth
import radv
import report
from contenders import Iree, Lanewise
from exported import store
from problem import Problem
from processes import Failure
from speed import Race
from workloads import WORKLOADS

ROOT = Path(__file__).resolve().parents[1]
BASELINES = ROOT.parent / "shared" / "baselines" / "run"
PAGE = ROOT / "docs" / "performance.md"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benchmarks/run", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"names or patterns among: {' '.join(WORKLOADS)}")
    add("--lanewise", type=Path, default=ROOT / "build/bin/lanewise", help="the tool to measure")
    add("--device", default="", help="as for `lanewise`")
    add("--schedule", default="", help="as for `lanewise`")
    add("--flags", type=shlex.split, default=[], help="for `lanewise compile`, as --flags='...'")
    add("--against", type=Path, metavar="TOOL", help="another build, to time in the same turns")
    add("--against-flags", type=shlex.split, help="other --flags, to time in the same turns")
    add("--no-iree", action="store_true", help="measure Lanewise alone")
    add("--no-models", action="store_true", help="leave out the models, which need PyTorch")
    add("--iree-target", action="append", help="an --iree-vulkan-target to try; repeatable")
    add("--baselines", type=Path, default=BASELINES, help="script that times GLSL products")
    add("--pytorch", metavar="DEVICE", help="time the gpu_ workloads in PyTorch too, as on `cuda`")
    add("--rounds", type=int, default=3, help="turns that each contender gets")
    add("--output-dir", type=Path, default=ROOT / "build/benchmarks", help="receives the reports")
    add("--update-docs", action="store_true", help=f"also put the table in {PAGE.name}")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--radv", action="store_true", help="instead, list registers and spills on AMD RDNA3")
    instead("--growth", action="store_true", help="instead, time the compiler on long programs")
    arguments = parser.parse_args()
    arguments.lanewise = arguments.lanewise.resolve()
    for name in arguments.names:
        if not fnmatch.filter(WORKLOADS, name):
            parser.error(f"no workload is called {name}; there are {', '.join(WORKLOADS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def chosen(arguments: argparse.Namespace, gpu: bool) -> Iterator[tuple[str, Problem, Path]]:
    """Each workload, with its program in a folder that lasts until the next."""
    names = []
    for name, workload in WORKLOADS.items():
        named = any(fnmatch.fnmatch(name, pattern) for pattern in arguments.names)
        usual = not arguments.names and (gpu or not workload.gpu_only)
        if (named or usual) and not (workload.model and arguments.no_models):
            names.append(name)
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
    gpu = device["kind"] != "CPU"
    iree = None if arguments.no_iree else Iree(device["name"])
    machine = describe_machine(device, iree)
    folder = arguments.output_dir
    race = Race(
        lanewise=lanewise,
        other=other_build(arguments),
        gpu=gpu,
        schedule=arguments.schedule,
        iree=iree,
        iree_targets=arguments.iree_target or Iree.targets(gpu),
        baselines=arguments.baselines.resolve()
        if arguments.baselines.exists() and not gpu
        else None,
        pytorch_device=arguments.pytorch,
        rounds=arguments.rounds,
    )
    print(machine, report.table(report.HEADINGS, []), sep="\n\n")
    rows = []
    for name, problem, source in chosen(arguments, gpu):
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


def main() -> None:
    arguments = parse_arguments()
    lanewise = Lanewise(arguments.lanewise, arguments.device, arguments.flags)
    arguments.output_dir.mkdir(parents=True, exist_ok=True)
    if arguments.growth:
        with tempfile.TemporaryDirectory() as folder:
            part, text, right = "growth", growth.measure(lanewise, Path(folder)), True
        print(text)
    elif arguments.radv:
        sources = (s for name, _, s in chosen(arguments, gpu=False) if not WORKLOADS[name].schedule)
        iree = None if arguments.no_iree else Iree()
        part, (text, right) = "radv", radv.measure(lanewise, iree, arguments.schedule, sources)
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
