"""What memory takes from a conversation: never thinking, attachments, or what memory itself supplied."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from omp.agent.log.entries import CustomEntry, Entry, message_in
from omp.base import jsonio
from omp.base.text import shorten
from omp.features.memory.item import is_timestamp
from omp.features.memory.marks import BACKEND_MARK, BRIEFING_MARK, RULES_MARK
from omp.features.memory.scrub import scrub
from omp.features.memory.traces import Traces
from omp.features.memory.wording import FENCE, has_words
from omp.llm.messages import (
    AssistantMessage,
    CustomMessage,
    Message,
    ToolCall,
    ToolResult,
    UserMessage,
    text_of,
)

RECALLED = "recalled"
"""The key under which a message's details list the memories in it."""
SHORTEST_ECHO = 12  # shorter texts, such as "yes", recur by chance
TOOL_EXCERPT_CHARACTERS = 600
PASSAGE_CHARACTERS = 1200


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
    commands: dict[str, str] = {}
    for entry in entries:
        if isinstance(entry, CustomEntry) and entry.custom_type == BACKEND_MARK:
            backend = entry.data
        elif isinstance(entry, CustomEntry) and entry.custom_type == BRIEFING_MARK:
            recalled.update(line.lstrip("-*# ") for line in entry.data.split("\n"))
        elif isinstance(entry, CustomEntry) and entry.custom_type == RULES_MARK:
            recalled.update(line.partition("] ")[2] for line in entry.data.values())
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
                ("tool", shorten(scrub(text), TOOL_EXCERPT_CHARACTERS))
                for text in _tool_activity(message, commands)
            )
        yield from (Turn(entry.id, entry.timestamp, role, text) for role, text in said if has_words(text))


def matters(entry: Entry) -> bool:
    """Whether `turns` takes anything from an entry, tools aside."""
    message = message_in(entry)
    if isinstance(message, AssistantMessage):
        return bool(text_of(message.content))
    if isinstance(entry, CustomEntry):
        return entry.custom_type in (BACKEND_MARK, BRIEFING_MARK, RULES_MARK)
    return isinstance(message, UserMessage) or bool(recalled_in(message))


def recalled_in(message: Message | None) -> list[str]:
    texts = message.details.get(RECALLED, []) if isinstance(message, CustomMessage | ToolResult) else []
    return list(texts)


def command_of(call: ToolCall) -> str:
    return str(call.arguments.get("command") or call.arguments.get("cmd") or "")


def ids_in(message: Message) -> list[str]:
    """Of the memories that a message brought or stored."""
    match message:
        case CustomMessage(details=details) | ToolResult(tool_name="recall" | "retain", details=details):
            return list(details.get("ids", []))
    return []


def sifted(said: Iterable[Turn], traces: Traces) -> list[Turn]:
    """Without what was forgotten."""
    rests = (replace(t, text=traces.redact(t.text, t.timestamp, by_user=t.role == "user")) for t in said)
    return [turn for turn in rests if has_words(turn.text)]


def as_lines(said: Iterable[Turn], *, dated: bool = False) -> list[str]:
    """JSON Lines. A text cannot end its line or its string, so it cannot pass for a turn of the user's."""
    lines = []
    for turn in said:
        head = {"role": turn.role, "time": f"{turn.timestamp[:16]}Z"} if dated else {"role": turn.role}
        lines += [jsonio.dumps(head | {"text": piece}) for piece in split(turn.text, PASSAGE_CHARACTERS)]
    return [line.replace("</session", "<\\/session") for line in lines]


def passages(text: str) -> list[str]:
    """A passage that begins within a code block says so, or its code would be taken for prose."""
    pieces = []
    fences = 0
    for piece in split(text, PASSAGE_CHARACTERS):
        pieces.append(f"{FENCE}\n{piece}" if fences % 2 else piece)
        fences += piece.count(FENCE)
    return pieces


def split(text: str, size: int) -> Iterator[str]:
    """Cut a text into pieces of at most `size` characters, at the widest gap in reach."""
    start = 0
    while len(text) - start > size:
        gaps = (text.rfind(gap, start + size // 2, start + size) for gap in ("\n\n", "\n", ". ", " "))
        end = next((gap + 1 for gap in gaps if gap > 0), start + size)
        if piece := text[start:end].strip():
            yield piece
        start = end
    if piece := text[start:].strip():
        yield piece


def without_echoes(text: str, recalled: Iterable[str]) -> str:
    """Drop memory blocks and quotations of recalled items."""
    head, *blocks = text.split("<memories>")
    text = head + "".join(
        block.partition("</memories>")[2] if "</memories>" in block else f"<memories>{block}"
        for block in blocks
    )
    lowered = text.lower()
    quotable = (memory.strip().rstrip(".").lower() for memory in recalled)
    echoes = [each for each in quotable if len(each) >= SHORTEST_ECHO and each in lowered]
    for quoted in sorted(echoes, key=len, reverse=True):
        text = re.sub(re.escape(quoted) + r"(?!\w)", "…", text, flags=re.IGNORECASE)
    return text.strip()


def blames_sandbox(result: ToolResult) -> bool:
    """omp's remarks on a failure follow its exit code, in brackets."""
    _, code, remarks = text_of(result.content).rpartition("[exit code")
    return bool(code) and "\n[" in remarks


def _tool_activity(message: Message | None, commands: dict[str, str]) -> Iterator[str]:
    """What was done, and whether a command worked. What a file or a page says is never memory's source."""
    if isinstance(message, AssistantMessage):
        commands.update((call.id, command_of(call)) for call in message.calls if call.name == "bash")
        others = (call for call in message.calls if call.name != "bash")
        yield from (f"{call.name} {call.arguments.get('path', '')}" for call in others)
    elif isinstance(message, ToolResult) and (command := commands.pop(message.tool_call_id, "")):
        if not message.is_error:
            yield f"bash worked: {command}"
        elif blames_sandbox(message):
            yield f"bash was stopped by omp's sandbox, which says nothing about the project: {command}"
        else:
            yield f"bash failed ({message.details.get('outcome') or 'not run'}): {command}"
