"""A command's output: bounded in memory, and shown while it comes."""

import asyncio
import re
from collections.abc import Callable

from omp.base import secrets
from omp.base.text import strip_colours

HEAD_BYTES = 4 << 20
TAIL_BYTES = 256 << 10
FAILURE_BYTES = 64 << 10
FAILURE_LINE_BYTES = 1000
FAILURE_WORDS = (
    b"FAIL",
    b"ERROR",
    b"Error:",
    b"error:",
    b"error[",
    b"FATAL",
    b"panic",
    b"not ok",
    b"Traceback",
)
LIVE_BYTES = 16 << 10
LIVE_SECONDS = 0.05
LONGEST_KEY = 512


class Capture:
    """Keeps the start and the end of an output of any size, and the failures in between."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._failures = bytearray()
        self._total = 0

    def add(self, chunk: bytes) -> None:
        self._total += len(chunk)
        room = HEAD_BYTES - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        if (excess := len(self._tail) - TAIL_BYTES) > 0:
            end = self._tail.find(b"\n", excess, excess + FAILURE_LINE_BYTES) + 1 or excess
            self._sift(self._tail[:end])
            del self._tail[:end]

    def _sift(self, dropped: bytearray) -> None:
        """This sees every byte of a flood, so it looks only for a few loud words."""
        if len(self._failures) >= FAILURE_BYTES or not any(word in dropped for word in FAILURE_WORDS):
            return
        for line in dropped.split(b"\n"):
            if len(self._failures) < FAILURE_BYTES and any(word in line for word in FAILURE_WORDS):
                if len(line) > FAILURE_LINE_BYTES:
                    del line[FAILURE_LINE_BYTES:]
                    del line[_last_word(line) :]
                self._failures += line + b"\n"

    def text(self) -> str:
        head = self._head
        tail = self._tail
        if self._total == len(head) + len(tail):
            return _as_text(head + tail)
        head = head[: _last_word(head)]
        tail = tail[_first_word(tail) :]
        gap = f"[{self._total - len(head) - len(tail):,} bytes were not kept]\n"
        if self._failures:
            gap += f"[Among them:]\n{_as_text(self._failures)}[The end:]\n"
        return f"{_as_text(head)}\n{gap}{_as_text(tail)}"

    def take(self, *, whole: bool = False) -> str:
        """Hand over the text so far and start afresh. Unless `whole`, a word that may be unfinished stays."""
        unfinished = self._tail or self._head
        rest = b"" if whole else bytes(unfinished[_last_word(unfinished) :])
        del unfinished[len(unfinished) - len(rest) :]
        self._total -= len(rest)
        text = self.text()
        self._head = bytearray(rest)
        self._tail = bytearray()
        self._failures = bytearray()
        self._total = len(rest)
        return text


class Live:
    """Passes output on in batches with keys masked. Of a flood, each batch is only the end."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._pending = bytearray()
        self._fresh = False
        self._timer: asyncio.TimerHandle | None = None

    def add(self, chunk: bytes) -> None:
        self._pending += chunk
        if len(self._pending) > LIVE_BYTES:
            del self._pending[:-LIVE_BYTES]
            del self._pending[: _first_word(self._pending)]
        self._fresh = True
        self._schedule()

    def flush(self) -> None:
        self._send(len(self._pending))

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _schedule(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(LIVE_SECONDS, self._tick)

    def _tick(self) -> None:
        self._send(_last_word(self._pending) if self._fresh else len(self._pending))
        self._timer = None
        self._fresh = False
        if self._pending:
            self._schedule()

    def _send(self, size: int) -> None:
        if size:
            self._show(secrets.mask(_as_text(self._pending[:size])))
            del self._pending[:size]


def _as_text(data: bytearray) -> str:
    return strip_colours(data.decode(errors="replace"))


# Output is cut between words where it can be, since no mask would match half a key.


def _first_word(data: bytearray) -> int:
    """Where the first word ends."""
    gap = re.search(rb"\s", data[:LONGEST_KEY])
    return gap.start() if gap else 0


def _last_word(data: bytearray) -> int:
    """Where the last word starts."""
    end = data[-LONGEST_KEY:]
    gap = re.search(rb"\s", end[::-1])
    if gap is None:
        return 0 if len(data) < LONGEST_KEY else len(data)
    return len(data) - gap.start()
