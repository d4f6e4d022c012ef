"""Prints Coefficients.h. Needs Debian's python3-mpmath.

Each polynomial interpolates its function at Chebyshev nodes, which comes within
a bit of the best possible, and has the fewest terms that keep the error of the
final result under a quarter of a unit in the last place.
"""

from collections.abc import Callable
from typing import Any

import mpmath as mp

Real = Any
PRECISIONS = {"F32": 24, "F64": 53}

HEAD = """\
// Polynomials and constants of the math functions. Written by coefficients.py,
// which says how they are derived: do not edit.

#ifndef LANEWISE_LEGALIZE_NUMBERS_COEFFICIENTS_H
#define LANEWISE_LEGALIZE_NUMBERS_COEFFICIENTS_H

#include "Legalize/Numbers/Floats.h"

#include <array>

namespace lanewise::numbers::tables {
// NOLINTBEGIN(modernize-use-std-numbers)
"""
TAIL = """\
// NOLINTEND(modernize-use-std-numbers)
} // namespace lanewise::numbers::tables

#endif // LANEWISE_LEGALIZE_NUMBERS_COEFFICIENTS_H"""


def fit(
    function: Callable[[Real], Real], low: Real, high: Real, weight: Real, bits: int
) -> list[Real]:
    """`weight` bounds the polynomial's share of the final result."""
    # Step off the removable singularities at zero.
    nudge = mp.mpf(10) ** -30
    terms = 2
    while True:
        found, error = mp.chebyfit(lambda x: function(x + nudge), [low, high], terms, error=True)
        if error * weight < mp.ldexp(1, -bits - 1):
            return list(reversed(found))
        terms += 1


def pieces(value: Real, widths: list[int]) -> list[Real]:
    """Numbers of so many significant bits whose sum is nearly `value`."""
    found = []
    for width in widths:
        with mp.workprec(width):
            piece = +value
        found.append(piece)
        value -= piece
    return found


def table(name: str, comment: str, derive: Callable[[int], list[Real]]) -> None:
    print(f"/// {comment}")
    for suffix, bits in PRECISIONS.items():
        rounded = [float(pieces(number, [bits])[0]) for number in derive(bits)]
        digits = 9 if bits == 24 else 17
        numbers = ", ".join(f"{number:#.{digits}g}" for number in rounded)
        print(f"inline constexpr std::array {name}{suffix}{{{numbers}}};")
    print(f"inline constexpr Table {name}{{{name}F32, {name}F64}};\n")


def odd_tail(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    """P such that function(x) = x + x^3 P(x^2)."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def scaled_erfc(u: Real) -> Real:
    x = 3 * (1 + u) / (1 - u)
    return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)


def erf_exponent() -> list[Real]:
    """By least squares, weighted by what an error does to erf."""
    terms, points = 7, [mp.mpf(step) / 50 for step in range(6, 201)]
    rows = [[x * mp.erfc(x) * x**power for power in range(terms)] for x in points]
    wanted = [mp.erfc(x) * mp.log(mp.erfc(x), 2) for x in points]
    return list(mp.qr_solve(mp.matrix(rows), mp.matrix(wanted))[0])


def exponentials() -> None:
    half = mp.log(2) / 2 * 1.001
    table(
        "ln2",
        "The first piece times any exponent is exact.",
        lambda bits: pieces(mp.log(2), [15 if bits == 24 else 41, bits]),
    )
    table(
        "expTail",
        "exp(r) = 1 + r + r^2 P(r) for |r| <= ln(2) / 2.",
        lambda bits: fit(lambda r: (mp.expm1(r) - r) / r**2, -half, half, 0.4, bits),
    )
    table(
        "erfNear",
        "erf(x) = x + x P(x^2) for |x| <= 1.",
        lambda bits: fit(lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, 0, 1, 1.2, bits),
    )
    ends = {24: 4, 53: 6}
    table("erfEnd", "From here on, erf rounds to 1.", lambda bits: [mp.mpf(ends[bits])])

    def erf_far(bits: int) -> list[Real]:
        radius = mp.mpf(ends[bits] - 1) / 2
        return fit(lambda t: mp.erfc(1 + radius + t), -radius, radius, 1, bits)

    table("erfFar", "erfc(x) = P(x - (1 + end) / 2) from 1 to that end.", erf_far)
    table(
        "erfExponent",
        "erfc(x) = 2^(x P(x)) from 1/8 to 4, to a few units of 2^-24.",
        lambda _: erf_exponent(),
    )
    table(
        "erfcScaled",
        "erfc(x) = exp(-x^2) P((x - 3) / (x + 3)) / (1 + 2 x) until it underflows.",
        lambda bits: fit(scaled_erfc, -1, 0.56 if bits == 24 else 0.81, 1, bits),
    )


def logarithms() -> None:
    end = (3 - 2 * mp.sqrt(2)) ** 2 * 1.001
    tail = odd_tail(mp.atanh)
    table(
        "logTail",
        "2 atanh(s) = 2 s + s^3 P(s^2) for |s| <= 3 - 2 sqrt(2).",
        lambda bits: fit(lambda z: 2 * tail(z), 0, end, end / 2, bits),
    )
    table("twoThirds", "In two pieces.", lambda bits: pieces(2 / mp.mpf(3), [bits] * 2))
    table(
        "logFineTail",
        "As above, 2 s + 2 s^3 / 3 + s^5 P(s^2), with 10 more bits.",
        lambda bits: fit(
            lambda z: 2 * (tail(z) - 1 / mp.mpf(3)) / z, 0, end, end**2 / 2, bits + 10
        ),
    )


def trigonometry() -> None:
    end = (mp.pi / 4 * 1.002) ** 2
    table(
        "halfPi",
        "All pieces but the last times a count below 2^12 or 2^20 are exact.",
        lambda bits: pieces(mp.pi / 2, [12] * 4 + [24] if bits == 24 else [33] * 3 + [53]),
    )
    table(
        "sinTail",
        "sin(r) = r + r^3 P(r^2) for |r| <= pi / 4.",
        lambda bits: fit(odd_tail(mp.sin), 0, end, 0.7, bits),
    )
    table(
        "cosTail",
        "cos(r) = 1 + r^2 P(r^2) for |r| <= pi / 4.",
        lambda bits: fit(lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, 0, end, 0.9, bits),
    )
    table(
        "atanTail",
        "atan(t) = t + t^3 P(t^2) for |t| <= 1.",
        lambda bits: fit(odd_tail(mp.atan), 0, 1, 1.3, bits),
    )
    count = 38
    with mp.workprec(32 * count + 64):
        digits = int(mp.ldexp(2 / mp.pi, 32 * count - 34))
    words = [f"{digits >> 32 * i & 0xFFFFFFFF:#010x}" for i in reversed(range(count))]
    print("/// The bits of 2 / pi, of which the first has the weight 2^33.")
    print(f"inline constexpr std::array<uint32_t, {count}> twoOverPi")
    print(f"{{{', '.join(words)}}};\n")


if __name__ == "__main__":
    mp.mp.dps = 130
    print(HEAD)
    exponentials()
    logarithms()
    trigonometry()
    print(TAIL)
