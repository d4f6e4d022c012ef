"""What Triton and its libraries ask about the device. PyTorch is imported only once it is used."""

import sys
from typing import Any

from triton.backends import driver
from triton.backends.compiler import GPUTarget

from ... import _native
from .compiler import NAME


def _torch() -> Any:
    return sys.modules["torch"]


class _Utilities:
    def get_device_properties(self, index: int) -> dict[str, Any]:
        properties = _torch().lanewise.get_device_properties(index)
        return {
            "multiprocessor_count": properties.multi_processor_count,
            "max_shared_mem": properties.shared_memory_per_block,
            "max_num_regs": properties.regs_per_multiprocessor,
            "warpSize": properties.warp_size,
        }

    def load_binary(self, name: str, binary: bytes, shared: int, index: int) -> tuple[Any, ...]:
        """The module, the function, its registers and spills, and the most threads."""
        from .._launches import Launches

        launches = Launches(binary, index)
        return launches, launches, 32, 0, sys.maxsize

    def unload_module(self, module: object) -> None:
        """Python frees it."""


class _Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._signature = tuple(source.signature.values())

    def __call__(self, x: int, y: int, z: int, stream: int, function: Any, *rest: Any) -> None:
        _, metadata, on_enter, on_exit, *arguments = rest
        if on_enter is not None:
            on_enter(metadata)
        function.run((x, y, z), flattened(self._signature, arguments))
        if on_exit is not None:
            on_exit(metadata)


def flattened(signature: Any, arguments: Any) -> list[Any]:
    """As the kernel's IR takes them."""
    flat = []
    for kind, value in zip(signature, arguments, strict=True):
        if isinstance(kind, tuple):
            flat += flattened(kind, value)
        elif kind.startswith("tensordesc"):
            flat += driver.decompose_descriptor(value)
        elif kind != "constexpr":
            flat.append(value)
    return flat


class Driver(driver.DriverBase):  # type: ignore[misc]
    utils = _Utilities()
    launcher_cls = _Launcher
    get_current_device = staticmethod(_native.current_index)

    @classmethod
    def is_active(cls) -> bool:
        return "torch_lanewise" in sys.modules

    def map_python_to_cpp_type(self, name: str) -> str:
        raise _native.Error("Lanewise writes no C++ launchers; export the model instead")

    def get_current_stream(self, index: int) -> int:
        return 0

    def set_current_device(self, index: int) -> None:
        _torch().lanewise.set_device(index)

    def get_current_target(self) -> Any:
        properties = _torch().lanewise.get_device_properties()
        return GPUTarget(NAME, properties.name, properties.warp_size)

    def get_active_torch_device(self) -> Any:
        return _torch().device(NAME, self.get_current_device())

    def get_device_interface(self) -> Any:
        return _torch().lanewise

    def get_benchmarker(self) -> Any:
        from triton.testing import do_bench

        return do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        size = _torch().lanewise.get_device_properties().L2_cache_size
        return _torch().empty(size // 2, dtype=_torch().int32, device=NAME)

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()
