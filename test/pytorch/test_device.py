"""Tensors on the device behave as on the CPU."""

import copy
import io
import pickle
import subprocess
import sys

import lanewise
import pytest
import safetensors.torch
import torch
import torch_lanewise  # noqa: F401
from answers import agrees, assert_same, on_device
from lanewise.torch import FallbackWarning
from torch import nn

F = nn.functional
D = "lanewise"


def used(function):
    before = torch.lanewise.counters()
    function()
    return {name: count - before[name] for name, count in torch.lanewise.counters().items()}


def test_views_share_memory():
    def change(x):
        x.view(-1)[::5] += 1
        x[1].t()[2:] *= x[0, :, 1]
        x.diagonal(0, 1, 2).zero_()
        x.unfold(2, 2, 2)[..., 0].clamp_(min=0)
        x[:, 1:3].masked_fill_(x[:, :2] > 0, 7)
        x.view(torch.int32)[0, 0].bitwise_and_(0x7F800000)
        return x.permute(2, 0, 1)[1:], x.expand(2, -1, -1, -1).sum(1)

    agrees(change, torch.randn(2, 4, 6), way="device")


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.float16, torch.complex64])
def test_a_write_leaves_its_neighbours_alone(dtype):
    def change(x):
        x[:3].fill_(1)
        x[9:14].copy_(x[20:25])
        x[15::2] = x[4]
        return x[5:7].mul_(x[:2])

    agrees(change, (torch.arange(31) % 3).to(dtype), way="device")


def test_operands_that_overlap_the_result():
    def change(x, y):
        x.mul_(x)
        x[0] += x[1]
        x[:, 0] = x[:, 1]
        torch.add(x, y, out=x)
        torch.mm(y, y, out=x[:, :])
        return torch.sort(y, 0, out=(y.new_empty(0), y.new_empty(0, dtype=torch.int64)))

    agrees(change, torch.randn(3, 3), torch.randn(3, 3), way="device")


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x[1:].add_(x[:-1]),
        lambda x: x[1:].copy_(x[:-1]),
        lambda x: x[:1].expand(4, 3).add_(1),
        lambda x: x.long().mul_(0.5),
        lambda x: x[0].add_(x),
        lambda x: x + x[:2],
        lambda x: x @ x,
        lambda x: x.view(5),
        lambda x: x[x[:, 0] > 0, :, :],
        lambda x: x[torch.ones(3, dtype=torch.bool)],
        lambda x: x.index_put_((x[:2, 0].long() * 0,), x[:3]),
        lambda x: x.index_select(0, x[0].long() + 9).cpu(),
        lambda x: (x.long() // (x.long() * 0)).cpu(),
        lambda x: F.layer_norm(x, [3], x[:, 0]),
        lambda x: F.batch_norm(x, x[:, 0], x[:, 1]),
        lambda x: F.conv1d(x[None], x[None], x[0]),
        lambda x: F.conv1d(x[None], x[None, :2]),
        lambda x: F.embedding(x[0].long() - 9, x).cpu(),
        lambda x: F.cross_entropy(x, x[0].long() * 0),
        lambda x: torch.cat([x, x.t()]),
        lambda x: x[:0].max(),
    ],
)
def test_what_eager_refuses(fault):
    x = torch.rand(4, 3)
    with pytest.raises((RuntimeError, IndexError, ValueError)):
        fault(x.clone())
    with pytest.raises((RuntimeError, IndexError, ValueError)):
        fault(x.to(D))
    assert_same((x.to(D) + 1).cpu(), x + 1)


def test_results_have_eagers_strides():
    image = torch.randn(2, 3, 5, 4).contiguous(memory_format=torch.channels_last)
    weight = torch.randn(6, 3, 1, 3)
    for function in [
        lambda x, w: x + 1,
        lambda x, w: x.transpose(0, 3).relu(),
        lambda x, w: x[:, :, ::2].abs(),
        lambda x, w: x.half(),
        lambda x, w: x.clone(),
        lambda x, w: torch.where(x > 0, x, 0),
        lambda x, w: torch.cat([x, x], 1),
        lambda x, w: torch.cat([x] * 5, 2),
        lambda x, w: F.conv2d(x, w),
        lambda x, w: F.max_pool2d(x, 2),
        lambda x, w: F.batch_norm(x, None, None, training=True),
        lambda x, w: F.elu(x),
        lambda x, w: x.sum(1),
    ]:
        got, wanted = function(*on_device([image, weight])), function(image, weight)
        assert got.stride() == wanted.stride()
        assert_same(got.cpu(), wanted)


def test_numbers_on_the_cpu_mix_with_tensors():
    x, half = torch.arange(4.0).to(D), torch.tensor(0.5, dtype=torch.float64)
    assert (half * x + torch.tensor(2)).tolist() == [2, 2.5, 3, 3.5]
    assert (x * torch.tensor(1j)).tolist() == [0, 1j, 2j, 3j]
    assert x[torch.tensor([3, 0])].tolist() == [3, 0]
    with pytest.raises(RuntimeError, match=r"same device.*lanewise:0 and cpu"):
        x + torch.ones(4)


