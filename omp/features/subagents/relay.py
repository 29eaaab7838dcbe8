"""A subagent's front end: it passes questions and warnings up, and sums the rest up in one line."""

from pathlib import Path

import msgspec

from omp.agent.events import Event, MessageAdded, Notice, Progress, RunEnded, ToolStarted
from omp.agent.frontend import Answer, Frontend, Question
from omp.agent.host import Host
from omp.base import secrets
from omp.base.text import count, one_line
from omp.llm.messages import AssistantMessage, text_of


class Relay(Frontend):
    def __init__(self, parent: Host, name: str, task: str) -> None:
        self._parent = parent
        self._name = name
        self._task = one_line(secrets.mask(task), 30)
        self.interactive = parent.frontend.interactive
        self.error = ""
        self.written: set[Path] = set()
        """The files that its tools set out to change."""
        self._calls = 0
        self._answers: list[str] = []
        self._last_words = ""

    @property
    def effort(self) -> str:
        return count(self._calls, "call")

    def answers(self) -> list[str]:
        """A late message draws a second answer, which must not replace the first."""
        return list(filter(None, [*self._answers, self._last_words]))

    def show(self, activity: str) -> None:
        self._parent.emit(Progress(self._name, one_line(f"{self._name} · {self._task} · {activity}", 200)))

    def on_event(self, event: Event) -> None:
        match event:
            case ToolStarted(_, title, tier, paths):
                self._calls += 1
                if tier == "write":
                    self.written.update(map(Path, paths))
                self.show(f"{self.effort} · {secrets.mask(title)}")
            case MessageAdded(AssistantMessage() as reply) if text := text_of(reply.content).strip():
                if reply.stop_reason == "stop" and not reply.calls:
                    self._answers.append(text)
                    text = ""
                self._last_words = text
            case Notice(level, text) if level != "info":
                self._parent.emit(Notice(level, f"{self._name}: {text}"))
            case Progress():
                self._parent.emit(event)
            case RunEnded(_, error):
                self.error = error

    async def ask(self, question: Question) -> Answer | None:
        self.show("waiting for you")
        try:
            title = f"{self._name}: {question.title}"
            return await self._parent.ask(msgspec.structs.replace(question, title=title))
        finally:
            self.show(self.effort)

    async def unsaved_text(self, path: Path) -> str | None:
        return await self._parent.frontend.unsaved_text(path)
