"""Runs a graph as compiled parts, with PyTorch doing the ops between them that do not compile."""

import operator
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from .._native import Error
from ._compiler import Settings, build, compile_part
from ._graphs import (
    Part,
    attribute_of,
    describe_value,
    extract,
    is_size,
    layer_of,
    tensors_in,
    value_of,
)
from ._tensors import TensorFunction

aten = torch.ops.aten
_SIZE_OPS = (
    aten.sym_size.int,
    aten.sym_numel.default,
    operator.add,
    operator.sub,
    operator.mul,
    operator.floordiv,
    operator.neg,
)


class FallbackWarning(UserWarning):
    """An op runs in PyTorch, on the CPU, because it cannot be compiled."""


_warned: set[str] = set()


def _warn_once(node: Node, cause: str) -> None:
    name = str(node.target)
    if name not in _warned:
        _warned.add(name)
        where = f" in {layer}" if (layer := layer_of(node)) else ""
        warnings.warn(f"lanewise: {name}{where} runs in PyTorch: {cause}", FallbackWarning, 1)


def _is_random(node: Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _with_items(node: Node) -> list[Node]:
    return [node, *(user for user in node.users if user.target is operator.getitem)]


def _obstacle(node: Node) -> str:
    """Why there is no use in trying to compile it, or nothing."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return "it is no ATen op"
    if node.target._schema.is_mutable or node.target.namespace not in ("aten", "prims"):
        return "torch-mlir does not know it"
    tensors = [tensor for each in (node, *node.all_input_nodes) for tensor in tensors_in(each)]
    if any(tensor.device.type != "cpu" or tensor.layout != torch.strided for tensor in tensors):
        return "its tensors are not dense ones on the CPU"
    if node.meta.get("unbacked_bindings") or not tensors_in(node):
        return "Python needs its value or its size"
    return ""


def refusals_among(
    nodes: Sequence[Node], on_host: set[Node], settings: Settings
) -> dict[Node, str]:
    """Tries each op alone, but only one of those with the same operands."""
    causes: dict[str, str] = {}
    found = {}
    for node in nodes:
        if node.target is operator.getitem:
            continue
        operands = map_arg((node.args, node.kwargs), lambda each: describe_value(value_of(each)))
        kind = f"{node.target} {operands} {len(_with_items(node))}"
        if kind not in causes:
            group = _with_items(node)
            outputs = [each for each in group if isinstance(value_of(each), torch.Tensor)]
            try:
                build(extract(group, outputs, on_host), settings)
                causes[kind] = ""
            except Error as error:
                causes[kind] = str(error).partition("\n")[0]
        if causes[kind]:
            found[node] = causes[kind]
    return found


@dataclass
class CompiledPart:
    inputs: list[Node]
    outputs: list[Node]
    function: TensorFunction


class PartitionedGraph:
    def __init__(self, module: GraphModule, settings: Settings, trains: bool) -> None:
        self._module, self._settings, self._trains = module, settings, trains
        graph = module.graph
        for node in graph.find_nodes(
            op="call_function", target=aten._assert_tensor_metadata.default
        ):
            graph.erase_node(node)
        graph.eliminate_dead_code()
        self.placeholders: list[Node] = graph.find_nodes(op="placeholder")
        self.results = graph.output_node().args[0]
        self._ops = [node for node in graph.nodes if node.op == "call_function"]
        # torch-mlir has arithmetic only for sizes that are integers.
        self._on_host = {
            node
            for node in self._ops
            if is_size(node)
            and not (isinstance(value_of(node), torch.SymInt) and node.target in _SIZE_OPS)
        }
        for node in reversed(self._ops):
            self._place(node)
        self.steps: list[Node | CompiledPart] = []
        while not self._compile_steps():
            pass

    def _place(self, node: Node) -> None:
        if is_size(node) or node.target is operator.getitem:
            return
        # Random numbers come from PyTorch's generator, so that `manual_seed` holds.
        if _is_random(node) or (
            node.target is aten.empty.memory_format and self._on_host >= set(node.users)
        ):
            self._on_host.update(_with_items(node))
        elif cause := _obstacle(node):
            self._fall_back(node, cause)

    def _fall_back(self, node: Node, cause: str) -> None:
        self._on_host.update(_with_items(node))
        if tensors_in(node):
            _warn_once(node, cause)

    def _rounds(self) -> list[tuple[list[Node], list[Node]]]:
        """In each, PyTorch does its ops and then the device. Each op is as early as it can be."""
        # An even phase is PyTorch's, and an odd one the device's.
        phases: dict[Node, int] = {}
        members = defaultdict(list)
        last_effect = 0
        for node in self._ops:
            phase = max((phases.get(operand, 0) for operand in node.all_input_nodes), default=0)
            if node in self._on_host:
                phase += phase % 2
                if node.is_impure() or _is_random(node):
                    phase = last_effect = max(phase, last_effect)
            elif not is_size(node):
                phase |= 1
            phases[node] = phase
            if node in self._on_host or not is_size(node):
                members[phase].append(node)
        return [(members[i], members[i + 1]) for i in range(0, max(members, default=0) + 1, 2)]

    def _compile_steps(self) -> bool:
        """False if it has found more ops for PyTorch, which changes the parts."""
        self.steps = []
        for on_host, on_device in self._rounds():
            self.steps += on_host
            if on_device and not self._compile(on_device):
                return False
        return True

    def _extract(self, nodes: list[Node]) -> Part:
        inside = set(nodes)

        def is_outside(user: Node) -> bool:
            if is_size(user) and user not in self._on_host:
                return any(map(is_outside, user.users))
            return user not in inside

        outputs = [node for node in nodes if any(map(is_outside, node.users))]
        return extract(nodes, outputs, self._on_host)

    def _compile(self, nodes: list[Node], each_compiles: bool = False) -> bool:
        part = self._extract(nodes)
        try:
            function = compile_part(part, self._settings, self._trains)
            self.steps.append(CompiledPart(part.inputs, part.outputs, function))
            return True
        except Error as error:
            cause = str(error).partition("\n")[0]
        refused = {} if each_compiles else refusals_among(nodes, self._on_host, self._settings)
        ops = [node for node in nodes if node.target is not operator.getitem]
        if not refused and len(ops) > 1:
            # They fail only together.
            first = {item for op in ops[: len(ops) // 2] for item in _with_items(op)}
            halves = [n for n in nodes if n in first], [n for n in nodes if n not in first]
            return all(self._compile(half, each_compiles=True) for half in halves)
        for node, why in (refused or {ops[0]: cause}).items():
            self._fall_back(node, why)
        return False

    def boxed(self) -> Callable[[list[Any]], list[Any]]:
        """As AOTAutograd calls it: with a list, which it may empty."""

        def call(arguments: list[Any]) -> list[Any]:
            return self._run(arguments)

        call._boxed_call = True  # type: ignore[attr-defined]
        return call

    def _run(self, arguments: list[Any]) -> list[Any]:
        values = dict(zip(self.placeholders, arguments, strict=True))
        arguments.clear()

        def evaluate(node: Node) -> Any:
            if node not in values:
                values[node] = (
                    attribute_of(node)
                    if node.op == "get_attr"
                    else node.target(
                        *map_arg(node.args, evaluate), **map_arg(node.kwargs, evaluate)
                    )
                )
            return values[node]

        for step in self.steps:
            if isinstance(step, Node):
                # A few ops, like `prims.signbit`, give another type than they declare.
                if isinstance(result := evaluate(step), torch.Tensor):
                    values[step] = result.to(getattr(value_of(step), "dtype", result.dtype))
            else:
                results = step.function([evaluate(node) for node in step.inputs])
                values.update(zip(step.outputs, results, strict=True))
        try:
            return list(map_arg(self.results, evaluate))
        finally:
            # `evaluate` refers to itself, so only the cycle collector would free these.
            values.clear()
