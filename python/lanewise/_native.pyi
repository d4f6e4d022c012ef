from os import PathLike
from typing import Any

from numpy.typing import NDArray

class Error(Exception): ...

class Target:
    name: str

class Argument:
    kind: str
    dtype: str

class Program:
    entry: str
    target: str
    arguments: list[Argument]
    def check_argument_count(self, count: int, /) -> None: ...
    def save(self, folder: str | PathLike[str], /) -> None: ...

class Buffer:
    shape: list[int]
    element: str
    dtype: str

class Device:
    target: Target
    def __init__(self, selector: str, /) -> None: ...
    def upload(self, array: NDArray[Any], element: str | None) -> Buffer: ...
    def download(self, buffer: Buffer, /) -> NDArray[Any]: ...

class Executable:
    def __init__(self, device: Device, program: Program, /) -> None: ...
    def call(self, operands: list[Buffer | NDArray[Any]], /) -> list[Buffer]: ...

def compile(
    name: str,
    contents: bytes,
    target: Target,
    entry: str,
    schedule: str,
    tuning: str | PathLike[str] | None,
    vscale: int,
    fast_math: bool,
    checks: bool,
    f64_as_f32: bool,
) -> tuple[Program, str]: ...
def devices() -> list[str]: ...
def load(folder: str | PathLike[str], /) -> Program: ...
def load_target(name: str, /) -> Target: ...
def writable_view(array: object, /) -> NDArray[Any]: ...
