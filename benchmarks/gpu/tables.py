"""A run's results as Markdown and as JSON."""

import dataclasses
import json
import statistics
from pathlib import Path

from report import bullets, figure, line, table

from gpu import aims
from gpu.results import Ceiling, Results, Row, Timed

CEILINGS_HEAD = table(["Ceiling", "Size", "us", "Rate", "Best tile"], [])
_RATIOS = ["Of PyTorch", "Of Inductor", "Times IREE", "Of ceiling"]
ROWS_HEAD = table(["Workload", "Size", "us", "Rate", "PyTorch us", *_RATIOS], [])
WALL = " (wall)"


def _microseconds(ms: float | None) -> str:
    return figure(ms and ms * 1e3)


def _rate(timed: Timed) -> str:
    if not timed.rate:
        return ""
    scale, prefix = (1e12, "T") if timed.unit == "FLOP" and timed.rate >= 1e12 else (1e9, "G")
    return f"{figure(timed.rate / scale)} {prefix}{timed.unit}/s"


def opening(results: Results) -> str:
    warning = (
        ""
        if results.on_gpu
        else " This is a trial at small sizes, and its times say nothing about a GPU."
    )
    return f"{results.machine}.{warning}"


def ceiling_line(ceiling: Ceiling) -> str:
    time = _microseconds(ceiling.ms) or "skipped"
    return line([f"`{ceiling.name}`", ceiling.size, time, _rate(ceiling), ceiling.tile])


def row_line(results: Results, row: Row) -> str:
    share = results.of_ceiling(row, row.ceiling)
    pytorch = _microseconds(row.pytorch_graph_ms)
    if not pytorch and row.pytorch_wall_ms:
        pytorch = _microseconds(row.pytorch_wall_ms) + WALL
    cells = [
        f"`{row.name}`",
        row.size,
        _microseconds(row.ms) or "fails",
        _rate(row),
        "fails" if "PyTorch" in row.failures else pytorch,
        figure(row.of_pytorch),
        "fails" if "Inductor" in row.failures else figure(row.of_inductor),
        "fails" if "IREE" in row.failures else figure(row.times_iree),
        f"{share:.0%}" if share else "",
    ]
    return line(cells)


def summary(results: Results) -> str:
    rows = results.rows.values()
    notes = [f"{sum(bool(row.ms) for row in rows)} of {len(rows)} workloads are right."]
    for peer, ratios in [
        ("PyTorch", [row.of_pytorch for row in rows if row.of_pytorch]),
        ("Inductor", [row.of_inductor for row in rows if row.of_inductor]),
        ("IREE", [row.times_iree for row in rows if row.times_iree]),
    ]:
        if ratios:
            mean = figure(statistics.geometric_mean(ratios))
            notes.append(f"Over {len(ratios)}, the geometric mean is {mean} times {peer}'s speed.")
    if any(row.pytorch_wall_ms and not row.pytorch_graph_ms for row in rows):
        notes.append("Where PyTorch has a wall time, the ratio is to Lanewise's wall time.")
    notes += [f"{peer} takes no part: {why}" for peer, why in results.absent.items()]
    for ceiling in results.ceilings.values():
        for tile, why in ceiling.failures.items():
            notes.append(f"The ceiling `{ceiling.name}` skips {tile}: {why}")
    for row in rows:
        notes += [f"`{row.name}` fails in {who}: {why}" for who, why in row.failures.items()]
    verdicts = table(["Work", "Aim", "Worst", "Verdict"], aims.verdicts(results))
    return f"{verdicts}\n\n{bullets(notes)}"


def page(results: Results) -> str:
    rows = [ROWS_HEAD, *(row_line(results, row) for row in results.rows.values())]
    ceilings = [CEILINGS_HEAD, *map(ceiling_line, results.ceilings.values())]
    return "\n\n".join([opening(results), summary(results), "\n".join(rows), "\n".join(ceilings)])


def save(results: Results, folder: Path) -> None:
    (folder / "gpu.json").write_text(json.dumps(dataclasses.asdict(results), indent=1) + "\n")
    (folder / "gpu.md").write_text(page(results) + "\n")
