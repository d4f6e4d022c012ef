"""Two pretrained models."""

import sys

import torch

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
        self.eval()

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states = self.encoder(input_ids=tokens, attention_mask=mask).last_hidden_state
        return torch.nn.functional.normalize((states * mask.unsqueeze(-1)).sum(1))


def checked(result: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """Exits unless the result is eager PyTorch's."""
    error = (result - expected).abs().max() / expected.abs().max()
    print(f"Differs from PyTorch by {error:.1e} of the largest output")
    if not error <= TOLERANCE:
        sys.exit(f"That is more than {TOLERANCE}")
    return result
