"""What a repeated call from Python costs on top of the device's own submit and wait.

Run it where `lanewise` is both a module and a command, as after `pip install .`.
"""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import lanewise
import numpy as np

SOURCE = Path(__file__).parents[1] / "examples" / "embedding" / "product.mlir"
ROUNDS, CALLS = 7, 1000


def submit_and_wait_us() -> float:
    output = subprocess.check_output(["lanewise", "bench", SOURCE, "--json", f"--runs={CALLS}"])
    return 1e3 * float(json.loads(output)["median_ms"])


def call_us(call: Callable[[], object]) -> float:
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def main() -> None:
    product = lanewise.compile(SOURCE)
    a, b = np.ones((2, 3), np.float32), np.ones((3, 2), np.float32)
    on_device = lanewise.to_device(a), lanewise.to_device(b)
    ways: dict[str, Callable[[], float]] = {
        "submit and wait alone": submit_and_wait_us,
        "numpy arrays": lambda: call_us(lambda: product(a, b)),
        "arrays on the device": lambda: call_us(lambda: product(*on_device, on_device=True)),
    }
    rounds = [[measure() for measure in ways.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(product)
    for name, median in zip(ways, medians, strict=True):
        print(f"{name:22} {median:6.1f} us {median - medians[0]:+6.1f} us")


if __name__ == "__main__":
    main()
