"""The open session: one writer, appending."""

import fcntl
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
from msgspec.structs import replace

from omp.agent.log import context, reader, usage
from omp.agent.log.entries import (
    FORMAT_VERSION,
    CompactionEntry,
    CustomEntry,
    Entry,
    Header,
    LeafMove,
    MessageEntry,
    ModelChange,
    Reduction,
    entry_for,
    message_in,
)
from omp.base import locks, paths, secrets, storage
from omp.base.errors import OmpError
from omp.base.ids import now_iso, short_id, uuid7
from omp.llm.messages import AssistantMessage, Message, UserMessage

E = TypeVar("E", bound=Entry)


class Log:
    def __init__(self, header: Header, path: Path | None) -> None:
        self.header = header
        self.path = path
        """`None` for a session that is not saved."""
        self.entries: list[Entry] = []
        """The current branch; once it is compacted, what was carried over and what was kept."""
        self.messages: list[Message] = []
        """The model's context. The list only grows; any other change makes a new one."""
        self.damaged_lines: list[int] = []
        self._records: dict[str, list[CustomEntry]] = {}
        self._file: int | None = None
        self._has_new_name = False
        """The disk may not have the folder's entry for the file yet."""
        self._may_be_torn = False
        """A crash or a failed write may have left the file without its last newline."""
        self._unfiled: list[Entry] = []
        """Every entry, for as long as there is no file to hold them."""
        self._scratch: Path | None = None

    @classmethod
    def create(cls, cwd: Path, folder: Path | None, parent_session: str | None = None, id: str = "") -> Self:
        """Start a session. Its file appears with its first message."""
        header = new_header(cwd, parent_session, id)
        return cls(header, folder and folder / file_name(header))

    @classmethod
    def resume(cls, path: Path, *, save: bool = True) -> Self:
        file = open_exclusively(path) if save else None
        try:
            transcript = reader.read_recent(path) if save else reader.read(path)
        except BaseException:
            if file is not None:
                os.close(file)
            raise
        log = cls(transcript.header, path if save else None)
        log._file = file
        log._may_be_torn = True
        log.damaged_lines = transcript.damaged_lines
        log._unfiled = [] if save else transcript.entries
        log._adopt(transcript.entries)
        return log

    @property
    def id(self) -> str:
        return self.header.id

    def artifacts(self) -> Path:
        """The folder for what belongs to the session but not in its file. It may not exist yet."""
        if self.path:
            return artifacts_of(self.path)
        if self._scratch is None:
            from tempfile import mkdtemp

            self._scratch = Path(mkdtemp(prefix="omp-"))
        return self._scratch

    @property
    def leaf(self) -> str | None:
        return self.entries[-1].id if self.entries else None

    def latest(self, kind: type[E]) -> E | None:
        return next((entry for entry in reversed(self.entries) if isinstance(entry, kind)), None)

    def records(self, custom_type: str) -> Sequence[CustomEntry]:
        """Those among `entries`, oldest first. It costs the same however long the session is."""
        return self._records.get(custom_type, ())

    def recorded(self, custom_type: str) -> Any:
        """The data of the latest of them, or `None`."""
        records = self.records(custom_type)
        return records[-1].data if records else None

    def tree(self) -> list[Entry]:
        """Every entry of every branch. This reads the whole file."""
        return reader.read_tree(self.path).entries if self.path and self._file is not None else self._unfiled

    def branch(self) -> list[Entry]:
        """The whole current branch, compacted parts included. This reads the whole file."""
        return reader.branch_of(self.tree())

    def append(self, item: Entry | Message) -> Entry:
        """Mask, write and return the entry as stored. If writing fails, nothing has changed."""
        entry = self._store(item if isinstance(item, Entry) else entry_for(item), self.leaf)
        self.entries.append(entry)
        if isinstance(entry, CompactionEntry | Reduction):
            self._adopt(self.entries)
        elif isinstance(entry, CustomEntry):
            self._records.setdefault(entry.custom_type, []).append(entry)
        elif message := message_in(entry):
            self.messages.append(message)
        return entry

    def move_to(self, entry_id: str | None) -> None:
        """Go on from another entry. The choice of model and the money spent stay as they are."""
        left = self.entries
        model = self.latest(ModelChange)
        self._store(LeafMove(self.leaf), entry_id)
        if self.path and self._file is not None:
            self._adopt(reader.read_recent(self.path).entries)
        else:
            self._adopt(self.branch())
        if model and model != self.latest(ModelChange):
            self.append(model)
        for spent in usage.surplus(left, self.entries):
            self.append(spent)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file = None
        self.path = None
        if self._scratch:
            from shutil import rmtree

            rmtree(self._scratch, ignore_errors=True)

    def _adopt(self, branch: list[Entry]) -> None:
        self.entries = context.window(branch)
        self.messages = context.messages(self.entries)
        self._records = {}
        for entry in self.entries:
            if isinstance(entry, CustomEntry):
                self._records.setdefault(entry.custom_type, []).append(entry)

    def _store(self, entry: Entry, parent_id: str | None) -> Entry:
        entry = replace(masked(entry), id=short_id(), parent_id=parent_id, timestamp=now_iso())
        if self.path and (self._file is not None or isinstance(entry, MessageEntry)):
            self._write(self.path, line_of(entry))
            if _bounds_a_run(entry):
                self._sync(self.path)
        else:
            self._unfiled.append(entry)
        return entry

    def _write(self, path: Path, line: bytes) -> None:
        try:
            if self._file is None:
                self._file = create_file(path, self.header, [*map(line_of, self._unfiled), line])
                self._unfiled = []
                self._has_new_name = True
                return
            if self._may_be_torn and os.pread(self._file, 1, os.fstat(self._file).st_size - 1) != b"\n":
                line = b"\n" + line
            self._may_be_torn = True
            storage.write_all(self._file, line)
            self._may_be_torn = False
        except OSError as error:
            raise OmpError(f"Cannot save the session to {path}: {error.strerror}.") from None

    def _sync(self, path: Path) -> None:
        """The entry is written, so a file system that cannot sync is no reason to fail."""
        assert self._file is not None
        with suppress(OSError):
            os.fsync(self._file)
            if self._has_new_name:
                self._has_new_name = False
                folder = os.open(path.parent, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)


