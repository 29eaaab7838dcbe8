"""The real repository, and running git on it without running anything of the project's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Self

from msgspec import Struct

from omp.base import process, storage
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.base.text import one_line
from omp.workspace.git import GIT
from omp.workspace.running.sandbox.policy import is_within_any


class NotKept(OmpError):
    """A change to the copy cannot be carried over. The text says which, and why."""


class Repository(Struct, frozen=True):
    own: Path
    """Where this work tree's index and HEAD are."""
    common: Path
    """Where objects and branches are. It is another folder only for a linked work tree."""
    root: Path
    empty: Path
    """Stands in for the work tree: with no file to read, git starts no filter."""

    @classmethod
    def of(cls, project: Project, empty: Path) -> Self | None:
        if project.git_dir is None:
            return None
        for common in (project.git_dir, project.identity / ".git", project.identity):
            if (common / "objects").is_dir() and (project.git_dir / "HEAD").is_file():
                return cls(project.git_dir, common, project.root, empty)
        return None

    @classmethod
    def nested(cls, root: Path, places: list[str], empty: Path) -> Self | None:
        """One inside the project. A command may have written its `.git`, so it must stay in `places`."""
        folder = root / ".git"
        try:
            if folder.is_file():
                folder = (root / storage.read_text(folder).removeprefix("gitdir:").strip()).resolve()
            found = cls(folder, folder, root, empty)
            found.require_plain()
        except (OmpError, OSError, ValueError):
            return None
        return found if is_within_any(str(folder), places) and (folder / "objects").is_dir() else None

    def require_plain(self) -> None:
        """Git would follow a link in it, and so write to any file of the user's."""
        entries = (
            os.path.join(parent, name)
            for parent, folders, files in os.walk(self.own)
            if not parent.endswith("/hooks")
            for name in folders + files
        )
        is_redirected = self.own.resolve() != self.own or os.path.lexists(self.own / "commondir")
        if is_redirected or any(map(os.path.islink, entries)):
            raise NotKept(f"{self.own} has links in it")

    async def run(
        self, *arguments: str, stdin: bytes | int | None = None, index: Path | None = None
    ) -> bytes:
        env = {
            name: value
            for name, value in os.environ.items()
            if name not in ("GIT_INDEX_FILE", "GIT_COMMON_DIR")
        }
        env |= {"GIT_DIR": str(self.own), "GIT_WORK_TREE": str(self.empty), "GIT_NO_LAZY_FETCH": "1"}
        if index:
            env["GIT_INDEX_FILE"] = str(index)
        output = bytearray()
        errors = bytearray()
        argv = [*GIT, "-c", "core.splitIndex=false", "-c", "protocol.allow=never", *arguments]
        if await process.stream(argv, self.empty, output.extend, errors.extend, env=env, stdin=stdin):
            raise NotKept(f"git {arguments[0]} failed: {one_line(errors.decode(errors='replace'), 200)}")
        return bytes(output)

    async def has_all(self, commit: str, *, of: str) -> bool:
        """Whether a commit's history includes these others."""
        return not await self.run("rev-list", "--max-count=1", of, f"^{commit}")

    async def is_set(self, key: str) -> bool:
        return await self.run("config", "--bool", "--default=false", key) == b"true\n"

    async def settings(self, text: str) -> dict[str, list[str]]:
        """Each key in the text of a configuration file, with its values."""
        listing = await self.run(
            "config", "--file=-", "--no-includes", "--list", "-z", stdin=os.fsencode(text)
        )
        found: dict[str, list[str]] = {}
        for entry in os.fsdecode(listing).split("\0")[:-1]:
            key, has_value, value = entry.partition("\n")
            found.setdefault(key, []).append(value if has_value else "true")
        return found


def files_below(top: Path, *inner: str) -> Iterator[tuple[str, int]]:
    """The files of a folder that commands could write: each one's relative path, and its folder's descriptor.

    No link is followed, since one could lead to the user's own files.
    """
    for path, folders, files, handle in os.fwalk(top):
        steps = Path(path).relative_to(top).parts
        if len(steps) < len(inner):
            folders[:] = [name for name in folders if name == inner[len(steps)]]
        else:
            for name in files:
                yield "/".join((*steps[len(inner) :], name)), handle


@contextmanager
def opened(path: str | Path, folder: int | None = None) -> Iterator[BinaryIO]:
    """Open a plain file that a command has written, and nothing that it has put in one's place."""
    name = path if folder is None else os.path.basename(path)
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        if not file.seekable():
            raise NotKept(f"{os.path.basename(path)} is not a plain file")
        yield file


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Replace one of git's files under git's own kind of lock. Fill the path that is given."""
    lock = target.with_name(f"{target.name}.lock")
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        raise NotKept(f"another git holds {lock}") from None
    try:
        yield lock
        lock.replace(target)
    except BaseException:
        lock.unlink(missing_ok=True)
        raise
