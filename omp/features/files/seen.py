"""How each file looked when the model last saw it, and how much of it the model saw.

It is all in the log, so a resume, a rewind and a compaction agree with the live session.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry, message_in
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.text import clean
from omp.llm.messages import ToolResult

MAX_EDIT_BYTES = 32 << 20
SIGHT_ENTRY = "file_sight"
STAMPS_ENTRY = "file_stamps"  # older sessions have this, and stamps in the details of results
CLOCK_SLACK_NS = 10 * 10**6  # a file's time comes from a coarser clock
Span = tuple[int, int]
"""A first and a last line."""


class Sight(Struct, frozen=True, omit_defaults=True):
    stamp: str
    whole: bool = False
    spans: tuple[Span, ...] = ()
    """The lines seen, while they are not all."""
    in_passing: bool = False
    """Seen only in a command or its output."""


class Seen:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._loaded: dict[str, Sight] | None = None
        self._undelivered: set[Path] = set()
        """Files that only the results of the current reply show, which the model has yet to get."""
        self._calls: list[range] = []
        """The times, in nanoseconds, at which calls ran that may have changed any file."""

    def begin_reply(self) -> None:
        self._undelivered.clear()

    def note_call(self, started_ns: int) -> None:
        self._calls.append(range(started_ns - CLOCK_SLACK_NS, time.time_ns() + 1))

    def note_read(self, path: Path, stamp: str, spans: Iterable[Span], total: int | None) -> None:
        """Parts that were read of one content add up. `total` is the number of its lines, if known."""
        self._await_delivery(path, stamp)
        last = self._last(path)
        if last is None or last.stamp != stamp:
            last = Sight(stamp)
        seen = _merged([*last.spans, *spans])
        whole = last.whole or total == 0 or seen == ((1, total),)
        self._note(path, Sight(stamp, whole, () if whole else seen))

    def note_change(self, path: Path, stamp: str, *, wrote_all: bool) -> None:
        """After a change of its own, the model knows as much of the file as before."""
        last = self._last(path)
        self._note(path, Sight(stamp, wrote_all or bool(last and last.whole)))

    def note_in_passing(self, path: Path, stamp: str, *, is_own_text: bool) -> None:
        if not is_own_text:
            self._await_delivery(path, stamp)
        last = self._last(path)
        self._note(path, Sight(stamp, whole=True, in_passing=last is None or last.in_passing))

    def require_unchanged(self, path: Path, data: bytes) -> None:
        """For a change that quotes what it replaces, and so cannot destroy what the model has not seen.

        It need only hear of others' changes, and not of what its own formatter or `sed` has done.
        """
        last = self._last(path)
        if not last or last.stamp == stamp_of(data):
            return
        changed_ns = path.stat().st_ctime_ns
        if not (last.in_passing or any(changed_ns in call for call in self._calls)):
            raise self._changed(path)
        self._note(path, replace(last, stamp=stamp_of(data), whole=False))

    def require_known(self, path: Path, data: bytes) -> None:
        """For a change that replaces everything."""
        last = self._last(path)
        if last and last.stamp != stamp_of(data):
            raise self._changed(path)
        if last is None or not last.whole:
            how = "have not read all of it" if last else "have not read it"
            raise OmpError(
                f"Not written: {self._name(path)} exists, and you {how}. Read it first, or edit a part. "
                "If its content does not matter, remove the file first."
            )
        if path in self._undelivered:
            raise OmpError(
                f"Not written: you sent this before you had seen what {self._name(path)} holds. "
                "If you still mean to replace all of it, send it again."
            )

    def reload(self) -> None:
        self._loaded = None

    def _await_delivery(self, path: Path, stamp: str) -> None:
        last = self._last(path)
        if not (last and last.whole and last.stamp == stamp):
            self._undelivered.add(path)

    def _changed(self, path: Path) -> OmpError:
        return OmpError(f"{self._name(path)} has changed since you read it. Read it again first.")

    def _name(self, path: Path) -> str:
        return clean(paths.display(path, self._host.cwd))

    def _last(self, path: Path) -> Sight | None:
        return self._sights.get(clean(str(path)))

    def _note(self, path: Path, sight: Sight) -> None:
        name = clean(str(path))
        if self._sights.get(name) != sight:
            self._host.record(CustomEntry(SIGHT_ENTRY, msgspec.to_builtins(sight), key=name))
            self._sights[name] = sight

    @property
    def _sights(self) -> dict[str, Sight]:
        if self._loaded is None:
            self._loaded = self._logged()
        return self._loaded

    def _logged(self) -> dict[str, Sight]:
        stamps: dict[str, str] = {}
        sights = {}
        for entry in self._host.log.entries:
            if isinstance(entry, CustomEntry) and entry.custom_type == SIGHT_ENTRY:
                with suppress(msgspec.ValidationError):
                    sights[entry.key] = msgspec.convert(entry.data, Sight)
            elif isinstance(entry, CustomEntry) and entry.custom_type == STAMPS_ENTRY:
                stamps |= entry.data
            elif isinstance(result := message_in(entry), ToolResult) and "stamp" in result.details:
                stamps[result.details["path"]] = result.details["stamp"]
        return {name: Sight(stamp) for name, stamp in stamps.items()} | sights


def stamp_of(data: bytes) -> str:
    """By content, so that a mere `touch` or a checkout of the same text is no change."""
    from hashlib import sha256

    return sha256(data).hexdigest()[:16]


def tag_of(stamp: str) -> str:
    """The short form of a stamp, which hashline edits quote."""
    return stamp[:6].upper()


def _merged(spans: list[Span]) -> tuple[Span, ...]:
    merged: list[Span] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((first, last))
    return tuple(merged)