def _bounds_a_run(entry: Entry) -> bool:
    """A prompt or an answer. Waiting for the disk in each tool round would cost too much."""
    message = message_in(entry)
    return isinstance(message, UserMessage) or (isinstance(message, AssistantMessage) and not message.calls)


def new_header(cwd: Path, parent_session: str | None = None, id: str = "") -> Header:
    return Header(
        FORMAT_VERSION, id or uuid7(), now_iso(), os.fsencode(cwd).decode(errors="replace"), parent_session
    )


def file_name(header: Header) -> str:
    return f"{header.timestamp.replace(':', '-').replace('.', '-')}_{header.id}.jsonl"


def artifacts_of(path: Path) -> Path:
    return path.with_name(path.stem if path.suffix == ".jsonl" else f"{path.name}.files")


def line_of(record: Entry | Header) -> bytes:
    return msgspec.json.encode(record) + b"\n"


def masked(entry: E) -> E:
    """Few entries hold a key, and one look at all their texts together costs far less than a look at each."""
    plain = msgspec.to_builtins(entry)
    together = "\n\0\n".join(_texts_in(plain))
    if secrets.mask(together) == together:
        return entry
    return msgspec.convert(secrets.mask_within(plain), type(entry))


def _texts_in(plain: Any) -> list[str]:
    texts = []
    values = [plain]
    for value in values:  # the list grows as it is read
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, dict):
            values += value.values()
        elif isinstance(value, (list, tuple)):
            values += value
    return texts


def open_exclusively(path: Path) -> int:
    """Open a session file for appending; the lock lasts until it is closed or the process dies."""
    if path.resolve().is_relative_to(paths.original_home().resolve()):
        raise OmpError(
            f"{path} belongs to oh-my-pi, so omp leaves it alone. `omp sessions import` copies it."
        )
    file = os.open(path, os.O_RDWR | os.O_APPEND)
    if not locks.try_take(file):
        os.close(file)
        raise OmpError(f"Session {path.stem.rpartition('_')[2]} is open in another omp. Close that first.")
    return file


def create_file(path: Path, header: Header, lines: Iterable[bytes]) -> int:
    """The file takes its name only when it is whole and locked."""
    draft = storage.make_private_dir(path.parent) / f".{path.name}.tmp"
    file = os.open(draft, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        with open(file, "ab", closefd=False) as buffered:
            buffered.writelines(chain([line_of(header)], lines))
        draft.replace(path)
    except BaseException:
        os.close(file)
        draft.unlink()
        raise
    return file
