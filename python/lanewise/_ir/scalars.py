"""Arithmetic on scalars, or on each element of vectors. An operand follows the one beside it: a
Python number takes its type, and a scalar its shape."""

import math
import struct
from typing import TypeAlias, Union

from .builder import Unsupported, current
from .elements import BOOL, F16, F32, F64, I32, I64, INDEX, Element, Kind, complex_of

Number: TypeAlias = bool | int | float | complex
Operand: TypeAlias = Union["Scalar", Number]
Condition: TypeAlias = Union["Scalar", bool]
Shape: TypeAlias = tuple[int, ...]

# The op for bools, signed integers, unsigned ones, floats and complex numbers.
_BINARY = {
    "add": ("ori", "addi", "addi", "addf", "add"),
    "subtract": ("xori", "subi", "subi", "subf", "sub"),
    "multiply": ("andi", "muli", "muli", "mulf", "mul"),
    "divide": ("", "divsi", "divui", "divf", "div"),
    "remainder": ("", "remsi", "remui", "remf", ""),
    "maximum": ("ori", "maxsi", "maxui", "maximumf", ""),
    "minimum": ("andi", "minsi", "minui", "minimumf", ""),
    "fmax": ("ori", "maxsi", "maxui", "maxnumf", ""),
    "fmin": ("andi", "minsi", "minui", "minnumf", ""),
    "and": ("andi", "andi", "andi", "", ""),
    "or": ("ori", "ori", "ori", "", ""),
    "xor": ("xori", "xori", "xori", "", ""),
    "shift left": ("", "shli", "shli", "", ""),
    "shift right": ("", "shrsi", "shrui", "", ""),
}
_COMPLEX_FUNCTIONS = {"cos", "exp", "expm1", "log", "log1p", "rsqrt", "sin", "sqrt", "tan", "tanh"}


