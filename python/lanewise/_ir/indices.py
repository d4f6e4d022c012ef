"""Sizes and positions, as polynomials. Two that are equal as such compare equal with `==`."""

import functools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, Union

from . import scalars
from .builder import current
from .elements import INDEX
from .scalars import Condition, Scalar

Size: TypeAlias = Union[int, "Index"]
Sizes: TypeAlias = Sequence[Size]
_Terms: TypeAlias = dict[tuple[str, ...], int]
"""The coefficient of each product of SSA values."""


class SizeMismatch(Exception):
    pass


class Index(Scalar):
    """Never a constant, which is an `int`. `//` floors, and `%` is for what is not negative."""

    __slots__ = ("terms",)

    def __init__(self, terms: _Terms) -> None:
        super().__init__("", INDEX)
        self.terms = terms

    def __str__(self) -> str:
        summands = []
        for factors, coefficient in sorted(
            self.terms.items(), key=lambda term: (not term[0], term)
        ):
            values = [Scalar(current().needed(name), INDEX) for name in factors]
            values.append(scalars.constant(coefficient, INDEX))
            summands.append(functools.reduce(Scalar.__mul__, values))
        return str(functools.reduce(Scalar.__add__, summands))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __add__(self, other: Any) -> Any:
        terms = dict(self.terms)
        for factors, coefficient in _terms_of(other).items():
            terms[factors] = terms.get(factors, 0) + coefficient
        return _from_terms(terms)

    def __mul__(self, other: Any) -> Any:
        terms: _Terms = {}
        for mine, first in self.terms.items():
            for theirs, second in _terms_of(other).items():
                factors = tuple(sorted(mine + theirs))
                terms[factors] = terms.get(factors, 0) + first * second
        return _from_terms(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        exact = _exact_quotient(self, other)
        return _opaque("floordivsi", self, other) if exact is None else exact

    def __rfloordiv__(self, other: int) -> Size:
        return _opaque("floordivsi", other, self) if other else 0

    def __mod__(self, other: Size) -> Size:
        return _opaque("remsi", self, other) if _exact_quotient(self, other) is None else 0

    def __rmod__(self, other: int) -> Size:
        return _opaque("remsi", other, self) if other else 0


def _terms_of(size: Size) -> _Terms:
    if isinstance(size, Index):
        return size.terms
    if not isinstance(size, int):
        raise TypeError(f"{size!r} is no size")
    return {(): size}


def _from_terms(terms: _Terms) -> Size:
    terms = {factors: coefficient for factors, coefficient in terms.items() if coefficient}
    return Index(terms) if any(terms) else terms.get((), 0)


def _exact_quotient(dividend: Index, divisor: Size) -> Size | None:
    if dividend == divisor:
        return 1
    if len(_terms_of(divisor)) > 1 or divisor == 0:
        return None
    [(removed, step)] = _terms_of(divisor).items()
    terms = {}
    for factors, coefficient in dividend.terms.items():
        if coefficient % step or Counter(removed) - Counter(factors):
            return None
        terms[tuple(sorted((Counter(factors) - Counter(removed)).elements()))] = coefficient // step
    return _from_terms(terms)


def named(name: str) -> Index:
    """For an SSA value of the type `index`."""
    return Index({(name,): 1})


def scalar_of(size: Size) -> Scalar:
    return scalars.convert(size, INDEX)


def _opaque(op: str, a: Size, b: Size) -> Index:
    name = current().pure(f"arith.{op} {scalar_of(a)}, {scalar_of(b)} : index")
    if example := current().example:
        example.derive(name, op, a, b)
    return named(name)


def agree(a: Size, b: Size) -> bool:
    """Whether the function may take them to be equal."""
    return shapes_agree([a], [b])


def shapes_agree(a: Sizes, b: Sizes) -> bool:
    if len(a) != len(b) or not (example := current().example):
        return tuple(a) == tuple(b)
    return bool(example.holds(operator.eq, [(x, y) for x, y in zip(a, b, strict=True) if x != y]))


def require(relation: Callable[[int, int], bool], a: Size, b: Size) -> None:
    """For what PyTorch's own kernels would check, where no graph's shapes vouch for it."""
    if a != b and (example := current().example) and example.holds(relation, [(a, b)]) is False:
        raise SizeMismatch


def as_index(x: "Scalar | int") -> Size:
    if isinstance(x, int | Index):
        return x
    if x.element.is_integral and x.element.bits == 64 and isinstance(x.known, int):
        return int(x.known)
    return named(str(x.to(INDEX)))


def smaller(a: Size, b: Size) -> Size:
    if isinstance(excess := a - b, int):
        return b if excess > 0 else a
    return _opaque("minsi", a, b)


def larger(a: Size, b: Size) -> Size:
    if isinstance(excess := a - b, int):
        return a if excess > 0 else b
    return _opaque("maxsi", a, b)


def clamped(at: Size, low: Size, high: Size) -> Size:
    return smaller(larger(at, low), high)


def pick(condition: Condition, a: Size, b: Size) -> Size:
    if isinstance(condition, bool) or a == b:
        return a if condition is True else b
    return as_index(scalars.where(condition, scalar_of(a), scalar_of(b)))


def less(a: Size, b: Size) -> Condition:
    return excess < 0 if isinstance(excess := a - b, int) else scalar_of(a) < scalar_of(b)


def same(a: Size, b: Size) -> Condition:
    if isinstance(excess := a - b, int):
        return excess == 0
    return scalars.equal(scalar_of(a), scalar_of(b))


def all_of(conditions: Iterable[Condition]) -> Condition:
    result: Condition = True
    for condition in conditions:
        if condition is False:
            return False
        result = condition if result is True else result & condition
    return result


def within(at: Size, size: Size) -> Condition:
    return all_of([less(-1, at), less(at, size)])


def ceil_div(a: Size, b: Size) -> Size:
    return (a + b - 1) // b


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def linearized(at: Sizes, shape: Sizes) -> Size:
    position: Size = 0
    for coordinate, size in zip(at, shape, strict=True):
        position = position * size + coordinate
    return position


def delinearized(position: Size, shape: Sizes) -> list[Size]:
    at: list[Size] = []
    for size in reversed(shape[1:]):
        at.append(position % size)
        position = position // size
    return [position, *reversed(at)] if shape else []


def replaced(values: Sizes, dim: int, value: Size) -> list[Size]:
    return [*values[:dim], value, *values[dim + 1 :]]
