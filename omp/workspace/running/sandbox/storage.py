"""The folders that a session's sandboxes use: most are kept, and one ends with the session."""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from omp.base import storage
from omp.base.project import Project
from omp.workspace.running.sandbox import caches, temporary
from omp.workspace.running.sandbox.policy import Cache

TMP_DAYS = 10


class Storage:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._scratch: Path | None = None

    @cached_property
    def kept(self) -> Path:
        return storage.make_private_dir(temporary.folder(self._project).parent)

    @cached_property
    def tmp(self) -> Path:
        """As in the system's /tmp, what has long been left alone is cleared away."""
        folder = storage.make_private_dir(self.kept / "tmp")
        limit = time.time() - TMP_DAYS * 86400
        for entry in folder.iterdir():
            with suppress(OSError):
                if entry.lstat().st_ctime < limit:
                    _remove_if_unused(entry, limit)
        return folder

    @cached_property
    def general_cache(self) -> Path:
        return storage.make_private_dir(self.kept / "cache")

    @cached_property
    def caches(self) -> tuple[Cache, ...]:
        return caches.wanted(self._project.root)

    @cached_property
    def unreadable(self) -> str:
        """It holds a `file` and a `folder` that nobody may read."""
        folder = self.new_folder()
        (folder / "file").touch(0)
        (folder / "folder").mkdir(0)
        return str(folder)

    def new_folder(self) -> Path:
        if self._scratch is None:
            self._sweep()
            self._scratch = Path(tempfile.mkdtemp(prefix=f"session-{os.getpid()}-", dir=self.kept))
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def close(self) -> None:
        if self._scratch:
            _remove_scratch(self._scratch)

    def _sweep(self) -> None:
        """Remove what a killed omp has left."""
        limit = time.time() - TMP_DAYS * 86400
        for folder in self.kept.glob("session-*"):
            is_alive = os.path.exists(f"/proc/{folder.name.split('-')[1]}")
            with suppress(OSError):
                if not is_alive and folder.stat().st_mtime < limit:
                    _remove_scratch(folder)


def _remove_scratch(scratch: Path) -> None:
    for unreadable in scratch.glob("*/folder"):
        with suppress(OSError):
            unreadable.rmdir()
    shutil.rmtree(scratch, ignore_errors=True)


def _remove_if_unused(entry: Path, limit: float) -> None:
    if entry.is_symlink() or not entry.is_dir():
        entry.unlink()
    elif all(inner.lstat().st_ctime < limit for inner in entry.rglob("*")):
        shutil.rmtree(entry)
    else:
        return
    temporary.unlink(entry)
