"""Whatever the user does and whenever, nothing typed is lost or sent twice."""

import asyncio
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from omp.agent.events import ChipsChanged, InputRestored
from omp.agent.frontend import Frontend
from omp.agent.inbox import Timing
from omp.agent.options import Options
from omp.api.runtime import Runtime
from omp.base.errors import OmpError
from omp.llm.failures import ModelError
from omp.llm.messages import AssistantMessage, Text, Usage, UserMessage, note

ACTIONS = ["steer", "follow-up", "take back", "abort", "compact", "answer", "fail", "job result", "tick"]


class Watcher(Frontend):
    allows_agent_turns = True

    def __init__(self):
        self.chips, self.restored = (), []

    def on_event(self, event):
        if isinstance(event, ChipsChanged):
            self.chips = event.chips
        elif isinstance(event, InputRestored):
            self.restored += event.text.split("\n\n")


async def play(actions, folder):
    watcher, replies, typed, commands = Watcher(), asyncio.Queue(), [], []
    session = await Runtime().open(Options(cwd=folder, save=False), watcher)
    host = session.host

    async def complete(request, listener=None):
        if await replies.get() == "fail":
            raise ModelError("No.", "fatal")
        return AssistantMessage((Text("Fine."),), "", "local", "scripted", Usage(), "stop")

    host.client.complete = complete
    for action in actions:
        if action in ("steer", "follow-up"):
            typed.append(f"message {len(typed)}")
            await session.submit(typed[-1], Timing.STEER if action == "steer" else Timing.FOLLOW_UP)
        elif action == "take back":
            session.restore_input(newest_only=True)
        elif action == "abort":
            session.abort()
        elif action == "compact":
            commands.append(asyncio.create_task(session.submit("/compact")))
        elif action == "job result":
            host.inbox.push(note("async-result", "Finished."), Timing.STEER)
        elif action == "tick":
            for _ in range(5):
                await asyncio.sleep(0)
            assert watcher.chips == host.inbox.chips
        else:
            replies.put_nowait(action)
    for _ in range(100):
        replies.put_nowait("answer")
    endings = await asyncio.gather(*commands, return_exceptions=True)
    assert all(ending is None or isinstance(ending, OmpError) for ending in endings)
    await session.wait()
    messages = (getattr(entry, "message", None) for entry in host.log.entries)
    delivered = [message.typed for message in messages if isinstance(message, UserMessage)]
    assert sorted(delivered + watcher.restored) == sorted(typed)
    assert watcher.chips == host.inbox.chips == ()
    await session.close()


def test_each_message_is_delivered_or_restored_exactly_once(user):
    @given(st.lists(st.sampled_from(ACTIONS), max_size=25))
    def check(actions):
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(play(actions, Path(folder).resolve()))

    check()
