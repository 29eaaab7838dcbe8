"""Finding the programs that omp runs for its own ends, where no sandboxed command can have put them.

PATH often leads into a project, as it does with an active virtual environment.
"""

import os
import shutil
from pathlib import Path

from omp.base import scope

NAMES = ("git", "rg", "sh")
"""`process` takes these from `find` wherever they are run."""


def distrust(root: Path) -> None:
    """Take no program from this project. One that holds the home folder has no sandbox, and needs its own."""
    here = scope.current()
    if str(root) not in here.project_roots and not Path.home().resolve().is_relative_to(root):
        here.project_roots.add(str(root))
        here.executables.clear()


def find(name: str) -> str | None:
    here = scope.current()
    if name not in here.executables:
        here.executables[name] = _search(name, [Path(root) for root in here.project_roots])
    return here.executables[name]


def _search(name: str, distrusted: list[Path]) -> str | None:
    for folder in search_path():
        found = shutil.which(name, path=folder)
        if found and not any(leads_through(Path(found), root) for root in distrusted):
            return found
    return None


def search_path() -> list[str]:
    return [folder for folder in os.get_exec_path() if os.path.isabs(folder)]


def safe_search_path() -> list[str]:
    """For a program of omp's own that starts others."""
    distrusted = [Path(root) for root in scope.current().project_roots]
    return [each for each in search_path() if not any(leads_through(Path(each), root) for root in distrusted)]


def leads_through(path: Path, root: Path) -> bool:
    """Whether a command in the project could change where a path leads."""
    inside = os.path.join(root, "")
    place = ""
    for name in path.absolute().parts:
        place = os.path.join(place, name)
        if name == ".." or os.path.islink(place):
            place = os.path.realpath(place)
        if os.path.join(place, "").startswith(inside):
            return True
    return False
