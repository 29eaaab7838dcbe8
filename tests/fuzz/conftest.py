import asyncio
import os
from unittest.mock import patch

import pytest

from omp.agent.calls import run_calls
from omp.agent.frontend import Frontend
from omp.agent.options import Options
from omp.api.runtime import Runtime
from omp.llm.messages import ToolCall, ToolResult, text_of
from tests.fuzz.inputs import may_refuse
from tests.support.hindsight import FakeHindsight


@pytest.fixture
def run():
    """Awaits a coroutine. One loop serves all the examples of a test."""
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def hindsight(user, monkeypatch):
    """Gives this process the user's environment, in which every address leads to a server of the test."""
    monkeypatch.chdir(user.project)
    with (
        FakeHindsight() as server,
        patch.dict(os.environ, user.env | {"HINDSIGHT_API_URL": server.url}, clear=True),
    ):
        yield server


class Watchful(Frontend):
    """Collects what the user would see of a bug."""

    def __init__(self):
        self.bugs = []

    def on_event(self, event):
        if "Internal error" in repr(event):
            self.bugs.append(event)


@pytest.fixture
def session(user, hindsight, run, prepared):
    """Open in this process. A module's `prepared` fixture writes the settings and files."""
    runtime = Runtime()
    yield run(runtime.open(Options(cwd=user.project), Watchful()))
    run(runtime.close())


@pytest.fixture
def submit(session, run):
    async def to_the_end(line):
        session.host.frontend.bugs.clear()
        with may_refuse():
            await session.submit(line)
        await session.wait()
        assert not session.host.frontend.bugs

    return lambda line: run(to_the_end(line))


@pytest.fixture
def use(session, run):
    """Calls a tool, and gives its result."""

    def result_of(name, arguments):
        run(run_calls(session.host, session.extensions, [ToolCall("1", name, arguments)]))
        entries = reversed(session.host.log.entries)
        result = next(e.message for e in entries if isinstance(getattr(e, "message", None), ToolResult))
        assert "Internal error" not in text_of(result.content)
        return result

    return result_of
