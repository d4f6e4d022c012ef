"""Runs the tests of `lanewise.torch` in the Python that has PyTorch, under validation."""

import subprocess

import harness
import pytest

PYTHON = harness.CONDA.parent / "pytorch" / "bin" / "python"


@pytest.mark.parametrize("name", ["test_backend.py", "test_export.py", "test_indexing.py"])
def test_with_pytorch(name, request):
    if not request.config.getoption("--pytorch"):
        pytest.skip("needs scripts/test --pytorch")
    # With `sys`, what a layer prints is not captured.
    command = [PYTHON, "-m", "pytest", "-q", "--capture=sys", harness.ROOT / "test/pytorch" / name]
    done = subprocess.run(
        command,
        env=harness.environment(harness.DEFAULT) | harness.WITH_MODULE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=2 * harness.TIMEOUT_SECONDS,
    )
    assert done.returncode == 0, done.stdout
    assert not harness.LAYER_MESSAGE.search(done.stdout), done.stdout[:4000]
