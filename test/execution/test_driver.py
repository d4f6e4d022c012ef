"""The pipeline cache and the faults of a driver, with a mock layer over lavapipe."""

import shutil
import subprocess

import harness
import mock_driver
import pytest
from handmade import SIZE, add, allocate, write_folder

RESULT = {"kind": "tensor", "element": "i32", "shape": [SIZE], "buffer": 1}
PLAN = [allocate(1), add(0, 1, 10)]


@pytest.fixture
def run(tmp_path):
    """Runs a plan over the mock, and gives all that the command prints."""
    environment = mock_driver.environment(tmp_path)

    def run(plan=PLAN, value="2xi32=1 2", status=0, **variables):
        write_folder(tmp_path, plan, results=[RESULT])
        command = [harness.BIN / "lanewise", "run", tmp_path, "--input", value]
        done = subprocess.run(command, env=environment | variables, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        assert ("11 12" in done.stdout) == (status == 0)
        return done.stderr

    return run


def test_a_second_run_finds_its_pipelines(run):
    assert "cache is cold" in run()
    assert "cache is warm" in run()


def test_another_driver_does_not_get_them(run):
    run()
    assert "cache is cold" in run(LP_NATIVE_VECTOR_WIDTH="128")


@pytest.mark.parametrize(
    "spoil",
    [lambda data: data[:-5], lambda data: data[:-1] + b"!", lambda data: b"", bytes.upper],
    ids=["cut", "flipped", "empty", "changed"],
)
def test_a_corrupt_cache_is_replaced(run, tmp_path, spoil):
    run()
    (file,) = (tmp_path / "cache/lanewise/pipelines").iterdir()
    file.write_bytes(spoil(file.read_bytes()))
    assert "cache is cold" in run()
    assert "cache is warm" in run()


def test_an_unwritable_cache_does_no_harm(run, tmp_path):
    run()
    folder = tmp_path / "cache/lanewise/pipelines"
    shutil.rmtree(folder)
    folder.write_text("a file is in the way")
    assert run() == "the pipeline cache is cold\n"
    assert folder.read_text() == "a file is in the way"


@pytest.mark.parametrize(
    ("plan", "value", "name"),
    [
        (PLAN, "4096xi32", "argument 0"),
        ([allocate(1, 4096)], "2xi32", "result 0"),
        ([allocate(2, 4096)], "2xi32", "the temporary in buffer 2"),
    ],
)
def test_out_of_device_memory(run, plan, value, name):
    message = run(plan, value, status=1, MOCK_MEMORY="8192")
    assert f"{name}: cannot allocate 16384 bytes: out of device memory" in message


def test_a_lost_device(run):
    assert "the device was lost; a kernel may have run too long" in run(status=1, MOCK_LOST="1")


def test_a_submission_that_did_not_run_is_a_lost_device(run):
    assert "the device was lost" in run(status=1, MOCK_DROP="1")


def test_no_driver(run, tmp_path):
    message = run(status=1, VK_DRIVER_FILES=str(tmp_path / "missing.json"))
    assert "no Vulkan" in message and "apt install" in message


def test_a_result_past_the_largest_allocation(run):
    assert "result 0: an array takes 2147483648 bytes" in run([allocate(1, 1 << 29)], status=1)
