"""A value of a Triton kernel: its vector, and what is known of its elements."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .._ir.builder import current
from .._ir.elements import BOOL, INDEX, Element
from .._ir.scalars import (
    Scalar,
    Shape,
    constant,
    convert,
    highest,
    lowest,
    maximum,
    minimum,
    spread,
)
from ._sums import NO_DIM, Atom, Dims, Meaning, Source, Sum, atom_of, span_of
from ._vectors import Memory, place, step

WIDEST_ACCESS = 16


@dataclass(eq=False)
class Storage:
    """The memory behind one or more pointer arguments."""

    memory: Memory
    base: int
    """The address that stands for its start."""
    bytes: Sum
    names: list[str]
    """Of those arguments."""
    is_written: bool = False

    def viewed_as(self, element: Element) -> Memory:
        if element.name == self.memory.element.name:
            return self.memory
        kind, size = f"memref<?x{element}>", index_of(divided(self.bytes, element.bits // 8))
        text = f"memref.view {self.memory.at()}[{size}] : {self.memory.type} to {kind}"
        return Memory(current().pure(text), kind, element)


class Condition(NamedTuple):
    atom: Atom
    """Of bools."""
    slack: Sum | None = None
    """Is at least 0 where it holds."""
    rooms: tuple[Sum, ...] = ()
    """Are at least 0 unless a side of the comparison has wrapped."""

    @property
    def is_plain(self) -> bool:
        """Whether coordinates alone are compared with one scalar."""
        return self.slack is not None and bool(self.slack.along) and bool(span_of(self.slack))

    @property
    def along(self) -> set[int]:
        return self.slack.along if self.slack is not None and self.is_plain else self.atom.along

    def moved(self, to: Sequence[int]) -> "Condition":
        slack = None if self.slack is None else self.slack.moved(to)
        return Condition(self.atom.moved(to), slack, tuple(each.moved(to) for each in self.rooms))


@dataclass(frozen=True, eq=False)
class Tile:
    shape: Shape
    element: Element
    """Of a pointer, what it points to."""
    vector: Scalar | None
    """A pointer has only its sum."""
    sum: Sum | None = None
    """Of integers, and of a pointer's address."""
    storages: tuple[Storage, ...] = ()
    """Those that an address may lie in."""
    conditions: tuple[Condition, ...] = ()
    """Bools are true where all of these hold."""
    denials: tuple[Sum, ...] = ()
    """Are at least 0 where bools are false."""
    splat: Scalar | None = None
    """The value of all elements."""

    @property
    def value(self) -> Scalar:
        return index_of(self.known, self.shape) if self.vector is None else self.vector

    @property
    def known(self) -> Sum:
        assert self.sum is not None
        return self.sum

    @property
    def facts(self) -> tuple[Sum, ...]:
        """Are at least 0 where bools are true."""
        return tuple(each.slack for each in self.conditions if each.slack is not None)

    def followed(self, to: Dims, shape: Shape, move: Callable[[Scalar], Scalar]) -> "Tile":
        """After a transpose, a broadcast or a change of unit dimensions."""
        vector = None if self.vector is None else move(self.vector)
        return replace(
            self,
            shape=shape,
            vector=vector if self.splat is None else spread(self.splat, shape),
            sum=None if self.sum is None else self.sum.moved(to),
            conditions=tuple(each.moved(to) for each in self.conditions),
            denials=(),
        )

    def holding(self, x: Scalar) -> "Tile":
        """Of this type and these storages, with elements of which nothing else is known."""
        if self.vector is None:
            return Tile(x.shape, self.element, None, Sum.of(source_of(x)), self.storages)
        return replace(tile_of(x), storages=self.storages)


def source_of(
    x: Scalar, meaning: Meaning = Meaning.DATA, operands: Sequence[Sum] = (), multiple: int = 1
) -> Source:
    least, most = int(lowest(x.element).real), int(highest(x.element).real)
    return Source(x, x.shape, least, most, meaning, operands, multiple)


def tile_of(x: Scalar, known: Sum | Source | None = None) -> Tile:
    tile = Tile(x.shape, x.element, x, splat=None if x.shape else x)
    if x.element is BOOL:
        return replace(tile, conditions=(Condition(atom_of(source_of(x))),))
    if not x.element.is_integral:
        return tile
    return replace(tile, sum=Sum.of(source_of(x) if known is None else known))


def pointer_to(element: Element, shape: Shape, address: Sum, storages: Sequence[Storage]) -> Tile:
    return Tile(shape, element, None, address, tuple(dict.fromkeys(storages)))


def _placed(atom: Atom, shape: Shape, element: Element) -> Scalar:
    x = atom.source.value
    x = step(atom.source.shape[0]) if x is None else convert(x, element)
    return place(x, atom.dims, shape)


def _total(terms: Sequence[Scalar]) -> Scalar:
    return functools.reduce(operator.add, terms) if terms else constant(0, INDEX)


def index_of(x: Sum, shape: Shape = ()) -> Scalar:
    """Each coordinate is multiplied once, so that the compiler sees which elements are adjacent."""

    def product(atoms: Sequence[Atom], factor: Scalar, shape: Shape) -> Scalar:
        return functools.reduce(operator.mul, [*(_placed(a, shape, INDEX) for a in atoms), factor])

    terms = []
    for varying, factor in x.by_varying_product().items():
        uniform = [product(atoms, constant(n, INDEX), ()) for atoms, n in factor.terms.items()]
        terms.append(product(varying, _total(uniform), shape))
    return spread(_total(terms), shape)


def divided(x: Sum, divisor: int, shape: Shape = ()) -> Sum:
    """By a power of two, rounding down."""
    whole = Sum((product, n // divisor) for product, n in x.terms.items() if n % divisor == 0)
    if not (rest := x - whole * divisor).terms:
        return whole
    quotient = index_of(rest, shape if rest.along else ()) >> divisor.bit_length() - 1
    return whole + Sum.of(source_of(quotient, multiple=max(rest.multiple // divisor, 1)))


def clamped(x: Scalar, least: int, most: int) -> Scalar:
    """Then 32 bits hold it, and it keeps its alignment."""
    return minimum(maximum(x, least - least % WIDEST_ACCESS), most + -most % WIDEST_ACCESS)


def mask_of(conditions: Sequence[Condition], shape: Shape) -> Scalar:
    """Coordinates are compared as indices, which lets adjacent elements share a condition."""
    masks = []
    for each in conditions:
        if each.slack is not None and each.is_plain and (span := span_of(-each.slack)):
            bound = clamped(index_of(each.slack.uniform + 1), span[0], span[1] + 1)
            masks.append(index_of(each.slack.uniform - each.slack, shape) < bound)
        else:
            masks.append(_placed(each.atom, shape, BOOL))
    return functools.reduce(operator.and_, masks) if masks else spread(constant(True, BOOL), shape)


def dims_after_reshape(old: Shape, new: Shape) -> Dims | None:
    """None unless only unit dimensions come and go."""
    if [size for size in old if size > 1] != [size for size in new if size > 1]:
        return None
    places = (dim for dim, size in enumerate(new) if size > 1)
    return tuple(next(places) if size > 1 else NO_DIM for size in old)
