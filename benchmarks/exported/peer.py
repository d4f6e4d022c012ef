"""usage: -m exported.peer [DEVICE]   Times cases in PyTorch, for pytorch_rival.py.

It says what its device is, and then answers each line of JSON with one. An error ends it, since
CUDA does not recover from one.
"""

import functools
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from exported.cases import CASES
from exported.functions import function_of, tensors, widened

# Spreads the cost of starting a graph.
CALLS_A_GRAPH = 10
WARM_UP_CALLS = 3
# Long enough for a GPU's clock to rise.
SECONDS, MOST_SAMPLES = 0.25, 1000


def best_device() -> str:
    for kind in ("cuda", "xpu"):
        if hasattr(torch, kind) and getattr(torch, kind).is_available():
            return kind
    return "cpu"


def _median(sample: Callable[[], float]) -> float:
    end, samples = time.perf_counter() + SECONDS, [sample()]
    while time.perf_counter() < end and len(samples) < MOST_SAMPLES:
        samples.append(sample())
    return statistics.median(samples)


def wall_ms(call: Callable[[], object], device: torch.device) -> float:
    def sample() -> float:
        start = time.perf_counter()
        call()
        if device.type != "cpu":
            getattr(torch, device.type).synchronize()
        return (time.perf_counter() - start) * 1e3

    return _median(sample)


def graph_ms(call: Callable[[], object]) -> float:
    # Libraries must set up their workspaces before the capture, and off the default stream.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(WARM_UP_CALLS):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(CALLS_A_GRAPH):
            call()
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)

    def sample() -> float:
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / CALLS_A_GRAPH

    sample()
    return _median(sample)


@functools.lru_cache(1)
def _compiled(case: str) -> Any:
    """By Inductor."""
    torch.compiler.reset()
    function = function_of(CASES[case])
    return torch.compile(lambda *inputs: function(*inputs), dynamic=False)


def measure(request: dict[str, Any], device: torch.device) -> float:
    case = CASES[request["case"]]
    inputs = tensors(case, [np.load(file) for file in request["inputs"]])
    # Few CPUs compute in 16 bits, and PyTorch's way around that takes minutes.
    inputs = [widened(x) if device.type == "cpu" else x.to(device) for x in inputs]
    function = _compiled(request["case"]) if request["compiles"] else function_of(case)
    if request["graph"]:
        return graph_ms(lambda: function(*inputs))
    np.save(request["result"], widened(function(*inputs)).cpu().numpy())
    return wall_ms(lambda: function(*inputs), device)


def main() -> None:
    # Libraries may print too.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    device = torch.device(sys.argv[1] if sys.argv[1:] else best_device())
    name = "the CPU, in f32"
    if device.type != "cpu":
        module = getattr(torch, device.type)
        module.set_device(device.index or 0)
        name = module.get_device_name()
    description = f"PyTorch {torch.__version__} on {name}"
    print(json.dumps({"kind": device.type, "description": description}), file=replies)
    for line in sys.stdin:
        ms = measure(json.loads(line), device)
        if device.type != "cpu":
            # The other contenders need the memory.
            module.empty_cache()
        print(json.dumps({"ms": ms}), file=replies)


if __name__ == "__main__":
    main()
