"""The terminal: finished lines go to scrollback once; below them, a small area is redrawn."""

import asyncio
import sys
import time
from typing import Any, Protocol

from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_done
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.layout import (
    BufferControl,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

from omp.agent.frontend import Answer, Question
from omp.agent.inbox import Timing
from omp.base.reporting import explain
from omp.base.text import printable, strip_colours
from omp.frontends.render.style import DIM, RED, paint, summary, wants_colour
from omp.frontends.repl import keys
from omp.frontends.repl.application import InlineApplication
from omp.frontends.repl.choice import Choice
from omp.frontends.repl.history import PrivateHistory

INPUT_ROWS = 10
QUESTION_ROWS = 14
TYPING_PAUSE_SECONDS = 0.8
_STYLE = {
    "mark": "ansicyan bold",
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": "bg:default fg:ansicyan bold reverse",
    "completion-menu.meta.completion": "bg:default fg:default dim",
    "completion-menu.meta.completion.current": "bg:default fg:default",
}


class Owner(Protocol):
    @property
    def busy(self) -> bool: ...
    def submit(self, text: str, timing: Timing, *, literal: bool = False) -> None: ...
    def abort(self) -> None: ...
    def take_back(self) -> None: ...
    def live(self) -> list[str]: ...
    def status(self) -> str: ...


class Screen:
    def __init__(self, owner: Owner, completer: Completer) -> None:
        self.owner = owner
        self.choice: Choice | None = None
        self.hint = ""
        """Stands in for the status line until the next key."""
        self._colour = wants_colour(sys.stdout)
        self._last_typed = 0.0
        self._draft = Document()
        self.buffer = Buffer(
            history=PrivateHistory(),
            completer=completer,
            complete_while_typing=Condition(lambda: self.choice is None),
            tempfile_suffix=".md",
            on_text_insert=self._note_typing,
        )
        self.app = InlineApplication(
            layout=self._layout(),
            style=Style.from_dict(_STYLE),
            key_bindings=keys.bindings(self),
            color_depth=ColorDepth.ANSI_COLORS_ONLY if self._colour else ColorDepth.MONOCHROME,
        )
        keys.make_escape_prompt(self.app)

    async def run(self) -> None:
        asyncio.get_running_loop().set_exception_handler(self._report)
        try:
            await self.app.run_async(set_exception_handler=False, handle_sigint=False)
        except EOFError:
            pass  # the terminal is gone
        finally:
            self.buffer.append_to_history()  # a draft outlives a closed terminal or a failed start
            self.app.release()

    def exit(self) -> None:
        if self.app.is_running and not self.app.is_done:
            self.app.exit()

    def width(self) -> int:
        return max(20, self.app.output.get_size().columns)

    def write(self, lines: list[str]) -> None:
        self.app.print_above(self._coloured("\n".join(lines)))

    def refresh(self) -> None:
        self.app.invalidate()

    def flush(self) -> None:
        self.app.write_finished()

    def restore(self, text: str) -> None:
        """Put text back in the editor, ahead of the draft."""
        if self.choice:
            self._draft = Document("\n\n".join(filter(None, (text, self._draft.text))))
        else:
            self.buffer.document = Document("\n\n".join(filter(None, (text, self.buffer.text))))

    async def ask(self, question: Question) -> Answer | None:
        # Keys that were meant for the draft must not answer the question.
        while self.choice or (
            self.buffer.text and time.monotonic() - self._last_typed < TYPING_PAUSE_SECONDS
        ):
            await asyncio.sleep(0.05)
        self.choice = Choice(question)
        self._draft = self.buffer.document
        self.buffer.reset()
        self.refresh()
        try:
            return await self.choice.answer
        finally:
            self.choice = None
            self.buffer.reset(self._draft)
            self.refresh()

    async def edit(self, text: str) -> str | None:
        import click

        return await run_in_terminal(lambda: click.edit(text, extension=".md"), in_executor=True)

    def _layout(self) -> Layout:
        search = SearchToolbar(
            ignore_case=True, backward_search_prompt="search: ", forward_search_prompt="search: "
        )
        editor = Window(
            BufferControl(self.buffer, search_buffer_control=search.control, preview_search=True),
            height=Dimension(max=INPUT_ROWS),
            wrap_lines=True,
            dont_extend_height=True,
            get_line_prefix=lambda line, wraps: [("class:mark", "  " if line or wraps else "› ")],
        )
        above = Window(FormattedTextControl(self._above), wrap_lines=True, dont_extend_height=True)
        status = Window(FormattedTextControl(self._below), height=1)
        rows = HSplit([above, editor, search, CompletionsMenu(max_height=8), status, Window()])
        return Layout(ConditionalContainer(rows, ~is_done), editor)

    def _above(self) -> ANSI:
        rows = self.owner.live()
        room = max(2, self.app.output.get_size().rows - 2 - min(self.buffer.text.count("\n"), INPUT_ROWS - 1))
        if self.choice:
            rows += self.choice.rows(self.buffer.text, self.width(), min(room, QUESTION_ROWS))
        return ANSI(self._coloured("\n".join(rows[-room:]).expandtabs(4)) or " ")

    def _below(self) -> ANSI:
        if self.choice:
            arrows = "↑↓ and Enter, or " if self.choice.question.options else ""
            text = f"{arrows}{self.choice.hint()} · Esc cancels"
        else:
            text = self.hint or self.owner.status()
        return ANSI(self._coloured(paint(f"  {summary(text, self.width() - 3)}", DIM)))

    def _coloured(self, text: str) -> str:
        return text if self._colour else strip_colours(text)

    def _note_typing(self, _: Buffer) -> None:
        self._last_typed = time.monotonic()

    def _report(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if error := context.get("exception"):
            self.write([paint(printable(explain(error)), RED)])
