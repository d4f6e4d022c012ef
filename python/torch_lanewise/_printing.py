"""PyTorch chooses a tensor's format with twenty small ops, each of which would be compiled."""

from typing import Any

import torch
from lanewise.torch._devices import is_on_device
from torch import Tensor


def print_from_host() -> None:
    spell = torch._tensor_str._tensor_str

    def from_host(x: Tensor, indent: int) -> Any:
        return spell(x.cpu() if is_on_device(x) else x, indent)

    torch._tensor_str._tensor_str = from_host
