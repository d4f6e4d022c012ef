"""Keeps `torch.compile` out of our functions, without importing PyTorch."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def untraced(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Dynamo would take numpy's arrays in it for tensors, and its numbers for symbols."""
    disabled: list[Callable[Parameters, Result]] = []

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        if not disabled and hasattr(dynamo := sys.modules.get("torch._dynamo"), "disable"):
            disabled.append(dynamo.disable(function))  # type: ignore[union-attr]
        return (disabled[0] if disabled else function)(*arguments, **options)

    # With this mark, Dynamo ends its graph at the call.
    call._torchdynamo_disable = True  # type: ignore[attr-defined]
    return call
