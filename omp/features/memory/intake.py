"""The one way into memory: items are checked, scrubbed and given their ids here."""

from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from omp.base import jsonio
from omp.base.errors import OmpError
from omp.base.ids import now_iso
from omp.base.text import one_line
from omp.features.memory.item import (
    MAX_RULE_CHARACTERS,
    MAX_TEXT_CHARACTERS,
    Item,
    Kind,
    Symbol,
    is_timestamp,
)
from omp.features.memory.scrub import scrub

MAX_IMPORT_BYTES = 256 << 20


class _Line(Struct, frozen=True):
    text: str
    source: str | None = None
    timestamp: str | None = None
    kind: Kind = "note"
    author: str = ""
    replaced_by: str = ""
    commit: str = ""
    paths: tuple[str, ...] = ()
    symbols: tuple[Symbol, ...] = ()


def admit(items: Iterable[Item]) -> list[Item]:
    """The same words from the same source always get the same id, so a repeat adds nothing."""
    admitted = []
    seen = Counter[tuple[str, str]]()
    sources = dict[str, str]()
    for item in items:
        if item.source not in sources:
            sources[item.source] = scrub(item.source)
        text = scrub(item.text)
        source = sources[item.source]
        seen[text, source] += 1
        origin = f"rule from {source}" if item.kind == "rule" else source
        name = sha256(f"{origin}\0{text}\0{seen[text, source]}".encode()).hexdigest()[:12]
        admitted.append(replace(item, text=text, source=source, id=name))
    return admitted


def new_note(text: str, source: str, kind: Kind = "note") -> Item:
    _check(text, kind)
    return admit([Item(text.strip(), source, now_iso(), kind=kind)])[0]


def parse_import(text: str, name: str) -> list[Item]:
    """Read JSON Lines, or one JSON list. Any fault is raised before an item is returned."""
    items = []
    now = now_iso()
    for place, record in _records(text, name):
        try:
            line = msgspec.convert(record, _Line)
            _check(line.text, line.kind)
            if line.timestamp and not is_timestamp(line.timestamp):
                raise OmpError(
                    f"`{one_line(line.timestamp, 40)}` is no ISO 8601 time, like 2026-03-01T14:30."
                )
        except (msgspec.ValidationError, OmpError) as error:
            raise OmpError(f"{place}: {str(error).rstrip('.')}. Nothing was imported.") from None
        fields: dict[str, Any] = asdict(line) | {
            "source": line.source or "",
            "timestamp": line.timestamp or now,
        }
        items.append(Item(**fields))
    return admit(items)


def _records(text: str, name: str) -> Iterator[tuple[str, Any]]:
    if text.lstrip().startswith("["):
        for number, record in enumerate(_decode(text, name), start=1):
            yield f"{name}, item {number}", record
        return
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            place = f"{name}, line {number}"
            yield place, _decode(line.removeprefix("\ufeff"), place)


def _decode(text: str, place: str) -> Any:
    try:
        return jsonio.loads(text)
    except msgspec.DecodeError as error:
        reason = str(error) if "\n" in text else str(error).replace("line 1 ", "")
        raise OmpError(
            f'{place}: this is not JSON ({reason}). Write one {{"text": ...}} a line. Nothing was imported.'
        ) from None


def _check(text: str, kind: Kind) -> None:
    if kind == "rule" and len(text) > MAX_RULE_CHARACTERS:
        raise OmpError(f"A rule holds at most {MAX_RULE_CHARACTERS:,} characters. Split this one.")
    if not text.replace("\0", "").strip():
        raise OmpError("A memory needs some text.")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise OmpError(f"A memory holds at most {MAX_TEXT_CHARACTERS:,} characters. Split this one.")
