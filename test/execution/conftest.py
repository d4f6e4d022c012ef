from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402
import op_coverage  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--exhaustive", action="store_true", help="run whole cross products instead of all pairs"
    )
    parser.addoption("--pytorch", action="store_true", help="also export and run PyTorch models")


def runs_whole_suite(config):
    chosen = [Path(config.invocation_params.dir, name).resolve() for name in config.args]
    narrowing = ("keyword", "markexpr", "deselect", "ignore", "lf", "collectonly")
    narrowed = any(config.getoption(name, None) for name in narrowing)
    return chosen == [Path(__file__).parent] and not narrowed and not harness.AT_HAND


def pytest_configure(config):
    if not hasattr(config, "workerinput") and runs_whole_suite(config):
        config.add_cleanup(op_coverage.start_recording())


def pytest_sessionfinish(session, exitstatus):
    """Only now have all tests, in all workers, run their programs."""
    config = session.config
    if exitstatus or hasattr(config, "workerinput") or not runs_whole_suite(config):
        return
    if missing := op_coverage.never_run(harness.BIN):
        print(f"\nFAILED: no test ran these ops, and none is refused: {', '.join(missing)}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(params=harness.DEVICES, ids=lambda device: device.name)
def device(request):
    """Both lavapipes, subgroups of 4, 8 and 16, and the baseline profile."""
    return request.param


@pytest.fixture(params=harness.PROFILES)
def profile(request):
    """Each built-in profile."""
    return request.param