def test_copies_between_devices_and_types():
    x = torch.randn(4, 6, dtype=torch.float64)
    for source in (x, x.t(), x[1:, ::2], x[:1].expand(3, 6), x[0, 0], x[:0]):
        for dtype in (torch.float64, torch.bfloat16, torch.int8, torch.bool, torch.float8_e5m2):
            there = source.to(D, dtype, non_blocking=True)
            assert torch.equal(
                there.to("cpu", non_blocking=True).double(), source.to(dtype).double()
            )
            assert torch.equal(on_device(source).to(dtype).cpu().double(), there.cpu().double())
    room, back = torch.zeros(6, 4, device=D), torch.zeros(2, 4, 12)
    room.t().copy_(x[0])
    room[::2].copy_(x[:3, :4])
    back[..., ::2].copy_(room.t())
    wanted = x[0].expand(4, 6).t().clone()
    wanted[::2] = x[:3, :4]
    assert torch.equal(back[1, :, ::2], wanted.t().float())


def test_lazy_conjugates():
    def function(z):
        z.conj()[0] = z[1] * 2
        return (
            z.conj().clone(),
            z.conj() @ z.mH,
            z.conj().imag.clone(),
            z.conj().imag.cpu(),
            z.mH + 1,
        )

    agrees(function, torch.randn(3, 3, dtype=torch.complex64), way="device")


def test_resizing_keeps_the_elements_and_the_views():
    x = torch.arange(6.0).to(D)
    view = x[2:]
    x.resize_(3, 100)[0, 3] = -1
    assert x[0, :6].tolist() == [0, 1, 2, -1, 4, 5] and view.tolist() == [2, -1, 4, 5]
    assert torch.empty(0, device=D).set_(x.untyped_storage(), 1, (2,), (2,)).tolist() == [1, -1]
    x.untyped_storage().resize_(0)
    assert view.untyped_storage().nbytes() == 0
    with pytest.raises(RuntimeError):
        (x + 1).cpu()


def test_printing():
    x = torch.randn(40, 50).requires_grad_()
    assert repr(x.to(D).detach()).split("]]")[0] == repr(x).split("]]")[0]
    assert f"{x.to(D)[0, 0]:.3f}" == f"{x[0, 0]:.3f}"
    assert "device='lanewise:0'" in repr(x.to(D))


@pytest.mark.parametrize("is_zip", [True, False])
def test_checkpoints_keep_sharing(is_zip):
    whole = torch.arange(12.0).to(D)
    torch.save([whole, whole[2::3]], file := io.BytesIO(), _use_new_zipfile_serialization=is_zip)
    for location, device in [(None, D), ("cpu", "cpu"), (D, D), ({"lanewise:0": "cpu"}, "cpu")]:
        # Newer releases open the old format only on trust.
        first, second = torch.load(io.BytesIO(file.getvalue()), location, weights_only=is_zip)
        first += 1
        assert second.device.type == device and second.tolist() == [3, 6, 9, 12]
    first, second = copy.deepcopy([whole, whole[2::3]])
    first.zero_()
    assert second.tolist() == [0] * 4 and pickle.loads(pickle.dumps(whole)).tolist() == [*range(12)]


def test_safetensors(tmp_path):
    saved = {"a": torch.randn(3, 2).to(D, torch.bfloat16), "b": torch.arange(4, device=D)}
    safetensors.torch.save_file(saved, tmp_path / "weights")
    loaded = safetensors.torch.load_file(tmp_path / "weights")
    assert all(torch.equal(loaded[name].to(D), x) for name, x in saved.items())


def test_a_model_keeps_its_parameters_as_it_moves():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    weight = model[1].weight = model[0].weight
    for device in (D, "cpu"):
        model.to(device)
        assert model[0].weight is model[1].weight is weight and weight.device.type == device


def test_a_data_loader_with_workers_and_pinned_memory():
    total = torch.zeros((), device=D)
    data = torch.utils.data.TensorDataset(torch.arange(20.0))
    for (batch,) in torch.utils.data.DataLoader(data, 4, num_workers=2, pin_memory=True):
        assert batch.is_pinned()
        total += batch.to(D, non_blocking=True).sum()
    assert total.item() == 190 and not torch.ones(2).is_pinned()


def test_sizes_that_depend_on_values():
    def function(x):
        whole, y = (x.abs() * 3).long(), x.clone()
        y[x > 0] = x[x > 0] * 2
        y[whole[:, 0] > 1, 1:] = 5
        return (
            y,
            x.nonzero(),
            x[x > 9],
            x.masked_select(x[0] < 0),
            whole.unique(return_inverse=True, return_counts=True),
            whole.unique_consecutive(return_inverse=True, return_counts=True),
            whole.flatten().bincount(x.flatten()),
            x.repeat_interleave(whole[0], 1),
            torch.isin(whole, whole[0]),
        )

    agrees(function, torch.randn(5, 4), way="device")


