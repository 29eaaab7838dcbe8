"""The lines of a session file."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from omp.llm.messages import (
    AssistantMessage,
    Block,
    Content,
    CustomMessage,
    Image,
    Message,
    Record,
    ToolResult,
    Usage,
    UserMessage,
    View,
)

FORMAT_VERSION = 3


class Header(Struct, frozen=True, rename="camel", omit_defaults=True, tag="session"):
    version: int
    id: str
    timestamp: str
    cwd: str
    parent_session: str | None = None


class Entry(Record, frozen=True, kw_only=True):
    """The log fills these in when it appends the entry."""

    id: str = ""
    parent_id: str | None = ""
    timestamp: str = ""


class MessageEntry(Entry, frozen=True, tag="message"):
    message: UserMessage | AssistantMessage | ToolResult


class CustomMessageEntry(Entry, frozen=True, tag="custom_message"):
    custom_type: str
    content: Content
    display: bool
    view: View | None = None
    details: dict[str, Any] = {}


class CustomEntry(Entry, frozen=True, tag="custom"):
    """An extension's own record, which never reaches the model."""

    custom_type: str
    data: Any = None
    view: View | None = None
    key: str = ""
    """The latest record of each type and key outlives compaction."""


class ModelChange(Entry, frozen=True, tag="model_change"):
    model: str


class ModelUsage(Entry, frozen=True, tag="model_usage"):
    """What a call outside the conversation cost."""

    model: str
    purpose: str
    usage: Usage
    requests: int = 1


class TitleChange(Entry, frozen=True, tag="title_change"):
    """The last one in the file names the session, whichever branch it is on."""

    title: str


class LeafMove(Entry, frozen=True, tag="leaf_move"):
    """The conversation goes on from this entry's parent."""

    from_id: str | None


class Reduction(Entry, frozen=True, tag="reduction"):
    """Smaller content that the model gets in place of some earlier messages', by entry id."""

    method: Literal["elide", "dropImages"]
    contents: dict[str, tuple[Block | Image, ...]]


class TouchedFiles(Record, frozen=True):
    read_files: tuple[str, ...] = ()
    modified_files: tuple[str, ...] = ()


Carried = MessageEntry | CustomEntry | ModelChange | ModelUsage


class CompactionEntry(Entry, frozen=True, tag="compaction"):
    """Stands for everything before the first kept entry, so that a resume need not read that."""

    summary: str
    first_kept_entry_id: str
    """Empty if nothing is kept."""
    tokens_before: int
    tokens_after: int | None = None
    method: str = ""
    warning: str = ""
    briefing: str = ""
    """What the model is told besides the summary."""
    details: TouchedFiles = TouchedFiles()
    carried: tuple[Carried, ...] = ()


KnownEntry = Carried | CustomMessageEntry | TitleChange | LeafMove | Reduction | CompactionEntry


def entry_for(message: Message) -> Entry:
    if isinstance(message, CustomMessage):
        shown = message.view is not None
        return CustomMessageEntry(message.custom_type, message.content, shown, message.view, message.details)
    return MessageEntry(message)


def message_in(entry: Entry) -> Message | None:
    if isinstance(entry, CustomMessageEntry):
        return CustomMessage(entry.custom_type, entry.content, entry.view, entry.details, timestamp=0)
    return entry.message if isinstance(entry, MessageEntry) else None


def records(entries: Iterable[Entry], custom_type: str) -> list[CustomEntry]:
    return [entry for entry in entries if isinstance(entry, CustomEntry) and entry.custom_type == custom_type]
