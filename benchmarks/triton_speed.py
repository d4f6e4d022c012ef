"""Compares the kernels of examples/triton with those that Lanewise generates for the same work.

Run it where `lanewise` is both a module and a command, with PyTorch and Triton.
"""

import argparse
import functools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import lanewise.torch
import lanewise.triton
import radv
import report
import torch
import torch_lanewise  # noqa: F401
import triton
import triton.language as tl

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples" / "triton"))
import attention
import gemm
import rows

ROUNDS, CALLS, LAUNCHES = 7, 5, 2000
METERED = {
    "Instructions": "instructions",
    "Matrix multiply-adds": "matrix_multiply_adds",
    "Barriers": "barriers",
    "Sectors": "sectors_fetched",
    "Bank conflicts": "bank_conflicts",
}
Work = Callable[..., torch.Tensor]


def drawn(*shapes: Sequence[int], dtype: torch.dtype = torch.float32) -> list[torch.Tensor]:
    return [torch.randn(shape, dtype=dtype, device="lanewise") for shape in shapes]


def milliseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        call()
        torch.lanewise.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def times() -> None:
    def layer_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return torch.layer_norm(x, weight.shape, weight, bias)

    cases: list[tuple[str, Work, Work, list[torch.Tensor]]] = [
        ("GEMM", gemm.gemm, lambda a, b: a @ b, drawn((512, 512), (512, 512))),
        ("softmax", rows.softmax, lambda x: x.softmax(1), drawn((2048, 1024))),
        ("layer norm", rows.layer_norm, layer_norm, drawn((2048, 768), (768,), (768,))),
    ]
    print(report.table(["Work", "Size", "Triton ms", "Generated ms", "Share of its speed"], []))
    for name, written, plain, inputs in cases:
        generated = torch.compile(plain, backend="lanewise", dynamic=False)
        calls = [functools.partial(each, *inputs) for each in (written, generated)]
        for call in calls:
            wanted = plain(*(each.cpu() for each in inputs))
            torch.testing.assert_close(call().cpu(), wanted, atol=1e-3, rtol=1e-3)
        rounds = [[milliseconds(call) for call in calls] for _ in range(ROUNDS)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        size = "x".join(map(str, inputs[0].shape))
        print(report.line([name, size, *(f"{x:.2f}" for x in (ours, theirs, theirs / ours))]))


def large_programs(keys: int) -> Iterator[tuple[str, str, Sequence[str]]]:
    """The title, source and inputs of each kernel in Triton, and then of the generated one."""

    def square(a: torch.Tensor, b: torch.Tensor) -> None:
        size = len(a)
        launch = gemm.gemm_kernel.fn[(triton.cdiv(size, 128) ** 2,)]
        launch(a, b, torch.empty_like(a), size, size, size, *a.stride(), *b.stride(), 128, 128, 32)

    def attend(*heads: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(*(each[None] for each in heads))

    flash = functools.partial(attention.attention, tile=(128, keys))
    cases: list[tuple[str, Callable[..., object], Work, list[torch.Tensor]]] = [
        ("GEMM", square, torch.mm, drawn(*[(4096, 4096)] * 2, dtype=torch.float16)),
        ("attention", flash, attend, drawn(*[(32, 2048, 64)] * 3, dtype=torch.float16)),
    ]
    for name, launch, work, inputs in cases:
        with lanewise.triton.recording() as launches:
            launch(*inputs)
        yield f"{name} in Triton", launches[0].source, launches[0].inputs
        generated = lanewise.torch.to_mlir(work, tuple(x.cpu() for x in inputs))[0]
        yield f"{name}, generated", generated, []


def main_loops() -> None:
    """Both sides step through as many keys at a time."""
    print(report.table(["Kernel", *METERED], []))
    for title, source, inputs in large_programs(keys=128):
        # A kernel in Triton holds its checks already.
        flags = ["--no-checks", "--target=nvidia-ampere", *(f"--input={x}" for x in inputs)]
        explain = ["lanewise", "explain", "-", "--json", *flags]
        (kernel,) = json.loads(subprocess.check_output(explain, input=source, text=True))["kernels"]
        step = kernel["meter"]["step"]
        print(report.line([title, *(f"{step[name]:,.0f}" for name in METERED.values())]))


def registers() -> None:
    print(report.table(["Kernel", *radv.COLUMNS], []))
    for title, source, _ in large_programs(keys=64):
        with tempfile.TemporaryDirectory() as folder:
            lanewise.compile(source.encode(), "amd-rdna3", checks=False).save(folder)
            print(report.line([title, *radv.statistics_of(Path(folder)).cells()]))


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, count: int, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < count) + tl.load(y + at, at < count), at < count)


def launch_cost() -> None:
    """A warm-up does all that Triton does for a launch, but for calling the back end."""
    tensors = drawn(*[(100,)] * 3)

    def microseconds(warmup: bool) -> float:
        torch.lanewise.synchronize()
        start = time.thread_time()
        for _ in range(LAUNCHES):
            add.run(*tensors, 100, 128, grid=(1,), warmup=warmup)
        return 1e6 * (time.thread_time() - start) / LAUNCHES

    rounds = [[microseconds(warmup) for warmup in (False, True)] for _ in range(ROUNDS)]
    whole, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"A launch takes {whole:.1f} us of processor time, and {theirs:.1f} us are Triton's.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--radv", action="store_true", help="after `benchmarks/run --radv`")
    with_radv = parser.parse_args().radv
    launch_cost()
    times()
    main_loops()
    if with_radv:
        registers()
