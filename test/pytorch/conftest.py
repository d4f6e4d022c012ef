import answers
import lanewise
import pytest
import torch


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error::lanewise.torch.FallbackWarning")


@pytest.fixture(autouse=True)
def fresh(tmp_path, monkeypatch):
    """No graph is known yet."""
    monkeypatch.setattr(lanewise.torch._cache, "_folder", lambda: tmp_path / "graphs")
    lanewise.torch._fallbacks._warned.clear()
    lanewise.torch._compiler._instances.clear()
    torch.manual_seed(0)
    torch._dynamo.reset()


@pytest.fixture(params=["compile", "device"])
def each_way(request, monkeypatch):
    monkeypatch.setattr(answers, "default_way", request.param)


@pytest.fixture
def spy(monkeypatch):
    """Gives a list that gets the arguments of each call of `owner.name`."""

    def install(owner, name):
        calls, original = [], getattr(owner, name)

        def record(*arguments, **named):
            calls.append(arguments)
            return original(*arguments, **named)

        monkeypatch.setattr(owner, name, record)
        return calls

    return install
