"""Conversions between every two element types, against exact arithmetic."""

import math
import random

import numpy as np
from elementwise import check, float_case, floats_on, integer_case, on_each_setup
from number_formats import COUNT, F16, F32, FLOATS, INTEGERS, samples, signed, width_of

ROUNDING_MODES = ["to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away"]


@on_each_setup
def test_integer_casts(setup):
    cases = []
    for source in INTEGERS:
        for result in INTEGERS:
            if source == result:
                continue
            if "index" in (source, result):
                ops = {"arith.index_cast": True, "arith.index_castui": False}
            elif width_of(source) < width_of(result):
                ops = {"arith.extsi": True, "arith.extui": False}
            else:
                ops = {"arith.trunci": False}
            for op, is_signed in ops.items():
                text = f"%r = {op} %a : ${source} to ${result}"
                cases.append(integer_case(text, samples(source), result, int, is_signed))
    for shift in (8, 24, 27):
        text = f"""%s = arith.constant @({shift}) : $i32
            %down = arith.shrui %a, %s : $i32
            %byte = arith.trunci %down : $i32 to $i8
            %r = arith.extsi %byte : $i8 to $i32"""
        cases.append(
            integer_case(text, samples("i32"), "i32", lambda a, s=shift: signed(a >> s & 255, 8))
        )
    check(cases, *setup)


def around_ties(source, result):
    """Values of `source` on and beside the midpoints between those of `result`."""
    rng = random.Random(3)
    lower = [0, result.infinity - 1] + [rng.randrange(result.infinity) for _ in range(COUNT // 6)]
    values = []
    for bits in lower:
        low, high = np.minimum(result.decode([bits, bits + 1]), 2.0 ** (result.bias + 1))
        tie = source.encode((low + high) / 2)
        values += [tie + step | sign << source.width - 1 for step in (-1, 0, 1) for sign in (0, 1)]
    return [(source.name, values[:COUNT])]


@on_each_setup
def test_float_casts(setup):
    cases = []
    kinds = [FLOATS[name] for name in floats_on(setup[0])]
    for wide in kinds:
        for narrow in (kind for kind in kinds if kind.width < wide.width):
            text = f"%r = arith.extf %a : ${narrow.name} to ${wide.name}"
            cases.append(float_case(text, samples(narrow.name), wide.name, float))
            for operands in (samples(wide.name), around_ties(wide, narrow)):
                for mode in ["", *ROUNDING_MODES]:
                    text = f"%r = arith.truncf %a {mode} : ${wide.name} to ${narrow.name}"
                    mode = mode or "to_nearest_even"
                    cases.append(float_case(text, operands, narrow.name, float, mode))
    text = "%h = arith.truncf %a : $f32 to $f16\n%r = arith.extf %h : $f16 to $f32"
    cases.append(float_case(text, samples("f32"), "f32", lambda a: F16.decode([F16.encode(a)])[0]))
    if "f64" in floats_on(setup[0]):
        text = "%s = arith.truncf %a : $f64 to $f32\n%r = arith.extf %s : $f32 to $f64"
        operands = [("f64", FLOATS["f64"].encode_all([n / 7 for n in range(COUNT)]))]
        cases.append(float_case(text, operands, "f64", lambda a: F32.decode([F32.encode(a)])[0]))
    check(cases, *setup)


def integers_around_ties(name, kind):
    rng, width = random.Random(4), width_of(name)
    digits = kind.fraction + 2
    ties = [rng.getrandbits(digits) | 1 | 1 << digits - 1 for _ in range(COUNT // 2)]
    near = [(tie << rng.randint(0, max(width - digits, 0))) + rng.randint(-1, 1) for tie in ties]
    return [(name, samples(name)[0][1][: COUNT // 2] + [n % 2**width for n in near])]


@on_each_setup
def test_casts_between_integers_and_floats(setup):
    cases = []
    for name in ["i1", "i8", "i27", "i32", "i45", "i64"]:
        span = 2 ** width_of(name)
        for kind in map(FLOATS.get, floats_on(setup[0])):
            for op, is_signed in [("arith.sitofp", True), ("arith.uitofp", False)]:
                text = f"%r = {op} %a : ${name} to ${kind.name}"
                operands = integers_around_ties(name, kind)
                cases.append(integer_case(text, operands, kind.name, kind.encode, is_signed))
            for op, low in [("arith.fptosi", -span // 2), ("arith.fptoui", 0)]:

                def whole(a, low=low, high=low + span):
                    return int(a) if np.isfinite(a) and low <= int(a) < high else None

                text = f"%r = {op} %a : ${kind.name} to ${name}"
                whole_numbers = [signed(n, width_of(name)) for n in samples(name)[0][1]]
                values = samples(kind.name)[0][1][::2] + kind.encode_all(whole_numbers[::2])
                cases.append(float_case(text, [(kind.name, values)], name, whole))
    check(cases, *setup)


@on_each_setup
def test_scaling(setup):
    def factor(scale):
        return 2.0 ** (math.frexp(scale)[1] - 1) if np.isfinite(scale) else math.nan

    rng = random.Random(5)
    scales = [math.nan, math.inf] + [rng.uniform(-9, 9) for _ in range(COUNT - 2)]
    scales = ("f32", F32.encode_all(scales))
    extend = "%r = arith.scaling_extf %a, %b : $f16, $f32 to $f32"
    cases = [float_case(extend, [*samples("f16"), scales], "f32", lambda a, b: a * factor(b))]
    values = ("f32", F32.encode_all([rng.uniform(-1e4, 1e4) for _ in range(COUNT)]))
    for mode in ("to_nearest_even", "upward"):
        text = f"%r = arith.scaling_truncf %a, %b {mode} : $f32, $f32 to $f16"
        cases.append(float_case(text, [values, scales], "f16", lambda a, b: a / factor(b), mode))
    check(cases, *setup)
