"""The advisor's own session: read-only, with its own log and id, and one tool to speak through."""

from collections.abc import Iterable
from typing import Any

from omp.agent import overflow
from omp.agent.events import Event, RunEnded
from omp.agent.extension import Extension
from omp.agent.frontend import Frontend
from omp.agent.host import Helper, Host
from omp.agent.log.entries import CustomEntry
from omp.agent.options import Options
from omp.agent.tool import Arguments, Output, Tool, ToolContext
from omp.base.errors import OmpError
from omp.base.text import clean, prompt_beside
from omp.features.advisor import transcript
from omp.features.advisor.courier import Courier
from omp.features.advisor.routing import Note, Severity
from omp.features.advisor.screening import objection
from omp.llm.messages import Message, View
from omp.llm.settings import ROLES
from omp.workspace.sources import guidance

TOOLS = frozenset({"read", "grep", "glob", "advise"})
ATTEMPTS = 3
MAX_TURNS = 8
MAX_NOTE_CHARS = 4000
GO_ON = "That review broke off. Send any notes that you have, and end it."


class Reviewer(Frontend):
    """Nobody is behind this front end, so what would need approval is denied."""

    def __init__(self, host: Host, courier: Courier) -> None:
        self._host = host
        self._courier = courier
        self._session: Helper | None = None
        self._error = ""
        watchdog = guidance.sections(host.project, host.cwd, ("WATCHDOG.md",), host.warn)
        self._instructions = "\n\n".join([prompt_beside(__file__, "advisor"), *watchdog])

    def on_event(self, event: Event) -> None:
        if isinstance(event, RunEnded):
            self._error = event.error

    async def review(self, batch: list[Message], *, unfinished: bool) -> None:
        messages = self._host.log.messages
        earlier = [] if self._session else messages[: max(len(messages) - len(batch), 0)]
        session = self._session or await self._open()
        self._session = session
        self._advise.unfinished = unfinished
        room = overflow.result_budget(session.host)
        update = transcript.update(earlier, batch, room, unfinished=unfinished)
        for prompt in (update, *[GO_ON] * (ATTEMPTS - 1)):
            session.send(prompt)
            if await session.wait() == "done":
                return
        raise OmpError(self._error)

    async def close(self) -> None:
        session = self._session
        self._session = None
        if session:
            await session.close()

    async def _open(self) -> Helper:
        host = self._host
        options = Options(
            cwd=host.cwd,
            read_only=True,
            max_turns=MAX_TURNS,
            model=host.settings[ROLES["advisor"]],
            tools=TOOLS,
            instructions=self._instructions,
        )
        return await host.open_helper(options, self, self._equip)

    def _equip(self, own: Host) -> Extension:
        self._advise = Advise(own, self._host, self._courier)
        return _Advising(own, self._advise)


class AdviseArguments(Arguments, frozen=True):
    note: str
    severity: Severity = "nit"


class Advise(Tool[AdviseArguments]):
    name = "advise"
    description = (
        "Send one note to the agent and the user: what is wrong, where (path:line), and what to do, in a "
        "few sentences."
    )
    tier = "read"

    def __init__(self, own: Host, reviewed: Host, courier: Courier) -> None:
        self._own = own
        self._reviewed = reviewed
        self._courier = courier
        self.unfinished = False

    async def run(self, arguments: AdviseArguments, context: ToolContext) -> Output:
        note = Note(clean(arguments.note).strip()[:MAX_NOTE_CHARS], arguments.severity)
        if reason := objection(self._own.log.messages, TOOLS):
            warning = f"The advisor's {note.severity} was kept from the agent, since {reason}"
            self._reviewed.record(CustomEntry("advisor", view=View(warning, note.text, "card")))
            raise OmpError(f"Discarded, since {reason}.")
        if self._courier.take(note, unfinished=self.unfinished) == "drop":
            return Output("Dropped: it repeats a note, says nothing, or is over this review's limit.")
        return Output("Noted.")


class _Advising(Extension):
    def __init__(self, host: Host, advise: Advise) -> None:
        super().__init__(host)
        self._advise = advise

    def tools(self) -> Iterable[Tool[Any]]:
        return [self._advise]
