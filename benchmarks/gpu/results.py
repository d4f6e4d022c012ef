"""What a run finds out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from problem import Problem
from processes import Failure


@contextmanager
def recording(failures: dict[str, str], who: str) -> Iterator[None]:
    """Time on a GPU is scarce, so not even a fault of this script may end the run."""
    try:
        yield
    except Exception as error:
        failures[who] = str(error) if isinstance(error, Failure) else repr(error)


def device_ms(report: dict[str, Any]) -> float:
    """From `lanewise bench`: the kernels' timestamps, or wall time on a device without them."""
    return float(sum(kernel["device_ms"] for kernel in report["kernels"]) or report["median_ms"])


@dataclass
class Timed:
    name: str
    size: str = ""
    work: int = 0
    unit: str = ""
    ms: float | None = None
    """On the device, and only with the right answer."""
    failures: dict[str, str] = field(default_factory=dict)

    def describe(self, problem: Problem) -> None:
        self.size = problem.size
        self.work = 2 * problem.multiply_adds or problem.bytes_moved
        self.unit = "FLOP" if problem.multiply_adds else "B"

    @property
    def rate(self) -> float | None:
        """Units a second."""
        return self.work / self.ms * 1e3 if self.ms else None


@dataclass
class Ceiling(Timed):
    tile: str = ""
    """The fastest that gives the right answer."""
    tiles: dict[str, float] = field(default_factory=dict)


@dataclass
class Row(Timed):
    wall_ms: float | None = None
    first_run_seconds: float | None = None
    kernels: list[dict[str, Any]] = field(default_factory=list)
    pytorch_graph_ms: float | None = None
    pytorch_wall_ms: float | None = None
    inductor_graph_ms: float | None = None
    inductor_wall_ms: float | None = None
    iree_wall_ms: float | None = None
    ceiling: str = ""

    def _of(self, graph_ms: float | None, wall_ms: float | None) -> float | None:
        """Neither time counts a launch, or both do."""
        return ratio(graph_ms, self.ms) if graph_ms else ratio(wall_ms, self.wall_ms)

    @property
    def of_pytorch(self) -> float | None:
        return self._of(self.pytorch_graph_ms, self.pytorch_wall_ms)

    @property
    def of_inductor(self) -> float | None:
        return self._of(self.inductor_graph_ms, self.inductor_wall_ms)

    @property
    def times_iree(self) -> float | None:
        return ratio(self.iree_wall_ms, self.wall_ms)


@dataclass
class Results:
    machine: str
    on_gpu: bool
    """At full size, so that the aims apply."""
    pytorch_on_gpu: bool
    absent: dict[str, str] = field(default_factory=dict)
    """Why a peer takes no part."""
    ceilings: dict[str, Ceiling] = field(default_factory=dict)
    rows: dict[str, Row] = field(default_factory=dict)

    def of_ceiling(self, row: Row, name: str) -> float | None:
        return ratio(row.rate, self.ceilings[name].rate) if name in self.ceilings else None


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator and denominator else None
