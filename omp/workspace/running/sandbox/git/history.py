"""Carrying branches, tags, HEAD and the stash over from the copy, as far as the user has agreed.

Git itself makes each change, so it fails if the ref has moved meanwhile, and the reflog has the old value.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from omp.workspace.running.sandbox.git import verbs
from omp.workspace.running.sandbox.git.repository import NotKept, Repository, files_below, opened, replacing

STATE_FILES = (
    *("ORIG_HEAD", "FETCH_HEAD", "MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "SQUASH_MSG", "AUTO_MERGE"),
    *("CHERRY_PICK_HEAD", "REVERT_HEAD", "COMMIT_EDITMSG"),
)
"""They hold ids and text, and name no program."""
OBJECT_ID = r"[0-9a-f]{40}|[0-9a-f]{64}"
STASH = "refs/stash"
MAX_BYTES = 256 << 20


class History(Struct, frozen=True):
    head: str
    """The name of a branch, or the id of a commit."""
    refs: dict[str, str]
    messages: dict[str, str]
    """The last words in each reflog."""
    stashes: list[tuple[str, str]]
    """Id and message, oldest first."""
    state: dict[str, bytes]


def head_of(folder: Path) -> str:
    return _text(folder / "HEAD").strip().removeprefix("ref: ")


def read(own: Path, common: Path) -> History:
    packed = re.findall(r"(?m)^([0-9a-f]+) (refs/.+)$", _text(common / "packed-refs"))
    refs = {name: value for value, name in packed}
    for name, folder in files_below(common, "refs"):
        if not name.endswith(".lock"):
            refs[f"refs/{name}"] = _text(name, folder).strip()
    logs = {f"refs/{name}": _text(name, folder) for name, folder in files_below(common, "logs", "refs")}
    stashes = re.findall(r"(?m)^\w+ (\w+) [^\t\n]*\t?(.*)$", logs.get(STASH, "")) if STASH in refs else []
    return History(
        head_of(own),
        {name: value for name, value in refs.items() if name != STASH and not value.startswith("ref:")},
        {name: log.rstrip().rpartition("\n")[2].partition("\t")[2] for name, log in logs.items()},
        stashes,
        {name: os.fsencode(_text(own / name)) for name in STATE_FILES if os.path.lexists(own / name)},
    )


class Carrier:
    def __init__(
        self, repository: Repository, before: History, after: History, allowed: frozenset[str]
    ) -> None:
        self._repository = repository
        self._before = before
        self._after = after
        self._allowed = allowed
        self._only_fetches = allowed <= {verbs.FETCH, verbs.PRUNE}

    async def carry_over(self) -> list[str]:
        """Returns what was not kept, and why."""
        before = self._before
        after = self._after
        names = sorted(
            name for name in before.refs | after.refs if before.refs.get(name) != after.refs.get(name)
        )
        problems = []
        try:
            await self._check_complete([*(after.refs[name] for name in names if name in after.refs)])
        except NotKept as error:
            return [str(error)]
        for step in (*map(self._ref, names), self._head(), self._stashes()):
            try:
                await step
            except NotKept as error:
                problems.append(str(error))
        if not problems:
            self._state_files()
        return problems

    async def _check_complete(self, ids: list[str]) -> None:
        if not all(re.fullmatch(OBJECT_ID, value) for value in ids):
            raise NotKept("a ref was damaged")
        if ids:
            listing = "\n".join(ids).encode()
            await self._repository.run(
                "rev-list", "--objects", "--quiet", "--stdin", "--not", "--all", stdin=listing
            )

    async def _ref(self, name: str) -> None:
        old = self._before.refs.get(name, "")
        new = self._after.refs.get(name, "")
        if not await self._may_change(name, old, new):
            deed = "change" if new else "delete"
            raise NotKept(f"it was not allowed to {deed} {name}")
        if new:
            message = self._after.messages.get(name) or "omp"
            await self._repository.run("update-ref", "--no-deref", "-m", message, name, new, old)
        else:
            await self._repository.run("update-ref", "--no-deref", "-d", name, old)

    async def _may_change(self, name: str, old: str, new: str) -> bool:
        if name.startswith("refs/remotes/"):
            fetches = not self._allowed.isdisjoint((verbs.FETCH, verbs.PRUNE, "git pull"))
            if new:
                return fetches
            return verbs.PRUNE in self._allowed or (fetches and await self._prunes_by_habit())
        if name.startswith("refs/tags/"):
            return not old
        if self._only_fetches or not new or not name.startswith("refs/heads/"):
            return False
        if not old:
            return True
        return name in (self._before.head, self._after.head) and await self._may_move(old, new)

    async def _may_move(self, old: str, new: str) -> bool:
        if self._allowed & verbs.REWRITING or await self._repository.is_ancestor(old, new):
            return True
        if verbs.AMEND not in self._allowed:
            return False
        return not await self._repository.run("rev-list", "--max-count=1", f"{old}^@", f"^{new}")

    async def _prunes_by_habit(self) -> bool:
        return await self._repository.run("config", "--bool", "--default=false", "fetch.prune") == b"true\n"

    async def _head(self) -> None:
        head = self._after.head
        if head == self._before.head:
            return
        if self._only_fetches:
            raise NotKept("it was not allowed to change HEAD")
        if head_of(self._repository.own) != self._before.head:
            raise NotKept("something else changed HEAD meanwhile")
        old, new = (name.removeprefix("refs/heads/") for name in (self._before.head, head))
        message = f"checkout: moving from {old} to {new}"  # `git switch -` looks for these words
        if head.startswith("refs/heads/"):
            await self._repository.run("symbolic-ref", "-m", message, "HEAD", head)
        else:
            await self._check_complete([head])
            await self._repository.run("update-ref", "--no-deref", "-m", message, "HEAD", head)

    async def _stashes(self) -> None:
        before = self._before.stashes
        after = self._after.stashes
        dropped = [value for value, message in before if (value, message) not in after]
        if before != after and (
            self._only_fetches or (dropped and self._allowed.isdisjoint((verbs.STASH, verbs.DROP)))
        ):
            raise NotKept("it was not allowed to change the stash")
        for value, message in after:
            if (value, message) not in before:
                await self._check_complete([value])
                await self._repository.run("stash", "store", "--message", message, value)
        for value in dropped:
            present = (await self._repository.run("stash", "list", "--format=%H")).decode().split()
            if value in present:
                await self._repository.run("stash", "drop", f"stash@{{{present.index(value)}}}")

    def _state_files(self) -> None:
        for name in ("FETCH_HEAD",) if self._only_fetches else STATE_FILES:
            content = self._after.state.get(name)
            if content == self._before.state.get(name):
                continue
            if content is None:
                (self._repository.own / name).unlink(missing_ok=True)
            else:
                with replacing(self._repository.own / name) as new:
                    new.write_bytes(content)


def _text(path: str | Path, folder: int | None = None) -> str:
    with suppress(OSError), opened(path, folder) as file:
        return os.fsdecode(file.read(MAX_BYTES))
    return ""
