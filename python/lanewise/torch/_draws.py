"""How a backward graph draws the random numbers of its forward graph again, on a device."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from ._devices import Generator, generators, is_on_device
from ._graphs import tensors_in


def _run_and_save(index: int, op: Any, *arguments: Any, **options: Any) -> tuple[Tensor, Any]:
    return generators[index].state(), op(*arguments, **options)


def _run_with(index: int, state: Tensor, op: Any, *arguments: Any, **options: Any) -> Any:
    before, generators[index] = generators[index], Generator.of(state)
    try:
        return op(*arguments, **options)
    finally:
        generators[index] = before


def _draws_on_device(node: Node) -> bool:
    if device := node.kwargs.get("device"):
        return bool(torch.device(device).type != "cpu")
    return any(is_on_device(x) for each in node.all_input_nodes for x in tensors_in(each))


def repeat_draws_on(index: int, graph: Graph) -> None:
    """The ops that PyTorch puts around a checkpoint's random ops know only its own devices."""
    own: dict[str, Any] = {"run_and_save_rng_state": _run_and_save, "run_with_rng_state": _run_with}
    for node in graph.nodes:
        is_wrapper = isinstance(node.target, torch._ops.HigherOrderOperator)
        if is_wrapper and (stand_in := own.get(node.target.name())) and _draws_on_device(node):
            node.target = functools.update_wrapper(functools.partial(stand_in, index), stand_in)
