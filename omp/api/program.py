"""The front end of a session that a Python program drives."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from pathlib import Path

from omp.agent.events import Event, MessageAdded, Notice, Outcome, RunEnded, Shown
from omp.agent.frontend import Answer, Frontend, Question
from omp.agent.report import report_of
from omp.base.errors import OmpError
from omp.llm.messages import AssistantMessage, ToolResult

Approver = Callable[[Question], bool | str | Awaitable[bool | str]]
"""True allows the call once. Text is the key of one of the question's options, or else a reason to refuse."""


class Tally:
    """What the events of one run add up to."""

    def __init__(self) -> None:
        self.replies: list[AssistantMessage] = []
        self.changed: set[Path] = set()
        self.shown: list[str] = []
        self.warnings: list[str] = []
        self.outcome: Outcome = "done"
        self.error = ""

    def add(self, event: Event) -> None:
        match event:
            case MessageAdded(AssistantMessage() as reply):
                self.replies.append(reply)
            case MessageAdded(ToolResult() as result):
                self.changed.update(map(Path, report_of(result).modified_files))
            case Notice(level, text) if level != "info":
                self.warnings.append(text)
            case Notice(_, text):
                self.shown.append(text)
            case Shown(view):
                self.shown.append(f"{view.title}\n{view.body}".strip("\n"))
            case RunEnded(outcome, error):
                self.outcome = outcome
                self.error = error


class Program(Frontend):
    def __init__(self, approve: Approver | None) -> None:
        self.interactive = approve is not None
        self.tally = Tally()
        self.listener: asyncio.Queue[Event | None] | None = None
        self._approve = approve

    def on_event(self, event: Event) -> None:
        self.tally.add(event)
        if self.listener:
            self.listener.put_nowait(event)

    async def ask(self, question: Question) -> Answer | None:
        if self._approve is None:
            return None
        try:
            verdict = self._approve(question)
            if inspect.isawaitable(verdict):
                verdict = await verdict
        except Exception as error:
            problem = (
                f"The approval callback failed ({type(error).__name__}: {error}), so nothing was allowed."
            )
            self.on_event(Notice("error", problem))
            raise OmpError(problem) from error
        keys = [option.key for option in question.options]
        if isinstance(verdict, str):
            return Answer(key=verdict) if verdict in keys else Answer(text=verdict)
        return Answer(key=keys[0]) if verdict is True and keys else None
