"""Memory, threads, interrupts and faults. test/execution/test_pytorch.py loads the mock layer."""

import gc
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import lanewise
import pytest
import torch
import torch_lanewise  # noqa: F401
from answers import assert_same
from torch import nn

D = "lanewise"
needs_mock = pytest.mark.skipif(
    "mock" not in os.environ.get("VK_INSTANCE_LAYERS", "").lower(), reason="needs the mock layer"
)


def test_memory_is_counted_and_given_back():
    gc.collect()
    torch.lanewise.empty_cache()
    torch.lanewise.reset_peak_memory_stats()
    before, reserved = torch.lanewise.memory_allocated(), torch.lanewise.memory_reserved()
    x = torch.empty(20 << 20, device=D)
    view = x[5:]
    del x
    assert torch.lanewise.memory_allocated() == before + (80 << 20)
    del view
    assert torch.lanewise.memory_allocated() == before
    assert torch.lanewise.max_memory_allocated() == before + (80 << 20)
    assert torch.lanewise.memory_reserved() >= 80 << 20
    torch.lanewise.empty_cache()
    assert torch.lanewise.memory_reserved() <= reserved


def test_memory_stays_flat_while_lengths_change():
    model = nn.Sequential(nn.Embedding(50, 16), nn.LayerNorm(16), nn.Linear(16, 50)).to(D)
    optimizer, lengths, seen = torch.optim.AdamW(model.parameters()), random.Random(0), []
    for _ in range(3):
        for _ in range(150):
            ids = torch.randint(50, (lengths.randint(2, 40),)).to(D)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(ids), ids).backward()
            optimizer.step()
        del ids
        gc.collect()
        torch.lanewise.synchronize()
        seen.append((torch.lanewise.memory_allocated(), torch.lanewise.memory_reserved()))
    assert seen[1] == seen[2]


def test_events_time_the_device():
    start, end = torch.lanewise.Event(enable_timing=True), torch.lanewise.Event(enable_timing=True)
    x = torch.ones(200, 200, device=D)
    start.record()
    x @ x
    end.record()
    end.synchronize()
    assert start.query() and start.elapsed_time(end) > 0 > end.elapsed_time(start)


def test_what_the_module_tells():
    properties = torch.lanewise.get_device_properties(D)
    assert torch.lanewise.is_available() and torch.lanewise.current_device() == 0
    assert properties.name == torch.lanewise.get_device_name() and properties.total_memory > 0
    with pytest.raises(lanewise.Error, match="there is no device lanewise:9; lanewise:0 is"):
        torch.ones(1, device="lanewise:9")


def train(seed, device):
    numbers = torch.Generator().manual_seed(seed)
    weight = torch.randn(8, 8, generator=numbers).to(device).requires_grad_()
    for step in range(40):
        x = torch.randn(2 + step % 7, 8, generator=numbers).to(device)
        (x @ weight).tanh().square().mean().backward()
        # Not under `no_grad`, whose `__exit__` is Python: an interrupt there leaves gradients off.
        weight.detach().sub_(0.1 * weight.grad)
        weight.grad = None
    return weight.detach().cpu()


def test_four_threads():
    with ThreadPoolExecutor(4) as threads:
        got = list(threads.map(train, range(4), [D] * 4))
    assert_same(got, [train(seed, "cpu") for seed in range(4)], 1e-3)


def test_interrupts():
    # A shell starts a job in the background with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for delay in [0.002 * n for n in range(1, 30)]:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(delay, signal.raise_signal, [signal.SIGINT]).start()
            while True:
                train(9, D)
    assert_same(train(1, D), train(1, "cpu"), 1e-3)


def test_a_hook_that_raises():
    y = torch.ones(3, device=D, requires_grad=True) * 2
    y.register_hook(lambda gradient: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        y.sum().backward()


@pytest.mark.skipif(torch.lanewise.device_count() < 2, reason="needs two devices")
def test_a_second_device():
    assert_same(train(1, "lanewise:1"), train(1, "cpu"), 1e-3)
    x = torch.arange(3.0).to(D)
    with torch.lanewise.device(1):
        ys = [
            x.to(D),
            torch.ones(3, device=D),
            nn.Linear(2, 2).to(D).weight,
            torch.arange(3, device=D),
        ]
    assert {y.device.index for y in ys} == {1} and x.to(D).device.index == 0
    assert torch.compile(lambda x: x * 2 + 1, backend="lanewise")(ys[0]).to(x).tolist() == [1, 3, 5]
    with pytest.raises(RuntimeError, match="same device"):
        x + ys[0]


def test_a_tensor_that_no_device_holds():
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 20, 1 << 20, device=D)
    with pytest.raises(torch.OutOfMemoryError):
        torch.ones(1 << 20, device=D)[:, None] + torch.ones(1 << 20, device=D)
    assert torch.ones(3, device=D).sum() == 3


@needs_mock
def test_a_failed_allocation(monkeypatch):
    x = torch.ones(4 << 20, device=D)
    torch.lanewise.empty_cache()
    monkeypatch.setenv("MOCK_MEMORY", "0")
    with pytest.raises(torch.OutOfMemoryError):
        _ = [x + 1 for _ in range(50)]
    monkeypatch.delenv("MOCK_MEMORY")
    assert (x + 1).sum() == 8 << 20


@needs_mock
@pytest.mark.parametrize("fault", ["MOCK_LOST", "MOCK_DROP"])
def test_a_lost_device(fault, monkeypatch):
    double = torch.compile(lambda x: x * 2, backend="lanewise")
    x = torch.ones(3, device=D)
    assert double(x + 1).sum() == 12
    monkeypatch.setenv(fault, "1")
    with pytest.raises(lanewise.Error, match="the device was lost"):
        (x + 1).cpu()
    monkeypatch.delenv(fault)
    assert double(torch.ones(3, device=D) + 1).sum() == 12
    for use in (torch.Tensor.cpu, torch.Tensor.sum, torch.Tensor.clone):
        with pytest.raises(lanewise.Error, match="lost"):
            use(x)
