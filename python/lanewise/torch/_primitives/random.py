"""Random numbers, from Philox 4x32-10 (Salmon and others, 2011).

An element's bits follow from the seed, the number of the draw and the element's place. So a draw
is an expression like any other: it fuses, and gives the same numbers when it is repeated.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from ..._ir.arrays import Array, apply, compute
from ..._ir.builder import Unsupported
from ..._ir.elements import F32, I32, I64, U32, U64, Element
from ..._ir.indices import Sizes, linearized
from ..._ir.orders import sort
from ..._ir.scalars import Operand, Scalar, binary, call, convert, where, wide_product
from .elementwise import element_at, elementwise
from .reductions import positions
from .table import Spec, Specs, pointwise, primitive

Key = Callable[[], tuple[Scalar, Scalar]]
"""Reads the seed and the number of one draw, as 64-bit integers."""
_next_key: ContextVar[Callable[[], Key]] = ContextVar("next_key")

_MULTIPLIERS, _KEY_STEPS, _ROUNDS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85), 10


@contextlib.contextmanager
def drawing_by(next_key: Callable[[], Key]) -> Iterator[None]:
    """Whoever lowers a random op says where the generator's state lies."""
    token = _next_key.set(next_key)
    try:
        yield
    finally:
        _next_key.reset(token)


def _halves(x: Scalar) -> list[Scalar]:
    return [x.to(U32), (x.to(U64) >> 32).to(U32)]


def _philox(key: list[Scalar], words: list[Scalar]) -> list[Scalar]:
    for _ in range(_ROUNDS):
        (low0, high0), (low1, high1) = map(wide_product, words[::2], _MULTIPLIERS)
        words = [high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0]
        key = [each + step for each, step in zip(key, _KEY_STEPS, strict=True)]
    return words


def _draw(shape: Sizes, element: Callable[[Sizes, list[Scalar]], Scalar], generator: Any) -> Array:
    """`element` takes a place and four random words."""
    if generator is not None:
        raise Unsupported("it draws from a generator of the CPU")
    key = _next_key.get()()

    def drawn(at: Sizes) -> Scalar:
        seed, number = key()
        place = convert(linearized(at, shape), U32)
        return element(at, _philox(_halves(seed), [place, convert(0, U32), *_halves(number)]))

    return compute(shape, drawn)


def _unit(words: list[Scalar], element: Element) -> Scalar:
    """In [0, 1), with no more bits than `element` holds, so that it never rounds to 1."""
    if element.bits == 64:
        return (words[0].to(U64) << 21 | (words[1] >> 11).to(U64)).to(I64).to(element) * 2.0**-53
    bits = {"f16": 11, "bf16": 8}.get(element.name, 24)
    return (words[0] >> 32 - bits).to(I32).to(F32) * 2.0**-bits


def _gaussian(words: list[Scalar], element: Element) -> Scalar:
    """By Box and Muller."""
    radius = call("sqrt", -2 * call("log", 1 - _unit(words[:2], element)))
    return radius * call("cos", 2 * math.pi * _unit(words[2:], element))


def _real(out: Spec) -> Element:
    if out.element.is_complex:
        raise Unsupported("it draws complex numbers")
    return out.element.wide if out.element.is_float else F32


@primitive("uniform")
@pointwise
def uniform(
    out: Spec, x: Any, low: Operand = 0, high: Operand = 1, *, generator: Any = None
) -> Array:
    first, end = convert(low, _real(out)), convert(high, _real(out))

    def element(_: Sizes, words: list[Scalar]) -> Scalar:
        result = (first + _unit(words, out.element) * (end - first)).to(out.element)
        return where(result.to(first.element) < end, result, first.to(out.element))

    return _draw(out.shape, element, generator)


@primitive("rand rand_like")
def rand(out: Spec, like: Any, *, generator: Any = None) -> Array:
    _real(out)
    return _draw(out.shape, lambda _, words: _unit(words, out.element), generator)


@primitive("normal")
def normal(
    out: Spec, mean: Any, deviation: Any, size: Any = None, *, generator: Any = None
) -> Array:
    real = _real(out)

    def element(at: Sizes, words: list[Scalar]) -> Scalar:
        centre, scale = (element_at(x, at, real, real) for x in (mean, deviation))
        return binary("add", centre, scale * _gaussian(words, real))

    return _draw(out.shape, element, generator)


@primitive("normal_functional")
@pointwise
def normal_like(out: Spec, x: Array, mean: Any, deviation: Any, *, generator: Any) -> Array:
    return normal(out, mean, deviation, generator=generator)


@primitive("randn randn_like")
def randn(out: Spec, like: Any, *, generator: Any = None) -> Array:
    return normal(out, 0, 1, generator=generator)


@primitive("exponential")
@pointwise
def exponential(out: Spec, x: Array, rate: Operand, *, generator: Any) -> Array:
    real = _real(out)

    def element(_: Sizes, words: list[Scalar]) -> Scalar:
        # Never 0, since `multinomial` divides by it.
        return -call("log1p", -binary("fmax", _unit(words, real), 2.0**-25)) / convert(rate, real)

    return _draw(out.shape, element, generator)


@primitive("bernoulli")
@pointwise
def bernoulli(out: Spec, x: Array, chance: Any = None, *, generator: Any = None) -> Array:
    chance = x if chance is None else chance
    return _draw(
        out.shape, lambda at, words: _unit(words, F32) < element_at(chance, at, F32, F32), generator
    )


@primitive("native_dropout")
@pointwise
def dropout(outs: Specs, x: Array, chance: Operand, trains: bool | None) -> list[Array]:
    wide = x.element.wide
    share = convert(0 if trains is False else chance, wide.real)
    kept = _draw(x.shape, lambda _, words: _unit(words, F32) >= share.to(F32), None)
    scale = where(share < 1, 1 / (1 - share), 0).to(wide)
    return [apply(lambda each, stays: each * stays.to(wide) * scale, x.widened(), kept), kept]


@elementwise("native_dropout_backward", rounded=2)
def dropout_backward(gradient: Scalar, stays: Scalar, scale: Scalar) -> Scalar:
    return gradient * stays * scale


def _integers(out: Spec, low: Operand, high: Operand, generator: Any) -> Array:
    first, count = convert(low, U64), convert(high, U64) - convert(low, U64)

    def element(_: Sizes, words: list[Scalar]) -> Scalar:
        bits = words[0].to(U64) << 32 | words[1].to(U64)
        return (first + wide_product(bits, count)[1]).to(I64)

    return _draw(out.shape, element, generator)


@primitive("randint")
def randint(out: Spec, *arguments: Any, generator: Any = None) -> Array:
    low, high = [0, *arguments[:-1]][-2:]
    return _integers(out, low, high, generator)


@primitive("randint_like random")
@pointwise
def randint_like(out: Spec, x: Array, *bounds: Any, generator: Any = None) -> Array:
    """Without a bound, up to where the type holds every integer."""
    digits = {"f16": 11, "bf16": 8, "f32": 24, "f64": 53}.get(out.element.name)
    most = 2**digits + 1 if digits else 2 ** (out.element.bits - out.element.is_signed)
    low, high = [0, *(bounds or [None])][-2:]
    return _integers(out, low, most if high is None else high, generator)


@primitive("randperm")
def randperm(out: Spec, count: Any, *, generator: Any = None) -> Array:
    keys = _draw(out.shape, lambda _, words: words[0].to(U64) << 32 | words[1].to(U64), generator)
    return sort(keys, 0, False, positions(keys, 0))[1]
