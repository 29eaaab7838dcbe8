"""The contents of files, each stored once under the id that git would give it."""

import fcntl
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha1
from pathlib import Path
from typing import BinaryIO

from omp.base.errors import OmpError
from omp.features.undo.changes import Change, Version

SMALL_BYTES = 1 << 20
FICLONE = 0x40049409  # from ioctl_ficlone(2)


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._prefix = f"{folder}/"
        self._large_sizes: set[int] = set()

    def sizes(self) -> dict[str, int]:
        with os.scandir(self.folder) as entries:
            sizes = {}
            for entry in entries:
                with suppress(FileNotFoundError):  # another omp's draft
                    sizes[entry.name] = entry.stat().st_size
        self._large_sizes = {size for size in sizes.values() if size > SMALL_BYTES}
        return sizes

    def has(self, blob: str, size: int) -> bool:
        """The size tells a copy that a power cut has emptied."""
        try:
            return os.stat(self._prefix + blob).st_size == size
        except OSError:
            return False

    def add_bytes(self, data: bytes) -> str:
        blob = id_of_bytes(data)
        if not self.has(blob, len(data)):
            with self._draft() as (draft, name):
                draft.write(data)
                draft.flush()
                os.replace(name, self._prefix + blob)
        return blob

    def add_file(self, name: bytes, mode: int) -> str:
        """Store a file or a link's target, and return its id."""
        if stat.S_ISLNK(mode):
            return self.add_bytes(os.readlink(name))
        with open_plainly(name) as file:
            size = os.fstat(file.fileno()).st_size
            if size <= SMALL_BYTES:
                return self.add_bytes(file.read())
            if size in self._large_sizes and self.has(blob := id_of_file(file), size):
                return blob  # it was only moved or touched
            with self._draft() as (draft, draft_name):
                copy(file, draft)
                blob = id_of_file(draft)  # the original may be changing
                size = draft.tell()
                os.replace(draft_name, self._prefix + blob)
        self._large_sizes.add(size)
        return blob

    @contextmanager
    def open(self, version: Version) -> Iterator[BinaryIO]:
        """The content, once it is known to be whole."""
        if not (version.has_content and self.has(version.blob, version.size)):
            raise OmpError("omp has no copy of it")
        with open(self._prefix + version.blob, "rb", buffering=0) as file:
            if id_of_file(file) != version.blob:
                os.unlink(file.name)
                raise OmpError("omp's copy of it is damaged")
            file.seek(0)
            yield file

    def call_in(self, changes: Iterable[Change], other: "Blobs") -> None:
        """Take over the former contents that only the other has."""
        for old in (change.before for change in changes):
            if old and old.has_content and other.has(old.blob, old.size) and not self.has(old.blob, old.size):
                self.add_file(os.fsencode(other.folder / old.blob), stat.S_IFREG)

    def remove(self, blob: str) -> None:
        os.unlink(self._prefix + blob)

    @contextmanager
    def _draft(self) -> Iterator[tuple[BinaryIO, str]]:
        name = f"{self._prefix}draft-{os.urandom(8).hex()}"
        try:
            with open(os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "r+b") as draft:
                yield draft, name
        except BaseException:
            with suppress(FileNotFoundError):
                os.unlink(name)
            raise


def open_plainly(name: bytes) -> BinaryIO:
    """Without following a link, or waiting for a pipe, that has just taken a file's place."""
    return open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0)


def copy(source: BinaryIO, target: BinaryIO) -> None:
    """Where the file system can, the two share their blocks."""
    try:
        fcntl.ioctl(target.fileno(), FICLONE, source.fileno())
    except OSError:
        source.seek(0)
        shutil.copyfileobj(source, target, SMALL_BYTES)
        target.flush()


def id_of_bytes(data: bytes) -> str:
    return sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def id_of_file(file: BinaryIO) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    digest = sha1(b"blob %d\0" % size, usedforsecurity=False)
    while chunk := file.read(SMALL_BYTES):
        digest.update(chunk)
    return digest.hexdigest()
