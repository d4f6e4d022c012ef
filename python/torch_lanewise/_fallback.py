"""Ops without a program of their own: in other ops on the device, or else on the CPU."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from lanewise._native import current_index
from lanewise.torch import _devices
from lanewise.torch._decompositions import decomposition_of
from lanewise.torch._fallbacks import warn_once
from torch import Tensor

from ._results import (
    check_written,
    device_of,
    fit_destination,
    mapped,
    probe,
    shares_storage,
    tensors_in,
    with_numbers_as_tensors,
)
from ._schemas import functional_of, has_kernel, written_by


class _Decomposing(threading.local):
    def __init__(self) -> None:
        self.ops: set[Any] = set()


_decomposing = _Decomposing()


def _intos(op: Any, arguments: Sequence[Any], options: dict[str, Any]) -> list[Any]:
    given = dict(enumerate(arguments)) | options
    return [given.get(each) for each in written_by(op)]


def _single_or_all(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results) or None


def _decomposed(op: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    functional, intos = functional_of(op), _intos(op, arguments, options)
    if not functional or functional in _decomposing.ops:
        return NotImplemented
    is_variant = intos and has_kernel(functional, "PrivateUse1")
    if not (decomposition := functional if is_variant else decomposition_of(functional)):
        return NotImplemented
    named = {name: x for name, x in options.items() if name not in written_by(op)}
    takes = [each.name for each in functional._schema.arguments]
    if intos and "device" in takes:
        named |= {"device": intos[0].device, "dtype": intos[0].dtype}
    _decomposing.ops.add(functional)
    try:
        result = decomposition(*arguments, **named)
    finally:
        _decomposing.ops.remove(functional)
    if result is NotImplemented:
        return result
    if not intos:
        given = tensors_in([arguments, options])
        own = mapped(result, lambda x: x.clone() if any(shares_storage(x, y) for y in given) else x)
        return tuple(own) if len(op._schema.returns) > 1 else own
    for into, each in zip(tensors_in(intos), tensors_in(result), strict=True):
        fit_destination(into, each, written_by(op) == [0])
        check_written(into)
        into.copy_(each)
    return _single_or_all(intos[: len(op._schema.returns)])


def _on_cpu(op: Any, arguments: Sequence[Any], options: dict[str, Any], cause: str) -> Any:
    index = device_of(op.name(), arguments, options)
    device = torch.device(_devices.NAME, current_index() if index is None else index)
    warn_once(str(op), "", cause)
    _devices.totals["fallbacks"] += 1
    copies = {id(x): x.cpu() for x in tensors_in([arguments, options])}
    given, named = mapped([arguments, options], lambda x: copies[id(x)])
    named |= {"device": "cpu"} if "device" in named else {}
    result = op(*with_numbers_as_tensors(op, given), **named)
    originals = {}
    for into in tensors_in(_intos(op, arguments, options)):
        changed = copies[id(into)]
        fit_destination(into, changed, is_in_place=False)
        originals[id(changed)] = into.copy_(changed)

    def back(x: Tensor) -> Tensor:
        return originals[id(x)] if id(x) in originals else x.to(device)

    results = mapped(result, back)
    return tuple(results) if len(op._schema.returns) > 1 else results


def run(op: Any, arguments: Sequence[Any], options: dict[str, Any], cause: str) -> Any:
    if probe.is_on and written_by(op):
        return _single_or_all(_intos(op, arguments, options))
    result = _decomposed(op, arguments, options)
    return _on_cpu(op, arguments, options, cause) if result is NotImplemented else result


def for_any_op(op: Any, *arguments: Any, **options: Any) -> Any:
    return run(op, arguments, options, "it has no lowering")
