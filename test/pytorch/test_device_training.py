"""Layers, optimizers, mixed precision and random numbers on the device."""

import copy
import json

import pytest
import torch
import torch_lanewise  # noqa: F401
from answers import agrees, assert_same, fast
from torch import nn
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

F = nn.functional
D = "lanewise"


def outcome(model, *inputs):
    results = tree_leaves(model(*inputs))
    sum(
        (y * torch.arange(y.numel(), device=y.device).view_as(y).sin()).sum() for y in results
    ).backward()
    tensors = [*results, *(each.grad for each in model.parameters()), *model.buffers()]
    return [each.detach().cpu() for each in tensors]


LAYERS = {
    "lstm": lambda: nn.LSTM(6, 5, 2, bidirectional=True, batch_first=True),
    "lstm with a projection": lambda: nn.LSTM(6, 5, bias=False, proj_size=3),
    "gru": lambda: nn.GRU(6, 5, 2),
    "gru without a bias": lambda: nn.GRU(6, 5, bias=False),
    "rnn": lambda: nn.RNN(6, 5),
    "encoder": lambda: nn.TransformerEncoderLayer(6, 2, 8, 0.0),
    "norms": lambda: nn.Sequential(nn.BatchNorm1d(4), nn.GroupNorm(2, 4), nn.RMSNorm(6)),
    "frozen norm": lambda: nn.Sequential(
        nn.Conv1d(4, 8, 3, 2, 1, groups=4), nn.BatchNorm1d(8)
    ).eval(),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    model, x = LAYERS[name](), torch.randn(3, 4, 6)
    assert_same(outcome(copy.deepcopy(model).to(D), x.to(D)), outcome(model, x), 1e-3)


def test_packed_sequences():
    def packed(model, x):
        rows = nn.utils.rnn.pack_padded_sequence(x, [2, 4, 3], True, enforce_sorted=False)
        return nn.utils.rnn.pad_packed_sequence(model(rows)[0])[0].cpu()

    model, x = nn.GRU(6, 5), torch.randn(3, 4, 6)
    assert_same(packed(copy.deepcopy(model).to(D), x.to(D)), packed(model, x))


@pytest.mark.parametrize("mask", [None, torch.rand(7, 5) > 0.4, torch.randn(2, 1, 1, 5)])
def test_attention_with_masks(mask):
    q, k, v = torch.randn(2, 4, 7, 8), torch.randn(2, 4, 5, 8), torch.randn(2, 4, 5, 8)

    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, None if mask is None else mask.to(q.device))

    for way in ("device", "both"):
        agrees(attend, q, k, v, gradients=True, way=way)


def trained(device, make, wrap=lambda step: step):
    torch.manual_seed(0)
    model, x = (
        nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 1)).to(device),
        torch.randn(6, 5),
    )
    optimizer = make(model.parameters())
    step = wrap(optimizer.step)
    for _ in range(3):
        optimizer.zero_grad()
        model(x.to(device)).square().mean().backward()
        step()
    return [each.detach().cpu() for each in model.parameters()]


@pytest.mark.parametrize("how", [{"foreach": False}, {"foreach": True}, {"fused": True}])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (torch.optim.AdamW, {}),
        (torch.optim.Adam, {"amsgrad": True, "maximize": True}),
        (torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
        (torch.optim.Adagrad, {"lr_decay": 0.1}),
    ],
)
def test_optimizers(kind, settings, how):
    def make(weights):
        return kind(weights, 0.05, weight_decay=0.1, **settings, **how)

    assert_same(trained(D, make), trained("cpu", make))


@pytest.mark.parametrize("how", [{"foreach": False}, {}, {"fused": True}])
def test_a_compiled_optimizer_step(how):
    def make(weights):
        return torch.optim.AdamW(weights, 0.05, **how)

    assert_same(trained(D, make, fast), trained("cpu", make))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_gives_the_types_of_the_cpu(dtype):
    def function(x, w):
        with torch.autocast(x.device.type, dtype):
            y = F.linear(x, w)
            return y, y.softmax(1), F.mse_loss(y, x), torch.cat([y, x]), torch.stack([y, y]), y + x

    for way in ("device", "both"):
        agrees(
            function, torch.randn(4, 4), torch.randn(4, 4), gradients=True, tolerance=3e-2, way=way
        )


