"""One session, joined to the editor."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from omp.agent.command import Command, Switch
from omp.agent.events import Event, MessageAdded, Notice, Rewound, RunEnded, RunStarted, Shown, events_of
from omp.agent.frontend import Answer, Frontend, Question
from omp.agent.log.markdown import fenced
from omp.agent.options import Options
from omp.agent.session import SHELL_ESCAPE, Session
from omp.agent.settings import ACP_AGENT_TURNS, HIDE_THINKING
from omp.api.runtime import Runtime
from omp.base.errors import OmpError
from omp.base.jsonrpc import INTERNAL_ERROR
from omp.base.text import clean
from omp.frontends.acp import content
from omp.frontends.acp.buffers import shows_file
from omp.frontends.acp.connection import RequestError
from omp.frontends.acp.controls import NOT_OFFERED, Controls
from omp.frontends.acp.editor import Editor
from omp.frontends.acp.questions import Questions
from omp.frontends.acp.requests import Block
from omp.frontends.acp.transcript import Transcript
from omp.frontends.help import help_command
from omp.llm.messages import AssistantMessage, Content

BUFFER_SECONDS = 5


class Conversation(Frontend):
    interactive = True
    session: Session
    controls: Controls

    def __init__(self, editor: Editor, cwd: Path) -> None:
        self.editor = editor
        self._cwd = cwd
        self._transcript = Transcript(editor, cwd)
        self._questions = Questions(editor, self._transcript, cwd)
        self._early: list[Event] | None = []
        """What happens while the session opens, which belongs after the replay."""
        self._prompting = asyncio.Lock()
        self._submitting: asyncio.Task[Switch | None] | None = None
        self._cancellations = 0
        self._error = ""
        self._cut_off = False

    async def open(self, runtime: Runtime, options: Options, *, replay: bool) -> None:
        self.session = await runtime.open(options, self)
        host = self.session.host
        self.editor.session_id = host.log.id
        self.controls = Controls(self.session, self.editor)
        self._take_settings()
        try:
            for entry in host.log.branch() if replay else ():
                for event in events_of(entry):
                    self._transcript.replay(event)
            self._transcript.abandon_calls()
        except BaseException:
            await self.session.close()
            raise
        early = self._early
        self._early = None
        for event in early or ():
            self._transcript.on_event(event)
        host.background(self._complete_controls())

    async def prompt(self, blocks: Sequence[Block]) -> str:
        """Run a turn, and say why it stopped. A new prompt takes the place of one that is running."""
        text, attached = content.read_prompt(blocks, self._cwd)
        if self._prompting.locked():
            self.cancel()
        cancellations = self._cancellations
        async with self._prompting:
            if cancellations == self._cancellations:
                await self._run(text, attached)
            if cancellations != self._cancellations:
                return "cancelled"
            if self._error and not self._cut_off:
                raise RequestError(INTERNAL_ERROR, self._error)
            return "max_tokens" if self._error else "end_turn"

    def cancel(self) -> None:
        self._cancellations += 1
        self.session.abort()
        if self._submitting:
            self._submitting.cancel()

    async def close(self) -> None:
        self.cancel()
        async with self._prompting:
            await self.session.close()

    # What the session asks of a front end

    def commands(self) -> Iterable[Command]:
        yield help_command(lambda: self.session, {}, NOT_OFFERED)

    def on_event(self, event: Event) -> None:
        if self._early is not None:
            self._early.append(event)
            return
        self._transcript.on_event(event)
        match event:
            case RunStarted():
                self._error = ""
                self._cut_off = False
                self._take_settings()
            case MessageAdded(AssistantMessage() as reply):
                self._cut_off = reply.stop_reason == "length"
                self.controls.refresh()
            case Rewound():
                self._transcript.rewind_plan(self.session.host.log.entries)
                self.controls.refresh()
            case Shown():
                self.controls.refresh()
            case RunEnded(_, error):
                self._error = error
                if error and not self._prompting.locked():  # no response is there to carry it
                    self._transcript.on_event(Notice("error", error))

    async def ask(self, question: Question) -> Answer | None:
        return await self._questions.ask(question)

    async def unsaved_text(self, path: Path) -> str | None:
        if not (self.editor.abilities.buffers and self.editor.is_listening):
            return None
        with suppress(OSError, OmpError):  # which includes running out of time
            async with asyncio.timeout(BUFFER_SECONDS):
                answer = await self.editor.request("fs/read_text_file", path=clean(str(path)))
            if isinstance(text := answer.get("content"), str) and not shows_file(text, path.read_bytes()):
                return text
        return None

    # The rest

    async def _run(self, text: str, attached: Content) -> None:
        self._error = ""
        submitting = asyncio.create_task(self._submit(text, attached))
        self._submitting = submitting
        try:
            await asyncio.wait([submitting])
            if not submitting.cancelled() and (switch := submitting.result()):
                self._decline(switch)
            await self.session.wait()
        except asyncio.CancelledError:  # by `$/cancel_request`
            self.cancel()
            raise
        finally:
            self._submitting = None
            self._take_settings()
            self.controls.refresh_all()

    async def _submit(self, text: str, attached: Content) -> Switch | None:
        if text.startswith(SHELL_ESCAPE):  # programs compose prompts too, and `!` would skip approval
            self.session.send(text, attached=attached)
            return None
        return await self.session.submit(text, attached=attached)

    def _decline(self, switch: Switch) -> None:
        """The editor knows a thread by its session's id, so the session cannot change under it."""
        action = "Start a new thread in the editor"
        if switch.path:
            action = "Open that session from the editor's history"
        self.session.host.inform(f"{action}; this thread stays as it is.")
        if switch.prompt:
            self._transcript.say(f"> Then send:\n\n{fenced(switch.prompt)}")

    def _take_settings(self) -> None:
        settings = self.session.host.settings
        self.allows_agent_turns = settings[ACP_AGENT_TURNS]
        self._transcript.hide_thinking = settings[HIDE_THINKING]

    async def _complete_controls(self) -> None:
        """The menu of models grows once the servers have said what they have."""
        host = self.session.host
        with suppress(OmpError):
            await host.client.catalog.discover()
        self.controls.refresh_all()
