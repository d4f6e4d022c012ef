"""`torch.autocast("lanewise")` casts the same ops, to the same types, as autocast on the CPU."""

from collections.abc import Callable
from typing import Any

import torch
from lanewise.torch._devices import NAME, is_on_device
from torch import Tensor

from ._results import mapped, tensors_in

# PyTorch tells which ops it casts, but not how. All others run in f32.
_NARROWED = """_addmm_activation _convolution _native_multi_head_attention addbmm addmm baddbmm bmm
    conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d linalg_vecdot
    linear matmul mkldnn_rnn_layer mm prelu scaled_dot_product_attention""".split()
_PROMOTED = "cat", "index_copy", "stack"
_ITSELF = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)


def _is_cast(x: Tensor) -> bool:
    return bool(x.is_floating_point() and x.dtype != torch.float64 and is_on_device(x))


def casting(op: Any) -> Callable[..., Any]:
    name = op.overloadpacket.__name__

    def call(*arguments: Any, **options: Any) -> Any:
        dtype = torch.get_autocast_dtype(NAME)
        if name not in _NARROWED:
            given = [x.dtype for x in tensors_in([arguments, options]) if _is_cast(x)]
            dtype = dtype if name in _PROMOTED and set(given) == {dtype} else torch.float32
        with torch._C._ExcludeDispatchKeyGuard(_ITSELF):
            given, named = mapped([arguments, options], lambda x: x.to(dtype) if _is_cast(x) else x)
            return op(*given, **named)

    return call
