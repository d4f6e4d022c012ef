"""The program for a form, and the launch for one call of it."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from lanewise import _native
from lanewise._ir import elements, shapes
from lanewise._ir.arrays import Array, full
from lanewise._ir.builder import Location, Module, Unsupported, current
from lanewise._ir.example import Example, Formula
from lanewise._ir.indices import Size, SizeMismatch, named
from lanewise._ir.memory import Dense, Memory, Strided
from lanewise._ir.scalars import Scalar
from lanewise._native import Error, Operand, Source
from lanewise._program import _Instance
from lanewise.torch import _devices
from lanewise.torch._compiler import Settings
from lanewise.torch._primitives.random import drawing_by
from lanewise.torch._primitives.table import Spec, element_of

from ._forms import (
    Dim,
    Form,
    NumberForm,
    ResultForm,
    Setting,
    Target,
    TensorForm,
    Variable,
    Work,
    describe,
    is_dense,
    leaves_in,
    memory_order,
)

Numbers = Sequence[Any]
Recipe = Callable[[Numbers], Operand]
"""Says where a call finds one of the program's arguments."""


def _concrete(dims: Sequence[Dim], numbers: Numbers) -> list[int]:
    return [numbers[dim.place] if isinstance(dim, Variable) else dim for dim in dims]


class _Writer:
    """Writes a form into the current function."""

    def __init__(self, example: Example) -> None:
        self.recipes: list[Recipe] = []
        self._example = example
        self._roots = {place.number: example.root_of(place) for place in example.equals}
        self._sizes: dict[Variable, Size] = {}
        self._tensors: dict[TensorForm, Memory] = {}

    def _scalar_argument(self, kind: str, source: Source, number: Formula, *unit: int) -> str:
        self.recipes.append(lambda numbers: Operand(source, number(numbers), kind, unit, False))
        return current().argument(kind)

    def _constant(self, variable: Variable) -> str:
        return self._scalar_argument(variable.kind, Source.CONSTANT, lambda n: n[variable.place])

    def _known(self, dim: Dim) -> Dim:
        if isinstance(dim, int):
            return dim
        root = self._roots.get(dim.place, dim)
        return root if isinstance(root, int) else Variable(root[0], dim.kind)

    def size(self, dim: Dim) -> Size:
        """Only those that the function uses become arguments."""
        if isinstance(dim := self._known(dim), int):
            return dim
        if dim not in self._sizes:
            cast = "arith.index_cast {} : {} to index".format
            self._name(dim, current().deferred(lambda: cast(self._constant(dim), dim.kind)))
        return self._sizes[dim]

    def _name(self, variable: Variable, value: str) -> None:
        self._sizes[variable] = named(value)
        self._example.name(value, variable.place)

    def _dense(self, form: TensorForm) -> Memory:
        element, dims = element_of(form.dtype), [self._known(form.shape[dim]) for dim in form.order]
        self.recipes.append(
            lambda numbers: Operand(
                Source.ARRAY, form.leaf, element.name, _concrete(dims, numbers), form.is_written
            )
        )
        static = [dim if isinstance(dim, int) else None for dim in dims]
        argument = Dense(static, element, form.is_written)
        for place, dim in enumerate(dims):
            if isinstance(dim, Variable) and dim not in self._sizes:
                self._name(dim, argument.size_name(place))
        return argument.memory([*map(self.size, dims)])

    def _strided(self, form: TensorForm, strides: Sequence[Dim]) -> Memory:
        element = element_of(form.dtype)
        if form.has_offset:
            given = self._scalar_argument(
                "index", Source.OFFSET, lambda _: form.leaf, form.dtype.itemsize
            )
        offset = named(given) if form.has_offset else 0
        self.recipes.append(
            lambda _: Operand(Source.STORAGE, form.leaf, element.name, [], form.is_written)
        )
        argument = Strided(element, offset, form.is_written)
        shape, steps = ([self.size(x[dim]) for dim in form.order] for x in (form.shape, strides))
        return argument.memory(shape, steps)

    def memory(self, form: TensorForm) -> Memory:
        if form not in self._tensors:
            is_dense = form.strides is None
            self._tensors[form] = (
                self._dense(form) if is_dense else self._strided(form, form.strides or ())
            )
        return self._tensors[form]

    def tensor(self, form: TensorForm) -> Array:
        if 0 in form.shape:
            return full([*map(self.size, form.shape)], 0, element_of(form.dtype))
        stored = self.memory(form).array
        shape = [*map(self.size, form.shape)]
        if list(form.order) == list(range(len(shape))):
            return stored
        return stored.moved(shape, lambda at: [at[dim] for dim in form.order])

    def number(self, form: NumberForm) -> Scalar:
        element = element_of(form.dtype)
        name = self._scalar_argument(element.name, Source.NUMBER, lambda _: form.leaf)
        if form.place is not None:
            self._example.name(name, form.place)
        return Scalar(name, element)

    def argument(self, form: Any) -> Any:
        match form:
            case TensorForm():
                return self.tensor(form)
            case NumberForm(is_tensor=True):
                return full([], self.number(form), element_of(form.dtype))
            case NumberForm():
                return self.number(form)
            case Variable(kind="f32" | "f64"):
                return Scalar(
                    self._constant(form), {"f32": elements.F32, "f64": elements.F64}[form.kind]
                )
            case Variable() | int():
                return self.size(form)
            case Setting():
                return form.value
        return [*map(self.argument, form)]

    def write(self, form: Form) -> None:
        arguments = self.argument(form.arguments)
        options = {name: self.argument(each) for name, each in form.options}
        key = [*map(self.number, form.draws)]
        specs = [x and Spec((*map(self.size, x.shape),), element_of(x.dtype)) for x in form.results]
        with drawing_by(lambda: lambda: (key[0], key[1])):
            arrays = form.lowering(specs, arguments, options)
        pairs = [
            (result, self._as_stored(result, array))
            for result, array in zip(form.results, arrays, strict=True)
            if result and 0 not in result.shape
        ]
        # All are computed from what the arguments held before.
        typed = [array.typed() for result, array in pairs if not result.into]
        for memory, array in [
            (self.memory(x.into), array.computed()) for x, array in pairs if x.into
        ]:
            memory.store(array)
        current().finish(typed)

    def _as_stored(self, result: ResultForm, array: Array | None) -> Array:
        if array is None:
            array = full([*map(self.size, result.shape)], 0, element_of(result.dtype))
        order = result.into.order if result.into else result.order
        array = array.to(element_of((result.into or result).dtype))
        units = [dim for dim in range(array.rank) if dim not in order]
        return shapes.reshape(
            shapes.permute(array, [*units, *order]), [array.shape[dim] for dim in order]
        )


