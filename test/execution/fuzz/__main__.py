"""Runs one program for each seed. With the same --folder, a second run goes on from the first."""

import argparse
import json
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import harness

from .trial import FAMILIES, Fuzzer, family_of

BATCH = 100
"""Progress is saved after so many seeds."""


def parse_options():
    parser = argparse.ArgumentParser("scripts/fuzz", description=__doc__)
    add = parser.add_argument
    add("first", type=int, help="the first seed")
    add("end", type=int, help="the seed after the last")
    add("--family", choices=FAMILIES, action="append", help="may be repeated; default: all")
    add("--tool", type=Path, help="another `lanewise` to compile with")
    add("--folder", type=Path, default=harness.BIN.parent / "fuzz", help="for the log and failures")
    add("--profiles", type=int, default=Fuzzer.simulated, help="to simulate for each program")
    add("--lavapipe", type=float, default=Fuzzer.on_device, help="the share that runs there too")
    add("--validate", type=float, default=Fuzzer.validated, help="the share for spirv-val")
    add("--reduce", type=int, default=20, help="how many failures of each family and kind")
    options = parser.parse_args()
    if options.tool and not options.tool.is_file():
        parser.error(f"--tool: there is no file {options.tool}")
    return options


def run_batch(fuzzer, programs, options, reduced):
    """Gives the counts of each family."""
    counts = defaultdict(Counter)
    for family, seed in programs:
        fuzzer.counts, began = counts[family], time.monotonic()
        found = fuzzer.trial(family, seed)
        counts[family]["seconds"] += time.monotonic() - began
        if not found:
            continue
        kind, name = found[1].kind, f"{family}-{seed}"
        reduced[family, kind] += 1
        if reduced[family, kind] <= options.reduce:
            fuzzer.counts, name = Counter(), options.folder / f"{name}.mlir"
            name.write_text(fuzzer.reduce(family, seed, *found))
        print(f"{name}: {kind}", flush=True)
    return counts


def main():
    options = parse_options()
    options.folder.mkdir(parents=True, exist_ok=True)
    log = options.folder / "done.jsonl"
    log.touch()
    done = [json.loads(line) for line in log.read_text().splitlines()]
    seen = {tuple(program) for entry in done for program in entry["programs"]}
    families, reduced = options.family or list(FAMILIES), Counter()

    with Fuzzer(options.tool, options.profiles, options.lavapipe, options.validate) as fuzzer:
        for start in range(options.first, options.end, BATCH):
            seeds = range(start, min(start + BATCH, options.end))
            programs = [(family_of(seed, families), seed) for seed in seeds]
            if programs := [program for program in programs if program not in seen]:
                counts = run_batch(fuzzer, programs, options, reduced)
                done.append({"programs": programs, "counts": counts})
                with log.open("a") as out:
                    print(json.dumps(done[-1]), file=out)

    totals = defaultdict(Counter)
    for entry in done:
        for family, counts in entry["counts"].items():
            totals[family].update(counts)
            totals["total"].update(counts)
    for family in filter(totals.get, [*FAMILIES, "total"]):
        print(f"{family}: {', '.join(f'{round(n)} {what}' for what, n in totals[family].items())}")
    return totals["total"]["failed"] > 0


sys.exit(main())
