"""Where omp keeps things, and how it names paths."""

import os
from functools import lru_cache
from pathlib import Path

from omp.base.errors import OmpError
from omp.base.secretfiles import SECRET_FOLDERS as SECRET_FOLDERS
from omp.base.secretfiles import has_secret_name as has_secret_name
from omp.base.secretfiles import is_secret as is_secret


def home() -> Path:
    """The agent directory."""
    return _as_path(os.path.abspath(os.path.expanduser(os.environ.get("OMP_HOME") or "~/.omp")))


@lru_cache(maxsize=1)
def _as_path(name: str) -> Path:
    """A `Path` is slow to make and to spell out, and each tool call asks for the home several times."""
    return Path(name)


def original_home() -> Path:
    """oh-my-pi's directory, which omp may read and never writes."""
    return home() / "agent"


def cache_dir() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("omp")


def resolve(path: str | Path, base: Path) -> Path:
    """The real location of a path as a user or a model wrote it."""
    if "\0" in str(path):
        raise OmpError("A path cannot contain a NUL character.")
    return Path(os.path.realpath(base / os.path.expanduser(path)))


def display(path: Path, base: Path | None = None) -> str:
    """The short way to name a path: relative to `base`, else to the home folder."""
    if base and path.is_relative_to(base):
        return str(path.relative_to(base))
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)
