"""Compiles what a graph was lowered to, or finds it in the cache."""

import functools
import json
import os
import sys
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch
from torch.fx import Node

from .. import _native
from .._device import Selector, open_device
from .._native import Error
from .._program import AnyPath, _Instance, compile, resolve_target
from . import _cache
from ._devices import totals
from ._graphs import tensors_in

RawArray = tuple[str, Sequence[int], bytes]
"""The name of its element, its shape and its contents."""
_EMULATED = os.environ.get("LANEWISE_EMULATE")
_instances: weakref.WeakValueDictionary[Any, _Instance] = weakref.WeakValueDictionary()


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
    tuning: AnyPath | None = None
    tune: float = 0
    """The seconds to search for each program's schedules, in its first call."""

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Settings":
        known = [field.name for field in fields(cls)]
        if unknown := sorted(set(options) - set(known)):
            raise Error(f"there is no option '{unknown[0]}'; the options are {', '.join(known)}")
        if options.get("tune") and not options.get("tuning"):
            raise Error(
                "the option 'tune' needs 'tuning', the file for the schedules that it finds"
            )
        settings = cls(**options)
        # Later, a graph that cannot be compiled would only run in eager ops.
        if file := settings._tuning_file():
            settings._options().load_tuning(file)
        return settings

    def _options(self) -> _native.CompileOptions:
        return _native.CompileOptions(resolve_target(_EMULATED or self.target, self.device))

    def _tuning_file(self) -> AnyPath | None:
        """A search makes the file if there is none."""
        return None if self.tune and not os.path.exists(self.tuning or "") else self.tuning

    def _schedules(self) -> str:
        file = self._tuning_file()
        return Path(file).read_text(errors="replace") if file and os.path.isfile(file) else ""

    @functools.cached_property
    def profile(self) -> str:
        return resolve_target(_EMULATED or self.target, self.device).profile

    def lines(self) -> list[str]:
        return [
            repr(self),
            self.profile,
            self._schedules(),
            *([open_device(self.device).target.profile] if _EMULATED else []),
        ]

    @functools.cached_property
    def has_f64(self) -> bool:
        return "float64" in json.loads(self.profile)["features"]

    def _narrows(self, needs_f64: bool) -> bool:
        """Python's floats are f64, which must not keep a model that needs none from a device."""
        return self.f64_as_f32 or not (needs_f64 or self.has_f64)

    def search(self, source: str, needs_f64: bool, arguments: Sequence[RawArray]) -> None:
        """Adds faster schedules to the tuning file."""
        assert self.tuning
        options = self._options()
        options.schedule, options.fast_math = self.schedule, self.fast_math
        options.checks, options.f64_as_f32 = False, self._narrows(needs_f64)
        device = open_device(self.device)
        if _EMULATED:
            options.emulate_on(device.target)
        summary = _native.tune(source.encode(), options, device, arguments, self.tuning, self.tune)
        print(summary, end="", file=sys.stderr)

    def compile(self, source: str, needs_f64: bool, **options: Any) -> _native.Program:
        totals["compilations"] += 1
        narrows = self._narrows(needs_f64)
        key = _cache.key_for([*self.lines(), str((narrows, options)), source])
        if self.cache and (found := _cache.load(key)):
            return found[0]
        program = compile(
            source.encode(),
            _EMULATED or self.target,
            emulate=bool(_EMULATED),
            schedule=self.schedule,
            tuning=self._tuning_file(),
            fast_math=self.fast_math,
            # The lowerings check what PyTorch does. All else follows from the guards.
            checks=False,
            f64_as_f32=narrows,
            device=self.device,
            **options,
        )._instance.compiled
        if self.cache:
            _cache.store(key, program)
        return program

    def instance_of(self, source: str, needs_f64: bool) -> _Instance:
        """For a program without state. Equal ones, as of a model's layers, are loaded once."""
        key = self, self._schedules(), source, needs_f64
        if not (instance := _instances.get(key)):
            instance = _instances[key] = _Instance(self.compile(source, needs_f64), self.device)
        return instance


def needs_f64(nodes: Iterable[Node]) -> bool:
    wide = torch.float64, torch.complex128
    return any(x.dtype in wide and x.ndim for node in nodes for x in tensors_in(node))
