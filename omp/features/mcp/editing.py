"""Adding a server to one of omp's own files, or removing it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from omp.base import jsonio, paths, storage
from omp.base.errors import OmpError, did_you_mean
from omp.base.project import Project
from omp.features.mcp import config
from omp.workspace import trust


def add(name: str, entry: dict[str, Any], project: Project | None) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise OmpError(f'"{name}" cannot name a server. Use letters, digits, ".", "-" and "_".')
    config.define(entry, name)
    with _servers(project) as servers:
        if name in servers:
            raise OmpError(f'There is a server "{name}" already. Remove it first, or choose another name.')
        servers[name] = entry


def remove(name: str, project: Project | None) -> None:
    with _servers(project) as servers:
        if name not in servers:
            hint = did_you_mean(name, servers) or " `omp mcp list` shows where each is defined."
            raise OmpError(f'{paths.display(config.own_file(project))} has no server "{name}".{hint}')
        del servers[name]


@contextmanager
def _servers(project: Project | None) -> Iterator[dict[str, Any]]:
    """The file's servers, which are written back with all else that the file holds."""
    path = config.own_file(project)
    vouched = project and trust.check_own_change(project, path)
    with storage.locked(path):
        # A new file hides oh-my-pi's, so it starts as a copy of that.
        document = _read(path if project else config.user_file(), path)
        yield document[config.section_of(document, path)]
        text = msgspec.json.format(msgspec.json.encode(document)) + b"\n"
        storage.replace_file(path, text, 0o666 if project else 0o600)
    if project and vouched:
        trust.set_trusted(project, True)


def _read(source: Path, target: Path) -> dict[str, Any]:
    text = storage.read_text(source) if source.exists() else ""
    document = config.parse(text, source)
    if source == target and text.strip():
        try:
            jsonio.loads(text)
        except msgspec.DecodeError:
            raise OmpError(
                f"{target} is not plain JSON, and would lose its comments. Edit it by hand."
            ) from None
    return document
