"""Empty files and folders that exist only so that something can be mounted on them."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# The sticky bit tells them from the user's own.
FOLDER_MODE = stat.S_IFDIR | stat.S_ISVTX | 0o700
FILE_MODE = stat.S_IFREG | stat.S_ISVTX | 0o400


def is_placeholder(status: os.stat_result) -> bool:
    return status.st_mode & ~stat.S_ISGID in (FOLDER_MODE, FILE_MODE)


@contextmanager
def mount_point(path: str, *, is_folder: bool = True) -> Iterator[None]:
    """Make sure that `path` exists meanwhile, and is no link.

    Removing a placeholder would free it in every sandbox, so each holds a lock, and the last removes it.
    """
    handle = _hold(path, is_folder)
    try:
        yield
    finally:
        _release(path, handle)


def clear_away(path: str) -> None:
    """Remove one that a killed omp has left."""
    with suppress(OSError):
        if is_placeholder(os.lstat(path)):
            _release(path, os.open(path, os.O_RDONLY | os.O_NOFOLLOW))


def _release(path: str, handle: int) -> None:
    with suppress(OSError):
        status = os.fstat(handle)
        if is_placeholder(status):
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if stat.S_ISDIR(status.st_mode):
                os.rmdir(path)
            elif not status.st_size:
                os.unlink(path)
    os.close(handle)


def _hold(path: str, is_folder: bool) -> int:
    while True:
        with suppress(FileExistsError):
            if is_folder:
                os.mkdir(path, stat.S_IMODE(FOLDER_MODE))
            else:
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, stat.S_IMODE(FILE_MODE)))
        try:
            handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except FileNotFoundError:
            continue
        if not is_placeholder(os.fstat(handle)):
            return handle
        fcntl.flock(handle, fcntl.LOCK_SH)
        if os.fstat(handle).st_nlink:
            return handle
        os.close(handle)  # its last holder has just removed it
