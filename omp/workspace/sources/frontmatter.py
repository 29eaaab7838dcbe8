"""Markdown files with a YAML header: skills, commands, rules and agents. Finding them, and reading them."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from omp.base import paths, storage, yamlfile
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.workspace.sources.homes import home_of

F = TypeVar("F", bound=Struct)

MAX_FILE_BYTES = 1 << 20
MAX_FOLDERS = 5000
_HEADER = r"(?ms)(\s*---[ \t]*\n)(?:(.*?)^(?:---|\.\.\.)[ \t]*$)?"
# Not YAML, yet common: `globs: *.py`, `- **/*.ts`, `description: Use when: x`, `argument-hint: [a] [b]`.
_UNQUOTED = (
    r"(?m)^([\w-]+:|[ \t]*-(?=[ \t]+[*!]))[ \t]+("
    r"""[*@`!].*|\[(?!")[^]\n]*\].*[^]\s].*|\{[^}\n]*\}[^\s#].*|"[^"\\\n]*" *[^\s#].*"""
    r"""|[^\s"'[{|>].*:(?: .*)?"""
    r")$"
)
# Nor are `globs: "*.c", "*.h"` and `globs: [*.c, *.h]`.
_LOOSE_GLOBS = r"""(?mi)^((?:globs|paths|applyTo):)[ \t]*(?:\[(.*)\]|(["'].*,.*))[ \t]*$"""
# Prose over many lines, with dialogues such as `user: ...` in it, up to the next key that means something.
_LOOSE_DESCRIPTION = (
    r"(?ms)^description:[ \t]*([^\s\[{].*?)"
    r"(?=^(?i:name|tools|model|color|globs|paths|condition|scope|hide|hooks|"
    r"skills|(?:always|allowed|disallowed|argument|disable|permission|read|interrupt)[\w-]+):|\Z)"
)


class Folder(Struct, frozen=True):
    """A place that holds definitions."""

    path: Path
    project: Project | None = None
    """Set if a repository supplies the folder: its files may not lead out of that repository."""

    def names(self) -> list[str]:
        try:
            return sorted(name for name in os.listdir(self.path) if not name.startswith("."))
        except OSError:
            return []

    def files(self, *suffixes: str, marker: str = "") -> Iterator[Path]:
        """Its Markdown files, or those with other suffixes, in any letter case and in subfolders too.

        With a `marker`, only the files of that name, and none below them.
        """
        waiting = deque([self.path])
        seen = set()
        while waiting:
            folder = waiting.popleft()
            real = os.path.realpath(folder)
            if real in seen:
                continue
            seen.add(real)
            if self.project and not self.project.contains(folder):
                yield folder  # for `check` to refuse
                continue
            if len(seen) > MAX_FOLDERS:
                raise OmpError(f"the rest of {self.path}: it has over {MAX_FOLDERS:,} folders.")
            entries = [folder / name for name in Folder(folder).names() if name != "node_modules"]
            marked = [path for path in entries if path.name.lower() == marker]
            if marked:
                yield from marked
                if folder != self.path:
                    continue
            for path in entries:
                if os.path.isdir(path):
                    waiting.append(path)
                elif not marker and path.name.lower().endswith(suffixes or ".md"):
                    yield path

    def name_of(self, path: Path) -> list[str]:
        """The subfolders on the way to a file, and its name without the suffix."""
        return list(path.relative_to(self.path).with_suffix("").parts)

    def check(self, path: Path) -> None:
        if self.project:
            self.project.check_supplied(path)


def folders(project: Project, kind: str, *other_tools: str) -> list[Folder]:
    """The existing folders named `kind`, strongest first: the project's, then the user's.

    `other_tools` are looked in as well as `.omp`: `folders(project, "skills", ".claude")`.
    """
    own = [paths.home(), *map(home_of, other_tools)]
    shared = [project.config_dir, *(project.root / name for name in other_tools)]
    found = [Folder(base / kind, project) for base in shared if base and base not in own]
    distinct: dict[object, Folder] = {}  # `.claude/skills` is often a link to another of them
    for folder in (*found, *(Folder(base / kind) for base in own)):
        if os.path.isdir(folder.path):
            distinct.setdefault((os.path.realpath(folder.path), folder.project), folder)
    return list(distinct.values())


def read(path: Path, fields: type[F]) -> tuple[F, str]:
    """A file's header as the given Struct, and its body. The header may be missing.

    Unknown keys are ignored, and `alwaysApply`, `always-apply` and `Always_Apply` all set `always_apply`.
    """
    header, body = split(storage.read_text(path, MAX_FILE_BYTES).replace("\r", "\n"), path)
    known = _field_names(fields)
    given = {known[_fold(key)]: value for key, value in header.items() if _fold(key) in known}
    try:
        return msgspec.convert({k: v for k, v in given.items() if v is not None}, fields, strict=False), body
    except msgspec.ValidationError as error:
        raise OmpError(f"{path}: {str(error).replace('$.', '')}.") from None


def split(text: str, origin: str | Path) -> tuple[dict[str, Any], str]:
    match = re.match(_HEADER, text)
    if match is None:
        return {}, text.strip()
    if match[2] is None:
        raise OmpError(f"{origin}: the front matter never ends. Close it with a `---` line.")
    header = "\n" * match[1].count("\n") + match[2]  # so that errors name the file's own lines
    return _parse_header(header, origin), text[match.end() :].strip()


def _parse_header(header: str, origin: str | Path) -> dict[str, Any]:
    """Other agents take headers that are not quite YAML, so many are written that way."""
    with suppress(OmpError):
        return yamlfile.parse_mapping(header, origin)
    try:
        return yamlfile.parse_mapping(_mended(header), origin)
    except OmpError as error:
        description = re.search(_LOOSE_DESCRIPTION, header)
        if description is None:
            raise
        rest = header[: description.start()] + header[description.end() :]
        try:
            fields = yamlfile.parse_mapping(_mended(rest), origin)
        except OmpError:
            raise error from None
        return fields | {"description": description[1].strip().strip("\"'")}


def as_list(value: str | Iterable[str]) -> list[str]:
    """Items from a YAML list or from `a, b`. A comma inside brackets, as in `*.{c,h}`, separates nothing."""
    items = re.findall(r"(?:\([^()]*\)|\{[^{}]*\}|[^,])+", value) if isinstance(value, str) else value
    return [item.strip() for item in items if item.strip()]


def _mended(header: str) -> str:
    return re.sub(_UNQUOTED, _quoted, re.sub(_LOOSE_GLOBS, _listed, header))


def _listed(line: re.Match[str]) -> str:
    items = [item.strip("\"'") for item in as_list(line[2] or line[3] or "")]
    return f"{line[1]} {msgspec.json.encode(items).decode()}"


def _quoted(line: re.Match[str]) -> str:
    value = line[2].strip().replace("'", "''")
    return f"{line[1]} '{value}'"


def _fold(key: object) -> str:
    return str(key).lower().replace("-", "").replace("_", "")


@cache
def _field_names(fields: type[Struct]) -> dict[str, str]:
    return {_fold(field.encode_name): field.encode_name for field in msgspec.structs.fields(fields)}
