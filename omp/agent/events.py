"""What a front end is told. `omp chat --json` prints these, one a line."""

from collections.abc import Iterator
from typing import Literal

from omp.agent.log.entries import CompactionEntry, CustomEntry, Entry, message_in
from omp.base.text import compact_number
from omp.llm.messages import CustomMessage, Message, Record, ToolCall, View
from omp.llm.reply import Delta

Outcome = Literal["done", "failed", "aborted"]
_DIVIDER_TITLES = {
    "outline": "compacted without a model",
    "clear": "context cleared",
    "none": "not compacted",
}


class RunStarted(Record, frozen=True, tag="run_start"):
    session: str
    model: str


class RunEnded(Record, frozen=True, tag="run_end"):
    outcome: Outcome
    error: str = ""


class MessageAdded(Record, frozen=True, tag="message"):
    """A finished message is in the log."""

    message: Message


class ReplyDiscarded(Record, frozen=True, tag="discard"):
    """The deltas since the last assistant message are void."""


class ToolStarted(Record, frozen=True, tag="tool_start"):
    call: ToolCall
    title: str
    tier: str
    paths: tuple[str, ...] = ()


class ToolProgress(Record, frozen=True, tag="tool_output"):
    tool_call_id: str
    text: str


class Notice(Record, frozen=True, tag="notice"):
    level: Literal["info", "warning", "error"]
    text: str


class Shown(Record, frozen=True, tag="view"):
    view: View


class Progress(Record, frozen=True, tag="progress"):
    """A live line about long work. The same key replaces it; empty text removes it."""

    key: str
    text: str


class ChipsChanged(Record, frozen=True, tag="queue"):
    chips: tuple[str, ...]


class InputRestored(Record, frozen=True, tag="restore"):
    """Text that belongs back in the editor."""

    text: str


class Rewound(Record, frozen=True, tag="rewound"):
    """The conversation now goes on from another entry, so state drawn from the log may be stale."""


Event = (
    RunStarted | RunEnded | Delta | MessageAdded | ReplyDiscarded | ToolStarted | ToolProgress
    | Notice | Shown | Progress | ChipsChanged | InputRestored | Rewound
)  # fmt: skip


def events_of(entry: Entry) -> Iterator[Event]:
    """How an entry is announced, both when it is appended and when it is replayed."""
    message = message_in(entry)
    if message:
        yield MessageAdded(message)
    owner = message or entry
    if isinstance(owner, CustomMessage | CustomEntry) and owner.view:
        yield Shown(owner.view)
    if isinstance(entry, CompactionEntry):
        yield Shown(divider(entry))


def divider(entry: CompactionEntry) -> View:
    title = _DIVIDER_TITLES.get(entry.method, "compacted")
    if entry.tokens_before:
        counts = (compact_number(tokens) for tokens in (entry.tokens_before, entry.tokens_after) if tokens)
        title += f" · {' → '.join(counts)} tokens"
    if entry.warning:
        title = f"⚠ {title}"
    return View(title, entry.warning, "divider")
