"""What a real GPU's compiler makes of each workload's kernels: RADV's, for a pretend Navi 31."""

import functools
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import report
from contenders import Lanewise
from exported import store
from gpu import ceilings
from processes import Failure, finish, output

LOADER = Path(__file__).resolve().parents[1] / "build" / "benchmarks" / "load_kernels"
COLUMNS = ["Kernels", "Registers", "Spills", "Subgroups a SIMD", "Inverse throughput"]
# As much of RDNA3 as the hand-written product asks about.
RDNA3 = {
    "features": ceilings.MATRIX_FEATURES,
    "subgroup_size": 32,
    "matrices": [
        {"m": 16, "n": 16, "k": 16, "input": "f16", "accumulator": sums} for sums in ("f16", "f32")
    ],
}


@dataclass(frozen=True)
class Statistics:
    """Of several kernels: the worst of each figure, but sums of spills and inverse throughput."""

    kernels: int
    registers: int
    spills: int
    occupancy: int
    inverse_throughput: int

    def cells(self) -> list[str]:
        return [f"{figure:,}" for figure in astuple(self)]


@functools.cache
def _libraries() -> str:
    return output([Path(__file__).with_name("fetch-radv")]).strip()


def statistics_of(folder: Path) -> Statistics:
    environment = {
        "VK_DRIVER_FILES": f"{_libraries()}/radv.json",
        "LD_LIBRARY_PATH": _libraries(),
        "RADV_FORCE_FAMILY": "navi31",
        "RADV_DEBUG": "shaderstats,nocache",
    }
    files = list(folder.glob("*.spv"))
    log = finish([LOADER, *files], environment).stderr.split("=== kernels ===")[1]

    def each(figure: str) -> list[int]:
        return [int(number) for number in re.findall(rf"^{figure}: (\d+)", log, re.MULTILINE)]

    if len(each("VGPRs")) != len(files):
        raise Failure("RADV did not report on every kernel")
    return Statistics(
        kernels=len(files),
        registers=max(each("VGPRs")),
        # An array that is indexed by a variable goes to scratch memory without counting as a spill.
        spills=sum(each("Spilled [SV]GPRs")) + sum(size > 0 for size in each("Scratch size")),
        occupancy=min(each("Subgroups per SIMD")),
        inverse_throughput=sum(each("Inverse Throughput")),
    )


def _by_hand(scratch: Path) -> tuple[str, Path]:
    problem = store.problem("product_f16")
    tile, kernel = next(ceilings.SWEEPS["product_f16"](RDNA3, problem))
    return f"by hand, {tile}", kernel.folder(problem, scratch)


def measure(lanewise: Lanewise, schedule: str, names: Sequence[str]) -> tuple[str, bool]:
    """Prints a table as it goes. Gives that, and whether all compiles without a spill."""
    store.export_missing(names)
    lines, faults = [report.table(["Workload", *COLUMNS], [])], 0
    print(*lines)

    def add(title: str, figures: Iterable[str]) -> None:
        lines.append(report.line([title, *figures]))
        print(lines[-1], flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            source = Path(scratch) / f"{name}.mlir"
            source.write_text(store.source(name))
            try:
                output(lanewise.compile_command(source, "amd-rdna3", schedule))
            except Failure as failure:
                add(f"`{name}`", [str(failure)])
                faults += 1
                continue
            figures = statistics_of(source.with_name(lanewise.name))
            faults += figures.spills
            add(f"`{name}`", figures.cells())
            if name == "product_f16":
                title, folder = _by_hand(Path(scratch))
                add(title, statistics_of(folder).cells())
    return "\n".join(lines), faults == 0
