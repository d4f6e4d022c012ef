"""What a real GPU's compiler makes of each workload's kernels: RADV's, for a pretend Navi 31."""

import functools
import re
import tempfile
from collections.abc import Iterator, Sequence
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


@functools.cache
def _libraries() -> str:
    return output([Path(__file__).with_name("fetch-radv")]).strip()


def _measure(folder: Path) -> Statistics:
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


def _each(
    lanewise: Lanewise, schedule: str, names: Sequence[str], scratch: Path
) -> Iterator[tuple[str, Statistics]]:
    for name in names:
        source = scratch / f"{name}.mlir"
        source.write_text(store.source(name))
        output(lanewise.compile_command(source, "amd-rdna3", schedule))
        yield f"`{name}`", _measure(source.with_name(lanewise.name))
        if name == "product_f16":
            problem = store.problem(name)
            tile, kernel = next(ceilings.SWEEPS[name](RDNA3, problem))
            yield f"by hand, {tile}", _measure(kernel.folder(problem, scratch))


def measure(lanewise: Lanewise, schedule: str, names: Sequence[str]) -> tuple[str, bool]:
    """Prints a table as it goes. Gives that, and whether no kernel spills."""
    store.export_missing(names)
    lines, spills = [report.table(["Workload", *COLUMNS], [])], 0
    print(*lines)
    with tempfile.TemporaryDirectory() as scratch:
        for title, figures in _each(lanewise, schedule, names, Path(scratch)):
            spills += figures.spills
            lines.append(report.line([title, *(f"{each:,}" for each in astuple(figures))]))
            print(lines[-1], flush=True)
    return "\n".join(lines), spills == 0
