"""How the time and memory of `lanewise compile` grow with the number and size of ops."""

from pathlib import Path

import report
from contenders import Lanewise
from processes import output, wall_ms

OPS_A_ROUND = 5
ROUNDS = (2, 20, 200)


def chain(size: int, rounds: int) -> str:
    """Each round transposes a tile, multiplies, sums the rows and subtracts the sums."""
    tile, row = f"vector<{size}x{size}xf32>", f"vector<{size}xf32>"
    steps = "".join(
        f"""
  %t{i} = vector.transpose %v{i}, [1, 0] : {tile} to {tile}
  %p{i} = arith.mulf %t{i}, %v0 : {tile}
  %s{i} = vector.multi_reduction <add>, %p{i}, %zero [1] : {tile} to {row}
  %b{i} = vector.broadcast %s{i} : {row} to {tile}
  %v{i + 1} = arith.subf %p{i}, %b{i} : {tile}"""
        for i in range(rounds)
    )
    return f"""
func.func @main(%v0: {tile}) -> {tile} {{
  %zero = arith.constant dense<0.0> : {row}{steps}
  return %v{rounds} : {tile}
}}"""


def measure(lanewise: Lanewise, folder: Path) -> str:
    source, peak = folder / "chain.mlir", folder / "peak"
    command = lanewise.compile_command(source, "nvidia")

    def cell(size: int, rounds: int) -> str:
        source.write_text(chain(size, rounds))
        # Python's own figure for a child would start from this process's size.
        output(["time", "--format=%M", "--output", peak, *command])
        return f"{wall_ms(command):,.0f} ms, {int(peak.read_text()) * 1024 / 1e6:.0f} MB"

    return report.table(
        ["Vector", *(f"{OPS_A_ROUND * rounds:,} ops" for rounds in ROUNDS)],
        ([f"{size}x{size}", *(cell(size, rounds) for rounds in ROUNDS)] for size in (64, 128, 256)),
    )
