"""What a real GPU's compiler makes of each workload's kernels: RADV's, for a pretend Navi 31."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import report
from contenders import Iree, Lanewise
from limits import KERNELS
from processes import Failure, finish, output

COLUMNS = ["Kernels", "Registers", "Spills", "Subgroups a SIMD", "Instructions"]
OP_ENTRY_POINT = 15


@dataclass(frozen=True)
class Statistics:
    """Of several kernels: the worst of each figure, but sums of spills and instructions."""

    kernels: int
    registers: int
    spills: int
    occupancy: int
    instructions: int


def _entry_point(kernel: Path) -> str:
    code = kernel.read_bytes()
    words, at = memoryview(code).cast("I"), 5
    while words[at] & 0xFFFF != OP_ENTRY_POINT:
        at += words[at] >> 16
    return code[4 * (at + 3) :].partition(b"\0")[0].decode()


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
    pairs = [part for file in folder.glob("*.spv") for part in (str(file), _entry_point(file))]
    log = finish([KERNELS / "load_kernels", *pairs], environment).stderr.split("=== kernels ===")[1]

    def each(figure: str) -> list[int]:
        return [int(number) for number in re.findall(rf"^{figure}: (\d+)", log, re.MULTILINE)]

    if 2 * len(each("VGPRs")) != len(pairs):
        raise Failure("RADV did not report on every kernel")
    return Statistics(
        kernels=len(pairs) // 2,
        registers=max(each("VGPRs")),
        # An array that is indexed by a variable goes to scratch memory without counting as a spill.
        spills=sum(each("Spilled [SV]GPRs")) + sum(size > 0 for size in each("Scratch size")),
        occupancy=min(each("Subgroups per SIMD")),
        instructions=sum(each("Instructions")),
    )


def _of_iree(iree: Iree, source: Path) -> list[str]:
    folder = source.with_name("binaries")
    try:
        dump = f"--iree-hal-dump-executable-binaries-to={folder}"
        output([*iree.compile_command(source, "rdna3"), dump])
        return [f" ({figure:,})" for figure in vars(_measure(folder)).values()]
    except Failure:
        return [" (fails)"] + [""] * (len(COLUMNS) - 1)


def measure(
    lanewise: Lanewise, iree: Iree | None, schedule: str, sources: Iterable[Path]
) -> tuple[str, bool]:
    """Prints a table as it goes. Gives that, and whether none of Lanewise's kernels spills."""
    lines, spills = [report.table(["Workload", *COLUMNS], [])], 0
    print(*lines)
    for source in sources:
        output(lanewise.compile_command(source, "amd-rdna3", schedule))
        own = _measure(source.with_name("compiled"))
        spills += own.spills
        others = _of_iree(iree, source) if iree else [""] * len(COLUMNS)
        cells = [f"{a:,}{b}" for a, b in zip(vars(own).values(), others, strict=True)]
        lines.append(report.line([f"`{source.stem}`", *cells]))
        print(lines[-1], flush=True)
    return "\n".join(lines), spills == 0
