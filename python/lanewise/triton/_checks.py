"""Assertions on all the elements of a tile."""

from .._ir.builder import current
from .._ir.control import assert_that
from .._ir.elements import BOOL
from .._ir.scalars import Scalar, alike, constant
from ._kernel import Kernel, translates
from ._syntax import Op
from ._tiles import Tile
from ._vectors import reduce


def is_below(x: Scalar, size: Scalar) -> Scalar:
    """And not negative."""
    x, size = alike(x, size)
    return Scalar(current().pure(f"arith.cmpi ult, {x}, {size} : {x.type}"), BOOL, shape=x.shape)


def _assert_all(holds: Scalar, message: str) -> None:
    if holds.shape:
        holds = reduce("and", holds, constant(True, BOOL), range(len(holds.shape)))
    assert_that(holds, message)


def check_all(holds: Scalar, message: str) -> None:
    """An assertion that `checks=False` drops."""
    if current().checks:
        _assert_all(holds, f"the kernel {message}")


@translates("tt.assert")
def device_assert(kernel: Kernel, op: Op, condition: Tile) -> None:
    _assert_all(condition.value, op.attributes["message"] or "an assertion failed")


@translates(
    """llvm.intr.assume ttg.barrier gpu.barrier tt.grid_dependency_wait
    tt.grid_dependency_launch_dependents"""
)
def needless(kernel: Kernel, op: Op, *tiles: Tile) -> None:
    """The launch tells more than a hint, and the compiler orders a program's accesses itself."""
