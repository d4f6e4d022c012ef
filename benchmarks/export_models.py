"""Writes FOLDER/NAME.mlir, and NAME.npz with the inputs, PyTorch's answer and the work."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path

import models
import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode
from torch_mlir import fx
from torch_mlir.extras.fx_decomp_util import get_decomposition_table


def var_mean(
    x: torch.Tensor, dim: list[int], *, correction: float = 1, keepdim: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """In the type of `x`. torch-mlir's own works in f64, which many devices lack."""
    deviation = x - x.mean(dim, keepdim=True)
    count = math.prod(x.shape[axis] for axis in dim) - correction
    return (deviation * deviation).sum(dim, keepdim) / count, x.mean(dim, keepdim)


def export(model: torch.nn.Module, inputs: Sequence[torch.Tensor], file: Path) -> None:
    """Through torch-mlir, with the weights, so that every compiler gets the same file."""
    # torch-mlir finds only the buffers that a checkpoint would hold.
    for layer in model.modules():
        layer._non_persistent_buffers_set.clear()
    module = fx.export_and_import(
        model,
        *inputs,
        output_type="linalg-on-tensors",
        decomposition_table=get_decomposition_table()
        | {torch.ops.aten.var_mean.correction: var_mean},
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    # Text, since torch-mlir's bytecode may be newer than its reader.
    with file.open("wb") as stream:
        module.operation.print(file=stream, binary=True)


def main(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    model: torch.nn.Module
    if name == "resnet18":
        model, inputs = models.resnet(), [torch.randn(1, 3, 224, 224)]
    else:
        # IREE cannot compile the model with 64-bit inputs.
        tokens = torch.randint(1000, 30000, (1, 128), dtype=torch.int32)
        model, inputs = models.MiniLM(), [tokens, torch.ones_like(tokens)]
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        answer = model(*inputs).numpy()
    export(model, inputs, folder / f"{name}.mlir")
    arrays = [tensor.numpy() for tensor in inputs]
    work = counter.get_total_flops() // 2
    np.savez(folder / f"{name}.npz", *arrays, answer=answer, multiply_adds=work)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
