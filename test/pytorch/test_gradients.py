"""Pooling, resizing, sampling, convolutions and norms, forward and backward."""

import copy

import pytest
import torch
from answers import agrees, assert_same, fast

pytestmark = pytest.mark.usefixtures("each_way")
F = torch.nn.functional


@pytest.mark.parametrize("dynamic", [False, True])
def test_pooling(dynamic):
    def function(x):
        return (
            F.max_pool2d(x, 3, 2, 1),
            F.max_pool2d(x, (2, 3), (3, 2), (1, 0), (2, 1), True, True),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
            F.avg_pool2d(x, (2, 4), 3, 1, ceil_mode=True),
            F.adaptive_avg_pool2d(x, (3, 11)),
        )

    agrees(function, torch.randn(2, 3, 7, 9), gradients=True, dynamic=dynamic)


def test_pooling_in_three_dimensions_and_over_nan():
    def function(x):
        pooled = F.max_pool3d(x, 2, return_indices=True), F.adaptive_max_pool3d(x, (3, 2, 2))
        return pooled, F.avg_pool3d(x, 2, 1, divisor_override=3)

    x = torch.randn(1, 2, 4, 5, 4)
    x[0, 0, 0, :2, 1] = torch.nan
    agrees(function, x, gradients=True)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
def test_resizing(mode):
    def function(x):
        ways = [{"size": (1, 11)}, {"scale_factor": 2}, {"scale_factor": (0.6, 1.7)}]
        if mode.startswith("bi"):
            ways += [{"size": (9, 3), "align_corners": True}, {"size": (2, 9), "antialias": True}]
        return [F.interpolate(x, mode=mode, **way) for way in ways]

    agrees(function, torch.randn(1, 2, 6, 5), gradients=True)


def test_resizing_a_dynamic_size():
    def function(x):
        return F.interpolate(x, scale_factor=1.5), F.interpolate(x, (7, 4), mode="bilinear")

    agrees(function, torch.randn(2, 3, 6, 5), gradients=True, dynamic=True)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sampling(padding):
    def function(x, grid, volume, points):
        return (
            F.grid_sample(x, grid, "bilinear", padding, align_corners=False),
            F.grid_sample(x, grid, "bicubic", padding, align_corners=True),
            F.grid_sample(volume, points, "nearest", padding, align_corners=False),
        )

    inputs = [(2, 2, 4, 5), (2, 3, 3, 2), (1, 2, 3, 4, 2), (1, 2, 2, 3, 3)]
    agrees(function, *map(torch.randn, inputs), gradients=True)


CONVOLUTIONS = {
    "strided": (F.conv2d, (2, 4, 9, 8), (6, 4, 3, 2), {"stride": 2, "padding": 1}),
    "grouped": (F.conv2d, (2, 4, 7, 7), (6, 2, 3, 3), {"groups": 2, "dilation": 2}),
    "depthwise": (F.conv1d, (2, 6, 17), (6, 1, 5), {"groups": 6, "stride": 3, "dilation": 2}),
    "skipping": (F.conv3d, (1, 2, 5, 6, 7), (6, 2, 1, 2, 2), {"stride": (2, 3, 4), "dilation": 2}),
    "transposed": (
        F.conv_transpose2d,
        (2, 4, 4, 5),
        (4, 3, 3, 4),
        {"stride": (2, 3), "padding": (2, 1), "output_padding": 1, "groups": 2},
    ),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions(name, dynamic):
    convolve, x, weights, options = CONVOLUTIONS[name]
    inputs = torch.randn(x), torch.nn.Parameter(torch.randn(weights)), torch.randn(6)
    agrees(lambda *each: convolve(*each, **options), *inputs, gradients=True, dynamic=dynamic)


def test_a_transposed_convolution_multiplies_no_infinity_by_zero():
    x = torch.ones(1, 1, 3, 3)
    x[0, 0, 1, 1] = torch.inf
    agrees(lambda x, w: F.conv_transpose2d(x, w, stride=2), x, torch.ones(1, 1, 3, 3))


def test_norms_losses_and_bags():
    def function(x, weight, bias, labels):
        mean, variance = torch.zeros_like(bias).detach(), torch.ones_like(bias).detach()
        rows = x.flatten(1)
        return (
            F.batch_norm(x, mean, variance, weight, bias, training=True),
            (mean, variance),
            F.batch_norm(x, mean * 2, variance * 2, weight, bias),
            F.layer_norm(x.mT, [4], weight, bias),
            F.group_norm(x, 2, weight, bias),
            F.cross_entropy(x[..., 0], labels, weight.detach().abs(), ignore_index=1),
            F.embedding_bag(labels % 3, rows, labels[:2], mode="mean"),
            F.pad(x, (2, 1), "replicate") * F.pad(x, (1, 2), "reflect"),
        )

    inputs = torch.randn(3, 4, 5), torch.randn(4), torch.randn(4), torch.tensor([0, 1, 3])
    agrees(function, *inputs, gradients=True)


@pytest.mark.parametrize("masked", [False, True])
def test_attention_with_grouped_heads(masked):
    def function(q, k, v, mask):
        options = {"attn_mask": mask} if masked else {"is_causal": True}
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)

    inputs = torch.randn(2, 4, 5, 8), torch.randn(2, 2, 9, 8), torch.randn(2, 2, 9, 8)
    agrees(function, *inputs, torch.ones(5, 9, dtype=torch.bool).tril(-1), gradients=True)


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.RMSprop])
def test_a_compiled_optimizer_whose_rate_starts_at_zero(kind, foreach):
    def trained(model, wrap):
        optimizer = kind(model.parameters(), 0.1 if foreach else torch.tensor(0.1), foreach=foreach)
        rates = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: step / 2)
        step = wrap(lambda: optimizer.step())
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.arange(1.0, 5)).square().sum().backward()
            step()
            rates.step()
        return model.state_dict()

    model = torch.nn.Linear(4, 3)
    assert_same(trained(copy.deepcopy(model), fast), trained(model, lambda function: function))


def test_lists_of_tensors():
    def function(a, b):
        xs, ys = [a, b], [a * 2, b.abs() + 1]
        return (
            torch._foreach_addcdiv(xs, xs, ys, [0.5, 2.0]),
            torch._foreach_lerp(xs, ys, 0.7),
            torch._foreach_maximum(xs, 0.1),
            torch._foreach_norm(xs, 1),
            torch._foreach_pow(2.0, xs),
            torch._foreach_mul(xs, a.sum()),
        )

    agrees(function, torch.randn(3, 2), torch.randn(5))
