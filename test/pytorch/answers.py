"""Compares a function's results and gradients through Lanewise with eager PyTorch's on the CPU."""

import contextlib
import copy
import io

import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map_only

TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.float64: 1e-9}
default_way = "compile"


def fast(function, **options):
    return torch.compile(function, backend="lanewise", **options)


def _outcome(function, inputs, differentiates):
    sources = [x for x in tree_leaves(inputs) if torch.is_tensor(x) and x.is_floating_point()]
    if differentiates:
        for each in sources:
            each.requires_grad_()
    results = function(*inputs)
    if not differentiates:
        return {"result": results, "input": inputs}
    ends = [y for y in tree_leaves(results) if y.requires_grad]
    seeds = [torch.arange(y.numel()).sin().view(y.shape).to(y) for y in ends]
    gradients = torch.autograd.grad(ends, sources, seeds, materialize_grads=True)
    return {"result": results, "gradient": gradients}


def assert_same(got, wanted, tolerance=None):
    flat = torch.utils._pytree.tree_leaves_with_path(wanted)
    for x, (path, y) in zip(tree_leaves(got), flat, strict=True):
        dtype = torch.as_tensor(y).dtype
        is_inexact = (dtype.is_floating_point or dtype.is_complex) and dtype.itemsize > 1
        limit = tolerance or TOLERANCES.get(dtype, 1e-4) if is_inexact else 0
        place = torch.utils._pytree.keystr(path)
        assert_close(
            x, y, atol=limit, rtol=limit, equal_nan=True, msg=lambda m, p=place: f"{p}: {m}"
        )


def on_device(tree):
    """Tensors keep their strides and share storages as they did, by way of a checkpoint."""
    import torch_lanewise  # noqa: F401

    torch.save(tree, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), map_location="lanewise", weights_only=False)


def agrees(function, *inputs, gradients=False, tolerance=None, way=None, **options):
    """Each side gets its own copy of the inputs, which shares storages as they do.

    The `way` is `compile` (on the CPU), `device` (eager) or `both`.
    """
    way = way or default_way
    wanted = _outcome(function, copy.deepcopy(inputs), gradients)
    given = copy.deepcopy(inputs) if way == "compile" else on_device(inputs)
    with contextlib.nullcontext() if way == "compile" else torch.device("lanewise"):
        got = _outcome(function if way == "device" else fast(function, **options), given, gradients)
    assert_same(tree_map_only(torch.Tensor, torch.Tensor.cpu, got), wanted, tolerance)
