"""A private copy of the working tree, and the patch that brings its changes back.

The user's index, branches and stash are never touched: all staging happens in a scratch index.
"""

import asyncio
import os
import shutil
import stat
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from omp.base import process, storage
from omp.base.errors import OmpError
from omp.base.ids import short_id
from omp.base.project import Project
from omp.base.text import clean, one_line
from omp.workspace import git

# No preference of the user's changes what a patch says.
GIT = (
    *(*git.GIT, "--literal-pathspecs", "-c", "core.safecrlf=false"),
    *("-c", "core.splitIndex=false", "-c", "apply.whitespace=nowarn", "-c", "apply.ignoreWhitespace=no"),
)
IDENTITY = {f"GIT_{who}_{what}": "omp" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


class Worktree:
    def __init__(self, project: Project, name: str) -> None:
        self._original = project.root
        folder = Path(os.path.realpath(storage.make_private_dir(project.state("worktrees"))))
        self.path = folder / f"{name}-{short_id()}"
        self.patch = folder / f"{self.path.name}.patch"

    async def create(self) -> None:
        """Copy the tree as it is now, uncommitted and untracked files included."""
        original = _Git(self._original)
        async with original.staged() as staged:
            self._base = await staged.word("write-tree")
        head = await original.word("rev-parse", "--revs-only", "HEAD^{commit}")  # none in a new repository
        history = ("-p", head) if head else ()
        commit = await original.word("commit-tree", "--no-gpg-sign", "-m", "Snapshot", *history, self._base)
        await original.run("worktree", "add", "--quiet", "--detach", str(self.path), commit)
        # Pinned now, so that whatever the agent does to the copy's `.git` file cannot redirect git.
        git_dir = await _Git(self.path).word("rev-parse", "--absolute-git-dir")
        self._copy = _Git(self.path, GIT_DIR=git_dir, GIT_WORK_TREE=str(self.path))

    def counterpart(self, folder: Path) -> Path:
        copy = self.path / folder.resolve().relative_to(self._original)
        copy.mkdir(parents=True, exist_ok=True)  # git does not know empty or ignored folders
        return copy

    async def save_patch(self, written: Iterable[Path]) -> list[str]:
        """Return the names of the changed files. Those in `written` count even if git ignores them."""
        forced = [os.fsencode(path) for path in written if path.is_relative_to(self.path) and path.is_file()]
        async with self._copy.staged() as staged:
            if forced:
                listing = b"\0".join(forced)
                await staged.run("add", "-f", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=listing)
            changes = await staged.run("diff-index", "--cached", "-z", self._base)
            modes = changes.split(b"\0")[:-1:2]
            names = changes.split(b"\0")[1::2]
            if any(b"160000" in line.lstrip(b":").split()[:2] for line in modes):
                raise OmpError("a patch cannot hold its change to a nested repository")
            if names:
                storage.write_private(self.patch, await staged.diff(self._base))
        return [name.decode(errors="replace") for name in names]

    async def remove(self) -> None:
        """A copy that cannot be removed, say for a read-only folder in it, must not hold the merge up."""
        await asyncio.to_thread(shutil.rmtree, self.path, ignore_errors=True)
        with suppress(OmpError):
            await _Git(self._original).run("worktree", "remove", "--force", str(self.path))

    async def merge(self) -> None:
        """Apply all of the patch or none, by a three-way merge with what has changed meanwhile."""
        original = _Git(self._original)
        async with original.staged() as staged:
            present = await staged.word("write-tree")
            try:
                await staged.run("apply", "--cached", "--3way", str(self.patch))
            except OmpError:
                if conflicts := await staged.changed(present, "U"):
                    names = clean(", ".join(conflicts))
                    raise OmpError(f"it conflicts with other changes to {names}") from None
                raise
            merged = await staged.diff(present)
            modified = await staged.changed(present, "M")
        files = [path for path in map(self._original.joinpath, modified) if not path.is_symlink()]
        before = {path: (path.stat().st_mode, _line_end(path)) for path in files}
        if merged:
            await original.run("apply", stdin=merged)
        for path, (mode, old_end) in before.items():
            _restore_permissions(path, mode)
            # Under `autocrlf` or `text=auto`, git rewrites every line end of a file that it patches.
            if old_end and (new_end := _line_end(path)) and new_end != old_end and b"\r\n" not in merged:
                storage.replace_file(path, path.read_bytes().replace(new_end, old_end))
        self.patch.unlink()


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
    return {0: b"\n", data.count(b"\n"): b"\r\n"}.get(data.count(b"\r\n"))


class _Git:
    def __init__(self, root: Path, **variables: str) -> None:
        self._root = root
        self._variables = variables
        # Inside a git hook, these would point every command at the user's own checkout.
        elsewhere = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        inherited = {name: value for name, value in os.environ.items() if name not in elsewhere}
        self._env = inherited | IDENTITY | variables

    async def run(self, *arguments: str, stdin: bytes | None = None) -> bytes:
        result = await process.run([*GIT, *arguments], self._root, env=self._env, stdin=stdin)
        if result.code:
            raise OmpError(f"git {arguments[0]}: {one_line(result.stderr.decode(errors='replace'), 300)}")
        return result.stdout

    async def word(self, *arguments: str) -> str:
        return os.fsdecode(await self.run(*arguments)).removesuffix("\n")

    async def changed(self, tree: str, kind: str) -> list[str]:
        """The staged files that differ from a tree in one of git's ways: `M`odified or `U`nmerged."""
        listing = await self.run("diff-index", "--cached", "--name-only", "-z", f"--diff-filter={kind}", tree)
        return os.fsdecode(listing).split("\0")[:-1]

    async def diff(self, tree: str) -> bytes:
        return await self.run("diff-index", "--cached", "--binary", "--full-index", tree)

    @asynccontextmanager
    async def staged(self) -> "AsyncIterator[_Git]":
        """Git with a scratch index, in which every file is staged."""
        index = self._root / await self.word("rev-parse", "--git-path", "index")
        with TemporaryDirectory(prefix="omp-") as folder:
            scratch = Path(folder, "index")
            if index.exists():
                shutil.copy2(index, scratch)  # with its time, by which git tells which files to read again
            staged = _Git(self._root, **self._variables, GIT_INDEX_FILE=str(scratch))
            await staged.run("add", "--all")
            yield staged
