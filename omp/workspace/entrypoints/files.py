"""Finding the project's files that a word stands for."""

import glob
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from omp.base import storage
from omp.base.errors import OmpError
from omp.workspace.entrypoints.programs import CODE_SUFFIXES, SHELL_SUFFIXES

MAX_MATCHES = 2000
MAX_FOLDERS = 50_000
MAX_SCRIPT_BYTES = 1 << 20
INSTALLED_FOLDERS = frozenset({"node_modules", "site-packages", ".venv", "venv"})


def named(word: str, folders: Iterable[Path]) -> Iterator[Path]:
    """What a name or a pattern leads to, from any of these folders."""
    if not word or "\0" in word:
        return
    word = os.path.expanduser(word)
    for folder in folders:
        if os.path.exists(folder / word):
            yield folder / word
        elif glob.has_magic(word):
            matches = islice(glob.iglob(word, root_dir=folder), MAX_MATCHES)
            yield from (folder / match for match in sorted(matches))


def is_within(path: Path, root: Path) -> bool:
    """By its name or by where it leads."""
    inside = os.path.join(root, "")
    return os.path.normpath(path).startswith(inside) or os.path.realpath(path).startswith(inside)


def is_installed(path: Path | str, root: Path) -> bool:
    return not INSTALLED_FOLDERS.isdisjoint(os.path.normpath(path).removeprefix(str(root)).split("/"))


def sources(root: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """The project's own files with these suffixes."""
    for parent, folders, names in islice(os.walk(root), MAX_FOLDERS):
        if "pyvenv.cfg" in names or "CACHEDIR.TAG" in names:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name != ".git" and name not in INSTALLED_FOLDERS)
        yield from (
            Path(parent, name)
            for name in sorted(names)
            if os.path.splitext(name)[1] in suffixes and name[0] != "."
        )


def scripts_at(path: Path) -> list[Path]:
    """The file if it may be a script, which needs no suffix or mode for that; or a folder's shell scripts."""
    if path.is_dir():
        return [each for each in named("*", [path]) if each.suffix in ("", *SHELL_SUFFIXES)]
    return [path] if path.suffix in ("", *CODE_SUFFIXES) or os.access(path, os.X_OK) else []


def text_of(path: Path) -> str:
    """Empty for what is no script."""
    try:
        data = storage.read_bytes(path, MAX_SCRIPT_BYTES)
    except (OSError, OmpError):
        return ""
    return "" if b"\0" in data else data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
