"""From an FX graph to `linalg` on tensors, through torch-mlir."""

import re
import subprocess
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .._native import Error
from ._graphs import bytes_of, layer_of, value_of
from ._rewrites import KEPT_OPS, rewrite

_PIPELINE = (
    "builtin.module(func.func(torch-match-quantized-custom-ops),"
    f"torchdynamo-export-to-torch-backend-pipeline{{backend-legal-ops={','.join(KEPT_OPS)}}},"
    "torch-backend-to-linalg-on-tensors-backend-pipeline)"
)


def _source_line(node: Node) -> tuple[str, int]:
    """The innermost frame that is not PyTorch's or ours."""
    frames = re.findall(r'File "([^"]+)", line (\d+)', node.meta.get("stack_trace") or "")
    libraries = tuple(f"{Path(file).parent}/" for file in (torch.__file__, __file__))
    own = [frame for frame in frames if not frame[0].startswith(libraries)] or frames
    return (own[-1][0], int(own[-1][1])) if own else ("<graph>", 0)


def _is_lowered_wrongly(node: Node) -> bool:
    if node.target is torch.ops.aten.convolution_backward.default:
        groups = node.args[9]
        return bool(groups != 1)
    if node.target is torch.ops.aten.scatter_reduce.two:
        # It rounds a mean of integers toward zero, and PyTorch down.
        return node.args[4] == "mean" and not value_of(node).is_floating_point()
    # It ignores the options of an embedding bag, which follow its three tensors.
    options = *node.args[3:], *node.kwargs.values()
    return "embedding_bag" in str(node.target) and any(
        each not in (None, 0, -1) for each in options
    )


def _import(module: GraphModule, name: str) -> str:
    """The graph in torch-mlir's own dialect. Each op's location names its layer."""
    from torch_mlir import ir
    from torch_mlir.dialects import torch as dialect
    from torch_mlir.extras.fx_importer import ContextCache, FxImporter, FxImporterHooks

    class Locations(ContextCache):  # type: ignore[misc]
        def get_node_location(self, node: Node) -> Any:
            place = ir.Location.file(*_source_line(node), 0, context=context)
            layer = layer_of(node)
            return ir.Location.name(layer, place, context=context) if layer else place

    class Literals(FxImporterHooks):  # type: ignore[misc]
        """Spelled out, and not as resources, whose names would clash among methods."""

        def resolve_literal(self, _: Any, value: Any, info: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return None
            kind = ir.RankedTensorType.get(
                list(value.shape), importer._cc.dtype_to_type(value.dtype)
            )
            digits = f'"0x{bytes_of(value).numpy().tobytes().hex()}"' if value.numel() else ""
            return ir.Operation.create(
                "torch.vtensor.literal",
                results=[importer._cc.tensor_to_vtensor_type(value)],
                attributes={"value": ir.Attribute.parse(f"dense<{digits}> : {kind}")},
            ).result

    rewrite(module.graph)
    context = ir.Context()
    context.enable_multithreading(False)
    dialect.register_dialect(context)
    importer = FxImporter(context=context, hooks=Literals())
    importer._cc = Locations(context)
    with torch._subclasses.fake_tensor.unset_fake_temporarily():
        function = importer.import_stateless_graph(module.graph, func_name=name)
    # A size that PyTorch has left symbolic never broadcasts.
    function.attributes["torch.assume_strict_symbolic_shapes"] = ir.UnitAttr.get(context)
    return str(importer.module.operation.get_asm(enable_debug_info=True))


def lower(module: GraphModule, name: str = "main") -> str:
    """A module with the one function `name`. It is text: MLIR 22 cannot read newer bytecode."""
    import torch_mlir._mlir_libs

    if any(map(_is_lowered_wrongly, module.graph.nodes)):
        raise Error("torch-mlir lowers it wrongly")
    try:
        imported = _import(module, name)
    except Exception as error:
        raise Error(f"torch-mlir cannot import it: {error!s:.200}") from error
    # In a process of its own, since it crashes on some programs.
    tool = Path(torch_mlir._mlir_libs.__file__).with_name("torch-mlir-opt")
    flags = [
        "--mlir-print-debuginfo",
        "--mlir-print-local-scope",
        "--mlir-print-op-on-diagnostic=0",
    ]
    done = subprocess.run(
        [tool, f"--pass-pipeline={_PIPELINE}", *flags],
        input=imported,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        found = re.search(r"error: (.{1,200})", done.stderr)
        cause = found[1] if found else "it crashed"
        # That message would name some constant that the op left behind.
        lacks = cause.startswith("failed to legalize")
        raise Error("torch-mlir cannot lower it" + ("" if lacks else f": {cause}"))
    return done.stdout
