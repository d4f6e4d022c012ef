"""Runs a range of seeds. A second call with the same --folder goes on where the first stopped."""

import argparse
import json
import resource
import sys
from collections import Counter
from pathlib import Path

from .trial import BATCH, LEVELS, Fuzzer


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def main():
    parser = argparse.ArgumentParser("scripts/fuzz", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, help="the seed after the last")
    parser.add_argument("--level", choices=LEVELS, action="append", help="default: all three")
    parser.add_argument("--bin", type=Path, default=Fuzzer.binaries, help="where the tools are")
    parser.add_argument("--folder", type=Path, default=Fuzzer.binaries.parent / "fuzz")
    parser.add_argument("--profiles", type=int, default=1, help="to simulate for each program")
    parser.add_argument("--lavapipe", type=float, default=0.1, help="the share that runs there too")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    log = options.folder / "done.jsonl"
    log.touch()
    done = [json.loads(line) for line in log.read_text().splitlines()]
    seen = {(entry["level"], seed) for entry in done for seed in entry["seeds"]}

    for start in range(options.first // BATCH * BATCH, options.end, BATCH):
        for level in options.level or LEVELS:
            seeds = range(max(start, options.first), min(start + BATCH, options.end))
            seeds = [seed for seed in seeds if (level, seed) not in seen]
            if not seeds:
                continue
            fuzzer, began = Fuzzer(options.bin, options.profiles, options.lavapipe), cpu_seconds()
            failures = list(fuzzer.batch(level, seeds))
            fuzzer.counts["CPU seconds"] = round(cpu_seconds() - began, 2)
            for seed, setup, failure in failures:
                file = options.folder / f"{level}-{seed}.mlir"
                file.write_text(fuzzer.reduce(level, seed, setup, failure))
                print(f"{file}: {failure.args[0]}", flush=True)
            done.append({"level": level, "seeds": seeds, "counts": fuzzer.counts})
            with log.open("a") as out:
                print(json.dumps(done[-1]), file=out)

    totals = {level: Counter() for level in LEVELS}
    for entry in done:
        totals[entry["level"]].update(entry["counts"])
    for level, counts in totals.items():
        print(f"{level}: {', '.join(f'{round(n)} {what}' for what, n in counts.items())}")
    return any(counts["failed"] for counts in totals.values())


sys.exit(main())
