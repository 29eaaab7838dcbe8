"""What /undo removes or overwrites is kept as plain files, in a folder for each time."""

import os
import stat
import time
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import BinaryIO

from omp.base import storage
from omp.features.undo import blobs
from omp.features.undo.store import kept_folders


class Kept:
    def __init__(self, root: Path) -> None:
        self.names: list[bytes] = []
        self._root = root

    @cached_property
    def folder(self) -> Path:
        prefix = f"{self._root.name[:40]}-{time.strftime('%Y-%m-%d-%H%M')}-"
        return Path(mkdtemp(prefix=prefix, dir=storage.make_private_dir(kept_folders())))

    def add(self, name: bytes) -> Path:
        """Before a file is removed or replaced. One with other names is copied, since they can change it."""
        path = Path(os.fsdecode(name))
        place = self._place(name)
        if path.lstat().st_nlink > 1:
            storage.copy_whole(path, place)
        else:
            storage.link_or_copy(path, place)
        self.names.append(name)
        return place

    def add_content(self, name: bytes, content: BinaryIO) -> None:
        """For a version that only the store has."""
        place = self._place(name)
        try:
            with open(os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                blobs.copy(content, file)
        except OSError:
            place.unlink(missing_ok=True)
            raise
        self.names.append(name)

    def withdraw(self, name: bytes, place: Path) -> None:
        """The file has stayed where it was after all."""
        place.unlink()
        self.names.remove(name)

    def _place(self, name: bytes) -> Path:
        path = Path(os.fsdecode(name))
        if path.is_relative_to(self._root):
            parts = path.relative_to(self._root).parts
        else:
            parts = ("outside the project", *path.parts[1:])
        place = self.folder
        for part in parts[:-1]:
            place = _vacant(place / part, folder_will_do=True)
            place.mkdir(0o700, exist_ok=True)
        return _vacant(place / parts[-1], folder_will_do=False)


def make_private(place: Path) -> None:
    status = place.lstat()
    if stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid():
        place.chmod(status.st_mode & 0o700 | 0o600)


def _vacant(wanted: Path, *, folder_will_do: bool) -> Path:
    """A second version of `a.txt` is `a.txt.~1~`."""
    place = wanted
    number = 0
    while os.path.lexists(place) and not (folder_will_do and stat.S_ISDIR(place.lstat().st_mode)):
        number += 1
        place = wanted.with_name(f"{os.fsdecode(os.fsencode(wanted.name)[:240])}.~{number}~")
    return place
