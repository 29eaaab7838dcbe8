import signal

import pytest
from hypothesis import settings

from omp.base.scope import Scope
from tests.support.forked import ForkedUser
from tests.support.scripted_model import ScriptedModel

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
# A suite that a script starts in the background ignores Ctrl-C, and its processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def user(tmp_path, model):
    person = ForkedUser(tmp_path.resolve(), model)
    yield person
    person.leave()


@pytest.fixture(autouse=True)
def _scope():
    with Scope().entered():
        yield


@pytest.fixture(autouse=True)
def _no_real_home(tmp_path, monkeypatch):
    """Code that a test imports must not find the developer's own state."""
    monkeypatch.setenv("OMP_HOME", str(tmp_path / "home" / ".omp"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "home" / ".claude"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "home" / ".codex"))
