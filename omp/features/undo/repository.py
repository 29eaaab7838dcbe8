"""What undo needs of the project's git repository. No program that its configuration names is ever run."""

import os
import re
import subprocess
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from omp.base import executables
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.features.undo.changes import GitChange
from omp.workspace.git import GIT, switched_off

Identity = tuple[int, int, int]
ID = slice(9, 49)
NAME_START = 52  # both for a row of a listing, with ids of SHA-1
MAX_SEARCHES = 20  # for more, a table pays


class Repository:
    def __init__(self, root: Path, git_dir: Path, common_dir: Path) -> None:
        self.root = root
        self.git_dir = git_dir
        self.common_dir = common_dir
        self.index = git_dir / "index"
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        self._env["GIT_DIR"] = str(git_dir)
        self._listing = b""
        self._listing_lock = threading.Lock()
        self._listed: Identity | None = None

    def git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        """Only for what reads no file of the work tree, since that could run a filter."""
        return run_git(arguments, self.root, self._env, stdin)

    def identity(self) -> Identity:
        """It differs once the index has changed."""
        try:
            status = os.stat(self.index)
        except OSError:
            return 0, 0, 0
        return status.st_ino, status.st_size, status.st_ctime_ns

    def has_changed(self) -> bool:
        """Since the last listing."""
        return self.identity() != self._listed

    def listing(self) -> bytes:
        """`TAG MODE ID STAGE<tab>NAME<nul>` for each entry of the index; nothing if git cannot read it."""
        with self._listing_lock:
            identity = self.identity()
            if identity != self._listed:
                self._listing = b""
                self._listed = identity
                if any(identity):
                    with suppress(OmpError):
                        self._listing = self.git("ls-files", "--stage", "-v", "-z")
            return self._listing

    def tracks_files_in(self, folder: bytes) -> bool:
        root = os.path.join(os.fsencode(self.root), b"")
        return folder.startswith(root) and b"\t%b/" % folder.removeprefix(root) in self.listing()

    def ignored_among(self, names: Iterable[bytes]) -> set[bytes]:
        """Those that a pattern names and that are not tracked."""
        root = os.path.join(os.fsencode(self.root), b"")
        request = b"".join(name + b"\0" for name in names if name.startswith(root))
        try:  # without the index, since a file in a submodule would be an error
            matching = self.git("check-ignore", "--no-index", "-z", "--stdin", stdin=request).split(b"\0")
        except OmpError:  # also if there is none
            return set()
        tracked = Ids(self.listing())
        return {name for name in matching if name and not tracked.of(name.removeprefix(root))}

    def unstage(self, changes: Iterable[GitChange]) -> list[GitChange]:
        """Take back those that nobody has changed since. Returns what that changed in turn."""
        present = _entries(_rows(self.listing()))
        due = [change for change in changes if present.get(change.name, []) == change.after]
        if not due:
            return []
        files = [entry.split() for change in due for entry in change.before]
        wanted = b"".join(b"%b\n" % blob for mode, blob, _ in files if mode != b"160000")
        missing = set(re.findall(rb"(\w+) missing", self.git("cat-file", "--batch-check", stdin=wanted)))
        due = [change for change in due if missing.isdisjoint(entry.split()[1] for entry in change.before)]
        rows = []
        for change in due:
            blob = (change.before or change.after)[0].split()[1]
            rows.append(b"0 %b\t%b\0" % (b"0" * len(blob), change.name))  # mode 0 removes every stage
        rows += [b"%b\t%b\0" % (entry, change.name) for change in due for entry in change.before]
        env = switched_off(self.git("config", "--list", "-z"), self._env).env
        run_git(("update-index", "-z", "--index-info"), self.root, env, b"".join(rows))
        return [GitChange(change.name, change.after, change.before) for change in due]


class Ids:
    """Looks up the ids in a listing."""

    def __init__(self, listing: bytes) -> None:
        self.listing = listing
        self._searches = 0

    def of(self, name: bytes) -> str:
        self._searches += 1
        if self._searches > MAX_SEARCHES:
            return self._table.get(name, b"").decode()
        position = self.listing.find(b" 0\t%b\0" % name)
        return self.listing[position - 40 : position].decode() if position > 0 else ""

    @cached_property
    def _table(self) -> dict[bytes, bytes]:
        return {row[NAME_START:]: row[ID] for row in self.listing.split(b"\0")}


def staged_between(old: bytes, new: bytes) -> list[GitChange]:
    """The differences between two listings."""
    if old == new:
        return []
    old_rows = _rows(old)
    new_rows = _rows(new)
    names = {row.partition(b"\t")[2] for row in old_rows ^ new_rows}
    before = _entries(row for row in old_rows if row.partition(b"\t")[2] in names)
    after = _entries(row for row in new_rows if row.partition(b"\t")[2] in names)
    return [GitChange(name, before.get(name, []), after.get(name, [])) for name in sorted(names)]


def _rows(listing: bytes) -> set[bytes]:
    return {row[2:] for row in listing.split(b"\0") if row}


def _entries(rows: Iterable[bytes]) -> dict[bytes, list[bytes]]:
    entries = defaultdict(list)
    for row in sorted(rows):
        entry, _, name = row.partition(b"\t")
        entries[name].append(entry)
    return entries


def run_git(arguments: Iterable[str], cwd: Path, env: dict[str, str], stdin: bytes = b"") -> bytes:
    """It blocks, since undo works in a thread."""
    program = executables.find("git")
    if program is None:
        raise OmpError("git is not on PATH")
    try:
        done = subprocess.run(
            [program, *GIT[1:], *arguments],
            cwd=cwd,
            env=env,
            input=stdin,
            capture_output=True,
            start_new_session=True,  # out of reach of Ctrl-C
        )
    except OSError as error:
        raise OmpError(f"git failed: {error.strerror}") from None
    if done.returncode:
        raise OmpError(f"git failed: {one_line(done.stderr.decode(errors='replace'), 200)}")
    return done.stdout


def read_objects(blobs: Iterable[str], git_dir: Path, env: dict[str, str]) -> Iterable[tuple[str, bytes]]:
    """The content of those that git has."""
    wanted = list(blobs)
    request = "".join(f"{blob}\n" for blob in wanted).encode()
    output = run_git(("cat-file", "--batch", "--buffer"), git_dir, env | {"GIT_DIR": str(git_dir)}, request)
    position = 0
    for blob in wanted:
        start = output.index(b"\n", position) + 1
        size = output[position:start].split()[-1]
        position = start
        if size.isdigit():
            yield blob, output[start : start + int(size)]
            position += int(size) + 1
