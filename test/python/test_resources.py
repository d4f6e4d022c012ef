"""What calls take and leave. test/execution/test_python.py runs this over the mock layer."""

import ctypes
import gc
import sys

import lanewise
import numpy as np
import pytest
from counts import counted
from sources import CHECKED, DOUBLE, STATE, identity

X = np.arange(8, dtype=np.float32)


class HeapUse(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (("before", ctypes.c_size_t * 7), ("used", ctypes.c_size_t * 3))


def heap_bytes():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = HeapUse
    return mallinfo().used[0]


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

    devices, heaps, objects = zip(after(100), *[after(500) for _ in range(5)], strict=True)
    # How many command buffers are kept depends on how far the host ran ahead.
    assert devices[-1][0] == devices[0][0] and devices[-1][1] <= devices[0][1] + 8
    # So the heap may grow once or twice. A leak grows it in each stretch, by 16 bytes a round.
    assert np.median(np.diff(heaps)) < 4000
    assert objects[-1] - objects[0] < 100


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
    assert counted("allocations")[0] - before < 30
    del arrays[::2]
    arrays += [lanewise.to_device(np.full(i, -1, np.int32)) for i in range(3000)]
    assert all((array.numpy() == 2 * i + 1).all() for i, array in enumerate(arrays[:2500]))


def test_programs_and_arrays_free_their_memory():
    same = lanewise.compile(identity("tensor<?xf32>"))
    results = [same(np.ones(5 << 20, np.float32), on_device=True) for _ in range(5)]
    assert results[-1].numpy()[1] == 1
    device = results[0]._device
    del same, results
    device.synchronize()
    # Some empty blocks are kept, so that a loop does not allocate them anew.
    assert device.memory_use().reserved <= 64 << 20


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


def test_a_wait_that_succeeds_on_a_lost_device_gives_no_stale_results(monkeypatch):
    double = lanewise.compile(DOUBLE)
    double(X)
    monkeypatch.setenv("MOCK_DROP", "1")
    with pytest.raises(lanewise.Error, match="the device was lost"):
        double(X + 1)
    monkeypatch.delenv("MOCK_DROP")
    assert double(X + 1)[0] == 2


def test_submissions_are_cut_by_their_traffic():
    add = lanewise.compile("""func.func @main(%x: memref<16777216xf32>, %y: memref<16777216xf32>) {
      affine.for %i = 0 to 70 {
        linalg.add ins(%x, %y : memref<16777216xf32>, memref<16777216xf32>)
                   outs(%y : memref<16777216xf32>)
      }
      return
    }""")
    x, y = (lanewise.to_device(np.ones(1 << 24, np.float32)) for _ in range(2))
    lanewise.synchronize()
    (before,) = counted("submits")
    add(x, y)
    assert counted("submits")[0] - before == 2
    assert y.numpy()[-1] == 71


def test_programs_share_their_temporaries():
    def negation(count):
        kind = f"tensor<{count}xf32>"
        return lanewise.compile(f"""func.func @main(%x: {kind}) -> {kind} {{
          %y = arith.negf %x : {kind}
          return %y : {kind}
        }}""")

    counts = [(20 << 20) - i for i in range(4)]
    programs = [negation(count) for count in counts]
    programs[0](np.ones(counts[0], np.float32))
    before = counted("allocations")
    for program, count in zip(programs, counts, strict=True):
        assert program(np.ones(count, np.float32))[-1] == -1
    assert counted("allocations") == before


def test_synchronize_reports_each_failure_that_no_result_has():
    double = lanewise.compile(CHECKED)
    results = [double(X - 1, on_device=True) for _ in range(3)]
    with pytest.raises(lanewise.Error, match="negative"):
        results[0].numpy()
    for _ in range(2):
        with pytest.raises(lanewise.Error, match="negative"):
            lanewise.synchronize()
    lanewise.synchronize()
