"""PyTorch's tensors on the CPU, in and out of a compiled program."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import _native
from .._program import _Instance
from ._layouts import inverse, row_major


class Result(NamedTuple):
    dtype: str
    order: list[int]
    """The program gives its dimensions in this order."""


class Passing(NamedTuple):
    """How a program takes a tensor."""

    order: list[int]
    is_strided: bool = False
    """As an offset and its whole storage."""
    is_written: bool = False


def _view(tensor: Tensor, element: str, shape: Sequence[int]) -> _native.Buffer:
    return _native.Buffer.at(tensor.const_data_ptr(), element, shape)


class TensorFunction:
    """Calls a program with tensors, each of which is read anew: PyTorch does not record all writes.

    The program takes and gives dimensions in the order of memory, so that nothing is transposed.
    """

    def __init__(
        self,
        instance: _Instance,
        orders: Sequence[list[int] | None],
        results: Sequence[Result],
    ) -> None:
        """`orders` has one for each argument, which is None for a number."""
        self._instance, self.orders, self.results = instance, orders, results
        self.program = program = instance.compiled
        self._has_run = False
        self._name = program.function_names[0]
        self._arguments = [
            (each.element, each.dtype) for each in program.function(self._name).arguments
        ]

    def __call__(self, arguments: Sequence[Any], strides: Sequence[Any]) -> list[Tensor]:
        """`strides` has those of each result, or None for any that follow its order."""
        device, executable = self._instance.load(self._name)
        if not self._has_run:
            # What a first call allocates lasts, and keeps glibc from reusing freed tensors.
            self._has_run = True
            _native.trim_host_memory()
        operands: list[Any] = []
        held = []
        for value, order, (element, dtype) in zip(
            arguments, self.orders, self._arguments, strict=True
        ):
            if order is None:
                operands.append(np.array(value, dtype))
            else:
                held.append(tensor := row_major(value.permute(order)))
                operands.append(_view(tensor, element, tensor.shape))
        tensors = []
        buffers = executable.call(operands, False)
        for buffer, (name, order), steps in zip(buffers, self.results, strides, strict=True):
            sizes = buffer.shape
            shape, options = [sizes[dim] for dim in inverse(order)], {"device": "cpu"}
            options["dtype"] = getattr(torch, name)
            if steps is None:
                tensors.append(torch.empty_permuted(shape, order, **options))
            else:
                tensors.append(torch.empty_strided(shape, steps, **options))
            device.download_to(buffer, _view(tensors[-1], buffer.element, sizes))
        return tensors
