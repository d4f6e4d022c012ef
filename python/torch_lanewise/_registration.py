"""Tells PyTorch of the device, and of the kernel for each op."""

import functools
import importlib.util
import types
from typing import Any

import torch
from lanewise import _native
from lanewise.torch._devices import NAME
from lanewise.torch._graphs import is_random
from lanewise.torch._primitives import creation, views
from lanewise.torch._primitives.table import lowering_of, primitive_names
from torch.library import Library, fallthrough_kernel
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from . import (
    _attention,
    _autocast,
    _copies,
    _fallback,
    _generators,
    _layers,
    _memory,
    _optimizers,
    _printing,
    _profiler,
    _selections,
    _storages,
    module,
)
from ._kernels import Kernel, kernel_for
from ._metas import METAS
from ._schemas import base_name, functional_of, has_kernel, op_named

aten = torch.ops.aten
_KEY = "PrivateUse1"
# PyTorch spells these with `empty` and one op in place, which is as good.
_SPELLED_WELL = {
    creation.zeros,
    creation.ones,
    creation.filled,
    views.unchanged,
    views.copy,
    views.split,
}
# PyTorch's own need an allocator and streams in C++.
_ACCELERATOR_FUNCTIONS = """empty_cache max_memory_allocated max_memory_reserved memory_allocated
    memory_reserved reset_peak_memory_stats synchronize""".split()
# They keep the registrations alive.
_libraries: list[Library] = []


class OutOfMemoryError(_native.Error, torch.OutOfMemoryError):  # type: ignore[misc]  # The checker has no PyTorch.
    pass


def _needs_kernel(op: Any) -> bool:
    if op.is_view or has_kernel(op, "CompositeImplicitAutograd"):
        return False
    if not (lowering := lowering_of(functional_of(op))):
        return False
    is_composite = any(
        has_kernel(op, f"CompositeExplicitAutograd{x}") for x in ("", "NonFunctional")
    )
    if has_kernel(op, "CPU") or not is_composite:
        return True
    return not (op._schema.is_mutable or is_random(op) or lowering in _SPELLED_WELL)


def _kernels() -> dict[Any, Any]:
    names = primitive_names()
    ops = [
        op_named(name)
        for name in torch._C._dispatch_get_all_op_names()
        if base_name(name.removeprefix("aten::").partition(".")[0]) in names
    ]
    kernels = {op: kernel_for(op) for op in ops if _needs_kernel(op)}
    fill = kernels[aten.fill_.Scalar]
    kernels[aten.zero_.default] = lambda x: fill(x, 0)
    for each in (_memory, _copies, _selections, _layers, _optimizers):
        kernels |= each.KERNELS
    # These get their results from the op that gives new tensors.
    for op in (aten.nonzero.out, aten.repeat_interleave.Tensor_out, aten.index.Tensor_out):
        kernels[op] = functools.partial(_fallback.for_any_op, op)
    return kernels


def _hidden_from_dynamo(kernel: Any) -> Any:
    """It would try to compile a kernel that runs at a graph break. This costs no call anything."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    function = type(kernel).__call__ if isinstance(kernel, Kernel) else kernel
    if isinstance(function, types.FunctionType):
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return kernel


def _claim_slot() -> None:
    if (holder := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        owner = getattr(torch, holder, None)
        home = owner.__name__ if isinstance(owner, types.ModuleType) else type(owner).__module__
        package = f" (from {home.partition('.')[0]})" if owner else ""
        raise ImportError(
            f'PyTorch has room for one device from outside, and "{holder}"{package} holds it; '
            "import only one of them in a process"
        )
    _setup_privateuseone_for_python_backend(NAME, module)
    _native.replace_guard()
    # Autograd counts the devices once, and has no thread for one that came later.
    if torch._C._autograd._get_sequence_nr():
        torch._C._set_multithreading_enabled(False)


def _take_triton() -> None:
    """Triton would refuse to choose between this device and a GPU of its own."""
    if importlib.util.find_spec("triton"):
        triton = importlib.import_module("triton")
        triton.runtime.driver.set_active(triton.backends.backends["lanewise"].driver())
        # Otherwise Dynamo takes a launch for plain Python. It asks only its own devices.
        importlib.import_module("torch.utils._triton").has_triton = lambda **_: True  # type: ignore[attr-defined]


def register() -> None:
    _claim_slot()
    _native.use_tensors(torch.Tensor)
    _native.use_memory_error(OutOfMemoryError)
    _libraries.extend([ops := Library("aten", "IMPL"), others := Library("_", "IMPL")])
    others.fallback(_hidden_from_dynamo(_fallback.for_any_op), _KEY)
    others.fallback(fallthrough_kernel, f"Autocast{_KEY}")
    casts = map(op_named, torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCPU"))
    for key, kernels in {
        _KEY: _kernels() | _layers.COMPOSITES,
        f"Autograd{_KEY}": _layers.COMPOSITES,
        f"Autocast{_KEY}": {op: _autocast.casting(op) for op in casts if op.namespace == "aten"},
        "CPU": _storages.HOST_KERNELS,
        "Meta": {op: x for op, x in METAS.items() if not has_kernel(op, "Meta")},
    }.items():
        for op, kernel in kernels.items():
            ops.impl(op, _hidden_from_dynamo(kernel), key)
    for op in _attention.OPS:
        _attention.library.impl(op, _hidden_from_dynamo(kernel_for(op)), _KEY)
    _storages.extend_storages()
    _printing.print_from_host()
    _profiler.extend_profiler()
    for name in _ACCELERATOR_FUNCTIONS:
        setattr(torch.accelerator, name, getattr(module, name))
    torch.Generator = _generators.Generator
    _take_triton()
