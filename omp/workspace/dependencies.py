"""A project's installed packages, which git ignores and a copy of the project needs all the same."""

import os
from pathlib import Path

MAX_DEPTH = 3
MAX_FOLDERS = 2000


def is_dependency_folder(path: str) -> bool:
    return os.path.basename(path) == "node_modules" or os.path.isfile(f"{path}/pyvenv.cfg")


def installed(root: Path) -> list[Path]:
    """The virtual environments and `node_modules` folders near the top of a project."""
    found = []
    folders = [(str(root), 0)]
    for folder, depth in folders:  # it grows meanwhile
        for entry in _entries(folder):
            if not entry.is_dir(follow_symlinks=False):
                continue
            if is_dependency_folder(entry.path):
                found.append(Path(entry.path))
            elif depth < MAX_DEPTH and len(folders) < MAX_FOLDERS and not entry.name.startswith("."):
                folders.append((entry.path, depth + 1))
    return sorted(found)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
