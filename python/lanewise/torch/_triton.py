"""A launch of a Triton kernel in a graph, as a tile program among the graph's other ops."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any
from unittest import mock

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._pytree import tree_map

from .._ir import shapes
from .._ir.arrays import Array
from .._ir.builder import Unsupported, current
from .._ir.elements import BOOL, I32, INDEX, Element
from .._ir.indices import scalar_of
from .._ir.scalars import convert
from .._native import Error
from ._devices import is_on_device
from ._held import Held, whole_storage
from ._layouts import fills_storage, inverse, memory_order
from ._primitives.table import Spec
from ._primitives.views import read_strided, reinterpret
from ._symbols import SYMBOLIC, Symbols, hint_of

if TYPE_CHECKING:
    from ..triton._grids import Code

# Odd, and not 1, so that Triton specializes on nothing.
_STAND_INS = {torch.SymInt: 3, torch.SymFloat: 0.5, torch.SymBool: True}


@contextlib.contextmanager
def tracing_launches() -> Iterator[None]:
    """`torch.export` sees only the kernels that are wrapped for it."""
    with contextlib.ExitStack() as patches:
        if triton := sys.modules.get("triton"):
            for kind in (triton.JITFunction, triton.runtime.Autotuner):
                patches.enter_context(mock.patch.object(kind, "run", _traced(kind.run)))
        yield


def _traced(run: Callable[..., Any]) -> Callable[..., Any]:
    from torch._higher_order_ops.triton_kernel_wrap import TraceableTritonKernelWrapper

    def traced(kernel: Any, *arguments: Any, **options: Any) -> Any:
        if torch._guards.active_fake_mode() is None:
            return run(kernel, *arguments, **options)
        return TraceableTritonKernelWrapper(kernel, None, None).run(*arguments, **options)

    return traced


def _example(x: Any) -> Any:
    if not isinstance(x, Held):
        return hint_of(x)
    count = hint_of(x.fake.untyped_storage().nbytes()) // x.fake.element_size()
    shape, strides = ([*map(hint_of, each)] for each in (x.fake.shape, x.fake.stride()))
    storage = torch.zeros(count, dtype=x.fake.dtype, device=x.fake.device)
    return storage.as_strided(shape, strides, hint_of(x.fake.storage_offset()))


def _best_config(tuner: Any, launch: Mapping[str, Any]) -> int:
    """On zeros of the example's sizes. Without a device, or if those fail, the first is taken."""
    tensors = [each.fake for each in launch["kwargs"].values() if isinstance(each, Held)]
    if len(tuner.configs) == 1 or not all(map(is_on_device, tensors)):
        return 0
    with contextlib.suppress(Error, TypeError), unset_fake_temporarily():
        examples = {name: tree_map(_example, launch[name]) for name in ("grid", "kwargs")}
        given = {name: x for name, x in launch.items() if name != "tensors_to_clone"}
        torch.ops.higher_order.triton_kernel_wrapper_mutation(**given | examples)
        torch.lanewise.synchronize()
        return int(tuner.configs.index(tuner.best_config))
    return 0


def _code_of(kernel: Any, arguments: dict[str, Any]) -> tuple["Code", list[Any]]:
    """Also the arguments, as that code takes them."""
    import torch_lanewise  # noqa: F401  Triton compiles for the device that is active.
    from triton import MockTensor

    from ..triton._backend.driver import flattened
    from ..triton._grids import Code

    def stand_in(x: Any) -> Any:
        if isinstance(x, Held):
            return MockTensor(x.fake.dtype)
        return _STAND_INS[type(x)] if isinstance(x, SYMBOLIC) else x

    compiled = kernel.warmup(grid=(1,), **tree_map(stand_in, arguments))
    bound = kernel.signature.bind(**{x: arguments[x] for x in kernel.arg_names if x in arguments})
    bound.apply_defaults()
    return Code(compiled.kernel), flattened(
        compiled.src.signature.values(), bound.arguments.values()
    )


def _retyped(storage: Array, element: Element) -> Array:
    """Only between a type and its bytes."""
    if storage.element.name == element.name or BOOL in (storage.element, element):
        return storage.to(element)
    count = storage.shape[0] * storage.element.bits // element.bits
    return reinterpret(Spec((count,), element), storage, None)


def lower_launch(launch: Mapping[str, Any], fakes: Mapping[str, Tensor], symbols: Symbols) -> Any:
    """For `triton_kernel_wrapper_functional`, which changes copies and gives them by name."""
    from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table

    from ..triton._grids import Grid
    from ..triton._vectors import Memory

    if launch["tma_descriptor_metadata"]:
        raise Unsupported("it takes a descriptor from the host; make that in the kernel")
    kernel, choice = kernel_side_table.get_kernel(launch["kernel_idx"]), 0
    arguments = {
        **launch["kwargs"],
        **kernel_side_table.get_constant_args(launch["constant_args_idx"]),
    }
    if hasattr(kernel, "configs"):
        choice = _best_config(kernel, launch)
        kernel, arguments = kernel.fn, arguments | kernel.configs[choice].all_kwargs()
    # A copy is a `Held` of its own, even of a tensor that is passed twice.
    copies = {
        name: Held(arguments[name].fake, arguments[name].array, arguments[name].base)
        for name in fakes
    }
    code, values = _code_of(kernel, arguments | copies)
    function, grid = current(), Grid(code, [None])

    def number(x: Any, element: Element) -> Any:
        value = symbols.value_of(x)
        return grid.number(convert(value, element), 0)

    def owner(x: Held) -> int:
        return id(x if any(x is each for each in copies.values()) else x.base or x)

    pairs = list(zip(code.parameters, values, strict=True))
    storages, tiles = {}, []
    for parameter, x in pairs:
        if not parameter.type.is_pointer:
            tiles.append(number(x, parameter.type.element))
            continue
        if owner(x) not in storages:
            sharing = [each for each, y in pairs if isinstance(y, Held) and owner(y) == owner(x)]
            array = _retyped(whole_storage(x), code.element_of(sharing))
            kind = array.type.replace("tensor", "memref")
            [name] = function.values(1, f"bufferization.to_buffer {array} : {array.type} to {kind}")
            size = grid.number(scalar_of(array.shape[0]), 0)
            storages[owner(x)] = (
                grid.storage(Memory(name, kind, array.element), size, sharing),
                array,
            )
        offset = number(x.fake.storage_offset(), INDEX)
        tiles.append(grid.pointer(parameter, storages[owner(x)][0], offset))
    grid.write([number(each, I32) for each in launch["grid"][choice]], tiles)

    results = {}
    for name, x in copies.items():
        storage, before = storages[owner(x)]
        memory = storage.memory
        text = f"bufferization.to_tensor {memory.name} : {memory.type} to {before.type}"
        after = Array(before.shape, before.element, function.values(1, text)[0])
        results[name] = _viewed(_retyped(after, x.array.element), x, fakes[name], symbols)
    return results


def _viewed(storage: Array, like: Held, fake: Tensor, symbols: Symbols) -> Held:
    """The kernel wrote where the argument lies, whatever layout PyTorch gives its copy."""
    shape, strides = ([*map(symbols.value_of, x)] for x in (like.fake.shape, like.fake.stride()))
    first = symbols.value_of(like.fake.storage_offset())
    if fills_storage(like.fake):
        order = memory_order(like.fake)
        stored = shapes.reshape(storage, [shape[dim] for dim in order])
        return Held(fake, shapes.permute(stored, inverse(order)))
    return Held(fake, read_strided(storage, shape, strides, first))