@pytest.mark.parametrize("fused", [False, True])
def test_a_scaler_skips_the_step_that_overflows(fused):
    weight = nn.Parameter(torch.ones(3, device=D))
    optimizer = torch.optim.SGD([weight], 0.5, fused=fused)
    scaler, seen = torch.amp.GradScaler(D, 2.0**16, growth_interval=2), []
    for _ in range(4):
        optimizer.zero_grad()
        scaler.scale(weight.half().sum().float()).backward()
        scaler.step(optimizer)
        scaler.update()
        seen.append((weight[0].item(), scaler.get_scale()))
    assert seen == [(1, 2**15), (0.5, 2**15), (0, 2**16), (0, 2**15)]


def test_seeds_and_saved_state():
    def draw():
        return torch.cat([torch.rand(3, device=D), torch.randn(3, device=D)]).tolist()

    host = torch.get_rng_state()
    first, state = draw(), torch.lanewise.get_rng_state()
    second = draw()
    assert first != second and torch.equal(host, torch.get_rng_state())
    torch.lanewise.set_rng_state(state)
    assert draw() == second
    torch.manual_seed(0)
    assert draw() == first
    own = [torch.randn(4, device=D, generator=torch.Generator(D).manual_seed(n)) for n in (1, 1, 2)]
    assert torch.equal(own[0], own[1]) and not torch.equal(own[0], own[2]) and draw() == second
    assert isinstance(torch.default_generator, torch.Generator)


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (lambda x: x.uniform_(2, 4), 3, 3**-0.5),
        (lambda x: x.normal_(1, 2), 1, 2),
        (lambda x: torch.normal(x + 1, x + 2), 1, 2),
        (lambda x: x.exponential_(2), 0.5, 0.5),
        (lambda x: x.bernoulli_(0.2), 0.2, 0.4),
        (lambda x: torch.bernoulli(x + 0.2), 0.2, 0.4),
        (lambda x: torch.randint_like(x, 3, 5), 3.5, 0.5),
        (lambda x: torch.randint(2, x.shape, device=D), 0.5, 0.5),
        (lambda x: torch.randperm(len(x), device=D) / len(x), 0.5, 12**-0.5),
        (lambda x: F.dropout(x + 1, 0.5), 1, 1),
        (lambda x: fast(F.dropout)(x + 1, 0.5), 1, 1),
        (lambda x: torch.multinomial(x.new_tensor([8, 2]), len(x), True), 0.2, 0.4),
        (lambda x: torch.multinomial(x.new_tensor([8, 2]).repeat(len(x), 1), 1), 0.2, 0.4),
        (lambda x: nn.init.trunc_normal_(x, 0, 1, -9, 9), 0, 1),
        (lambda x: x.geometric_(0.5), 2, 2**0.5),
    ],
)
def test_distributions(draw, mean, deviation):
    x = draw(torch.zeros(40000, device=D)).float().cpu()
    assert_same([x.mean().item(), x.std().item()], [float(mean), float(deviation)], 0.03)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("wrap", [lambda f: f, fast])
def test_checkpointing_repeats_its_masks(reentrant, wrap):
    x = torch.ones(500, device=D, requires_grad=True)
    y = checkpoint(wrap(lambda x: F.dropout(x * x, 0.5)), x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, 2 * y) and 200 < y.count_nonzero() < 300


def test_a_compiled_checkpoint_repeats_its_masks():
    x = torch.ones(500, device=D, requires_grad=True)
    y = fast(lambda x: checkpoint(lambda x: F.dropout(x * x, 0.5), x, use_reentrant=False))(x)
    y.sum().backward()
    assert torch.equal(x.grad, 2 * y) and 200 < y.count_nonzero() < 300


