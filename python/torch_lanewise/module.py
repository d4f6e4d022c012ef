"""`torch.lanewise`: what people use of `torch.cuda`, with the same names."""

import contextlib
import json
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from lanewise import _native
from lanewise._native import Error
from lanewise.torch import _devices
from lanewise.torch._devices import NAME, Generator, device_at, generators
from torch import Tensor

Device: TypeAlias = torch.device | str | int | None
# Without it, a checkpoint does not save the state of the generator.
_initialized = True


def _index(device: Device) -> int:
    if device is None or isinstance(device, int):
        return current_device() if device is None else device
    if (named := torch.device(device)).type != NAME:
        raise ValueError(f"expected a {NAME} device, but got {device}")
    return current_device() if named.index is None else int(named.index)


def device_count() -> int:
    try:
        return len(_devices.ranked())
    except Error:
        return 0


def is_available() -> bool:
    return device_count() > 0


def is_initialized() -> bool:
    return bool(_devices.used)


def init() -> None:
    device_at(current_device())


def current_device() -> int:
    return _native.current_index()


def set_device(device: Device) -> None:
    """For this thread."""
    _devices.info_of(index := _index(device))
    _native.set_current_index(index)


@contextlib.contextmanager
def device(device: Device) -> Iterator[None]:
    """A negative index changes nothing."""
    before = current_device()
    try:
        if _index(device) >= 0:
            set_device(device)
        yield
    finally:
        _native.set_current_index(before)


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    driver: str
    total_memory: int
    multi_processor_count: int
    warp_size: int
    max_threads_per_block: int
    shared_memory_per_block: int
    regs_per_multiprocessor: int
    L2_cache_size: int


def get_device_properties(device: Device = None) -> DeviceProperties:
    info = _devices.info_of(_index(device))
    profile = json.loads(info.target.profile)
    limits = [profile[name] for name in ("subgroup_size", "max_threads", "workgroup_bytes")]
    cores, *sizes = map(profile["hardware"].get, ("cores", "registers_per_core", "cache_bytes"))
    return DeviceProperties(
        info.target.name, info.driver, info.memory_bytes, cores, *limits, *sizes
    )


def get_device_name(device: Device = None) -> str:
    return _devices.info_of(_index(device)).target.name


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def synchronize(device: Device = None) -> None:
    """Waits for all ops, and raises a failure that no read has reported."""
    device_at(_index(device)).synchronize()


class Stream:
    """A device runs its ops in one order, so all its streams are the same."""

    def __init__(self, device: Device = None, priority: int = 0) -> None:
        self.device = torch.device(NAME, _index(device))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.device == other.device

    def __hash__(self) -> int:
        return hash(self.device)

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *failure: object) -> None:
        return None

    def synchronize(self) -> None:
        synchronize(self.device)

    def record_event(self, event: "Event | None" = None) -> "Event":
        (event := event or Event()).record(self)
        return event

    def wait_event(self, event: "Event") -> None:
        event.wait(self)

    def wait_stream(self, stream: "Stream") -> None:
        if stream != self:
            stream.synchronize()


current_stream = default_stream = Stream


def stream(stream: Stream | None) -> contextlib.AbstractContextManager[None]:
    return device(stream.device if stream else None)


class Event:
    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._recorded: _native.Event | None = None
        self.device: torch.device | None = None

    def record(self, stream: Stream | None = None) -> None:
        self.device = (stream or Stream()).device
        self._recorded = _native.Event(device_at(self.device.index))

    def query(self) -> bool:
        return not self._recorded or self._recorded.has_passed()

    def synchronize(self) -> None:
        if self._recorded:
            self._recorded.wait()

    def wait(self, stream: Stream | None = None) -> None:
        if (stream or Stream()).device != self.device:
            self.synchronize()

    def elapsed_time(self, end_event: "Event") -> float:
        """In milliseconds, by the device's clock."""
        if not (self._recorded and end_event._recorded):
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return end_event._recorded.milliseconds_since(self._recorded)


def manual_seed(seed: int) -> None:
    generators[current_device()] = Generator(int(seed) % 2**64)


def manual_seed_all(seed: int) -> None:
    generators.seed = int(seed) % 2**64
    generators.clear()


def seed() -> None:
    manual_seed(secrets.randbits(63))


def initial_seed() -> int:
    return generators[current_device()].seed


def get_rng_state(device: Device = None) -> Tensor:
    return generators[_index(device)].state()


def set_rng_state(new_state: Tensor, device: Device = None) -> None:
    generators[_index(device)] = Generator.of(new_state)


def get_rng_state_all() -> list[Tensor]:
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: list[Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def memory_allocated(device: Device = None) -> int:
    return device_at(_index(device)).memory_use().allocated


def max_memory_allocated(device: Device = None) -> int:
    return device_at(_index(device)).memory_use().most_allocated


def memory_reserved(device: Device = None) -> int:
    return device_at(_index(device)).memory_use().reserved


def max_memory_reserved(device: Device = None) -> int:
    return device_at(_index(device)).memory_use().most_reserved


def reset_peak_memory_stats(device: Device = None) -> None:
    device_at(_index(device)).reset_peaks()


def empty_cache() -> None:
    """Gives the memory that no tensor uses back to the driver."""
    for each in _devices.used:
        if not each.is_lost:
            each.shrink()


def counters() -> dict[str, int]:
    """Totals over all devices, since the process began."""
    names = "bytes_uploaded", "bytes_downloaded", "dispatches", "submissions"
    counted = [each.counters() for each in _devices.used]
    totals = {name: sum(getattr(each, name) for each in counted) for name in names}
    return totals | {name: _devices.totals[name] for name in ("compilations", "fallbacks")}


def _is_in_bad_fork() -> Any:
    return _native.is_cut_off_by_fork()
