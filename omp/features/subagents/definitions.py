"""The kinds of subagent: three bundled ones, and those in `agents/*.md`."""

import re
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from omp.base.errors import OmpError
from omp.base.project import Project
from omp.workspace.sources import frontmatter

DEFAULT = "worker"


class Header(Struct, frozen=True):
    name: str = ""
    description: str = ""
    tools: str | list[str] | None = None
    model: str = ""
    """A selector, or a role such as `@smol`."""
    read_only: bool = False


class Kind(Struct, frozen=True):
    name: str
    description: str
    instructions: str = ""
    """Empty for a bundled kind, whose prompt is `NAME.md` in this folder."""
    tools: frozenset[str] | None = None
    model: str = ""
    read_only: bool = False
    from_project: bool = False


BUNDLED = (
    Kind(DEFAULT, "the default; does any work"),
    Kind("scout", "read-only; finds and explains code", read_only=True),
    Kind("reviewer", "read-only; finds faults in a change", read_only=True),
)


def load(project: Project, warn: Callable[[str], None]) -> dict[str, Kind]:
    """The project's kinds hide the user's of the same name, and those hide the bundled ones."""
    kinds: dict[str, Kind] = {}
    for kind in frontmatter.load_each(frontmatter.folders(project, "agents"), _read, warn):
        kinds.setdefault(kind.name, kind)
    return {kind.name: kind for kind in BUNDLED} | kinds


def _read(folder: frontmatter.Folder, path: Path) -> Kind:
    header, body = frontmatter.read(path, Header)
    name = "-".join((header.name or path.stem).lower().split())
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise OmpError(f"{path}: a name has up to 64 letters, digits, dots and dashes.")
    if not body:
        raise OmpError(f"{path}: it has no instructions. Write them below the front matter.")
    tools = None if header.tools is None else frozenset(map(str.lower, frontmatter.as_list(header.tools)))
    description = header.description or body.partition("\n")[0].lstrip("# ")
    return Kind(name, description, body, tools, header.model, header.read_only, folder.project is not None)
