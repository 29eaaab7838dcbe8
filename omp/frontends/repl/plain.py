"""For a terminal that cannot move its cursor (`TERM=dumb`): finished lines out, whole lines in."""

import asyncio
import os
import shutil
import signal
import sys
import termios
import time

from omp.agent.frontend import Answer, Question
from omp.agent.inbox import Timing
from omp.base.text import printable, strip_colours
from omp.frontends.repl.attention import BELL
from omp.frontends.repl.choice import READING_SECONDS, Choice
from omp.frontends.repl.screen import Owner

READ_BYTES = 1 << 16
_LOCAL_MODES = 3
_CHARACTERS = 6


class PlainScreen:
    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._choice: Choice | None = None
        self._left = asyncio.Event()
        self._prompted = False
        self._begun = b""
        """The start of a line that was being typed when a question came."""
        self._last_heard = 0.0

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

    def height(self) -> int:
        return shutil.get_terminal_size().lines

    def write(self, lines: list[str]) -> None:
        print(strip_colours("\n".join(["", *lines] if self._prompted else lines)), flush=True)
        self._prompted = False
        self.refresh()

    def tell_terminal(self, sequence: str) -> None:
        if sequence == BELL:
            print(BELL, end="", flush=True)

    def refresh(self) -> None:
        asyncio.get_running_loop().call_soon(self._prompt)

    def flush(self) -> None:
        """Nothing is held back here."""

    def restore(self, text: str) -> None:
        self.write([f"Not sent: {printable(text)}"])

    async def ask(self, question: Question, *, expected: bool) -> Answer | None:
        choice = Choice(question)
        self._choice = choice
        self.write(["", *choice.rows("", self.width(), sys.maxsize)])
        try:
            await choice.wait_until(self._is_quiet)
            choice.listening = True
            how = f"give a letter or number, or {choice.hint()}" if question.options else choice.hint()
            if not choice.answer.done():
                self.write([f"({how}; Ctrl-C cancels)"])
            return await choice.answer
        finally:
            self._choice = None

    async def edit(self, text: str) -> str | None:
        return None

    def _is_quiet(self) -> bool:
        assert self._choice
        if time.monotonic() - max(self._last_heard, self._choice.shown_at) < READING_SECONDS:
            return False
        if not self._begun and (typed := _take_unfinished_line()):
            self._take(typed)
            self.write(["(finish the line that you began; the question waits)"])
            return False
        return not self._begun

    def _prompt(self) -> None:
        if self._prompted or self._left.is_set():
            return
        if self._choice and self._choice.listening:
            print("> ", end="", flush=True)
            self._prompted = True
        elif not (self._choice or self._owner.busy) and (status := self._owner.status()):
            print(f"\n[{printable(status)}]\n> ", end="", flush=True)
            self._prompted = True

    def _read(self) -> None:
        if data := os.read(sys.stdin.fileno(), READ_BYTES):
            self._take(data)
        else:
            self.exit()

    def _take(self, data: bytes) -> None:
        self._last_heard = time.monotonic()
        *lines, self._begun = (self._begun + data).split(b"\n")
        for line in lines:
            self._prompted = False
            self._on_line(line.decode(errors="replace").strip())

    def _on_line(self, line: str) -> None:
        choice = self._choice
        if choice and choice.listening:
            if line:  # Enter alone would take the first option
                choice.accept(line)
            if not choice.answer.done():
                self.write(["Nothing matches. Try again, or cancel with Ctrl-C."])
        elif choice and choice.is_handle(line):
            self.write(["(that came too soon to be an answer)"])
        elif line:
            self._owner.submit(line, Timing.STEER)
        else:
            self.refresh()

    def _interrupt(self) -> None:
        print()  # after the terminal's own `^C`
        self._prompted = False
        self._begun = b""
        self._owner.abort()  # first, or the run would take the dismissal for an answer and go on
        if self._choice:
            self._choice.settle(None)
        elif not self._owner.busy:
            self.exit()


def _take_unfinished_line() -> bytes:
    """The terminal keeps a line to itself until Enter, unless its line editing is turned off for a moment."""
    descriptor = sys.stdin.fileno()
    usual = termios.tcgetattr(descriptor)
    immediate = termios.tcgetattr(descriptor)
    immediate[_LOCAL_MODES] &= ~termios.ICANON
    immediate[_CHARACTERS][termios.VMIN] = 0
    immediate[_CHARACTERS][termios.VTIME] = 0
    termios.tcsetattr(descriptor, termios.TCSANOW, immediate)
    try:
        return os.read(descriptor, READ_BYTES)
    finally:
        termios.tcsetattr(descriptor, termios.TCSANOW, usual)
