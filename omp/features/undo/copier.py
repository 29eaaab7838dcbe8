"""Copying files into the store, as far as there is room."""

import errno
import os
import stat

from msgspec import Struct

from omp.base import paths, storage
from omp.features.undo.blobs import SMALL_BYTES, Blobs, id_of_bytes, id_of_file, open_plainly
from omp.features.undo.changes import LINK_MODE, NO_COPY, Version
from omp.features.undo.scanner import STAMP, size_of, stamp_of

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MAX_COPIES = 200_000
SPARE_BYTES = 500 << 20  # undo must not be what fills a disk


class Gap(Struct, frozen=True):
    """Why a file or a folder is not covered."""

    why: str
    remedy: str


class Copier:
    def __init__(self, blobs: Blobs, secrets: Blobs, limit_bytes: int) -> None:
        """Secret files go to `secrets`, which lasts only while the step is open."""
        self.gaps: dict[bytes, Gap] = {}
        self.added_bytes = 0
        self._blobs = blobs
        self._secrets = secrets
        self._limit_bytes = limit_bytes
        self._room = limit_bytes * 3 // 4
        self._copies = 0

    def count(self, size: int, copies: int = 1) -> None:
        """Room is taken by present files, or with negative numbers given back."""
        self._room -= size
        self._copies += copies

    def copy(self, name: bytes, stamp: bytes) -> str:
        """The id of the file's content. Without a copy, it is a stand-in, and `gaps` says why."""
        if self._copies >= MAX_COPIES:
            self.gaps[name] = Gap(f"it copies {MAX_COPIES:,} files at most", "move files out of the project")
            return stand_in(name)
        blob = self._copy(name, stamp, self._room)
        if not blob.startswith(NO_COPY):
            self.count(size_of(stamp))
        return blob

    def observe(self, name: bytes) -> tuple[bytes, Version | None]:
        """The stamp and the state of one file, wherever it is. It may use the store's last quarter."""
        status = status_of(name)
        if status is None:
            self.gaps.pop(name, None)
            return b"", None
        stamp = stamp_of(status)
        if stat.S_ISDIR(status.st_mode):
            return stamp, Version(status.st_mode)
        return stamp, version_of(stamp, self._copy(name, stamp, self._room + self._limit_bytes // 4))

    def _copy(self, name: bytes, stamp: bytes, room: int) -> str:
        mode, size, *_ = STAMP.unpack(stamp)
        self.gaps.pop(name, None)
        if size > room:
            self.gaps[name] = Gap("there is no room in its store", "raise the setting undo.maxStoreMb")
        elif size > SMALL_BYTES and size > self._free_bytes():
            self.gaps[name] = Gap("the disk is too full for a copy", "free some space")
        else:
            try:
                blob = self._place_for(name).add_file(name, mode)
            except OSError as error:
                if os.path.lexists(name):
                    remedy = "free some space" if error.errno in NO_ROOM else "make it readable"
                    self.gaps[name] = Gap(f"copying failed ({error.strerror})", remedy)
            else:
                self.added_bytes += size
                return blob
        return stand_in(name)

    def _place_for(self, name: bytes) -> Blobs:
        if not paths.is_secret(os.fsdecode(name)):
            return self._blobs
        storage.make_private_dir(self._secrets.folder)
        return self._secrets

    def _free_bytes(self) -> int:
        disk = os.statvfs(self._blobs.folder)
        return disk.f_bavail * disk.f_frsize - min(SPARE_BYTES, disk.f_blocks * disk.f_frsize // 20)


def version_of(stamp: bytes, blob: str) -> Version:
    mode, size, _, inode, names = STAMP.unpack(stamp)
    if stat.S_ISLNK(mode):
        mode = LINK_MODE
    return Version(mode, blob, size, inode if names > 1 else 0)


def stand_in(name: bytes) -> str:
    """It stays the same when the file is moved, so that undo can move it back."""
    try:
        status = os.lstat(name)
    except OSError:
        return NO_COPY
    return f"{NO_COPY}{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"


def status_of(name: bytes) -> os.stat_result | None:
    """A file behind a link to a folder is not the file of this name, and a pipe or a socket is no file."""
    try:
        status = os.lstat(name)
    except OSError:
        return None
    folder = os.path.dirname(name)
    is_plain = stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR)
    return status if is_plain and os.path.realpath(folder) == folder else None


def present_version(name: bytes, *expected: Version | None) -> Version | None:
    """A file's state, without storing it. It is not read if it is one that `expected` has no copy of."""
    status = status_of(name)
    if status is None:
        return None
    if stat.S_ISDIR(status.st_mode):
        return Version(status.st_mode)
    blob = stand_in(name)
    if stat.S_ISLNK(status.st_mode):
        blob = id_of_bytes(os.readlink(name))
    elif not any(version and version.blob == blob for version in expected) and os.access(name, os.R_OK):
        with open_plainly(name) as file:
            blob = id_of_file(file)
    return version_of(stamp_of(status), blob)
