"""What calls take and leave. test/execution/test_python.py runs this over the mock layer."""

import ctypes
import gc
import os
import sys

import lanewise
import numpy as np
import pytest
from sources import DOUBLE

X = np.arange(8, dtype=np.float32)


class HeapUse(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (("before", ctypes.c_size_t * 7), ("used", ctypes.c_size_t * 3))


def heap_bytes():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = HeapUse
    return mallinfo().used[0]


def counted(*names):
    layer = ctypes.CDLL(os.environ["VK_LAYER_PATH"] + "/mock.so")
    return [ctypes.c_long.in_dll(layer, name).value for name in names]


def test_ten_thousand_calls_leak_nothing():
    double = lanewise.compile(DOUBLE)

    def after(rounds):
        for _ in range(rounds):
            double(X)
            double(X[::-1], on_device=True)
            double(double(lanewise.to_device(X), on_device=True))
            try:
                double(X[1:])
            except lanewise.Error:
                pass
        gc.collect()
        return counted("liveAllocations", "descriptorSets"), heap_bytes(), sys.getallocatedblocks()

    device, heap, objects = after(100)
    device_now, heap_now, objects_now = after(2500)
    assert device_now == device
    # The least that a call could leak is 16 bytes, or one object.
    assert heap_now - heap < 20000
    assert objects_now - objects < 100


def test_a_repeated_call_neither_allocates_nor_records():
    double = lanewise.compile(DOUBLE)
    double(X)
    before = counted("allocations", "recordings")
    assert double(X + 1)[0] == 2
    assert counted("allocations", "recordings") == before


def test_feeding_a_result_back_allocates_nothing():
    double = lanewise.compile(DOUBLE)
    x = double(double(X, on_device=True), on_device=True)
    before = counted("allocations")
    for _ in range(5):
        x = double(x, on_device=True)
    assert counted("allocations") == before
    assert x.numpy()[1] == 128


def test_programs_and_arrays_free_their_memory():
    before = counted("liveAllocations")
    result = lanewise.compile(DOUBLE)(X, on_device=True)
    assert result.numpy()[1] == 2
    del result
    assert counted("liveAllocations") == before


def test_a_program_works_after_running_out_of_memory(monkeypatch):
    double = lanewise.compile(DOUBLE)
    monkeypatch.setenv("MOCK_MEMORY", "0")
    with pytest.raises(lanewise.Error, match="out of device memory"):
        double(X)
    monkeypatch.delenv("MOCK_MEMORY")
    assert double(X)[1] == 2
