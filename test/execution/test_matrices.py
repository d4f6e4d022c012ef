"""Products on cooperative matrices, with their edges and epilogues, against numpy."""

import harness
import pytest
from numpy.testing import assert_array_equal
from places import EMULATED_AMPERE, SIMULATED_AMPERE
from test_matmul import Product

MUL_ADD = "OpCooperativeMatrixMulAddKHR"


@pytest.mark.parametrize("place", [SIMULATED_AMPERE, EMULATED_AMPERE], ids=str)
def test_bf16_reaches_matrices(place):
    source = Product(40, 48, 64, "bf16", "f32").on_tensors()
    assert MUL_ADD in harness.compile_for(source, "nvidia-ampere").text
    a, b, _ = Product(40, 48, 64, "f32", "f32").operands()
    assert_array_equal(place.run(source, a, b).results[0], a @ b)
