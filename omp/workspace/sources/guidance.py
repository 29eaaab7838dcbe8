"""Markdown files that guide a model, such as `AGENTS.md`, and the files that they name with `@path`."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from omp.base import paths, secrets, storage
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.base.reporting import explain
from omp.base.text import clean
from omp.workspace.sources.places import MAX_FILE_BYTES, home_of

MAX_FILES = 50
INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md")
_ALSO = (".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.override.md")
# Projects that have an AGENTS.md keep these as copies of it, or as pointers to it.
STAND_INS = ("GEMINI.md", ".github/copilot-instructions.md", ".cursorrules")
_OF_OTHER_TOOLS = {".claude": "CLAUDE.md", ".codex": "AGENTS.md"}


def sections(project: Project, cwd: Path, names: tuple[str, ...], warn: Callable[[str], None]) -> list[str]:
    """A prompt section for each file. With `INSTRUCTIONS` as the names, other agents' files count too."""
    return [
        secrets.mask(
            clean(f'<instructions from="{paths.display(path, project.root)}">\n{text}\n</instructions>')
        )
        for path, text in texts(project, cwd, names, warn).items()
    ]


def texts(
    project: Project, cwd: Path, names: tuple[str, ...], warn: Callable[[str], None]
) -> dict[Path, str]:
    """The user's files, then the project's from its root down to `cwd`, each followed by its imports."""
    folders = [folder for folder in (*reversed(cwd.parents), cwd) if folder.is_relative_to(project.root)]
    pending = [(path, False) for path in _users_files(names)]
    if project.config_dir:
        pending += [(path, True) for path in _named(project.config_dir, names)]
    pending += [(path, True) for folder in folders for path in _files_in(folder, names)]
    found: dict[Path, str] = {}
    while pending:
        path, confined = pending.pop(0)
        if len(found) == MAX_FILES:
            warn(f"Instructions skipped: {path} and any after it, since {MAX_FILES} files is the limit.")
            break
        try:
            if confined:
                project.check_supplied(path)
            text = storage.read_text(path, MAX_FILE_BYTES).strip()
        except (OmpError, OSError) as error:
            warn(f"Instructions skipped: {explain(error)}")
            continue
        if text and text not in found.values():  # CLAUDE.md is often a link to AGENTS.md, or imports it
            found[path] = text
            pending[:0] = ((imported, confined) for imported in _imports(text, path.parent))
    return found


def without_code(markdown: str) -> str:
    """An `@` in code is a decorator or an address, and names no file."""
    return re.sub(r"(?s)```.*?```|`[^`\n]*`", "", markdown)


def _users_files(names: tuple[str, ...]) -> list[Path]:
    own = _named(paths.home(), names)
    if own or names != INSTRUCTIONS:
        return own
    return [path for tool, name in _OF_OTHER_TOOLS.items() for path in _named(home_of(tool), (name,))]


def _files_in(folder: Path, names: tuple[str, ...]) -> list[Path]:
    if names != INSTRUCTIONS:
        return _named(folder, names)
    found = _named(folder, (*names, *_ALSO))
    if any(path.name.lower() == "agents.md" for path in found):
        return found
    return found + _named(folder, STAND_INS)


def _named(folder: Path, names: tuple[str, ...]) -> list[Path]:
    """Names match in any letter case, as they do on the file systems of macOS and Windows."""
    try:
        present = sorted(os.listdir(folder))
    except OSError:
        return []
    found = []
    for wanted in names:
        first, _, rest = wanted.partition("/")
        for name in present:
            if name.lower() == first.lower():
                found += _named(folder / name, (rest,)) if rest else [folder / name]
    return found


def _imports(text: str, folder: Path) -> Iterator[Path]:
    if "@" in text:
        for name in re.findall(r"(?<!\S)@([\w~./-]{1,250})", without_code(text)):
            if os.path.isfile(path := folder / os.path.expanduser(name.rstrip("."))):
                yield path
