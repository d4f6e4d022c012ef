"""The math functions against long double, within the bounds of docs/numbers.md."""

import ctypes
import dataclasses
import json
import math
import random
import re

import harness
import numpy as np
import pytest
from elementwise import Case, check, floats_on, on_each_setup, within
from number_formats import COUNT, F32, FLOATS, samples


def from_libm(name):
    """For the functions that numpy lacks. The result is rounded to a double."""
    function = getattr(ctypes.CDLL("libm.so.6"), name)
    function.argtypes, function.restype = [ctypes.c_longdouble], ctypes.c_longdouble
    return lambda values: np.array([function(float(value)) for value in values])


# Each op's reference, and a range with more to find than random bit patterns reach.
UNARY = {
    "math.sqrt": (np.sqrt, 0, 4),
    "math.rsqrt": (lambda x: 1 / np.sqrt(x), 0, 4),
    "math.cbrt": (np.cbrt, -8, 8),
    "math.exp": (np.exp, -750, 750),
    "math.exp2": (np.exp2, -1100, 1100),
    "math.expm1": (np.expm1, -750, 750),
    "math.log": (np.log, 0.5, 2),
    "math.log2": (np.log2, 0.5, 2),
    "math.log10": (np.log10, 0.5, 2),
    "math.log1p": (np.log1p, -1, 1),
    "math.sin": (np.sin, -2e6, 2e6),
    "math.cos": (np.cos, -2e6, 2e6),
    "math.tan": (np.tan, -2e6, 2e6),
    "math.asin": (np.arcsin, -1, 1),
    "math.acos": (np.arccos, -1, 1),
    "math.atan": (np.arctan, -3, 3),
    "math.sinh": (np.sinh, -750, 750),
    "math.cosh": (np.cosh, -750, 750),
    "math.tanh": (np.tanh, -20, 20),
    "math.asinh": (np.arcsinh, -3, 3),
    "math.acosh": (np.arccosh, 1, 2),
    "math.atanh": (np.arctanh, -1, 1),
    "math.erf": (from_libm("erfl"), -7, 7),
    "math.erfc": (from_libm("erfcl"), -6, 28),
}
# Of all floats and doubles, these lie nearest to a multiple of pi / 2.
HARDEST_ANGLES = [16367173 * 2.0**72, 6381956970095103 * 2.0**797]


def documented_bound(op, kind):
    if kind.width == 16:
        return 1
    page = (harness.ROOT / "docs" / "numbers.md").read_text()
    return float(re.search(rf"^\|[^|]*`{re.escape(op)}`[^|]*\| ([\d.]+) \|", page, re.M)[1])


def arguments_for(op, kind, seed):
    _, low, high = UNARY[op]
    rng = random.Random(seed)
    count = COUNT // 2
    values = [rng.uniform(low, high) / rng.choice((1, 8, 256)) for _ in range(count)]
    if low > 0:
        values = [1 + rng.uniform(low - 1, high - 1) / rng.choice((1, 256)) for _ in range(count)]
    if op in ("math.sin", "math.cos", "math.tan"):
        values[:200] = [rng.getrandbits(rng.randint(1, 24)) * math.pi / 2 for _ in range(200)]
        values[:2] = HARDEST_ANGLES
    [(_, anything)] = samples(kind.name, seed=seed)
    return [(kind.name, anything[:count] + kind.encode_all(values))]


def powers_in_range(kind, seed):
    """Bases near one and far from it, with exponents that keep the result finite."""
    rng = random.Random(seed)
    bases = [rng.uniform(-1, 1) / 2 ** rng.randint(-4, kind.fraction) + 1 for _ in range(COUNT)]
    bases = kind.encode_all(bases)
    sizes = [abs(math.log2(abs(base) or 2)) or 1 for base in kind.decode(bases)]
    return (kind.name, bases), [rng.uniform(-1, 1) * kind.bias / size for size in sizes]


def cases_for(kind, seed=0):
    name = kind.name
    cases = []

    def add(op, text, operands, function):
        cases.append(within(documented_bound(op, kind), text, operands, function))

    for op, (function, _, _) in UNARY.items():
        add(op, f"%r = {op} %a : ${name}", arguments_for(op, kind, seed), function)
    angles = arguments_for("math.sin", kind, seed)
    for results, function in [("%r, %cos", np.sin), ("%sin, %r", np.cos)]:
        add("math.sincos", f"{results} = math.sincos %a : ${name}", angles, function)
    pairs = samples(name, name, seed=seed)
    add("math.atan2", f"%r = math.atan2 %a, %b : ${name}", pairs, np.arctan2)

    bases, exponents = powers_in_range(kind, seed)
    for operands in (pairs, [bases, (name, kind.encode_all(exponents))]):
        add("math.powf", f"%r = math.powf %a, %b : ${name}", operands, np.power)
    whole = ("i64", [int(exponent) % 2**64 for exponent in exponents])
    for operands in (samples(name, "i8", seed=seed), [bases, whole]):
        text = f"%r = math.fpowi %a, %b : ${name}, ${operands[1][0]}"
        add("math.fpowi", text, operands, np.power)
    for n in (-1, 2, 3):
        text = f"%n = arith.constant @({n}.0) : ${name}\n%r = math.powf %a, %n : ${name}"
        add("math.powf", text, pairs[:1], lambda x, n=n: x**n)
    return cases


@pytest.mark.parametrize("name", ["f32", "f64"])
@on_each_setup
def test_error_bounds(name, setup):
    if name not in floats_on(setup[0]):
        pytest.skip("the target has no f64")
    check(cases_for(FLOATS[name]), *setup)


def test_f64_without_64_bit_integers(tmp_path):
    profile = json.loads(harness.lanewise("devices", "--json").stdout)
    [device] = profile["devices"]
    device["features"] = [name for name in device["features"] if "int64" not in name]
    (tmp_path / "profile.json").write_text(json.dumps(profile))
    target = str(tmp_path / "profile.json")
    cases = [case for case in cases_for(FLOATS["f64"]) if re.search("log |cbrt|cos ", case.text)]
    check(cases, dataclasses.replace(harness.DEFAULT, target=target), 2)


@pytest.mark.parametrize(
    ("name", "device"),
    [("f16", harness.DEFAULT), ("f16", harness.BASELINE), ("bf16", harness.DEFAULT)],
    ids=["f16-native", "f16-baseline", "bf16"],
)
def test_narrow_floats(name, device):
    check(cases_for(FLOATS[name]), device, 1)


@pytest.mark.parametrize(
    ("attribute", "flags"), [("fastmath<fast>", []), ("", ["--fast-math"])], ids=["op", "flag"]
)
def test_fast_math_stays_close(attribute, flags):
    rng = random.Random(7)
    operands = [("f32", F32.encode_all([rng.uniform(0.1, 0.9) for _ in range(COUNT)]))]
    x = F32.decode(operands[0][1])
    expected = {f"{op} %a": f(x) for op, (f, _, _) in UNARY.items() if op != "math.acosh"}
    expected |= {"math.powf %a, %a": x**x, "arith.maximumf %a, %a": x}
    cases = [
        Case(
            f"%r = {op} {attribute} : $f32",
            operands,
            "f32",
            lambda got, want=want: np.flatnonzero(~np.isclose(F32.decode(got), want, 0, 2e-3)),
        )
        for op, want in expected.items()
    ]
    check(cases, harness.DEFAULT, 2, flags)
