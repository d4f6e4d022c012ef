"""Proves, from the numbers of one launch, that a sum is never negative in any of its programs.

It replaces the newest atom by each of its bounds in turn, and keeps the best outcome.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ._sums import Atom, Meaning, Source, Sum

Numbers = Sequence[int | None]
_MOST_STEPS = 400
_FORMULAS: dict[Meaning, Callable[..., int | None]] = {
    Meaning.QUOTIENT: lambda a, b: a // b if a >= 0 < b else None,
    Meaning.REMAINDER: lambda a, b: a % b if a >= 0 < b else None,
    Meaning.MINIMUM: min,
    Meaning.MAXIMUM: max,
    Meaning.BITS: lambda a, b: a & b,
}


class Claim(NamedTuple):
    """That `sum` is at least 0 wherever all of `given` are."""

    sum: Sum
    given: tuple[Sum, ...]


class Prover:
    def __init__(self, numbers: Numbers) -> None:
        self.numbers = numbers
        self._values: dict[Source, int | None] = {}
        self._known: dict[Sum, Sum] = {}
        self._searches: dict[tuple[Sum, ...], _Search] = {}

    def holds(self, claim: Claim) -> bool:
        goal = self.known(claim.sum)
        if (number := goal.constant) is not None:
            return number >= 0
        search = self.search(claim.given)
        search.steps = 0
        return search.most(-goal, enough=0) <= 0

    def search(self, given: tuple[Sum, ...]) -> "_Search":
        if given not in self._searches:
            self._searches[given] = _Search(self, given)
        return self._searches[given]

    def known(self, x: Sum) -> Sum:
        """With all that follows from the launch filled in."""
        if x not in self._known:
            self._known[x] = x.substituted(self._value_of)
        return self._known[x]

    def _value_of(self, atom: Atom) -> int | None:
        source = atom.source
        if source.meaning is Meaning.LAUNCH:
            return self.numbers[source.place]
        if source.meaning in _FORMULAS and source not in self._values:
            pair = [self.known(each).constant for each in source.operands]
            fits = all(x is not None and source.least <= x <= source.most for x in pair)
            self._values[source] = _FORMULAS[source.meaning](*pair) if fits else None
        return self._values.get(source)


class _Search:
    def __init__(self, prover: Prover, given: tuple[Sum, ...]) -> None:
        self.steps = 0
        self._prover, self._given = prover, given
        self._found: dict[Sum, int] = {}
        self._limits: dict[Atom, list[tuple[int, Sum]]] = {}
        for fact in map(prover.known, given):
            if fact.constant is None:
                atom = max(fact.atoms, key=lambda each: each.rank)
                rest = fact.part(lambda product, atom=atom: atom not in product)  # type: ignore[misc]
                if len(fact.terms) == len(rest.terms) + 1 and (atom,) in fact.terms:
                    self._limits.setdefault(atom, []).append((fact.terms[atom,], rest))

    def least(self, x: Sum) -> int:
        return -self.most(-x)

    def most(self, x: Sum, enough: int | None = None) -> int:
        """A bound from above. The search ends at one that is low `enough`."""
        if (number := x.constant) is not None:
            return number
        if x not in self._found:
            self.steps += 1
            best = None
            for bound in self._bounds_of(x, enough):
                if enough is not None and bound <= enough:
                    return bound
                best = bound if best is None else min(best, bound)
                if self.steps > _MOST_STEPS:
                    break
            assert best is not None
            self._found[x] = best - best % x.multiple
        return self._found[x]

    def _bounds_of(self, x: Sum, enough: int | None) -> Iterator[int]:
        linear = x.part(lambda product: len(product) < 2)
        if products := (x - linear).terms:
            yield self.most(linear) + sum(map(self._most_of_product, products.items()))
            return
        atom = max(x.atoms, key=lambda each: each.rank)
        factor = x.terms[atom,]
        sign, size, rest = (1 if factor > 0 else -1), abs(factor), x - Sum.of(atom) * factor
        if rest.terms or size > 1:
            yield self.most(rest) + size * self.most(Sum.of(atom) * sign)
        else:
            yield atom.source.most if sign > 0 else -atom.source.least
        if rest.terms and rest.constant is not None:
            return
        for limit, divisor in self._limits_of(atom, sign):
            if not rest.terms:
                yield size * (self.most(limit) // divisor)
            elif size % divisor == 0:
                yield self.most(rest + limit * (size // divisor), enough)
        if cases := list(self._cases_of(atom)):
            yield max(search.most(rest + value * factor, enough) for value, search in cases)

    def _most_of_product(self, term: tuple[Sequence[Atom], int]) -> int:
        corners = {term[1]}
        for x in map(Sum.of, term[0]):
            corners = {each * end for each in corners for end in (self.least(x), self.most(x))}
        return max(corners)

    def _operands_of(self, atom: Atom) -> list[Sum]:
        """Empty if one may have wrapped."""
        source = atom.source
        operands = [self._prover.known(each.moved(atom.dims)) for each in source.operands]
        fits = (source.least <= self.least(x) and self.most(x) <= source.most for x in operands[:2])
        return operands if all(fits) else []

    def _limits_of(self, atom: Atom, sign: int) -> Iterator[tuple[Sum, int]]:
        """Each says that `sign * atom * divisor <= limit`."""
        for factor, rest in self._limits.get(atom, ()):
            if factor * sign < 0:
                yield rest, abs(factor)
        if not (operands := self._operands_of(atom)):
            return
        a, b = operands[:2]
        match atom.source.meaning, sign > 0:
            case (Meaning.MINIMUM, True) | (Meaning.MAXIMUM, False):
                yield from ((a * sign, 1), (b * sign, 1))
            case Meaning.BITS, is_upper:
                yield from ((x if is_upper else Sum(), 1) for x in (a, b) if self.least(x) >= 0)
            case Meaning.REMAINDER, is_upper if self.least(b) > 0:
                yield b - 1, 1
                if self.least(a) >= 0:
                    yield a if is_upper else Sum(), 1
            case Meaning.QUOTIENT, is_upper if (divisor := self.least(b)) > 0:
                if b.constant:
                    yield a * sign + divisor - 1, divisor
                if self.least(a) >= 0:
                    yield a if is_upper else Sum(), divisor

    def _cases_of(self, atom: Atom) -> Iterator[tuple[Sum, "_Search"]]:
        """The values of which it is one, and what is known of each."""
        is_choice = atom.source.meaning in (Meaning.MINIMUM, Meaning.MAXIMUM, Meaning.CHOICE)
        if is_choice and (operands := self._operands_of(atom)):
            a, b, *conditions = operands
            yield a, self._prover.search((*self._given, *conditions))
            yield b, self
