"""Calls on a discrete GPU. test/execution/test_python.py has the mock layer pose as one."""

import lanewise
import numpy as np
from counts import counted
from sources import identity


def test_large_staging_buffers_last_between_calls():
    same, x = lanewise.compile(identity("tensor<?xi32>")), np.arange(20 << 20, dtype=np.int32)
    (before,) = counted("liveAllocations")
    assert (same(x) == x).all()
    # The argument, the result, and a staging buffer for each.
    assert counted("liveAllocations")[0] >= before + 4
    allocations = counted("allocations")
    assert (same(x[::-1]) == x[::-1]).all()
    assert counted("allocations") == allocations
