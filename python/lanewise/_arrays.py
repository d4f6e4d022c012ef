"""From what users pass to numpy arrays that the runtime can read."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._native import Error

# numpy lacks them, so they travel as float32.
_WIDENED_TORCH_TYPES = {
    "torch.bfloat16": "bf16",
    "torch.float8_e4m3fn": "f8E4M3FN",
    "torch.float8_e5m2": "f8E5M2",
}


def as_array(value: Any, name: str) -> NDArray[Any]:
    """`value` as an array of numbers, with no copy if it is an array of any library."""
    if hasattr(value, "requires_grad"):
        value = value.detach().resolve_conj().resolve_neg()
        value = value.float() if str(value.dtype) in _WIDENED_TORCH_TYPES else value
    try:
        foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
        array: NDArray[Any] = np.from_dlpack(value) if foreign else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{name} is no array on the CPU that numpy can hold: {error}") from error
    if array.dtype.kind not in "biufc" or array.real.itemsize > 8:
        raise Error(
            f"{name} has the dtype {array.dtype}; give bools, integers, or real or complex floats"
            " of 16 to 64 bits"
        )
    return array


def as_tensor(value: Any, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Numbers and lists have no type of their own to keep, so they take `dtype`."""
    array = as_array(value, name)
    if not isinstance(value, int | float | complex | list | tuple | np.generic):
        return array
    with np.errstate(all="ignore"):
        converted = (array if dtype.kind == "c" else array.real).astype(dtype)
    may_round = dtype.kind == "c" or (dtype.kind == "f" and array.dtype.kind != "c")
    if not may_round and converted.tolist() != array.tolist():
        raise Error(f"{name} needs {dtype}, which cannot hold {value!r:.80}")
    return converted


def lacking_element(value: Any) -> str | None:
    """The type of one of PyTorch's tensors, if numpy has none like it."""
    return _WIDENED_TORCH_TYPES.get(str(value.dtype)) if hasattr(value, "requires_grad") else None


def as_memref(value: Any, name: str) -> NDArray[Any]:
    """An array through which `value` can be changed. For a type that numpy lacks, of its bits."""
    if hasattr(value, "requires_grad"):
        if value.is_conj() or value.is_neg():
            raise Error(f"{name} is a memref, which changes in place; call `resolve_conj()` first")
        value = value.detach()
        if lacking_element(value):
            value = value.view(getattr(sys.modules["torch"], f"int{8 * value.itemsize}"))
    array = as_array(value, name)
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        try:
            array = _native.writable_view(value)
        except RuntimeError:
            pass  # It is read-only.
    elif array.base is None and array is not value:
        raise Error(f"{name} is a memref, which changes in place; pass a numpy array")
    if not array.flags.writeable:
        raise Error(f"{name} is a memref, which changes in place, but is read-only; pass a copy")
    return array


def contiguous(array: NDArray[Any]) -> NDArray[Any]:
    """`array`, or else a row-major copy in this machine's byte order."""
    if array.flags.c_contiguous and array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")
