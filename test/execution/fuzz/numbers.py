"""Elementwise ops, on scalars and vectors alike. None has an undefined result."""

import math

from vector_programs import bits_of, is_float

EXACT = {"f16": 2**11, "bf16": 2**8, "f32": 2**24, "f64": 2**24}
"""Whole numbers up to these are exact."""
LARGEST = {"f16": 2**14, "bf16": 2**22, "f32": 2**22, "f64": 2**22}
STORED_BOUND = 100
BITWISE = ["andi", "ori", "xori"]
INTEGER = [*BITWISE, *"addi addi subi muli muli minsi maxsi minui maxui".split()]
BY_SMALL_NUMBER = "divsi divui remsi remui floordivsi ceildivsi shli shrsi shrui".split()


def binary(p, name, a, b, **facts):
    return p.op(f"arith.{name} {a}, {b} : $", a, b, **facts)


def convert(p, name, x, element, **facts):
    return p.op(f"arith.{name} {x} : {x.type} to $", x, element=element, **facts)


def tame(p, x, bound):
    """A float that depends on `x` and is no larger than `bound`."""
    if not is_float(x.element) or x.bound <= bound or not x.exact:
        return x
    whole, bound = convert(p, "fptosi", x, "i32"), min(int(bound), 10)
    small = binary(p, "remsi", whole, p.constant(bound + 1, whole))
    return convert(p, "sitofp", small, x.element, bound=bound)


def cast(p, x, element):
    if x.element == element:
        return x
    if is_float(x.element) and not is_float(element):
        return cast(p, convert(p, "fptosi", x, "i32"), element)
    if is_float(x.element):
        x = tame(p, x, LARGEST[element])
        if bits_of(x.element) == bits_of(element):
            x = convert(p, "extf", x, "f32")
        name = "extf" if bits_of(element) > bits_of(x.element) else "truncf"
        return convert(p, name, x, element, bound=x.bound * 1.01)
    if is_float(element):
        x = cast(p, x, "i8") if bits_of(x.element) > 8 else x
        return convert(p, p.choose("sitofp", "uitofp"), x, element, bound=2 ** bits_of(x.element))
    widens = bits_of(element) > bits_of(x.element)
    return convert(p, p.choose("extsi", "extui") if widens else "trunci", x, element)


def compare(p, a, b):
    if is_float(a.element):
        name = "cmpf " + p.choose("olt", "oge", "ule", "one", "ueq")
    else:
        name = "cmpi " + p.choose("slt", "sge", "ult", "ugt", "ne")
    return p.op(f"arith.{name}, {a}, {b} : {a.type}", a, element="i1")


def select(p, condition, a, b):
    shown = f"{condition.type}, " * (condition.kind != "scalar")
    return p.op(f"arith.select {condition}, {a}, {b} : {shown}$", a, b)


def combine(p, a, b):
    """Some function of two values of one type."""
    exact = a.exact and b.exact
    if exact and p.chance(0.1):
        return select(p, compare(p, a, b), b, a)
    if a.element == "i1":
        return binary(p, p.choose(*BITWISE, "xori"), a, b)
    if not is_float(a.element):
        if p.chance(0.85):
            return binary(p, p.choose(*INTEGER), a, b)
        small = binary(p, "andi", b, p.constant(2, b))
        return binary(p, p.choose(*BY_SMALL_NUMBER), a, binary(p, "ori", small, p.constant(1, b)))
    name = p.choose("addf", "addf", "subf", "mulf", "mulf", "maximumf", "minnumf")
    largest = LARGEST[a.element]
    a, b = (tame(p, x, math.isqrt(largest) if name == "mulf" else largest / 2) for x in (a, b))
    bound = max(a.bound * b.bound if name == "mulf" else a.bound + b.bound, 1)
    return binary(p, name, a, b, bound=bound * (1.01 if bound > EXACT[a.element] else 1))


def alter(p, x):
    """Some function of one value, of any element type."""
    if x.exact and p.chance(0.5):
        return cast(p, x, p.element())
    if x.element == "f32" and x.exact and p.chance(0.3):
        name, bound = p.choose(("exp", 60), ("tanh", 1), ("erf", 1), ("sin", 1))
        return p.op(f"math.{name} {tame(p, x, 4)} : $", x, bound=bound, exact=False)
    if is_float(x.element) and p.chance():
        return p.op(f"{p.choose('arith.negf', 'math.absf')} {x} : $", x)
    if x.element in ("i8", "i32", "i64") and p.chance(0.3):
        return p.op(f"math.{p.choose('ctpop', 'ctlz', 'cttz')} {x} : $", x)
    return combine(p, x, p.constant(1 if x.element == "i1" else p.between(-3, 3), x))


def room_for(element, terms):
    """The bound of each of so many terms, if their sum and a start are to be exact."""
    return EXACT[element] // (2 * terms) if is_float(element) else math.inf


def reduction_kind(p, element, terms):
    """As the vector dialect spells it."""
    if element == "i1":
        return p.choose("and", "or", "xor")
    if not is_float(element):
        return p.choose(*"add add add mul minsi maxsi minui maxui and or xor".split())
    sums = ["add"] * 4 * (room_for(element, terms) >= 1)
    return p.choose(*sums, "maximumf", "minnumf")


def accumulator_for(p, element, terms):
    """The type in which a product of such factors is summed."""
    if is_float(element) and bits_of(element) == 16:
        return p.choose("f32", element) if room_for(element, terms) >= 1 else "f32"
    return p.choose("i32", element) if element in ("i4", "i8", "i16") else element
