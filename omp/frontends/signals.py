"""Running a front end so that a signal ends it in good order."""

import asyncio
import gc
import os
import signal
import stat
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

INTERRUPTED = 130
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
START_UP_SECONDS = 0.2


class _Loop(asyncio.SelectorEventLoop):
    """Its clock stands still while omp is stopped, so Ctrl-Z makes nothing time out."""

    _stopped_for = 0.0
    _last_reading = 0.0

    def time(self) -> float:
        self._last_reading = time.monotonic()
        return self._last_reading - self._stopped_for

    def on_continue(self, *_: object) -> None:
        """No signal tells when the stop began, so all the time since the last reading is taken for it."""
        now = time.monotonic()
        self._stopped_for += now - self._last_reading
        self._last_reading = now


def run_until_signal(work: Coroutine[Any, Any, int]) -> int:
    """Return the exit code of `work`. A signal cancels it, so its `finally` blocks stop every child."""
    loop = _Loop()  # not `asyncio.run`, which would wait for threads on the way out
    asyncio.set_event_loop(loop)
    task = loop.create_task(work)
    loop.call_later(START_UP_SECONDS, _resume_collecting)
    loop.add_signal_handler(signal.SIGINT, task.cancel)
    loop.add_signal_handler(signal.SIGTERM, task.cancel)
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN and not os.isatty(1)
    if not under_nohup:
        loop.add_signal_handler(signal.SIGHUP, _hang_up, task)
    # Not through the loop, which would look at its timers first.
    on_continue = signal.signal(signal.SIGCONT, loop.on_continue)
    try:
        return loop.run_until_complete(task)
    except asyncio.CancelledError:
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGCONT, on_continue)
        for number in STOP_SIGNALS:
            loop.remove_signal_handler(number)


def _hang_up(task: asyncio.Task[int]) -> None:
    """Both the kernel and the shell send it, and the second must not cut the shutdown short."""
    _silence_closed_terminal()
    if not task.cancelling():
        task.cancel()


def _silence_closed_terminal() -> None:
    """Each write to it would fail, and so break off whatever was being saved or stopped."""
    with open(os.devnull, "wb") as nowhere:
        for descriptor in (1, 2):
            with suppress(OSError):
                if stat.S_ISCHR(os.fstat(descriptor).st_mode) and not os.isatty(descriptor):
                    os.dup2(nowhere.fileno(), descriptor)


def _resume_collecting() -> None:
    """What was imported stays for good, so no collection needs to look at it."""
    gc.freeze()
    gc.set_threshold(2000, 10, 10)
