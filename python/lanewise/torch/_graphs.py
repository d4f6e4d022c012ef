"""What the nodes of an FX graph of ATen ops stand for."""

import functools
import operator
import re
from pathlib import Path
from typing import Any

import torch
from torch.fx import Node

from .._ir.builder import Location
from ._symbols import SYMBOLIC

aten = torch.ops.aten
# Of a constant that the compiler should see, so that it can fold it.
_MOST_INLINE_ELEMENTS = 64
# What these say, the fake tensors and the ranges of the symbols say too.
REMARKS = (
    aten._assert_tensor_metadata.default,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
)


def value_of(node: Node) -> Any:
    """A fake tensor, a symbolic number, or several."""
    return node.meta.get("val")


def tensors_in(node: Node) -> list[torch.Tensor]:
    values = torch.utils._pytree.tree_leaves(value_of(node))
    return [value for value in values if isinstance(value, torch.Tensor)]


def depends_on_data(node: Node) -> bool:
    """Whether it gives a number or a size that no shape tells."""
    return bool(node.meta.get("unbacked_bindings"))


def is_number(node: Node) -> bool:
    """Whether it is arithmetic on sizes, which its symbols tell all about."""
    is_symbolic = isinstance(value_of(node), (*SYMBOLIC, int, float))
    return node.op == "call_function" and is_symbolic and not depends_on_data(node)


def shares_storage(op: Any) -> bool:
    return op is aten._unsafe_view.default or bool(getattr(op, "is_view", False))


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return shares_storage(node.target) and not depends_on_data(node)


def is_write(node: Node) -> bool:
    """Whether it is how AOTAutograd ends a graph that changes an input."""
    return node.target is aten.copy_.default and node.args[0].op == "placeholder"


def is_launch(node: Node) -> bool:
    """Of a Triton kernel."""
    return getattr(node.target, "__name__", "") == "triton_kernel_wrapper_functional"


def is_random(op: Any) -> bool:
    """Attention has the tag for the sake of a dropout, which its kernel for the CPU lacks."""
    is_tagged = torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())
    return is_tagged and "attention_for_cpu" not in str(op)


def drop_dead_nodes(graph: torch.fx.Graph) -> None:
    for target in REMARKS:
        for node in graph.find_nodes(op="call_function", target=target):
            graph.erase_node(node)
    graph.eliminate_dead_code()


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


@functools.lru_cache(maxsize=1024)
def _source_line(trace: str) -> tuple[str, int]:
    """The innermost frame that is not PyTorch's or ours."""
    frames = re.findall(r'File "([^"]+)", line (\d+)', trace)
    libraries = tuple(f"{Path(file).parent}/" for file in (torch.__file__, __file__))
    own = [frame for frame in frames if not frame[0].startswith(libraries)] or frames
    return (own[-1][0], int(own[-1][1])) if own else ("<graph>", 0)


def location_of(node: Node) -> Location:
    op = node.target.name() if isinstance(node.target, torch._ops.OpOverload) else ""
    file, line = _source_line(node.meta.get("stack_trace") or "")
    return Location(file, line, layer_of(node), op.partition(".")[0])


def describe_value(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}{list(value.shape)}{value.stride()}"
    if isinstance(value, list | tuple):
        return str([describe_value(each) for each in value])
    return str(value)


def fake_mode_of(graph: torch.fx.Graph) -> Any:
    fakes = (tensor for node in graph.nodes for tensor in tensors_in(node))
    return next((each.fake_mode for each in fakes if hasattr(each, "fake_mode")), None)
