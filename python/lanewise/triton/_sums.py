"""Integers and pointers as polynomials, which show their strides, alignment and bounds.

They are exact where Triton's integers would wrap. So they only ever form addresses and masks.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from .._ir.scalars import Scalar, Shape

Dims: TypeAlias = tuple[int, ...]
"""For each dimension of a value, the one that it follows in a tile, or `NO_DIM`."""
NO_DIM = -1
_numbers = itertools.count()


def next_number() -> int:
    """Sources that are made from now on have higher ones."""
    return next(_numbers)


class Meaning(Enum):
    DATA = auto()
    COORDINATE = auto()
    LAUNCH = auto()
    """A number that is known when the kernel is launched."""
    QUOTIENT = auto()
    REMAINDER = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    BITS = auto()
    """Those of one operand that the other has too."""
    CHOICE = auto()
    """The first operand, in which case those after the second are at least 0; or the second."""


@dataclass(eq=False)
class Source:
    """A value that is no sum or product of others."""

    value: Scalar | None
    shape: Shape
    least: int
    most: int
    meaning: Meaning = Meaning.DATA
    operands: Sequence["Sum"] = ()
    multiple: int = 1
    """A power of two that divides it."""
    place: int = 0
    """Among the numbers of a launch."""
    number: int = field(default_factory=next_number)


class Atom(NamedTuple):
    source: Source
    dims: Dims

    @property
    def rank(self) -> tuple[int, int, Dims]:
        """What an atom is bounded by has a lower one."""
        is_coordinate = self.source.meaning is Meaning.COORDINATE
        return 1 if is_coordinate else 2 * bool(self.along), self.source.number, self.dims

    @property
    def along(self) -> set[int]:
        return set(self.dims) - {NO_DIM}

    def moved(self, to: Sequence[int]) -> "Atom":
        return Atom(self.source, tuple(dim if dim == NO_DIM else to[dim] for dim in self.dims))


def atom_of(source: Source) -> Atom:
    return Atom(source, tuple(i if size > 1 else NO_DIM for i, size in enumerate(source.shape)))


Product: TypeAlias = tuple[Atom, ...]


class Sum:
    __slots__ = ("_hash", "terms")

    def __init__(self, terms: Iterable[tuple[Product, int]] = ()) -> None:
        self.terms: dict[Product, int] = {}
        for product, factor in terms:
            if total := self.terms.pop(product, 0) + factor:
                self.terms[product] = total
        self._hash = 0

    @staticmethod
    def of(x: "Sum | Atom | Source | int") -> "Sum":
        if isinstance(x, Sum):
            return x
        if isinstance(x, int):
            return Sum([((), x)])
        return Sum([((x if isinstance(x, Atom) else atom_of(x),), 1)])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sum | int) and self.terms == Sum.of(other).terms

    def __hash__(self) -> int:
        self._hash = self._hash or hash(frozenset(self.terms.items()))
        return self._hash

    def __add__(self, other: "Sum | int") -> "Sum":
        return Sum([*self.terms.items(), *Sum.of(other).terms.items()])

    def __neg__(self) -> "Sum":
        return self * -1

    def __sub__(self, other: "Sum | int") -> "Sum":
        return self + -other

    def __mul__(self, other: "Sum | int") -> "Sum":
        if isinstance(other, int):
            return Sum((product, n * other) for product, n in self.terms.items())
        pairs = itertools.product(self.terms.items(), other.terms.items())
        return Sum((_sorted(a + b), m * n) for (a, m), (b, n) in pairs)

    @property
    def constant(self) -> int | None:
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def atoms(self) -> set[Atom]:
        return {atom for product in self.terms for atom in product}

    @property
    def along(self) -> set[int]:
        """The dimensions in which it varies."""
        return {dim for atom in self.atoms for dim in atom.along}

    @property
    def multiple(self) -> int:
        """A power of two that divides it."""
        sizes = (n * math.prod(x.source.multiple for x in atoms) for atoms, n in self.terms.items())
        return math.gcd(1 << 30, *sizes)

    def part(self, takes: Callable[[Product], bool]) -> "Sum":
        return Sum(term for term in self.terms.items() if takes(term[0]))

    @property
    def uniform(self) -> "Sum":
        """The terms that are the same in all elements."""
        return self.part(lambda product: not any(atom.along for atom in product))

    def by_varying_product(self) -> dict[Product, "Sum"]:
        """The uniform factor of each product of atoms that vary."""
        groups: dict[Product, Sum] = {}
        for product, factor in self.terms.items():
            varying = tuple(atom for atom in product if atom.along)
            term = Sum([(tuple(atom for atom in product if not atom.along), factor)])
            groups[varying] = groups.get(varying, Sum()) + term
        return groups

    def moved(self, to: Sequence[int]) -> "Sum":
        """`to` has the new place of each dimension."""
        return Sum(
            (_sorted(atom.moved(to) for atom in product), n) for product, n in self.terms.items()
        )

    def substituted(self, value_of: Callable[[Atom], int | None]) -> "Sum":
        terms = []
        for product, factor in self.terms.items():
            values = [value_of(atom) for atom in product]
            kept = tuple(x for x, value in zip(product, values, strict=True) if value is None)
            terms.append((kept, factor * math.prod(x for x in values if x is not None)))
        return Sum(terms)


def _sorted(atoms: Iterable[Atom]) -> Product:
    return tuple(sorted(atoms, key=lambda atom: atom.rank))


@functools.cache
def _coordinates(size: int) -> Source:
    # Its number must not depend on what was translated before.
    return Source(None, (size,), 0, size - 1, Meaning.COORDINATE, number=-size)


def coordinate(size: int, dim: int = 0) -> Sum:
    return Sum.of(Atom(_coordinates(size), (dim,)) if size > 1 else 0)


def dim_of(product: Product) -> int | None:
    """If it is one coordinate."""
    is_coordinate = len(product) == 1 and product[0].source.meaning is Meaning.COORDINATE
    return product[0].dims[0] if is_coordinate else None


def span_of(x: Sum) -> tuple[int, int] | None:
    """The least and the most of what varies, if that is coordinates with constant factors."""
    ends = [0]
    for product, factor in x.by_varying_product().items():
        if product and (dim_of(product) is None or factor.constant is None):
            return None
        ends += [(factor.constant or 0) * atom.source.most for atom in product]
    return sum(min(each, 0) for each in ends), sum(max(each, 0) for each in ends)
