"""PyTorch's symbolic numbers, as Python's on the host and as values in a program."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import sympy
import torch
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.printers import PythonPrinter

from .._ir import indices, scalars
from .._ir.builder import Unsupported
from .._ir.elements import F64, I64
from .._ir.indices import Index, Size, as_index
from .._ir.scalars import Scalar, call, convert

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def expression_of(number: Any) -> sympy.Basic:
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)


def hint_of(number: Any) -> Any:
    """Its value in the example, or None if that came from data."""
    return number.node.hint if isinstance(number, SYMBOLIC) else number


def numbers_in(value: Any) -> Iterator[Any]:
    """Those that describe a tensor, or several, or the number itself."""
    for leaf in tree_leaves(value):
        if not isinstance(leaf, torch.Tensor):
            yield leaf
        elif leaf.layout == torch.strided:
            yield from (*leaf.shape, *leaf.stride(), leaf.storage_offset())


def symbols_in(value: Any) -> set[sympy.Symbol]:
    numbers = (each for each in numbers_in(value) if isinstance(each, SYMBOLIC))
    return {symbol for number in numbers for symbol in number.node.expr.free_symbols}


def definitions_in(example: Any, known: set[str]) -> dict[str, int]:
    """Adds to `known` the other symbols that such a value gives, each with its place in it."""
    found = {}
    for place, number in enumerate(numbers_in(example)):
        # As it is now, and as it was before guards replaced some symbols.
        for expression in (
            (number.node.expr, number.node._expr) if isinstance(number, SYMBOLIC) else ()
        ):
            # A bool from data is spelled as a symbol that equals 1.
            symbol = expression.lhs if isinstance(expression, sympy.Eq) else expression
            if symbol.is_Symbol and symbol.name not in known:
                known.add(symbol.name)
                found[symbol.name] = place
    return found


@functools.lru_cache(maxsize=4096)
def on_host(expression: sympy.Basic) -> Callable[[dict[str, Any]], Any]:
    """A function from the symbols' values, by name."""
    code = compile(PythonPrinter().doprint(expression), "<size>", "eval")
    modules = {"math": math, "torch": torch, "inf": math.inf}
    return lambda symbols: eval(code, modules, symbols)


