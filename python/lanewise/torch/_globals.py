"""The weights and the state of an exported program."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._ir.arrays import Array, compute, tensor_type
from .._ir.builder import Module, current, quoted
from .._ir.indices import same
from .._ir.scalars import where
from ._layouts import bytes_of
from ._primitives.random import Key, drawing_by
from ._primitives.table import element_of


@dataclass
class _Global:
    name: str
    tensor: Tensor
    is_mutable: bool = False

    @property
    def symbol(self) -> str:
        return f"@{quoted(self.name)}"

    @property
    def type(self) -> str:
        return tensor_type(self.tensor.shape, element_of(self.tensor.dtype))

    @functools.cached_property
    def starts_as_zeros(self) -> bool:
        return self.is_mutable and not bytes_of(self.tensor).any()

    def declaration(self) -> str:
        zero = "0.0" if self.tensor.is_floating_point() else "0"
        zero = "(0.0, 0.0)" if self.tensor.is_complex() else zero
        value = f"dense<{zero}>" if self.starts_as_zeros else "#ml_program.extern"
        kind = f"private {'mutable ' * self.is_mutable}"
        return f"ml_program.global {kind}{self.symbol}({value} : {self.type}) : {self.type}"


class Globals:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._by_place: dict[Any, _Global] = {}
        self._names: set[str] = set()
        # The seed, and the number of draws so far.
        seed = torch.initial_seed() % 2**63
        self._generator = torch.tensor([seed, 0], device="cpu")

    def _find(self, name: str, tensor: Tensor) -> _Global:
        """Tied weights are one global, and the constants of two methods may have one name."""
        place = tensor.const_data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
        if place not in self._by_place:
            while name in self._names:
                name += "_"
            self._names.add(name)
            self._by_place[place] = _Global(name, tensor)
        return self._by_place[place]

    def load(self, name: str, tensor: Tensor) -> Array:
        found = self._find(name, tensor)
        [value] = current().values(1, f"ml_program.global_load {found.symbol} : {found.type}")
        return Array(tensor.shape, element_of(tensor.dtype), value)

    def store(self, name: str, tensor: Tensor, array: Array) -> None:
        found = self._find(name, tensor)
        found.is_mutable = True
        value = array.to(element_of(tensor.dtype))
        current().statement(f"ml_program.global_store {found.symbol} = {value} : {found.type}")

    @contextlib.contextmanager
    def drawing(self) -> Iterator[None]:
        """Numbers the draws of one function, and moves the generator past them."""
        load = functools.cache(lambda: self.load("generator", self._generator))
        count = 0

        def key() -> Key:
            nonlocal count
            state, number, count = load(), count, count + 1
            return lambda: (state.at([0]), state.at([1]) + number)

        with drawing_by(key):
            yield
        if count:
            moved = compute(
                [2], lambda at: where(same(at[0], 1), load().at(at) + count, load().at(at))
            )
            self.store("generator", self._generator, moved)

    def declare(self) -> None:
        self._module.declarations += [each.declaration() for each in self._by_place.values()]

    def weights(self) -> dict[str, Any]:
        """Copies, so that what happens to the module later changes nothing."""
        return {
            each.name: _native.Weight(
                element_of(each.tensor.dtype).name,
                each.tensor.shape,
                bytes_of(
                    each.tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
                ),
            )
            for each in self._by_place.values()
            if not each.starts_as_zeros
        }
