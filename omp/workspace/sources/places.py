"""The folders in which the user and the project keep skills, commands, rules and agents."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from omp.base import paths
from omp.base.errors import OmpError
from omp.base.project import Project

MAX_FILE_BYTES = 1 << 20
MAX_FOLDERS = 5000
_MOVED_BY = {".claude": "CLAUDE_CONFIG_DIR", ".codex": "CODEX_HOME"}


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


def home_of(tool: str) -> Path:
    """Where another agent keeps the user's own files. `tool` is its usual name, such as `.claude`."""
    if moved := os.environ.get(_MOVED_BY.get(tool, "")):
        return Path(moved).expanduser().absolute()
    return Path.home() / tool
