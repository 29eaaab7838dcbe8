"""The copy of git's index. Hidden files count as unchanged in it, or `git status` would stumble."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from omp.workspace.running.sandbox.git.repository import NotKept, Repository, opened, replacing
from omp.workspace.running.sandbox.survey import identity

MAX_COMPARED = 100
SUBMODULE_MODE = b"160000"


class Index:
    def __init__(self, repository: Repository, copy: Path, draft: Path) -> None:
        """`draft` is a path that no command can reach."""
        self._repository = repository
        self._real = repository.own / "index"
        self._copy = copy
        self._draft = draft
        self._original = draft.with_name("original")
        """The real index as it was when the copy was made."""
        self._hidden: list[str] = []
        self._real_state: object = False
        self._copy_state: object = None

    @property
    def is_changed(self) -> bool:
        return identity(str(self._copy)) != self._copy_state

    async def refresh(self, hidden: list[str], *, is_split: bool) -> None:
        """`hidden` are the tracked files that commands cannot read, relative to the project."""
        state = identity(str(self._real))
        if (state, hidden) == (self._real_state, self._hidden):
            return
        self._keep_original()
        if state:
            shutil.copy2(self._real, self._draft)  # by its time, git tells which files to read again
            if is_split:
                await self._update("--no-split-index")
            await self._mark("--skip-worktree", hidden)
            self._draft.replace(self._copy)
        self._hidden = hidden
        self._real_state = state
        self._copy_state = identity(str(self._copy))

    async def carry_over(self, *, may_add_submodules: bool) -> None:
        self._copy_state = identity(str(self._copy))
        try:
            with opened(self._copy) as source, self._draft.open("wb") as draft:
                shutil.copyfileobj(source, draft)
                written = os.fstat(source.fileno()).st_mtime_ns
        except FileNotFoundError:
            raise NotKept("the index was deleted") from None
        os.utime(self._draft, ns=(written, written))
        before = await self._entries(self._original)
        after = await self._entries(self._draft)
        marked = [name for name in self._hidden if _is_marked(after, name) and not _is_marked(before, name)]
        if marked:
            await self._mark("--no-skip-worktree", marked)
            after = await self._entries(self._draft)
        if after != before:
            new = dict(after.items() - before.items())
            await self._check(new, before, may_add_submodules=may_add_submodules)
            await self._replace_real(before)

    async def _replace_real(self, before: dict[bytes, bytes]) -> None:
        with replacing(self._real) as new:
            is_rewritten = identity(str(self._real)) != self._real_state
            # An editor's git only refreshes it.
            if is_rewritten and await self._entries(self._real) != before:
                raise NotKept("something else changed the index meanwhile")
            shutil.copyfile(self._draft, new)
            written = self._draft.stat().st_mtime_ns
            os.utime(new, ns=(written, written))
        self._real_state = identity(str(self._real))
        self._keep_original()

    def _keep_original(self) -> None:
        with suppress(FileNotFoundError):
            shutil.copyfile(self._real, self._original)

    async def _check(
        self, new: dict[bytes, bytes], before: dict[bytes, bytes], *, may_add_submodules: bool
    ) -> None:
        objects = []
        for name, entry in new.items():
            path = name.partition(b"\t")[2]
            _, mode, digest = entry.split()
            if {b"..", b".git"}.intersection(path.lower().split(b"/")):
                raise NotKept(f"git allows no file named {os.fsdecode(path)}")
            if mode != SUBMODULE_MODE:
                objects.append(digest)
            elif not may_add_submodules and SUBMODULE_MODE not in before.get(b"0\t" + path, b"").split():
                # Git outside would look into it, and heed a configuration that a command has written.
                raise NotKept(
                    f"{os.fsdecode(path)} is a repository of its own: ignore it, or use `git submodule add`"
                )
        if b" missing" in await self._repository.run("cat-file", "--batch-check", stdin=b"\n".join(objects)):
            raise NotKept("the index names an object that does not exist")

    async def _entries(self, index: Path) -> dict[bytes, bytes]:
        """`STAGE<tab>PATH`, with its `FLAG MODE OBJECT`."""
        listing = await self._repository.run("ls-files", "--stage", "-v", "-z", index=index)
        lines = (line.split(b" ", 3) for line in listing.split(b"\0")[:-1])
        return {name: b" ".join(entry) for *entry, name in lines}

    async def _mark(self, option: str, names: list[str]) -> None:
        if names:
            with suppress(NotKept):  # a file in conflict cannot be marked
                await self._update(option, "-z", "--stdin", stdin=os.fsencode("\0".join(names)))

    async def _update(self, *arguments: str, stdin: bytes | None = None) -> None:
        written = self._draft.stat().st_mtime_ns
        await self._repository.run("update-index", *arguments, stdin=stdin, index=self._draft)
        os.utime(self._draft, ns=(written, written))


def _is_marked(entries: dict[bytes, bytes], name: str) -> bool:
    return entries.get(b"0\t" + os.fsencode(name), b"")[:1] in (b"S", b"s")


async def modified(repository: Repository, names: list[str]) -> list[str]:
    """Which of these tracked files differ from the index. Filters are not run, so it may name too many."""
    wanted = set(names[:MAX_COMPARED])
    found = []
    with suppress(NotKept):
        listing = await repository.run("--literal-pathspecs", "ls-files", "--stage", "-z", "--", *wanted)
        for line in os.fsdecode(listing).split("\0")[:-1]:
            entry, _, name = line.partition("\t")
            digest = entry.split()[1]
            with suppress(OSError), opened(repository.root / name) as file:
                content = file.read()
                blob = b"blob %d\0%b" % (len(content), content)
                if hashlib.new("sha1" if len(digest) == 40 else "sha256", blob).hexdigest() != digest:
                    found.append(name)
    return found
