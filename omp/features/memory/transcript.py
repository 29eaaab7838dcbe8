"""What memory takes from a conversation: never thinking, attachments, or what memory itself supplied."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from omp.agent.log.entries import CustomEntry, Entry, message_in
from omp.base import jsonio
from omp.base.text import shorten
from omp.features.memory.item import is_timestamp
from omp.features.memory.marks import BACKEND_MARK, BRIEFING_MARK
from omp.features.memory.scrub import scrub
from omp.llm.messages import AssistantMessage, CustomMessage, Message, ToolResult, UserMessage, text_of

RECALLED = "recalled"
"""The key under which a message's details list the memories in it."""
SHORTEST_ECHO = 12  # shorter texts, such as "yes", recur by chance
TOOL_EXCERPT_CHARACTERS = 1500


class Turn(Struct, frozen=True):
    id: str
    timestamp: str
    role: Literal["user", "assistant", "tool"]
    text: str
    """Scrubbed."""


def turns(
    entries: Iterable[Entry],
    backends: tuple[str, ...],
    recalled: set[str],
    *,
    after: str = "",
    with_tools: bool = False,
) -> Iterator[Turn]:
    """What was said after a time, while one of `backends` was live; before any was chosen, that is "".

    `recalled` gathers the memories that the conversation was given, which are left out.
    """
    backend = ""
    for entry in entries:
        if isinstance(entry, CustomEntry) and entry.custom_type == BACKEND_MARK:
            backend = entry.data
        elif isinstance(entry, CustomEntry) and entry.custom_type == BRIEFING_MARK:
            recalled.update(line.lstrip("-*# ") for line in entry.data.split("\n"))
        message = message_in(entry)
        recalled.update(recalled_in(message))
        if backend not in backends or entry.timestamp <= after or not is_timestamp(entry.timestamp):
            continue
        said: list[tuple[Literal["user", "assistant", "tool"], str]] = []
        if isinstance(message, UserMessage):
            said.append(("user", without_echoes(scrub(message.typed), ())))
        elif isinstance(message, AssistantMessage):
            said.append(("assistant", without_echoes(scrub(text_of(message.content)), recalled)))
        if with_tools:
            said += (
                ("tool", shorten(scrub(text), TOOL_EXCERPT_CHARACTERS)) for text in _tool_activity(message)
            )
        yield from (Turn(entry.id, entry.timestamp, role, text) for role, text in said if has_words(text))


def matters(entry: Entry) -> bool:
    """Whether `turns` takes anything from an entry, tools aside."""
    message = message_in(entry)
    if isinstance(message, AssistantMessage):
        return bool(text_of(message.content))
    is_mark = isinstance(entry, CustomEntry) and entry.custom_type in (BACKEND_MARK, BRIEFING_MARK)
    return is_mark or isinstance(message, UserMessage) or bool(recalled_in(message))


def recalled_in(message: Message | None) -> list[str]:
    texts = message.details.get(RECALLED, []) if isinstance(message, CustomMessage | ToolResult) else []
    return list(texts)


def without_echoes(text: str, recalled: Iterable[str]) -> str:
    """Drop memory blocks and quotations of recalled items."""
    head, *blocks = text.split("<memories>")
    text = head + "".join(
        block.partition("</memories>")[2] if "</memories>" in block else f"<memories>{block}"
        for block in blocks
    )
    lowered = text.lower()
    quotable = (memory.strip().rstrip(".").lower() for memory in recalled)
    for quoted in sorted(
        (q for q in quotable if len(q) >= SHORTEST_ECHO and q in lowered), key=len, reverse=True
    ):
        text = re.sub(re.escape(quoted) + r"(?!\w)", "…", text, flags=re.IGNORECASE)
    return text.strip()


def has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _tool_activity(message: Message | None) -> Iterator[str]:
    if isinstance(message, AssistantMessage):
        yield from (f"{call.name} {jsonio.dumps(call.arguments)}" for call in message.calls)
    elif isinstance(message, ToolResult) and RECALLED not in message.details:
        yield f"{message.tool_name} {'failed' if message.is_error else 'gave'}: {text_of(message.content)}"
