"""Learning from the kernel which folders have changed, which in a large project beats asking each one."""

import ctypes
import os
import struct
import sys
from contextlib import suppress
from pathlib import Path

# From inotify(7).
IN_MODIFY = 0x2
IN_ATTRIB = 0x4
IN_CLOSE_WRITE = 0x8
IN_MOVE = 0xC0
IN_CREATE = 0x100
IN_DELETE = 0x200
IN_DELETE_SELF = 0x400
IN_Q_OVERFLOW = 0x4000
IN_DONT_FOLLOW = 0x2000000
IN_ISDIR = 0x40000000
WANTED = IN_ATTRIB | IN_MOVE | IN_CREATE | IN_DELETE | IN_DELETE_SELF | IN_DONT_FOLLOW
EVENT = "iIII"
SHARE_OF_WATCHES = 4  # the user's editor and dev server need them too


class Watcher:
    """A folder that cannot be watched is just never `quiet`, and so is each one outside Linux."""

    def __init__(self, *, contents: bool = False) -> None:
        """With `contents`, a write to one of its files changes a folder too."""
        self._wanted = WANTED | IN_MODIFY | IN_CLOSE_WRITE if contents else WANTED
        self.quiet: set[str] = set()
        """The folders that have not changed since `watch`, as of the last `poll`."""
        self._libc = ctypes.CDLL(None)
        self._handle = -1
        if sys.platform == "linux":
            self._handle = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._folders: dict[int, str] = {}
        self._limit = 0
        if self._handle >= 0:
            with suppress(OSError):
                allowed = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text())
                self._limit = allowed // SHARE_OF_WATCHES

    def watch(self, folder: str) -> None:
        """Call it before looking at the folder, so that no change falls in between."""
        if len(self._folders) < self._limit:
            number = self._libc.inotify_add_watch(self._handle, os.fsencode(folder), self._wanted)
            if number >= 0:
                self.quiet.discard(self._folders.get(number, ""))
                self._folders[number] = folder
                self.quiet.add(folder)

    def poll(self) -> None:
        with suppress(BlockingIOError):
            while self._limit and (events := os.read(self._handle, 1 << 16)):
                offset = 0
                while offset < len(events):
                    number, kind, _, name_size = struct.unpack_from(EVENT, events, offset)
                    offset += struct.calcsize(EVENT) + name_size
                    self.quiet.discard(self._folders.get(number, ""))
                    if kind & IN_DELETE_SELF:
                        self._folders.pop(number, None)
                    if kind & IN_Q_OVERFLOW or (kind & IN_MOVE and kind & IN_ISDIR):
                        self.quiet.clear()  # events are lost, or paths now mean other folders

    def close(self) -> None:
        if self._handle >= 0:
            os.close(self._handle)
        self._handle = -1
        self._limit = 0
