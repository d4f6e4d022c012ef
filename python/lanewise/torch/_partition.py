"""Cuts a graph into compiled parts, and the ops between them that PyTorch runs.

Views and tensors that are made from numbers belong to neither. Whoever reads one repeats it, so a
part gives only whole storages, and the views that leave the graph are PyTorch's own.
"""

import dataclasses
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from .._native import Error
from ._compiler import Settings
from ._devices import info_of, is_on_device
from ._draws import repeat_draws_on
from ._fallbacks import warn_once
from ._graphs import (
    depends_on_data,
    describe_value,
    drop_dead_nodes,
    is_inline,
    is_launch,
    is_number,
    is_random,
    is_view,
    is_write,
    layer_of,
    tensors_in,
    value_of,
)
from ._layouts import fills_storage
from ._parts import Part, Refused, compile_part
from ._primitives.table import ELEMENTS
from ._symbols import symbols_in

aten = torch.ops.aten
Step: TypeAlias = Node | Part


def _with_items(node: Node) -> list[Node]:
    items = (user for user in node.users if user.target is operator.getitem)
    return [node, *(each for item in items for each in _with_items(item))]


def _readers_of(node: Node) -> list[Node]:
    """Through its views too."""
    views = (user for user in node.users if is_view(user))
    return [*node.users, *(reader for view in views for reader in _readers_of(view))]


def _obstacle(node: Node, device: torch.device) -> str:
    """Why there is no use in trying to lower it, or nothing."""
    is_aten = isinstance(node.target, torch._ops.OpOverload)
    if not (is_aten or is_launch(node)):
        return "it is no ATen op"
    if is_aten and node.target._schema.is_mutable and not is_write(node):
        return "it changes its arguments"
    tensors = [tensor for each in (node, *node.all_input_nodes) for tensor in tensors_in(each)]
    if any(x.device != device for x in tensors_in(node)) or not all(
        x.layout == torch.strided and (x.device == device or (x.is_cpu and not x.ndim))
        for x in tensors
    ):
        return f"its tensors are not dense ones on {device}"
    if other := {tensor.dtype for tensor in tensors} - ELEMENTS.keys():
        return f"no device has {other.pop()}"
    if depends_on_data(node):
        return "the size of its result depends on its values"
    return ""


