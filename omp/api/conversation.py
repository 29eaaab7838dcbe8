"""A session as a Python program drives it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from omp.agent import session as core
from omp.agent.answer import json_in, last_answer
from omp.agent.events import Event
from omp.agent.inbox import Timing
from omp.agent.log import usage
from omp.agent.log.entries import ModelUsage
from omp.agent.permissions import Mode
from omp.api.program import Program, Tally
from omp.api.result import Result, RunFailed
from omp.base.errors import OmpError
from omp.base.scope import Scope
from omp.base.tasks import uninterrupted


class Session:
    """Get one from `omp.open_session`."""

    def __init__(self, session: core.Session, program: Program, scope: Scope) -> None:
        self._session = session
        self._program = program
        self._scope = scope
        self._busy = False
        self.result: Result | None = None
        """That of the latest run."""

    @property
    def id(self) -> str:
        return self._session.host.log.id

    async def run(self, prompt: str) -> Result:
        """Work on a prompt until the model is done. Cancelling the call aborts the run."""
        _require_text(prompt)

        async def send() -> None:
            self._session.send(prompt)

        return await self._work(send)

    async def command(self, line: str) -> Result:
        """Run a slash command, such as `/compact` or `/undo`, and any work that it starts."""
        if not line.startswith("/"):
            raise OmpError("A command starts with `/`. Pass a prompt to `run`.")

        async def submit() -> None:
            if await self._session.submit(line):
                raise OmpError("A program changes sessions with `omp.open_session`.")

        return await self._work(submit)

    async def stream(self, prompt: str) -> AsyncIterator[Event]:
        """Like `run`, and yields each event. Closing the iterator early aborts the run."""
        self._require_idle()
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._program.listener = events
        running = asyncio.create_task(self.run(prompt))
        running.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            running.result()
        finally:
            self._program.listener = None
            running.cancel()
            await uninterrupted(asyncio.gather(running, return_exceptions=True))

    def steer(self, text: str) -> None:
        """Add to the running work: the model reads it with its next request."""
        self._queue(text, Timing.STEER)

    def follow_up(self, text: str) -> None:
        """Add to the running work: the model reads it when it would otherwise stop."""
        self._queue(text, Timing.FOLLOW_UP)

    def abort(self) -> None:
        with self._scope.entered():
            self._session.abort()

    async def set_model(self, selector: str) -> None:
        with self._scope.entered():
            await self._session.host.set_model(selector)

    async def set_mode(self, mode: Mode) -> None:
        if mode not in ("default", "plan"):
            raise OmpError(f"There is no mode `{mode}`. Choose default or plan.")
        with self._scope.entered():
            await self._session.set_mode(mode)

    def _queue(self, text: str, timing: Timing) -> None:
        _require_text(text)
        if not self._session.running:
            raise OmpError("The session is idle. Pass the text to `run` or `stream`.")
        with self._scope.entered():
            self._session.send(text, timing)

    def _require_idle(self) -> None:
        if self._session.closed:
            raise OmpError("The session is closed. Open it again with `resume=` and its id.")
        if self._busy:
            raise OmpError("The session is at work. Use `steer` or `follow_up`, or open another session.")

    async def _work(self, begin: Callable[[], Awaitable[None]]) -> Result:
        self._require_idle()
        session = self._session
        spent_before = usage.overall(session.host.log.entries)
        self._busy = True
        with self._scope.entered():
            try:
                await begin()
                await session.wait()
            except asyncio.CancelledError:
                session.abort()
                await uninterrupted(session.wait())
                raise
            finally:
                self._busy = False
                tally = self._program.tally
                self._program.tally = Tally()
            self.result = self._summed_up(tally, spent_before)
        if self.result.outcome == "failed":
            raise RunFailed(tally.error, self.result)
        return self.result

    def _summed_up(self, tally: Tally, spent_before: ModelUsage) -> Result:
        host = self._session.host
        text = last_answer(tally.replies) if tally.replies else "\n".join(tally.shown)
        changed: set[Path] = set(tally.changed)
        if tally.replies:
            changed.update(self._session.extensions.changed_files())
        is_shaped = host.options.output_schema is not None and tally.outcome == "done" and tally.replies
        return Result(
            text=text,
            data=json_in(text) if is_shaped else None,
            outcome=tally.outcome,
            usage=usage.since(spent_before, host.log.entries),
            changed_files=tuple(sorted(changed)),
            warnings=tuple(tally.warnings),
            session_id=self.id,
        )


def _require_text(prompt: str) -> None:
    if not isinstance(prompt, str) or not prompt.strip():
        raise OmpError("The prompt is empty, or is not text.")
