"""Which files the agent wrote, in this session or an earlier one.

A file is the agent's if it last changed while one of its calls ran: the kernel stamps each change, and no
command can set that stamp. It stays the agent's for as long as it has the content that the agent gave it,
whatever a checkout, a `chmod` or /redo does to the stamp.
"""

import fcntl
import os
import re
import time
from bisect import bisect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from hashlib import sha1
from itertools import pairwise
from pathlib import Path

from omp.base import paths, storage
from omp.base.project import Project

MAX_RECORD_BYTES = 512 << 10
KEPT_SPANS = 4000
KEPT_CONTENTS = 50_000
CLOCK_TICK_NS = 10**7  # files are stamped by a coarser clock, which lags
COARSE_STAMP_NS = 2 * 10**9  # some file systems keep whole seconds
DIGITS = 16  # of the digest of a name, and of a content
CONTENT_LINE_BYTES = 2 * DIGITS + 2

Span = tuple[int, int]


class Timesheet:
    """Adds to a project's record."""

    def __init__(self, project: Project) -> None:
        self._file = _times_file(project)

    def begin(self) -> int:
        """What changes from now on is the agent's work, until `end` is given the result."""
        start = time.time_ns()
        _append(self._file, f"open {start} {os.getpid()}\n")
        return start

    def end(self, start: int) -> None:
        _append(self._file, f"span {start} {time.time_ns()}\n")

    def settle(self) -> None:
        """End the calls of any omp that was killed, and keep the record short."""
        with suppress(OSError):
            size = self._file.stat().st_size
            with storage.locked(self._file):
                times = _Times(self._file)
                abandoned = [start for start, process in times.open.items() if not _is_alive(process)]
                for start in abandoned:
                    del times.open[start]
                    times.closed[start] = time.time_ns()
                if abandoned or size > MAX_RECORD_BYTES:
                    storage.write_private(self._file, times.text().encode())


@contextmanager
def writing(project: Project) -> Iterator[None]:
    """What changes meanwhile is the agent's work."""
    timesheet = Timesheet(project)
    start = timesheet.begin()
    try:
        yield
    finally:
        timesheet.end(start)


def credit(project: Project, contents: Iterable[tuple[bytes, str]]) -> None:
    """The agent gave these files, by real path, the contents that have these ids in git."""
    lines = "".join(f"{_digest(name)} {blob[:DIGITS]}\n" for name, blob in contents)
    if not lines:
        return
    file = _contents_file(project)
    _append(file, lines)
    kept_bytes = KEPT_CONTENTS * CONTENT_LINE_BYTES
    with suppress(OSError), storage.locked(file):
        if file.stat().st_size > 2 * kept_bytes:
            storage.write_private(file, file.read_bytes()[-kept_bytes:])


def vouch(project: Project) -> None:
    """The user trusts the project as it is now."""
    if has_record(project):
        _append(_times_file(project), f"trusted {time.time_ns()} 0\n")


def has_record(project: Project) -> bool:
    return _times_file(project).exists()


def written(
    project: Project, files: Iterable[Path], *, copy: Path | None = None, since_trust: bool = False
) -> list[Path]:
    """Those that are the agent's. `copy` is the root of an isolated subagent's work tree."""
    times = _Times(_times_file(project))
    contents = _Contents(_contents_file(project))
    since = times.trusted if since_trust else 0
    found = []
    for path in files:
        with suppress(OSError):
            source = _source(path, copy, project.root) if copy and copy != project.root else path
            stamps = (source.lstat().st_ctime_ns, source.stat().st_ctime_ns)
            recent = [stamp for stamp in stamps if stamp > since]
            if recent and (any(map(times.covers, recent)) or contents.has(source)):
                found.append(path)
    return found


def _source(path: Path, copy: Path, root: Path) -> Path:
    """A file that is as omp copied it has the original's author."""
    if path.is_relative_to(copy):
        original = root / path.relative_to(copy)
        # A borrowed script has the copy's path in place of the original's.
        content = path.read_bytes().replace(os.fsencode(copy), os.fsencode(root))
        if original.is_file() and original.read_bytes() == content:
            return original
    return path


class _Contents:
    def __init__(self, file: Path) -> None:
        self._file = file

    def has(self, path: Path) -> bool:
        name = _digest(os.fsencode(os.path.realpath(path)))
        if name not in self._words:
            return False
        data = path.read_bytes()
        blob = _digest(b"blob %d\0%b" % (len(data), data))
        return f"{name} {blob}" in self._text

    @cached_property
    def _text(self) -> str:
        return _read(self._file)

    @cached_property
    def _words(self) -> set[str]:
        return set(self._text.split())


class _Times:
    def __init__(self, file: Path) -> None:
        self.trusted = 0
        self.open: dict[int, int] = {}
        """When each unfinished call began, and in which process."""
        self.closed: dict[int, int] = {}
        for kind, start, other in re.findall(r"(?m)^(\w+) (\d+) (\d+)$", _read(file)):
            if kind == "open":
                self.open[int(start)] = int(other)
            elif kind == "span":
                self.open.pop(int(start), None)
                self.closed[int(start)] = int(other)
            else:
                self.trusted = int(start)
        now = time.time_ns()
        self._spans = _joined([*self.closed.items(), *((start, now) for start in self.open)])

    def covers(self, stamp: int) -> bool:
        latest = stamp + (CLOCK_TICK_NS if stamp % 10**9 else COARSE_STAMP_NS)
        position = bisect(self._spans, (latest, 0))
        return position > 0 and self._spans[position - 1][1] >= stamp

    def text(self) -> str:
        spans = _joined(self.closed.items())
        if len(spans) > KEPT_SPANS:
            gaps = sorted(later[0] - earlier[1] for earlier, later in pairwise(spans))
            spans = _joined(spans, gaps[-KEPT_SPANS])
        lines = [f"trusted {self.trusted} 0"]
        lines += (f"span {start} {end}" for start, end in spans)
        lines += (f"open {start} {process}" for start, process in self.open.items())
        return "\n".join(lines) + "\n"


def _joined(spans: Iterable[Span], gap: int = 0) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] <= gap:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _is_alive(process: int) -> bool:
    try:
        os.kill(process, 0)
    except (OSError, OverflowError):
        return False
    return True


def _digest(data: bytes) -> str:
    return sha1(data, usedforsecurity=False).hexdigest()[:DIGITS]


def _append(file: Path, lines: str) -> None:
    """A full disk must not stop the command that would make room. The lock is that of `storage.locked`."""
    with suppress(OSError):
        folder = os.open(storage.make_private_dir(file.parent), os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_SH)
            with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb", 0) as record:
                record.write(lines.encode())
        finally:
            os.close(folder)


def _read(file: Path) -> str:
    try:
        return file.read_bytes().decode(errors="replace")
    except FileNotFoundError:
        return ""


def _times_file(project: Project) -> Path:
    return paths.home() / "authorship" / f"{project.key}.v1"


def _contents_file(project: Project) -> Path:
    return paths.home() / "authorship" / f"{project.key}.contents.v1"
