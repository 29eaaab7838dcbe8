"""Bringing a question to the screen, as a list that the user asked for or as an interruption."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from msgspec import Struct
from msgspec.structs import replace

from omp.agent.frontend import Answer, Question
from omp.base.text import printable
from omp.frontends.render.renderer import Renderer
from omp.frontends.render.style import summary, width_of
from omp.frontends.repl.attention import Attention
from omp.frontends.repl.plain import PlainScreen
from omp.frontends.repl.screen import Screen
from omp.llm.messages import View

MAX_TITLE_ROWS = 8
EXPECTING_SECONDS = 1.5
"""After a longer wait for a command's list, the user may have begun to type something else."""


class _Invocation(Struct):
    """A line that the user sent, as the tasks that it starts see it."""

    attended_at: float
    is_running_command: bool


_invocation: ContextVar[_Invocation | None] = ContextVar("invocation", default=None)


@contextmanager
def on_behalf_of(line: str) -> Iterator[None]:
    """While a slash command runs, its questions are the user's own doing."""
    invocation = _Invocation(time.monotonic(), line.startswith("/"))
    token = _invocation.set(invocation)
    try:
        yield
    finally:
        invocation.is_running_command = False  # a run that it started lives on, with this in its context
        _invocation.reset(token)


class Asker:
    def __init__(self, screen: Screen | PlainScreen, renderer: Renderer, attention: Attention) -> None:
        self.browsing = False
        """The open question is a command's, so closing it should leave the model at work."""
        self._screen = screen
        self._renderer = renderer
        self._attention = attention

    async def ask(self, question: Question) -> Answer | None:
        invocation = _invocation.get()
        expected = False
        if invocation and invocation.is_running_command and not question.tool_call_id:
            self.browsing = True
            confirms = any(option.shortcut for option in question.options)
            expected = not confirms and time.monotonic() - invocation.attended_at < EXPECTING_SECONDS
        else:
            self._attention.question_waits(question.title)
        try:
            return await self._screen.ask(self._introduced(question), expected=expected)
        finally:
            self.browsing = False
            self._attention.carry_on()
            if invocation:
                invocation.attended_at = time.monotonic()

    def _introduced(self, question: Question) -> Question:
        """Print what the live area has no room for, and return what is left to show there."""
        width = self._screen.width()
        title = question.title
        passing = ""
        if detail := question.detail:
            if detail.body or summary(detail.title, width) != detail.title:
                self._renderer.propose(detail)
            else:  # a single line comes and goes with the question; the call's own line will repeat it
                passing = f"{detail.title}\n"
        rows = sum(1 + width_of(line) // width for line in printable(title).split("\n"))
        if rows > max(2, min(MAX_TITLE_ROWS, self._screen.height() // 3)):
            self._renderer.view(View(body=title))
            title = summary(title.strip().partition("\n")[0], width - 1)
        return replace(question, title=passing + title)
