"""Arithmetic, comparisons and functions of single elements."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ..._ir import elements
from ..._ir.arrays import Array, apply, compute
from ..._ir.control import assert_that, check, repeat_while
from ..._ir.elements import BOOL, F16, I32, I64, Element
from ..._ir.indices import Sizes
from ..._ir.scalars import (
    Operand,
    Scalar,
    binary,
    bitcast,
    call,
    constant,
    convert,
    equal,
    from_parts,
    is_nan,
    largest_float,
    maximum,
    minimum,
    unequal,
    where,
)
from ..._ir.special import next_after
from .table import DTYPES, Lowering, Spec, Specs, element_of, pointwise, primitive

Formula = Callable[..., Scalar]


def _stand_in(x: Any) -> Any:
    """Something that PyTorch promotes as it does `x`."""
    if isinstance(x, Array):
        return torch.empty([1][: x.rank], dtype=DTYPES[x.element], device="meta")
    if isinstance(x, Scalar):
        return True if x.element is BOOL else 1 if x.element.is_integral else 1.0
    return x


def common_element(first: Any, second: Any = None) -> Element:
    if second is None or (isinstance(second, Array) and first.element is second.element):
        element: Element = first.element
        return element
    return element_of(torch.result_type(_stand_in(first), _stand_in(second)))


def element_at(x: Any, at: Sizes, through: Element, to: Element) -> Any:
    """Anything but a tensor or a number stays as it is."""
    if x is None or isinstance(x, str):
        return x
    return convert(x.broadcast_at(at) if isinstance(x, Array) else x, through).to(to)


def _is_half(x: Any) -> bool:
    if isinstance(x, Array):
        return x.element is F16
    return isinstance(x, int | float) and abs(x) <= 2048 and float(np.float16(x)) == x


def elementwise(
    names: str,
    *,
    rounded: int = 3,
    in_type_of_operands: bool = False,
    exact_scale: bool = False,
    basic: bool = False,
) -> Callable[[Lowering], Lowering]:
    """Declares a formula, whose arguments come in the type that the op computes in.

    As in eager PyTorch, the first few are `rounded` to the promoted type on their way, even if they
    are numbers. Later ones are settings, and are not. Nor is the second of a product or quotient if
    it is one number, which is what `exact_scale` says.

    A `basic` op on two f16 rounds the same with or without f32, and is cheaper without.
    """

    def declare(formula: Lowering) -> Lowering:
        @functools.wraps(formula)
        def lowering(out: Spec, *arguments: Any, **options: Any) -> Array:
            common = common_element(*arguments[:2]) if in_type_of_operands else out.element
            is_plain = all(x in (None, 1) for x in (*arguments[2:], *options.values()))
            stays_half = basic and is_plain and common is F16 and all(map(_is_half, arguments[:2]))
            wide = F16 if stays_half else common.wide
            steps = [common if i < rounded else wide for i in range(len(arguments))]
            if exact_scale and not (isinstance(arguments[1], Array) and arguments[1].rank):
                steps[1] = wide

            def element(at: Sizes) -> Scalar:
                scalars = [
                    element_at(x, at, t, wide) for x, t in zip(arguments, steps, strict=True)
                ]
                named = {name: element_at(x, at, wide, wide) for name, x in options.items()}
                result: Scalar = formula(*scalars, **named)
                return result.to(out.element)

            return compute(out.shape, element)

        primitive(names)(pointwise(lowering))
        return formula

    return declare


def _rounding(function: str) -> Formula:
    return lambda x: x if x.element.is_integral else call(function, x)


def _of_bools(function: Formula) -> Callable[..., Array]:
    return pointwise(
        lambda out, *arrays: apply(lambda *xs: function(*(x.to(BOOL) for x in xs)), *arrays)
    )


for (
    name
) in """acos acosh asin asinh atan atan2 atanh cos erf erfc exp expm1 log log1p rsqrt sin sqrt
    tan tanh""".split():
    elementwise(name)(functools.partial(call, name))
for name, function in {"ceil": "ceil", "floor": "floor", "round": "roundeven"}.items():
    elementwise(f"{name}.default")(_rounding(function))
for name, relation in {"lt": operator.lt, "le": operator.le, "eq": equal}.items():
    elementwise(name, in_type_of_operands=True)(relation)
for name, relation in {"gt": operator.gt, "ge": operator.ge, "ne": unequal}.items():
    elementwise(name, in_type_of_operands=True)(relation)
for name, logic in {"and": operator.and_, "or": operator.or_, "xor": operator.xor}.items():
    elementwise(f"bitwise_{name}")(logic)
    primitive(f"logical_{name}")(_of_bools(logic))
primitive("logical_not")(_of_bools(operator.invert))
elementwise("trunc")(_rounding("trunc"))
elementwise("bitwise_not")(operator.invert)
elementwise("neg _neg_view")(operator.neg)
elementwise("abs", in_type_of_operands=True)(abs)
elementwise("isnan", in_type_of_operands=True)(is_nan)
elementwise("_conj _conj_physical conj_physical")(Scalar.conjugate)
elementwise("mul", exact_scale=True, basic=True)(operator.mul)
elementwise("maximum clamp_min")(maximum)
elementwise("minimum clamp_max")(minimum)
elementwise("fmax")(functools.partial(binary, "fmax"))
elementwise("fmin")(functools.partial(binary, "fmin"))
elementwise("copysign")(functools.partial(call, "copysign"))


@elementwise("add", rounded=2, basic=True)
def add(a: Scalar, b: Scalar, alpha: Scalar) -> Scalar:
    return a + b * alpha


@elementwise("sub", rounded=2, basic=True)
def sub(a: Scalar, b: Scalar, alpha: Scalar) -> Scalar:
    return a - b * alpha


@elementwise("rsub", rounded=2)
def rsub(a: Scalar, b: Scalar, alpha: Scalar) -> Scalar:
    return b - a * alpha


@elementwise("reciprocal")
def reciprocal(x: Scalar) -> Scalar:
    return 1 / x


@elementwise("addcmul")
def addcmul(x: Scalar, a: Scalar, b: Scalar, value: Scalar) -> Scalar:
    return x + value * a * b


@elementwise("addcdiv")
def addcdiv(x: Scalar, a: Scalar, b: Scalar, value: Scalar) -> Scalar:
    return x + value * a / b


@elementwise("lerp", rounded=2)
def lerp(start: Scalar, end: Scalar, weight: Scalar) -> Scalar:
    """From the nearer end, so that both are met exactly."""
    is_early = abs(weight) < 0.5
    return where(is_early, start, end) + where(is_early, weight, weight - 1) * (end - start)


@elementwise("clamp")
def clamp(x: Scalar, low: Scalar | None, high: Scalar | None) -> Scalar:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def _divisor(b: Scalar) -> Scalar:
    """An integer that is safe to divide by. The caller deals with -1, which may overflow."""
    if isinstance(b.known, int) and 0 < b.known < 1 << min(b.element.bits - 1, 31):
        return b
    check(unequal(b, 0), "ZeroDivisionError: an integer is divided by zero")
    return where(equal(b, 0) | (equal(b, -1) & b.element.is_signed), 1, b)


def _quotient(a: Scalar, b: Scalar) -> Scalar:
    quotient = a / _divisor(b)
    return where(equal(b, -1), -a, quotient) if b.element.is_signed else quotient


@elementwise("fmod")
def fmod(a: Scalar, b: Scalar) -> Scalar:
    return binary("remainder", a, _divisor(b) if b.element.is_integral else b)


def _has_other_sign(rest: Scalar, b: Scalar) -> Scalar:
    return unequal(rest, 0) & unequal(rest < 0, b < 0)


@elementwise("remainder")
def remainder(a: Scalar, b: Scalar) -> Scalar:
    rest = fmod(a, b)
    return where(_has_other_sign(rest, b), rest + b, rest)


@elementwise("floor_divide", exact_scale=True)
def floor_divide(a: Scalar, b: Scalar) -> Scalar:
    """As Python's `//`, which floors the exact quotient and not the rounded one."""
    rest = fmod(a, b)
    quotient = _quotient(a, b) if a.element.is_integral else (a - rest) / b
    quotient = where(_has_other_sign(rest, b), quotient - 1, quotient)
    if a.element.is_integral:
        return quotient
    whole = call("floor", quotient)
    whole = where(quotient - whole > 0.5, whole + 1, whole)
    return where(equal(b, 0), a / b, where(equal(quotient, 0), call("copysign", 0, a / b), whole))


