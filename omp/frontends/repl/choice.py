"""A question while it is being answered."""

import asyncio
import time
from collections.abc import Callable

from omp.agent.frontend import Answer, Option, Question
from omp.base.text import printable
from omp.frontends.render.style import BOLD, CYAN, DIM, clip, paint, wrap

MAX_LABEL_COLUMNS = 400
READING_SECONDS = 0.5
"""Keys that come sooner after a question were on their way before it was seen."""
TYPING_PAUSE_SECONDS = 0.8


class Choice:
    """Arrows select. Typing gives a shortcut, a number, free text or, in a plain list, a filter."""

    def __init__(self, question: Question) -> None:
        self.question = question
        self.answer: asyncio.Future[Answer | None] = asyncio.get_running_loop().create_future()
        self.listening = False
        """Until then, keys belong to the user's own message."""
        self.shown_at = time.monotonic()
        self._selected = 0

    async def wait_until(self, is_quiet: Callable[[], bool]) -> None:
        """Return once the keys are free for the question, or it no longer needs that."""
        while not (self.listening or self.answer.done() or is_quiet()):
            await asyncio.wait([self.answer], timeout=0.05)

    def is_handle(self, typed: str) -> bool:
        """Whether this is the letter or number of an option, and so no message for the model."""
        return typed.strip().lower() in map(self._handle, self.question.options)

    def move(self, step: int) -> None:
        self._selected += step

    def accept(self, typed: str) -> None:
        if option := self._meant(typed):
            self.settle(Answer(option.key))
        elif typed.strip() and self.question.free_text:
            self.settle(Answer(text=typed.strip()))

    def settle(self, answer: Answer | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)

    def rows(self, typed: str, width: int, height: int) -> list[str]:
        """The title and the options around the selected one, which is given more than one row."""
        options = self._matching(typed)
        meant = self._meant(typed)
        lines = printable(self.question.title).split("\n")
        title = [row for line in lines for row in wrap(paint(line, BOLD), width)]
        if self.question.options and not options:
            return [*title, paint("     Nothing matches.", DIM)]
        selected = self._selected_rows(meant, width) if meant else [""]
        room = height - len(title) - len(selected) + 1
        visible = len(options) if len(options) <= room else max(1, room - 1)
        first = max(0, options.index(meant) - visible + 1) if meant else 0
        rows = title
        for option in options[first : first + visible]:
            label = _label(option, width - 6)
            rows += selected if option is meant else [f" {self._handle(option):>2}  {label}"]
        if visible < room and (hidden := len(options) - first - visible) > 0:
            rows.append(paint(f"     … {hidden} more", DIM))
        return rows

    def hint(self) -> str:
        return f"type {self.question.free_text}" if self.question.free_text else "type to filter"

    def _selected_rows(self, option: Option, width: int) -> list[str]:
        mark = f"❯{self._handle(option):>2}  "
        rows = wrap(_label(option, MAX_LABEL_COLUMNS), width - 1, mark, " " * len(mark), hard=True)
        return [paint(row, CYAN if self.listening else DIM) for row in rows]

    def _handle(self, option: Option) -> str:
        return option.shortcut or str(self.question.options.index(option) + 1)

    def _matching(self, typed: str) -> list[Option]:
        options = self.question.options
        if self.question.free_text or self._named(typed):
            return list(options)
        return [
            option
            for option in options
            if all(word in option.label.lower() for word in typed.lower().split())
        ]

    def _named(self, typed: str) -> Option | None:
        """A label wins over a place in the list: among 4, 2 and 1, the answer `1` is not 4."""
        options = self.question.options
        names = {option.key.lower(): option for option in options}
        names |= {str(number): option for number, option in enumerate(options, 1)}
        names |= {name.lower(): option for option in options for name in (option.label, option.shortcut)}
        return names.get(typed.strip().lower()) if typed.strip() else None

    def _meant(self, typed: str) -> Option | None:
        named = self._named(typed)
        if named or (typed.strip() and self.question.free_text):
            return named
        options = self._matching(typed)
        return options[self._selected % len(options)] if options else None


def _label(option: Option, width: int) -> str:
    return clip(printable(option.label[: 2 * MAX_LABEL_COLUMNS]).replace("\n", " "), width)
