"""Running a front end so that a signal ends it in good order."""

import asyncio
import gc
import signal
from collections.abc import Coroutine
from typing import Any

INTERRUPTED = 130
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
START_UP_SECONDS = 0.2


def run_until_signal(work: Coroutine[Any, Any, int]) -> int:
    """Return the exit code of `work`. A signal cancels it, so its `finally` blocks stop every child."""
    loop = asyncio.new_event_loop()  # not `asyncio.run`, which would wait for threads on the way out
    asyncio.set_event_loop(loop)
    task = loop.create_task(work)
    for number in STOP_SIGNALS:
        loop.add_signal_handler(number, task.cancel)
    loop.call_later(START_UP_SECONDS, _resume_collecting)
    try:
        return loop.run_until_complete(task)
    except asyncio.CancelledError:
        return INTERRUPTED
    finally:
        for number in STOP_SIGNALS:
            loop.remove_signal_handler(number)


def _resume_collecting() -> None:
    """What was imported stays for good, so no collection needs to look at it."""
    gc.freeze()
    gc.set_threshold(2000, 10, 10)