class Scalar:
    """An SSA value. `==` is identity: `equal` compares. `/` on integers rounds toward zero."""

    __slots__ = ("_name", "element", "known", "shape")

    def __init__(
        self, name: str, element: Element, known: Number | None = None, shape: Shape = ()
    ) -> None:
        self._name, self.element = name, element
        self.shape = shape
        """Empty unless it is a vector."""
        self.known = known
        """The number that a constant was made from."""

    def __str__(self) -> str:
        if not self._name:
            assert self.known is not None
            scalar = Scalar(current().pure(_spelled(self.known, self.element)), self.element)
            return str(spread(scalar, self.shape))
        return self._name

    def __bool__(self) -> bool:
        raise Unsupported("it depends on a number that is known only when it runs")

    def __add__(self, other: Operand) -> "Scalar":
        return binary("add", self, other)

    def __radd__(self, other: Operand) -> "Scalar":
        return binary("add", other, self)

    def __sub__(self, other: Operand) -> "Scalar":
        return binary("subtract", self, other)

    def __rsub__(self, other: Operand) -> "Scalar":
        return binary("subtract", other, self)

    def __mul__(self, other: Operand) -> "Scalar":
        return binary("multiply", self, other)

    def __rmul__(self, other: Operand) -> "Scalar":
        return binary("multiply", other, self)

    def __truediv__(self, other: Operand) -> "Scalar":
        return binary("divide", self, other)

    def __rtruediv__(self, other: Operand) -> "Scalar":
        return binary("divide", other, self)

    def __and__(self, other: Operand) -> "Scalar":
        return self if other is True and self.element is BOOL else binary("and", self, other)

    def __or__(self, other: Operand) -> "Scalar":
        return self if other is False else binary("or", self, other)

    def __xor__(self, other: Operand) -> "Scalar":
        return binary("xor", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __lshift__(self, other: Operand) -> "Scalar":
        return binary("shift left", self, other)

    def __rshift__(self, other: Operand) -> "Scalar":
        return binary("shift right", self, other)

    def __invert__(self) -> "Scalar":
        return self ^ -1

    def __neg__(self) -> "Scalar":
        if self.element.is_integral:
            return 0 - self
        return _apply("arith.negf" if self.element.is_float else "complex.neg", self)

    def __abs__(self) -> "Scalar":
        if self.element.is_complex:
            return _apply("complex.abs", self, result=self.element.real)
        if self.element.is_float:
            return _apply("math.absf", self)
        return maximum(self, -self) if self.element.is_signed else self

    def __lt__(self, other: Operand) -> "Scalar":
        return _compare("lt", self, other)

    def __le__(self, other: Operand) -> "Scalar":
        return _compare("le", self, other)

    def __gt__(self, other: Operand) -> "Scalar":
        return _compare("gt", self, other)

    def __ge__(self, other: Operand) -> "Scalar":
        return _compare("ge", self, other)

    @property
    def real(self) -> "Scalar":
        if not self.element.is_complex:
            return self
        return _apply("complex.re", self, result=self.element.real)

    @property
    def imag(self) -> "Scalar":
        if not self.element.is_complex:
            return constant(0, self.element)
        return _apply("complex.im", self, result=self.element.real)

    def conjugate(self) -> "Scalar":
        return _apply("complex.conj", self) if self.element.is_complex else self

    def to(self, element: Element) -> "Scalar":
        return convert(self, element)

    @property
    def type(self) -> str:
        return vector_type(self.shape, self.element)

    def typed(self) -> tuple[str, str]:
        return str(self), self.type


def vector_type(shape: Shape, element: Element) -> str:
    return f"vector<{''.join(f'{size}x' for size in shape)}{element}>" if shape else element.name


def spread(x: Scalar, shape: Shape) -> Scalar:
    """Repeats a scalar, or the unit dimensions of a vector."""
    if x.shape == shape:
        return x
    if x.known is not None and not x._name:
        return Scalar("", x.element, x.known, shape)
    text = f"vector.broadcast {x} : {x.type} to {vector_type(shape, x.element)}"
    return Scalar(current().pure(text), x.element, x.known, shape)


def _apply(op: str, *operands: Scalar, result: Element | None = None) -> Scalar:
    """An op that prints its operands and their one type."""
    last = operands[-1]
    text = f"{op} {', '.join(map(str, operands))} : {last.type}"
    return Scalar(current().pure(text), result or last.element, shape=last.shape)


def cast(op: str, x: Scalar, element: Element, mode: str = "") -> Scalar:
    text = f"arith.{op} {x}{mode and ' ' + mode} : {x.type} to {vector_type(x.shape, element)}"
    return Scalar(current().pure(text), element, shape=x.shape)


def _spelled(number: Number, element: Element) -> str:
    if element is BOOL:
        return f"arith.constant {'true' if number else 'false'}"
    if element.is_integral:
        half = 1 << element.bits - 1
        return f"arith.constant {(int(number.real) + half) % (2 * half) - half} : {element}"
    value = float(number.real)
    if element is F32 and abs(value) >= 2.0**128 - 2.0**103:
        value *= math.inf
    packed = struct.pack(">f" if element is F32 else ">d", value)
    if not math.isfinite(value):
        return f"arith.constant 0x{packed.hex().upper()} : {element}"
    if element is F32:
        return f"arith.constant {struct.unpack('>f', packed)[0]:.8e} : {element}"
    return f"arith.constant {value:.16e} : {element}"


def constant(number: Number, element: Element) -> Scalar:
    """Integers wrap. A narrow float is rounded from f32, as PyTorch's are."""
    if element.is_complex:
        made = from_parts(*(constant(part, element.real) for part in (number.real, number.imag)))
        return Scalar(str(made), element, number)
    if element.is_float and element.bits < 32:
        rounded = cast("truncf", constant(number, F32), element)
        return Scalar(str(rounded), element, number if number in (0, 1) else None)
    if element.is_integral and element is not BOOL and not math.isfinite(number.real):
        raise Unsupported(f"an integer cannot hold {number}")
    return Scalar("", element, number)


def from_parts(real: Scalar, imag: Scalar) -> Scalar:
    element = complex_of(real.element)
    return Scalar(current().pure(f"complex.create {real}, {imag} : {element}"), element)


def convert(x: Operand, to: Element) -> Scalar:
    """As a cast in C++, but that a negative float wraps into an unsigned integer."""
    if not isinstance(x, Scalar):
        return constant(x, to)
    element = x.element
    if element is to:
        return x
    if to is BOOL:
        return unequal(x, 0)
    if to.is_complex:
        return from_parts(convert(x.real, to.real), convert(x.imag, to.real))
    if element.is_complex:
        return convert(x.real, to)
    if element is INDEX:
        return convert(cast("index_cast", x, I64), to)
    if to is INDEX:
        whole = x if element.is_integral else convert(x, I64)
        return cast("index_cast" if whole.element.is_signed else "index_castui", whole, to)
    if element.is_float and to.is_float:
        # Narrow floats are reached through f32, as in PyTorch.
        if F32 not in (element, to):
            return convert(convert(x, F32), to)
        return cast("extf" if element.bits < to.bits else "truncf", x, to)
    if element.is_float:
        through = I32 if to.bits < 32 or to is I32 else I64
        return convert(cast("fptosi", convert(x, element.wide), through), to)
    if to.is_float:
        # Whatever f32 would round on the way is too large for f16.
        first = to if to is F16 else to.wide
        return convert(cast("sitofp" if element.is_signed else "uitofp", x, first), to)
    if element.bits == to.bits:
        return bitcast(x, to)
    widening = "extsi" if element.is_signed else "extui"
    return cast("trunci" if element.bits > to.bits else widening, x, to)


def bitcast(x: Scalar, to: Element) -> Scalar:
    is_same = x.element.name == to.name
    return Scalar(str(x), to, shape=x.shape) if is_same else cast("bitcast", x, to)


def alike(*operands: Operand) -> list[Scalar]:
    element = next(x.element for x in operands if isinstance(x, Scalar))
    scalars = [x if isinstance(x, Scalar) else constant(x, element) for x in operands]
    if any(x.element is not element for x in scalars):
        raise TypeError(f"operands of the types {[x.element.name for x in scalars]}")
    shape = max(x.shape for x in scalars)
    return [spread(x, shape) for x in scalars] if shape else scalars


def binary(name: str, a: Operand, b: Operand) -> Scalar:
    a, b = alike(a, b)
    if name == "multiply" and 1 in (a.known, b.known):
        return a if b.known == 1 else b
    op = _BINARY[name][a.element.kind.value - 1]
    if not op:
        raise Unsupported(f"there is no {name} of {a.element}")
    return _apply(f"{'complex' if a.element.is_complex else 'arith'}.{op}", a, b)


def maximum(a: Operand, b: Operand) -> Scalar:
    """NaN wins."""
    return binary("maximum", a, b)


def minimum(a: Operand, b: Operand) -> Scalar:
    return binary("minimum", a, b)


def _compare(relation: str, a: Operand, b: Operand) -> Scalar:
    a, b = alike(a, b)
    is_order = relation not in ("eq", "ne")
    if a.element.is_complex:
        if is_order:
            raise Unsupported("complex numbers have no order")
        return _apply("complex.eq" if relation == "eq" else "complex.neq", a, b, result=BOOL)
    if a.element.is_float:
        return _apply(
            f"arith.cmpf {'u' if relation == 'ne' else 'o'}{relation},", a, b, result=BOOL
        )
    sign = ("s" if a.element.is_signed else "u") * is_order
    return _apply(f"arith.cmpi {sign}{relation},", a, b, result=BOOL)


def equal(a: Operand, b: Operand) -> Scalar:
    return _compare("eq", a, b)


def unequal(a: Operand, b: Operand) -> Scalar:
    return _compare("ne", a, b)


def is_nan(x: Scalar) -> Scalar:
    if x.element.is_complex:
        return is_nan(x.real) | is_nan(x.imag)
    if x.element.is_integral:
        return constant(False, BOOL)
    return _apply("arith.cmpf uno,", x, x, result=BOOL)


def where(condition: Condition, a: Operand, b: Operand) -> Scalar:
    a, b = alike(a, b)
    decided = condition.known if isinstance(condition, Scalar) else condition
    if isinstance(condition, Scalar) and condition.shape:
        a, b = spread(a, condition.shape), spread(b, condition.shape)
    if decided is not None:
        return a if decided else b
    assert isinstance(condition, Scalar) and condition.element is BOOL
    types = f"{condition.type}, {a.type}" if condition.shape else a.type
    text = f"arith.select {condition}, {a}, {b} : {types}"
    return Scalar(current().pure(text), a.element, shape=a.shape)


def approximate(function: str, *operands: Operand) -> Scalar:
    """An op of the `math` dialect, by the device's own instruction."""
    *first, last = alike(*operands)
    text = f"math.{function} {', '.join(map(str, [*first, last]))} fastmath<afn> : {last.type}"
    return Scalar(current().pure(text), last.element, shape=last.shape)


def call(function: str, *operands: Operand) -> Scalar:
    """An op of the `math` dialect, or its twin for complex numbers."""
    scalars = alike(*operands)
    if not scalars[0].element.is_complex:
        return _apply(f"math.{function}", *scalars)
    if function not in _COMPLEX_FUNCTIONS and function != "powf":
        raise Unsupported(f"there is no complex {function}")
    return _apply(f"complex.{function.removesuffix('f')}", *scalars)


def wide_product(a: Scalar, b: Operand) -> tuple[Scalar, Scalar]:
    """The low and the high half."""
    a, b = alike(a, b)
    sign = "s" if a.element.is_signed else "u"
    low, high = current().values(2, f"arith.mul{sign}i_extended {a}, {b} : {a.type}")
    return Scalar(low, a.element, shape=a.shape), Scalar(high, a.element, shape=a.shape)


def lowest(element: Element) -> Number:
    if element.is_float:
        return -math.inf
    return -(1 << element.bits - 1) if element.is_signed else 0


def highest(element: Element) -> Number:
    if element.is_float:
        return math.inf
    return (1 << element.bits - (element.kind is Kind.SIGNED)) - 1


def largest_float(element: Element) -> float:
    """Of f32 or f64."""
    return (2 - 2.0**-52) * 2.0**1023 if element is F64 else (2 - 2.0**-23) * 2.0**127
