"""`torch.compile(backend="lanewise")` against eager PyTorch."""

import copy
import json
import re
import warnings

import lanewise
import pytest
import torch
from answers import fast
from lanewise.torch import FallbackWarning, _backend, _compiler, _tensors
from small_models import MODELS
from torch import nn
from torch.testing import assert_close

F = nn.functional


@pytest.fixture
def sources(spy):
    """The MLIR of each graph that is compiled."""
    calls = spy(_compiler, "compile")
    return lambda: [source.decode() for source, _ in calls]


@pytest.mark.parametrize("make", MODELS)
def test_models(make, spy):
    model, inputs = make()
    calls = spy(_tensors.TensorFunction, "__call__")
    with torch.no_grad():
        assert_close(fast(model.eval())(**inputs)[0], model(**inputs)[0], atol=1e-4, rtol=1e-4)
    assert calls


def test_training_follows_eager_pytorch():
    model = nn.Sequential(
        nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(), nn.Dropout(0.2), nn.Linear(16, 3)
    )
    x, labels = torch.randn(32, 8), torch.randint(3, (32,))

    def losses(net, wrap):
        torch.manual_seed(1)
        optimizer = torch.optim.Adam(net.parameters(), 0.05, fused=True)
        loss_of = wrap(lambda: F.cross_entropy(net(x), labels))
        for _ in range(10):
            optimizer.zero_grad()
            (loss := loss_of()).backward()
            optimizer.step()
            yield loss.item()

    wanted = list(losses(copy.deepcopy(model), lambda function: function))
    assert wanted[-1] < 0.7 * wanted[0]
    assert list(losses(model, fast)) == pytest.approx(wanted, rel=1e-3)


def test_gradients_through_attention_and_dropout():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1, batch_first=True)
    x = torch.randn(3, 5, 16)

    def gradients(net):
        torch.manual_seed(1)
        return torch.autograd.grad(net(x).pow(3).sum(), list(layer.parameters()))

    assert_close(gradients(fast(layer)), gradients(layer), atol=1e-3, rtol=1e-3)


def test_one_program_serves_every_length(sources):
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True).eval()
    compiled = fast(lambda x: (layer(x) / x.shape[1] ** 0.5).flatten(0, 1), dynamic=True)
    for batch, length in [(3, 5), (4, 9), (2, 33)]:
        x = torch.randn(batch, length, 16)
        with torch.no_grad():
            assert_close(compiled(x), (layer(x) / length**0.5).flatten(0, 1), atol=1e-5, rtol=1e-4)
    assert len(sources()) == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_floats_keep_their_products_narrow(dtype, sources):
    model = nn.Sequential(nn.Linear(32, 64), nn.LayerNorm(64), nn.Linear(64, 8)).to(dtype)
    x = torch.randn(5, 32, dtype=dtype)
    with torch.no_grad():
        assert_close(fast(model)(x), model(x), atol=4 * torch.finfo(dtype).eps, rtol=0)
    [source] = sources()
    factors = re.findall(r'"parallel", "parallel", "reduction"\]} ins\(.* : (.*)\) outs', source)
    assert len(factors) == 2 and "f32" not in str(factors) and "f64" not in source


def test_a_device_without_f64():
    def function(x, scale):
        return x.var(1) * scale + x.std() + torch.arange(0.5, 4.5)

    compiled = fast(function, options={"target": "baseline"})
    for scale in (0.5, 0.3, 0.1):
        x = torch.randn(4, 6)
        assert_close(compiled(x, scale), function(x, scale))


def test_attention_with_a_row_that_is_all_masked():
    q, k, v = torch.randn(1, 4, 5, 8), torch.randn(1, 2, 5, 8), torch.randn(1, 2, 5, 8)
    mask = torch.ones(5, 5, dtype=torch.bool).tril(-1)

    def function():
        attend = F.scaled_dot_product_attention
        return attend(q, k, v, mask, enable_gqa=True), attend(k, k, v, is_causal=True, scale=0.3)

    assert_close(fast(function)(), function())


@pytest.mark.parametrize("norm_first", [False, True])
def test_pytorchs_own_attention_modules(norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=norm_first).eval()
    x, padding = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[5], [3]])

    def function():
        return layer(x, src_key_padding_mask=padding), layer.self_attn(x, x, x, padding)

    with torch.no_grad():
        assert_close(fast(function)(), function(), atol=1e-5, rtol=1e-4)


