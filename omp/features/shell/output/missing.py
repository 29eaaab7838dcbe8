"""Pointing to a program that the shell did not find, and that the project has installed."""

import os
import re
from pathlib import Path

from omp.base import paths
from omp.workspace import dependencies

NOT_FOUND = ": command not found"
MAX_NAMED = 3


def hint(output: str, root: Path, cwd: Path) -> str:
    """A line to put after the output, or nothing."""
    if NOT_FOUND not in output:
        return ""
    names = dict.fromkeys(re.findall(rf"(?m): ([\w.+-]+){NOT_FOUND}$", output))
    nearest_first = sorted(
        dependencies.installed(root), key=lambda folder: not cwd.is_relative_to(folder.parent)
    )
    found = []
    for name in list(names)[:MAX_NAMED]:
        programs = (folder / inner / name for folder in nearest_first for inner in ("bin", ".bin"))
        if program := next((each for each in programs if os.access(each, os.X_OK)), None):
            found.append(paths.display(program, cwd))
    return f"\n[Not on PATH, but the project has {', '.join(found)}]" if found else ""
