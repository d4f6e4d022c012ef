"""A tensor of a graph, as PyTorch describes it and as the program holds it."""

from dataclasses import dataclass

from torch import Tensor

from .._ir import shapes
from .._ir.arrays import Array
from .._ir.builder import Unsupported
from ._layouts import fills_storage, memory_order


@dataclass
class Held:
    fake: Tensor
    array: Array
    base: "Held | None" = None
    """That of a view."""
    has_views: bool = False


def whole_storage(x: Held) -> Array:
    base = x.base or x
    if not fills_storage(base.fake) or base.fake.dtype != x.fake.dtype or x.fake.is_conj():
        raise Unsupported("it addresses a storage of which the program holds only a part")
    return shapes.flatten(shapes.permute(base.array, memory_order(base.fake)))
