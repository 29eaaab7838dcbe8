"""Locks between processes, which the operating system frees when their holder dies."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from omp.base.storage import make_private_dir

POLL_SECONDS = 0.02


def try_take(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_held(path: Path) -> bool:
    """Whether some omp, even this one, has the file to itself, as it has an open session."""
    try:
        with path.open("rb") as file:
            return not try_take(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


@asynccontextmanager
async def lease(path: Path, on_wait: Callable[[str], object] = lambda _: None) -> AsyncIterator[None]:
    """Have a folder, or a file that is made if need be, to oneself. Waiting leaves the event loop free."""
    make_private_dir(path.parent)
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o600)
    try:
        while not try_take(descriptor):
            on_wait("Waiting for another omp to finish…")
            await asyncio.sleep(POLL_SECONDS)
        yield
    finally:
        os.close(descriptor)
