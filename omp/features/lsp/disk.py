"""Which of a language's files have changed on disk, by whatever tool, command or person."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from omp.workspace.search import files
from omp.workspace.watcher import Watcher

# As the protocol numbers them.
CREATED = 1
CHANGED = 2
DELETED = 3
WATCHED_FILES = 500  # fewer are quickly looked at again


class Disk:
    def __init__(self, root: Path, glob: str) -> None:
        self._root = root
        self._glob = glob
        self._stamps: dict[str, tuple[int, int]] = {}
        self._watcher: Watcher | None = None

    async def changes(self) -> dict[str, int]:
        """Since the last time, by name relative to the root."""
        names = set(await files.list_files(self._root, self._glob))
        known = self._stamps
        gone = known.keys() - names
        found = dict.fromkeys(gone, DELETED)
        doubtful = self._doubtful(names)
        try:
            stamps = await asyncio.to_thread(self._stamps_of, doubtful | (names - known.keys()))
        except asyncio.CancelledError:
            self.close()  # the watcher takes those for seen by now
            raise
        found |= {
            name: CHANGED if name in known else CREATED for name in stamps if stamps[name] != known.get(name)
        }
        for name in gone:
            del known[name]
        known |= stamps
        return found

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()
            self._watcher = None

    def _doubtful(self, names: set[str]) -> set[str]:
        """All but those in folders of which the kernel says that nothing has happened there."""
        if len(names) < WATCHED_FILES:
            return names
        self._watcher = self._watcher or Watcher(contents=True)
        watcher = self._watcher
        watcher.poll()
        quiet = {folder.removeprefix(f"{self._root}/") for folder in watcher.quiet}
        doubtful = {name for name in names if name.rpartition("/")[0] not in quiet}
        for folder in {name.rpartition("/")[0] for name in doubtful}:
            watcher.watch(f"{self._root}/{folder}")
        return doubtful

    def _stamps_of(self, names: set[str]) -> dict[str, tuple[int, int]]:
        stamps = {}
        for name in names:
            with suppress(OSError):
                status = os.stat(f"{self._root}/{name}")
                stamps[name] = status.st_mtime_ns, status.st_size
        return stamps
