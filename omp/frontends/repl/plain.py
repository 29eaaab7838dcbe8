"""For a terminal that cannot move its cursor (`TERM=dumb`): finished lines out, whole lines in."""

import asyncio
import os
import shutil
import signal
import sys

from omp.agent.frontend import Answer, Question
from omp.agent.inbox import Timing
from omp.base.text import printable, strip_colours
from omp.frontends.repl.choice import Choice
from omp.frontends.repl.screen import Owner


class PlainScreen:
    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._choice: Choice | None = None
        self._left = asyncio.Event()
        self._prompted = False

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_reader(sys.stdin, self._read)
        loop.add_signal_handler(signal.SIGINT, self._interrupt)
        try:
            await self._left.wait()
        finally:
            loop.remove_reader(sys.stdin)

    def exit(self) -> None:
        self._left.set()

    def width(self) -> int:
        return shutil.get_terminal_size().columns

    def write(self, lines: list[str]) -> None:
        print(strip_colours("\n".join(["", *lines] if self._prompted else lines)), flush=True)
        self._prompted = False
        self.refresh()

    def refresh(self) -> None:
        asyncio.get_running_loop().call_soon(self._prompt)

    def _prompt(self) -> None:
        waiting = self._choice or (not self._owner.busy and self._owner.status())
        if waiting and not (self._prompted or self._left.is_set()):
            print("> " if self._choice else f"\n[{printable(self._owner.status())}]\n> ", end="", flush=True)
            self._prompted = True

    def flush(self) -> None:
        """Nothing is held back here."""

    def restore(self, text: str) -> None:
        self.write([f"Not sent: {printable(text)}"])

    async def ask(self, question: Question) -> Answer | None:
        self._choice = Choice(question)
        how = "give a letter or number, or " * bool(question.options) + self._choice.hint()
        self.write(["", *self._choice.rows("", self.width(), sys.maxsize), f"({how}; Ctrl-C cancels)"])
        try:
            return await self._choice.answer
        finally:
            self._choice = None

    async def edit(self, text: str) -> str | None:
        return None

    def _read(self) -> None:
        data = os.read(sys.stdin.fileno(), 1 << 16)
        line = data.decode(errors="replace").strip()
        self._prompted = False
        if not data:
            self.exit()
        elif self._choice:
            self._choice.accept(line)
            if not self._choice.answer.done():
                self.write(["Nothing matches. Try again, or cancel with Ctrl-C."])
        elif line:
            self._owner.submit(line, Timing.STEER)
        else:
            self.refresh()

    def _interrupt(self) -> None:
        print()  # after the terminal's own `^C`
        self._prompted = False
        self._owner.abort()  # first, or the run would take the dismissal for an answer and go on
        if self._choice:
            self._choice.settle(None)
        elif not self._owner.busy:
            self.exit()
