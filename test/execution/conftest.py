import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--exhaustive", action="store_true", help="run whole cross products instead of all pairs"
    )
    parser.addoption("--pytorch", action="store_true", help="also export and run PyTorch models")


@pytest.fixture(params=harness.DEVICES, ids=lambda device: device.name)
def device(request):
    """Both lavapipes, subgroups of 4, 8 and 16, and the baseline profile."""
    return request.param


@pytest.fixture(params=harness.PROFILES)
def profile(request):
    """Each built-in profile."""
    return request.param
