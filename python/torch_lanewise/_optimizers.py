"""The steps of optimizers with `fused=True`, one kernel for each parameter, and `GradScaler`'s."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from lanewise._ir.arrays import compute
from lanewise._ir.scalars import Scalar, call, maximum, unequal, where
from lanewise.torch._primitives.elementwise import element_at
from torch import Tensor

from ._forms import Leaf, Target, Work
from ._kernels import Kernel

aten = torch.ops.aten
State = dict[str, Any]
"""The elements of a parameter, its gradient and its moments, by name."""


def _adam(old: State, settings: State, is_decoupled: bool) -> State:
    gradient, weight, rate = old["gradient"], old["weight"], settings["lr"]
    if is_decoupled:
        weight *= 1 - rate * settings["weight_decay"]
    else:
        gradient += weight * settings["weight_decay"]
    mean = old["mean"] + (gradient - old["mean"]) * settings["share1"]
    square = old["square"] + (gradient * gradient - old["square"]) * settings["share2"]
    most = maximum(old["most"], square) if "most" in old else square
    # 1 - beta ** step, which would lose digits in f32.
    first, second = (
        -call("expm1", settings["step"] * call("log1p", -settings[name]))
        for name in ("share1", "share2")
    )
    weight -= rate / first * mean / (call("sqrt", most) / call("sqrt", second) + settings["eps"])
    return {"weight": weight, "mean": mean, "square": square, "most": most}


def _sgd(old: State, settings: State) -> State:
    step = speed = old["gradient"] + old["weight"] * settings["weight_decay"]
    if "speed" in old:
        if not settings["is_first_step"]:
            speed = old["speed"] * settings["momentum"] + step * (1 - settings["dampening"])
        step = step + speed * settings["momentum"] if settings["nesterov"] else speed
    return {"weight": old["weight"] - settings["lr"] * step, "speed": speed}


def _adagrad(old: State, settings: State) -> State:
    gradient = old["gradient"] + old["weight"] * settings["weight_decay"]
    total = old["total"] + gradient * gradient
    rate = settings["lr"] / (1 + (settings["step"] - 1) * settings["lr_decay"])
    step = gradient / (call("sqrt", total) + settings["eps"])
    return {"weight": old["weight"] - rate * step, "total": total}


def _stepper(name: str, rule: Callable[[State, State], State]) -> Kernel:
    def written(names: Sequence[str], settings: State) -> list[str]:
        """The gradient is left unscaled."""
        return [each for each in names if each != "gradient" or settings.get("grad_scale")]

    def lowering(specs: Any, arguments: Any, options: State) -> Any:
        names, arrays = arguments
        wide = arrays[0].element.wide

        def element(which: str, at: Any) -> Scalar:
            given = {x: element_at(y, at, wide, wide) for x, y in zip(names, arrays, strict=True)}
            settings = {
                key: x if isinstance(x, bool) else element_at(x, at, wide, wide)
                for key, x in options.items()
            }
            gradient = given["gradient"]
            if settings.get("grad_scale") is not None:
                gradient /= settings["grad_scale"]
            signed = -gradient if settings["maximize"] else gradient
            new: Scalar = (rule(given | {"gradient": signed}, settings) | {"gradient": gradient})[
                which
            ]
            skips = settings.get("found_inf")
            return new if skips is None else where(unequal(skips, 0), given[which], new)

        return [
            compute(specs[0].shape, functools.partial(element, x)) for x in written(names, options)
        ]

    def plan(names: list[str], tensors: list[Leaf], **settings: Any) -> Work:
        if any(each.value.shape != tensors[0].value.shape for each in tensors):
            raise RuntimeError(f"{name} needs a gradient and a state of each parameter's size")
        intos = [tensors[names.index(each)] for each in written(names, settings)]
        targets = [Target(each.value, each) for each in intos]
        return Work(name, lowering, [names, tensors], settings, targets, is_pointwise=True)

    return Kernel(plan)


def _fused(op: Any, rule: Callable[[State, State], State], *states: str) -> dict[Any, Any]:
    """`states` names the op's lists after the parameters and the gradients."""
    kernel = _stepper(op._qualified_op_name, rule)

    def step(*lists: Sequence[Tensor], **settings: Any) -> None:
        for number in "12":
            if f"beta{number}" in settings:
                settings[f"share{number}"] = 1.0 - settings.pop(f"beta{number}")
        for name in ("grad_scale", "found_inf", "lr"):
            if isinstance(settings.get(name), Tensor):
                settings[name] = settings[name].reshape(())
        for row in itertools.zip_longest(*lists):
            named = zip(["weight", "gradient", *states], row, strict=True)
            tensors = {name: x for name, x in named if x is not None}
            counted = {"step": tensors.pop("step")} if "step" in tensors else {}
            kernel([*tensors], [*tensors.values()], **settings, **counted)

    return {op.default: step, op.tensor_lr: step}


def unscale(gradients: Sequence[Tensor], found_inf: Tensor, factor: Tensor) -> None:
    # Times 0, an infinity or a NaN is NaN, and all else is 0.
    probes = torch.stack([(each * 0).sum().float() for each in gradients])
    found_inf.masked_fill_(probes.sum().isnan(), 1.0)
    for each in gradients:
        each.mul_(factor.reshape(()))


def update_scale(
    scale: Tensor, streak: Tensor, found_inf: Tensor, growth: float, backoff: float, interval: int
) -> Tensor:
    overflowed = (found_inf != 0).reshape(())
    streak.add_(1).masked_fill_(overflowed, 0)
    is_due, grown = streak >= interval, scale * growth
    streak.masked_fill_(is_due, 0)
    kept = torch.where(is_due & grown.isfinite(), grown, scale)
    return scale.copy_(torch.where(overflowed, scale * backoff, kept))


_MOMENTS = "mean", "square", "most", "step"
KERNELS: dict[Any, Callable[..., Any]] = {
    **_fused(aten._fused_adam_, functools.partial(_adam, is_decoupled=False), *_MOMENTS),
    **_fused(aten._fused_adamw_, functools.partial(_adam, is_decoupled=True), *_MOMENTS),
    **_fused(aten._fused_sgd_, _sgd, "speed"),
    **_fused(aten._fused_adagrad_, _adagrad, "total", "step"),
    aten._amp_foreach_non_finite_check_and_unscale_.default: unscale,
    aten._amp_update_scale_.default: update_scale,
}
