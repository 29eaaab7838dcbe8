"""Putting files back, each whole or not at all. Nothing is removed or overwritten before it is kept."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from omp.base import storage
from omp.base.errors import OmpError
from omp.features.undo import blobs
from omp.features.undo.activity import NAMED
from omp.features.undo.changes import Change, Version, same
from omp.features.undo.copier import NO_ROOM, present_version, status_of
from omp.features.undo.kept import Kept, make_private
from omp.features.undo.scanner import stamp_of
from omp.features.undo.store import Store

DRAFT = b".omp-undo.tmp"  # always the same, so that the next try clears away what a crash has left


class Restoration:
    """Takes changes back. Its methods block."""

    def __init__(self, store: Store, changes: Sequence[Change], cwd: Path) -> None:
        self.changes = list(changes)
        self.done: list[Change] = []
        """What it has changed in turn."""
        self.failures: dict[bytes, str] = {}
        self.lacked_room = False
        self.kept = Kept(store.root)
        self._store = store
        self._cwd = os.fsencode(os.path.realpath(cwd))
        self._present: dict[bytes, tuple[bytes, Version | None]] = {}
        self._folder_modes: dict[bytes, int] = {}
        self._first_names: dict[Version, bytes] = {}
        """Of the restored files that had several."""
        self._rewritten: dict[int, Version] = {}

    def disputed(self) -> list[bytes]:
        """The files that may hold changes of others."""
        return [
            change.name
            for change in self.changes
            if not change.is_folder
            and self._is_due(change)
            and (change.doubtful or not same(self._now(change), change.after))
        ]

    def carry_out(self) -> None:
        self._check_room()
        with self._folders_opened():
            self._each(self._store_present, self.changes)
            self._each(self._keep_overwritten, self.changes)
            self._move_back_uncopied()
            # Removals come first: a file may have to take the place of a folder, or the other way round.
            self._each(self._clear, self.changes[::-1])
            self._each(self._put, self.changes)

    def _each(self, act: Callable[[Change], None], changes: Sequence[Change]) -> None:
        for change in changes:
            if change.name not in self.failures:
                with self._noting_failure(change.name):
                    act(change)

    @contextmanager
    def _noting_failure(self, name: bytes) -> Iterator[None]:
        try:
            yield
        except OmpError as error:
            self.failures[name] = str(error)
        except OSError as error:
            self.failures[name] = error.strerror or str(error)
            self.lacked_room |= error.errno in NO_ROOM

    def _now(self, change: Change) -> Version | None:
        """A file is read again only if it has changed."""
        status = status_of(change.name)
        if status is None:
            return None
        stamp = stamp_of(status)
        if change.name not in self._present or self._present[change.name][0] != stamp:
            self._present[change.name] = stamp, present_version(change.name, change.before, change.after)
        return self._present[change.name][1]

    def _is_due(self, change: Change) -> bool:
        return not same(self._now(change), change.before)

    def _check_room(self) -> None:
        root = self._store.root
        inside = os.path.join(os.fsencode(root), b"")
        due = (change for change in self.changes if change.name.startswith(inside) and self._is_due(change))
        needed = sum(change.before.size for change in due if change.before and change.before.has_content)
        if needed > shutil.disk_usage(root).free:
            raise OmpError(f"Nothing was restored: that takes {needed / 1e6:,.1f} MB. Free some disk space.")

    @contextmanager
    def _folders_opened(self) -> Iterator[None]:
        """A folder gets its mode last, since that may forbid changes in it."""
        folders: set[bytes] = set()
        for change in self.changes:
            folder = change.name
            while folder not in folders:
                folders.add(folder)
                folder = os.path.dirname(folder)
        try:
            for folder in sorted(folders):
                with suppress(OSError):
                    status = os.lstat(folder)
                    closed = stat.S_ISDIR(status.st_mode) and status.st_mode & 0o700 != 0o700
                    if closed and status.st_uid == os.geteuid() and status_of(folder) and folder != b"/":
                        os.chmod(folder, status.st_mode | 0o700)
                        self._folder_modes[folder] = status.st_mode
            yield
        finally:
            for folder, mode in sorted(self._folder_modes.items(), reverse=True):
                if (found := status_of(folder)) and stat.S_ISDIR(found.st_mode):
                    with self._noting_failure(folder):
                        os.chmod(folder, stat.S_IMODE(mode))

    def _store_present(self, change: Change) -> None:
        """So that /redo can bring it back."""
        now = self._now(change)
        store = self._store.blobs
        if now and now.has_content and not same(now, change.before) and not store.has(now.blob, now.size):
            with suppress(OSError):  # it is kept as a plain file all the same
                store.add_file(change.name, now.mode)

    def _keep_overwritten(self, change: Change) -> None:
        for version in dict.fromkeys(change.overwritten):
            if not (same(version, change.before) or same(version, self._now(change))):
                with suppress(OmpError), self._store.blobs.open(version) as content:
                    self.kept.add_content(change.name, content)

    def _move_back_uncopied(self) -> None:
        """A file that was too large to copy may merely have another name now."""
        surplus = {
            now.blob: each for each in self.changes if each.before is None and (now := self._now(each))
        }
        for change in self.changes:
            old = change.before
            if old and old.blob and not old.has_content and old.blob in surplus and not self._now(change):
                moved = surplus.pop(old.blob)
                with self._noting_failure(change.name):
                    self._make_parents(change.name)
                    version = self._now(moved)
                    os.rename(moved.name, change.name)
                    self._did(moved.name, version, None)
                    self._did(change.name, None, version)

    def _clear(self, change: Change) -> None:
        now = self._now(change)
        old = change.before
        if now is None or (old and old.is_folder == now.is_folder):
            return
        if old and not old.is_folder and not self._store.blobs.has(old.blob, old.size):
            raise OmpError("omp has no copy of it")
        if not now.is_folder:
            with self._keeping(change.name):
                os.unlink(change.name)
        elif old is None and (os.listdir(change.name) or change.name == self._cwd):
            return  # it holds files of others, or such as a tool makes
        else:
            os.rmdir(change.name)
            now = Version(self._folder_modes.pop(change.name, now.mode))
        self._did(change.name, now, None)

    def _put(self, change: Change) -> None:
        name = change.name
        old = change.before
        now = self._now(change)
        if old is None:
            return
        if old.is_folder:
            self._put_folder(name, old, now)
        elif not same(now, old):
            self._make_parents(name)
            if now and now.blob == old.blob and now.is_link == old.is_link and now.inode in (0, old.inode):
                os.chmod(name, stat.S_IMODE(old.mode))
            elif now and old.inode and now.inode == old.inode and not old.is_link:
                self._rewrite(name, old)
                self._rewritten[old.inode] = now
            else:
                self._replace(name, old, exists=now is not None)
            self._did(name, now, old)
        elif old.inode in self._rewritten:  # through another of its names
            self._did(name, self._rewritten[old.inode], old)

    def _put_folder(self, name: bytes, old: Version, now: Version | None) -> None:
        if now is None:
            self._make_parents(name)
            os.mkdir(name, 0o700)
        else:
            now = Version(self._folder_modes.get(name, now.mode))
        if not same(now, old):
            self._folder_modes[name] = old.mode
            self._did(name, now, old)

    def _replace(self, name: bytes, version: Version, *, exists: bool) -> None:
        draft = os.path.join(os.path.dirname(name), DRAFT)
        _remove(draft)
        try:
            self._write_draft(draft, version)
            if exists:
                _take_attributes(draft, name, version)
                with self._keeping(name):
                    os.replace(draft, name)
            else:
                os.replace(draft, name)
        except BaseException:
            _remove(draft)
            raise
        if version.inode:
            self._first_names[version] = name

    def _write_draft(self, draft: bytes, version: Version) -> None:
        if version in self._first_names:
            with suppress(OSError):
                os.link(self._first_names[version], draft, follow_symlinks=False)
                return
        with self._store.blobs.open(version) as content:
            if version.is_link:
                os.symlink(content.read(), draft)
                return
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                blobs.copy(content, file)
                os.fchmod(file.fileno(), stat.S_IMODE(version.mode))

    def _rewrite(self, name: bytes, version: Version) -> None:
        """In place, so that the file's other names, wherever they are, get the old content too."""
        with self._store.blobs.open(version) as content, self._keeping(name):
            if not os.access(name, os.W_OK):
                os.chmod(name, 0o600)
            storage.overwrite_in_place(Path(os.fsdecode(name)), content)
        os.chmod(name, stat.S_IMODE(version.mode))

    @contextmanager
    def _keeping(self, name: bytes) -> Iterator[None]:
        place = self.kept.add(name)
        try:
            yield
        except OSError:
            if os.path.samestat(place.lstat(), os.lstat(name)):
                self.kept.withdraw(name, place)
            raise
        make_private(place)

    def _make_parents(self, name: bytes) -> None:
        folder = os.path.dirname(name)
        if os.path.realpath(folder) != folder:
            raise OmpError("its folder is now a link")
        if not os.path.isdir(folder):
            self._make_parents(folder)
            os.mkdir(folder)
            self._did(folder, None, Version(os.lstat(folder).st_mode))

    def _did(self, name: bytes, before: Version | None, after: Version | None) -> None:
        self._present.pop(name, None)
        self.done.append(Change(name, before, after, evidence=NAMED))


def _take_attributes(draft: bytes, name: bytes, version: Version) -> None:
    """The owner, the ACL and the extended attributes of the file that the draft replaces."""
    present = os.lstat(name)
    if version.is_link or not stat.S_ISREG(present.st_mode):
        return
    with suppress(OSError):
        shutil.copystat(os.fsdecode(name), os.fsdecode(draft))
        os.chown(draft, present.st_uid, present.st_gid)
    os.utime(draft)  # so that a build tool sees the change
    os.chmod(draft, stat.S_IMODE(version.mode))


def _remove(name: bytes) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name)
