"""Branches, loops and assertions."""

from collections.abc import Callable, Sequence
from typing import Any

from .builder import Unsupported, current, listed, quoted
from .elements import BOOL
from .indices import Index, Size, named, scalar_of
from .scalars import Condition, Scalar, convert, equal

State = Sequence[Scalar]


def assert_that(condition: Condition, message: str) -> None:
    if condition is not True:
        current().statement(f"cf.assert {convert(condition, BOOL)}, {quoted(message)}")


def check(condition: Condition, message: str) -> None:
    """An assertion that `checks=False` drops."""
    if current().checks:
        assert_that(condition, message)


def fixed(number: Any) -> Any:
    """For a number that the code's structure depends on, such as a convolution's stride."""
    if not isinstance(number, Scalar):
        return number
    if not (specialize := current().specialize):
        raise Unsupported("it needs a number to be static")
    value = specialize(number)
    assert_that(equal(number, value), f"the program was compiled for a size or setting of {value}")
    return value


def settled(size: Size) -> Size:
    """For a size that a model does not vary, and that a faster kernel needs to know."""
    return fixed(size) if current().example else size


def only_if(condition: Condition, then: Callable[[], Scalar], otherwise: Scalar) -> Scalar:
    """Unlike `where`, it evaluates `then` only if the condition holds."""
    if isinstance(condition, bool):
        return then() if condition else otherwise
    function = current()
    head, other = f"scf.if {condition} -> {otherwise.element} {{", otherwise.typed()
    with function.block() as first:
        function.terminate("scf.yield", [then().typed()])
    with function.block() as second:
        function.terminate("scf.yield", [other])
    [name] = function.values(1, head, *first.indented(), "} else {", *second.indented(), "}")
    return Scalar(name, otherwise.element)


def _like(state: State, names: Sequence[str] = ()) -> list[Scalar]:
    names = names or [current().fresh() for _ in state]
    return [Scalar(name, x.element, shape=x.shape) for name, x in zip(names, state, strict=True)]


def _starting(carried: State, state: State) -> str:
    return listed([f"{inner} = {first}" for inner, first in zip(carried, state, strict=True)])


def repeat(first: Size, end: Size, state: State, step: Callable[[Index, State], State]) -> State:
    function, carried = current(), _like(state)
    counter = function.fresh()
    head = (
        f"scf.for {counter} = {scalar_of(first)} to {scalar_of(end)} step {scalar_of(1)} "
        f"iter_args({_starting(carried, state)}) -> ({listed([x.type for x in state])}) {{"
    )
    with function.block() as body:
        function.terminate("scf.yield", [x.typed() for x in step(named(counter), carried)])
    return _like(state, function.values(len(state), head, *body.indented(), "}"))


def repeat_while(
    state: State, holds: Callable[[State], Scalar], step: Callable[[State], State]
) -> State:
    function, tested, carried = current(), _like(state), _like(state)
    types = listed([x.element for x in state])
    head = f"scf.while ({_starting(tested, state)}) : ({types}) -> ({types}) {{"
    with function.block() as before:
        function.terminate(f"scf.condition({holds(tested)})", [x.typed() for x in tested])
    with function.block() as after:
        function.terminate("scf.yield", [x.typed() for x in step(carried)])
    label = f"^step({listed([f'{x}: {x.element}' for x in carried])}):"
    lines = [head, *before.indented(), "} do {", label, *after.indented(), "}"]
    return _like(state, function.values(len(state), *lines))
