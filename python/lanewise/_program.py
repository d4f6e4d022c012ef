"""Programs: compiling, loading, saving and calling them."""

import itertools
import os
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import as_memref, as_tensor, contiguous, lacking_element
from ._device import DeviceArray, Selector, open_device
from ._native import Error
from ._untraced import untraced
from ._weights import Weights, read_weights

AnyPath = str | os.PathLike[str]


class _Instance:
    """A program's weights and state on a device, from its first call until that device is lost."""

    def __init__(self, compiled: _native.Program, selector: Selector) -> None:
        self.compiled = compiled
        self._selector = selector
        self._device: _native.Device | None = None
        self._executables: dict[str, _native.Executable] = {}
        self._loading = threading.Lock()

    def load(self, function: str) -> tuple[_native.Device, _native.Executable]:
        with self._loading:
            if self._device and self._device.is_lost and self.compiled.has_state:
                raise Error("the device was lost, and this program's state with it; call reset()")
            if not self._device or self._device.is_lost:
                device = open_device(self._selector)
                first = _native.Executable(device, self.compiled)
                self._device, self._executables = device, {self.compiled.function_names[0]: first}
            if function not in self._executables:
                sibling = next(iter(self._executables.values()))
                self._executables[function] = _native.Executable(sibling, function)
            return self._device, self._executables[function]

    def reset(self) -> None:
        with self._loading:
            if self._device and self._device.is_lost:
                self._device = None
            elif self._device:
                next(iter(self._executables.values())).reset()


def _is_device_tensor(value: Any) -> bool:
    return getattr(getattr(value, "device", None), "type", None) == "lanewise"


def _tensors_among(arguments: Sequence[Any]) -> Any:
    if not any(map(_is_device_tensor, arguments)):
        return None
    from .torch._device_tensors import TensorArguments

    return TensorArguments(arguments)


class Function:
    """One function of a `Program`, with whose others it shares weights and state."""

    def __init__(self, instance: _Instance, name: str) -> None:
        self._instance = instance
        self._signature = instance.compiled.function(name)
        self._arguments = [
            (f"argument {i}", argument.kind, argument.element, np.dtype(argument.dtype))
            for i, argument in enumerate(self._signature.arguments)
        ]

    @untraced
    def __call__(self, *arguments: Any, on_device: bool = False) -> Any:
        """Gives the one result, a tuple of several, or None. Memrefs change in place.

        Results are numpy arrays, or with `on_device`, `DeviceArray`s that are not waited for.
        If an argument is PyTorch's tensor on a device, so are they.
        """
        self._signature.check_argument_count(len(arguments))
        operands: list[_native.Buffer | NDArray[Any]] = []
        memrefs, tensors = [], _tensors_among(arguments)
        for value, (name, kind, element, dtype) in zip(arguments, self._arguments, strict=True):
            is_memref = kind == "memref"
            if tensors and _is_device_tensor(value):
                if kind != "scalar":
                    operands.append(tensors.buffer_of(value, name, element, is_memref))
                    continue
                value = value.cpu()
            if isinstance(value, DeviceArray):
                operands.append(value._buffer)
                continue
            array = as_memref(value, name) if is_memref else as_tensor(value, name, dtype)
            operands.append(packed := contiguous(array))
            if is_memref and (lacking := lacking_element(value)):
                operands[-1] = _native.Buffer.at(packed.ctypes.data, lacking, packed.shape)
            if is_memref:
                memrefs.append((name, array, packed))
        for (name, array, _), (other_name, other, _) in itertools.combinations(memrefs, 2):
            if np.shares_memory(array, other):
                raise Error(f"{name} and {other_name} overlap in memory; pass a copy for one")

        device, executable = self._instance.load(self._signature.name)
        buffers = executable.call(operands, on_device or bool(tensors))
        for _, array, packed in memrefs:
            if packed is not array:
                array[...] = packed
        if tensors:
            results = tensors.finish(buffers)
        else:
            results = [DeviceArray(device, b) if on_device else device.download(b) for b in buffers]
        return results[0] if len(results) == 1 else tuple(results) or None

    def _describe(self) -> str:
        return f"@{self._signature.name}({', '.join(map(str, self._signature.arguments))})"

    def __repr__(self) -> str:
        return f"<lanewise.Function {self._describe()}>"


class Program(Function):
    """Compiled functions, from `compile` or `load`. The first call puts them on the device.

    Calling the program calls its first function, and `program[name]` gives any of them.
    """

    def __init__(self, compiled: _native.Program, device: Selector) -> None:
        super().__init__(_Instance(compiled, device), compiled.function_names[0])
        self._functions = {name: Function(self._instance, name) for name in compiled.function_names}

    @property
    def functions(self) -> list[str]:
        """Their names."""
        return list(self._functions)

    def __getitem__(self, name: str) -> Function:
        # The native lookup raises the error.
        return self._functions.get(name) or Function(self._instance, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def reset(self) -> None:
        """Gives the mutable globals their initial values again."""
        self._instance.reset()

    def save(self, folder: AnyPath) -> None:
        """Writes what `lanewise compile -o folder` does, with the initial state."""
        self._instance.compiled.save(folder)

    def __repr__(self) -> str:
        signatures = ", ".join(function._describe() for function in self._functions.values())
        return f"<lanewise.Program {signatures} for {self._instance.compiled.target}>"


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


def resolve_target(target: AnyPath, device: Selector) -> _native.Target:
    if target == "native":
        return open_device(device).target
    return _native.load_target(os.fspath(target))


@untraced
def compile(
    source: str | bytes | os.PathLike[str],
    target: AnyPath = "native",
    *,
    entry: str | Sequence[str] = "",
    weights: Weights = None,
    external_weights: bool = False,
    donate: int | str | Sequence[int | str] = (),
    schedule: str = "",
    tuning: AnyPath | None = None,
    vscale: int = 1,
    fast_math: bool = False,
    checks: bool = True,
    f64_as_f32: bool = False,
    emulate: bool = False,
    device: Selector = None,
) -> Program:
    """Compiles MLIR text, bytecode or a file. The options are those of `lanewise compile`."""
    name, contents = _read(source)
    options = _native.CompileOptions(resolve_target(target, device))
    options.entry, *options.more_entries = [entry] if isinstance(entry, str) else entry or [""]
    options.weights, options.external_weights = read_weights(weights), external_weights
    options.schedule, options.vscale, options.fast_math = schedule, vscale, fast_math
    options.checks, options.f64_as_f32 = checks, f64_as_f32
    if emulate:
        options.emulate_on(open_device(device).target)
    for argument in [donate] if isinstance(donate, int | str) else donate:
        options.donate(str(argument))
    if tuning is not None:
        options.load_tuning(tuning)
    compiled, remarks = _native.compile(name, contents, options)
    if remarks:
        warnings.warn(remarks, stacklevel=2)
    return Program(compiled, device)


@untraced
def load(folder: AnyPath, *, weights: Weights = None, device: Selector = None) -> Program:
    """Reads a folder that `Program.save` or `lanewise compile` wrote."""
    compiled = _native.load(folder)
    compiled.fill_external_weights(read_weights(weights))
    return Program(compiled, device)
