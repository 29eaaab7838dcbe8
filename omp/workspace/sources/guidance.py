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
from omp.workspace.sources.frontmatter import MAX_FILE_BYTES

MAX_FILES = 50


def sections(project: Project, cwd: Path, names: tuple[str, ...], warn: Callable[[str], None]) -> list[str]:
    """A prompt section for each file: the user's, then the project's from its root down to `cwd`."""
    folders = [folder for folder in (*reversed(cwd.parents), cwd) if folder.is_relative_to(project.root)]
    pending = [(path, False) for path in _named(paths.home(), names)]
    pending += [(path, True) for f in (project.config_dir, *folders) if f for path in _named(f, names)]
    found = list[str]()
    seen = {""}
    while pending and len(found) < MAX_FILES:
        path, confined = pending.pop(0)
        try:
            if confined:
                project.check_supplied(path)
            text = storage.read_text(path, MAX_FILE_BYTES).strip()
        except (OmpError, OSError) as error:
            warn(f"Instructions skipped: {explain(error)}")
            continue
        if text not in seen:  # CLAUDE.md is often a link to AGENTS.md, or imports it
            seen.add(text)
            found.append(
                f'<instructions from="{paths.display(path, project.root)}">\n{text}\n</instructions>'
            )
            pending[:0] = ((imported, confined) for imported in _imports(text, path.parent))
    return [secrets.mask(clean(section)) for section in found]


def _named(folder: Path, names: tuple[str, ...]) -> list[Path]:
    """Names match in any letter case, as they do on the file systems of macOS and Windows."""
    present = sorted(os.listdir(folder)) if folder.is_dir() and os.access(folder, os.R_OK) else []
    return [folder / name for wanted in names for name in present if name.lower() == wanted.lower()]


def _imports(text: str, folder: Path) -> Iterator[Path]:
    if "@" in text:
        prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", text)
        for name in re.findall(r"(?<!\S)@([\w~./-]{1,250})", prose):
            if os.path.isfile(path := folder / os.path.expanduser(name.rstrip("."))):
                yield path
