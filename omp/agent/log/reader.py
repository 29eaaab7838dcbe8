"""Reading a session file, which never changes it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, get_args

import msgspec
from msgspec import Struct

from omp.agent.log import context
from omp.agent.log.entries import FORMAT_VERSION, Entry, Header, KnownEntry
from omp.base import jsonio
from omp.base.errors import OmpError

FIRST_TAIL_BYTES = 256 << 10
MAX_HEADER_BYTES = 1 << 16


class Transcript(Struct, frozen=True):
    header: Header
    entries: list[Entry]
    """Oldest first."""
    damaged_lines: list[int]


class _Link(Entry, frozen=True):
    """An entry of any kind, of which only its place in the tree is understood."""

    type: str = ""


def read_tree(path: Path) -> Transcript:
    """Every entry, in the order of writing."""
    damaged: list[int] = []
    with path.open("rb") as file:
        return Transcript(read_header(file, path), list(parse_entries(file, damaged)), damaged)


def read(path: Path) -> Transcript:
    """The whole current branch."""
    tree = read_tree(path)
    return Transcript(tree.header, branch_of(tree.entries), tree.damaged_lines)


def read_some(path: Path, wanted: Callable[[Entry], bool]) -> list[Entry]:
    """The wanted entries of the current branch. Of the others, only the links are ever held."""
    with path.open("rb") as file:
        read_header(file, path)
        entries = [e if wanted(e) else Entry(id=e.id, parent_id=e.parent_id) for e in parse_entries(file, [])]
    return [entry for entry in branch_of(entries) if type(entry) is not Entry]


def read_recent(path: Path) -> Transcript:
    """The current branch from its last compaction's cut, or from earlier. The rest is never read."""
    entries: list[Entry] = []
    damaged: list[int] = []
    with path.open("rb", buffering=FIRST_TAIL_BYTES) as file:
        header = read_header(file, path)
        body = file.tell()
        for start, end in _spans_backwards(file, body):
            flawed: list[int] = []
            entries[:0] = parse_entries(_lines(file, start, end), flawed, first_number=1)
            lines_before = _count_lines(file, start) if flawed else 0
            damaged[:0] = (lines_before + number for number in flawed)
            if context.last_compaction(entries):
                branch = branch_of(entries, partial=start > body)
                compaction = context.last_compaction(branch)
                if compaction and context.first_kept(branch, compaction) is not None:
                    return Transcript(header, branch, damaged)
    return Transcript(header, branch_of(entries), damaged)


def read_header(file: BinaryIO, path: Path) -> Header:
    try:
        header: Header = jsonio.decode(
            file.readline(MAX_HEADER_BYTES).removeprefix(b"\xef\xbb\xbf"), _decoder(Header)
        )
    except msgspec.DecodeError:
        raise OmpError(
            f"{path} is not an omp session: its first line is no session header.\n"
            "If it comes from oh-my-pi, copy it with `omp sessions import`."
        ) from None
    if header.version > FORMAT_VERSION:
        raise OmpError(f"{path} has format version {header.version}. Upgrade omp to open it.")
    if header.version < FORMAT_VERSION:
        raise OmpError(f"{path} has format version {header.version}. Copy it with `omp sessions import`.")
    return header


def parse_entries(lines: Iterable[bytes], damaged: list[int], first_number: int = 2) -> Iterator[Entry]:
    """Yield each record that can be read, and note the numbers of the lines with damage."""
    decoder = _decoder(KnownEntry)
    for number, line in enumerate(lines, first_number):
        try:
            yield decoder.decode(line)
            continue
        except (ValueError, msgspec.DecodeError, RecursionError):
            pass
        # After a power cut, runs of NUL stand where data was; whole records may follow them.
        parsed = [_parse(piece) for piece in line.split(b"\0") if piece and not piece.isspace()]
        if b"\0" in line or not all(intact for _, intact in parsed):
            damaged.append(number)
        yield from (entry for entry, _ in parsed if entry)


def damage_report(lines: Sequence[int]) -> str:
    numbers = ", ".join(map(str, lines[:5]))
    if len(lines) > 5:
        numbers += ", …"
    return f"Skipped a damaged record in the session file (line {numbers}); the rest is intact."


def parent_positions(entries: Sequence[Entry], *, partial: bool = False) -> list[int]:
    """Where each entry's parent is, or -1. A lost parent's place goes to the entry before the child.

    In a `partial` list a missing parent may merely be further back, so the chain ends there.
    """
    parents = []
    positions = dict[str, int]()
    for position, entry in enumerate(entries):
        stand_in = -1 if partial else position - 1
        parents.append(-1 if entry.parent_id is None else positions.get(entry.parent_id, stand_in))
        positions[entry.id] = position
    return parents


def branch_of(entries: Sequence[Entry], *, partial: bool = False) -> list[Entry]:
    """The last entry and its ancestors, oldest first."""
    parents = parent_positions(entries, partial=partial)
    branch = []
    position = len(entries) - 1
    while position >= 0:
        branch.append(entries[position])
        position = parents[position]
    return branch[::-1]


@cache
def _decoder(kind: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind)


def _parse(record: bytes) -> tuple[Entry | None, bool]:
    """What can be read of a record, and whether it is intact."""
    try:
        return jsonio.decode(record, _decoder(KnownEntry)), True
    except msgspec.DecodeError:
        pass
    try:
        link = jsonio.decode(record, _decoder(_Link))
    except msgspec.DecodeError:
        return None, False
    is_known = any(kind.__struct_config__.tag == link.type for kind in get_args(KnownEntry))
    return (link, not is_known) if link.id else (None, False)


def _spans_backwards(file: BinaryIO, body: int) -> Iterator[tuple[int, int]]:
    """The offsets of ever longer runs of whole lines, from the end of the file back to `body`."""
    end = file.seek(0, os.SEEK_END)
    size = FIRST_TAIL_BYTES
    while end > body:
        if file.seek(max(body, end - size)) > body:
            file.readline()
        start = file.tell()
        size *= 2
        if start < end:
            yield start, end
            end = start


def _lines(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    position = file.seek(start)
    while position < end and (line := file.readline()):
        position += len(line)
        yield line


def _count_lines(file: BinaryIO, end: int) -> int:
    file.seek(0)
    sizes = (min(1 << 20, end - offset) for offset in range(0, end, 1 << 20))
    return sum(file.read(size).count(b"\n") for size in sizes)