@dataclass
class _Program:
    instance: _Instance
    recipes: list[Recipe]
    guards: list[Formula]
    fixes_floats: bool


_programs: defaultdict[tuple[int, Form], list[_Program]] = defaultdict(list)


@functools.cache
def settings_for(index: int) -> Settings:
    return Settings(device=_devices.info_of(index).index, schedule="compact=on")


def _written(form: Form, example: Example) -> tuple[Module, list[Recipe]]:
    example.forget_names()
    with (module := Module()).function("main") as function:
        function.example, function.specialize = example, example.specialize
        function.location = Location(form.name, op=form.name)
        (writer := _Writer(example)).write(form)
    return module, writer.recipes


def _compile(form: Form, numbers: Numbers, index: int) -> _Program:
    module, recipes = _written(form, example := Example(numbers))
    if example.equals:
        # The compiler fuses loops only if it sees that their sizes are the same.
        module, recipes = _written(form, example)
    # The driver builds the kernels before this one meanwhile.
    _devices.device_at(index).flush()
    instance = settings_for(index).instance_of(str(module), form.needs_f64)
    return _Program(instance, recipes, example.guards, example.fixes_floats)


def _program_for(work: Work, index: int, is_static: bool) -> tuple[_Program, Numbers]:
    form, numbers = describe(work, is_static)
    known = _programs[index, form]
    for program in known:
        if all(guard(numbers) for guard in program.guards):
            return program, numbers
    try:
        known.append(program := _compile(form, numbers, index))
    except SizeMismatch:
        shapes = [
            list(x.value.shape)
            for x in leaves_in(work.arguments)
            if isinstance(x.value, torch.Tensor)
        ]
        raise Error(f"{work.name} cannot take tensors of the sizes {shapes}") from None
    return program, numbers


def _output(target: Target | None, index: int) -> _native.Layout | int | None:
    if not target or target.into:
        return target.into.place if target and target.into else None
    x = target.like
    strides = x.stride()
    if x.numel() and (0 in strides or not is_dense(x.shape, strides)):
        order = memory_order(x.shape, strides)
        strides = _devices.dense_strides(x.shape, [*(set(range(x.ndim)) - set(order)), *order])
    return _devices.layout_of(index, x.dtype, x.shape, strides)


def launch_for(work: Work, index: int, is_static: bool) -> tuple[_native.Launch, bool]:
    """Also whether it holds only for these floats. Raises `Unsupported` if there is no program."""
    targets = work.targets if work.returned is None else [work.targets[i] for i in work.returned]
    outputs = [_output(each, index) for each in targets]
    needs_floats = is_static or work.needs_floats or not work.is_pointwise
    if work.targets and not any(each and each.like.numel() for each in work.targets):
        return _native.Launch(_devices.device_at(index), None, [], outputs), needs_floats
    try:
        program, numbers = _program_for(work, index, is_static)
    except Unsupported:
        if is_static:
            raise
        return launch_for(work, index, is_static=True)
    device, executable = program.instance.load("main")
    operands = [recipe(numbers) for recipe in program.recipes]
    return _native.Launch(
        device, executable, operands, outputs
    ), needs_floats or program.fixes_floats
