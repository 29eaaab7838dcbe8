"""Finding the programs that omp runs for its own ends, where no sandboxed command can have put them.

PATH often leads into a project, as it does with an active virtual environment.
"""

import os
from functools import cache
from pathlib import Path

NAMES = ("git", "rg", "sh")
"""`process` takes these from `find` wherever they are run."""

GIT = (
    "git",
    "-c",
    "safe.bareRepository=explicit",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "core.hooksPath=/dev/null",
)
"""So that no repository, not even a bare one inside a clone, can name a program for git to run."""

_projects: set[Path] = set()


def distrust(root: Path) -> None:
    """Take no helper from this project. One that holds the home folder has no sandbox, and needs its own."""
    if root not in _projects and not Path.home().resolve().is_relative_to(root):
        _projects.add(root)
        find.cache_clear()


@cache
def find(name: str) -> str | None:
    from shutil import which

    for folder in search_path():
        found = which(name, path=folder)
        if found and not any(leads_through(Path(found), root) for root in _projects):
            return found
    return None


def search_path() -> list[str]:
    return [folder for folder in os.get_exec_path() if os.path.isabs(folder)]


def leads_through(path: Path, root: Path) -> bool:
    """Whether a command in the project could change where a path leads."""
    return any(Path(os.path.realpath(step)).is_relative_to(root) for step in (path, *path.parents))
