"""Two pretrained models, and their way to a file for the benchmark's other compilers."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch_mlir import fx
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

RESNET = "timm/resnet18.a1_in1k"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TOLERANCE = 1e-3


def resnet() -> torch.nn.Module:
    """From pictures of 224 x 224 to the scores of ImageNet's classes."""
    import timm

    return timm.create_model(f"hf_hub:{RESNET}", pretrained=True).eval()


class MiniLM(torch.nn.Module):  # type: ignore[misc]  # The checker has no PyTorch.
    """From tokens and their mask to one vector of length 1 for each sentence."""

    def __init__(self) -> None:
        from transformers import AutoModel

        super().__init__()
        self.encoder = AutoModel.from_pretrained(MINILM, attn_implementation="eager")
        self.encoder.pooler = None
        # torch-mlir finds only the buffers that a checkpoint would hold.
        for name, buffer in list(self.encoder.embeddings.named_buffers()):
            self.encoder.embeddings.register_buffer(name, buffer, persistent=True)
        self.eval()

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states = self.encoder(input_ids=tokens, attention_mask=mask).last_hidden_state
        return torch.nn.functional.normalize((states * mask.unsqueeze(-1)).sum(1))


def var_mean(
    x: torch.Tensor, dim: list[int], *, correction: float = 1, keepdim: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """In the type of `x`. torch-mlir's own works in f64, which many devices lack."""
    deviation = x - x.mean(dim, keepdim=True)
    count = math.prod(x.shape[axis] for axis in dim) - correction
    return (deviation * deviation).sum(dim, keepdim) / count, x.mean(dim, keepdim)


def export(
    model: torch.nn.Module, inputs: Sequence[torch.Tensor], file: Path, dynamic_shapes: Any = None
) -> None:
    """Writes the model as `linalg` on tensors, with its weights."""
    module = fx.export_and_import(
        model,
        *inputs,
        output_type="linalg-on-tensors",
        dynamic_shapes=dynamic_shapes,
        decomposition_table=get_decomposition_table()
        | {torch.ops.aten.var_mean.correction: var_mean},
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    # Text, since torch-mlir's bytecode may be newer than its reader.
    with file.open("wb") as stream:
        module.operation.print(file=stream, binary=True)


def checked(result: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """Exits unless the result is eager PyTorch's."""
    error = (result - expected).abs().max() / expected.abs().max()
    print(f"Differs from PyTorch by {error:.1e} of the largest output")
    if not error <= TOLERANCE:
        sys.exit(f"That is more than {TOLERANCE}")
    return result
