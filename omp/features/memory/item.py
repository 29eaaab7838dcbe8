"""One memory, as every backend takes and gives it."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from omp.base.text import cut_off

Scope = Literal["project", "global"]
Kind = Literal["note", "fact", "summary", "user", "assistant"]
"""Retained or imported; extracted from a session; a session's summary; a turn of a session."""

BY_USER = "omp memory retain"
BY_AGENT = "retain tool"
MAX_TEXT_CHARACTERS = 100_000


class Item(Struct, frozen=True, omit_defaults=True):
    text: str
    source: str
    timestamp: str
    id: str = ""
    kind: Kind = "note"
    scope: Scope = "project"
    score: float | None = None

    @property
    def stands_alone(self) -> bool:
        """Other items with the same source are consecutive parts of one conversation."""
        return self.kind in ("fact", "summary") or self.source in ("", BY_USER, BY_AGENT)

    @property
    def is_turn(self) -> bool:
        return self.kind in ("user", "assistant")

    @property
    def origin(self) -> str:
        """When and where it is from, for people and models."""
        day = self.timestamp and f"{datetime.fromisoformat(self.timestamp).astimezone():%Y-%m-%d}"
        source = f"{self.kind} in {self.source}" if self.is_turn else self.source
        return ", ".join(filter(None, (day, source, "global" * (self.scope == "global"))))


def is_timestamp(text: str) -> bool:
    try:
        datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        return False
    return True


def listing(items: list[Item], characters: int) -> str:
    """Items as a model reads them, each cut to a length."""
    numbered = enumerate(items, start=1)
    return "\n".join(f"[{n}] ({item.origin}) {cut_off(item.text, characters)}" for n, item in numbered)


def framed(text: str) -> str:
    """Set memories apart from what people say, in a frame that their text cannot end."""
    inside = text.replace("</memories", "<\\/memories")
    return f"<memories>\n{inside}\n</memories>"
