"""What PyTorch has assumed about the sizes of a graph, as assertions of its program."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from .._ir.builder import Location, current
from .._ir.control import assert_that
from .._ir.indices import same
from ._graphs import fake_mode_of, value_of
from ._symbols import Symbols, symbols_in

_PYTORCH = f"{Path(torch.__file__).parent}/"


def _shapes_of(exported: ExportedProgram) -> Any:
    return getattr(fake_mode_of(exported.graph), "shape_env", None)


def restore_guards(exported: ExportedProgram) -> None:
    """One that was loaded from a file has its guards as Python. Running that records them again."""
    shapes = _shapes_of(exported)
    if shapes is None or shapes.guards or not exported._guards_code:
        return
    nodes = exported.graph.find_nodes(op="placeholder")
    specs = zip(nodes, exported.graph_signature.input_specs, strict=True)
    given = [value_of(node) for node, spec in specs if spec.kind == InputKind.USER_INPUT]
    arguments, options = exported.call_spec.in_spec.unflatten(given)
    names = exported.module_call_graph[0].signature.forward_arg_names or []
    inputs = dict(zip(names, arguments, strict=False)) | options
    functions = {"math": math, "torch": torch, "max": torch.sym_max, "min": torch.sym_min}
    for code in exported._guards_code:
        bool(eval(code, functions, {"L": inputs}))


def _is_about_strides(guard: Any) -> bool:
    """PyTorch notes that a slice is not the whole, since the whole would have been contiguous."""
    place = guard.sloc.framework_loc
    is_inequality = isinstance(guard.expr, sympy.Ne) and not {0, 1} & set(guard.expr.args)
    return is_inequality and getattr(place, "filename", "").startswith(_PYTORCH)


def _guards(exported: ExportedProgram) -> Iterator[sympy.Basic]:
    if (shapes := _shapes_of(exported)) is None:
        return
    for size, bounds in [*exported.range_constraints.items(), *shapes.var_to_range.items()]:
        # PyTorch reasons as if no size were 0 or 1, and lets both pass.
        if bounds.is_int and bounds.lower > 2:
            yield sympy.Ge(shapes.replace(size), bounds.lower, evaluate=False)
        if bounds.upper.is_Integer:
            yield sympy.Le(shapes.replace(size), bounds.upper, evaluate=False)
    for guard in shapes.guards:
        if not _is_about_strides(guard):
            yield guard.expr.xreplace({x: shapes.replace(x) for x in guard.expr.free_symbols})


def _names(exported: ExportedProgram) -> dict[sympy.Basic, sympy.Symbol]:
    """Each symbol as users know it."""
    names: dict[sympy.Basic, sympy.Symbol] = {}
    for node in exported.graph.find_nodes(op="placeholder"):
        is_tensor = isinstance(value := value_of(node), torch.Tensor)
        for dim, size in enumerate(value.shape if is_tensor else [value]):
            if isinstance(size, torch.SymInt):
                name = f"{node.name}.shape[{dim}]" if is_tensor else node.name
                names.setdefault(size.node.expr, sympy.Symbol(name, integer=True))
    return names


def assert_guards(exported: ExportedProgram, symbols: Symbols) -> None:
    """They come last, since lowering may add to them. The compiler moves them to the start."""
    current().location = Location()
    given = symbols_in([value_of(node) for node in exported.graph.find_nodes(op="placeholder")])
    names = _names(exported)
    for guard in dict.fromkeys(_guards(exported)):
        if guard.free_symbols and guard.free_symbols <= given & symbols.known.keys():
            with sympy.evaluate(False):
                text = str(guard.xreplace(names))
            remedy = "export it again with an example like this input"
            assert_that(symbols.evaluate(guard), f"the export holds only if {text}; {remedy}")
    assert_multiples(_shapes_of(exported), symbols)


def assert_multiples(shapes: Any, symbols: Symbols) -> None:
    """In the form from which the compiler learns that a size is aligned."""
    for remainder in sorted(shapes.divisible if shapes else (), key=str):
        size, step = remainder.args
        if size.is_Symbol and size in symbols.known and step.is_Integer:
            value = symbols.known[size]
            is_multiple = same(value, value // int(step) * int(step))
            assert_that(is_multiple, f"a size must be a multiple of {step}")
