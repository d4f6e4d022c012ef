"""Strides, views and weights: a compiled call leaves memory as eager PyTorch would."""

import io

import numpy as np
import pytest
import torch
from answers import agrees, fast
from lanewise.torch import FallbackWarning, forget_weights
from torch import nn
from torch.testing import assert_close


def sharing(tensors):
    storages = [x.untyped_storage().data_ptr() for x in tensors]
    return [
        (storages.index(x.untyped_storage().data_ptr()), x.stride(), x.storage_offset())
        for x in tensors
    ]


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_have_eagers_strides_and_sharing(dynamic):
    def function(x, image, weight):
        y = x.T * 2
        views = x[1:], y, y[::2], y.T.unsqueeze(1), y[0].expand(2, -1), y.view(torch.int32)
        return x, *views, y.clone(), y.contiguous(), nn.functional.conv2d(image, weight).relu()

    image = torch.randn(2, 3, 5, 6).to(memory_format=torch.channels_last)
    inputs = torch.randn(9, 4)[2:7], image, torch.randn(4, 3, 2, 2)
    got, wanted = fast(function, dynamic=dynamic)(*inputs), function(*inputs)
    assert_close(got, wanted)
    assert sharing([inputs[0], *got]) == sharing([inputs[0], *wanted])


def test_a_view_of_each_batch_reads_its_own_rows():
    data, flat = torch.arange(60.0).view(10, 3, 2), fast(lambda x: x.view(x.size(0), -1))
    for rows in (slice(2, 6), slice(7, 10), slice(1, 3)):
        assert flat(data[rows]).equal(data[rows].flatten(1))


def test_a_write_through_a_view_after_a_graph_break():
    def function(x):
        whole = x * 2
        row = whole[1]
        torch._dynamo.graph_break()
        row += 100
        return whole

    agrees(function, torch.ones(2, 3))


def test_as_strided_addresses_the_storage():
    def function(x, part):
        y = x + 1
        y.as_strided((2,), (5,), 1).mul_(10)
        return y, y.as_strided((2, 3), (3, 1)) * 2, part.as_strided((3,), (2,), 0) * 2

    agrees(function, torch.arange(12.0).view(4, 3).T, torch.arange(9.0)[5:])


def test_inputs_that_overlap_and_change():
    def function(a, b):
        a.add_(1)
        b[::2] *= 3
        return a + b

    base = torch.arange(8.0)
    agrees(function, base[:6], base[2:])


def test_sizes_floor_as_python_does():
    def function(x):
        n = x.shape[0]
        return nn.functional.pad(x, (0, -n % 8)), x + (3 - n) // 4, x[-(n // 3) :] * n**0.5

    compiled = fast(function, dynamic=True)
    for n in (9, 14, 21):
        assert_close(compiled(torch.ones(n)), function(torch.ones(n)))


def test_a_size_that_comes_from_data():
    def function(x):
        chosen = x[x > 0]
        return chosen.sin(), x * chosen.shape[0] + x.argmax().item()

    with pytest.warns(FallbackWarning, match="its values"):
        agrees(function, torch.randn(20), fullgraph=True)


WRITES = {
    "through data": lambda weight, _: weight.data[123, 45].add_(1),
    "through numpy": lambda _, array: array.__setitem__((123, 45), 9),
    "by a new storage": lambda weight, _: weight.set_(weight.flip(0)),
}


@pytest.mark.parametrize("way", WRITES)
def test_every_change_of_a_weight_shows(way):
    with torch.inference_mode():
        array = np.random.default_rng(0).random((300, 300), np.float32)
        model = nn.Embedding.from_pretrained(torch.from_numpy(array))
        compiled, ids = fast(model), torch.tensor([123])
        before = compiled(ids)
        WRITES[way](model.weight, array)
        assert compiled(ids).equal(model(ids)) and not before.equal(model(ids))
        forget_weights()
        assert compiled(ids).equal(model(ids))


def test_weights_and_results_can_be_resized_and_saved():
    model = nn.BatchNorm1d(3).eval()
    with torch.no_grad():
        result = fast(model)(torch.ones(2, 3))
    for tensor in (result, model.running_var):
        torch.save(tensor.resize_(20).fill_(3), file := io.BytesIO())
        assert torch.load(io.BytesIO(file.getvalue())).sum() == 60


def test_values_between_parts_are_freed_at_their_last_use():
    alive = []

    @torch.library.custom_op("lanewise_tests::note", mutates_args=())
    def note(x: torch.Tensor) -> torch.Tensor:
        alive.append(torch.multiprocessing.reductions.StorageWeakRef(x.untyped_storage()))
        assert sum(not each.expired() for each in alive) == 1
        return x + 1

    note.register_fake(torch.empty_like)

    def function(x):
        for _ in range(4):
            x = note(x * 2)
        return x

    with pytest.warns(FallbackWarning):
        assert fast(function)(torch.zeros(3)).tolist() == [15] * 3
    assert len(alive) == 4
