"""What one prompt did to the files, as a journal that grows with each call. The session holds only its id."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from omp.base import storage
from omp.base.ids import uuid7
from omp.features.undo.blobs import Blobs
from omp.features.undo.changes import Change, GitChange, Version, combined, same


class Entry(Struct, omit_defaults=True):
    """One line of a journal: what was found between two moments."""

    since: float = 0
    until: float = 0
    changes: list[Change] = []
    seen: list[tuple[bytes, Version | None]] = []
    """States that are not the agent's doing, from which its later changes start."""
    staged: list[GitChange] = []
    head: bytes = b""
    """What was checked out before those changes to the index."""
    refs: list[GitChange] = []
    lost: list[str] = []
    """What the agent did that cannot be restored."""
    busy_since: float = 0
    """When the call began that was running as this was written, if one was."""
    session: str = ""
    unsaved: bool = False
    """Both are in the first line. No transcript names the steps of an unsaved session."""
    reversal: bool = False
    """Also in the first line: the step is the work of /undo or /redo."""
    takes_back: str = ""
    """The id of an unsaved step, which this one has undone."""
    last: bool = False


class Step(Struct):
    id: str
    entries: list[Entry] = []

    @property
    def session(self) -> str:
        return self.entries[0].session

    @property
    def finished(self) -> bool:
        return any(entry.last for entry in self.entries)

    @property
    def changes(self) -> list[Change]:
        return combined(change for entry in self.entries for change in entry.changes)

    @property
    def lost(self) -> list[str]:
        return [note for entry in self.entries for note in entry.lost]

    def latest(self) -> dict[bytes, Version | None]:
        """The last state that it knows of each file that it names."""
        states: dict[bytes, Version | None] = {}
        for entry in self.entries:
            states.update(entry.seen)
            states.update((change.name, change.after) for change in entry.changes)
        return states


class Journal:
    """An open step. Its lock tells other omps that it is not one that a crash has left."""

    def __init__(self, folder: Path, step_id: str = "") -> None:
        self.id = step_id or uuid7()
        self.path = folder / f"{self.id}.jsonl"
        self.baseline = baseline_of(self.path)
        self.secrets = Blobs(self.path.with_suffix(".secrets"))
        """The copies of secret files. Only those that the agent changes outlast the step."""
        self._unwritten = b"\n" if step_id else b""  # a crash may have torn the last line
        self._handle = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        fcntl.flock(self._handle, fcntl.LOCK_EX)

    def append(self, entry: Entry) -> None:
        """What a full disk refuses is written along with the next entry."""
        self._unwritten += msgspec.json.encode(entry) + b"\n"
        self.flush()

    def flush(self) -> None:
        if not self._unwritten:
            return
        size = os.fstat(self._handle).st_size
        try:
            storage.write_all(self._handle, self._unwritten)
        except OSError:
            os.ftruncate(self._handle, size)
            raise
        self._unwritten = b""

    def finish(self, entry: Entry | None = None) -> None:
        try:
            self.append(msgspec.structs.replace(entry or Entry(until=time.time()), last=True))
            self.baseline.unlink(missing_ok=True)
            shutil.rmtree(self.secrets.folder, ignore_errors=True)
        finally:
            self.close()

    def close(self) -> None:
        if os.fstat(self._handle).st_size == 0:
            self.path.unlink(missing_ok=True)
        os.close(self._handle)


def baseline_of(journal: Path) -> Path:
    """The state of all files when the step's first command began. It is kept until the step is finished."""
    return journal.with_suffix(".manifest")


_DECODER = msgspec.json.Decoder(Entry)


def read_step(path: Path) -> Step | None:
    try:
        lines = path.read_bytes().splitlines()
    except OSError:
        return None
    step = Step(path.stem)
    for line in lines:
        try:
            step.entries.append(_DECODER.decode(line))
        except msgspec.DecodeError:
            continue
    return step if step.entries else None


def concede(step: Step, rivals: Iterable[Step]) -> None:
    """Give up the changes that another session made while one of this step's commands ran."""
    claims: dict[bytes, list[tuple[Entry, Change]]] = {}
    for entry in (entry for rival in rivals for entry in rival.entries):
        for change in entry.changes:
            claims.setdefault(change.name, []).append((entry, change))
    for entry in step.entries:
        own = []
        for change in entry.changes:
            theirs = [
                claim
                for other, claim in claims.get(change.name, ())
                if other.since <= entry.until and entry.since <= other.until
            ]
            if any(_strength(claim) > _strength(change) and _is_alike(claim, change) for claim in theirs):
                continue
            change.doubtful |= any(
                _strength(claim) >= _strength(change) or not _is_alike(claim, change) for claim in theirs
            )
            own.append(change)
        entry.changes = own


def _strength(change: Change) -> tuple[bool, int]:
    return not change.doubtful, change.evidence


def _is_alike(one: Change, other: Change) -> bool:
    return same(one.before, other.before) and same(one.after, other.after)
