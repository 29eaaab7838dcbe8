"""Package caches. Each project has its own, so that no command can poison or empty the user's."""

import fcntl
import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from omp.base import executables
from omp.workspace.running.sandbox.policy import Cache

# A program that needs it, the variable that moves it, its usual place, and the parts that are caches.
KNOWN = (
    ("cargo", "CARGO_HOME", "~/.cargo", ("registry", "git")),
    ("go", "GOPATH", "~/go", ("pkg",)),
    ("go", "GOMODCACHE", "", ("",)),
    ("go", "GOCACHE", "", ("",)),
    ("java", "", "~/.m2", ("repository", "wrapper")),
    ("gradle", "GRADLE_USER_HOME", "~/.gradle", ("caches", "wrapper", "native", "daemon", "jdks", ".tmp")),
    ("npm", "npm_config_cache", "~/.npm", ("",)),
    ("pnpm", "", "~/.local/share/pnpm", ("store",)),
    ("yarn", "YARN_GLOBAL_FOLDER", "~/.yarn/berry", ("",)),
    ("corepack", "COREPACK_HOME", "~/.cache/node/corepack", ("",)),
    ("bun", "BUN_INSTALL_CACHE_DIR", "~/.bun/install/cache", ("",)),
    ("pip", "PIP_CACHE_DIR", "~/.cache/pip", ("",)),
    ("uv", "UV_CACHE_DIR", "~/.cache/uv", ("",)),
    ("poetry", "POETRY_CACHE_DIR", "~/.cache/pypoetry", ("cache", "artifacts")),
    ("dotnet", "NUGET_PACKAGES", "~/.nuget/packages", ("",)),
)
UNSEEDED = ("daemon", ".tmp")  # what the user's own builds leave there is of no use, and may be private


def wanted(root: Path) -> tuple[Cache, ...]:
    """Those of the package managers that this machine or this project has."""
    found = []
    for program, variable, usual, parts in KNOWN:
        base = os.environ.get(variable) or os.environ.get(variable.upper()) or os.path.expanduser(usual)
        base = base.partition(os.pathsep)[0]
        if not os.path.isabs(base):
            continue
        is_used = os.path.isdir(base) or os.path.exists(f"{root}/{program}w") or executables.find(program)
        if is_used and not executables.leads_through(Path(base), root):
            for part in parts:
                path = os.path.normpath(f"{base}/{part}")
                seeded = part not in UNSEEDED and os.path.isdir(path)
                found.append(Cache(path, f"{variable or program}-{part}".lower().rstrip("-"), seeded))
    return tuple(found)


def variables(kept: Path) -> dict[str, str]:
    """For a back end that cannot put a folder in the place of another."""
    return {variable: str(kept / variable.lower()) for _, variable, _, _ in KNOWN if variable}


def link_into(general: Path, shown: list[str]) -> None:
    """`general` is the sandbox's XDG_CACHE_HOME. Programs must find there what is shown of the user's."""
    own = f"{Path.home()}/.cache/"
    for name in {path.removeprefix(own).partition("/")[0] for path in shown if path.startswith(own)}:
        with suppress(FileExistsError):
            (general / name).symlink_to(own + name)


class Shelf:
    """A set of kept caches. An overlay must not be mounted twice, so sessions that overlap take one each."""

    def __init__(self, kept: Path, caches: tuple[Cache, ...]) -> None:
        self._caches = caches
        for number in count():
            self._folder = kept / f"packages-{number}"
            self._folder.mkdir(0o700, exist_ok=True)
            self._lock = os.open(self._folder, os.O_RDONLY)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                os.close(self._lock)
        self.folders = {cache.name: self._made("kept", cache) for cache in caches}
        """Where each cache is, by its name."""

    def overlays(self) -> list[str]:
        """bubblewrap's arguments that lay each kept folder over the user's cache, in the same place."""
        arguments = []
        for cache in self._caches:
            if cache.seeded:
                folder = self.folders[cache.name]
                work = self._made("work", cache)
                arguments += ["--overlay-src", cache.path, "--overlay", folder, work, folder]
        return arguments

    def close(self) -> None:
        os.close(self._lock)

    def _made(self, kind: str, cache: Cache) -> str:
        folder = self._folder / kind / cache.name
        folder.mkdir(parents=True, exist_ok=True)
        return str(folder)
