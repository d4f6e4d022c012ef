"""Softmax and layer norm in Triton, a row at a time. Run it to compare them with PyTorch's."""

import torch
import torch_lanewise  # noqa: F401
import triton
import triton.language as tl

BY_ROWS = [triton.Config({"ROWS": rows}) for rows in (1, 4, 8, 32)]


@triton.autotune(BY_ROWS, ["height", "width"])
@triton.jit
def softmax_kernel(
    x: tl.tensor, out: tl.tensor, height: int, width: int, WIDTH: tl.constexpr, ROWS: tl.constexpr
) -> None:
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, WIDTH)
    at, is_inside = rows * width + columns, (rows < height) & (columns < width)
    scores = tl.load(x + at, is_inside, -float("inf"))
    weights = tl.exp(scores - tl.max(scores, 1, keep_dims=True))
    tl.store(out + at, weights / tl.sum(weights, 1, keep_dims=True), is_inside)


@triton.autotune(BY_ROWS, ["height", "width"])
@triton.jit
def layer_norm_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    height: int,
    width: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, WIDTH)
    at, is_inside = rows * width + columns, (rows < height) & (columns < width)
    values = tl.load(x + at, is_inside, 0.0)
    centred = tl.where(is_inside, values - tl.sum(values, 1, keep_dims=True) / width, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / width + 1e-5)
    gain, shift = (
        tl.load(weight + columns, columns < width),
        tl.load(bias + columns, columns < width),
    )
    tl.store(out + at, centred * scale * gain + shift, is_inside)


def _by_rows(
    kernel: triton.KernelInterface, x: torch.Tensor, *others: torch.Tensor
) -> torch.Tensor:
    (height, width), out = x.shape, torch.empty_like(x)
    launch = kernel[lambda tile: (triton.cdiv(height, tile["ROWS"]),)]
    launch(x, *others, out, height, width, triton.next_power_of_2(width))
    return out


def softmax(x: torch.Tensor) -> torch.Tensor:
    return _by_rows(softmax_kernel, x)


def layer_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return _by_rows(layer_norm_kernel, x, weight, bias)


if __name__ == "__main__":
    x = torch.randn(300, 1000, device="lanewise")
    torch.testing.assert_close(softmax(x), x.softmax(1))
    torch.testing.assert_close(layer_norm(x, x[0], x[1]), torch.layer_norm(x, [1000], x[0], x[1]))
    for kernel in softmax_kernel, layer_norm_kernel:
        print(f"best for {kernel.base_fn.__name__}: {kernel.best_config.kwargs}")
