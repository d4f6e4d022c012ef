"""One call's numbers, for a function that serves all calls of which the same facts hold."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .builder import Unsupported
from .indices import Index, Size, named
from .scalars import Scalar

Formula = Callable[[Sequence[Any]], Any]
"""Of a call's numbers."""

_OPS: dict[str, Callable[[int, int], int]] = {
    "floordivsi": operator.floordiv,
    "remsi": operator.mod,
    "minsi": min,
    "maxsi": max,
}


class Place(NamedTuple):
    """Among a call's numbers."""

    number: int


def _related(
    relation: Callable[[int, int], bool], a: Formula | None, b: Formula | None
) -> Formula | None:
    return (lambda numbers: relation(a(numbers), b(numbers))) if a and b else None


class Example:
    def __init__(self, numbers: Sequence[Any]) -> None:
        self.numbers = numbers
        self.guards: list[Formula] = []
        """The facts that the function relies on."""
        self.fixes_floats = False
        self.equals: dict[Place, Place | int] = {}
        self._formulas: dict[str, Formula] = {}
        self._places: dict[Size, Place] = {}

    def forget_names(self) -> None:
        """For writing the function again, with what is known by now."""
        self._formulas, self._places = {}, {}

    def name(self, value: str, place: int) -> None:
        """Says that an SSA value is one of the numbers."""
        self._formulas[value] = operator.itemgetter(place)
        self._places[named(value)] = Place(place)

    def derive(self, value: str, op: str, a: Size, b: Size) -> None:
        if (first := self._formula(a)) and (second := self._formula(b)):
            self._formulas[value] = lambda numbers: _OPS[op](first(numbers), second(numbers))

    def _formula(self, number: Size | Scalar) -> Formula | None:
        """None if it comes from data."""
        if not isinstance(number, Index):
            is_known = isinstance(number, int)
            return (lambda _: number) if is_known else self._formulas.get(str(number))
        if any(name not in self._formulas for names in number.terms for name in names):
            return None
        terms = [([self._formulas[x] for x in names], n) for names, n in number.terms.items()]
        return lambda numbers: sum(n * math.prod(f(numbers) for f in fs) for fs, n in terms)

    def holds(
        self, relation: Callable[[int, int], bool], pairs: Sequence[tuple[Size, Size]]
    ) -> bool | None:
        """If it does for all, they become guards. None if the numbers do not tell."""
        guards = [_related(relation, self._formula(a), self._formula(b)) for a, b in pairs]
        if None in guards:
            return None
        if not all(guard(self.numbers) for guard in filter(None, guards)):
            return False
        self.guards += filter(None, guards)
        for a, b in pairs if relation is operator.eq else ():
            self._equate(a, b)
        return True

    def specialize(self, number: Scalar) -> Any:
        if not (formula := self._formula(number)):
            raise Unsupported("it needs a size that does not come from data")
        value = formula(self.numbers)
        self.guards.append(lambda numbers: formula(numbers) == value)
        self.fixes_floats |= isinstance(value, float)
        if isinstance(number, Index):
            self._equate(number, value)
        return value

    def _equate(self, a: Size, b: Size) -> None:
        """Notes it if each is a constant or one of the numbers."""
        known = [self._places.get(each, each) for each in (a, b)]
        roots = [
            self.root_of(x) if isinstance(x, Place) else x
            for x in known
            if not isinstance(x, Index)
        ]
        places = sorted(each for each in roots if isinstance(each, Place))
        if places and len(set(roots)) == 2:
            self.equals[places[-1]] = roots[1] if roots[0] == places[-1] else roots[0]

    def root_of(self, place: Place) -> Place | int:
        """The constant, or else the first number, that it is known to equal."""
        other = self.equals.get(place, place)
        return self.root_of(other) if isinstance(other, Place) and other != place else other
