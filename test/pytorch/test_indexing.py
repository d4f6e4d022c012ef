"""Scans, sorts and scatters, and the rarer types. A fallback is an error."""

import pytest
import torch
from answers import agrees
from torch import nn
from torch.testing import assert_close


@pytest.mark.parametrize("dynamic", [False, True])
def test_scans_sorts_and_top_k(dynamic):
    def function(x, tied):
        return (
            x.cumsum(1),
            (x > 0).cumsum(0),
            x.cumprod(0),
            x.topk(5),
            x.topk(2, 0, largest=False),
            tied.sort(stable=True),
            tied.argsort(dim=0, descending=True, stable=True),
        )

    tied = torch.randint(4, (3, 70)).float()
    tied[1, 9] = torch.nan
    agrees(function, torch.randn(3, 70), tied, dynamic=dynamic)


def test_scatters_with_repeated_and_negative_indices():
    def function(x, rows, index, updates):
        return (
            x.scatter_add(-2, index, updates),
            x.scatter_reduce(0, index, updates, "amax"),
            x.index_add(0, rows, updates),
            x.index_put((rows - 3,), updates, accumulate=True),
            x.index_copy(0, rows[:2], updates[:2]),
        )

    rows = torch.tensor([4, 0, 4, 4, 2, 0])
    agrees(function, torch.randn(5, 4), rows, torch.randint(5, (6, 4)), torch.randn(6, 4))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bool])
def test_bytes_and_bools_have_no_sign(dtype):
    def function(x, index):
        return (
            x.sort(stable=True),
            x.scatter_reduce(0, index, x, "amax"),
            x.index_put((index[:, 0],), x, accumulate=True),
        )

    agrees(function, (torch.randint(4, (6, 9)) * 80).to(dtype), torch.randint(3, (6, 9)))


def test_arithmetic_on_bytes():
    def function(x, y):
        mixed = x / 255, x * y, x < y, x.sum(0), x.sqrt(), torch.cat([x[0], y])
        return *mixed, x.abs(), x.max(), x // 7, x + 200, ~x

    agrees(function, torch.randint(256, (6, 9), dtype=torch.uint8), torch.rand(9) * 255)


def test_a_mean_of_integers_rounds_down():
    index = torch.zeros(2, dtype=torch.int64)
    agrees(lambda x: x.scatter_reduce(0, index, x, "mean"), torch.tensor([-3, -1]))


def test_the_gradient_of_an_embedding():
    table, ids = nn.Embedding(9, 4, padding_idx=1), torch.randint(9, (3, 20))
    fast = torch.compile(table, backend="lanewise")
    assert_close(*(torch.autograd.grad(f(ids).sin().sum(), table.weight) for f in (fast, table)))


def test_top_p_sampling():
    def kept(logits):
        ordered, order = logits.sort(descending=True)
        is_late = ordered.softmax(-1).cumsum(-1) > 0.9
        return logits.masked_fill(is_late.scatter(1, order, is_late), -torch.inf)

    agrees(kept, torch.randn(2, 5000))


def test_complex_rotary_embeddings():
    def rotated(x, turns, angles):
        z = torch.view_as_complex(x.unflatten(-1, (-1, 2))) * turns * torch.polar(angles, angles)
        return z, torch.view_as_real(z).flatten(-2)

    agrees(rotated, torch.randn(5, 8), torch.randn(5, 4, dtype=torch.complex64), torch.rand(4))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_weights_of_8_bits(dtype):
    def function(x, weight):
        return x @ weight.float(), x.to(dtype).float()

    agrees(function, torch.randn(3, 16), torch.randn(16, 5).to(dtype))
