"""The programs in examples/, against numpy and by their own command."""

import harness
import numpy as np
import pytest

EXAMPLES = harness.ROOT / "examples"


def run(name, *shapes, device):
    random = np.random.default_rng(0)
    inputs = [random.integers(-4, 5, shape).astype(np.float32) for shape in shapes]
    return inputs, harness.run((EXAMPLES / name).read_text(), *inputs, device=device)


def test_matmul_bias_relu(device):
    (a, b, bias), out = run("matmul_bias_relu.mlir", (256, 384), (384, 500), 500, device=device)
    np.testing.assert_array_equal(out.results[0], np.maximum(a @ b + bias, 0))


def test_tiled_matmul(device):
    (a, b, _), out = run("tiled_matmul.mlir", (100, 70), (70, 90), (100, 90), device=device)
    np.testing.assert_array_equal(out.args[2], a @ b)


def test_thread_transpose(device):
    (a, _), out = run("thread_transpose.mlir", (32, 64), (64, 32), device=device)
    np.testing.assert_array_equal(out.args[1], a.T)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.mlir")), ids=lambda path: path.stem)
def test_check_passes(path):
    assert "check passed" in harness.lanewise("run", path, "--check").stdout
