"""Which files the agent wrote, in this session or an earlier one.

The record holds the times at which its calls ran. The kernel stamps each file with the time of its last
change, and no command can set that stamp, so the two tell who made the change without any search.
"""

import os
import re
import time
from bisect import bisect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from omp.base import paths, storage
from omp.base.project import Project

MAX_RECORD_BYTES = 512 << 10
KEPT_SPANS = 4000
CLOCK_TICK_NS = 10**7  # files are stamped by a coarser clock, which lags
COARSE_STAMP_NS = 2 * 10**9  # some file systems keep whole seconds

Span = tuple[int, int]


@contextmanager
def writing(project: Project) -> Iterator[None]:
    """What changes meanwhile is the agent's work."""
    start = time.time_ns()
    _append(project, f"open {start} {os.getpid()}")
    try:
        yield
    finally:
        _append(project, f"span {start} {time.time_ns()}")


def vouch(project: Project) -> None:
    """The user trusts the project as it is now."""
    if _file(project).exists():
        _append(project, f"trusted {time.time_ns()} 0")


def has_record(project: Project) -> bool:
    return _file(project).exists()


def written(
    project: Project, files: Iterable[Path], *, copy: Path | None = None, since_trust: bool = False
) -> list[Path]:
    """Those that the agent was the last to change. `copy` is the root of an isolated subagent's work tree."""
    record = _Record(project)
    since = record.trusted if since_trust else 0
    found = []
    for path in files:
        with suppress(OSError):
            source = _source(path, copy, project.root) if copy and copy != project.root else path
            stamps = {source.lstat().st_ctime_ns, source.stat().st_ctime_ns}
            if any(stamp > since and record.covers(stamp) for stamp in stamps):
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


class _Record:
    def __init__(self, project: Project) -> None:
        self.trusted = 0
        self.open: dict[int, int] = {}
        """When each unfinished call began, and in which process."""
        self.closed: dict[int, int] = {}
        for kind, start, other in re.findall(r"(?m)^(\w+) (\d+) (\d+)$", _read(project)):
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


def settle(project: Project) -> None:
    """End the calls of any omp that was killed, and keep the record short."""
    with suppress(OSError):
        size = _file(project).stat().st_size
        with storage.locked(_file(project)):
            record = _Record(project)
            abandoned = [start for start, process in record.open.items() if not _is_alive(process)]
            for start in abandoned:
                del record.open[start]
                record.closed[start] = time.time_ns()
            if abandoned or size > MAX_RECORD_BYTES:
                storage.write_private(_file(project), record.text().encode())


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


def _append(project: Project, line: str) -> None:
    """A full disk must not stop the command that would make room."""
    path = _file(project)
    with suppress(OSError), storage.locked(path):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        with open(descriptor, "wb", buffering=0) as file:
            file.write(f"{line}\n".encode())


def _read(project: Project) -> str:
    try:
        return _file(project).read_bytes().decode(errors="replace")
    except FileNotFoundError:
        return ""


def _file(project: Project) -> Path:
    return paths.home() / "authorship" / f"{project.key}.v1"
