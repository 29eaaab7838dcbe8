"""Completion of slash commands, their arguments, and `@file` mentions."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from heapq import nsmallest
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from omp.agent.command import Command
from omp.agent.session import SHELL_ESCAPE
from omp.base.errors import OmpError
from omp.base.text import one_line

MAX_FILE_MATCHES = 50
LISTING_LIFE_SECONDS = 10


class InputCompleter(Completer):
    def __init__(self, commands: Callable[[], dict[str, Command]], cwd: Path) -> None:
        self._commands = commands
        self._cwd = cwd
        self._listing: asyncio.Task[list[tuple[str, str]]] | None = None
        self._listed_at = 0.0

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        text = document.text_before_cursor
        if not text.startswith("/") or "\n" in text:
            return
        name, *words = text[1:].split(" ")
        commands = self._commands()
        if not words:
            for match in _ranked(name, (known for known in commands if known != SHELL_ESCAPE)):
                yield Completion(f"/{match}", -len(text), display_meta=one_line(commands[match].help))
        elif name in commands and (candidates := commands[name].complete):
            offered = candidates(" ".join(words[:-1]))
            meanings = offered if isinstance(offered, dict) else {}
            for match in _ranked(words[-1], offered):
                yield Completion(match, -len(words[-1]), display_meta=one_line(meanings.get(match, "")))

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        mention = re.search(r'(?<![^\s(])@("[^"\n]*|\S*)$', document.text_before_cursor[-300:])
        if mention is None:
            for completion in self.get_completions(document, complete_event):
                yield completion
            return
        for name in _best_files(mention[1].lower().removeprefix('"'), await self._files()):
            yield Completion(f'"{name}"' if " " in name else name, -len(mention[1]), display=name)

    async def _files(self) -> list[tuple[str, str]]:
        if self._listing is None or time.monotonic() - self._listed_at > LISTING_LIFE_SECONDS:
            self._listing = asyncio.create_task(self._list())
        self._listed_at = time.monotonic()
        return await asyncio.shield(self._listing)

    async def _list(self) -> list[tuple[str, str]]:
        from omp.workspace.search.files import list_files

        try:
            return [(name.lower(), name) for name in await list_files(self._cwd) if name.isprintable()]
        except (OmpError, OSError):
            return []


def _ranked(typed: str, candidates: Iterable[str]) -> list[str]:
    typed = typed.lower()
    matches = (word for word in candidates if typed in word.lower() and word.isprintable())
    return sorted(matches, key=lambda word: not word.lower().startswith(typed))


def _best_files(typed: str, files: list[tuple[str, str]]) -> Iterator[str]:
    """Paths that contain the text, file names first; failing that, those with its letters in order."""
    matches = [pair for pair in files if typed in pair[0]]
    if not matches:
        scattered = re.compile("".join(f"[^{re.escape(c)}]*+{re.escape(c)}" for c in typed)).match
        matches = [pair for pair in files if scattered(pair[0])]
    best = nsmallest(
        MAX_FILE_MATCHES, matches, key=lambda pair: (f"/{typed}" not in f"/{pair[0]}", len(pair[0]))
    )
    return (name for _, name in best)
