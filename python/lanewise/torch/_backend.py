"""The backend of `torch.compile`. AOTAutograd turns Dynamo's graph into ones of ATen ops."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule
from torch.nn.attention import SDPBackend, sdpa_kernel

from . import _cache
from ._compiler import Settings
from ._graphs import describe_value, layer_of
from ._partition import CompiledPart, PartitionedGraph
from ._tensors import TensorFunction


def _is_pytorchs(node: torch.fx.Node) -> bool:
    """Whether the version of PyTorch alone says what the node does."""
    if node.op != "call_function":
        return node.op in ("placeholder", "call_method", "output")
    home = str(getattr(node.target, "__module__", ""))
    if home.startswith(("torch._ops.", "torch.ops.")):
        return home.endswith(".aten")
    return home.partition(".")[0] in ("torch", "_operator", "math", "builtins")


def _shortcut_key(module: GraphModule, inputs: Sequence[Any], settings: Settings) -> str | None:
    """For a graph whose ATen ops follow from its text, which a later process need not trace."""
    nodes = module.graph.nodes
    examples = [node.meta.get("example_value") for node in nodes if node.op == "placeholder"]
    is_plain = all(type(x) in (torch.Tensor, torch.nn.Parameter) for x in inputs) and not any(
        getattr(example, "_has_symbolic_sizes_strides", True) for example in examples
    )
    if not (settings.cache and is_plain and all(map(_is_pytorchs, nodes))):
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


def _store_shortcut(key: str, graph: PartitionedGraph, input_count: int) -> None:
    """Only if AOTAutograd and PyTorch have nothing to do around the one compiled part."""
    facts = torch._guards.TracingContext.get().fw_metadata
    kinds = {output.output_type.name for output in facts.output_info}
    if (
        len(graph.steps) == 1
        and isinstance(part := graph.steps[0], CompiledPart)
        and kinds == {"non_alias"}
        and not any(each.mutates_data or each.mutates_metadata for each in facts.input_info)
        and facts.grad_enabled_mutation is None
        and (len(graph.placeholders), len(graph.results)) == (input_count, len(facts.output_info))
        and set(part.inputs) <= set(graph.placeholders)
        and set(graph.results) <= set(part.outputs)
    ):
        positions = dict(zip(graph.placeholders, itertools.count()))
        notes = {
            "inputs": [positions[node] for node in part.inputs],
            "outputs": [part.outputs.index(node) for node in graph.results],
            "results": part.function.results,
        }
        _cache.store(key, part.function.program, notes)


def _load_shortcut(key: str, settings: Settings) -> Callable[..., Any] | None:
    if not (found := _cache.load(key)):
        return None
    program, notes = found
    function = TensorFunction(program, notes["results"], settings.device)

    def call(*arguments: torch.Tensor) -> list[torch.Tensor]:
        results = function([arguments[i] for i in notes["inputs"]])
        return [results[i] for i in notes["outputs"]]

    return call


def backend(
    module: GraphModule,
    inputs: Sequence[Any],
    *,
    options: dict[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `backend="lanewise"` names. Inductor's `mode`s make no difference."""
    settings = Settings.of(options or {})
    key = _shortcut_key(module, inputs, settings)
    if key and (shortcut := _load_shortcut(key, settings)):
        return shortcut

    # These take seconds to import, which the shortcut saves too.
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.partitioners import min_cut_rematerialization_partition

    from ._decompositions import attention, decompositions, native_dropout

    # Autograd would pick the CPU's own attention kernels before any decomposition is asked.
    for node in module.graph.nodes:
        if node.target is torch.nn.functional.scaled_dot_product_attention:
            node.target = attention
    module.recompile()

    def for_inference(graph: GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        compiled = PartitionedGraph(graph, settings, trains=False)
        if key:
            _store_shortcut(key, compiled, len(inputs))
        return compiled.boxed()

    compiler = aot_autograd(
        inference_compiler=for_inference,
        fw_compiler=lambda graph, _: PartitionedGraph(graph, settings, trains=True).boxed(),
        partition_fn=min_cut_rematerialization_partition,
        decompositions=decompositions() | {torch.ops.aten.native_dropout.default: native_dropout},
    )
    # For the calls inside PyTorch's own functions.
    with sdpa_kernel(SDPBackend.MATH):
        compiled: Callable[..., Any] = compiler(module, inputs)
    return compiled
