"""Finding what must be guarded in a folder that commands may use: repositories, `.omp` and secret files."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from omp.base import paths, process, secretfiles
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.workspace.git import GIT

if TYPE_CHECKING:
    from omp.workspace.watcher import Watcher

CONTROLS = (".git", ".omp")
PACKAGE_FOLDERS = ("node_modules", "site-packages")
"""The packages in them are not searched: they are public, and installers must be able to replace them."""
FIXTURE_FOLDERS = frozenset({"test", "tests", "testdata", "fixtures", "__fixtures__", "__tests__", "spec"})
TEMPLATES = (".example", ".sample", ".template", ".dist")
MAX_FOLDERS = 200_000
LARGE_FOLDERS = 400  # fewer are quickly looked at again, with no watcher and no thread
SETTLED_NS = 2 * 10**9  # a folder changed more recently may change again within one tick of its clock


class Findings(Struct, frozen=True):
    controls: list[str] = []
    private: list[str] = []
    committed: set[str] = set()
    """The private files that git tracks."""


class Denials(Struct, frozen=True):
    """The user's rules against reading paths."""

    texts: list[str]
    among: Callable[[list[str]], set[str]]
    """Those of some paths that they cover."""


class _Listing(Struct, frozen=True):
    changed: int
    """When the folder last changed, or 0 if that is no guide."""
    folders: list[str] = []
    controls: list[str] = []
    private: list[str] = []
    doubtful: list[str] = []
    """Files and links with a secret name. Their content decides, and it changes without the folder's time."""


class Survey:
    """Walks the project before each command, and lists only the folders that have changed."""

    def __init__(self, place: Project) -> None:
        self._denials: Denials | None = None
        self._root = place.root
        self._git_dir = place.git_dir
        self._listings: dict[str, _Listing] = {}
        self._found = _Listing(0)
        self._secret_as_of: dict[str, object] = {}
        self._tracked: set[str] = set()
        self._tracked_as_of: object = None
        self._watcher: Watcher | None = None
        self._walking: asyncio.Future[None] | None = None

    async def findings(self, denials: Denials | None = None) -> Findings:
        if self._walking and not self._walking.done():
            await asyncio.wait([self._walking])  # its caller may have been cancelled
        if (denials and denials.texts) != (self._denials and self._denials.texts):
            self._denials = denials
            self._listings = {}
        if len(self._listings) >= LARGE_FOLDERS and self._watcher is None:
            from omp.workspace.watcher import Watcher

            self._watcher = Watcher()
        if self._watcher:
            self._watcher.poll()
        stale = len(self._listings.keys() - self._watcher.quiet) if self._watcher else len(self._listings)
        if not self._listings or stale >= LARGE_FOLDERS:
            self._walking = asyncio.ensure_future(asyncio.to_thread(self._walk))
            await asyncio.shield(self._walking)
        elif stale:
            self._walk()
        private = [*self._found.private, *filter(None, map(self._secret_behind, self._found.doubtful))]
        tracked = await self._tracked_among(private)
        fixtures = set(filter(self._is_fixture, tracked))
        private = [path for path in private if path not in fixtures]
        return Findings(self._found.controls, private, tracked - fixtures)

    def distrust(self) -> None:
        """Look at every folder next time: the kernel hears nothing of what another machine changes."""
        if self._watcher:
            self._watcher.quiet.clear()

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()

    def _walk(self) -> None:
        found = _Listing(0)
        listings = {}
        folders = [str(self._root)]
        known = self._listings
        self._listings = {}  # a walk that fails leaves nothing to rely on
        quiet = self._watcher.quiet if self._watcher else set()
        for folder in folders:  # it grows meanwhile
            listing = known.get(folder)
            if listing is None or folder not in quiet:
                listing = self._look_at(folder, listing)
            listings[folder] = listing
            if listing.folders:
                folders += listing.folders
                if len(folders) > MAX_FOLDERS:
                    raise OmpError(
                        f"Not run: a sandbox can guard {MAX_FOLDERS:,} folders at most. Run it unconfined."
                    )
            if listing.controls or listing.private or listing.doubtful:
                found.doubtful.extend(listing.doubtful)
                found.controls.extend(listing.controls)
                found.private.extend(listing.private)
        self._listings = listings
        self._found = found

    def _look_at(self, folder: str, before: _Listing | None) -> _Listing:
        if self._watcher:
            self._watcher.watch(folder)
        try:
            changed = os.lstat(folder).st_ctime_ns
            return before if before and before.changed == changed else _list(folder, changed, self._denials)
        except (FileNotFoundError, NotADirectoryError):
            return _Listing(0)
        except OSError:
            return _Listing(0, private=[folder])  # a command could make it readable again

    def _secret_behind(self, path: str) -> str | None:
        state = identity(path)
        if state and self._secret_as_of.get(path) == state:
            return path
        if not paths.is_secret(path):
            return None
        if not os.path.islink(path):
            self._secret_as_of[path] = state
            return path
        target = os.path.realpath(path)
        inside = target.startswith(f"{self._root}/") and os.path.isfile(target)
        return target if inside and not target.endswith(TEMPLATES) else None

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


def _list(folder: str, changed: int, denials: Denials | None) -> _Listing:
    listing = _Listing(changed if time.time_ns() - changed > SETTLED_NS else 0)
    own_name = os.path.basename(folder).lower()
    with os.scandir(folder) as scan:
        entries = list(scan)
    denied = denials.among([entry.path for entry in entries]) if denials else set()
    files = []
    for entry in entries:
        name = entry.name.lower()
        if entry.is_symlink():
            files.append(entry.name)
        elif name in CONTROLS:
            listing.controls.append(entry.path)
        elif denied and entry.path in denied:
            listing.private.append(entry.path)
        elif entry.is_file():
            files.append(entry.name)
        elif name in paths.SECRET_FOLDERS or not entry.is_dir():  # or a socket, or a named pipe
            listing.private.append(entry.path)
        elif own_name not in PACKAGE_FOLDERS and name != "__pycache__":
            listing.folders.append(entry.path)
    if own_name not in secretfiles.MOUNTED_SECRETS:
        files = secretfiles.secret_names(files)
    listing.doubtful.extend(f"{folder}/{name}" for name in files)
    return listing


def identity(path: str) -> tuple[int, int] | None:
    """It differs once the file has been changed or replaced."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def inode(path: str) -> int | None:
    state = identity(path)
    return state[0] if state else None