def _folded(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *operands: functools.reduce(function, operands)


def _floored_remainder(a: Size, b: Size) -> Size:
    return a - a // b * b


def _negated(condition: Any) -> Any:
    return not condition if isinstance(condition, bool) else ~condition


# By the name of sympy's function, for operands that are integers or conditions.
_EXACT: dict[str, Callable[..., Any]] = {
    "Add": _folded(operator.add),
    "Mul": _folded(operator.mul),
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": _floored_remainder,
    "PythonMod": _floored_remainder,
    "Max": _folded(indices.larger),
    "Min": _folded(indices.smaller),
    "Abs": lambda x: indices.larger(x, -x),
    "Identity": lambda x: x,
    "Equality": indices.same,
    "Unequality": lambda a, b: _negated(indices.same(a, b)),
    "StrictLessThan": indices.less,
    "StrictGreaterThan": lambda a, b: indices.less(b, a),
    "LessThan": lambda a, b: _negated(indices.less(b, a)),
    "GreaterThan": lambda a, b: _negated(indices.less(a, b)),
    "And": lambda *conditions: indices.all_of(conditions),
    "Or": lambda *conditions: _negated(indices.all_of(map(_negated, conditions))),
    "Not": _negated,
}


def _rounded(function: str) -> Callable[[Scalar], Size]:
    return lambda x: as_index(call(function, x).to(I64))


# For operands in f64.
_INEXACT: dict[str, Callable[..., Any]] = {
    "Add": _folded(operator.add),
    "Mul": _folded(operator.mul),
    "Max": _folded(scalars.maximum),
    "Min": _folded(scalars.minimum),
    "Abs": abs,
    "ToFloat": lambda x: x,
    "IntTrueDiv": operator.truediv,
    "FloatTrueDiv": operator.truediv,
    "Pow": functools.partial(call, "powf"),
    "FloatPow": functools.partial(call, "powf"),
    "TruncToFloat": functools.partial(call, "trunc"),
    "TruncToInt": _rounded("trunc"),
    "FloorToInt": _rounded("floor"),
    "CeilToInt": _rounded("ceil"),
    "RoundToInt": _rounded("roundeven"),
    "Equality": scalars.equal,
    "Unequality": scalars.unequal,
    "StrictLessThan": operator.lt,
    "StrictGreaterThan": operator.gt,
    "LessThan": operator.le,
    "GreaterThan": operator.ge,
    **{
        f"OpaqueUnaryFn_{name}": functools.partial(call, name)
        for name in ("sqrt", "exp", "log", "log2", "sin", "cos", "tan", "tanh")
    },
}


def _is_exact(expression: sympy.Basic) -> bool:
    return bool(expression.is_integer or expression.is_Relational or expression.is_Boolean)


def _without_floats(real: sympy.Basic) -> tuple[sympy.Basic, int] | None:
    """A size times a factor like 2.0 or 0.5, as a quotient of integers."""
    factor, rest = real.as_coeff_Mul()
    numerator, denominator = float(factor).as_integer_ratio()
    is_size = type(rest).__name__ == "ToFloat" and rest.args[0].is_nonnegative
    return (rest.args[0] * numerator, denominator) if is_size and 0 < numerator < 2**20 else None


class Symbols:
    """Their values in one function. Those that it cannot compute, `ask` may supply."""

    def __init__(self, ask: Callable[[sympy.Basic], Any] | None = None) -> None:
        self.known: dict[sympy.Basic, Any] = {}
        self._ask = ask

    def value_of(self, number: Any) -> Any:
        return self.evaluate(number.node.expr) if isinstance(number, SYMBOLIC) else number

    def evaluate(self, expression: sympy.Basic) -> Any:
        if expression.is_Integer:
            return int(expression)
        if expression.is_number:
            return float(expression)
        if expression in (sympy.true, sympy.false):
            return bool(expression)
        if expression not in self.known:
            self.known[expression] = self._compute(expression)
        return self.known[expression]

    def _compute(self, expression: sympy.Basic) -> Any:
        name, operands = type(expression).__name__, expression.args
        if name in _EXACT and all(map(_is_exact, operands)):
            return _EXACT[name](*map(self.evaluate, operands))
        if name in ("Pow", "PowByNatural") and _is_exact(expression) and operands[1].is_Integer:
            return indices.product([self.evaluate(operands[0])] * int(operands[1]))
        if name in ("TruncToInt", "FloorToInt") and (scaled := _without_floats(*operands)):
            return self.evaluate(scaled[0]) // scaled[1]
        if self._ask:
            return self._ask(expression)
        if name not in _INEXACT:
            raise Unsupported(f"the program cannot compute the number {expression}")
        return _INEXACT[name](*(convert(self.evaluate(each), F64) for each in operands))

    def specialize(self, shapes: Any, size: Scalar) -> Any:
        """`shapes` is PyTorch's `ShapeEnv`, which gets a guard."""
        expression = next(
            (key for key, value in self.known.items() if value is size or value == size), None
        )
        if expression is None or not expression.free_symbols <= shapes.backed_var_to_val.keys():
            raise Unsupported("it needs a size that does not come from data")
        return self.evaluate(sympy.sympify(shapes.evaluate_expr(expression)))

    def learn(self, expression: sympy.Basic, size: Size | Scalar) -> bool:
        """Takes `size` as the value of `expression`, if that tells the value of one more symbol."""
        unknown = expression.free_symbols - self.known.keys()
        if len(unknown) != 1:
            return False
        [symbol] = unknown
        step = expression.coeff(symbol)
        rest = expression - step * symbol
        if expression == symbol:
            self.known[symbol] = size
        elif step.is_Integer and step != 0 and symbol not in rest.free_symbols:
            assert isinstance(size, int | Index)
            self.known[symbol] = (size - self.evaluate(rest)) // int(step)
        return symbol in self.known
