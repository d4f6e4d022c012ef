"""Each kernel's time on the device, in the table and the trace of `torch.profiler`.

PyTorch has no hook for this in Python. While it profiles, each launch is timed and leaves a mark
among the host's events, which then makes way for its kernels.
"""

import functools
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from lanewise import _native
from lanewise.torch._devices import NAME
from torch.autograd import DeviceType
from torch.autograd.profiler import profile, record_function
from torch.autograd.profiler_util import FunctionEvent

_MARK = "lanewise::launch "
_MODULE_CALL = torch.nn.Module._call_impl.__code__


@dataclass
class _Launch:
    kernels: Sequence[tuple[str, str, str, float]]
    """Each has a name, an op, a layer and milliseconds."""
    layer: str
    """Of the module that was running."""

    def spans(self, end: float) -> Iterator[tuple[str, float, float]]:
        """Names, starts and lengths in microseconds. The host waited for them just before `end`."""
        start = end - 1e3 * sum(each[-1] for each in self.kernels)
        for name, op, layer, milliseconds in self.kernels:
            where = f" in {layer or self.layer}" if layer or self.layer else ""
            yield f"{op or 'program'}{where}: {name}", start, 1e3 * milliseconds
            start += 1e3 * milliseconds


@dataclass
class _Record:
    launches: list[_Launch] = field(default_factory=list)
    paths: dict[torch.nn.Module, dict[torch.nn.Module, str]] = field(default_factory=dict)

    def _running_layer(self) -> str:
        frame: Any = sys._getframe()
        modules = []
        while frame := frame.f_back:
            modules += [frame.f_locals["self"]] if frame.f_code is _MODULE_CALL else []
        if not modules:
            return ""
        if (root := modules[-1]) not in self.paths:
            self.paths[root] = {module: path for path, module in root.named_modules()}
        path, kind = self.paths[root].get(modules[0]), type(modules[0]).__name__
        return f"{path} ({kind})" if path else kind

    def add(self, kernels: Sequence[tuple[str, str, str, float]]) -> None:
        self.launches.append(launch := _Launch(kernels, self._running_layer()))
        with record_function(f"{_MARK}{id(launch)}"):
            pass

    @functools.cached_property
    def by_mark(self) -> dict[str, _Launch]:
        return {f"{_MARK}{id(launch)}": launch for launch in self.launches}


def _steps_around(event: Any) -> Iterator[int]:
    """Autograd gives an op and its gradient one number."""
    while event := event.cpu_parent:
        if event.sequence_nr >= 0:
            yield event.sequence_nr


def _add_to_table(events: Any, record: _Record) -> None:
    marks = [(each, record.by_mark[each.name]) for each in events if each.name in record.by_mark]
    layers = {
        n: launch.layer for mark, launch in marks if launch.layer for n in _steps_around(mark)
    }
    events[:] = [each for each in events if each.name not in record.by_mark]
    for mark, launch in marks:
        launch.layer = launch.layer or next(filter(None, map(layers.get, _steps_around(mark))), "")
        if op := mark.cpu_parent:
            op.cpu_children.remove(mark)
        for name, start, length in launch.spans(mark.time_range.start):
            if op:
                op.append_kernel(name, 0, length)
            kind = {"use_device": NAME, "device_type": DeviceType.PrivateUse1}
            events.append(FunctionEvent(mark.id, name, 0, start, start + length, stack=[], **kind))
    if marks:
        events._use_device = NAME
        for each in events:
            each.use_device = NAME


def _add_to_trace(file: Path, record: _Record) -> None:
    trace = json.loads(file.read_text())
    listed = trace["traceEvents"] if isinstance(trace, dict) else trace
    marks = [each for each in listed if each.get("name") in record.by_mark]
    listed[:] = [each for each in listed if each.get("name") not in record.by_mark]
    listed += (
        {"ph": "X", "cat": "kernel", "name": name, "pid": NAME, "tid": 0, "ts": start, "dur": span}
        for mark in marks
        for name, start, span in record.by_mark[mark["name"]].spans(mark["ts"])
    )
    file.write_text(json.dumps(trace))


def _around(name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a method of the profiler by a function that takes it first."""

    def replace(function: Callable[..., Any]) -> None:
        method = getattr(profile, name)
        wrapper = functools.wraps(method)(lambda *given, **named: function(method, *given, **named))
        setattr(profile, name, wrapper)

    return replace


def extend_profiler() -> None:
    @_around("_start_trace")
    def start(method: Any, profiler: Any) -> None:
        method(profiler)
        profiler._lanewise = _Record()
        _native.observe_kernels(profiler._lanewise.add)

    @_around("__exit__")
    def stop(method: Any, *arguments: Any) -> Any:
        _native.observe_kernels(None)
        return method(*arguments)

    @_around("_ensure_function_events")
    def tabulate(method: Any, profiler: Any) -> None:
        is_new = profiler._function_events is None
        method(profiler)
        if is_new and hasattr(profiler, "_lanewise"):
            _add_to_table(profiler._function_events, profiler._lanewise)

    @_around("export_chrome_trace")
    def export(method: Any, profiler: Any, path: str, *arguments: Any, **options: Any) -> None:
        method(profiler, path, *arguments, **options)
        if getattr(profiler, "_lanewise", _Record()).launches:
            # The table finds the layers of the gradients.
            profiler._ensure_function_events()
            _add_to_trace(Path(path), profiler._lanewise)
