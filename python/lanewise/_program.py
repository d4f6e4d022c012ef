"""Programs: compiling, loading, saving and calling them."""

import functools
import itertools
import os
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import as_memref, as_tensor, contiguous
from ._device import DeviceArray, Selector, open_device
from ._native import Error

AnyPath = str | os.PathLike[str]


class Program:
    """A compiled function, from `compile` or `load`. Its first call puts it on the device."""

    def __init__(self, compiled: _native.Program, device: Selector) -> None:
        self._compiled = compiled
        self._selector = device
        self._arguments = [
            (f"argument {i}", argument.kind == "memref", np.dtype(argument.dtype))
            for i, argument in enumerate(compiled.arguments)
        ]

    @functools.cached_property
    def _loaded(self) -> tuple[_native.Device, _native.Executable]:
        device = open_device(self._selector)
        return device, _native.Executable(device, self._compiled)

    def __call__(self, *arguments: Any, on_device: bool = False) -> Any:
        """Gives the one result, a tuple of several, or None. Memrefs change in place.

        Results are numpy arrays, or with `on_device`, `DeviceArray`s.
        """
        self._compiled.check_argument_count(len(arguments))
        operands: list[_native.Buffer | NDArray[Any]] = []
        memrefs = []
        for value, (name, is_memref, dtype) in zip(arguments, self._arguments, strict=True):
            if isinstance(value, DeviceArray):
                operands.append(value._buffer)
                continue
            array = as_memref(value, name) if is_memref else as_tensor(value, name, dtype)
            operands.append(packed := contiguous(array))
            if is_memref:
                memrefs.append((name, array, packed))
        for (name, array, _), (other_name, other, _) in itertools.combinations(memrefs, 2):
            if np.shares_memory(array, other):
                raise Error(f"{name} and {other_name} overlap in memory; pass a copy for one")

        device, executable = self._loaded
        buffers = executable.call(operands)
        for _, array, packed in memrefs:
            if packed is not array:
                array[...] = packed
        results = [DeviceArray(device, b) if on_device else device.download(b) for b in buffers]
        return results[0] if len(results) == 1 else tuple(results) or None

    def save(self, folder: AnyPath) -> None:
        """Writes what `lanewise compile -o folder` does."""
        self._compiled.save(folder)

    def __repr__(self) -> str:
        compiled = self._compiled
        signature = f"@{compiled.entry}({', '.join(map(str, compiled.arguments))})"
        return f"<lanewise.Program {signature} for {compiled.target}>"


def _read(source: str | bytes | os.PathLike[str]) -> tuple[str, bytes]:
    """The name that messages give the source, and its contents."""
    if isinstance(source, bytes | bytearray | memoryview):
        return "<bytes>", bytes(source)
    # No function can be written without a space or a brace.
    if isinstance(source, str) and re.search(r"[\s{]|^$", source) and not os.path.isfile(source):
        return "<string>", source.encode()
    try:
        return os.fsencode(source).decode(errors="replace"), Path(source).read_bytes()
    except OSError as error:
        raise Error(f"cannot read {source}: {error.strerror}") from error


def compile(
    source: str | bytes | os.PathLike[str],
    target: AnyPath = "native",
    *,
    entry: str = "",
    schedule: str = "",
    tuning: AnyPath | None = None,
    vscale: int = 1,
    fast_math: bool = False,
    checks: bool = True,
    f64_as_f32: bool = False,
    device: Selector = None,
) -> Program:
    """Compiles MLIR text, bytecode or a file. The options are those of `lanewise compile`."""
    name, contents = _read(source)
    native = target == "native"
    profile = open_device(device).target if native else _native.load_target(os.fspath(target))
    compiled, remarks = _native.compile(
        name, contents, profile, entry, schedule, tuning, vscale, fast_math, checks, f64_as_f32
    )
    if remarks:
        warnings.warn(remarks, stacklevel=2)
    return Program(compiled, device)


def load(folder: AnyPath, *, device: Selector = None) -> Program:
    """Reads a folder that `Program.save` or `lanewise compile` wrote."""
    return Program(_native.load(folder), device)