def test_an_op_that_does_not_compile_runs_in_pytorch_with_one_warning(sources):
    def function(x):
        y = torch.linalg.matrix_exp(x.sin())
        return torch.linalg.matrix_exp(y.cos()) + y

    x = torch.randn(3, 3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_close(fast(function)(x), function(x), atol=1e-4, rtol=1e-4)
    [warning] = [each for each in caught if each.category is FallbackWarning]
    assert "aten.linalg_matrix_exp" in str(warning.message)
    assert any("math.cos" in source for source in sources())


def test_views_mutations_and_strides():
    def function(x, total):
        total += x.sum()
        return x.T, (x + 1).T, x.to(torch.uint8) + 200, x.shape[0]

    x, ours, theirs = torch.arange(6.0).reshape(2, 3), torch.ones(()), torch.ones(())
    got = fast(function)(x, ours)
    assert_close((got, ours), (function(x, theirs), theirs), check_stride=True)
    assert got[0].data_ptr() == x.data_ptr()


@pytest.mark.parametrize("trains", [False, True])
def test_compiled_graphs_come_from_the_disk(trains, sources, spy, tmp_path):
    traced = spy(_backend, "Partition")

    def agrees(model):
        torch._dynamo.reset()
        _compiler._instances.clear()
        x = torch.randn(2, 4)
        with torch.set_grad_enabled(trains):
            assert_close(fast(model)(x), model(x))
        return len(sources())

    def net(slope):
        return nn.Sequential(nn.Linear(4, 4), nn.LeakyReLU(slope))

    assert [agrees(net(0.1)), agrees(net(0.1))] == [1, 1]
    assert len(traced) == 1 + trains
    assert agrees(net(0.2)) == 2
    for file in tmp_path.glob("graphs/*/*.spv"):
        file.write_bytes(b"damaged")
    assert [agrees(net(0.1)), agrees(net(0.1))] == [3, 3]


def test_an_error_names_the_layer():
    model = nn.Sequential(nn.Sequential(nn.Embedding(5, 2)))
    with pytest.raises(lanewise.Error, match=r"in 0\.0 \(Embedding\)"):
        fast(model)(torch.tensor([1, 5]))


def test_an_unknown_option():
    with pytest.raises(Exception, match="no option 'colour'"):
        fast(torch.sin, options={"colour": "red"})(torch.ones(2))


def test_views_of_dynamic_shapes():
    def function(x):
        a, b, c = x.shape
        shapes = (a * b, c), (-1,), (1, a, 1, -1, 2), (b, a, c, 1), (a, -1), (2, a * b, c // 2)
        return [
            (x + i).reshape(shape).cos().reshape(a, b, c).reshape(shape)
            for i, shape in enumerate(shapes)
        ]

    compiled = fast(function, dynamic=True)
    for shape in [(3, 5, 4), (7, 3, 6)]:
        x = torch.randn(shape)
        assert_close(compiled(x), function(x))


@pytest.mark.parametrize("device", ["cpu", "lanewise"])
def test_tuning(device, tmp_path, capfd, spy):
    import torch_lanewise  # noqa: F401

    file, a, b = tmp_path / "tuning.json", torch.randn(65, 40), torch.randn(40, 48)
    inputs = a.to(device)[1:], b.to(device)
    tuned = fast(lambda a, b: a @ b, options={"tuning": file, "tune": 0.5})
    assert_close(tuned(*inputs).cpu(), a[1:] @ b)
    key = re.search(r"product 64x48x40 f32 f32 #\w+", capfd.readouterr().err)[0]

    def workgroup_with(schedule):
        entries = [{"problem": key, "schedule": schedule}]
        file.write_text(json.dumps(json.loads(file.read_text()) | {"schedules": entries}))
        torch._dynamo.reset()
        stored = spy(lanewise.torch._cache, "store")
        assert_close(fast(lambda a, b: a @ b, options={"tuning": file})(*inputs).cpu(), a[1:] @ b)
        stored[0][1].save(folder := tmp_path / schedule)
        return json.loads((folder / "manifest.json").read_text())["kernels"][0]["workgroup_size"]

    assert [workgroup_with(f"threads={n}")[0] for n in (16, 32)] == [16, 32]


@pytest.mark.parametrize(
    "options, message", [({"tune": 1}, "'tune' needs 'tuning'"), ({"tuning": "no.json"}, "no.json")]
)
def test_tuning_needs_a_file(options, message):
    with pytest.raises(Exception, match=message):
        fast(torch.sin, options=options)(torch.ones(3))
