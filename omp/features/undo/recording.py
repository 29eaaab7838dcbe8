"""One step while it is open: the files are looked at before and after each call. Its methods block."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from omp.base.errors import OmpError
from omp.features.undo import refs
from omp.features.undo.activity import Activity, Author
from omp.features.undo.blobs import SMALL_BYTES
from omp.features.undo.changes import NO_COPY, Change, Version, same
from omp.features.undo.copier import Gap, status_of
from omp.features.undo.reach import Call
from omp.features.undo.repository import staged_between
from omp.features.undo.scanner import is_settled, stamp_of
from omp.features.undo.steps import Entry, Journal
from omp.features.undo.store import Store
from omp.features.undo.tree import Tree
from omp.workspace import rebuilt

RECHECK_SHARE = 5  # a full look at the end may take a fifth of the time that the run took
QUICK_SECONDS = 0.05
MAX_NAMED_IN_REBUILT = 200

Judge = Callable[[Change], tuple[Author, int]]


class Recording:
    def __init__(self, store: Store, first: Entry, label: Callable[[bytes], str]) -> None:
        store.prepare()
        self.activity = Activity()
        self.journal = Journal(store.steps)
        self.copier = store.copier_for(self.journal)
        self.tree: Tree | None = None
        self.looked = time.time()
        self._store = store
        self._label = label
        self._singles: dict[bytes, bytes] = {}
        """The stamps of the files that calls have named, which may lie outside the tree."""
        self._latest: dict[bytes, Version | None] = {}
        self._changes: list[Change] = []
        self._noted: set[str] = set()
        self._staged = b""
        self._refs: refs.State = {}
        self._agents_own: set[bytes] = set()
        """The files whose earlier state is secured, and whose present one is the agent's alone."""
        self._recheck_from = 0.0
        try:
            self.journal.append(first)
        except OSError:
            self.journal.close()
            raise

    def cover_folders(self, roots: Sequence[bytes]) -> None:
        """Take stock of all files: before the first command, and again if more have become writable."""
        began = time.time()
        if self.tree:
            self.tree.scanner.close()
        gaps = {name: gap for name, gap in self.copier.gaps.items() if name in self._singles}
        self.copier = self._store.copier_for(self.journal)
        self.copier.gaps |= gaps
        self.tree = tree = Tree(self._store, self.copier, roots)
        try:
            with self._store.in_use():
                tree.secure(self.journal.baseline)
        except BaseException:
            self.tree = None
            tree.scanner.close()
            raise
        self._look_at_git(Entry())
        self.looked = began
        took = time.time() - began
        self._recheck_from = time.time() + took * RECHECK_SHARE if took > QUICK_SECONDS else 0

    def cover_files(self, names: Iterable[bytes]) -> None:
        seen = []
        with self._store.in_use():
            for name in names:
                if not self.covers([name]):
                    self._singles[name], self._latest[name] = self.copier.observe(name)
                    seen.append((name, self._latest[name]))
            if seen:
                self.journal.append(Entry(seen=seen, busy_since=self.activity.busy_since))

    def covers(self, names: Iterable[bytes]) -> bool:
        return all(name in self._singles and name not in self.copier.gaps for name in names)

    def gaps(self) -> dict[bytes, Gap]:
        gaps = self.tree.gaps() if self.tree else self.copier.gaps
        return {name: gap for name, gap in gaps.items() if name not in self._agents_own}

    def is_quiet(self, *, whole: bool) -> bool:
        """Whether a look would find nothing, as far as that can be told at once."""
        if self._changed_singles():
            return False
        if not (whole and self.tree):
            return True
        parts = (self._store.repository, self._store.refs)
        return self.tree.is_quiet() and not any(part and part.has_changed() for part in parts)

    def look(self, *, whole: bool, judge: Judge | None = None) -> None:
        """Record what has changed: among the named files, and with `whole` in the tree."""
        activity = self.activity
        entry = Entry(activity.earliest_start or self.looked, busy_since=activity.busy_since)
        began = time.time()
        with self._store.in_use():
            found = {}
            if whole and self.tree:
                self._keep_root_open()
                found = {change.name: change for change in self._look_at_tree(self.tree, entry)}
            for name in self._changed_singles():
                self._singles[name], version = self.copier.observe(name)
                found[name] = Change(name, found[name].before if name in found else None, version)
            for name, change in found.items():
                change.before = _better(self._latest.get(name, change.before), change.before)
                if same(change.before, change.after):
                    continue
                self._latest[name] = change.after
                author, change.evidence = judge(change) if judge else activity.judge(change, self.looked)
                change.doubtful = author is Author.UNKNOWN
                if author is Author.OTHER:
                    entry.seen.append((name, change.after))
                else:
                    entry.changes.append(change)
            self._note_owners(entry)
            self._changes += entry.changes
            if whole:
                self.looked = began
            entry.until = time.time()
            try:
                self._store.secure(entry.changes, self.journal)
            finally:
                self.journal.append(entry)
        if self.copier.added_bytes > self._store.limit_bytes // 10:  # a large file may change in each round
            self._tidy()

    def note(self, lost: str) -> None:
        if lost not in self._noted:
            self._noted.add(lost)
            self.journal.append(Entry(lost=[lost], busy_since=self.activity.busy_since))

    def rebuilt_in(self, command: bytes) -> list[bytes]:
        """The folders that are left out because a tool makes them, and into which a command reaches."""
        if self.tree is None:
            return []
        named = set(re.findall(rb"(?<![\w.-])([\w.-]++)/(?!\.?bin/)", command))
        return [folder for folder in self.tree.scanner.rebuilt if os.path.basename(folder) in named]

    def cover_named(self, folders: list[bytes], call: Call) -> None:
        """In those, a file is covered if the command names it. Failing that, /undo names the folder."""
        from omp.workspace.running.shell.mentions import files_named  # an edit needs no shell grammar

        _, changed = files_named(call.command.decode(), call.cwd)
        names = {os.fsencode(path) for path in changed}
        for folder in folders:
            inside = [name for name in names if name.startswith(folder + b"/")]
            covered = list(filter(_is_small_or_new, inside[:MAX_NAMED_IN_REBUILT]))
            self.cover_files(covered)
            if not covered or covered != inside:
                self.note(f"anything that commands changed in {self._label(folder)}, which a tool makes")

    def stop(self) -> None:
        """Give up taking stock. It is called from another thread."""
        if self.tree:
            self.tree.scanner.stopped = True

    def finish(self) -> None:
        try:
            if self.tree and self.tree.scanner.relies_on_kernel and time.time() > self._recheck_from:
                self.look(whole=True)
                self.tree.scanner.distrust()
                self.look(whole=True, judge=self.activity.judge_late)
        except (OmpError, OSError):
            self.journal.close()  # it stays unfinished, and so is completed when it is needed
            raise
        else:
            self.journal.finish()
        finally:
            self._store.credit_agent(self._changes)
            if self.tree:
                self.tree.scanner.close()
        self._tidy()

    def _tidy(self) -> None:
        with suppress(OSError):  # the record is whole without it
            self._store.tidy(has_grown=self.copier.added_bytes > 0)
        self.copier.added_bytes = 0

    def _look_at_tree(self, tree: Tree, entry: Entry) -> list[Change]:
        tree.scanner.stopped = False  # an interrupt may have come too late for the stocktaking
        left_out = tree.scanner.rebuilt
        changes = tree.look()
        self._look_at_git(entry)
        if self.activity.is_opaque:
            entry.lost += self._fates_of_rebuilt(left_out, tree.scanner.rebuilt)
        return changes

    def _fates_of_rebuilt(self, before: set[bytes], now: set[bytes]) -> Iterator[str]:
        for folder in sorted(before ^ now):
            name = os.path.basename(folder)
            if name == rebuilt.PYTHON_CACHE:
                continue
            if not os.path.lexists(folder):
                yield f"{self._label(folder)} (the tool that made it can make it again)"
            elif folder in now and not name.endswith(b"_cache"):
                yield f"{self._label(folder)} (a tool has made it, and it stays)"

    def _look_at_git(self, entry: Entry) -> None:
        store = self._store
        if not (store.repository and store.refs):
            return
        staged = store.repository.listing()
        state = store.refs.read()
        moment = max(store.repository.identity()[2], store.refs.changed_ns) / 1e9
        if self._refs and self.activity.may_have_run_git(moment):
            entry.staged = staged_between(self._staged, staged)
            entry.refs = refs.between(self._refs, state)
            if entry.staged:
                entry.head = refs.checked_out(self._refs)
        self._staged = staged
        self._refs = state

    def _note_owners(self, entry: Entry) -> None:
        """What the agent has made needs no copy of its own: /undo goes back to before it."""
        self._agents_own.difference_update(name for name, _ in entry.seen)
        uncopied = {
            change.before.blob
            for change in entry.changes
            if change.before
            and change.before.blob.startswith(NO_COPY)
            and change.name not in self._agents_own
        }
        for change in entry.changes:
            # A file without a copy may just have got a new name.
            if any(version and version.blob in uncopied for version in (change.before, change.after)):
                self._agents_own.discard(change.name)
            else:
                self._agents_own.add(change.name)

    def _keep_root_open(self) -> None:
        """After a `chmod -R 644 .`, nobody could enter the project to give /undo."""
        root = self._store.root
        with suppress(OSError):
            mode = root.stat().st_mode
            if self.activity.is_opaque and mode & 0o500 != 0o500:
                root.chmod(mode | 0o500)

    def _changed_singles(self) -> list[bytes]:
        return [name for name, stamp in self._singles.items() if _may_differ(name, stamp)]


def _better(recorded: Version | None, in_tree: Version | None) -> Version | None:
    """The record is the more recent, but the tree may have made a copy for which there was no room then."""
    lacks_copy = recorded and recorded.blob.startswith(NO_COPY)
    if recorded and lacks_copy and in_tree and in_tree.has_content and in_tree.size == recorded.size:
        return in_tree
    return recorded


def _is_small_or_new(name: bytes) -> bool:
    return not os.path.lexists(name) or (os.path.isfile(name) and os.path.getsize(name) <= SMALL_BYTES)


def _may_differ(name: bytes, stamp: bytes) -> bool:
    try:
        status = os.lstat(name)
    except OSError:
        return bool(stamp)
    if not stamp:
        return status_of(name) is not None
    return stamp_of(status) != stamp or not is_settled(stamp)
