"""One memory, as every backend takes and gives it."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from omp.base.text import one_line

Scope = Literal["project", "global"]
Kind = Literal["note", "rule", "fix", "fact", "summary", "user", "assistant", "chat"]
"""Retained or imported; laid down by the user; a failed command and the one that worked; extracted from a
session; a session's summary; a turn of a session; what a server took from a conversation."""

BY_USER = "omp memory retain"
BY_AGENT = "retain tool"
SHARED = ".omp/memory.jsonl"
MAX_TEXT_CHARACTERS = 100_000
MAX_RULE_CHARACTERS = 2000


class Symbol(Struct, frozen=True, omit_defaults=True):
    name: str
    path: str
    """A file that had it."""
    defined: bool = False
    """That file defined it, and did not merely use it."""
    namesakes: tuple[str, ...] = ()
    """Files that defined something else of this name."""


class Item(Struct, frozen=True, omit_defaults=True):
    text: str
    source: str
    timestamp: str
    id: str = ""
    kind: Kind = "note"
    scope: Scope = "project"
    score: float | None = None
    author: str = ""
    replaced_by: str = ""
    # What it names in the repository, as of a commit.
    commit: str = ""
    paths: tuple[str, ...] = ()
    symbols: tuple[Symbol, ...] = ()
    # What has become of those, when it is served.
    stale: bool = False
    gone: tuple[str, ...] = ()
    moved: dict[str, str] = {}

    @property
    def stands_alone(self) -> bool:
        """Other items with the same source are consecutive parts of one conversation."""
        if self.kind == "note":
            return self.source in ("", BY_USER, BY_AGENT, SHARED)
        return not self.is_turn

    @property
    def is_turn(self) -> bool:
        return self.kind in ("user", "assistant", "chat")

    @property
    def is_deliberate(self) -> bool:
        """Someone asked for it to be kept. All else is drawn from conversations."""
        return self.kind in ("note", "rule")

    @property
    def time(self) -> float:
        return datetime.fromisoformat(self.timestamp).timestamp() if self.timestamp else 0

    @property
    def origin(self) -> str:
        """When and where it is from, and whether it still holds, for people and models."""
        parts = []
        if self.timestamp:
            parts.append(f"{datetime.fromisoformat(self.timestamp).astimezone():%Y-%m-%d}")
        if self.kind == "rule":
            parts.append("rule")
        if self.source:
            parts.append(f"{self.kind} in {self.source}" if self.is_turn else self.source)
        if self.author:
            parts.append(f"by {self.author}")
        if self.scope == "global":
            parts.append("global")
        parts += [f"{name} is now in {path}" for name, path in self.moved.items() if path not in self.paths]
        if self.stale:
            parts.append(stale_remark(self))
        return ", ".join(parts)


def stale_remark(item: Item) -> str:
    return f"stale: the repository no longer has {', '.join(item.gone)}"


def is_timestamp(text: str) -> bool:
    try:
        datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        return False
    return True


def listing(items: list[Item]) -> str:
    """Items as a model reads them."""
    return "\n".join(f"[{item.id}] ({one_line(item.origin, 400)}) {_indented(item.text)}" for item in items)


def framed(text: str) -> str:
    """Set memories apart from what people say, in a frame that their text cannot end."""
    inside = text.replace("</memories", "<\\/memories")
    return f"<memories>\n{inside}\n</memories>"


def _indented(text: str) -> str:
    """So that no line of a memory passes for another memory, with an origin of its own choice."""
    return "\n  ".join(text.splitlines())
