"""What must be protected inside a project: the folders that control git and omp, secrets and sockets."""

import asyncio
import fcntl
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from omp.base import paths, process
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.workspace.git import GIT

if TYPE_CHECKING:
    from omp.workspace.running.sandbox.watcher import Watcher

CONTROLS = (".git", ".omp")
DEPENDENCIES = frozenset({"node_modules", "site-packages", "__pycache__"})
FIXTURE_FOLDERS = frozenset({"test", "tests", "testdata", "fixtures", "__fixtures__", "__tests__", "spec"})
MAX_FOLDERS = 200_000
LARGE_FOLDERS = 400  # fewer are quickly looked at again, with no watcher and no thread
SETTLED_NS = 2 * 10**9  # a folder changed more recently may change again within one tick of its clock
PLACEHOLDER_MODE = 0o700 | stat.S_ISVTX  # the sticky bit tells it from a folder of the user's


class Findings(Struct, frozen=True):
    controls: list[str] = []
    private: list[str] = []
    committed: set[str] = set()
    """The private files that git tracks."""


class _Listing(Struct, frozen=True):
    changed: int
    """When the folder last changed, or 0 if that is no guide."""
    folders: list[str] = []
    controls: list[str] = []
    private: list[str] = []


class Survey:
    """Walks the project before each command, and lists only the folders that have changed."""

    def __init__(self, place: Project) -> None:
        self._root = place.root
        self._git_dir = place.git_dir
        self._listings: dict[str, _Listing] = {}
        self._found = Findings()
        self._tracked: set[str] = set()
        self._tracked_as_of: object = None
        self._watcher: Watcher | None = None
        self._walking: asyncio.Future[None] | None = None

    async def findings(self) -> Findings:
        if self._walking and not self._walking.done():
            await asyncio.wait([self._walking])  # its caller may have been cancelled
        if len(self._listings) >= LARGE_FOLDERS and self._watcher is None:
            from omp.workspace.running.sandbox.watcher import Watcher

            self._watcher = Watcher()
        if self._watcher:
            self._watcher.poll()
        doubtful = len(self._listings.keys() - self._watcher.quiet) if self._watcher else len(self._listings)
        if not self._listings or doubtful >= LARGE_FOLDERS:
            self._walking = asyncio.ensure_future(asyncio.to_thread(self._walk))
            await asyncio.shield(self._walking)
        elif doubtful:
            self._walk()
        tracked = await self._tracked_among(self._found.private)
        fixtures = set(filter(self._is_fixture, tracked))
        private = [path for path in self._found.private if path not in fixtures]
        return Findings(self._found.controls, private, tracked - fixtures)

    def distrust(self) -> None:
        """Look at every folder next time: the kernel hears nothing of what another machine changes."""
        if self._watcher:
            self._watcher.quiet.clear()

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()

    def _walk(self) -> None:
        found = Findings()
        listings = {}
        folders = [str(self._root)]
        known = self._listings
        self._listings = {}  # a walk that fails leaves nothing to rely on
        quiet = self._watcher.quiet if self._watcher else set()
        for folder in folders:  # it grows meanwhile
            listing = known.get(folder)
            listings[folder] = listing = (
                listing if listing and folder in quiet else self._look_at(folder, listing)
            )
            if listing.folders:
                folders += listing.folders
                if len(folders) > MAX_FOLDERS:
                    raise OmpError(
                        f"Not run: a sandbox can guard {MAX_FOLDERS:,} folders at most. Run it unconfined."
                    )
            if listing.controls or listing.private:
                found.controls.extend(listing.controls)
                found.private.extend(listing.private)
        self._listings = listings
        self._found = found

    def _look_at(self, folder: str, before: _Listing | None) -> _Listing:
        if self._watcher:
            self._watcher.watch(folder)
        try:
            changed = os.lstat(folder).st_ctime_ns
            return before if before and before.changed == changed else _list(folder, changed)
        except (FileNotFoundError, NotADirectoryError):
            return _Listing(0)
        except OSError:
            return _Listing(0, private=[folder])  # a command could make it readable again

    async def _tracked_among(self, private: list[str]) -> set[str]:
        """The files that git tracks at or below these paths."""
        if not (private and self._git_dir):
            return set()
        now = (private, identity(f"{self._git_dir}/index"))
        if now != self._tracked_as_of:
            with suppress(FileNotFoundError):
                listed = await process.run([*GIT, "ls-files", "-z"], self._root)
                names = (f"{self._root}/{name}" for name in os.fsdecode(listed.stdout).split("\0"))
                files = set(private)
                folders = tuple(f"{path}/" for path in private if os.path.isdir(path))
                self._tracked = {name for name in names if name in files or name.startswith(folders)}
            self._tracked_as_of = now
        return self._tracked

    def _is_fixture(self, tracked: str) -> bool:
        """Tests need the made-up keys that are committed beside them."""
        folders = tracked.removeprefix(f"{self._root}/").split("/")
        return not FIXTURE_FOLDERS.isdisjoint(folders) and paths.SECRET_FOLDERS.isdisjoint(folders)


def _list(folder: str, changed: int) -> _Listing:
    listing = _Listing(changed if time.time_ns() - changed > SETTLED_NS else 0)
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name.lower()
            if entry.is_symlink():
                continue  # what it leads to is judged where it is
            if name in CONTROLS:
                listing.controls.append(entry.path)
            elif not entry.is_dir():
                if not entry.is_file() or paths.is_secret(name):  # a socket, a named pipe or a secret
                    listing.private.append(entry.path)
            elif name in paths.SECRET_FOLDERS:
                listing.private.append(entry.path)
            elif name not in DEPENDENCIES:
                listing.folders.append(entry.path)
    return listing


def identity(path: str) -> tuple[int, int] | None:
    """It differs once the file has been changed or replaced."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def git_folders(project: Project) -> list[str]:
    """Where git keeps the history, which for a work tree or a submodule is somewhere else."""
    candidates = (project.git_dir, project.identity / ".git", project.identity)
    return [str(path) for path in candidates if path and path != project.root and (path / "HEAD").is_file()]


@contextmanager
def handle_of(path: str) -> Iterator[int]:
    """A descriptor for what is at this very path, with no link on the way."""
    handle = os.open(path, os.O_PATH)
    try:
        if os.readlink(f"/proc/self/fd/{handle}") != path:
            raise OmpError(f"Not run, because {path} has just moved. Send the call again.")
        yield handle
    finally:
        os.close(handle)


@contextmanager
def mount_point(path: Path) -> Iterator[bool]:
    """Make sure that `path` exists meanwhile, since only then can it be read-only; say whether it does.

    Removing a placeholder would free it in every sandbox, so each holds a lock, and the last removes it.
    """
    try:
        handle = _hold(path)
    except OSError:
        yield False
        return
    try:
        yield True
    finally:
        with suppress(OSError):
            if stat.S_IMODE(os.fstat(handle).st_mode) & ~stat.S_ISGID == PLACEHOLDER_MODE:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.rmdir()
        os.close(handle)


def _hold(path: Path) -> int:
    while True:
        with suppress(FileExistsError):
            path.mkdir(PLACEHOLDER_MODE)
        handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        if not os.fstat(handle).st_mode & stat.S_ISVTX:
            return handle
        fcntl.flock(handle, fcntl.LOCK_SH)
        if os.fstat(handle).st_nlink:
            return handle
        os.close(handle)  # its last holder has just removed it
