"""Times each workload's contenders in turns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import contenders
import limits
from contenders import Contender, Iree, Lanewise
from problem import Problem
from processes import Failure
from pytorch_rival import PyTorch
from workloads import WORKLOADS, Workload


@dataclass
class Timing:
    ms: float
    compile_ms: float | None
    variant: str
    code: int | None = None


@dataclass
class Row:
    name: str
    size: str
    f32_product: bool
    multiply_adds: int
    bytes_moved: int
    timings: dict[str, Timing] = field(default_factory=dict)
    """By contender. `limit` is the time in which the device's limit would do the work."""
    failures: dict[str, str] = field(default_factory=dict)

    def speedup(self, over: str) -> float | None:
        own, other = self.timings.get("lanewise"), self.timings.get(over)
        return other.ms / own.ms if own and other else None

    def compile_speedup(self, over: str = "iree") -> float | None:
        own, other = (self.timings.get(name) for name in ("lanewise", over))
        if own and other and own.compile_ms and other.compile_ms:
            return other.compile_ms / own.compile_ms
        return None


@dataclass(frozen=True)
class Race:
    lanewise: Lanewise
    other: Lanewise | None
    gpu: bool
    schedule: str
    iree: Iree | None
    iree_targets: list[str]
    baselines: Path | None
    pytorch: PyTorch | None
    rounds: int

    def _twin(self, name: str, parent: Path) -> Contender:
        problem, source = WORKLOADS[name].make(), parent / name / f"{name}.mlir"
        source.parent.mkdir()
        source.write_text(problem.source)
        return replace(self.lanewise.enter(problem, source, self.schedule), variant=name)

    def _entries(
        self, workload: Workload, problem: Problem, source: Path
    ) -> dict[str, Callable[[], Contender]]:
        schedule = ",".join(filter(None, [workload.schedule, self.schedule]))
        entries = {"lanewise": partial(self.lanewise.enter, problem, source, schedule)}
        if self.other:
            entries["other"] = partial(self.other.enter, problem, source, schedule)
        if workload.twin:
            entries["twin"] = partial(self._twin, workload.twin, source.parent)
        if self.iree and not workload.schedule:
            # A model takes IREE many seconds to compile, and on a CPU only its default is right.
            targets = self.iree_targets[: 1 if workload.model and not self.gpu else None]
            iree = Iree(self.iree.device_name, workload.iree_seconds or self.iree.seconds)
            entries["iree"] = partial(iree.enter, problem, source, targets)
        if self.baselines and workload.baseline:
            entries["baseline"] = partial(contenders.baseline, self.baselines, workload.baseline)
        if self.pytorch and workload.export:
            wall_ms = partial(self.pytorch.wall_ms, workload.export, problem, source.parent)
            entries["pytorch"] = partial(Contender, lambda _: wall_ms(), variant="pytorch")
        return dict(entries)

    def run(self, name: str, workload: Workload, problem: Problem, source: Path) -> Row:
        row = Row(
            name, problem.size, workload.f32_product, problem.multiply_adds, problem.bytes_moved
        )
        bound, scale = limits.limit(self.lanewise, problem, source.parent, self.gpu)
        entered = {"limit": bound}

        @contextmanager
        def dropping_out(who: str) -> Iterator[None]:
            try:
                yield
            except Failure as failure:
                row.failures[who] = str(failure)
                entered.pop(who, None)

        for who, enter in self._entries(workload, problem, source).items():
            with dropping_out(who):
                entered[who] = enter()
        for _ in range(self.rounds):
            for who, contender in list(entered.items()):
                with dropping_out(who):
                    contender.take_turn()
                    contender.take_compiler_turn()
        bound.ms *= scale
        row.timings = {
            who: Timing(c.ms, c.compile_ms, c.variant, c.code) for who, c in entered.items()
        }
        return row
