"""What calls take and leave. test/execution/test_python.py runs this over the mock layer."""

import ctypes
import gc
import os
import sys

import lanewise
import numpy as np
import pytest
from sources import CHECKED, DOUBLE, STATE, identity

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
            lanewise.synchronize()
        gc.collect()
        return counted("liveAllocations", "descriptorPools"), heap_bytes(), sys.getallocatedblocks()

    device, heap, objects = after(100)
    device_now, heap_now, objects_now = after(2500)
    # How many command buffers are kept depends on how far the host ran ahead.
    assert device_now[0] == device[0] and device_now[1] <= device[1] + 8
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


def test_many_arrays_share_few_allocations():
    (before,) = counted("allocations")
    arrays = [lanewise.to_device(np.full(100 + i, i, np.int32)) for i in range(5000)]
    assert counted("allocations")[0] - before < 10
    del arrays[::2]
    arrays += [lanewise.to_device(np.full(i, -1, np.int32)) for i in range(3000)]
    assert all((array.numpy() == 2 * i + 1).all() for i, array in enumerate(arrays[:2500]))


def test_programs_and_arrays_free_their_memory():
    (before,) = counted("liveAllocations")
    same = lanewise.compile(identity("tensor<?xf32>"))
    results = [same(np.ones(5 << 20, np.float32), on_device=True) for _ in range(5)]
    assert results[-1].numpy()[1] == 1
    del same, results
    # One empty block is kept for arrays, and one for uploads.
    assert counted("liveAllocations")[0] <= before + 2


def test_a_program_works_after_running_out_of_memory(monkeypatch):
    same = lanewise.compile(identity("tensor<?xf32>"))
    monkeypatch.setenv("MOCK_MEMORY", "0")
    with pytest.raises(lanewise.Error, match="out of device memory"):
        same(np.zeros(20 << 20, np.float32))
    monkeypatch.delenv("MOCK_MEMORY")
    assert same(X)[1] == 1


def test_calls_and_uploads_neither_wait_nor_record_for_a_new_scalar(monkeypatch):
    model = lanewise.compile(STATE, entry=["put", "total"])
    row = lanewise.to_device(np.ones(4, np.float32))
    monkeypatch.setenv("MOCK_BUSY", "1")
    for _ in range(2):
        model["put"](row, 0, on_device=True)
    waits, dispatches, submits = counted("waits", "recordedDispatches", "submits")
    for position in range(100):
        model["put"](row, position % 7, on_device=True)
        lanewise.to_device(X)
    assert counted("waits", "recordedDispatches", "submits") == [waits, dispatches, submits + 100]
    assert model["total"]() == 7 * 4 * 2


def test_a_call_with_an_assertion_is_one_submission_and_one_wait():
    lookup = lanewise.compile(CHECKED)
    lookup(X)
    before = np.array(counted("submits", "waits"))
    assert lookup(X + 1)[0] == 2
    assert (counted("submits", "waits") - before <= 1).all()


def test_a_lost_device_is_opened_again(monkeypatch):
    double, model = lanewise.compile(DOUBLE), lanewise.compile(STATE, entry=["total"])
    x = double(X, on_device=True)
    model()
    monkeypatch.setenv("MOCK_LOST", "1")
    with pytest.raises(lanewise.Error, match="the device was lost"):
        double(X)
    monkeypatch.delenv("MOCK_LOST")
    assert double(X)[1] == 2
    with pytest.raises(lanewise.Error, match="a device that was lost"):
        double(x)
    with pytest.raises(lanewise.Error, match="call reset"):
        model()
    model.reset()
    assert model() == 0
