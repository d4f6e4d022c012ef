"""Runs a kernel on tensors of the device, by the tile program that suits the launch's numbers."""

import contextlib
import functools
import operator
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .. import _native
from .._ir.builder import Module, current
from .._ir.elements import F32, F64, I32, INDEX, Element
from .._ir.scalars import Scalar, constant, convert
from .._native import Error, Operand, Source, place_of
from .._program import _Instance
from ..torch import _devices
from ..torch._compiler import Settings
from ._grids import Code, Grid, Parameter
from ._proofs import Claim, Prover
from ._tiles import WIDEST_ACCESS, Tile
from ._vectors import Memory

# Launches whose sizes keep changing must not fill the memory, nor keep compiling.
_MOST_LAUNCHES, _MOST_VARIANTS = 1024, 4
_all: "weakref.WeakSet[Launches]" = weakref.WeakSet()


def _forget_all() -> None:
    for each in _all:
        each.forget()


_devices.when_lost.append(_forget_all)


@dataclass(frozen=True)
class Slot:
    """An argument of the tile program."""

    source: Source
    element: Element
    place: int
    """Of a constant among the numbers, else among the tensors and floats."""
    is_written: bool = False
    name: str = ""


@dataclass
class Variant:
    source: str
    slots: list[Slot]
    claims: dict[Claim, bool]
    instance: _Instance


@dataclass(frozen=True)
class Form:
    """What a tile program is written for, beside its claims."""

    storages: tuple[int, ...]
    """For each pointer, the first that lies in the same storage."""
    multiples: tuple[int, ...]
    """For each parameter."""
    has_axes: tuple[bool, ...]


class Observers:
    def __init__(self) -> None:
        self.all: list[Callable[[str, Variant, Sequence[int], Sequence[Any]], None]] = []

    @contextlib.contextmanager
    def adding(self, observer: Callable[..., None]) -> Iterator[None]:
        self.all.append(observer)
        try:
            yield
        finally:
            self.all.remove(observer)


observers = Observers()


@functools.cache
def settings_for(index: int) -> Settings:
    return Settings(device=_devices.info_of(index).index)


