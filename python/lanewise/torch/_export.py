"""A whole module as one program, through `torch.export`.

Its parameters become weights, and the buffers that it changes become state.
"""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from .. import _program
from .._ir import elements
from .._ir.arrays import tensor_type
from .._ir.builder import Module, Unsupported, current
from .._ir.scalars import convert
from .._native import Error
from ._compiler import Settings, needs_f64
from ._globals import Globals
from ._graphs import drop_dead_nodes, fake_mode_of, is_number, layer_of, value_of
from ._guards import assert_guards, restore_guards
from ._held import Held
from ._lowering import Lowerer
from ._parts import Refused, lower_all
from ._primitives.table import lowering_of
from ._symbols import SYMBOLIC, Symbols
from ._tensors import Passing
from ._triton import tracing_launches

Inputs: TypeAlias = Tensor | Sequence[Any] | Mapping[str, Any]
"""One tensor, a tuple of arguments, or a mapping of keyword arguments."""


def _export(module: Any, method: str, inputs: Inputs, dynamic_shapes: Any) -> ExportedProgram:
    if isinstance(module, ExportedProgram):
        return module
    call = getattr(module, method) if isinstance(module, torch.nn.Module) else module
    owner = module if isinstance(module, torch.nn.Module) else torch.nn.Module()
    named = dict(inputs) if isinstance(inputs, Mapping) else {}
    arguments = () if named else (inputs,) if isinstance(inputs, Tensor) else tuple(inputs)
    # `torch.export` knows only `forward`.
    replaced = vars(owner).get("forward")
    if method != "forward" or owner is not module:
        # It reads the signature, which a function like `torch.mm` lacks.
        owner.forward = (lambda *given: call(*given)) if inspect.isbuiltin(call) else call
    try:
        with torch.no_grad(), tracing_launches():
            return torch.export.export(owner, arguments, named, dynamic_shapes=dynamic_shapes)
    finally:
        vars(owner).pop("forward", None)
        if replaced:
            owner.forward = replaced


def _functional(exported: ExportedProgram) -> ExportedProgram:
    """Without mutations, and without the ops that PyTorch itself only has in terms of others."""
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    table = {
        op: decomposition
        for op, decomposition in torch.export.default_decompositions().items()
        if op.has_kernel_for_dispatch_key(composite) and not lowering_of(op)
    }
    with warnings.catch_warnings():
        # PyTorch warns of its own use of something deprecated.
        warnings.simplefilter("ignore", FutureWarning)
        return exported.run_decompositions(table, decompose_custom_triton_ops=True)


def _result(value: Any, symbols: Symbols) -> tuple[str, str]:
    if not isinstance(value, Held):
        kinds = {torch.SymFloat: elements.F64, torch.SymBool: elements.BOOL}
        return convert(symbols.value_of(value), kinds.get(type(value), elements.I64)).typed()
    array = value.array
    if array.element.kind is not elements.Kind.UNSIGNED:
        return array.typed()
    kind = tensor_type(array.shape, f"u{array.element}")
    return current().pure(f"tensor.bitcast {array} : {array.type} to {kind}"), kind