def test_compiled_code_updates_a_cache_where_it_lies():
    def write(cache, place, row):
        cache.index_copy_(0, place, row * 2)
        place += 1
        return cache.sum(0)

    cache, place, step = torch.zeros(4096, 256, device=D), torch.tensor([1], device=D), fast(write)
    row = torch.ones(1, 256, device=D)
    step(cache, place, row)
    torch.lanewise.reset_peak_memory_stats()
    assert step(cache, place, row)[0] == 4 and cache[:4, 0].tolist() == [0, 2, 2, 0]
    assert (
        torch.lanewise.max_memory_allocated() - torch.lanewise.memory_allocated() < cache.nbytes / 4
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_code_takes_views(dynamic):
    def change(whole, part, other):
        before = whole.sum()
        part.mul_(other.t())
        return before, part + 1

    x, y = torch.randn(6, 8), torch.randn(9, 9)
    agrees(change, torch.randn(3), x[1:5, ::2], y[2:6, 1:5], way="both", dynamic=dynamic)
    agrees(change, x, x[:4, :4], x[2:, 4:], way="both", dynamic=False)
    agrees(change, x[0], y[1:4], y[5:8].t(), way="both", dynamic=False)


@pytest.mark.parametrize("wrap", [lambda model: model, fast])
def test_the_profiler_has_each_kernel_with_its_op_and_layer(wrap, tmp_path):
    model = nn.Sequential(nn.Sequential(nn.Linear(64, 64)), nn.Softmax(1)).to(D)
    model, x = wrap(model), torch.randn(32, 64, device=D)
    model(x).square().sum().backward()
    with torch.profiler.profile(acc_events=True) as profiler:
        model(x).square().sum().backward()
    kernels = [
        e for e in profiler.events() if e.device_type == torch.autograd.DeviceType.PrivateUse1
    ]
    assert all(each.device_time_total > 0 for each in kernels)
    for wanted in ("mm in 0.0 (Linear)", "aten::mm in 0.0 (Linear)", "in 1 (Softmax)"):
        assert any(wanted in each.name for each in kernels), [each.name for each in kernels]
    table = profiler.key_averages().table(sort_by="self_device_time_total")
    assert "Self LANEWISE time total" in table and "0.0 (Linear)" in table
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    trace = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sorted(e["name"] for e in trace if e.get("cat") == "kernel") == sorted(
        e.name for e in kernels
    )


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"is_causal": True}, {"attn_mask": torch.arange(48)[None] % 5 > 0}]
)
def test_attention_with_dropout(options, compiles):
    """Values that are the identity show which weights stayed, so the CPU can drop the same."""
    share, q, k = 0.25, torch.randn(2, 4, 37, 48), torch.randn(2, 2, 48, 48)
    v, seed = torch.eye(48).repeat(2, 2, 1, 1), torch.randn(2, 4, 37, 48)
    moved = {name: x.to(D) if torch.is_tensor(x) else x for name, x in options.items()}

    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=share, enable_gqa=True, **moved)

    def gradients(function, device):
        inputs = [x.to(device).requires_grad_() for x in (q, k, v)]
        seen = function(*inputs)
        return [
            x.detach().cpu() for x in (seen, *torch.autograd.grad(seen, inputs, seed.to(device)))
        ]

    function = fast(attend, fullgraph=True) if compiles else attend
    got = gradients(function, D)
    stays = got[0] != 0

    def on_cpu(q, k, values):
        weights = F.scaled_dot_product_attention(q, k, v.detach(), enable_gqa=True, **options)
        return weights * stays / (1 - share) @ values.repeat_interleave(2, 1)

    assert_same(got, gradients(on_cpu, "cpu"))
    seen = F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options) != 0
    assert abs(stays[seen].float().mean() - (1 - share)) < 0.03
    assert (gradients(function, D)[0] != got[0]).any()


@pytest.mark.parametrize("dropout", [0.0, 0.1])
@pytest.mark.parametrize(
    "loss",
    [torch.sum, torch.norm, lambda x: x.sum(2).norm(), lambda x: x.sum(3).norm()],
    ids=["sum", "norm", "pooled", "rows"],
)
def test_attention_stores_nothing_quadratic(loss, dropout):
    q, k, v = (torch.randn(1, 4, 2048, 8, device=D, requires_grad=True) for _ in "qkv")
    torch.lanewise.synchronize()
    torch.lanewise.reset_peak_memory_stats()
    before = torch.lanewise.memory_allocated()
    loss(F.scaled_dot_product_attention(q, k, v, dropout_p=dropout)).backward()
    assert q.grad.isfinite().all()
    assert torch.lanewise.max_memory_allocated() - before < 2048 * 2048
