"""The types, shapes and strides of an op's results, and the errors for what it cannot take."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import torch
from lanewise.torch._devices import dense_strides, is_on_device
from lanewise.torch._graphs import is_random
from lanewise.torch._primitives.table import POINTWISE, lowering_of
from torch import Tensor

from ._forms import is_dense, memory_order
from ._metas import METAS
from ._schemas import has_kernel

aten = torch.ops.aten
_STRUCTURED = "CompositeExplicitAutogradNonFunctional"


class _Probe(threading.local):
    is_on = False
    """While it is, new tensors get no memory, and ops compute nothing."""


probe = _Probe()


def mapped(tree: Any, function: Any) -> Any:
    """Applies it to the tensors."""
    if isinstance(tree, dict):
        return {name: mapped(each, function) for name, each in tree.items()}
    if isinstance(tree, list | tuple):
        return [mapped(each, function) for each in tree]
    return function(tree) if isinstance(tree, Tensor) else tree


def tensors_in(tree: Any) -> list[Tensor]:
    found: list[Tensor] = []
    mapped(tree, found.append)
    return found


def _on_meta(x: Tensor) -> Tensor:
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")


@functools.cache
def _tensor_places(op: Any) -> list[int]:
    """Where the dispatcher may have passed a number that Python cannot pass again."""
    if torch._C._should_allow_numbers_as_tensors(op.overloadpacket.__name__):
        return []
    return [i for i, each in enumerate(op._schema.arguments) if str(each.type) == "Tensor"]


def with_numbers_as_tensors(op: Any, arguments: Sequence[Any]) -> list[Any]:
    arguments = list(arguments)
    for place in _tensor_places(op):
        if place < len(arguments) and isinstance(arguments[place], int | float | complex):
            number, other = arguments[place], tensors_in(arguments)[0]
            as_given = torch.tensor(
                number, dtype=torch.float64 if type(number) is float else None, device="cpu"
            )
            arguments[place] = as_given.to(torch.result_type(other, number))
    return arguments


@functools.cache
def _is_structured(op: Any) -> bool:
    """Then the function that checks its arguments on the CPU serves every device."""
    return has_kernel(op, _STRUCTURED) and has_kernel(op, "CPU")


def _pointwise_results(op: Any, arguments: Any, options: Any) -> list[Tensor]:
    """PyTorch has these only in Python, and slowly. One element on the CPU tells the type."""
    tensors = [x for x in tensors_in(arguments) if x.ndim] or tensors_in(arguments)
    spread = torch.broadcast_tensors(*map(_on_meta, tensors))
    lead = next(
        (x for x, own in zip(spread, tensors, strict=True) if x.shape == own.shape), spread[0]
    )
    ones = mapped(arguments, lambda x: torch.ones([1][: x.ndim], dtype=x.dtype, device="cpu"))
    if is_random(op):
        return [like(lead, dtype) for dtype in (lead.dtype, torch.bool)[: len(op._schema.returns)]]
    return [like(lead, op(*ones, **options).dtype)]


def like(x: Tensor, dtype: torch.dtype) -> Tensor:
    """A new tensor without contents, whose dimensions lie in the order of those of `x`."""
    strides = x.stride()
    if _span(x) is None:
        moving = iter(order := memory_order(x.shape, strides))
        strides = dense_strides(x.shape, [next(moving) if d in order else d for d in range(x.ndim)])
    return torch.empty_strided(x.shape, strides, dtype=dtype, device="meta")


def results_of(op: Any, arguments: Sequence[Any], options: dict[str, Any]) -> list[Tensor | None]:
    """Tensors without contents."""
    arguments = with_numbers_as_tensors(op, arguments)
    if _is_structured(op):
        was_on, probe.is_on = probe.is_on, True
        try:
            results = op._op_dk(getattr(torch._C.DispatchKey, _STRUCTURED), *arguments, **options)
        finally:
            probe.is_on = was_on
    elif lowering_of(op) in POINTWISE:
        results = _pointwise_results(op, arguments, options)
    else:
        options = mapped(options, _on_meta) | ({"device": "meta"} if "device" in options else {})
        results = METAS.get(op, op)(*mapped(arguments, _on_meta), **options)
    return (
        list(results) if isinstance(results, list | tuple) else [results][: len(op._schema.returns)]
    )


def device_of(name: str, arguments: Any, options: dict[str, Any]) -> int | None:
    """The index of the one device. Only a tensor without dimensions may lie on the CPU."""
    tensors = tensors_in([arguments, options])
    devices = dict.fromkeys(x.device for x in tensors if x.ndim or not x.is_cpu)
    if len(devices) > 1:
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"{' and '.join(map(str, devices))}, in {name}; move one with `.to()`"
        )
    device = next(iter(devices), options.get("device"))
    return device and device.index


def shares_storage(a: Tensor, b: Tensor) -> bool:
    return bool(torch._C._is_alias_of(a, b))


def _span(x: Tensor) -> range | None:
    """Its addresses, if it fills them."""
    repeats = any(size > 1 and not step for size, step in zip(x.shape, x.stride(), strict=True))
    if repeats or not is_dense(x.shape, x.stride()):
        return None
    return range(x.data_ptr(), x.data_ptr() + x.nbytes)


def check_written(into: Tensor, read: Sequence[Tensor] = ()) -> None:
    """As PyTorch does, it refuses only the overlaps that are easy to see."""
    if not is_on_device(into):
        raise RuntimeError(f"the result is on {into.device}, and its operands on a Lanewise device")
    if any(size > 1 and not step for size, step in zip(into.shape, into.stride(), strict=True)):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a "
            "single memory location. Please clone() the tensor before performing the operation."
        )
    for x in read:
        if x is not into and shares_storage(x, into) and (a := _span(x)) and (b := _span(into)):
            is_same = a == b and x.stride() == into.stride()
            if not is_same and a.start < b.stop and b.start < a.stop:
                raise RuntimeError(
                    "unsupported operation: some elements of the input tensor and the written-to "
                    "tensor refer to a single memory location. Please clone() the tensor before "
                    "performing the operation."
                )


def fit_destination(into: Tensor, result: Tensor, is_in_place: bool) -> bool:
    """Whether it had to be resized."""
    if not torch.can_cast(result.dtype, into.dtype):
        raise RuntimeError(
            f"result type {result.dtype} can't be cast to the desired output type {into.dtype}"
        )
    if into.shape == result.shape:
        return False
    if is_in_place:
        raise RuntimeError(
            f"output with shape {list(into.shape)} doesn't match the broadcast shape "
            f"{list(result.shape)}"
        )
    into.resize_(result.shape)
    if _span(result) is not None:
        into.as_strided_(result.shape, result.stride())
    return True
