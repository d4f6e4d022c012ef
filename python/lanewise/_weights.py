"""From what users give as `weights` to named arrays that the compiler can read in place."""

import os
from collections.abc import Mapping
from typing import Any

from . import _native
from ._arrays import as_array, contiguous

Weights = str | os.PathLike[str] | Mapping[str, Any] | None
"""Safetensors on disk, or arrays by name."""


def _as_weight(name: str, value: Any) -> _native.Weight:
    if isinstance(value, _native.Weight):
        return value
    array = contiguous(as_array(value, f"the weight '{name}'"))
    spelling = {"b": "i1", "i": "i{}", "u": "ui{}", "f": "f{}", "c": "complex<f{}>"}
    element = spelling[array.dtype.kind].format(8 * array.real.itemsize)
    return _native.Weight(element, array.shape, array)


def read_weights(weights: Weights) -> dict[str, _native.Weight]:
    if weights is None:
        return {}
    if isinstance(weights, Mapping):
        return {name: _as_weight(name, value) for name, value in weights.items()}
    return _native.load_weights(weights)
