"""Slash commands, which work alike in every front end."""

from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from msgspec import Struct

from omp.llm.messages import Image


class Prompt(Struct, frozen=True):
    """Queue the command as typed, with this text attached, exactly as plain input would be."""

    attachment: str
    images: tuple[Image, ...] = ()


class Switch(Struct, frozen=True):
    """Ask the front end to open a session file, or with `None` a new session."""

    path: Path | None
    prompt: str = ""
    """Sent once it is open."""


CommandResult = Prompt | Switch | None


class Command(Struct, frozen=True):
    name: str
    help: str
    run: Callable[[str], Awaitable[CommandResult]]
    """Gets the rest of the line. Raising `OmpError` shows the message."""
    usage: str = ""
    complete: Callable[[str], Iterable[str]] | None = None
    """Given the words before the one being typed, the candidates for that one. A dict adds meanings."""
    exclusive: bool = False
    """Needs an idle session and occupies it: input waits, and an abort cancels the command."""


def one_of(*words: str) -> Callable[[str], Iterable[str]]:
    """Completion for a command that takes a single word."""
    return lambda before: () if before else words
