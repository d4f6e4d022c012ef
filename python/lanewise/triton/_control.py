"""Branches, loops and calls, through which pointers keep their form as far as they can."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from .._ir.builder import Unsupported, current, listed
from .._ir.elements import INDEX
from .._ir.scalars import Scalar, constant, convert, maximum, minimum, spread, where
from ._kernel import Kernel, translates
from ._sums import Source, Sum, next_number
from ._syntax import Op
from ._tiles import Storage, Tile, divided, index_of, source_of, tile_of

_MOST_COUNTS = (1 << 31) - 1
_MOST_BRANCHES = 2000
_T = TypeVar("_T")


@dataclass(frozen=True)
class _Carrier:
    """How a value crosses control flow. A pointer is `base` plus `unit` times what is carried."""

    like: Tile
    storages: tuple[Storage, ...]
    base: Sum | None = None
    unit: int = 1
    is_uniform: bool = True
    step: Sum | None = None
    """If it grows by this in each round of a loop, nothing is carried."""

    @classmethod
    def of(cls, tile: Tile) -> "_Carrier":
        if tile.vector is not None:
            return cls(tile, tile.storages)
        return cls(tile, tile.storages, tile.known, 1 << 30)

    def fitting(self, tile: Tile) -> "_Carrier":
        """Itself, if it can carry that too."""
        fit = replace(self, storages=tuple(dict.fromkeys(self.storages + tile.storages)))
        if self.base is None:
            return fit
        rest = tile.known - self.base
        is_uniform = self.is_uniform and not rest.along
        return replace(fit, unit=min(self.unit, rest.multiple), is_uniform=is_uniform)

    def send(self, tile: Tile) -> Scalar:
        if self.base is None:
            return tile.value
        shape = () if self.is_uniform else tile.shape
        return index_of(divided(tile.known - self.base, self.unit, shape), shape)

    def receive(self, name: str) -> Tile:
        like = replace(self.like, storages=self.storages)
        if self.base is None:
            return like.holding(Scalar(name, like.element, shape=like.shape))
        carried = Scalar(name, INDEX, shape=() if self.is_uniform else like.shape)
        return replace(like, sum=self.base + Sum.of(source_of(carried)) * self.unit)

    def after(self, rounds: Sum) -> Tile:
        assert self.step is not None
        return _with_sum(self.like, self.like.known + self.step * rounds)


def _with_sum(like: Tile, known: Sum) -> Tile:
    if like.vector is None:
        return replace(like, sum=known)
    x = convert(index_of(known, like.shape if known.along else ()), like.element)
    return replace(tile_of(spread(x, like.shape), known), storages=like.storages)


def _sent(carriers: Sequence[_Carrier], tiles: Sequence[Tile]) -> list[tuple[str, str]]:
    pairs = zip(carriers, tiles, strict=True)
    return [each.send(tile).typed() for each, tile in pairs if each.step is None]


def _received(carriers: Sequence[_Carrier], names: Sequence[str], rounds: Sum) -> list[Tile]:
    given = iter(names)
    return [x.receive(next(given)) if x.step is None else x.after(rounds) for x in carriers]


def _types(values: Sequence[tuple[str, str]]) -> str:
    return f"({listed([kind for _, kind in values])})"


def _branch(kernel: Kernel, condition: Tile, *arms: Callable[[], list[Tile]]) -> list[Tile]:
    function, outcomes = current(), []
    head = f"scf.if {condition.value} -> "
    for arm, facts in zip(arms, (condition.facts, condition.denials), strict=True):
        with function.block() as block, kernel.setting(given=(*kernel.given, *facts)):
            outcomes.append((block, arm()))
    carriers = []
    for a, b in zip(outcomes[0][1], outcomes[1][1], strict=True):
        carrier = _Carrier.of(a)
        if a.vector is None:
            # What both have was computed before the branch.
            shared = a.known.part(lambda x, a=a, b=b: a.known.terms[x] == b.known.terms.get(x))  # type: ignore[misc]
            carrier = replace(carrier, base=shared)
        carriers.append(carrier.fitting(a).fitting(b))
    for block, tiles in outcomes:
        with function.block(block):
            function.terminate("scf.yield", sent := _sent(carriers, tiles))
    first, second = (block.indented() for block, _ in outcomes)
    names = function.values(len(sent), f"{head}{_types(sent)} {{", *first, "} else {", *second, "}")
    return _received(carriers, names, Sum())


@translates("scf.if")
def branch(kernel: Kernel, op: Op, condition: Tile) -> list[Tile]:
    return _branch(
        kernel, condition, lambda: kernel.run(op.body(0)), lambda: kernel.run(op.body(1))
    )


@translates("cf.br")
def jump(kernel: Kernel, op: Op, *tiles: Tile) -> list[Tile]:
    return kernel.run(kernel.region[op.successors[0]], tiles)


@translates("cf.cond_br")
def fork(kernel: Kernel, op: Op, condition: Tile, *tiles: Tile) -> list[Tile]:
    """Only `return` makes these, so they form no loop. Each side gets the code that follows."""
    kernel.branches += 1
    if kernel.branches > _MOST_BRANCHES:
        raise Unsupported("too many paths lead past a `return`; use `else` for some")
    first, second = (kernel.region[label] for label in op.successors)
    count = len(first.arguments)
    return _branch(
        kernel,
        condition,
        lambda: kernel.run(first, tiles[:count]),
        lambda: kernel.run(second, tiles[count:]),
    )


@translates(
    "scf.yield scf.condition tt.return tt.reduce.return tt.scan.return tt.map_elementwise.return"
)
def finish(kernel: Kernel, op: Op, *tiles: Tile) -> Sequence[Tile]:
    return tiles


@translates("tt.call")
def call(kernel: Kernel, op: Op, *tiles: Tile) -> list[Tile]:
    return run_function(kernel, kernel.functions[op.attributes["callee"]], tiles)


def run_function(kernel: Kernel, function: Op, tiles: Sequence[Tile]) -> list[Tile]:
    if function in kernel.callers:
        raise Unsupported("a device has no stack for recursion; write a loop")
    callers, values = (*kernel.callers, function), kernel.values.new_child()
    with kernel.setting(values=values, region=function.regions[0], callers=callers):
        return kernel.run(function.body(), tiles)


def _trial(kernel: Kernel, write: Callable[[], _T]) -> _T:
    """Drops the code that it writes, and what that would rest on."""
    with current().block(), kernel.setting(claims=dict(kernel.claims)):
        return write()


def _with_steps(
    kernel: Kernel, first: Sequence[Tile], body: Callable[[list[Tile]], list[Tile]]
) -> list[_Carrier]:
    """Finds the values to which a round adds something that the loop does not change."""
    carriers = [*map(_Carrier.of, first)]
    may_step = [x.sum is not None and (x.vector is None or x.element.bits >= 32) for x in first]
    if not any(may_step):
        return carriers
    start = next_number()

    def one_round() -> list[Sum | None]:
        unknown = (Sum.of(source_of(Scalar(current().fresh(), INDEX))) for _ in first)
        before = [
            _with_sum(x, x.known + next(unknown)) if steps else x
            for x, steps in zip(first, may_step, strict=True)
        ]
        triples = zip(before, body(before), may_step, strict=True)
        return [b.known - a.known if steps else None for a, b, steps in triples]

    return [
        replace(each, step=step)
        if step is not None and all(atom.source.number < start for atom in step.atoms)
        else each
        for each, step in zip(carriers, _trial(kernel, one_round), strict=True)
    ]


def _count_of(low: Tile, high: Tile, step: Tile) -> Scalar:
    length, stride = maximum(index_of(high.known - low.known), 0), index_of(step.known)
    if step.known != 1:
        length = (length + stride - 1) / maximum(stride, 1)
    return minimum(where(stride > 0, length, 0), _MOST_COUNTS)


@translates("scf.for")
def loop(kernel: Kernel, op: Op, low: Tile, high: Tile, step: Tile, *first: Tile) -> list[Tile]:
    if "unsignedCmp" in op.attributes:
        low, high, step = (_unsigned(each) for each in (low, high, step))
    function = current()
    count = _count_of(low, high, step)
    counter = Scalar(function.fresh(), INDEX)

    def body(tiles: list[Tile], done: Sum) -> list[Tile]:
        at = low.known + step.known * done
        own = kernel.values[op.operands[0]]
        with kernel.setting(given=(*kernel.given, high.known - at - 1)):
            return kernel.run(op.body(), [_with_sum(own, at), *tiles])

    def rounds(x: Scalar) -> Sum:
        return Sum.of(Source(x, (), 0, _MOST_COUNTS))

    carriers = _with_steps(kernel, first, lambda tiles: body(tiles, rounds(counter)))
    claims = kernel.claims
    while True:
        kernel.claims, done = dict(claims), rounds(counter)
        names = [function.fresh() for each in carriers if each.step is None]
        with function.block() as block:
            last = body(_received(carriers, names, done), done)
        fitted = [_after_round(x, tile, done) for x, tile in zip(carriers, last, strict=True)]
        if fitted == carriers:
            break
        carriers = fitted
    with function.block(block):
        function.terminate("scf.yield", _sent(carriers, last))
    sent = _sent(carriers, first)
    starts = listed([f"{name} = {value}" for name, (value, _) in zip(names, sent, strict=True)])
    head = f"scf.for {counter} = {constant(0, INDEX)} to {count} step {constant(1, INDEX)} "
    head += f"iter_args({starts}) -> {_types(sent)} {{" if sent else "{"
    results = function.values(len(sent), head, *block.indented(), "}")
    return _received(carriers, results, _rounds_of(low, high, step, count))


def _unsigned(x: Tile) -> Tile:
    whole = convert(x.value, INDEX)
    return tile_of(whole & (1 << x.element.bits) - 1 if x.element.bits < 64 else whole)


def _rounds_of(low: Tile, high: Tile, step: Tile, count: Scalar) -> Sum:
    length, stride = (high.known - low.known).constant, step.known.constant
    if length is not None and stride:
        return Sum.of(len(range(0, length, max(stride, 1))))
    return Sum.of(Source(count, (), 0, _MOST_COUNTS))


def _after_round(carrier: _Carrier, tile: Tile, done: Sum) -> _Carrier:
    if carrier.step is None:
        return carrier.fitting(tile)
    grows_evenly = tile.known == carrier.like.known + carrier.step * (done + 1)
    return carrier if grows_evenly else replace(carrier, step=None)


@translates("scf.while")
def loop_while(kernel: Kernel, op: Op, *first: Tile) -> list[Tile]:
    function, claims, start = current(), kernel.claims, next_number()
    carriers = [*map(_Carrier.of, first)]
    while True:
        kernel.claims = dict(claims)
        names = [function.fresh() for _ in carriers]
        with function.block() as test:
            holds, *passed = kernel.run(op.body(0), _received(carriers, names, Sum()))
            onward = [_onward(tile, start) for tile in passed]
            handed = _sent(onward, passed)
            function.terminate(f"scf.condition({holds.value})", handed)
        inner = [function.fresh() for _ in onward]
        with function.block() as body:
            last = kernel.run(op.body(1), _received(onward, inner, Sum()))
        fitted = [each.fitting(tile) for each, tile in zip(carriers, last, strict=True)]
        if fitted == carriers:
            break
        carriers = fitted
    with function.block(body):
        function.terminate("scf.yield", _sent(carriers, last))
    sent = _sent(carriers, first)
    starts = listed([f"{name} = {value}" for name, (value, _) in zip(names, sent, strict=True)])
    head = f"scf.while {f'({starts}) ' if sent else ''}: {_types(sent)} -> {_types(handed)} {{"
    label = listed([f"{name}: {kind}" for name, (_, kind) in zip(inner, handed, strict=True)])
    lines = [head, *test.indented(), "} do {", f"^step({label}):", *body.indented(), "}"]
    return _received(onward, function.values(len(handed), *lines), Sum())


def _onward(tile: Tile, start: int) -> _Carrier:
    """Out of a loop's test, whose own values end with it."""
    carrier = _Carrier.of(tile)
    if carrier.base is None:
        return carrier
    older = carrier.base.part(lambda product: all(x.source.number < start for x in product))
    return replace(carrier, base=older).fitting(tile)
