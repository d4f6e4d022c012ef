"""Lets a later process skip AOTAutograd, for a graph of static shapes that is one program."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from .._program import _Instance
from . import _cache
from ._compiler import Settings
from ._graphs import describe_value, is_view, layer_of, value_of
from ._layouts import fills_storage
from ._partition import Step
from ._parts import Part
from ._tensors import Result, TensorFunction


def _is_pytorchs(node: Node) -> bool:
    """Whether the version of PyTorch alone says what the node does."""
    if node.op != "call_function":
        return node.op in ("placeholder", "call_method", "output")
    home = str(getattr(node.target, "__module__", ""))
    if home.startswith(("torch._ops.", "torch.ops.")):
        return home.endswith(".aten")
    return home.partition(".")[0] in ("torch", "_operator", "math", "builtins")


def key_for(module: GraphModule, inputs: Sequence[Any], settings: Settings) -> str | None:
    """For one of Dynamo's graphs whose ATen ops follow from its text."""
    nodes = module.graph.nodes
    examples = [node.meta.get("example_value") for node in nodes if node.op == "placeholder"]
    is_plain = all(type(x) in (torch.Tensor, torch.nn.Parameter) for x in inputs) and not any(
        getattr(example, "_has_symbolic_sizes_strides", True) for example in examples
    )
    if settings.tune or not (settings.cache and is_plain and all(map(_is_pytorchs, nodes))):
        return None
    state = (
        torch.is_grad_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_autocast_dtype("cpu"),
        torch.get_default_dtype(),
    )
    types = [
        f"{describe_value(x)} {x.storage_offset()} {x.device} {x.requires_grad}" for x in inputs
    ]
    lines = [*settings.lines(), str(state), module.code, *types, *map(layer_of, nodes)]
    return _cache.key_for(lines)


def _base_of(node: Any) -> Any:
    return _base_of(node.args[0]) if isinstance(node, Node) and is_view(node) else node


def store(key: str, graph: Graph, steps: Sequence[Step], input_count: int) -> None:
    """Only if AOTAutograd and PyTorch do nothing around the part but view its results."""
    facts = torch._guards.TracingContext.get().fw_metadata
    placeholders, results = graph.find_nodes(op="placeholder"), graph.output_node().args[0]
    part = steps[0] if steps else None
    if not (
        isinstance(part, Part)
        and isinstance(part.function, TensorFunction)
        and all(isinstance(step, Node) and is_view(step) for step in steps[1:])
        and {output.output_type.name for output in facts.output_info} == {"non_alias"}
        and not any(each.mutates_data or each.mutates_metadata for each in facts.input_info)
        and facts.grad_enabled_mutation is None
        and (len(placeholders), len(results)) == (input_count, len(facts.output_info))
        and set(part.inputs) <= set(placeholders)
        and set(map(_base_of, results)) <= set(part.outputs)
        and all(fills_storage(value_of(node)) for node in part.outputs)
        and all(value_of(node).dtype == value_of(_base_of(node)).dtype for node in results)
        and not any(value_of(node).is_conj() or value_of(node).is_neg() for node in results)
    ):
        return
    positions = dict(zip(placeholders, itertools.count()))
    views = [
        (fake.shape, fake.stride(), fake.storage_offset()) if is_view(node) else None
        for node, fake in zip(results, map(value_of, results), strict=True)
    ]
    notes = {
        "inputs": [positions[node] for node in part.inputs],
        "orders": part.function.orders,
        "results": part.function.results,
        "strides": [value_of(node).stride() for node in part.outputs],
        "outputs": [
            [part.outputs.index(_base_of(x)), v] for x, v in zip(results, views, strict=True)
        ],
    }
    _cache.store(key, part.function.program, notes)


def load(key: str, settings: Settings) -> Callable[..., Any] | None:
    if not (found := _cache.load(key)):
        return None
    program, notes = found
    results = [Result(*each) for each in notes["results"]]
    function = TensorFunction(_Instance(program, settings.device), notes["orders"], results)

    def call(*arguments: torch.Tensor) -> list[torch.Tensor]:
        bases = function([arguments[i] for i in notes["inputs"]], notes["strides"])
        return [bases[i].as_strided(*view) if view else bases[i] for i, view in notes["outputs"]]

    return call
