"""What a command finds at `.git`: a folder of its own, in which the rest of the real one appears read-only.

It has its own index, refs and settings, and its own store for new objects. Whatever the command does there,
the real repository changes only by a `Transfer`.
"""

import asyncio
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from omp.workspace.running.sandbox.git import history
from omp.workspace.running.sandbox.git.index import Index
from omp.workspace.running.sandbox.git.repository import Repository
from omp.workspace.running.sandbox.git.transfer import Transfer
from omp.workspace.running.sandbox.policy import Substitute
from omp.workspace.running.sandbox.survey import identity

STORES = ("index", "objects", "lfs")
SCRATCH = ("rr-cache", "MERGE_RR", "TAG_EDITMSG", "EDIT_DESCRIPTION", "gc.pid", "branches")
"""Commands may write them, and nobody misses what they wrote."""


class Copy:
    _before: history.History
    _state: object

    def __init__(
        self, repository: Repository, folder: Path, view: Path | None, *, adds_submodules: bool = False
    ) -> None:
        """Commands find the real one at `view`. Without a view nothing is mounted, and links lead there."""
        self.repository = repository
        self.folder = folder
        self.adds_submodules = adds_submodules
        self._view = view
        self._copies = {repository.common: folder / "common"}
        self._copies.setdefault(repository.own, folder / "own")
        self.own = self._copies[repository.own]
        self.common = self._copies[repository.common]
        self._index = Index(repository, self.own / "index", folder / "draft")
        self._entries = {real: _names(real) for real in self._copies}
        self._real_state = self._state_of_real()
        self._fixed: list[Substitute] = []
        self._secrets: list[str] | None = None
        self.is_split = any(name.startswith("sharedindex.") for name in self._entries[repository.own])
        """Whether a part of the real index may be in a second file. The copy is always whole."""

    def is_current(self) -> bool:
        return self._real_state == self._state_of_real()

    def is_as_made(self) -> bool:
        """But for the index and new objects, which it can carry over any number of times."""
        return self._state == _state_of(*self._copies.values())

    def has_staged(self) -> bool:
        store = f"{self.common}/objects"
        try:
            has_objects = any(os.listdir(f"{store}/{name}") for name in os.listdir(store) if name != "info")
        except OSError:
            return True
        return has_objects or self._index.is_changed

    async def make(self) -> None:
        await asyncio.to_thread(self._make)

    async def refresh(self, tracked: list[str], secrets: list[str]) -> None:
        """Of the files that commands cannot read, relative to the project: the tracked ones, and all."""
        await self._index.refresh(tracked, is_split=self.is_split)
        if secrets != self._secrets:
            self._secrets = secrets
            self._keep_out_of_diffs(secrets)

    def substitutes(self, *, writable: bool) -> list[Substitute]:
        common = self.repository.common
        return [
            Substitute(str(self._view), str(common)),
            *self._fixed,
            *(Substitute(str(real), str(copy), writable) for real, copy in self._copies.items()),
            Substitute(f"{common}/objects", f"{self.common}/objects", writable),  # so that it cannot be moved
            Substitute(f"{common}/objects/info", f"{self.common}/objects/info"),
            Substitute(f"{common}/lfs", f"{self.common}/lfs", True),  # its filter writes even to compare
        ]

    def transfer(self, allowed: frozenset[str]) -> Transfer:
        copy = replace(self.repository, own=self.own, common=self.common)
        transfer = Transfer(self.repository, copy, self._before, self._index, allowed)
        transfer.problems += [f"{name} cannot be written in .git" for name in self._strays()]
        return transfer

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _state_of_real(self) -> object:
        info = f"{self.repository.common}/info"
        lists = identity(f"{info}/exclude"), identity(f"{info}/attributes")
        return _state_of(*self._copies), lists, self._has_own_settings()

    def _make(self) -> None:
        for real, copy in self._copies.items():
            copy.mkdir()
            for name in self._entries[real]:
                with suppress(FileNotFoundError):
                    self._add(real / name, copy / name)
        for inner in ("objects/info", "objects/pack", "lfs", "info"):
            (self.common / inner).mkdir(parents=True, exist_ok=True)
        store = (self._view or self.repository.common) / "objects"
        (self.common / "objects/info/alternates").write_bytes(os.fsencode(store) + b"\n")
        self._fixed.append(Substitute(f"{self.repository.common}/info", f"{self.common}/info"))
        if not self._has_own_settings():  # `git stash -u` and `git clean` would stumble over the placeholder
            with open(self.common / "info/exclude", "ab") as exclude:
                exclude.write(b"\n/.omp/\n")
        (self.common / "info/attributes").touch()
        self._before = history.read(self.own, self.common)
        self._state = _state_of(*self._copies.values())

    def _add(self, real: Path, copy: Path) -> None:
        is_own = real.name in (*history.ENTRIES, *SCRATCH)
        if real == self.repository.common / "info":
            shutil.copytree(real, copy, ignore_dangling_symlinks=True)
        elif real.is_symlink() and self._view:
            copy.symlink_to(real.readlink())
        elif is_own and real.is_dir():
            with suppress(shutil.Error):  # git has removed a file meanwhile
                shutil.copytree(real, copy, True, self._left_out, shutil.copyfile)
        elif is_own:
            shutil.copy(real, copy)
        elif real.name == "modules" and self.adds_submodules:
            copy.mkdir()
            for module in git_folders_below(real):
                (copy / module.relative_to(real)).mkdir(parents=True)
                self._fixed.append(Substitute(str(module), str(module)))
        elif self._view:
            if real.is_dir():
                copy.mkdir()
            elif real.is_file():
                copy.touch()
            else:  # a socket
                return
            self._fixed.append(Substitute(str(real), str(real)))
        elif real.name == "commondir":
            copy.write_bytes(os.fsencode(self.common))
        else:
            copy.symlink_to(real)

    def _left_out(self, folder: str, names: list[str]) -> list[str]:
        """Of thousands of remote branches, git consults the reflog only of one that is tracked."""
        if "/logs/refs/remotes/" in folder:
            untracked = (name for name in names if f"/{name}\n" not in self._settings)
            return [name for name in untracked if not os.path.isdir(f"{folder}/{name}")]
        return [name for name in names if name.endswith(".lock")]

    @cached_property
    def _settings(self) -> str:
        return os.fsdecode((self.repository.common / "config").read_bytes())

    def _keep_out_of_diffs(self, secrets: list[str]) -> None:
        """`git show` and `git log -p` would print what they held in any commit."""
        real = self.repository.common / "info/attributes"
        patterns = [".env", *("/" + re.sub(r"[^\w./-]", "?", name) for name in secrets)]
        rules = os.fsencode("".join(f"\n{pattern} -diff" for pattern in patterns))
        with suppress(OSError):
            copy = os.open(self.common / "info/attributes", os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW)
            with open(copy, "wb") as file:
                file.write((real.read_bytes() if real.is_file() else b"") + rules)

    def _has_own_settings(self) -> bool:
        try:
            return bool(os.listdir(f"{self.repository.root}/.omp"))
        except OSError:
            return False

    def _strays(self) -> list[str]:
        """The names that the command has added. Any of them, such as `commondir`, might redirect git."""
        expected = {*history.ENTRIES, *SCRATCH, "info", *(["modules"] if self.adds_submodules else [])}
        added = (_names(copy) - self._entries[real] for real, copy in self._copies.items())
        return sorted(set().union(*added) - expected)


