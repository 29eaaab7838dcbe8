"""Listing the folders that commands can change, and after the first time only those that did change."""

import os
import stat
import struct
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from omp.base import paths
from omp.base.errors import OmpError
from omp.workspace import rebuilt

if TYPE_CHECKING:
    from omp.workspace.watcher import Watcher

MAX_NAMES = 1_000_000
FEW_NAMES = 150  # so few are quicker to look at again than to watch
TICK_NS = 20_000_000
COARSE_TICK_NS = 2_000_000_000  # of a file system that keeps whole seconds

STAMP = struct.Struct("IQqQQ")
"""Mode, size, time of the last change, inode and number of names. Packed, 100,000 take little memory.

The time is 0 if it is so recent that the file could change again without a new one.
"""


class Listing(Struct, array_like=True):
    mode: int
    stamps: dict[bytes, bytes] = {}
    """Of the files and links."""
    folders: list[bytes] = []
    blobs: dict[bytes, str] = {}
    """The id of each one's content. That of a file which is not named here is borrowed from git."""
    unreadable: bool = False
    has_recent: bool = False
    """Some stamp has no time."""
    partial: bool = False
    """It is a tool's folder, and has only the files that a person may have put there."""


Listings = dict[bytes, Listing]


def stamp_of(status: os.stat_result) -> bytes:
    changed = status.st_ctime_ns
    tick = TICK_NS if changed % 10**9 else COARSE_TICK_NS
    if abs(time.time_ns() - changed) < tick:
        changed = 0
    return STAMP.pack(status.st_mode, status.st_size, changed, status.st_ino, status.st_nlink)


def size_of(stamp: bytes) -> int:
    size: int = STAMP.unpack(stamp)[1]
    return size


def is_settled(stamp: bytes) -> bool:
    return bool(STAMP.unpack(stamp)[2])


class Scanner:
    def __init__(self, roots: Sequence[bytes], is_tracked: Callable[[bytes], bool]) -> None:
        self.rebuilt: set[bytes] = set()
        """The folders that the last walk left out because a tool makes them."""
        self.stopped = False
        self._roots = roots
        self._is_tracked = is_tracked
        self._tracked: dict[bytes, bool] = {}
        self._left_out = {os.path.join(root, b".git") for root in roots}
        self._left_out |= {os.fsencode(os.path.realpath(own)) for own in (paths.home(), paths.cache_dir())}
        self._watcher: Watcher | None = None
        self._watched: set[str] = set()
        self._names = 0

    @property
    def relies_on_kernel(self) -> bool:
        return self._watcher is not None

    def is_quiet(self, known: Listings) -> bool:
        """Whether nothing has changed since the last walk, as far as that can be told at once."""
        if self._watcher:
            self._watcher.poll()
            return self._watched <= self._watcher.quiet
        return self._names < FEW_NAMES and all(
            _is_as_listed(self._list(folder), listing) for folder, listing in known.items()
        )

    def distrust(self) -> None:
        """The kernel says nothing of a change by another machine, or through another name of a file."""
        if self._watcher:
            self._watcher.quiet.clear()

    def walk(self, known: Mapping[bytes, Listing]) -> Listings:
        """A folder that is as it was keeps its very listing. The others' lack the contents."""
        if self._watcher:
            self._watcher.poll()
        listings = {}
        self.rebuilt = set()
        self._watched = set()
        self._names = 0
        folders = list(self._roots)
        for folder in folders:  # it grows meanwhile
            if folder in listings:  # the project may lie within another root
                continue
            listing = self._visit(folder, known.get(folder))
            if listing is None:
                continue
            listings[folder] = listing
            folders += listing.folders
            self._names += len(listing.stamps) + 1
            if self._names > MAX_NAMES:
                raise OmpError(f"there are over {MAX_NAMES:,} files")
            if self.stopped:
                raise InterruptedError
            self._watch_if_worthwhile()
        return listings

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()
            self._watcher = None

    def _watch_if_worthwhile(self) -> None:
        """The folders that were listed before are listed once more in the next walk, and watched then."""
        if self._watcher is None and self._names >= FEW_NAMES and sys.platform == "linux":
            from omp.workspace.watcher import Watcher

            self._watcher = Watcher(contents=True)

    def _visit(self, folder: bytes, old: Listing | None) -> Listing | None:
        name = folder.rpartition(b"/")[2]
        if name in rebuilt.NAMES and folder not in self._roots and not self._holds_tracked(folder, name):
            self.rebuilt.add(folder)
            return None
        label = os.fsdecode(folder)
        if self._watcher:
            if old and not old.partial and label in self._watcher.quiet:
                self._watched.add(label)
                return old
            self._watcher.watch(label)
        listing = self._list(folder)
        if listing is None:
            return None
        # A marker that turns up in a folder which was covered does not uncover it.
        may_be_left_out = (old is None or old.partial) and folder != self._roots[0]
        if may_be_left_out and _is_marked(listing) and not self._holds_tracked(folder, name):
            self.rebuilt.add(folder)
            handmade = {file: stamp for file, stamp in listing.stamps.items() if rebuilt.looks_handmade(file)}
            if not (handmade or old):
                return None
            listing = Listing(listing.mode, handmade, has_recent=listing.has_recent, partial=True)
        self._watched.add(label)
        return old if old and _is_as_listed(listing, old) else listing

    def _holds_tracked(self, folder: bytes, name: bytes) -> bool:
        if folder not in self._tracked:
            self._tracked[folder] = name != rebuilt.PYTHON_CACHE and self._is_tracked(folder)
        return self._tracked[folder]

    def _list(self, folder: bytes) -> Listing | None:
        try:
            mode = os.lstat(folder).st_mode
        except OSError:
            return None
        if not stat.S_ISDIR(mode):
            return None
        listing = Listing(mode)
        stamps = listing.stamps
        pack = STAMP.pack
        long_ago = time.time_ns() - COARSE_TICK_NS
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        if not self._is_left_out(entry):
                            listing.folders.append(entry.path)
                        continue
                    try:
                        status = entry.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    kind = status.st_mode & 0o170000
                    if kind != stat.S_IFREG and kind != stat.S_IFLNK:
                        continue
                    changed = status.st_ctime_ns
                    if changed < long_ago:  # `stamp_of` spelled out, since this is most of the work
                        stamps[entry.name] = pack(
                            status.st_mode, status.st_size, changed, status.st_ino, status.st_nlink
                        )
                    else:
                        stamps[entry.name] = stamp = stamp_of(status)
                        listing.has_recent |= not is_settled(stamp)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return Listing(mode, unreadable=True)
        return listing

    def _is_left_out(self, entry: os.DirEntry[bytes]) -> bool:
        if entry.path in self._left_out:
            return True
        try:  # the sandbox's placeholder has the sticky bit
            return entry.name == b".omp" and bool(entry.stat().st_mode & stat.S_ISVTX)
        except FileNotFoundError:
            return True


def _is_marked(listing: Listing) -> bool:
    if not listing.folders:
        return rebuilt.is_marked(listing.stamps)
    return rebuilt.is_marked({*listing.stamps, *(path.rpartition(b"/")[2] for path in listing.folders)})


def _is_as_listed(new: Listing | None, old: Listing) -> bool:
    return (
        new is not None
        and (new.mode, new.unreadable, new.partial) == (old.mode, old.unreadable, old.partial)
        and new.stamps == old.stamps
        and new.folders == old.folders
        and not new.has_recent
    )
