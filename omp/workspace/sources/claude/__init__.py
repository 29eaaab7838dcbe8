"""Claude Code's formats. This module is imported at each start, so it only says where its files are."""

import os
from pathlib import Path

from omp.base.project import Project
from omp.workspace.sources.places import home_of

SETTINGS_NAMES = (".claude/settings.local.json", ".claude/settings.json")


def home() -> Path:
    return home_of(".claude")


def settings_files(project: Project, cwd: Path | None = None) -> list[Path]:
    """Those that exist: the working folder's, as of one package among many, the root's, and the user's."""
    folders = [cwd, project.root] if cwd and cwd.is_relative_to(project.root) else [project.root]
    candidates = [f"{folder}/{name}" for folder in folders for name in SETTINGS_NAMES]
    candidates.append(f"{home()}/settings.json")
    return [Path(path) for path in dict.fromkeys(candidates) if os.path.exists(path)]
