"""Runs one op: by the launch that an equal call left, by a program, or in other ops."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from lanewise import _native
from lanewise._ir.builder import Unsupported
from lanewise._native import current_index
from lanewise.torch import _devices
from lanewise.torch._graphs import is_random
from lanewise.torch._primitives.elementwise import SIMPLE_POWERS
from lanewise.torch._primitives.reductions import (
    all_of,
    amax,
    amin,
    any_of,
    mean,
    total,
    vector_norm,
)
from lanewise.torch._primitives.table import POINTWISE, lower, lowering_of
from torch import Tensor, get_default_dtype

from . import _fallback
from ._forms import Leaf, Target, Work
from ._programs import launch_for
from ._results import (
    check_written,
    device_of,
    fit_destination,
    mapped,
    probe,
    results_of,
    tensors_in,
)
from ._schemas import functional_of, plain, with_leaves, with_wholes, written_by

aten = torch.ops.aten
_REDUCTIONS = {total, mean, any_of, all_of, amax, amin, vector_norm}
_kernels: "weakref.WeakSet[Kernel]" = weakref.WeakSet()


def _forget_launches() -> None:
    for kernel in _kernels:
        kernel.launches.clear()


_devices.when_lost.append(_forget_launches)


class Kernel:
    """`plan` gives the `Work` for arguments whose tensors and floats are `Leaf`s."""

    def __init__(self, plan: Callable[..., Work]) -> None:
        self.plan = plan
        self.launches = _native.Launches()
        _kernels.add(self)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        result = self.launches.run((arguments, options, get_default_dtype()))
        return self.first_call(arguments, options) if result is NotImplemented else result

    def first_call(self, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        if any(map(_needs_copy, tensors_in([arguments, options]))):
            return self._with_copies(arguments, options)
        given, named = with_leaves([arguments, options])
        work = self.plan(*given, **named)
        index = device_of(work.name, arguments, options)
        index = current_index() if index is None else index
        launch, needs_floats = launch_for(work, index, is_static=False)
        result = self.launches.add((arguments, options, get_default_dtype()), launch, needs_floats)
        return (
            self._through_copies(work, arguments, options) if result is NotImplemented else result
        )

    def _with_copies(self, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        device = next(x.device for x in tensors_in([arguments, options]) if not x.is_cpu)
        given, named = mapped(
            [arguments, options], lambda x: x.to(device).resolve_conj() if _needs_copy(x) else x
        )
        return self(*given, **named)

    def _through_copies(self, work: Work, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        """Kernels take it that nothing else reaches what they write."""
        written = {each.into.place: each.into.value for each in work.targets if each and each.into}
        copies = {place: x.clone() for place, x in written.items()}

        def replaced(tree: Any) -> Any:
            if isinstance(tree, dict):
                return {name: replaced(each) for name, each in tree.items()}
            if isinstance(tree, list):
                return [*map(replaced, tree)]
            return copies.get(tree.place, tree.value) if isinstance(tree, Leaf) else tree

        given, named = replaced(with_leaves([arguments, options]))
        result = self(*given, **named)
        originals = {id(copies[place]): x.copy_(copies[place]) for place, x in written.items()}
        if isinstance(result, tuple):
            return tuple(originals.get(id(each), each) for each in result)
        return originals.get(id(result), result)


def _needs_copy(x: Tensor) -> bool:
    """A launch takes neither a lazy conjugate nor a complex number from the host."""
    return bool(x.is_conj() or (x.is_cpu and x.is_complex() and not x.ndim))


@functools.cache
def _lowering(op: Any) -> Callable[[Any, Any, Any], Any]:
    def lowering(specs: Any, arguments: Any, options: Any) -> Any:
        if len(specs) > 1:
            return lower(op, specs, arguments, options)
        return [lower(op, specs[0] if specs else None, arguments, options)][: len(specs)]

    return lowering


def work_for(
    op: Any, arguments: list[Any], options: dict[str, Any], targets: Sequence[Target | None]
) -> Work:
    """For a primitive."""
    given, named = with_wholes(op, arguments, options)
    if op is aten.pow.Tensor_Scalar and plain(given[1]) in SIMPLE_POWERS:
        given[1] = plain(given[1])
    is_pointwise = lowering_of(op) in POINTWISE
    work = Work(op.name().partition(".")[0], _lowering(op), given, named, targets, is_pointwise)
    work.needs_floats = op is aten.pow.Tensor_Scalar
    if lowering_of(op) in _REDUCTIONS:
        names = [each.name for each in op._schema.arguments]
        work.reduces_all = (dict(zip(names, given, strict=False)) | named).get("dim") is None
    return work


class _Resized(Exception):
    pass


def _plan(op: Any, *arguments: Any, **options: Any) -> Work:
    functional, draws = functional_of(op), options.pop("draws", ())
    intos = [options.pop(x) if isinstance(x, str) else arguments[x] for x in written_by(op)]
    is_in_place = written_by(op) == [0]
    if intos and not is_in_place and "dtype" in (x.name for x in functional._schema.arguments):
        # A norm's type is that of the elements, which may be complex.
        if "norm" not in functional.name():
            options["dtype"] = options.get("dtype") or intos[0].value.dtype
    if "generator" in (x.name for x in functional._schema.arguments):
        options["generator"] = None
    if intos and "device" in (x.name for x in functional._schema.arguments):
        options["device"] = intos[0].value.device
    if is_in_place and (draws or functional.overloadpacket in (aten.fill, aten.copy)):
        likes: Sequence[Tensor | None] = [intos[0].value]
    else:
        likes = results_of(functional, plain(arguments), plain(options))
    for into, like in zip(intos, likes, strict=False):
        if fit_destination(into.value, like, is_in_place):
            raise _Resized
        if functional.overloadpacket is not aten.fill:
            check_written(into.value, tensors_in(plain(arguments)))
    targets = [
        None if like is None else Target(like, intos[i] if intos else None)
        for i, like in enumerate(likes)
    ]
    work = work_for(functional, list(arguments), options, targets)
    work.draws = draws
    return work


def key_from(generator: torch.Generator | None, index: int) -> tuple[bytes, bytes]:
    """A generator of the user's gives a seed for each draw."""
    if generator is None:
        seed, number = _devices.generators[index].reserve(1)
    else:
        seed, number = int(torch.randint(2**63 - 1, (), generator=generator, device="cpu")), 0
    return seed.to_bytes(8, "little"), number.to_bytes(8, "little")


def kernel_for(op: Any) -> Callable[..., Any]:
    """For a primitive, or a variant of one that writes its results."""
    kernel, written = Kernel(functools.partial(_plan, op)), written_by(op)
    run = kernel.launches.run

    def call(*arguments: Any, **options: Any) -> Any:
        if probe.is_on and written:
            intos = [options[x] if isinstance(x, str) else arguments[x] for x in written]
            return intos[0] if len(intos) == 1 else tuple(intos)
        result = run((arguments, options, get_default_dtype()))
        if result is not NotImplemented:
            return result
        try:
            return kernel.first_call(arguments, options)
        except _Resized:
            return call(*arguments, **options)
        except Unsupported as error:
            options.pop("draws", None)
            return _fallback.run(op, arguments, options, str(error))

    def draw(*arguments: Any, generator: Any = None, **options: Any) -> Any:
        index = device_of(op.name(), arguments, options)
        key = key_from(generator, current_index() if index is None else index)
        return call(*arguments, **options, draws=key)

    return draw if is_random(op) else call
