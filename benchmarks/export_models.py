"""Writes FOLDER/NAME.mlir, and NAME.npz with the inputs, PyTorch's answer and the work."""

import sys
from pathlib import Path

import models
import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode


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
    models.export(model, inputs, folder / f"{name}.mlir")
    arrays = [tensor.numpy() for tensor in inputs]
    work = counter.get_total_flops() // 2
    np.savez(folder / f"{name}.npz", *arrays, answer=answer, multiply_adds=work)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
