"""Runs the steps of a partitioned graph, and frees each value at its last use."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from ._graphs import attribute_of, is_number, value_of
from ._partition import Step
from ._parts import Numbers, Part
from ._symbols import definitions_in, expression_of, numbers_in, on_host


class Runner:
    def __init__(self, graph: Graph, steps: Sequence[Step]) -> None:
        # AOTAutograd then passes one list, which may be emptied.
        self._boxed_call = True
        self._placeholders: list[Node] = graph.find_nodes(op="placeholder")
        self._steps, self._results = steps, graph.output_node().args[0]
        self._constants = {node: attribute_of(node) for node in graph.find_nodes(op="get_attr")}
        self._numbers: dict[Node, Callable[[Numbers], Any]] = {
            node: on_host(expression_of(value_of(node))) for node in graph.nodes if is_number(node)
        }
        known: set[str] = set()
        sources = [*self._placeholders, *(step for step in steps if isinstance(step, Node))]
        self._definitions = {node: definitions_in(value_of(node), known) for node in sources}

        last_use = dict.fromkeys(self._placeholders, 0)
        for number, step in enumerate(steps):
            used = (
                [*step.inputs, *step.outputs]
                if isinstance(step, Part)
                else [*step.all_input_nodes, step]
            )
            last_use |= dict.fromkeys(used, number)
        kept = set(graph.output_node().all_input_nodes)
        self._freed: list[list[Node]] = [[] for _ in steps]
        for node, number in last_use.items() if steps else ():
            if node not in kept and node not in self._numbers:
                self._freed[number].append(node)

    def __call__(self, arguments: list[Any]) -> list[Any]:
        values = self._constants | dict(zip(self._placeholders, arguments, strict=True))
        arguments.clear()
        numbers: Numbers = {}

        def learn_from(node: Node) -> None:
            if places := self._definitions[node]:
                given = list(numbers_in(values[node]))
                numbers.update((name, given[place]) for name, place in places.items())

        def value(node: Node) -> Any:
            return self._numbers[node](numbers) if node in self._numbers else values[node]

        for node in self._placeholders:
            learn_from(node)
        # The graph's casts are all there are.
        with torch._C._DisableAutocast():
            for step, freed in zip(self._steps, self._freed, strict=True):
                if isinstance(step, Part):
                    values.update(
                        zip(
                            step.outputs,
                            step([values[x] for x in step.inputs], numbers),
                            strict=True,
                        )
                    )
                else:
                    values[step] = step.target(
                        *map_arg(step.args, value), **map_arg(step.kwargs, value)
                    )
                    learn_from(step)
                for node in freed:
                    del values[node]
        return list(map_arg(self._results, value))
