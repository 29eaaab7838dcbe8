"""What a command finds at `.git`: a folder of its own, in which most of the real one appears read-only.

It has its own index, and its own store for new objects. For a command that may add to the history, it has its
own refs too. Whatever the command does there, the real repository changes only by `carry_over`.
"""

import asyncio
import os
import shutil
from contextlib import suppress
from pathlib import Path

from omp.base.reporting import explain
from omp.workspace.running.sandbox.git import history, objects
from omp.workspace.running.sandbox.git.index import Index
from omp.workspace.running.sandbox.git.repository import NotKept, Repository
from omp.workspace.running.sandbox.policy import Substitute
from omp.workspace.running.sandbox.survey import identity

ALWAYS_OWN = ("objects", "lfs")
HISTORY = ("HEAD", "refs", "packed-refs", "logs", *history.STATE_FILES)
LEFTOVERS = ("ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE", "COMMIT_EDITMSG", "TAG_EDITMSG", "MERGE_RR", "gc.pid")
"""Git writes them in passing, and nobody misses them."""


class Copy:
    def __init__(
        self, repository: Repository, folder: Path, view: Path | None, allowed: frozenset[str]
    ) -> None:
        """`allowed` are the verbs that may change the history. Commands find the real one at `view`.

        Without a view nothing is mounted, and links lead to the real entries.
        """
        self._repository = repository
        self.folder = folder
        self._view = view
        self._allowed = allowed
        self._copies = {repository.common: folder / "common"}
        self._copies.setdefault(repository.own, folder / "own")
        self._index = Index(repository, self._copies[repository.own] / "index", folder / "draft")
        self._entries = self._real_entries()
        self._info = self._info_state()
        self._fixed: list[Substitute] = []
        self._history: history.History | None = None
        self._head = ""
        self._spoiled = False

    @property
    def own(self) -> Path:
        return self._copies[self._repository.own]

    @property
    def common(self) -> Path:
        return self._copies[self._repository.common]

    @property
    def is_intact(self) -> bool:
        """Whether another command could use it."""
        return not (self._allowed or self._spoiled)

    @property
    def is_split(self) -> bool:
        """Whether a part of the real index may be in a second file. The copy is always whole."""
        return any(name.startswith("sharedindex.") for name in self._entries[self._repository.own])

    def is_current(self) -> bool:
        return self._entries == self._real_entries() and self._info == self._info_state()

    def is_changed(self) -> bool:
        return bool(self._allowed or self._index.is_changed or self._has_objects() or self._strays())

    async def make(self) -> None:
        await asyncio.to_thread(self._make)

    async def refresh(self, hidden: list[str]) -> None:
        await self._index.refresh(hidden, is_split=self.is_split)

    def substitutes(self, *, writable: bool) -> list[Substitute]:
        common = self._repository.common
        return [
            Substitute(str(self._view), str(common)),
            *self._fixed,
            *(Substitute(str(real), str(copy), writable) for real, copy in self._copies.items()),
            Substitute(f"{common}/objects", f"{self.common}/objects", writable),  # so that it cannot be moved
            Substitute(f"{common}/objects/info", f"{self.common}/objects/info"),
            Substitute(
                f"{common}/lfs", f"{self.common}/lfs", writable=True
            ),  # its filter writes even to compare
        ]

    async def carry_over(self) -> list[str]:
        """Bring the command's work into the real repository. Returns what was not kept, and why."""
        problems = [f"{name} cannot be written in .git" for name in self._strays()]
        try:
            await objects.carry_over(self.common, self._repository)
            if self._history:
                after = await asyncio.to_thread(history.read, self.own, self.common)
                problems += await history.Carrier(
                    self._repository, self._history, after, self._allowed
                ).carry_over()
            if self._index.is_changed:
                await self._index.carry_over()
        except (NotKept, OSError) as error:
            problems.append(explain(error).rstrip("."))
        self._spoiled |= bool(problems)
        return problems

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _real_entries(self) -> dict[Path, dict[str, int]]:
        """The inode of each name that commands see as it is. A mount would not follow its replacement."""
        found = {}
        for real in self._copies:
            with os.scandir(real) as entries:
                found[real] = {
                    entry.name: entry.inode()
                    for entry in entries
                    if entry.name not in ("index", *ALWAYS_OWN) and not entry.name.endswith(".lock")
                }
        return found

    def _make(self) -> None:
        for real, copy in self._copies.items():
            copy.mkdir()
            for name in self._entries[real]:
                with suppress(FileNotFoundError):
                    self._add(real / name, copy / name)
        for inner in ("objects/info", "objects/pack", "lfs"):
            (self.common / inner).mkdir(parents=True)
        store = (self._view or self._repository.common) / "objects"
        (self.common / "objects/info/alternates").write_bytes(os.fsencode(store) + b"\n")
        self._head = history.head_of(self.own)
        if self._allowed:
            self._history = history.read(self.own, self.common)

    def _add(self, real: Path, copy: Path) -> None:
        # Git's newer store of refs is not read here, so with it the history stays read-only.
        is_own = (
            self._allowed
            and real.name in HISTORY
            and "reftable" not in self._entries[self._repository.common]
        )
        if real.is_symlink() and self._view:
            copy.symlink_to(real.readlink())
        elif is_own and real.is_dir():
            shutil.copytree(real, copy, symlinks=True, ignore=shutil.ignore_patterns("*.lock"))
        elif is_own:
            shutil.copy(real, copy)
        elif real == self._repository.common / "info":
            self._add_info(real, copy)
        elif self._view is None:
            self._link(real, copy)
        elif real.is_dir():
            copy.mkdir()
            self._fixed.append(Substitute(str(real), str(real)))
        elif real.is_file():
            copy.touch()
            self._fixed.append(Substitute(str(real), str(real)))

    def _add_info(self, real: Path, copy: Path) -> None:
        """`git stash -u` and `git clean` stumble over the placeholder for `.omp`, unless it is ignored."""
        shutil.copytree(real, copy, symlinks=True)
        if not self._has_own_settings() and not (copy / "exclude").is_symlink():
            with open(copy / "exclude", "ab") as exclude:
                exclude.write(b"\n/.omp/\n")
        self._fixed.append(Substitute(str(real), str(copy)))

    def _has_own_settings(self) -> bool:
        try:
            return bool(os.listdir(f"{self._repository.root}/.omp"))
        except OSError:
            return False

    def _info_state(self) -> object:
        info = f"{self._repository.common}/info"
        return identity(info), identity(f"{info}/exclude"), self._has_own_settings()

    def _link(self, real: Path, copy: Path) -> None:
        if real.name == "HEAD":  # git takes no folder for a repository whose HEAD is such a link
            shutil.copy(real, copy)
        elif real.name == "commondir":
            copy.write_bytes(os.fsencode(self.common))
        else:
            copy.symlink_to(real)

    def _has_objects(self) -> bool:
        store = f"{self.common}/objects"
        try:
            return any(os.listdir(f"{store}/{name}") for name in os.listdir(store) if name != "info")
        except OSError:
            return True

    def _strays(self) -> list[str]:
        """The names that the command has added. Any of them, such as `commondir`, might redirect git."""
        found = []
        for real, copy in self._copies.items():
            expected = ("index", *ALWAYS_OWN, *(HISTORY if self._allowed else ()))
            added = [
                name for name in os.listdir(copy) if name not in self._entries[real] and name not in expected
            ]
            self._spoiled |= bool(added)
            found += [name for name in added if name not in LEFTOVERS and not name.endswith(".lock")]
        if self._view is None and not self._allowed and history.head_of(self.own) != self._head:
            found.append("HEAD")
        return sorted(found)
