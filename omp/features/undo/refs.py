"""The project's branches, its stash and which branch is checked out."""

import os
from collections.abc import Iterable
from contextlib import suppress

from omp.base.errors import OmpError
from omp.base.text import clean
from omp.features.undo.changes import GitChange
from omp.features.undo.repository import Repository

HEAD = b"HEAD"
BRANCH = b"refs/heads/"
STASH = b"stash:"
REASON = "omp: undo"
PENDING = {
    b"merge": "MERGE_HEAD",
    b"cherry-pick": "CHERRY_PICK_HEAD",
    b"revert": "REVERT_HEAD",
    b"rebase": "rebase-merge",
}
"""What git can be in the middle of, with the file that says so."""
SIGNS = (
    *("HEAD", "logs/HEAD", "logs/refs/stash", "packed-refs", "refs/heads", "logs/refs/heads", "reftable"),
    *PENDING.values(),
)

State = dict[bytes, bytes]
"""`HEAD` has a branch's name or an id, a branch has an id, and `stash:ID` has its message.

An operation that is under way, such as `merge`, has its file's name.
"""


class Refs:
    def __init__(self, repository: Repository) -> None:
        self._git = repository.git
        folders = {repository.git_dir, repository.common_dir}
        self._signs = [f"{folder}/{name}" for folder in folders for name in SIGNS]
        self._head_file = repository.git_dir / "HEAD"
        self._state: State = {}
        self._read_at: list[tuple[int, int]] | None = None

    def has_changed(self) -> bool:
        """Since the last reading, as far as git's files tell without running it."""
        return self._times() != self._read_at

    @property
    def changed_ns(self) -> int:
        return max((changed for changed, _ in self._read_at or ()), default=0)

    def read(self) -> State:
        if self.has_changed():
            self._read_at = self._times()
            with suppress(OmpError, OSError):
                self._state = self._ask_git()
        return self._state

    def take_back(self, changes: Iterable[GitChange], *, exactly: bool) -> tuple[list[GitChange], list[str]]:
        """Returns what that changed in turn, and what is left as it is.

        New commits, branches and stashes stay, unless it is to be done `exactly`, as for /redo.
        """
        done = []
        left = []
        for change in sorted(changes, key=lambda change: change.name == HEAD):
            self._read_at = None
            now = self.read().get(change.name)
            present = [] if now is None else [now]
            if present == change.before or (exactly and not change.before):
                continue
            try:
                why = self._put(change, present, exactly=exactly)
            except OmpError as error:
                why = str(error)
            if why:
                left.append(f"{describe(change.name)} ({why})")
            else:
                done.append(GitChange(change.name, change.after, change.before))
        self._read_at = None
        return done, left

    def _put(self, change: GitChange, present: list[bytes], *, exactly: bool) -> str:
        """Returns why not."""
        if change.name in PENDING:
            if change.before:
                return "it has ended"
            self._git(
                change.name.decode(), "--quit"
            )  # or the next commit would conclude it, with nothing of it
            return ""
        if not change.before:
            return "it is new, and stays"
        old = os.fsdecode(change.before[0])
        if present != change.after:
            return f"it has moved since; it was at {old.removeprefix('refs/heads/')}"
        if change.name.startswith(STASH):
            commit = change.name.removeprefix(STASH).decode()
            self._git("update-ref", "--create-reflog", "-m", old or REASON, "refs/stash", commit)
        elif change.before[0].startswith(BRANCH):
            self._git("symbolic-ref", "-m", REASON, "HEAD", old)
        elif not exactly and present and self._has_grown(old, present[0]):
            return f"its new commits stay; on it, `git reset {old[:10]}` drops them and changes no file"
        else:
            self._git("update-ref", "--no-deref", "-m", REASON, os.fsdecode(change.name), old)
        return ""

    def _has_grown(self, old: str, new: bytes) -> bool:
        return not new.startswith(BRANCH) and not self._git("rev-list", "-1", old, f"^{new.decode()}", "--")

    def _ask_git(self) -> State:
        rows = self._git("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/stash")
        state = dict(row.partition(b" ")[::2] for row in rows.splitlines())
        if state.pop(b"refs/stash", None):
            stashes = self._git("log", "-g", "--no-show-signature", "--format=%H %gs", "refs/stash", "--")
            for row in reversed(stashes.splitlines()):
                commit, _, message = row.partition(b" ")
                state[STASH + commit] = message
        head = self._head_file.read_bytes().strip().removeprefix(b"ref: ")
        if head == b"refs/heads/.invalid":  # the repository keeps its refs in a table
            head = self._git("rev-parse", "--symbolic-full-name", "HEAD").strip()
            if head == HEAD:
                head = self._git("rev-parse", "HEAD").strip()
        for operation, file in PENDING.items():
            if self._head_file.with_name(file).exists():
                state[operation] = file.encode()
        return state | {HEAD: head}

    def _times(self) -> list[tuple[int, int]]:
        times = []
        for path in self._signs:
            with suppress(OSError):
                status = os.stat(path)
                times.append((status.st_ctime_ns, status.st_size))
        return times


def checked_out(state: State) -> bytes:
    """The commit's id or, on a branch without one, the branch's name."""
    head = state.get(HEAD, b"")
    return state.get(head, head)


def between(old: State, new: State) -> list[GitChange]:
    return [
        GitChange(name, _value(old, name), _value(new, name))
        for name in old | new
        if old and old.get(name) != new.get(name)
    ]


def describe(name: bytes) -> str:
    if name.startswith(STASH):
        return f"the stash {name.removeprefix(STASH)[:10].decode()}"
    if name in PENDING:
        return f"whether a {name.decode()} is under way"
    if name == HEAD:
        return "which commit is checked out"
    return f"the branch {clean(os.fsdecode(name.removeprefix(BRANCH)))}"


def _value(state: State, name: bytes) -> list[bytes]:
    return [state[name]] if name in state else []
