"""Runs the tests of `lanewise.torch` in the Python that has PyTorch, under validation."""

import json
import shutil
import subprocess
from pathlib import Path

import harness
import mock_driver
import pytest

TESTS = sorted(file.name for file in harness.ROOT.glob("test/pytorch/test_*.py"))


@pytest.fixture(autouse=True)
def needs_pytorch(request):
    if not request.config.getoption("--pytorch"):
        pytest.skip("needs scripts/test --pytorch")


def run_tests(name, environment):
    # With `sys`, what a layer prints is not captured.
    command = [harness.PYTORCH / "bin/python", "-m", "pytest", "-q", "--capture=sys"]
    done = subprocess.run(
        [*command, harness.ROOT / "test/pytorch" / name],
        env=environment | harness.WITH_MODULE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=2 * harness.TIMEOUT_SECONDS,
    )
    assert done.returncode == 0, done.stdout
    assert not harness.LAYER_MESSAGE.search(done.stdout), done.stdout[:4000]
    return done.stdout


@pytest.mark.parametrize("name", TESTS)
def test_with_pytorch(name):
    run_tests(name, harness.environment(harness.DEFAULT))


@pytest.mark.parametrize("name", [each for each in TESTS if each.startswith("test_device")])
def test_the_device_with_staging(name):
    run_tests(name, harness.environment(harness.DEFAULT) | {"LANEWISE_STAGING": "1"})


def test_two_discrete_devices_that_fail(tmp_path):
    environment = mock_driver.environment(tmp_path) | {"MOCK_DISCRETE": "1"}
    if not (driver := environment.get("VK_DRIVER_FILES")):
        pytest.skip("needs lavapipe")
    # The loader takes a library only once.
    manifest = json.loads(Path(driver).read_text())
    library = Path(driver).parent / manifest["ICD"]["library_path"]
    environment["LD_LIBRARY_PATH"] = str(library.parent)
    manifest["ICD"]["library_path"] = str(shutil.copy(library, tmp_path))
    (tmp_path / "second.json").write_text(json.dumps(manifest))
    environment["VK_DRIVER_FILES"] += f":{tmp_path / 'second.json'}"
    assert "skipped" not in run_tests("test_device_resources.py", environment)
