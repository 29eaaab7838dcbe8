"""The terminal: finished lines go to scrollback once; below them, a small area is redrawn."""

import asyncio
import math
import os
import sys
import time
from contextlib import suppress
from typing import Any, Protocol

import click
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
from omp.base import executables
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.text import clean, printable, strip_colours
from omp.frontends.render.style import DIM, RED, paint, summary, wants_colour
from omp.frontends.repl.application import InlineApplication
from omp.frontends.repl.choice import READING_SECONDS, TYPING_PAUSE_SECONDS, Choice
from omp.frontends.repl.history import PrivateHistory
from omp.frontends.repl.keyboard import Keyboard
from omp.frontends.repl.wrapping import WordWrap

MARK = "› "
INPUT_ROWS = 10
QUESTION_ROWS = 14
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
    @property
    def runs_command(self) -> bool: ...
    def submit(self, text: str, timing: Timing, *, literal: bool = False) -> None: ...
    def abort(self) -> None: ...
    def take_back(self) -> None: ...
    def switch_mode(self) -> None: ...
    def print_call(self, *, again: bool) -> None: ...
    def paste_image(self) -> None: ...
    def live(self) -> list[str]: ...
    def status(self) -> str: ...


class Screen:
    def __init__(self, owner: Owner, completer: Completer) -> None:
        self.owner = owner
        self.choice: Choice | None = None
        self.hint = ""
        """Stands in for the status line until the next key."""
        self._colour = wants_colour(sys.stdout)
        self._set_aside = Document()
        """The draft, while the editor holds an answer."""
        self._restored = ""
        self._early_answer = ""
        self.keyboard = Keyboard()
        self.buffer = Buffer(
            history=PrivateHistory(),
            completer=completer,
            complete_while_typing=Condition(lambda: self.answering is None),
            on_text_changed=self._forget_hint,
        )
        self.app = InlineApplication(
            input=self.keyboard,
            layout=self._layout(),
            style=Style.from_dict(_STYLE),
            color_depth=ColorDepth.ANSI_COLORS_ONLY if self._colour else ColorDepth.MONOCHROME,
        )

    async def run(self) -> None:
        asyncio.get_running_loop().set_exception_handler(self._report)
        try:
            await self.app.run_async(set_exception_handler=False, handle_sigint=False)
        except EOFError:
            pass  # the terminal is gone
        finally:
            self._close_question()
            self.buffer.append_to_history()  # a draft outlives a closed terminal or a failed start
            self.app.release()

    def exit(self) -> None:
        if self.app.is_running and not self.app.is_done:
            self.app.exit()

    def width(self) -> int:
        return max(20, self.app.output.get_size().columns)

    def height(self) -> int:
        return self.app.output.get_size().rows

    def write(self, lines: list[str]) -> None:
        self.app.print_above(self._coloured("\n".join(lines)))

    def tell_terminal(self, sequence: str) -> None:
        with suppress(OSError):  # it may be gone
            self.app.output.write_raw(sequence)
            self.app.output.flush()

    def flash(self, hint: str, seconds: float) -> None:
        def forget() -> None:
            if self.hint == hint:
                self.hint = ""
                self.refresh()

        self.hint = hint
        asyncio.get_running_loop().call_later(seconds, forget)

    def insert_word(self, word: str) -> None:
        before = self.buffer.document.char_before_cursor
        self.buffer.insert_text(f" {word}" if before.strip() else word)

    def refresh(self) -> None:
        self.app.invalidate()

    def flush(self) -> None:
        self.app.write_finished()

    def restore(self, text: str) -> None:
        """Put text back in the editor, ahead of the draft."""
        if self.answering:
            self._set_aside = _joined(text, self._set_aside.text)
        else:
            self._restored = "" if self.buffer.text else text
            self.buffer.document = _joined(text, self.buffer.text)

    def make_way_for_command(self) -> None:
        """A prompt that came back, as after `/undo`, must not turn `/redo` into a message. Up recalls it."""
        if self._restored and self.buffer.document == Document(self._restored):
            self.buffer.reset(append_to_history=True)
        self._restored = ""

    # Questions. One is shown at once, but gets the keys only when none can be meant for the draft.

    @property
    def answering(self) -> Choice | None:
        """The question, if it has the keys."""
        return self.choice if self.choice and self.choice.listening else None

    async def ask(self, question: Question, *, expected: bool) -> Answer | None:
        """`expected` is for a list that the user has just asked for, and may already be typing into."""
        choice = Choice(question)
        self.choice = choice
        self.refresh()
        try:
            if not expected or self._is_writing():
                choice.shown_at = math.inf  # until it is drawn
                await choice.wait_until(lambda: self._is_quiet(choice))
            if self.choice is choice:
                self.turn_to_question()
            return await choice.answer
        finally:
            if self.choice is choice:
                if choice.listening and self.buffer.text and not choice.is_handle(self.buffer.text):
                    self.restore(self.buffer.text)  # the question was withdrawn in the middle of an answer
                self._close_question()

    def turn_to_question(self) -> None:
        if self.choice and not self.choice.listening:
            self.choice.listening = True
            self._set_aside = self.buffer.document
            self.buffer.reset(Document(self._early_answer))
            self.refresh()

    def hold_early_answer(self) -> None:
        """It may have been meant for another question, so it will need Enter once more."""
        self._early_answer = self.buffer.text.strip()
        self.buffer.reset()

    def answer(self, typed: str) -> None:
        if choice := self.answering:
            choice.accept(typed)
            if choice.answer.done():
                self._close_question()

    def dismiss(self) -> None:
        if self.choice:
            self.choice.settle(None)
            self._close_question()

    def _close_question(self) -> None:
        if self.answering:
            self.buffer.reset(self._set_aside)
        self.choice = None
        self._early_answer = ""
        self.refresh()

    def _is_writing(self) -> bool:
        return bool(self.buffer.text) or self.app.layout.is_searching

    def _is_quiet(self, choice: Choice) -> bool:
        return (
            not self._is_writing()
            and time.monotonic() - choice.shown_at >= READING_SECONDS
            and self.keyboard.quiet_seconds >= TYPING_PAUSE_SECONDS
        )

    async def edit(self, text: str) -> str | None:
        environment = {"PATH": os.pathsep.join(executables.safe_search_path())}
        try:
            # As bytes, to which click adds no line end.
            saved = await run_in_terminal(
                lambda: click.edit(clean(text).encode(), env=environment, extension=".md"), in_executor=True
            )
        except click.ClickException as error:
            raise OmpError(f"{error.message}. Check $VISUAL or $EDITOR.") from None
        return None if saved is None else saved.decode("utf-8-sig", "replace").replace("\r\n", "\n")

    def _layout(self) -> Layout:
        search = SearchToolbar(
            ignore_case=True, backward_search_prompt="search: ", forward_search_prompt="search: "
        )
        editor = Window(
            BufferControl(
                self.buffer, [WordWrap(len(MARK))], search_buffer_control=search.control, preview_search=True
            ),
            height=Dimension(max=INPUT_ROWS),
            wrap_lines=True,
            dont_extend_height=True,
            get_line_prefix=lambda line, wraps: [("class:mark", " " * len(MARK) if line or wraps else MARK)],
        )
        above = Window(FormattedTextControl(self._above), wrap_lines=True, dont_extend_height=True)
        status = Window(FormattedTextControl(self._below), height=1)
        rows = HSplit([above, editor, search, CompletionsMenu(max_height=8), status, Window()])
        return Layout(ConditionalContainer(rows, ~is_done), editor)

    def _above(self) -> ANSI:
        rows = self.owner.live()
        room = max(2, self.height() - 2 - min(self.buffer.text.count("\n"), INPUT_ROWS - 1))
        if self.choice:
            self.choice.shown_at = min(self.choice.shown_at, time.monotonic())
            typed = self.buffer.text if self.answering else ""
            rows += self.choice.rows(typed, self.width(), min(room, QUESTION_ROWS))
        return ANSI(self._coloured("\n".join(rows[-room:]).expandtabs(4)) or " ")

    def _below(self) -> ANSI:
        return ANSI(self._coloured(paint(f"  {summary(self._guidance(), self.width() - 3)}", DIM)))

    def _guidance(self) -> str:
        if self.choice is None:
            return self.hint or self.owner.status()
        if not self.choice.listening:
            return "Enter sends your message · Ctrl-S answers first" if self._is_writing() else "one moment…"
        if self._early_answer and self.buffer.text == self._early_answer:
            return "That came very soon, so press Enter again · Esc cancels"
        arrows = "↑↓ and Enter, or " if self.choice.question.options else ""
        return f"{arrows}{self.choice.hint()} · Esc cancels"

    def _coloured(self, text: str) -> str:
        return text if self._colour else strip_colours(text)

    def _forget_hint(self, _: Buffer) -> None:
        self.hint = ""

    def _report(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if error := context.get("exception"):
            self.write([paint(printable(explain(error)), RED)])


def _joined(*texts: str) -> Document:
    return Document("\n\n".join(filter(None, texts)))
