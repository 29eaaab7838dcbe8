"""The states of a file, and the changes between them. A name is an absolute path, as bytes."""

import stat
from collections.abc import Iterable

from msgspec import Struct

LINK_MODE = stat.S_IFLNK | 0o777  # macOS gives a link permissions, which mean nothing
MAX_LARGE_OVERWRITTEN = 3
LARGE_BYTES = 1 << 20
NO_COPY = "?"
"""Starts the `blob` of a file whose content is not stored. The rest tells one content from another."""


class Version(Struct, frozen=True, array_like=True):
    """One state of a file, a link or a folder."""

    mode: int
    """Its type and permissions."""
    blob: str = ""
    """The id that git would give the content."""
    size: int = 0
    inode: int = 0
    """Only for a file that has several names."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def has_content(self) -> bool:
        return bool(self.blob) and not self.blob.startswith(NO_COPY)


def same(one: Version | None, other: Version | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.mode == other.mode and one.blob == other.blob


class Change(Struct, omit_defaults=True):
    name: bytes
    before: Version | None
    after: Version | None
    doubtful: bool = False
    """Someone other than the agent may have had a hand in it."""
    evidence: int = 0
    """How directly a call pointed at the file. It settles whose a change is when two sessions saw it."""
    overwritten: list[Version] = []
    """What others saved between two of the agent's changes."""

    @property
    def is_folder(self) -> bool:
        return all(version.is_folder for version in (self.before, self.after) if version)

    @property
    def alters_a_file(self) -> bool:
        """As opposed to a folder, or the inner workings of a nested repository."""
        return not (self.is_folder or same(self.before, self.after) or b"/.git/" in self.name)


class GitChange(Struct, array_like=True):
    """A change to a ref, or to the index's entries (each `MODE ID STAGE`) for a file of the work tree."""

    name: bytes
    before: list[bytes]
    after: list[bytes]


def combined(changes: Iterable[Change]) -> list[Change]:
    """The net effect of changes in a row. A file that changed between two of them is in doubt."""
    net: dict[bytes, Change] = {}
    for change in changes:
        sum_so_far = net.setdefault(change.name, Change(change.name, change.before, change.before))
        if not same(sum_so_far.after, change.before):
            sum_so_far.doubtful = True
            if change.before and change.before.has_content:
                sum_so_far.overwritten.append(change.before)
        sum_so_far.after = change.after
        sum_so_far.doubtful |= change.doubtful
        sum_so_far.evidence = max(sum_so_far.evidence, change.evidence)
        sum_so_far.overwritten += change.overwritten
        if change.before and change.before.size > LARGE_BYTES:  # such as a database that a server writes to
            del sum_so_far.overwritten[:-MAX_LARGE_OVERWRITTEN]
    effective = (
        change for change in net.values() if change.overwritten or not same(change.before, change.after)
    )
    return sorted(effective, key=lambda change: change.name)


def combined_in_git(changes: Iterable[GitChange]) -> list[GitChange]:
    """The net effect since anybody else's last change, so that going back takes no commit of the user's."""
    net: dict[bytes, GitChange] = {}
    for change in changes:
        earlier = net.get(change.name)
        before = earlier.before if earlier and earlier.after == change.before else change.before
        net[change.name] = GitChange(change.name, before, change.after)
    return [change for change in net.values() if change.before != change.after]


def stored_versions(changes: Iterable[Change]) -> list[Version]:
    """The versions whose content these changes need."""
    versions = (version for each in changes for version in (each.before, each.after, *each.overwritten))
    return [version for version in versions if version and version.has_content]
