"""Times an op in PyTorch: as it comes (cuBLAS for products), or compiled to Triton.

usage: pytorch_rival.py pytorch|triton DEVICE OP RUNS RESULT.npy INPUT.npy...
"""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import torch

OPS: dict[str, Callable[..., torch.Tensor]] = {
    "matmul": torch.matmul,
    "softmax": lambda x: x.softmax(-1),
    "layer_norm": lambda x, scale, shift: torch.layer_norm(x, scale.shape, scale, shift),
}


def main(kind: str, device: str, name: str, runs: str, result: str, *files: str) -> None:
    op, inputs = OPS[name], [torch.from_numpy(np.load(file)).to(device) for file in files]
    if kind == "triton":
        op = torch.compile(
            op, options={"max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
        )
    np.save(result, op(*inputs).float().cpu().numpy())
    times = []
    for _ in range(int(runs)):
        start = time.perf_counter()
        op(*inputs)
        torch.get_device_module(device).synchronize()
        times.append((time.perf_counter() - start) * 1e3)
    print(statistics.median(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
