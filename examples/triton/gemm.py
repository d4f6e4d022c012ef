"""A GEMM in Triton, with the autotuner. Run it to compare it with PyTorch's."""

import torch
import torch_lanewise  # noqa: F401
import triton
import triton.language as tl

TILES = (128, 128, 32), (64, 64, 32), (64, 64, 4), (32, 32, 4)


@triton.autotune([triton.Config({"BM": m, "BN": n, "BK": k}) for m, n, k in TILES], ["m", "n", "k"])
@triton.jit
def gemm_kernel(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: int,
    n: int,
    k: int,
    a_row: int,
    a_column: int,
    b_row: int,
    b_column: int,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    # Programs that run together take a few rows of tiles, and so share operands in the cache.
    tile, tiles_across = tl.program_id(0), tl.cdiv(n, BN)
    down, across = tl.swizzle2d(
        tile // tiles_across, tile % tiles_across, tl.cdiv(m, BM), tiles_across, 8
    )
    rows, columns = down * BM + tl.arange(0, BM), across * BN + tl.arange(0, BN)
    inner = tl.arange(0, BK)
    # Rows that wrap need no mask, since the store drops their results.
    a += (rows % m)[:, None] * a_row + inner * a_column
    b += inner[:, None] * b_row + (columns % n) * b_column
    total = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        left = tl.load(a, inner[None, :] < k - done, 0.0)
        right = tl.load(b, inner[:, None] < k - done, 0.0)
        total = tl.dot(left, right, total)
        a += BK * a_column
        b += BK * b_row
    tl.store(c + rows[:, None] * n + columns, total, (rows[:, None] < m) & (columns < n))


def gemm(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)

    def grid(tile: dict[str, int]) -> tuple[int]:
        return (triton.cdiv(m, tile["BM"]) * triton.cdiv(n, tile["BN"]),)

    gemm_kernel[grid](a, b, c, m, n, k, *a.stride(), *b.stride())
    return c


if __name__ == "__main__":
    a, b = torch.randn(2, 512, 512, device="lanewise")
    torch.testing.assert_close(gemm(a, b), a @ b, atol=1e-3, rtol=1e-3)
    print(f"best: {gemm_kernel.best_config.kwargs}")
    for name, function in {"Triton": gemm, "PyTorch": torch.mm}.items():
        print(f"{name}: {triton.testing.do_bench(lambda f=function: f(a, b)):.3f} ms")
