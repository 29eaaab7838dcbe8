"""`omp sessions search`"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from omp.agent.log import reader
from omp.agent.log.entries import Entry, TitleChange, message_in
from omp.agent.log.store import Summary
from omp.base import jsonio
from omp.base.text import one_line
from omp.llm.messages import AssistantMessage, ToolResult, UserMessage, text_of

EXCERPT_CHARS = 120
ROLES = ("title", "user", "assistant", "tool")
"""A match in an earlier one says more about a session."""


class Match(Struct, frozen=True):
    id: str
    title: str
    modified: float
    path: str
    role: str
    excerpt: str
    messages: int
    """How many of the session's messages match."""


def search(sessions: Iterable[Summary], words: Sequence[str]) -> Iterator[Match]:
    """The sessions with a message that holds all the words, in any letter case, on any branch."""
    wanted = [word.casefold() for word in words]
    for session in sessions:
        best = None
        total = 0
        for role, text in _texts(Path(session.path), wanted):
            folded = text.casefold()
            if all(word in folded for word in wanted):
                total += 1
                if best is None or ROLES.index(role) < ROLES.index(best[0]):
                    best = role, _excerpt(text, folded.index(wanted[0]))
        if best:
            yield Match(session.id, session.title, session.modified, session.path, *best, total)


def _texts(path: Path, words: Sequence[str]) -> Iterator[tuple[str, str]]:
    # Words that JSON spells as they are let most lines be passed over without parsing.
    plain = [word.encode() for word in words if word.isascii() and jsonio.dumps(word) == f'"{word}"']
    with path.open("rb") as file:
        lines = (line for line in file if all(map(_folded(line).__contains__, plain)))
        yield from filter(None, map(_text_in, reader.parse_entries(lines, [])))


def _folded(line: bytes) -> bytes:
    return line.lower() if line.isascii() else line.decode(errors="replace").casefold().encode()


def _text_in(entry: Entry) -> tuple[str, str] | None:
    match message_in(entry):
        case UserMessage(content):
            return "user", text_of(content)
        case ToolResult(content=content):
            return "tool", text_of(content)
        case AssistantMessage() as reply:
            arguments = (str(value) for call in reply.calls for value in call.arguments.values())
            return "assistant", "\n".join([text_of(reply.content), *arguments])
    return ("title", entry.title) if isinstance(entry, TitleChange) else None


def _excerpt(text: str, position: int) -> str:
    start = max(0, position - EXCERPT_CHARS // 4)
    excerpt = one_line(text[start:], EXCERPT_CHARS)
    return f"…{excerpt}" if start else excerpt
