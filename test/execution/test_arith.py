"""The ops with exact answers, against Python's integers and fractions."""

import math
import operator
import random
import re
from fractions import Fraction

import harness
import numpy as np
import pytest
from elementwise import Case, check, float_case, floats_on, integer_case, on_each_setup, within
from number_formats import COUNT, FLOATS, INTEGERS, samples, signed, width_of

ORDERS = {name: getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]}


def unsigned_functions(width):
    return {
        "arith.addi": operator.add,
        "arith.subi": operator.sub,
        "arith.muli": operator.mul,
        "arith.andi": operator.and_,
        "arith.ori": operator.or_,
        "arith.xori": operator.xor,
        "arith.minui": min,
        "arith.maxui": max,
        "arith.divui": lambda a, b: a // b if b else None,
        "arith.remui": lambda a, b: a % b if b else None,
        "arith.ceildivui": lambda a, b: -(-a // b) if b else None,
        "arith.shli": lambda a, b: a << b if b < width else None,
        "arith.shrui": lambda a, b: a >> b if b < width else None,
    }


def signed_functions(width):
    def division(function):
        return lambda a, b: None if b == 0 or (a, b) == (-(2**width) // 2, -1) else function(a, b)

    return {
        "arith.minsi": min,
        "arith.maxsi": max,
        "arith.divsi": division(lambda a, b: int(Fraction(a, b))),
        "arith.remsi": division(lambda a, b: a - b * int(Fraction(a, b))),
        "arith.floordivsi": division(operator.floordiv),
        "arith.ceildivsi": division(lambda a, b: -(-a // b)),
        "arith.shrsi": lambda a, b: a >> b if 0 <= b < width else None,
    }


def binary_cases(name, operands, prefix="", a="%a", b="%b", narrow=lambda a, b: (a, b)):
    """Every op on two integers, which `prefix` may first confine as `narrow` does."""
    width = width_of(name)
    cases = []

    def add(text, result, function, is_signed):
        def confined(*row):
            row = [n % 2**width for n in narrow(*row)]
            return function(*(signed(n, width) if is_signed else n for n in row))

        text = f"{prefix}%r = {text} {a}, {b} : ${name}"
        cases.append(integer_case(text, operands, result, confined, is_signed=True))

    for is_signed, functions in enumerate([unsigned_functions(width), signed_functions(width)]):
        for op, function in functions.items():
            add(op, name, function, is_signed)
        for order, function in ORDERS.items():
            if order not in ("eq", "ne"):
                add(f"arith.cmpi {'us'[is_signed]}{order},", "i1", function, is_signed)
            elif is_signed:
                add(f"arith.cmpi {order},", "i1", function, is_signed)
    return cases


def extended_cases(name):
    width, pair = width_of(name), samples(name, name)
    cases = []
    for op, is_signed in [("arith.mului_extended", False), ("arith.mulsi_extended", True)]:
        for results, shift in [("%r, %high", 0), ("%low, %r", width)]:
            text = f"{results} = {op} %a, %b : ${name}"
            cases.append(
                integer_case(text, pair, name, lambda a, b, s=shift: a * b >> s, is_signed)
            )
    if name != "index":
        add = f"arith.addui_extended %a, %b : ${name}, $i1"
        cases.append(integer_case(f"%r, %carry = {add}", pair, name, operator.add))
        cases.append(integer_case(f"%sum, %r = {add}", pair, "i1", lambda a, b: a + b >> width))
    return cases


def bit_cases(name):
    width = width_of(name)
    functions = {
        "math.absi": lambda a: abs(signed(a, width)),
        "math.ctpop": int.bit_count,
        "math.ctlz": lambda a: width - a.bit_length(),
        "math.cttz": lambda a: (a & -a).bit_length() - 1 if a else width,
    }

    def power(a, b):
        if b >= 0:
            return pow(a, b, 2**width)
        return None if a == 0 else a ** (b % 2) if abs(a) == 1 else 0

    cases = [
        integer_case(f"%r = {op} %a : ${name}", samples(name), name, function)
        for op, function in functions.items()
    ]
    text = f"%r = math.ipowi %a, %b : ${name}"
    cases.append(integer_case(text, samples(name, name), name, power, is_signed=True))
    if width > 4:
        text = f"%n = arith.constant @(11) : ${name}\n%r = math.ipowi %a, %n : ${name}"
        cases.append(integer_case(text, samples(name), name, lambda a: a**11))
    return cases


@pytest.mark.parametrize("name", INTEGERS)
@on_each_setup
def test_integer_ops(name, setup):
    check(binary_cases(name, samples(name, name)) + extended_cases(name) + bit_cases(name), *setup)


@pytest.mark.parametrize("shift", [31, 32, 33, 59])
@pytest.mark.parametrize("op", ["arith.shrsi", "arith.shrui"])
def test_indices_with_a_known_range(op, shift):
    """Around the limit up to which 32 bits are enough."""
    prefix = f"""%s = arith.constant @({shift}) : $index
        %t = arith.constant @(59) : $index
        %x = {op} %a, %s : $index
        %y = {op} %b, %t : $index\n"""
    modulus = 2**64 if op == "arith.shrui" else 0

    def narrow(a, b):
        return (a % modulus >> shift, b % modulus >> 59) if modulus else (a >> shift, b >> 59)

    rng = random.Random(1)
    divisors = [rng.getrandbits(64) for _ in range(COUNT)]
    operands = [*samples("index"), ("index", divisors)]
    check(binary_cases("index", operands, prefix, "%x", "%y", narrow), harness.BASELINE, 1)


@pytest.mark.parametrize("name", ["i8", "i32", "index"])
@on_each_setup
def test_division_by_constants(name, setup):
    cases = []
    for divisor in (1, 8, 7, -4):
        prefix = f"%y = arith.constant @({divisor}) : ${name}\n"
        some = binary_cases(name, samples(name), prefix, b="%y", narrow=lambda a, d=divisor: (a, d))
        cases += [case for case in some if "div" in case.text or "rem" in case.text]
    check(cases, *setup)


def ordered(pick):
    """NaN wins, and -0 is less than +0."""
    return lambda *xs: (
        math.nan if np.isnan(xs).any() else pick(xs, key=lambda x: (x, math.copysign(1, x)))
    )


def preferring_numbers(pick):
    return lambda a, b: None if a == b == 0 else b if a != a else a if b != b else pick(a, b)


def round_away(a):
    if not np.isfinite(a):
        return a
    return math.copysign(math.floor(abs(Fraction(a)) + Fraction(1, 2)), a)


def exact_float_cases(name):
    kind = FLOATS[name]
    functions = {
        "arith.addf %a, %b": operator.add,
        "arith.subf %a, %b": operator.sub,
        "arith.mulf %a, %b": operator.mul,
        "arith.remf %a, %b": np.fmod,
        "arith.maximumf %a, %b": ordered(max),
        "arith.minimumf %a, %b": ordered(min),
        "arith.maxnumf %a, %b": preferring_numbers(max),
        "arith.minnumf %a, %b": preferring_numbers(min),
        "math.copysign %a, %b": np.copysign,
        "math.clampf %a to [%b, %c]": lambda a, b, c: ordered(max)(ordered(min)(a, c), b),
        "arith.negf %a": operator.neg,
        "math.absf %a": abs,
        "math.floor %a": np.floor,
        "math.ceil %a": np.ceil,
        "math.trunc %a": np.trunc,
        "math.roundeven %a": np.rint,
        "math.round %a": round_away,
    }
    tests = {
        "math.isnan %a": np.isnan,
        "math.isinf %a": np.isinf,
        "math.isfinite %a": np.isfinite,
        "math.isnormal %a": lambda a: kind.least_normal <= abs(a) < math.inf,
        "arith.cmpf ord, %a, %b": lambda a, b: a == a and b == b,
        "arith.cmpf uno, %a, %b": lambda a, b: a != a or b != b,
    }
    for order, f in ORDERS.items():
        tests[f"arith.cmpf o{order}, %a, %b"] = lambda a, b, f=f: a == a and b == b and f(a, b)
        tests[f"arith.cmpf u{order}, %a, %b"] = lambda a, b, f=f: a != a or b != b or f(a, b)
    operands = {count: samples(*[name] * count) for count in (1, 2, 3)}
    cases = [
        float_case(f"%r = {op} : ${name}", operands[op.count("%")], result, function)
        for result, table in [(name, functions), ("i1", tests)]
        for op, function in table.items()
    ]
    for op, pick in [("arith.maximumf", max), ("arith.minimumf", min)]:
        for bound in (0.0, -0.0, 2.5):
            text = f"%k = arith.constant @({bound}) : ${name}\n%r = {op} %a, %k : ${name}"
            cases.append(
                float_case(text, operands[1], name, lambda a, p=pick, k=bound: ordered(p)(a, k))
            )
    return cases


@pytest.mark.parametrize("name", FLOATS)
@on_each_setup
def test_float_ops(name, setup):
    if name not in floats_on(setup[0]):
        pytest.skip("the target has no f64")
    rng = random.Random(2)
    small = [(name, FLOATS[name].encode_all(rng.choices(range(1, 12), k=COUNT))) for _ in "abc"]
    bound = 2.5 if width_of(name) > 16 else 1
    cases = [
        *exact_float_cases(name),
        within(bound, f"%r = arith.divf %a, %b : ${name}", samples(name, name), operator.truediv),
        float_case(f"%r = math.fma %a, %b, %c : ${name}", small, name, lambda a, b, c: a * b + c),
    ]
    check(cases, *setup)


@pytest.mark.parametrize("name", ["f16", "bf16"])
@on_each_setup
def test_users_of_an_exact_op(name, setup):
    """They read its result before it is narrowed."""
    users = {
        f"arith.maximumf %m, %c : ${name}": (name, ordered(max)),
        f"arith.remf %m, %c : ${name}": (name, np.fmod),
        f"arith.addf %m, %c : ${name}": (name, operator.add),
        f"math.copysign %m, %c : ${name}": (name, np.copysign),
        f"arith.cmpf olt, %m, %c : ${name}": ("i1", operator.lt),
        f"arith.extf %m : ${name} to $f32": ("f32", lambda m, _: m),
    }
    cases = [
        float_case(
            f"%m = arith.minimumf %a, %b : ${name}\n%r = {user}",
            samples(name, name, name),
            result,
            lambda a, b, c, f=function: f(ordered(min)(a, b), c),
        )
        for user, (result, function) in users.items()
    ]
    check(cases, *setup)


def test_a_chain_of_exact_ops_is_narrowed_once():
    kind = "vector<4xf16>"
    steps = [f"%m{i + 1} = arith.minimumf %m{i}, %x{i} : {kind}" for i in range(8)]
    arguments = ", ".join(f"%x{i}: {kind}" for i in range(8))
    source = f"""func.func @main(%m0: {kind}, {arguments}) -> {kind} {{
          {" ".join(steps)}
          return %m8 : {kind}
        }}"""
    text = harness.compile_for(source, "nvidia").text
    assert len(re.findall(r"OpFConvert %(?:v.)?half", text)) == 1


@on_each_setup
def test_moves_keep_every_bit(setup):
    """Through a select, a branch and both kinds of loop."""
    cases = []
    for name in INTEGERS + floats_on(setup[0]):
        text = f"""%zero = arith.constant 0 : index
            %picked = arith.select %c, %a, %b : $i1, ${name}
            %swapped:2 = scf.for %i = %zero to %At step %Threads
                iter_args(%x = %picked, %y = %b) -> (${name}, ${name}) {{
              scf.yield %y, %x : ${name}, ${name}
            }}
            %back:3 = scf.while (%j = %zero, %p = %swapped#0, %q = %swapped#1)
                : (index, ${name}, ${name}) -> (index, ${name}, ${name}) {{
              %more = arith.cmpi slt, %j, %At : index
              scf.condition(%more) %j, %p, %q : index, ${name}, ${name}
            }} do {{
            ^bb0(%k: index, %u: ${name}, %v: ${name}):
              %next = arith.addi %k, %Threads : index
              scf.yield %next, %v, %u : index, ${name}, ${name}
            }}
            %done = arith.cmpi sge, %back#0, %At : index
            %r = scf.if %done -> ${name} {{
              scf.yield %back#1 : ${name}
            }} else {{
              %poison = ub.poison : ${name}
              scf.yield %poison : ${name}
            }}"""
        operands = samples(name, name, "i1")
        want = [a if c else b for a, b, c in zip(*(bits for _, bits in operands), strict=True)]
        cases.append(Case(text, operands, name, lambda got, w=want: differences(got, w)))
    for source, result in [("f16", "bf16"), ("bf16", "f16")]:
        text = f"%r = arith.bitcast %a : ${source} to ${result}"
        bits = samples(source)
        cases.append(Case(text, bits, result, lambda got, w=bits[0][1]: differences(got, w)))
    check(cases, *setup)


def differences(got, expected):
    return [i for i, bits in enumerate(expected) if got[i] != bits]


@pytest.mark.parametrize("device", [harness.DEFAULT, harness.BASELINE], ids=["native", "baseline"])
def test_loop_counters_of_every_width(device):
    cases = []
    for name in ["i8", "i27", "i32", "i45", "i64", "index"]:
        width = width_of(name)
        for keyword in ("", "unsigned"):
            rng = random.Random(6)
            low = 0 if keyword else -(2**width) // 2
            centres = [n for n in (0, 2**31, 2**32, 2**width // 2) if low < n < low + 2**width]
            starts = [rng.choice(centres or [20]) - rng.randint(0, 20) for _ in range(COUNT)]
            ends = [max(start + rng.randint(-5, 30), low) for start in starts]
            operands = [(name, [n % 2**width for n in column]) for column in (starts, ends)]
            text = f"""%step = arith.constant 3 : {name}
                %r = scf.for {keyword} %i = %a to %b step %step iter_args(%sum = %step)
                    -> ({name}) {"" if name == "index" else ": " + name} {{
                  %next = arith.addi %sum, %i : {name}
                  scf.yield %next : {name}
                }}"""
            cases.append(
                integer_case(text, operands, name, lambda a, b: sum(range(a, b, 3), 3), not keyword)
            )
    check(cases, device, 1)


@pytest.mark.parametrize("types", [("f32", "f32"), ("f16", "f32"), ("i8", "i32")], ids="-".join)
@pytest.mark.parametrize("size", [512, 509])
@pytest.mark.parametrize("target", ["lavapipe", "nvidia"])
def test_a_static_product_needs_no_64_bit_integer(target, size, types):
    narrow, wide = (f"tensor<{size}x{size}x{name}>" for name in types)
    source = f"""func.func @main(%a: {narrow}, %b: {narrow}, %c: {wide}) -> {wide} {{
          %r = linalg.matmul ins(%a, %b : {narrow}, {narrow}) outs(%c : {wide}) -> {wide}
          return %r : {wide}
        }}"""
    text = harness.compile_for(source, target).text
    assert "OpSDiv" not in text
    # lavapipe's buffers hold 64-bit words, which only loads, stores and bitcasts see.
    assert set(re.findall(r"= (Op\w+) %(?:v.)?ulong", text)) <= {
        "OpTypeVector",
        "OpTypeRuntimeArray",
        "OpLoad",
        "OpBitcast",
    }


@pytest.mark.parametrize("op, function", [("divui", operator.floordiv), ("remui", operator.mod)])
def test_a_small_dividend_needs_no_64_bit_division(op, function):
    source = f"""func.func @main(%a: tensor<35xi64>, %b: tensor<35xi64>) -> tensor<35xi64> {{
          %mask = arith.constant dense<{2**31 - 1}> : tensor<35xi64>
          %small = arith.andi %a, %mask : tensor<35xi64>
          %r = arith.{op} %small, %b : tensor<35xi64>
          return %r : tensor<35xi64>
        }}"""
    dividends = [0, 1, 1000, 2**31 - 2, 2**31 - 1]
    divisors = [1, 7, 2**31 - 1, 2**31, 2**32, 2**32 + 3, 2**64 - 1]
    a, b = np.array([(a, b) for a in dividends for b in divisors], np.uint64).T.copy()
    out = harness.run(source, a.view(np.int64), b.view(np.int64))
    assert out.results[0].tolist() == list(map(function, a.tolist(), b.tolist()))
    types = re.findall(r"OpU(?:Div|Mod) %(?:v.)?(\w+)", harness.compile_for(source, "nvidia").text)
    assert set(types) == {"uint"}
