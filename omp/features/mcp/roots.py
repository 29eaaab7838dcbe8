"""The folders that a server is told to work in."""

import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from omp.base import paths
from omp.features.mcp.config import Definition

LAUNCHER_OPTIONS = ("--directory", "--project", "--prefix", "--from", "--with-editable")
"""With these, uv and npx are told where the server's own code is."""


def offered(definition: Definition, folders: Sequence[Path]) -> Sequence[Path]:
    """The session's folders, or none if the user named the server's: it would drop those for omp's."""
    cwd = paths.resolve(definition.cwd, folders[0])
    for before, word in pairwise(["", *map(str, definition.args)]):
        option, is_joined, value = word.partition("=")
        if word.startswith("-") and is_joined:
            names_folder = option not in LAUNCHER_OPTIONS and value and os.path.isdir(cwd / value)
        else:
            names_folder = before not in LAUNCHER_OPTIONS and _is_folder(word, cwd)
        if names_folder:
            return ()
    return folders


def _is_folder(word: str, cwd: Path) -> bool:
    """A path that leads nowhere counts too: it may be mistyped, or lie inside a container."""
    if word.startswith(("/", "./", "../")):
        return not os.path.isfile(cwd / word)
    return bool(word) and os.path.isdir(cwd / word)
