"""Importing this registers the PyTorch device "lanewise", and `torch.lanewise`.

import torch_lanewise
model.to("lanewise")
"""

import lanewise.torch  # noqa: F401  It says what to install if PyTorch is missing.

from ._registration import register

register()
