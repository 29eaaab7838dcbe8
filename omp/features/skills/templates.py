"""Slash commands from `commands/*.md`."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from omp.agent.command import Command, Prompt
from omp.base.errors import OmpError
from omp.workspace.sources import frontmatter
from omp.workspace.sources.frontmatter import Folder

_PLACEHOLDER = r"\$(?:ARGUMENTS\b|@(?:\[([1-9]\d{0,3})(?::(\d{0,4}))?\])?|([1-9])(?![.,]?\d))"
_WORD = r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)"""


class Header(Struct, frozen=True):
    name: str | int = ""
    description: str = ""
    argument_hint: Any = ""
    hide: bool = False
    disable_model_invocation: bool = False

    def summary(self, body: str) -> str:
        return " ".join((self.description or body.partition("\n")[0].lstrip("# ")).split())

    @property
    def usage(self) -> str:
        """`argument-hint: [file]` is meant as text, though YAML takes it for a list."""
        hint = self.argument_hint
        return f"[{', '.join(map(str, hint))}]" if isinstance(hint, list) else str(hint)


def load(folders: list[Folder], built_in: set[str], warn: Callable[[str], None]) -> list[Command]:
    found: dict[str, Command] = {}
    for command in frontmatter.load_each(folders, partial(_command, built_in), warn, _files):
        found.setdefault(command.name, command)
    return list(found.values())


def command_name(text: str) -> str:
    """What can be typed after a slash."""
    return re.sub(r"[^\w:.-]+", "-", text.strip())


def expand(template: str, arguments: str) -> str:
    """Fill the placeholders in one pass, so that a `$1` among the arguments stays text."""
    words = ["".join(groups) for groups in re.findall(_WORD, arguments)]

    def value(match: re.Match[str]) -> str:
        start, length, position = match.groups()
        if position:
            start = position
            length = "1"
        return " ".join(words[int(start) - 1 :][: int(length) if length else None]) if start else arguments

    return re.sub(_PLACEHOLDER, value, template)


def has_placeholder(template: str) -> bool:
    return re.search(_PLACEHOLDER, template) is not None


def _files(folder: Folder) -> Iterator[Path]:
    for parent, children, _ in os.walk(folder.path):
        children[:] = sorted(name for name in children if not name.startswith("."))
        yield from Folder(Path(parent)).files()


def _command(built_in: set[str], folder: Folder, path: Path) -> Command:
    name = command_name(":".join(path.relative_to(folder.path).with_suffix("").parts))
    header, body = frontmatter.read(path, Header)
    if name in built_in:
        raise OmpError(f"{path}: /{name} is built in. Rename the file.")
    if not body:
        raise OmpError(f"{path}: it holds no prompt.")

    async def run(arguments: str) -> Prompt:
        folder.check(path)
        template = frontmatter.read(path, Header)[1]  # read again, so that an edit applies at once
        appended = "" if has_placeholder(template) else arguments
        return Prompt(f"{expand(template, arguments)}\n\n{appended}".strip())

    return Command(name, header.summary(body), run, header.usage)