def git_folders_below(modules: Path) -> Iterator[Path]:
    """A submodule's name may have slashes in it. No link is followed."""
    if modules.is_symlink():
        return
    for folder, folders, files in os.walk(modules):
        if "HEAD" in files:
            folders.clear()
            yield Path(folder)


def _names(folder: Path) -> set[str]:
    return {name for name in os.listdir(folder) if name not in STORES and not name.endswith(".lock")}


def _state_of(*git_folders: Path) -> dict[str, object]:
    """It differs once a ref, a setting or any name has changed. Staging does not count."""
    state: dict[str, object] = {}
    for top in git_folders:
        state[str(top)] = identity(f"{top}/logs/refs/stash")
        for entry in _entries(str(top)):
            if entry.name in ("refs", *history.STATE_FOLDERS):
                state.update(_identities_below(entry))
            elif entry.name not in STORES and not entry.name.endswith(".lock"):
                state[entry.path] = entry.inode() if entry.is_dir() else identity(entry.path)
    return state


def _identities_below(entry: os.DirEntry[str]) -> Iterator[tuple[str, object]]:
    """There may be thousands of remote branches. Git replaces their files, which changes the folder."""
    yield entry.path, identity(entry.path)
    if entry.is_dir(follow_symlinks=False):
        for inner in _entries(entry.path):
            if inner.is_dir() or "/refs/remotes/" not in inner.path:
                yield from _identities_below(inner)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