@elementwise("div", exact_scale=True, basic=True)
def div(a: Scalar, b: Scalar, rounding_mode: str | None = None) -> Scalar:
    if rounding_mode == "floor":
        return floor_divide(a, b)
    if a.element.is_integral:
        return _quotient(a, b)
    return call("trunc", a / b) if rounding_mode else a / b


SIMPLE_POWERS: dict[Any, Formula] = {
    0: lambda x: constant(1, x.element),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: call("sqrt", x),
    -0.5: lambda x: call("rsqrt", x),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


def power(x: Scalar, exponent: Scalar) -> Scalar:
    if x.element.is_integral and exponent.known not in (0, 1, 2, 3):
        whole = I64 if x.element.bits > 32 else I32
        base, count = x.to(whole), exponent.to(whole)
        # A negative power of 0 is 0, where MLIR divides.
        is_void = equal(base, 0) & (count < 0)
        return call("ipowi", where(is_void, 2, base), count).to(x.element)
    if exponent.known in SIMPLE_POWERS:
        return SIMPLE_POWERS[exponent.known](x)
    return call("powf", x, exponent)


elementwise("pow.Tensor_Tensor")(power)
elementwise("pow.Tensor_Scalar pow.Scalar", rounded=1)(power)


@elementwise("bitwise_left_shift __lshift__")
def shift_left(x: Scalar, count: Scalar) -> Scalar:
    is_within = (count >= 0) & (count < x.element.bits)
    return where(is_within, x << where(is_within, count, 0), 0)


@elementwise("bitwise_right_shift __rshift__")
def shift_right(x: Scalar, count: Scalar) -> Scalar:
    is_within = (count >= 0) & (count < x.element.bits)
    shifted = x >> where(is_within, count, x.element.bits - 1)
    return shifted if x.element.is_signed else where(is_within, shifted, 0)


@elementwise("gcd")
def gcd(a: Scalar, b: Scalar) -> Scalar:
    return repeat_while(
        [abs(b), abs(a)],
        lambda pair: unequal(pair[1], 0),
        lambda pair: [pair[1], binary("remainder", *pair)],
    )[0]


@elementwise("sign sgn")
def sign(x: Scalar) -> Scalar:
    if x.element.is_complex:
        size = abs(x)
        return where(equal(size, 0), 0, from_parts(x.real / size, x.imag / size))
    return (x > 0).to(x.element) - (x < 0).to(x.element)


@elementwise("signbit", in_type_of_operands=True)
def signbit(x: Scalar) -> Scalar:
    return (bitcast(x, elements.signed(x.element.bits)) if x.element.is_float else x) < 0


@elementwise("isinf", in_type_of_operands=True)
def is_inf(x: Scalar) -> Scalar:
    if x.element.is_complex:
        return is_inf(x.real) | is_inf(x.imag)
    return constant(False, BOOL) if x.element.is_integral else equal(abs(x), math.inf)


@elementwise("angle", in_type_of_operands=True)
def angle(x: Scalar) -> Scalar:
    if x.element.is_complex:
        return call("atan2", x.imag, x.real)
    x = x if x.element.is_float else x.to(elements.F32)
    return where(is_nan(x), x, where(x < 0, constant(math.pi, x.element), 0))


@elementwise("exp2")
def exp2(x: Scalar) -> Scalar:
    return call("exp", x * math.log(2)) if x.element.is_complex else call("exp2", x)


def _logarithm(base: int) -> Formula:
    return lambda x: (
        call("log", x) / math.log(base) if x.element.is_complex else call(f"log{base}", x)
    )


elementwise("log2")(_logarithm(2))
elementwise("log10")(_logarithm(10))


@elementwise("sinh")
def sinh(x: Scalar) -> Scalar:
    if not x.element.is_complex:
        return call("sinh", x)
    a, b = x.real, x.imag
    return from_parts(call("sinh", a) * call("cos", b), call("cosh", a) * call("sin", b))


@elementwise("cosh")
def cosh(x: Scalar) -> Scalar:
    if not x.element.is_complex:
        return call("cosh", x)
    a, b = x.real, x.imag
    return from_parts(call("cosh", a) * call("cos", b), call("sinh", a) * call("sin", b))


@elementwise("hypot")
def hypot(a: Scalar, b: Scalar) -> Scalar:
    return where(is_inf(a) | is_inf(b), math.inf, abs(from_parts(a, b)))


@elementwise("complex", in_type_of_operands=True)
def make_complex(real: Scalar, imag: Scalar) -> Scalar:
    return from_parts(real, imag)


@elementwise("polar", in_type_of_operands=True)
def polar(radius: Scalar, turn: Scalar) -> Scalar:
    return from_parts(radius * call("cos", turn), radius * call("sin", turn))


@primitive("round.decimals")
def round_to_decimals(out: Spec, x: Array, *, decimals: int) -> Array:
    if x.element.is_integral:
        return x
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return apply(lambda each: call("roundeven", each / scale) * scale, x.widened())
    return apply(lambda each: call("roundeven", each * scale) / scale, x.widened())


@primitive("nextafter")
def nextafter(out: Spec, start: Array, goal: Array) -> Array:
    return apply(next_after, start.to(out.element), goal.to(out.element))


@primitive("frexp")
def frexp(outs: Specs, x: Array) -> list[Array]:
    wide = x.element.wide
    whole, fraction = elements.signed(wide.bits), {32: 23, 64: 52}[wide.bits]
    field = (1 << wide.bits - 1 - fraction) - 1

    def is_normal(each: Scalar) -> Scalar:
        return (abs(each) > 0) & (abs(each) <= largest_float(wide))

    def mantissa(each: Scalar) -> Scalar:
        bits = bitcast(each, whole) & ~(field << fraction) | (field // 2 - 1 << fraction)
        return where(is_normal(each), bitcast(bits, wide), each)

    def exponent(each: Scalar) -> Scalar:
        return where(
            is_normal(each), (bitcast(each, whole) >> fraction & field) - field // 2 + 1, 0
        )

    return [apply(mantissa, x.widened()), apply(exponent, x.widened())]


@primitive("where.self")
@pointwise
def choose(out: Spec, condition: Array, a: Array | Operand, b: Array | Operand) -> Array:
    return compute(
        out.shape,
        lambda at: where(
            condition.broadcast_at(at).to(BOOL),
            *(element_at(x, at, out.element, out.element) for x in (a, b)),
        ),
    )


@primitive("masked_fill")
@pointwise
def masked_fill(out: Spec, x: Array, mask: Array, value: Array | Operand) -> Array:
    return choose(out, mask, value, x)


@primitive("_assert_async")
def assert_async(out: None, x: Array, message: str = "an assertion of the model failed") -> None:
    assert_that(x.at([0] * x.rank).to(BOOL), message)


@primitive("_assert_scalar")
def assert_scalar(out: None, condition: Operand, message: str) -> None:
    assert_that(condition.to(BOOL) if isinstance(condition, Scalar) else bool(condition), message)
