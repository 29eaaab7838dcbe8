"""What one command may read, write and reach. It is plain data, which a back end enforces."""

from collections.abc import Iterable

from msgspec import Struct


class Substitute(Struct, frozen=True):
    """Commands find `source` at `path`, as they find the project's own folder at `/tmp`."""

    path: str
    source: str
    writable: bool = False


class Cache(Struct, frozen=True):
    """A package cache. What commands write there is kept apart from the user's own."""

    path: str
    name: str
    """What the kept folder is called."""
    seeded: bool
    """Whether commands start from what the user has downloaded."""


class Policy(Struct, frozen=True, kw_only=True):
    """Paths are absolute. Of two rules for a path, the one that names it more closely counts."""

    cwd: str
    env: dict[str, str]
    readable: tuple[str, ...]
    """What is neither readable nor writable is absent."""
    writable: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    """Read-only, though within something writable."""
    hidden: tuple[str, ...] = ()
    """Real paths that can be neither read nor changed."""
    substitutes: tuple[Substitute, ...] = ()
    caches: tuple[Cache, ...] = ()

    def shows(self, path: str) -> bool:
        given = (*self.readable, *self.writable, *(cache.path for cache in self.caches))
        return is_within_any(path, given)


class Wrapped(Struct, frozen=True):
    """How to start a command so that it runs in the sandbox."""

    argv: list[str]
    env: dict[str, str]
    pass_fds: list[int]


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def is_within_any(path: str, folders: Iterable[str]) -> bool:
    return f"{path}/".startswith(prefixes(folders))


def prefixes(folders: Iterable[str]) -> tuple[str, ...]:
    """For `startswith`, when many paths are to be tested."""
    return tuple(f"{folder.rstrip('/')}/" for folder in folders)
