"""Loading the protocol's SDK, for OAuth. That takes most of a second, in which keys must still be echoed."""

import asyncio
import gc
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import import_module

SWITCH_SECONDS = 0.0002  # the event loop waits this long for the interpreter after each system call


async def load() -> None:
    await asyncio.shield(asyncio.wrap_future(_loading()))


@cache
def _loading() -> "Future[None]":
    """Not tied to an event loop, since a program may run several."""
    thread = ThreadPoolExecutor(1)
    loading = thread.submit(_import)
    thread.shutdown(wait=False)
    return loading


def _import() -> None:
    usual = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.disable()  # a collection among so many new objects would stop every thread, and free next to nothing
    try:
        import_module("omp.features.mcp.oauth")
    finally:
        gc.freeze()
        gc.enable()
        sys.setswitchinterval(usual)
