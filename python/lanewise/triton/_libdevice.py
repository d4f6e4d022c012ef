"""The common part of `libdevice`, by the names that NVIDIA's has."""

import math
import re
from collections.abc import Callable

from .._ir import elements, special
from .._ir.builder import Unsupported
from .._ir.elements import F32, F64, I32, I64
from .._ir.scalars import (
    Scalar,
    approximate,
    binary,
    bitcast,
    call,
    cast,
    convert,
    equal,
    is_nan,
    maximum,
    minimum,
    where,
    wide_product,
)
from ._kernel import Kernel, translates
from ._syntax import Op
from ._tiles import Tile

_ROUNDINGS = {"rn": "roundeven", "rz": "trunc", "rd": "floor", "ru": "ceil"}
_MODES = {"rn": "", "rz": "toward_zero", "rd": "downward", "ru": "upward"}
_NUMBERS = {
    **{"float": F32, "double": F64, "int": I32, "ll": I64},
    **{"uint": elements.U32, "ull": elements.U64},
}


def _unsigned(x: Scalar) -> Scalar:
    return bitcast(x, elements.unsigned(x.element.bits))


def _norm(*parts: Scalar) -> Scalar:
    largest = abs(parts[0])
    for each in parts[1:]:
        largest = binary("fmax", largest, abs(each))
    first, *others = ((each / largest) * (each / largest) for each in parts)
    size = largest * call("sqrt", sum(others, first))
    plain = abs(parts[0]) + sum(map(abs, parts[1:]))
    return where(equal(largest, math.inf), largest, where(equal(largest, 0), plain, size))


def _sine_of_turns(x: Scalar, is_cosine: bool) -> Scalar:
    rest = special.past_nearest_integer(x)
    size = call("sin", math.pi * (0.5 - abs(rest) if is_cosine else rest))
    return where(equal(binary("remainder", x - rest, 2), 0), size, -size)


def _gamma(x: Scalar) -> Scalar:
    size = call("exp", special.lgamma(x))
    signed = call("copysign", size, where(x < 0, _sine_of_turns(x, False), x))
    return where((x < 0) & equal(x, call("floor", x)), math.nan, signed)


def _scale(x: Scalar, exponent: Scalar) -> Scalar:
    """In three steps, each of which is a normal float."""
    fraction, bias = {32: (23, 127), 64: (52, 1023)}[x.element.bits]
    for _ in range(3):
        step = minimum(maximum(exponent, 1 - bias), bias)
        power = convert(step + bias, elements.signed(x.element.bits)) << fraction
        x, exponent = x * bitcast(power, x.element), exponent - step
    return x


def _exponent(x: Scalar) -> Scalar:
    fraction, bias = {32: (23, 127), 64: (52, 1023)}[x.element.bits]
    return convert((bitcast(abs(x), elements.signed(x.element.bits)) >> fraction) - bias, I32)


def _logb(x: Scalar) -> Scalar:
    finite = where(equal(x, 0), -math.inf, convert(_exponent(x), x.element))
    return where(abs(x) < math.inf, finite, abs(x))


def _ilogb(x: Scalar) -> Scalar:
    finite = where(abs(x) > 0, _exponent(x), -(1 << 31))
    return where(equal(abs(x), math.inf), (1 << 31) - 1, finite)


def _reversed_bits(x: Scalar) -> Scalar:
    x, bits = _unsigned(x), x.element.bits
    for width in (1 << i for i in range(bits.bit_length() - 1)):
        mask = (1 << bits) // ((1 << width) + 1)
        x = ((x >> width) & mask) | ((x & mask) << width)
    return x


def _permuted_bytes(low: Scalar, high: Scalar, choices: Scalar) -> Scalar:
    def byte(i: int) -> Scalar:
        choice = choices >> 4 * i
        return ((where(equal(choice & 4, 0), low, high) >> 8 * (choice & 3)) & 255) << 8 * i

    return byte(0) | byte(1) | byte(2) | byte(3)


def _named(name: str, by: Callable[..., Scalar] = call) -> Callable[..., Scalar]:
    return lambda *operands: by(name, *operands)


_SAME = """floor ceil trunc round sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan
    asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc copysign fma"""
_FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    **{name: _named(name) for name in _SAME.split()},
    **{f"fast_{name}": _named(name, approximate) for name in ("sin", "cos", "exp", "log", "log2")},
    **dict.fromkeys(["abs", "llabs", "fabs"], abs),
    **dict.fromkeys(["rint", "nearbyint"], _named("roundeven")),
    **dict.fromkeys(["pow", "fast_pow"], _named("powf")),
    **dict.fromkeys(["exp10", "fast_exp10"], lambda x: call("powf", 10, x)),
    **dict.fromkeys(["isnan", "isnand"], is_nan),
    **dict.fromkeys(["isinf", "isinfd"], lambda x: equal(abs(x), math.inf)),
    **dict.fromkeys(["finite", "isfinited"], lambda x: abs(x) < math.inf),
    **dict.fromkeys(
        ["signbit", "signbitd"], lambda x: bitcast(x, elements.signed(x.element.bits)) < 0
    ),
    **dict.fromkeys(["ldexp", "scalbn"], _scale),
    **dict.fromkeys(["hypot", "norm3d", "norm4d"], _norm),
    **dict.fromkeys(["rhypot", "rnorm3d", "rnorm4d"], lambda *parts: 1 / _norm(*parts)),
    **dict.fromkeys(["fdiv_rn", "ddiv_rn", "fast_fdivide"], lambda a, b: a / b),
    **dict.fromkeys(["fadd_rn", "dadd_rn"], lambda a, b: a + b),
    **dict.fromkeys(["fsub_rn", "dsub_rn"], lambda a, b: a - b),
    **dict.fromkeys(["fmul_rn", "dmul_rn"], lambda a, b: a * b),
    **dict.fromkeys(["fmaf_rn", "fma_rn"], _named("fma")),
    **dict.fromkeys(["frcp_rn", "drcp_rn"], lambda x: 1 / x),
    **dict.fromkeys(["fsqrt_rn", "dsqrt_rn"], _named("sqrt")),
    **dict.fromkeys(["clz", "clzll"], _named("ctlz")),
    **dict.fromkeys(["popc", "popcll"], _named("ctpop")),
    **dict.fromkeys(["ffs", "ffsll"], lambda x: where(equal(x, 0), 0, call("cttz", x) + 1)),
    **dict.fromkeys(["brev", "brevll"], _reversed_bits),
    **dict.fromkeys(["mulhi", "mul64hi"], lambda a, b: wide_product(a, b)[1]),
    **dict.fromkeys(
        ["umulhi", "umul64hi"], lambda a, b: wide_product(_unsigned(a), _unsigned(b))[1]
    ),
    "frsqrt_rn": _named("rsqrt"),
    "fast_tan": _named("tan"),
    "fast_log10": _named("log10"),
    "llrint": _named("roundeven"),
    "llround": _named("round"),
    "powi": lambda x, n: call("powf", x, convert(n, x.element)),
    "rcbrt": lambda x: 1 / call("cbrt", x),
    "sinpi": lambda x: _sine_of_turns(x, False),
    "cospi": lambda x: _sine_of_turns(x, True),
    "saturate": lambda x: binary("fmin", binary("fmax", x, 0), 1),
    "fmod": lambda a, b: binary("remainder", a, b),
    "fdim": lambda a, b: where(a <= b, 0, a - b),
    "normcdf": lambda x: 0.5 * call("erfc", x * -math.sqrt(0.5)),
    "erfinv": special.erfinv,
    "lgamma": special.lgamma,
    "tgamma": _gamma,
    "cyl_bessel_i0": lambda x: special.scaled_bessel(0, x) * call("exp", abs(x)),
    "cyl_bessel_i1": lambda x: special.scaled_bessel(1, x) * call("exp", abs(x)),
    "nextafter": special.next_after,
    "logb": _logb,
    "ilogb": _ilogb,
    "byte_perm": _permuted_bytes,
}


def _converted(x: Scalar, source: str, goal: str, mode: str) -> Scalar | None:
    start, to = _NUMBERS[source], _NUMBERS[goal]
    if start.is_float and to.is_float:
        return cast("truncf", x, to, _MODES[mode])
    if start.is_float:
        return cast("fptosi" if to.is_signed else "fptoui", call(_ROUNDINGS[mode], x), to)
    return convert(bitcast(x, start), to) if mode == "rn" else None


@translates("tt.extern_elementwise")
def extern(kernel: Kernel, op: Op, *tiles: Tile) -> Scalar:
    name, values = op.attributes["symbol"].removeprefix("__nv_"), [each.value for each in tiles]
    result = None
    if function := _FUNCTIONS.get(name) or _FUNCTIONS.get(name.removesuffix("f")):
        result = function(*values)
    elif "_as_" in name:
        result = bitcast(values[0], op.type.element)
    elif conversion := re.fullmatch(r"([a-z]+)2([a-z]+)_(r[nzdu])", name):
        result = _converted(values[0], *conversion.groups())
    if result is None:
        raise Unsupported(f"there is no external function {name}; write it with `tl.math`")
    return convert(result, op.type.element)
