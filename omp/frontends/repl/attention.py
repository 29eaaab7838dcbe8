"""Telling a user who looks elsewhere: the terminal's title, its bell and its notifications."""

import os
import time
from collections.abc import Callable

from omp.agent.events import Event, RunEnded, RunStarted
from omp.base import secrets
from omp.base.text import one_line

LONG_WORK_SECONDS = 10
BELL = "\a"
SAVE_TITLE = "\x1b[22;0t"
RESTORE_TITLE = "\x1b]2;\x1b\\\x1b[23;0t"  # cleared first, for a terminal that saved none
_NOTIFYING_PROGRAMS = ("iTerm.app", "WezTerm", "ghostty")
_NOTIFYING_TERMS = ("xterm-kitty", "xterm-ghostty", "foot")


class Attention:
    def __init__(self, send: Callable[[str], None], place: str) -> None:
        self.notifies = True
        self.sets_title = True
        self._send = send
        self._place = one_line(place, 40)
        self._title = ""
        self._working = False
        self._left_alone_at = 0.0

    def on_event(self, event: Event) -> None:
        match event:
            case RunStarted():
                self._working = True
                self.carry_on()
            case RunEnded(outcome):
                if outcome != "aborted" and time.monotonic() - self._left_alone_at >= LONG_WORK_SECONDS:
                    self._notify("The work is done." if outcome == "done" else "The work failed.")
                self._working = False
                self._show("failed" if outcome == "failed" else "ready")

    def question_waits(self, question: str) -> None:
        self._show("needs you")
        self._notify(question)

    def carry_on(self) -> None:
        """The user has just been here, and no question waits."""
        self._left_alone_at = time.monotonic()
        self._show("working" if self._working else "ready")

    def close(self) -> None:
        if self._title:
            self._send(RESTORE_TITLE)

    def _show(self, state: str) -> None:
        title = f"omp: {state} · {self._place}"
        if not self.sets_title or title == self._title:
            return
        if not self._title:
            self._send(SAVE_TITLE)
        self._title = title
        self._send(f"\x1b]2;{title}\x1b\\")

    def _notify(self, text: str) -> None:
        if not self.notifies:
            return
        if _shows_notifications():
            self._send(f"\x1b]9;omp · {self._place}: {one_line(secrets.mask(text))}\x1b\\")
        else:
            self._send(BELL)


def _shows_notifications() -> bool:
    """No query tells. A multiplexer drops the sequence, but passes a bell on."""
    term = os.environ.get("TERM", "")
    if os.environ.get("TMUX") or term.startswith(("screen", "tmux", "dumb")):
        return False
    return os.environ.get("TERM_PROGRAM") in _NOTIFYING_PROGRAMS or term.startswith(_NOTIFYING_TERMS)