class _Exporter:
    """Writes the methods of one program, which share its globals."""

    def __init__(self, checks: bool) -> None:
        self.module, self.needs_f64 = Module(), False
        self.globals = Globals(self.module)
        self.names: list[str] = []
        self._checks = checks

    def add(self, name: str, original: ExportedProgram) -> None:
        restore_guards(original)
        exported = _functional(original)
        drop_dead_nodes(exported.graph)
        self.names.append(name)
        self.needs_f64 |= needs_f64(exported.graph.nodes)
        remedy = 'torch.compile(module, backend="lanewise") runs such ops in PyTorch'
        try:
            with self.module.function(name, self._checks):
                lowerer = Lowerer(Symbols(), fake_mode_of(exported.graph))
                with self.globals.drawing():
                    results = self._lower(name, exported, lowerer)
                assert_guards(exported, lowerer.symbols)
                current().finish(results)
        except Refused as refusal:
            lines = {
                node.target: ": ".join(filter(None, [layer_of(node), str(node.target), cause]))
                for node, cause in refusal.causes.items()
            }
            raise Error("\n".join([*lines.values(), remedy])) from None
        except Unsupported as error:
            raise Error(f"{name}: {error}\n{remedy}") from None

    def _lower(
        self, name: str, exported: ExportedProgram, lowerer: Lowerer
    ) -> list[tuple[str, str]]:
        graph, signature = exported.graph, exported.graph_signature
        held = {**exported.state_dict, **exported.constants}
        inputs = list(zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True))
        outputs = list(zip(graph.output_node().args[0], signature.output_specs, strict=True))
        lowerer.add_arguments(
            {
                node: Passing(list(range(x.ndim))) if isinstance(x, Tensor) else None
                for node, spec in inputs
                if spec.kind == InputKind.USER_INPUT
                and isinstance(x := value_of(node), (Tensor, *SYMBOLIC))
            }
        )
        for node, spec in inputs:
            if node.users and node not in lowerer.values:
                value = value_of(node)
                if isinstance(value, Tensor):
                    value = Held(value, self.globals.load(spec.target, held[spec.target]))
                lowerer.values[node] = value
        lower_all(lowerer, [n for n in graph.nodes if n.op == "call_function" and not is_number(n)])

        results = []
        for node, spec in outputs:
            if spec.kind == OutputKind.USER_INPUT_MUTATION:
                raise Error(
                    f"{name} changes its argument '{spec.target}'; "
                    "return the new value, or keep it in a buffer"
                )
            if spec.kind != OutputKind.USER_OUTPUT:
                self.globals.store(spec.target, held[spec.target], lowerer.operand(node).array)
            elif isinstance(node, Node):
                results.append(_result(lowerer.operand(node), lowerer.symbols))
        return results

    def source(self) -> str:
        self.globals.declare()
        return str(self.module)


def _exporter_for(
    module: Any,
    example_inputs: Inputs,
    dynamic_shapes: Any,
    methods: Mapping[str, Inputs] | None,
    checks: bool = True,
) -> _Exporter:
    exporter = _Exporter(checks)
    if methods is None:
        exporter.add("main", _export(module, "forward", example_inputs, dynamic_shapes))
    for name, inputs in (methods or {}).items():
        exporter.add(name, _export(module, name, inputs, (dynamic_shapes or {}).get(name)))
    return exporter


def to_mlir(
    module: Any,
    example_inputs: Inputs = (),
    dynamic_shapes: Any = None,
    *,
    methods: Mapping[str, Inputs] | None = None,
) -> tuple[str, dict[str, Any]]:
    """The source and the `weights` that `compile` gives to `lanewise.compile`."""
    exporter = _exporter_for(module, example_inputs, dynamic_shapes, methods)
    return exporter.source(), exporter.globals.weights()


def compile(
    module: Any,
    example_inputs: Inputs = (),
    dynamic_shapes: Any = None,
    *,
    methods: Mapping[str, Inputs] | None = None,
    **options: Any,
) -> _program.Program:
    """A `Program` for a module, a function or an `ExportedProgram`, which can be saved.

    `methods` gives example inputs for each of several methods, which then share weights and
    state. `dynamic_shapes` is `torch.export`'s, by method if there are `methods`.
    """
    settings = Settings.of(options)
    if settings.tune:
        raise Error("only `torch.compile` can `tune`; give the file that it writes to `tuning`")
    exporter = _exporter_for(module, example_inputs, dynamic_shapes, methods, settings.checks)
    compiled = settings.compile(
        exporter.source(), exporter.needs_f64, entry=exporter.names, external_weights=True
    )
    compiled.fill_weights(exporter.globals.weights())
    return _program.Program(compiled, settings.device)
