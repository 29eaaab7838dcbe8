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

    def take_back(self, changes: Iterable[GitChange]) -> tuple[list[GitChange], list[str]]:
        """Returns what that changed in turn, and what is left as it is."""
        done = []
        left = []
        # A branch must be there before it is checked out, and can go only after it has been left.
        for change in sorted(changes, key=lambda change: (not change.before, change.name == HEAD)):
            self._read_at = None
            present = _value(self.read(), change.name)
            if present == change.before:
                continue
            try:
                self._put(change, present)
            except OmpError as error:
                left.append(f"{describe(change.name)} ({error})")
            else:
                done.append(GitChange(change.name, change.after, change.before))
                left += (f"{remote} (it keeps the commits)" for remote in self._remotes_with(change))
        self._read_at = None
        return done, left

    def _put(self, change: GitChange, present: list[bytes]) -> None:
        """The error says why not."""
        name = os.fsdecode(change.name)
        old = os.fsdecode(change.before[0]) if change.before else ""
        if change.name in PENDING:
            if change.before:
                raise OmpError("it has ended")
            self._git(name, "--quit")  # or the next commit would conclude it, with nothing of it
        elif not change.before and not self._may_delete(change, present):
            raise OmpError("it is new, and stays")
        elif present != change.after:
            raise OmpError(f"it has moved since; it was at {old.removeprefix('refs/heads/')}")
        elif change.name.startswith(STASH):
            commit = name.partition(":")[2]
            self._git("update-ref", "--create-reflog", "-m", old or REASON, "refs/stash", commit)
        elif old.startswith("refs/"):
            self._git("symbolic-ref", "-m", REASON, "HEAD", old)
        elif self._work_tree_of(name) and self._state.get(HEAD) != change.name:
            raise OmpError("another work tree has it checked out")
        elif change.before:
            self._git("update-ref", "--create-reflog", "--no-deref", "-m", REASON, name, old)
        else:
            self._git("update-ref", "-d", name)

    def _may_delete(self, change: GitChange, present: list[bytes]) -> bool:
        return change.name.startswith(BRANCH) and present == change.after and self._state[HEAD] != change.name

    def _work_tree_of(self, branch: str) -> bytes:
        return self._git("for-each-ref", "--format=%(worktreepath)", branch).strip()

    def _remotes_with(self, change: GitChange) -> list[str]:
        """The remote branches that have commits which are now off the branch."""
        if not (change.name.startswith(BRANCH) and change.before and change.after):
            return []
        new = change.after[0].decode()
        with suppress(OmpError):
            if self._git("rev-list", "-1", new, f"^{change.before[0].decode()}", "--"):
                found = self._git(
                    "for-each-ref", "--format=%(refname:short)", "--contains", new, "refs/remotes"
                )
                return clean(os.fsdecode(found)).split()
        return []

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


def describe_move(change: GitChange) -> str:
    """With the commit that a branch has left, by which the user can get it back."""
    if change.name.startswith(BRANCH) and change.before:
        return f"{describe(change.name)} (which was at {change.before[0][:10].decode()})"
    return describe(change.name)


def _value(state: State, name: bytes) -> list[bytes]:
    return [state[name]] if name in state else []
