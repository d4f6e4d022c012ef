"""Runs the Python module's tests, in processes that load a Vulkan layer from the start."""

import subprocess
import sys

import harness
import mock_driver
import pytest

pytestmark = pytest.mark.skipif(
    not harness.HAS_MODULE,
    reason="the module needs nanobind, which scripts/build could not install from PyPI",
)


def run_tests(name, environment):
    # With `sys`, what a layer prints is not captured.
    command = [sys.executable, "-m", "pytest", "-q", "--capture=sys"]
    done = subprocess.run(
        [*command, harness.ROOT / "test" / "python" / name],
        env=environment | harness.WITH_MODULE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=harness.TIMEOUT_SECONDS,
    )
    assert done.returncode == 0, done.stdout
    assert not harness.LAYER_MESSAGE.search(done.stdout), done.stdout[:4000]
    assert "nanobind: leaked" not in done.stdout


def test_module():
    run_tests("test_module.py", harness.environment(harness.DEFAULT))


def test_resources(tmp_path):
    run_tests("test_resources.py", mock_driver.environment(tmp_path))


def test_staging(tmp_path):
    run_tests("test_staging.py", mock_driver.environment(tmp_path) | {"MOCK_DISCRETE": "1"})


def test_state():
    run_tests("test_state.py", harness.environment(harness.DEFAULT))
