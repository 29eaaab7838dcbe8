"""A policy as a list of mounts, and those as bubblewrap's arguments."""

import os
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from omp.workspace.running.sandbox.policy import Policy, is_within, is_within_any, prefixes

OWN_FOLDER = "/run/omp"
UNREADABLE = f"{OWN_FOLDER}/unreadable"
UNREADABLE_FILE = f"{UNREADABLE}/file"
UNREADABLE_FOLDER = f"{UNREADABLE}/folder"
SECOND_VIEW = f"{OWN_FOLDER}/pins"
Cover = tuple[str, str]
"""One of the two unreadable things, and the path that it is put on."""


class Mount(Struct, frozen=True):
    target: str
    options: tuple[str, ...]
    source: str = ""
    """The path on this machine that appears at the target."""

    @property
    def is_writable(self) -> bool:
        return self.options[0] == "--bind"


def bind(source: str, target: str, *, writable: bool = False) -> Mount:
    return Mount(target, ("--bind" if writable else "--ro-bind", source), source)


def opened(target: str, handle: int) -> Mount:
    """Read-only, by descriptor: a running command could swap the path for a link that leads elsewhere."""
    return Mount(target, ("--ro-bind-fd", str(handle)))


def passage(target: str, mode: str = "0755") -> Mount:
    """An empty folder on the way to other mounts. It ends up read-only."""
    return Mount(target, ("--perms", mode, "--tmpfs"))


def shown(path: str) -> Mount:
    source = os.path.realpath(path)
    merged_into_usr = source != path and source.startswith("/usr/") and os.path.dirname(path) == "/"
    return Mount(path, ("--symlink", source)) if merged_into_usr else bind(source, path)


def layout(policy: Policy, kept_caches: Mapping[str, str]) -> list[Mount]:
    """All but the protected and the hidden paths, outer folders first."""
    wanted = [
        *map(shown, policy.readable),
        *(bind(kept_caches[cache.name], cache.path, writable=True) for cache in policy.caches),
        *(bind(os.path.realpath(path), path, writable=True) for path in policy.writable),
        *(bind(each.source, each.path, writable=each.writable) for each in policy.substitutes),
    ]
    by_target = {mount.target: mount for mount in wanted}
    if any(each.path == "/tmp" for each in policy.substitutes):
        # Commands can change it, so the way through it to anything else is made afresh.
        tops = {"/".join(target.split("/")[:3]) for target in by_target if target.startswith("/tmp/")}
        by_target = {top: passage(top) for top in tops} | by_target
    hidden = prefixes(policy.hidden)
    found: list[Mount] = []
    for target in sorted(by_target):
        outer = next((mount for mount in reversed(found) if is_within(target, mount.target)), None)
        if mount := _fitted(by_target[target], outer, hidden):
            found.append(mount)
    return found


def _fitted(mount: Mount, outer: Mount | None, hidden: tuple[str, ...]) -> Mount | None:
    """Within a folder of this machine, bubblewrap can neither make a mount point nor mount on a link."""
    if outer is None or not outer.source or (outer.target == "/tmp" != outer.source):
        return mount
    beneath = outer.source + mount.target.removeprefix(outer.target)
    if beneath.startswith(hidden) and not f"{outer.source}/".startswith(hidden):
        return mount  # what is hidden becomes a passage
    if os.path.exists(beneath) and os.path.realpath(beneath) == beneath:
        return mount
    if os.path.realpath(mount.target) == mount.source != mount.target:
        return Mount(mount.source, mount.options, mount.source)  # where the link leads
    return None


def places(path: str, mounts: Iterable[Mount]) -> Iterator[str]:
    """Where a path of this machine shows as a part of something larger."""
    for mount in mounts:
        if mount.source and path.startswith(f"{mount.source}/"):
            yield mount.target + path.removeprefix(mount.source)


def cover(path: str) -> Cover:
    return UNREADABLE_FOLDER if os.path.isdir(path) else UNREADABLE_FILE, path


def hiding(hidden: Iterable[str], mounts: list[Mount]) -> tuple[list[Mount], list[Cover]]:
    """A hidden folder with something visible in it becomes a passage; all else is covered."""
    passages = []
    covers = []
    targets = [mount.target for mount in mounts]
    for path in filter(os.path.exists, hidden):
        is_folder = os.path.isdir(path)
        for place in places(path, mounts):
            if is_folder and any(is_within(target, place) for target in targets):
                passages.append(passage(place, "0111"))
            else:
                covers.append((UNREADABLE_FOLDER if is_folder else UNREADABLE_FILE, place))
    return passages, list(dict.fromkeys(covers))


def pins(hidden: Iterable[str], mounts: list[Mount]) -> tuple[list[Mount], list[Cover]]:
    """Keep the folders above hidden files from being moved to where the next survey does not look.

    Linux renames no folder that is a mount point, even in a second view that is covered up again.
    Mounts in the real view would break renames from one folder to another.
    """
    roots = [mount.source for mount in mounts if mount.is_writable]
    folders = set()
    for path in hidden:
        while (path := os.path.dirname(path)) not in folders and is_within_any(os.path.dirname(path), roots):
            folders.add(path)
    if not folders:
        return [], []
    views = [
        bind(root, SECOND_VIEW + root) for root in roots if any(is_within(path, root) for path in folders)
    ]
    covers = [(UNREADABLE_FOLDER, SECOND_VIEW + folder) for folder in sorted(folders, reverse=True)]
    return views, [*covers, (UNREADABLE_FOLDER, SECOND_VIEW)]


def arguments(mounts: Iterable[Mount]) -> list[str]:
    """Of two mounts at one place, the later counts."""
    by_target = {mount.target: mount for mount in mounts}
    return [word for target in sorted(by_target) for word in (*by_target[target].options, target)]


def sealing(mounts: Iterable[Mount]) -> list[str]:
    """What is not stored anywhere must not take writes."""
    by_target = {mount.target: mount for mount in mounts}
    passages = [target for target, mount in by_target.items() if mount.options[-1] == "--tmpfs"]
    return [word for target in (*passages, "/dev", "/") for word in ("--remount-ro", target)]