class Launches:
    """The numbers of a launch are its grid, then each integer or pointer's offset, and then the
    size of each pointer's storage."""

    def __init__(self, binary: bytes, index: int) -> None:
        self._code, self._index = Code(binary), index
        parameters = list(enumerate(self._code.parameters))
        self._pointers = [i for i, each in parameters if each.type.is_pointer]
        scalars = [(i, each.type.element) for i, each in parameters if not each.type.is_pointer]
        self._integers = [i for i, element in scalars if element.is_integral]
        self._floats = [i for i, element in scalars if element.is_float]
        self._variants: defaultdict[Form, list[Variant]] = defaultdict(list)
        self._known: dict[Any, tuple[_native.Launch, Variant, list[int]]] = {}
        _all.add(self)

    def forget(self) -> None:
        self._known.clear()

    def run(self, grid: tuple[int, ...], arguments: Sequence[Any]) -> None:
        tensors = [arguments[i] for i in self._pointers]
        places = [place_of(each) for each in tensors]
        if None in places:
            tensors = [*map(self._unwrapped, self._pointers, tensors)]
            places = [place_of(each) for each in tensors]
        starts = [each[0] for each in places if each]
        key: tuple[Any, ...] = (
            *map(operator.index, grid),
            *[(starts.index(each[0]), *each[1:]) for each in places if each],
            *[arguments[i] for i in self._integers],
        )
        if not (known := self._known.get(key)):
            if min(key[:3]) <= 0:
                if min(key[:3]) < 0:
                    raise Error(f"the grid {key[:3]} of {self._code.name} has a negative size")
                return
            if len(self._known) >= _MOST_LAUNCHES:
                self._known.clear()
            known = self._known[key] = self._prepare(key, tensors)
        leaves = tensors + [float(arguments[i]) for i in self._floats]
        for observer in observers.all:
            observer(self._code.name, *known[1:], leaves)
        known[0].run(leaves)

    def _unwrapped(self, place: int, value: Any) -> Any:
        """`triton.reinterpret` wraps a tensor, and an empty one has no address."""
        tensor = getattr(value, "base", value)
        if torch.is_tensor(tensor) and _devices.is_on_device(tensor) and not tensor.numel():
            return tensor.new_empty(1, dtype=torch.uint8)
        if not place_of(tensor):
            where = f"is on {tensor.device}" if hasattr(tensor, "device") else "is no tensor"
            name = self._code.parameters[place].name
            raise Error(f'`{name}` of {self._code.name} {where}; move it with .to("lanewise")')
        return tensor

    def _prepare(
        self, key: Any, tensors: Sequence[Any]
    ) -> tuple[_native.Launch, Variant, list[int]]:
        parameters, count = self._code.parameters, len(self._pointers)
        grid, places, integers = key[:3], key[3 : 3 + count], key[3 + count :]
        if strays := [each.device for each in tensors if each.device.index != self._index]:
            raise Error(
                f"{self._code.name} got a tensor on {strays[0]}, which is not the current device; "
                "launch it under torch.lanewise.device()"
            )
        values, multiples = [0] * len(parameters), [each.multiple for each in parameters]
        for i, value in zip(self._integers, integers, strict=True):
            half = 1 << max(parameters[i].type.element.bits - 1, 1)
            values[i] = (int(value) + half) % (2 * half) - half
        for i, (_, offset, _) in zip(self._pointers, places, strict=True):
            width = parameters[i].type.element.bits // 8
            values[i], multiples[i] = offset // width, max(multiples[i] // width, 1)
        for i in self._code.described:
            multiples[i] = min(values[i] & -values[i] or WIDEST_ACCESS, WIDEST_ACCESS)
        form = Form(tuple(each[0] for each in places), (*multiples,), tuple(n > 1 for n in grid))
        sizes = [
            size // (self._code.element_of(self._sharing(form, first)).bits // 8)
            for first, _, size in places
        ]
        numbers = [*grid, *values, *sizes]
        variant = self._variant_for(form, numbers)
        device, executable = variant.instance.load("main")
        operands = [
            Operand(
                slot.source,
                numbers[slot.place] if slot.source is Source.CONSTANT else slot.place,
                slot.element.name,
                [],
                slot.is_written,
            )
            for slot in variant.slots
        ]
        return _native.Launch(device, executable, operands, []), variant, numbers

    def _sharing(self, form: Form, first: int) -> list[Parameter]:
        pairs = zip(self._pointers, form.storages, strict=True)
        return [self._code.parameters[i] for i, own in pairs if own == first]

    def _variant_for(self, form: Form, numbers: list[int]) -> Variant:
        prover, variants = Prover(numbers), self._variants[form]
        wants_best = len(variants) < _MOST_VARIANTS
        for variant in variants:
            claims = [(claim, held) for claim, held in variant.claims.items() if held or wants_best]
            if all(prover.holds(claim) == held for claim, held in claims):
                return variant
        with (module := Module()).function("main"):
            slots, grid = self._write(form, numbers)
        _devices.device_at(self._index).flush()
        instance = settings_for(self._index).instance_of(source := str(module), needs_f64=True)
        variants.append(variant := Variant(source, slots, grid.claims, instance))
        return variant

    def _write(self, form: Form, numbers: list[int]) -> tuple[list[Slot], Grid]:
        function, grid, parameters = current(), Grid(self._code, numbers), self._code.parameters
        slots: list[Slot] = []

        def scalar(source: Source, element: Element, place: int) -> Scalar:
            slots.append(Slot(source, element, place))
            return Scalar(function.argument(element.name), element)

        def number(place: int, element: Element, multiple: int = 1) -> Tile:
            return grid.number(scalar(Source.CONSTANT, element, place), place, multiple)

        storages = {}
        for first in dict.fromkeys(form.storages):
            element = self._code.element_of(sharing := self._sharing(form, first))
            slots.append(Slot(Source.STORAGE, element, first))
            memory = Memory(function.argument(kind := f"memref<?x{element}>"), kind, element)
            size = function.pure(f"memref.dim {memory.name}, {constant(0, INDEX)} : {kind}")
            known = grid.number(Scalar(size, INDEX), 3 + len(parameters) + first)
            storages[first] = grid.storage(memory, known, sharing)
        sizes = [
            number(axis, I32) if has_axis else grid.number(constant(1, I32), axis)
            for axis, has_axis in enumerate(form.has_axes)
        ]
        arguments = []
        for i, (parameter, multiple) in enumerate(zip(parameters, form.multiples, strict=True)):
            element = parameter.type.element
            if i in self._pointers:
                storage = storages[form.storages[self._pointers.index(i)]]
                arguments.append(grid.pointer(parameter, storage, number(3 + i, I32, multiple)))
            elif i in self._integers:
                arguments.append(number(3 + i, element, multiple))
            else:
                leaf = len(self._pointers) + self._floats.index(i)
                x = scalar(Source.NUMBER, F64 if element is F64 else F32, leaf)
                arguments.append(grid.number(convert(x, element), 3 + i))
        grid.write(sizes, arguments)
        function.finish([])
        for i, (first, storage) in enumerate(storages.items()):
            slots[i] = Slot(
                Source.STORAGE, storage.memory.element, first, storage.is_written, storage.names[0]
            )
        return slots, grid