def test_an_op_without_a_lowering_runs_on_the_cpu_and_counts():
    x = torch.randn(3, 3)
    with pytest.warns(FallbackWarning, match="linalg") as caught:
        counts = used(lambda: [agrees(torch.linalg.det, x, way="device") for _ in range(2)])
    assert len(caught) == 1 and counts["fallbacks"] == 2


def test_a_new_size_compiles_nothing():
    layers = nn.ModuleList([nn.Conv1d(4, 6, 3, padding=1), nn.LayerNorm(6), nn.Linear(6, 6)]).to(D)

    def step(batch, length):
        x = layers[0](torch.randn(batch, 4, length, device=D)).transpose(1, 2)
        x = (
            layers[2](layers[1](x * (1 / length) + length))
            .view(batch, length, 2, 3)
            .transpose(1, 2)
        )
        x = F.scaled_dot_product_attention(x, x, x, is_causal=True)
        x = F.pad(x, (0, 0, length, 0)) + torch.arange(2 * length, device=D)[:, None]
        (x > 0).nonzero_static(size=length), x.topk(length, 2), x.roll(length, 2)
        torch.cat([x, x[:, :, 2:]], 2).softmax(2).cumsum(2).square().mean().backward()

    step(2, 7), step(2, 7)
    for sizes in [(2, 8), (3, 6), (4, 4), (6, 33), (5, 128)]:
        counts = used(lambda sizes=sizes: step(*sizes))
        assert counts["compilations"] == counts["bytes_downloaded"] == 0, sizes


def test_a_new_float_is_no_stale_one():
    def function(x):
        powers = [x**exponent for exponent in (2.0, 0.75, 0.5, -1.5, 0.0)]
        ranges = [torch.arange(0.0, end, 0.5, device=x.device) for end in (1.0, 2.0, 0.0, 3.0)]
        return (
            powers,
            ranges,
            [x.norm(order) for order in (2.0, 1.5, 1.0)],
            [x * k for k in (0.0, 1.0, 2.5)],
        )

    agrees(function, torch.rand(5), way="device")


def test_many_ops_share_a_submission():
    x = torch.ones(3, device=D).add_(1)
    torch.lanewise.synchronize()
    counts = used(lambda: [x.add_(1) for _ in range(1000)][-1].cpu())
    assert counts["dispatches"] == 1000 and counts["submissions"] <= 35
    assert (counts["bytes_uploaded"], counts["bytes_downloaded"]) == (0, 12)


def test_your_own_program_takes_tensors():
    program = lanewise.compile("""
        func.func @main(%x: tensor<?x2xf32>, %by: f32, %sums: memref<?x2xf32>) -> tensor<?x2xf32> {
          %y = linalg.map ins(%x : tensor<?x2xf32>) outs(%x : tensor<?x2xf32>) (%a: f32, %b: f32) {
            %c = arith.mulf %a, %by : f32
            linalg.yield %c : f32
          }
          bufferization.materialize_in_destination %x in writable %sums
            : (tensor<?x2xf32>, memref<?x2xf32>) -> ()
          return %y : tensor<?x2xf32>
        }""")
    x, room = torch.randn(2, 5).to(D), torch.zeros(5, 4, device=D)

    def call(x):
        return program(x.t() + 1, 3.0, room[:, ::2]).relu()

    for function in (call, torch.compile(call, backend="lanewise")):
        room.zero_()
        assert used(lambda f=function: f(x))["bytes_downloaded"] == 0
        assert_same(function(x).cpu(), (3 * x.cpu().t() + 3).relu())
        assert_same(room[:, ::2].cpu(), x.cpu().t() + 1)
    with pytest.raises(lanewise.Error, match=r"argument 0 needs f32, but is torch\.int64"):
        program(x.t().long(), 3.0, room[:, ::2])


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr


def test_only_the_import_registers_the_device():
    code = "import torch, lanewise.torch; print(torch._C._get_privateuse1_backend_name())"
    assert run_python(code) == (0, "privateuseone\n")


def test_the_import_may_follow_a_backward_pass():
    code = """if True:
        import torch
        torch.ones(2, requires_grad=True).sum().backward()
        import torch_lanewise
        x = torch.ones(2, device="lanewise", requires_grad=True)
        (3 * x).sum().backward()
        print(x.grad.tolist())"""
    assert run_python(code) == (0, "[3.0, 3.0]\n")


def test_the_error_names_who_holds_the_slot():
    code = "import torch; torch.utils.rename_privateuse1_backend('npu'); import torch_lanewise"
    assert '"npu" holds it' in run_python(code)[1]


def test_a_process_ends_quietly_in_the_middle_of_a_step():
    code = """if True:
        import torch, torch_lanewise
        x = torch.ones(300, 300, device="lanewise", requires_grad=True)
        (x @ x).sum().backward()"""
    assert run_python(code) == (0, "")
