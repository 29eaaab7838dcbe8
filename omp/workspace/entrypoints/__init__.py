"""Which of a project's files a command would run, so that trust and approval can cover them.

The shell's grammar is slow to load, so nothing here needs it until there is a command to look at.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from omp.workspace.entrypoints.finder import Finder


def of_command(command: str, root: Path) -> list[Path]:
    """The scripts that a shell command runs when started at the top of a project, and those that they run."""
    return trace(command, root, root).files


def trace(
    command: str | Sequence[str],
    folder: Path,
    root: Path,
    *,
    thorough: bool = False,
    env: Mapping[str, str] | None = None,
) -> "Finder":
    """Follow a shell command, or a program with its arguments.

    `thorough` adds what changes too often for trust to rest on it: imported modules, programs on PATH,
    installed packages, and what git's own configuration names.
    """
    from omp.workspace.entrypoints.finder import Finder
    from omp.workspace.entrypoints.programs import ALWAYS_STARTED

    finder = Finder(root, os.environ if env is None else env, thorough=thorough)
    if isinstance(command, str):
        finder.command(command, [folder])
    else:
        finder.program(list(command), [folder])
    for name in ALWAYS_STARTED:
        finder.installed_program(name, [folder])
    return finder