class Partition:
    def __init__(self, graph: Graph, settings: Settings) -> None:
        drop_dead_nodes(graph)
        for node in filter(is_write, graph.nodes):
            node.replace_all_uses_with(
                node.args[0], lambda user: user.op == "output" or is_view(user)
            )
        tensors = (x for node in graph.nodes for x in tensors_in(node))
        self._device = next((x.device for x in tensors if is_on_device(x)), torch.device("cpu"))
        if self._device.index is not None:
            settings = dataclasses.replace(settings, device=info_of(self._device.index).index)
            repeat_draws_on(self._device.index, graph)
        self._graph, self._settings = graph, settings
        self._ops = [n for n in graph.nodes if n.op == "call_function" and not is_number(n)]
        self._on_host: set[Node] = set()
        self._repeated: set[Node] = set()
        for node in self._ops:
            self._place(node)
        self.steps: list[Step] = []
        while not self._compile_steps():
            pass

    @property
    def _is_for_cpu(self) -> bool:
        """Otherwise what PyTorch runs are the device's eager ops, which warn for themselves."""
        return bool(self._device.type == "cpu")

    def _place(self, node: Node) -> None:
        if node.target is operator.getitem:
            if node.args[0] in self._repeated:
                self._repeated.add(node)
        # On the CPU, random numbers come from PyTorch's generator, so that `manual_seed` holds.
        elif (
            is_random(node.target) and self._is_for_cpu
        ) or node.target is aten._assert_scalar.default:
            self._on_host.update(_with_items(node))
        elif cause := _obstacle(node, self._device):
            self._fall_back(node, cause)
        elif node.target is aten.as_strided.default:
            self._place_strided(node)
        elif is_view(node) or self._needs_no_data(node):
            self._repeated.add(node)

    def _needs_no_data(self, node: Node) -> bool:
        is_from_numbers = all(is_inline(x) or not tensors_in(x) for x in node.all_input_nodes)
        is_tensor = isinstance(value_of(node), torch.Tensor)
        return is_from_numbers and is_tensor and not is_random(node.target)

    def _place_strided(self, node: Node) -> None:
        """It may reach all of a storage, so only who holds that can take it."""
        base = node
        while is_view(base):
            base = base.args[0]
        if base.op == "call_function" and base not in self._on_host:
            if fills_storage(value_of(base)):
                self._repeated.add(node)
                return
            maker = base.args[0] if base.target is operator.getitem else base
            self._fall_back(maker, "`as_strided` reads the gaps in its result")
        self._on_host.add(node)

    def _fall_back(self, node: Node, cause: str) -> None:
        self._on_host.update(_with_items(node))
        is_work = tensors_in(node) and not is_view(node) and node not in self._repeated
        if is_work and self._is_for_cpu:
            warn_once(str(node.target), layer_of(node), cause)
        self._repeated.difference_update(_with_items(node))

    def _rounds(self) -> list[tuple[list[Node], list[Node]]]:
        """In each, PyTorch does its ops and then the device. Each op is as early as it can be."""
        # An even phase is PyTorch's, and an odd one the device's.
        phases: dict[object, int] = {}
        members = defaultdict(list)
        last_effect = 0
        for node in self._ops:
            numbers = [value_of(each) for each in node.all_input_nodes if is_number(each)]
            needs = [*node.all_input_nodes, *symbols_in(numbers)]
            # All that read the old contents come first.
            needs += _readers_of(node.args[0]) if is_write(node) else []
            phase = max((phases.get(each, 0) for each in needs), default=0)
            if node in self._on_host:
                phase += phase % 2
                if node.is_impure() or is_random(node.target):
                    phase = last_effect = max(phase, last_effect)
            elif node not in self._repeated:
                phase |= 1
            phases[node] = phase
            if depends_on_data(node):
                phases = dict.fromkeys(symbols_in(value_of(node)) - self._given, phase) | phases
            if node not in self._repeated:
                members[phase].append(node)
        return [(members[i], members[i + 1]) for i in range(0, max(members, default=0) + 1, 2)]

    @property
    def _given(self) -> set[object]:
        return symbols_in([value_of(node) for node in self._graph.find_nodes(op="placeholder")])

    def _repeated_for(self, readers: Iterable[Node]) -> list[Node]:
        needed: set[Node] = set()
        waiting = list(readers)
        while waiting:
            fresh = self._repeated.intersection(waiting.pop().all_input_nodes) - needed
            needed |= fresh
            waiting += fresh
        return sorted(needed)

    def _run_on_host(self, node: Node, done: set[Node]) -> None:
        repeated = [each for each in self._repeated_for([node]) if each not in done]
        done.update(repeated)
        self.steps += repeated if node.op == "output" else [*repeated, node]

    def _compile_steps(self) -> bool:
        """False if it has found more ops for PyTorch, which changes the parts."""
        self.steps = []
        done: set[Node] = set()
        for on_host, on_device in self._rounds():
            for node in on_host:
                self._run_on_host(node, done)
            if on_device and not self._compile(on_device):
                return False
        self._run_on_host(self._graph.output_node(), done)
        return True

    def _part_of(self, nodes: Sequence[Node]) -> Part:
        inside = set(nodes)

        def is_outside(user: Node) -> bool:
            if user in self._repeated:
                return any(map(is_outside, user.users))
            return user not in inside and not is_number(user)

        outputs = [node for node in nodes if any(map(is_outside, node.users))]
        everything = sorted([*self._repeated_for(nodes), *nodes])
        return compile_part(everything, outputs, self._settings, self._device.index)

    def _compile(self, nodes: list[Node], each_compiles: bool = False) -> bool:
        try:
            self.steps.append(self._part_of(nodes))
            return True
        except Refused as refusal:
            causes = refusal.causes
        except Error as error:
            causes = {} if each_compiles else self._refusals_among(nodes)
            ops = [node for node in nodes if node.target is not operator.getitem]
            if not causes and len(ops) > 1:
                # They fail only together.
                first = {item for op in ops[: len(ops) // 2] for item in _with_items(op)}
                halves = [n for n in nodes if n in first], [n for n in nodes if n not in first]
                return all(self._compile(half, each_compiles=True) for half in halves)
            causes = causes or {ops[0]: str(error).partition("\n")[0]}
        for node, cause in causes.items():
            self._fall_back(node, cause)
        return False

    def _refusals_among(self, nodes: Sequence[Node]) -> dict[Node, str]:
        """Gives the compiler each op alone, but only one of those with the same operands."""
        causes: dict[str, str] = {}
        found = {}
        for node in nodes:
            if node.target is operator.getitem:
                continue
            operands = map_arg((node.args, node.kwargs), lambda x: describe_value(value_of(x)))
            kind = f"{node.target} {operands} {len(_with_items(node))}"
            if kind not in causes:
                try:
                    self._part_of(_with_items(node))
                    causes[kind] = ""
                except Error as error:
                    causes[kind] = str(error).partition("\n")[0]
            if causes[kind]:
                found[node] = causes[kind]
        return found
