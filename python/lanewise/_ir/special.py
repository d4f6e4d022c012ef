"""Special functions, from their recurrences and series. They hold in f32 and in f64."""

import math
from collections.abc import Sequence

from .control import State, repeat, repeat_while
from .elements import signed
from .scalars import (
    Scalar,
    alike,
    bitcast,
    call,
    constant,
    equal,
    is_nan,
    largest_float,
    maximum,
    where,
)

# B(2), B(4), ...
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6
# From here on, the asymptotic series reach the precision of f64.
_LARGE = 10


def _polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    """From the constant term up."""
    total = constant(coefficients[-1], x.element)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _epsilon(x: Scalar) -> float:
    return 2.0**-52 if x.element.bits == 64 else 2.0**-23


def past_nearest_integer(x: Scalar) -> Scalar:
    """Exact, so that pi times it keeps its digits."""
    return x - call("roundeven", x)


def _positive_lgamma(x: Scalar) -> Scalar:
    # Stirling's series, after as many steps up as the type's precision needs.
    large = _LARGE if x.element.bits == 64 else 4
    passed, y = constant(1, x.element), x
    for _ in range(large):
        passed, y = where(y < large, passed * y, passed), where(y < large, y + 1, y)
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    series = _polynomial(1 / (y * y), terms) / y + 0.5 * math.log(2 * math.pi) - 0.5
    result = (y - 0.5) * (call("log", y) - 1) + series - call("log", passed)
    return where(equal(x, 1) | equal(x, 2), 0, result)


def lgamma(x: Scalar) -> Scalar:
    positive = _positive_lgamma(where(x < 0, 1 - x, abs(x)))
    sine = abs(call("sin", math.pi * past_nearest_integer(x)))
    result = where(x < 0, math.log(math.pi) - call("log", sine) - positive, positive)
    return where(equal(abs(x), math.inf), math.inf, result)


def digamma(x: Scalar) -> Scalar:
    y, passed = where(x < 0, 1 - x, x), constant(0, x.element)
    for _ in range(_LARGE):
        passed, y = where(y < _LARGE, passed + 1 / y, passed), where(y < _LARGE, y + 1, y)
    square = 1 / (y * y)
    series = square * _polynomial(square, [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)])
    positive = call("log", y) - 0.5 / y - series - passed
    rest = past_nearest_integer(x)
    reflected = where(equal(rest, 0), math.nan, positive - math.pi / call("tan", math.pi * rest))
    return where(x < 0, reflected, positive)


def zeta(order: int, x: Scalar) -> Scalar:
    """Hurwitz's, by the Euler-Maclaurin formula. It takes a step for each unit below 0."""

    def term(y: Scalar) -> Scalar:
        return call("powf", y, -order)

    is_pole = (x <= 0) & equal(x, call("floor", x))
    y, total = repeat_while(
        [where(is_pole, 1, x), constant(0, x.element)],
        lambda state: state[0] < _LARGE + order,
        lambda state: [state[0] + 1, state[1] + term(state[0])],
    )
    terms = [
        b * math.prod(range(order, order + 2 * k - 1)) / math.factorial(2 * k)
        for k, b in enumerate(_BERNOULLI, 1)
    ]
    tail = term(y) * (y / (order - 1) + 0.5 + _polynomial(1 / (y * y), terms) / y)
    return where(is_pole, math.inf, total + tail)


def trigamma(x: Scalar) -> Scalar:
    positive, sine = zeta(2, where(x < 0.5, 1 - x, x)), call("sin", math.pi * x)
    result = where(x < 0.5, math.pi**2 / (sine * sine) - positive, positive)
    return where(equal(x, math.inf), 0, result)


def erfinv(x: Scalar) -> Scalar:
    """Halley's method, from Winitzki's estimate. In the tails it solves for erfc."""
    size, a = abs(x), 0.147
    logarithm = call("log1p", -size * size)
    middle = 2 / (math.pi * a) + logarithm / 2
    y = call("sqrt", maximum(call("sqrt", middle * middle - logarithm / a) - middle, 0))
    y = where(size < 0.1, size * (math.sqrt(math.pi) / 2), y)
    for _ in range(3 if x.element.bits == 64 else 2):
        excess = where(size < 0.5, call("erf", y) - size, 1 - size - call("erfc", y))
        step = excess * (math.sqrt(math.pi) / 2) * call("exp", y * y)
        y = y - step / (1 + y * step)
    return call("copysign", where(equal(size, 1), math.inf, y), x)


def scaled_bessel(order: int, x: Scalar) -> Scalar:
    """exp(-|x|) times the modified function of the first kind, for an order of 0 or 1."""
    size, turning_point = abs(x), 20
    near, one = alike(where(size < turning_point, size, 0), 1)

    def add_term(count: Scalar, state: State) -> State:
        k = count.to(x.element)
        term = state[0] * near * near / (4 * k * (k + order))
        return [term, state[1] + term]

    series = repeat(1, 2 * turning_point, [one, one], add_term)[1] * call("exp", -near)
    terms = [1.0]
    for k in range(1, 16):
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    far = _polynomial(1 / size, terms) * call("rsqrt", 2 * math.pi * size)
    result = where(size < turning_point, series * near / 2 if order else series, far)
    return call("copysign", result, x) if order else result


def incomplete_gamma(a: Scalar, x: Scalar, upper: bool) -> Scalar:
    """The series of the lower part, or where that is slow, Lentz's fraction for the upper."""
    is_plain = (a > 0) & (x > 0) & (maximum(a, x) <= largest_float(x.element))
    is_low = x < a + 1
    one, epsilon = constant(1, x.element), _epsilon(x)

    def add_term(state: State) -> State:
        term = state[1] * x / (state[0] + 1)
        return [state[0] + 1, term, state[2] + term]

    series = repeat_while(
        [a, one, one], lambda s: is_plain & is_low & (s[1] > epsilon * s[2]), add_term
    )[2]

    def add_level(state: State) -> State:
        k, c, d, total, _ = state
        numerator, denominator = k * (a - k), x + 1 - a + 2 * k
        c, d = denominator + numerator / c, 1 / (denominator + numerator * d)
        return [k + 1, c, d, total * c * d, abs(c * d - 1)]

    first = 1 / (x + 1 - a)
    fraction = repeat_while(
        [one, constant(math.inf, x.element), first, first, one],
        lambda s: is_plain & ~is_low & (s[4] > 2 * epsilon) & (s[0] < 2000),
        add_level,
    )[3]
    part = call("exp", a * call("log", x) - x - lgamma(a)) * where(is_low, series / a, fraction)
    is_whole = equal(a, 0) | equal(x, math.inf)
    limit = (~is_whole if upper else is_whole).to(x.element)
    is_limit = is_whole | equal(x, 0) | equal(a, math.inf)
    is_void = ~is_limit | (a < 0) | (x < 0) | equal(a, x) | (equal(a, 0) & is_nan(x))
    result = where(~is_low if upper else is_low, part, 1 - part)
    return where(is_plain, result, where(is_void, math.nan, limit))


def next_after(a: Scalar, b: Scalar) -> Scalar:
    whole = signed(a.element.bits)
    bits, sign_bit = bitcast(a, whole), constant(-1 << whole.bits - 1, whole)
    moved = bits + where(equal(a < b, a > 0), constant(1, whole), -1)
    first = (bitcast(b, whole) & sign_bit) | 1
    result = bitcast(where(equal(bits & ~sign_bit, 0), first, moved), a.element)
    return where(is_nan(a), a, where(is_nan(b) | equal(a, b), b, result))
