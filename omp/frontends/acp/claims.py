"""Keeping a thread to one editor at a time. A session's file has a lock, but only from its first message."""

import errno
import fcntl
import hashlib
import os

from omp.base import paths, storage
from omp.base.errors import OmpError


class Claims:
    """Each id locks one byte of a file that stays empty, so nothing is left behind by a crash."""

    def __init__(self) -> None:
        self._file: int | None = None

    def take(self, session_id: str) -> None:
        if self._file is None:
            path = storage.make_private_dir(paths.home()) / "threads.lock"
            self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _place(session_id))
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EAGAIN):
                raise
            raise OmpError(f"Session {session_id} is open in another omp. Close that first.") from None

    def release(self, session_id: str) -> None:
        if self._file is not None:
            fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _place(session_id))


def _place(session_id: str) -> int:
    return int.from_bytes(hashlib.sha256(session_id.encode(errors="replace")).digest()[:7])
