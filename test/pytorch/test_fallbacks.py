"""The manual's list of what runs in PyTorch is true, and whole for PyTorch's core ops."""

import fnmatch
import re
from pathlib import Path

import pytest
import torch
from answers import agrees
from lanewise.torch import FallbackWarning
from lanewise.torch._decompositions import decomposition_of
from lanewise.torch._primitives.table import lowering_of

F = torch.nn.functional
PAGE = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text()
SECTION = PAGE.partition("## What runs in PyTorch")[2].partition("\n## ")[0]
LISTED = re.findall(r"`aten\.([\w*]+)`", SECTION)
X = torch.arange(1.0, 10).view(3, 3).sqrt()
EXAMPLES = {
    "linalg_*": lambda x: torch.linalg.inv_ex(x)[0],
    "_linalg_*": lambda x: torch.linalg.det(x),
    "_fft_*": lambda x: torch.fft.rfft(x),
    "special_*": lambda x: torch.special.airy_ai(x),
    "histogram*": lambda x: torch.histogram(x, 3)[0],
    "_histogramdd*": lambda x: torch.histogramdd(x, [2, 2, 2])[0],
    "_ctc_loss*": lambda x: F.ctc_loss(x[:, None], torch.tensor([[1]]), [3], [1]),
    "multi*_margin_loss_backward": lambda x: torch.ops.aten.multi_margin_loss_backward(
        x[0, 0], x, torch.arange(3), 1, 1
    ),
    "poisson": lambda x: torch.poisson(x * 0),
    "_standard_gamma": lambda x: torch._standard_gamma(x) >= 0,
    "unique_dim": lambda x: x.unique(dim=0),
    "hash_tensor": lambda x: torch.hash_tensor(x).view(torch.int64),
    "fractional_max_pool*": lambda x: F.fractional_max_pool2d(
        x[None], 2, 2, _random_samples=torch.zeros(1, 1, 2)
    ),
    "segment_reduce": lambda x: torch.segment_reduce(x, "sum", lengths=torch.tensor([1, 2])),
}


def test_each_listed_op_has_an_example():
    assert sorted(LISTED) == sorted(EXAMPLES)


@pytest.mark.parametrize("pattern", EXAMPLES)
def test_a_listed_op_runs_in_pytorch(pattern):
    with pytest.warns(FallbackWarning) as caught:
        agrees(EXAMPLES[pattern], X, way="device")
    named = [re.search(r"aten\.(\w+)", str(each.message)) for each in caught]
    assert any(name and fnmatch.fnmatch(name[1], pattern) for name in named)


def test_torch_compile_runs_them_in_pytorch_too():
    with pytest.warns(FallbackWarning, match="aten._fft_r2c"):
        agrees(EXAMPLES["_fft_*"], X, fullgraph=True)


@pytest.mark.parametrize("way", ["compile", "device"])
def test_a_gradient_in_pytorch_gets_what_the_op_saved(way):
    def bags(table):
        ids = torch.tensor([[2, 0], [2, 1]])
        return F.embedding_bag(ids, table, mode="mean", scale_grad_by_freq=True)

    with pytest.warns(FallbackWarning):
        agrees(bags, X, gradients=True, way=way)


def test_all_other_core_ops_have_a_way_to_the_device():
    # The lowerer itself deals with storages and with numbers.
    own = re.compile(r"as_strided|sym_|_local_scalar_dense|resize_")
    names = {name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names()}
    missing = []
    for name, _, overload in (each.partition(".") for each in names if "::" not in each):
        op = getattr(getattr(torch.ops.aten, name), overload or "default")
        is_listed = any(fnmatch.fnmatch(name, pattern) for pattern in LISTED) or own.match(name)
        if torch.Tag.core in op.tags and not (is_listed or lowering_of(op) or decomposition_of(op)):
            missing.append(str(op))
    assert not missing
