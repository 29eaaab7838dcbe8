"""A sandbox's file system as a list of mounts, and as bubblewrap's arguments."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

PINS = "/run/omp"


class Mount(Struct, frozen=True):
    target: str
    options: tuple[str, ...]
    source: str = ""
    """The path on this machine that appears at the target."""


def read_only(source: str, target: str = "") -> Mount:
    return Mount(target or source, ("--ro-bind", source), source)


def writable(source: str, target: str = "") -> Mount:
    return Mount(target or source, ("--bind", source), source)


def throwaway(source: str, target: str) -> Mount:
    """It can be changed, and the changes end with the command."""
    return Mount(target, ("--overlay-src", source, "--tmp-overlay"), source)


def opened(target: str, handle: int) -> Mount:
    """Read-only, by descriptor: a running command could swap the path for a link that leads elsewhere."""
    return Mount(target, ("--ro-bind-fd", str(handle)))


def empty(target: str) -> Mount:
    return Mount(target, ("--tmpfs",))


def link(target: str) -> Mount:
    return Mount(target, ("--symlink", os.readlink(target)))


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def places(path: str, layout: Iterable[Mount]) -> Iterator[str]:
    """Where a path of this machine shows as a part of something larger."""
    for mount in layout:
        if mount.source and path.startswith(f"{mount.source}/"):
            yield mount.target + path.removeprefix(mount.source)


def arguments(layout: Iterable[Mount]) -> list[str]:
    """Outer folders come first. Of two mounts at one place, the later counts."""
    by_target = {mount.target: mount for mount in layout}
    return [word for target in sorted(by_target) for word in (*by_target[target].options, target)]


def pins(root: Path, hidden: Iterable[str]) -> list[str]:
    """Keep the folders above hidden files from being moved to where the next survey does not look.

    Linux renames no folder that is a mount point, even in a second view of the project that is covered
    up again. Mounts in the real view would break renames from one folder to another.
    """
    inside = (Path(path).relative_to(root) for path in hidden if is_within(path, str(root)))
    folders = sorted({folder for path in inside for folder in path.parents[:-1]}, reverse=True)
    if not folders:
        return []
    pinning = (word for folder in folders for word in ("--tmpfs", f"{PINS}/{folder}"))
    return ["--ro-bind", str(root), PINS, *pinning, "--tmpfs", PINS]
