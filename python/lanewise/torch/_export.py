"""A whole module as one program, through `torch.export`.

Its parameters become weights, and the buffers that it changes become state.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from .. import _program
from .._native import Error
from . import _cache
from ._compiler import Settings
from ._graphs import SYMBOLS, Part, extract, is_size, layer_of, value_of
from ._lowering import lower
from ._partition import refusals_among
from ._wrapping import Global, Method, as_weight, wrap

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
        owner.forward = call
    try:
        with torch.no_grad():
            return torch.export.export(owner, arguments, named, dynamic_shapes=dynamic_shapes)
    finally:
        vars(owner).pop("forward", None)
        if replaced:
            owner.forward = replaced


def _ops_behind(outputs: Sequence[Node]) -> list[Node]:
    needed, waiting = set(outputs), list(outputs)
    while waiting:
        fresh = set(waiting.pop().all_input_nodes) - needed
        needed |= fresh
        waiting += fresh
    return sorted(node for node in needed if node.op == "call_function" and not is_size(node))


class _Exporter:
    """Gathers the methods of one program, and the globals that they share."""

    def __init__(self) -> None:
        self.methods: list[Method] = []
        self.globals: dict[str, Global] = {}
        self._places: dict[Any, Global] = {}

    def add(self, name: str, exported: ExportedProgram) -> None:
        from ._decompositions import decompositions

        with warnings.catch_warnings():
            # PyTorch warns of its own use of something deprecated.
            warnings.simplefilter("ignore", FutureWarning)
            exported = exported.run_decompositions(decompositions())
        graph, signature = exported.graph, exported.graph_signature
        held = {**exported.state_dict, **exported.constants}
        arguments, loads = [], {}
        for node, spec in zip(
            graph.find_nodes(op="placeholder"), signature.input_specs, strict=True
        ):
            if spec.kind != InputKind.USER_INPUT:
                loads[node] = self._global_for(spec.target, held[spec.target])
            elif isinstance(value_of(node), (Tensor, *SYMBOLS)):
                arguments.append(node)
        results, stores = [], []
        for node, spec in zip(graph.output_node().args[0], signature.output_specs, strict=True):
            if spec.kind == OutputKind.USER_INPUT_MUTATION:
                raise Error(
                    f"{name} changes its argument '{spec.target}'; "
                    "return the new value, or keep it in a buffer"
                )
            if spec.kind != OutputKind.USER_OUTPUT:
                stores.append((node, self._global_for(spec.target, held[spec.target])))
                stores[-1][1].is_mutable = True
            elif isinstance(node, Node):
                results.append(node)
        outputs = [*results, *(node for node, _ in stores)]
        part = extract(_ops_behind(outputs), outputs, set())
        self.methods.append(Method(name, part, arguments, loads, [each for _, each in stores]))

    def _global_for(self, name: str, tensor: Tensor) -> Global:
        """Tied weights are one global, and the constants of two methods may have one name."""
        place = tensor.const_data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
        if place not in self._places:
            while name in self.globals:
                name += "_"
            self._places[place] = self.globals[name] = Global(name, tensor)
        return self._places[place]

    def lower(self, settings: Settings) -> str:
        texts = []
        for method in self.methods:
            try:
                texts.append(lower(method.part.module, method.graph_name))
            except Error as error:
                raise _with_culprits(error, method.part, settings) from None
        return wrap(self.methods, texts)

    def weights(self) -> dict[str, Any]:
        return {
            name: as_weight(each) for name, each in self.globals.items() if not each.starts_as_zeros
        }


def _with_culprits(error: Error, part: Part, settings: Settings) -> Error:
    ops = [
        node for node in part.module.graph.nodes if node.op == "call_function" and not is_size(node)
    ]
    refused = refusals_among(ops, set(), settings)
    lines = {
        node.target: f"{layer_of(node)}: {node.target}: {why}" for node, why in refused.items()
    }
    remedy = 'torch.compile(module, backend="lanewise") runs such ops in PyTorch'
    return Error("\n".join([*(lines.values() or [str(error)]), remedy]))


def _exporter_for(
    module: Any, example_inputs: Inputs, dynamic_shapes: Any, methods: Mapping[str, Inputs] | None
) -> _Exporter:
    exporter = _Exporter()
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
    return exporter.lower(Settings(target="lavapipe")), exporter.weights()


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
    exporter = _exporter_for(module, example_inputs, dynamic_shapes, methods)
    key = _cache.key_for(
        [*settings.lines(), *(line for each in exporter.methods for line in each.lines())]
    )
    if settings.cache and (found := _cache.load(key)):
        compiled = found[0]
    else:
        compiled = settings.compile(
            exporter.lower(settings),
            [method.part for method in exporter.methods],
            entry=[method.name for method in exporter.methods],
            external_weights=True,
        )
        if settings.cache:
            _cache.store(key, compiled)
    compiled.fill_weights(exporter.weights())
    return _program.Program(compiled, settings.device)
