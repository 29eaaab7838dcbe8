"""A private copy of the working tree, and the patch that brings its changes back.

The user's index, branches and objects are never touched: all staging happens in a store of the copy's own.
"""

import asyncio
import glob
import os
import shlex
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from omp.base import storage
from omp.base.errors import OmpError
from omp.base.ids import short_id
from omp.base.project import Project
from omp.base.text import clean, cut_off
from omp.features.subagents import ignored
from omp.features.subagents.git import Git
from omp.workspace import dependencies

MAX_SHOWN_CHARS = 3000


class Worktree:
    def __init__(self, project: Project, name: str) -> None:
        self._original = project.root
        folder = Path(os.path.realpath(storage.make_private_dir(project.state("worktrees"))))
        self.path = folder / f"{name}-{short_id()}"
        self.patch = folder / f"{self.path.name}.patch"
        self.aside = folder / f"{self.path.name}.ignored"
        """Where the ignored files that it made wait, once the copy is gone."""
        self.lent: list[Path] = []
        """Its folders of installed packages."""
        self.advice = ""
        """After a conflict: how the parent can take the work over."""
        self.patched: list[str] = []
        self.deleted: set[str] = set()
        self.ignored: list[str] = []
        self._store = folder / f"{self.path.name}.store"
        self._objects = self._store / "objects"
        self._index = self._store / "index"

    async def create(self) -> None:
        """Copy the tree as it is now, uncommitted and untracked files included."""
        original = await Git.open(self._original)
        shared_objects = os.fsencode(await original.path_of("objects"))
        storage.write_private(self._objects / "info/alternates", shared_objects + b"\n")
        self._base = await (await self._staged(original)).word("write-tree")
        head = await original.word("rev-parse", "--revs-only", "HEAD^{commit}")
        if not head:  # a new repository has none, and a work tree needs one
            head = await original.word(
                "commit-tree", "--no-gpg-sign", "-m", "Empty", await original.word("mktree")
            )
        await original.run("worktree", "add", "--quiet", "--no-checkout", "--detach", str(self.path), head)
        # Pinned now, so that whatever the agent does to the copy's `.git` file cannot redirect git.
        self._git_dir = await original.word("-C", str(self.path), "rev-parse", "--absolute-git-dir")
        copy = await self._open_copy()
        await copy.using(self._objects, self._index).run("read-tree", "--reset", "-u", self._base)
        # The agent's own git cannot see the store, so for it all that is uncommitted is unstaged.
        index = Path(shutil.copy2(self._index, self._git_dir))
        await copy.using(self._objects, index).run("read-tree", "--reset", head)
        self.lent = await asyncio.to_thread(dependencies.lend, self._original, self.path)

    def counterpart(self, folder: Path) -> Path:
        copy = self.path / folder.resolve().relative_to(self._original)
        copy.mkdir(parents=True, exist_ok=True)  # git does not know empty or ignored folders
        return copy

    async def collect(self, written: Iterable[Path]) -> None:
        """Save its work outside the copy. Files in `written` go into the patch even if git ignores them."""
        forced = [path for path in written if path.is_relative_to(self.path) and path.is_file()]
        staged = (await self._open_copy()).using(self._objects, self._index)
        nested = await staged.stage_all(str(path.relative_to(self.path)) for path in forced)
        changes = await staged.names("diff-index", "--cached", self._base)
        if nested or any("160000" in modes.lstrip(":").split()[:2] for modes in changes[::2]):
            raise OmpError("a patch cannot hold its change to a nested repository")
        if changes:
            storage.write_private(self.patch, await staged.diff(self._base))
        self.patched = changes[1::2]
        self.deleted = set(await staged.changed(self._base, "D"))
        listed = await staged.names("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        self.ignored = await asyncio.to_thread(ignored.set_aside, self.path, listed, self.aside)

    async def remove(self) -> None:
        """A copy that cannot be removed, say for a read-only folder in it, must not hold the merge up."""
        await asyncio.to_thread(shutil.rmtree, self.path, ignore_errors=True)
        with suppress(OmpError):
            await (await Git.open(self._original)).run("worktree", "remove", "--force", str(self.path))

    async def drop_store(self) -> None:
        await asyncio.to_thread(shutil.rmtree, self._store, ignore_errors=True)

    async def merge(self) -> list[str]:
        """Returns the ignored files that stay aside, because the project has others of their names."""
        if self.patched:
            await self._apply_patch()
        return await asyncio.to_thread(ignored.deliver, self.aside, self.ignored, self._original)

    async def _open_copy(self) -> Git:
        return await Git.open(self.path, GIT_DIR=self._git_dir, GIT_WORK_TREE=str(self.path))

    async def _staged(self, original: Git) -> Git:
        """Git with a scratch index, in which every file of the original is staged."""
        index = await original.path_of("index")
        scratch = self._store / "original-index"
        scratch.unlink(missing_ok=True)
        if index.exists():
            shutil.copy2(index, scratch)  # with its time, by which git tells which files to read again
        staged = original.using(self._objects, scratch)
        await staged.stage_all()
        return staged

    async def _advice_on(self, conflicts: list[str]) -> str:
        copy = (await Git.open(self._original)).using(self._objects, self._index)
        hunks = await copy.word(
            "--literal-pathspecs", "diff-index", "--cached", "-U1", self._base, "--", *conflicts
        )
        advice = f"Redo what conflicts by editing:\n{cut_off(clean(hunks), MAX_SHOWN_CHARS)}"
        if len(self.patched) > len(conflicts):
            left_out = (f"--exclude={glob.escape(name)}" for name in conflicts)
            command = shlex.join(
                ["git", "-C", str(self._original), "apply", "-C1", *left_out, str(self.patch)]
            )
            advice += f"\nThis applies its other files: {clean(command)}"
        return advice

    async def _apply_patch(self) -> None:
        """Apply all of it or none, by a three-way merge with what has changed meanwhile."""
        original = await Git.open(self._original)
        staged = await self._staged(original)
        present = await staged.word("write-tree")
        try:
            await staged.run("apply", "--cached", "--3way", str(self.patch))
        except OmpError:
            if conflicts := await staged.changed(present, "U"):
                self.advice = await self._advice_on(conflicts)
                raise OmpError(f"it conflicts with other changes to {clean(', '.join(conflicts))}") from None
            raise
        merged = await staged.diff(present)
        modified = await staged.changed(present, "M")
        files = [path for path in map(self._original.joinpath, modified) if not path.is_symlink()]
        before = {path: (path.stat().st_mode, _line_end(path)) for path in files}
        if merged:
            with _keeping_hard_links(files):
                await original.run("apply", stdin=merged)
        for path, (mode, old_end) in before.items():
            _restore_permissions(path, mode)
            # Under `autocrlf` or `text=auto`, git rewrites every line end of a file that it patches.
            if old_end and (new_end := _line_end(path)) and new_end != old_end and b"\r\n" not in merged:
                storage.replace_file(path, path.read_bytes().replace(new_end, old_end))
        self.patch.unlink()


@contextmanager
def _keeping_hard_links(files: list[Path]) -> Iterator[None]:
    """git makes a patched file anew, which would leave its other names with the old content."""
    spares = {path: path.with_name(f".omp-{short_id()}.tmp") for path in files if path.stat().st_nlink > 1}
    try:
        for path, spare in spares.items():
            os.link(path, spare)
        yield
        for path, spare in spares.items():
            with path.open("rb") as patched:
                storage.overwrite_in_place(spare, patched)
            shutil.copymode(path, spare)
            spare.replace(path)
    finally:
        for spare in spares.values():
            spare.unlink(missing_ok=True)


def _restore_permissions(path: Path, old: int) -> None:
    """git makes a patched file anew, open to all. It knows only whether a file is executable."""
    new = path.stat().st_mode
    executable_as_before = old & stat.S_IXUSR == new & stat.S_IXUSR
    path.chmod(stat.S_IMODE(old) if executable_as_before else old & 0o666 | new & 0o111)


def _line_end(path: Path) -> bytes | None:
    """The one that a text file uses throughout."""
    data = path.read_bytes()
    if b"\0" in data or b"\n" not in data:
        return None
    if b"\r\n" not in data:
        return b"\n"
    return b"\r\n" if data.count(b"\r\n") == data.count(b"\n") else None
