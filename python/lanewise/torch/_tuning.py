"""Tunes a part of a graph in its first call, on the tensors of that call."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from .._program import _Instance
from ._compiler import RawArray, Settings
from ._layouts import bytes_of
from ._tensors import Passing

Call = Callable[[Sequence[Any], Sequence[Any]], list[Tensor]]


def _operands(value: Any, passing: Passing | None) -> list[Any]:
    if passing is None:
        return [value]
    if not passing.is_strided:
        return [value.detach().cpu().permute(passing.order)]
    return [value.storage_offset(), value.new_empty(0).set_(value.untyped_storage()).cpu()]


def _raw(value: Any, argument: Any) -> RawArray:
    if isinstance(value, Tensor):
        return argument.element, value.shape, bytes_of(value).numpy().tobytes()
    return argument.element, [], np.array(value, argument.dtype).tobytes()


class Tuned:
    """`call_of` makes the function that calls a compiled program."""

    def __init__(
        self,
        settings: Settings,
        program: tuple[str, bool],
        passings: Sequence[Passing | None],
        call_of: Callable[[_Instance], Call],
    ) -> None:
        self._settings, self._program = settings, program
        self._passings, self._call_of = passings, call_of
        self._instance = settings.instance_of(*program)
        self._call: Call | None = None

    def __call__(self, arguments: Sequence[Any], strides: Sequence[Any]) -> list[Tensor]:
        if not self._call:
            pairs = zip(arguments, self._passings, strict=True)
            operands = [each for pair in pairs for each in _operands(*pair)]
            signature = self._instance.compiled.function("main")
            self._settings.search(*self._program, [*map(_raw, operands, signature.arguments)])
            self._call = self._call_of(self._settings.instance_of(*self._program))
        return self._call(arguments, strides)
