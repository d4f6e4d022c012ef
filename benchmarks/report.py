"""The timings as a Markdown table and as a chart."""

import math
import statistics
from collections.abc import Iterable, Sequence
from xml.sax.saxutils import escape

from contenders import Iree
from speed import Row

HEADINGS = [
    *("Workload", "Size", "ms", "IREE ms", "Speed-up", "Rate", "Of limit"),
    *("Compile ms", "IREE compile ms", "IREE target"),
]


def line(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def bullets(notes: Iterable[str]) -> str:
    return "\n".join(f"- {note}" for note in notes)


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3}f}"


def cells(row: Row) -> list[str]:
    own, iree = row.timings.get("lanewise"), row.timings.get("iree")
    speedup, share = row.speedup("iree"), row.speedup("limit")
    work, unit = (
        (2 * row.multiply_adds, "GFLOP/s") if row.multiply_adds else (row.bytes_moved, "GB/s")
    )
    return [
        f"`{row.name}`",
        row.size,
        figure(own.ms) if own else "fails",
        figure(iree.ms) if iree else "fails" if "iree" in row.failures else "",
        f"**{figure(speedup)}**" if speedup and speedup < 1 else figure(speedup),
        f"{figure(work / own.ms / 1e6)} {unit}" if own else "",
        f"{share:.0%}" if share else "",
        figure(own.compile_ms if own else None),
        figure(iree.compile_ms if iree else None),
        iree.variant.replace(Iree.DEFAULT_TARGET, "default") if iree else "",
    ]


def means(rows: Sequence[Row]) -> dict[str, float]:
    """Geometric means of IREE's time over Lanewise's, where both gave the right answer."""
    ratios = {
        "run": [row.speedup("iree") for row in rows],
        "run_f32_products": [row.speedup("iree") for row in rows if row.f32_product],
        "compile": [row.compile_speedup() for row in rows],
    }
    return {
        name: statistics.geometric_mean(filter(None, values))
        for name, values in ratios.items()
        if any(values)
    }


def summary(rows: Sequence[Row]) -> str:
    names = {"run": "runs", "run_f32_products": "runs f32 products", "compile": "compiles"}
    notes = [
        f"By geometric mean, Lanewise {names[name]} {figure(mean)} times as fast as IREE."
        for name, mean in means(rows).items()
    ]
    compared = {row.name: ratio for row in rows if (ratio := row.speedup("iree"))}
    if compared:
        losses = ", ".join(f"`{name}`" for name, ratio in compared.items() if ratio < 1)
        notes.append(f"Of {len(compared)} workloads in the means, it loses {losses or 'none'}.")
    for row in rows:
        for who, other in row.timings.items():
            if who not in ("lanewise", "iree", "limit", "other") and (ratio := row.speedup(who)):
                rival = f"`{other.variant}` ({figure(other.ms)} ms)"
                notes.append(f"`{row.name}` is {figure(ratio)} times as fast as {rival}.")
    for row in rows:
        notes += [f"`{row.name}` fails in {who}: {why}" for who, why in row.failures.items()]
    return bullets(notes)


def comparison(rows: Sequence[Row], other: str) -> str:
    """Lanewise's times over those of another build, or of other flags."""
    headings = ["Workload", "ms", "Other ms", "Ratio", "Compile ms", "Other compile ms", "Ratio"]
    lines, runs, compiles, changed = [], {}, [], []
    for row in rows:
        speedup, compile_speedup = row.speedup("other"), row.compile_speedup("other")
        if not (speedup and compile_speedup):
            continue
        ours, theirs = row.timings["lanewise"], row.timings["other"]
        runs[row.name], same = 1 / speedup, ours.code == theirs.code
        compiles.append(1 / compile_speedup)
        changed += [] if same else [runs[row.name]]
        times = [ours.ms, theirs.ms, runs[row.name], ours.compile_ms, theirs.compile_ms]
        lines.append([f"`{row.name}`", *map(figure, [*times, compiles[-1]]), "yes" * same])
    if not lines:
        return f"No workload ran in both Lanewise and `{other}`."
    mean = statistics.geometric_mean
    slower = ", ".join(f"`{name}`" for name, ratio in runs.items() if ratio > 1) or "none"
    notes = [
        f"By geometric mean, a call takes {mean(runs.values()):.3f} times as long,"
        f" and compiling {mean(compiles):.3f} times.",
        f"Of {len(runs)} workloads, these are slower: {slower}.",
    ]
    if 0 < len(changed) < len(runs):
        notes.append(f"Where the code differs, a call takes {mean(changed):.3f} times as long.")
    opening = f"Against `{other}`, a ratio over 1 is a loss, or noise if the code is the same."
    return "\n\n".join([opening, table([*headings, "Same code"], lines), bullets(notes)])


def chart(rows: Sequence[Row], title: str) -> str:
    """A bar for each workload's speed-up over IREE, on a logarithmic axis."""
    bars = {row.name: ratio for row in rows if (ratio := row.speedup("iree"))}
    low = math.floor(math.log2(min([0.5, *bars.values()])))
    high = math.ceil(math.log2(max([4, *bars.values()])))
    left, width, top, pitch = 150, 520, 56, 20
    bottom = top + pitch * len(bars)

    def at(ratio: float) -> int:
        return round(left + width * (math.log2(ratio) - low) / (high - low))

    def text(x: int, y: int, anchor: str, words: str) -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    def box(x: int, y: int, across: int, down: int, colour: str) -> str:
        return f'<rect x="{x}" y="{y}" width="{across}" height="{down}" fill="{colour}"/>'

    size = (left + width + 50, bottom + 12)
    parts = [box(0, 0, *size, "white"), text(10, 20, "start", title)]
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(box(at(tick), top, 1, bottom - top, "black" if tick == 1 else "#ddd"))
        parts.append(text(at(tick), top - 8, "middle", f"{tick:g}x"))
    for y, (name, ratio) in zip(range(top, bottom, pitch), bars.items(), strict=True):
        start, end = sorted([at(1), at(ratio)])
        parts.append(box(start, y + 3, end - start, 14, "#2a6fb0" if ratio >= 1 else "#c0392b"))
        parts += [
            text(left - 8, y + 14, "end", name),
            text(end + 5, y + 14, "start", figure(ratio)),
        ]
    frame = f'width="{size[0]}" height="{size[1]}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
