"""Compiles a part of a graph, or finds it in the cache."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch

from .. import _native
from .._device import Selector
from .._native import Error
from .._program import AnyPath, compile, resolve_target
from . import _cache
from ._graphs import Part, tensors_in, value_of
from ._lowering import lower
from ._tensors import TensorFunction, describe_result


@dataclass(frozen=True)
class Settings:
    """The `options` of `torch.compile`."""

    device: Selector = None
    target: AnyPath = "native"
    schedule: str = ""
    fast_math: bool = False
    checks: bool = True
    f64_as_f32: bool = False
    cache: bool = True

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Settings":
        known = [field.name for field in fields(cls)]
        if unknown := sorted(set(options) - set(known)):
            raise Error(f"there is no option '{unknown[0]}'; the options are {', '.join(known)}")
        return cls(**options)

    @functools.cached_property
    def profile(self) -> str:
        return resolve_target(self.target, self.device).profile

    def lines(self) -> list[str]:
        return [repr(self), self.profile]

    def _narrows_f64(self, parts: Sequence[Part]) -> bool:
        """torch-mlir passes Python's floats as f64, which must not keep a model from a device."""
        if self.f64_as_f32 or "float64" in json.loads(self.profile)["features"]:
            return self.f64_as_f32
        nodes = [node for part in parts for node in part.module.graph.nodes]
        return not any(
            x.dtype == torch.float64 and x.ndim for node in nodes for x in tensors_in(node)
        )

    def compile(self, source: str, parts: Sequence[Part], **options: Any) -> _native.Program:
        """Compiles what the `parts` were lowered to."""
        program = compile(
            source.encode(),
            self.target,
            schedule=self.schedule,
            fast_math=self.fast_math,
            checks=self.checks,
            f64_as_f32=self._narrows_f64(parts),
            device=self.device,
            **options,
        )
        return program._instance.compiled


def build(part: Part, settings: Settings) -> _native.Program:
    """Raises `Error` if torch-mlir or Lanewise refuses."""
    return settings.compile(lower(part.module), [part])


def compile_part(part: Part, settings: Settings, trains: bool) -> TensorFunction:
    key = _cache.key_for([*settings.lines(), *part.lines()])
    if settings.cache and (found := _cache.load(key)):
        program = found[0]
    else:
        program = build(part, settings)
        if settings.cache:
            _cache.store(key, program)
    results = [describe_result(value_of(node)) for node in part.outputs]
    return TensorFunction(program, results, settings.device, trains)
