"""What Lanewise is meant to reach on a GPU, untuned."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from exported.cases import FOR_GPU

from gpu.ceilings import ceiling_of
from gpu.results import Results, ratio

PYTORCH, ALIGNED = "PyTorch", "Lanewise's `product_f16`"
_BANDWIDTH_BOUND = [
    name for name, case in FOR_GPU.items() if not (case.multiply_adds or name.startswith("model_"))
]


@dataclass(frozen=True)
class Aim:
    work: str
    names: list[str]
    least: float
    peer: str
    """PYTORCH, ALIGNED, a ceiling, or empty for each workload's own ceiling."""
    by_mean: bool = False

    def share(self, results: Results, name: str) -> float | None:
        if not (row := results.rows.get(name)):
            return None
        if self.peer == PYTORCH:
            return row.of_pytorch
        if self.peer == ALIGNED:
            aligned = results.rows.get("product_f16")
            return ratio(row.rate, aligned.rate if aligned else None)
        return results.of_ceiling(row, self.peer or row.ceiling)


AIMS = [
    Aim("f16, bf16 and f32 products", ["product_f16", "product_bf16", "product_f32"], 0.95, ""),
    Aim("Attention", ["attention", "attention_written", "attention_causal"], 0.85, ""),
    Aim(
        "Ragged and dynamic products",
        ["product_f16_ragged", "product_f16_odd", "product_f16_dynamic"],
        0.85,
        ALIGNED,
    ),
    Aim("3x3 and 1x1 convolutions", ["conv_3x3", "conv_1x1"], 0.6, ALIGNED),
    Aim("Bandwidth-bound work", _BANDWIDTH_BOUND, 0.8, "copy"),
    Aim("The geometric mean", list(FOR_GPU), 0.9, PYTORCH, by_mean=True),
    Aim("Every workload", list(FOR_GPU), 0.3, PYTORCH),
    Aim("BERT", ["model_bert"], 0.5, PYTORCH),
]


def ceilings_for(name: str) -> set[str]:
    return {ceiling_of(name), *(["copy"] if name in _BANDWIDTH_BOUND else [])}


def verdicts(results: Results) -> Iterator[list[str]]:
    """For each aim with a figure: the work, the aim, the worst share, and the verdict."""
    for aim in AIMS:
        shares = {name: share for name in aim.names if (share := aim.share(results, name))}
        if not shares:
            continue
        worst = statistics.geometric_mean(shares.values()) if aim.by_mean else min(shares.values())
        if not results.on_gpu or (aim.peer == PYTORCH and not results.pytorch_on_gpu):
            verdict = "does not apply"
        elif worst < aim.least:
            short = [f"`{name}`" for name, share in shares.items() if share < aim.least]
            verdict = "missed" if aim.by_mean else f"missed by {', '.join(short)}"
        elif len(shares) < len(aim.names):
            verdict = f"open: {len(shares)} of {len(aim.names)} have a figure"
        else:
            verdict = "met"
        peer = {"": "the ceiling", "copy": "a copy"}.get(aim.peer, aim.peer)
        yield [aim.work, f"{aim.least:.0%} of {peer}", f"{worst:.0%}", verdict]
