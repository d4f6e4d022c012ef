"""What the nodes of an FX graph of ATen ops stand for, and a part of one as a graph of its own."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)
# Of a constant that the compiler should see, so that it can fold it.
_MOST_INLINE_ELEMENTS = 64


def value_of(node: Node) -> Any:
    """A fake tensor, a symbolic number, or several."""
    return node.meta.get("val")


def tensors_in(node: Node) -> list[torch.Tensor]:
    values = torch.utils._pytree.tree_leaves(value_of(node))
    return [value for value in values if isinstance(value, torch.Tensor)]


def is_size(node: Node) -> bool:
    """Whether it is arithmetic on sizes, which is repeated wherever it is needed."""
    return (
        node.op == "call_function"
        and isinstance(value_of(node), (*SYMBOLS, int, float))
        and node.target is not operator.getitem
        and (
            node.target in (torch.ops.aten.sym_size.int, torch.ops.aten.sym_numel.default)
            or not any(map(tensors_in, node.all_input_nodes))
        )
    )


def attribute_of(node: Node) -> Any:
    return operator.attrgetter(node.target)(node.graph.owning_module)


def is_inline(node: Node) -> bool:
    """Whether it is a small constant, which goes into the program's text."""
    if node.op != "get_attr":
        return False
    constant = attribute_of(node)
    return isinstance(constant, torch.Tensor) and constant.numel() <= _MOST_INLINE_ELEMENTS


def layer_of(node: Node) -> str:
    """As in `encoder.layer.0.output (BertOutput)`, or empty outside any module."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    if not stack:
        return ""
    path, kind = list(stack.values())[-1]
    # Dynamo spells a path as the Python that reaches it, from a local variable.
    if path.startswith(("L[", "G[")):
        path = path.partition("]")[2].replace("._modules", "")
        path = path.translate(str.maketrans("[", ".", "]'")).lstrip(".")
    name = kind.rpartition(".")[2] if isinstance(kind, str) else kind.__name__
    return f"{path} ({name})" if path else name


def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().resolve_conj().contiguous().view(-1).view(torch.uint8)


def describe_value(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}{list(value.shape)}{value.stride()}"
    if isinstance(value, list | tuple):
        return str([describe_value(each) for each in value])
    return str(value)


@dataclass
class Part:
    """Some nodes of a graph, copied into a function from `inputs` to `outputs`."""

    module: GraphModule
    inputs: list[Node]
    outputs: list[Node]

    def lines(self) -> Iterator[str]:
        """All that the compiled program depends on."""
        for node in self.module.graph.nodes:
            yield f"{node.format_node()} {describe_value(value_of(node))} {layer_of(node)}"
            if node.op == "get_attr":
                with torch._subclasses.fake_tensor.unset_fake_temporarily():
                    yield str(attribute_of(node).tolist())


class _Extractor:
    def __init__(self, nodes: Sequence[Node], on_host: set[Node]) -> None:
        self.graph = Graph()
        self.root = torch.nn.Module()
        self.inputs: list[Node] = []
        self._on_host = on_host
        self._copies: dict[Node, Node] = {}
        # Where each symbolic size can be asked for. torch-mlir then knows that two are equal.
        self._dims: dict[Any, tuple[Node, int]] = {}
        inside = set(nodes)
        for node in nodes:
            for operand in node.all_input_nodes:
                if operand not in inside and isinstance(value_of(operand), torch.Tensor):
                    self.copy_of(operand)

    def add_input(self, node: Node) -> Node:
        with self.graph.inserting_before(self._first_op()):
            copy = self.graph.placeholder(f"input{len(self.inputs)}")
        copy.meta = {"val": value_of(node)}
        self.inputs.append(node)
        return self._note(node, copy)

    def add_op(self, node: Node) -> Node:
        return self._note(node, self.graph.node_copy(node, self.copy_of))

    def copy_of(self, node: Node) -> Node:
        if node in self._copies:
            return self._copies[node]
        value = value_of(node)
        if isinstance(value, torch.SymInt) and value.node.expr in self._dims:
            size = self.graph.call_function(
                torch.ops.aten.sym_size.int, self._dims[value.node.expr]
            )
            size.meta = {"val": value}
            return self._note(node, size)
        if is_inline(node):
            name = f"constant{len(self._copies)}"
            setattr(self.root, name, attribute_of(node))
            constant = self.graph.create_node("get_attr", name)
            constant.meta = {"val": value}
            return self._note(node, constant)
        if is_size(node) and node not in self._on_host:
            return self.add_op(node)
        return self.add_input(node)

    def _first_op(self) -> Node:
        last = self._copies[self.inputs[-1]] if self.inputs else self.graph._root
        return last.next

    def _note(self, node: Node, copy: Node) -> Node:
        self._copies[node] = copy
        if isinstance(tensor := value_of(node), torch.Tensor):
            for dim, size in enumerate(tensor.shape):
                if isinstance(size, torch.SymInt):
                    self._dims.setdefault(size.node.expr, (copy, dim))
        return copy


def extract(nodes: Sequence[Node], outputs: Sequence[Node], on_host: set[Node]) -> Part:
    """Sizes are computed anew inside the part, but for those in `on_host`."""
    extractor = _Extractor(nodes, on_host)
    for node in nodes:
        extractor.add_op(node)
    extractor.graph.output(tuple(map(extractor.copy_of, outputs)))
    return Part(GraphModule(extractor.root, extractor.graph), extractor.inputs, list(outputs))
