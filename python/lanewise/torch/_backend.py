"""The backend of `torch.compile`. AOTAutograd turns Dynamo's graph into ones of ATen ops."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.fx import GraphModule

from . import _shortcut
from ._compiler import Settings
from ._devices import is_on_device
from ._partition import Partition
from ._runner import Runner
from ._tracing import BEFORE_PARTITIONING, resizing_kept_whole


def backend(
    module: GraphModule,
    inputs: Sequence[Any],
    *,
    options: dict[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `backend="lanewise"` names. Inductor's `mode`s make no difference."""
    settings = Settings.of(options or {})
    key = _shortcut.key_for(module, inputs, settings)
    if key and (shortcut := _shortcut.load(key, settings)):
        return shortcut

    # These take seconds to import, which the shortcut saves too.
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.partitioners import min_cut_rematerialization_partition

    def for_training(traced: GraphModule, _: Sequence[Any]) -> Runner:
        return Runner(traced.graph, Partition(traced.graph, settings).steps)

    def for_inference(traced: GraphModule, _: Sequence[Any]) -> Runner:
        steps = Partition(traced.graph, settings).steps
        if key:
            _shortcut.store(key, traced.graph, steps, len(inputs))
        return Runner(traced.graph, steps)

    compiler = aot_autograd(
        inference_compiler=for_inference,
        fw_compiler=for_training,
        partition_fn=min_cut_rematerialization_partition,
        decompositions=BEFORE_PARTITIONING,
        keep_inference_input_mutations=any(
            isinstance(x, Tensor) and is_on_device(x) for x in inputs
        ),
    )
    with resizing_kept_whole():
        compiled: Callable[..., Any] = compiler(module, inputs)
    return compiled
