"""Markdown files with a YAML header: skills, commands, rules and agents."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from omp.base import storage, yamlfile
from omp.base.errors import OmpError
from omp.workspace.sources.places import MAX_FILE_BYTES

F = TypeVar("F", bound=Struct)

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
# How another agent shows the file. It has no effect here, so a flaw in it costs nothing.
_LOOKS = r"(?mi)^(?:color|icon|emoji):.*$"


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
            fields = yamlfile.parse_mapping(_mended(re.sub(_LOOKS, "", rest)), origin)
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
