"""One command from its start to its end, whether a call still waits for it or not."""

import asyncio
import time
from contextlib import ExitStack

from omp.agent.inbox import Item
from omp.base import secrets
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.features.shell.capture import Capture, Live
from omp.features.shell.launch import Launch
from omp.features.shell.output.redraws import final_text
from omp.llm.messages import View
from omp.workspace.running.child import Child

RECENT_BYTES = 8000
SHOWN_LINES = 20
PROMPT_SECONDS = 0.15  # of silence after an unfinished line
QUIET_SECONDS = 1.5  # of silence after a whole one
END_OF_INPUT = "\x04"
CONTROL_KEYS = ("\x03", END_OF_INPUT, "\x1a", "\x1b", "\x1c")


class Job:
    task: asyncio.Task[None]

    def __init__(self, launch: Launch, *, by_user: bool = False) -> None:
        self.launch = launch
        self.by_user = by_user
        self.held = ExitStack()
        """What lasts as long as it runs."""
        self.number = 0
        """0 while a call waits for it."""
        self.live: Live | None = None
        self.ending = ""
        """How it ended; empty while it runs."""
        self.failed = False
        self.stopping = False
        self.unread = Capture()
        self.reporting = asyncio.Lock()
        self.announcement: Item | None = None
        self._child: Child | None = None
        self._has_child = asyncio.Event()
        self._started = time.monotonic()
        self._last_output = 0.0
        self._last_taken = 0.0
        self._recent = b""
        self._was_prompting = False

    def attach(self, child: Child) -> None:
        self._child = child
        self._has_child.set()

    def add(self, chunk: bytes) -> None:
        self.unread.add(chunk)
        self._recent = (self._recent + chunk[-RECENT_BYTES:])[-RECENT_BYTES:]
        self._last_output = time.monotonic()
        if self.live:
            self.live.add(chunk)

    @property
    def state(self) -> str:
        return self.ending or f"running for {time.monotonic() - self._started:.0f} s"

    @property
    def headline(self) -> str:
        return f"Job {self.number} ({one_line(secrets.mask(self.launch.command), 60)}): {self.state}."

    def take_output(self) -> str:
        """The output since the last time. While it pours in, the last word may be half a key, and waits."""
        self._last_taken = time.monotonic()
        return self.unread.take(whole=self._last_taken - self._last_output >= PROMPT_SECONDS)

    def prompts(self, since: float = 0) -> bool:
        """Whether it has fallen silent in the midst of a line that the model has not read."""
        is_new = self._last_output > max(since, self._last_taken)
        return is_new and self._is_in_mid_line and time.monotonic() - self._last_output >= PROMPT_SECONDS

    def has_answered(self, since: float) -> bool:
        """A program that showed a prompt is done when it shows the next, however long it is silent."""
        is_quiet = time.monotonic() - max(since, self._last_output) >= QUIET_SECONDS
        return self.prompts(since) or (is_quiet and not self._was_prompting)

    @property
    def _is_in_mid_line(self) -> bool:
        return bool(self._recent.rpartition(b"\n")[2].strip())

    async def type(self, text: str) -> None:
        """Send a line, or a control key as it is."""
        if not self.launch.background:
            raise OmpError(f"Job {self.number} was started without input. Start it with `terminal: true`.")
        starting = asyncio.create_task(self._has_child.wait())
        try:
            await asyncio.wait([starting, self.task], return_when=asyncio.FIRST_COMPLETED)
        finally:
            starting.cancel()
        if self.ending or not (self._child and self._child.takes_input):
            raise OmpError(f"{self.headline} It takes no more input.")
        self._was_prompting = self.launch.terminal and self._is_in_mid_line
        if not text.endswith(("\n", *CONTROL_KEYS)):
            text += "\n"
        if self.launch.terminal:
            self._child.write(text.encode())
            return
        if "\x03" in text:
            raise OmpError(f"Job {self.number} has no terminal, so Ctrl-C means nothing to it. Stop it.")
        self._child.write(text.removesuffix(END_OF_INPUT).encode())
        if text.endswith(END_OF_INPUT):
            self._child.end_input()

    def view(self) -> View:
        output = secrets.mask(final_text(self._recent.decode(errors="replace")))
        lines = output[-RECENT_BYTES // 2 :].rstrip().split("\n")  # the half in which no key is cut
        return View(self.headline, "\n".join(lines[-SHOWN_LINES:]))
