"""How a primitive is declared and called.

A lowering takes what PyTorch says the results are, and then the op's arguments: a tensor as an
`Array`, a symbolic size as an `Index`, and any other symbolic number as a `Scalar`. It may give
results in a wider type, or in another shape with as many elements. They are then rounded once.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from ..._ir import elements
from ..._ir.arrays import Array, compute
from ..._ir.builder import Unsupported
from ..._ir.control import fixed
from ..._ir.elements import Element
from ..._ir.indices import Size
from ..._ir.shapes import reshape

ELEMENTS = {
    torch.bool: elements.BOOL,
    torch.int8: elements.I8,
    torch.int16: elements.I16,
    torch.int32: elements.I32,
    torch.int64: elements.I64,
    torch.uint8: elements.U8,
    torch.uint16: elements.U16,
    torch.uint32: elements.U32,
    torch.uint64: elements.U64,
    torch.float8_e4m3fn: elements.F8E4M3FN,
    torch.float8_e5m2: elements.F8E5M2,
    torch.float16: elements.F16,
    torch.bfloat16: elements.BF16,
    torch.float32: elements.F32,
    torch.float64: elements.F64,
    torch.complex32: elements.C16,
    torch.complex64: elements.C32,
    torch.complex128: elements.C64,
}
DTYPES = {element: dtype for dtype, element in ELEMENTS.items()}
# What they ask for shows in the result's type, or concerns its memory.
_TENSOR_OPTIONS = {"device", "dtype", "layout", "memory_format", "non_blocking", "pin_memory"}

Dims = int | Sequence[int] | None
_STATIC = (bool, int, float, int | None, Sequence[int], Dims)


def element_of(dtype: torch.dtype) -> Element:
    if dtype not in ELEMENTS:
        raise Unsupported(f"no device has {dtype}")
    return ELEMENTS[dtype]


@dataclass(frozen=True)
class Spec:
    """What a result must be."""

    shape: tuple[Size, ...]
    element: Element


Specs = Sequence[Spec]
Lowering = TypeVar("Lowering", bound=Callable[..., Any])
_TABLE: dict[str, Callable[..., Any]] = {}


POINTWISE: set[Callable[..., Any]] = set()
"""The lowerings for which an element of a result follows from the operands' at the same place."""


def pointwise(lowering: Lowering) -> Lowering:
    POINTWISE.add(lowering)
    return lowering


def primitive(names: str) -> Callable[[Lowering], Lowering]:
    """Declares a lowering for ATen's ops. A name without an overload stands for all of them."""

    def declare(lowering: Lowering) -> Lowering:
        for name in names.split():
            _TABLE[name if name.startswith(("prims.", "lanewise.")) else f"aten.{name}"] = lowering
        return lowering

    return declare


def primitive_names() -> set[str]:
    """Of ATen's, without their overloads."""
    names = (name.split(".")[1] for name in _TABLE if name.startswith("aten."))
    return {name.removesuffix("_functional") for name in names}


@functools.cache
def lowering_of(op: Any) -> Callable[..., Any] | None:
    if not isinstance(op, torch._ops.OpOverload) or op._schema.is_mutable:
        return None
    return _TABLE.get(str(op)) or _TABLE.get(str(op.overloadpacket))


@functools.cache
def _parameters(op: Any) -> tuple[list[Any], inspect.Signature]:
    lowering = lowering_of(op)
    assert lowering
    return op._schema.arguments, inspect.signature(lowering)


def size_names(op: Any) -> set[str]:
    """The arguments that its lowering takes as sizes, which may be dynamic."""
    schema, signature = _parameters(op)
    own = list(signature.parameters.values())[1:]
    by_place = {
        each.name: mine for each, mine in zip(schema, own, strict=False) if not each.kwarg_only
    }
    both = {**signature.parameters, **by_place}
    return {name for name, each in both.items() if each.annotation in (Size, Size | None)}


def _completed(
    op: Any, given: Sequence[Any], named: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """With the schema's defaults, and with plain numbers where the lowering declares those."""
    schema, signature = _parameters(op)
    arguments, options = list(given), {}
    for each in schema[len(given) :]:
        value = named.get(each.name, each.default_value)
        if not each.kwarg_only:
            arguments.append(value)
        elif each.name in signature.parameters:
            options[each.name] = value
        elif each.name not in _TENSOR_OPTIONS and value != each.default_value:
            raise Unsupported(f"its '{each.name}' is not supported")
    for place, parameter in enumerate(signature.parameters.values(), -1):
        if parameter.annotation in _STATIC and parameter.name in options:
            options[parameter.name] = _fixed(options[parameter.name])
        elif parameter.annotation in _STATIC and 0 <= place < len(arguments):
            arguments[place] = _fixed(arguments[place])
    return arguments, options


def _fixed(value: Any) -> Any:
    return list(map(fixed, value)) if isinstance(value, list | tuple) else fixed(value)


def conformed(result: Any, spec: Any) -> Any:
    if spec is None:
        return None
    if not isinstance(spec, Spec):
        return [conformed(each, own) for each, own in zip(result, spec, strict=True)]
    if not isinstance(result, Array):
        return None
    converted = result.to(spec.element)
    # Left to its readers, a narrowing would have them read the wide values.
    if spec.element.bits < result.element.bits and result.uniform is None:
        converted = compute(converted.shape, converted.at)
    return reshape(converted, spec.shape)


def lower(op: Any, out: Any, given: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """`out` is a `Spec`, or a list with one for each result. The answer has the same form."""
    lowering = lowering_of(op)
    assert lowering
    arguments, options = _completed(op, given, named)
    result = lowering(out, *arguments, **options)
    return result if out is None else conformed(result, out)


def axis(dim: int, x: Array) -> int:
    """A tensor without dimensions takes 0 and -1."""
    return dim % max(x.rank, 1)


def axes(dims: Dims, x: Array) -> list[int]:
    """No dimension means all."""
    chosen = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return sorted({dim % x.rank for dim in chosen}) if x.rank else []


def at_least_1d(x: Array) -> Array:
    return x if x.rank else reshape(x, [1])


def for_each_axis(values: Any, rank: int) -> list[Any]:
    """One value may stand for all."""
    listed = list(values) if isinstance(values, Sequence) else [values]
    return listed * rank if len(listed) == 1 else listed
