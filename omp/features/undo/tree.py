"""The state of every file that a command can change, with a way to get its content back."""

import contextvars
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from omp.base import storage
from omp.base.errors import OmpError
from omp.features.undo.changes import NO_COPY, Change, Version, same
from omp.features.undo.copier import Copier, Gap, version_of
from omp.features.undo.lender import ANY_SIZE
from omp.features.undo.manifest import FORMAT, Manifest, encode_manifest, read_manifest
from omp.features.undo.repository import Ids, staged_between
from omp.features.undo.scanner import STAMP, TICK_NS, Listing, Listings, Scanner, is_settled, size_of
from omp.features.undo.store import Store

FEW_FILES = 200  # copying so few is as quick as asking git about them
FEW_BYTES = 8 << 20
LARGE_INDEX_BYTES = 100_000
MAX_RETRIES = 100

Wanted = dict[bytes, dict[bytes, bytes]]
"""By folder, the stamps of the files whose content is yet to be secured."""
Offers = tuple[bytes, dict[bytes, int]]


class Tree:
    def __init__(self, store: Store, copier: Copier, roots: Sequence[bytes]) -> None:
        self.roots = list(roots)
        self._store = store
        self._copier = copier
        self._listings: Listings = {}
        self._borrowed = Ids(b"")
        self._top = os.path.join(os.fsencode(store.root), b"")
        self._unreadable: list[bytes] = []
        repository = store.repository
        self.scanner = Scanner(roots, lambda folder: bool(repository and repository.tracks_files_in(folder)))

    @classmethod
    def as_saved(cls, store: Store, copier: Copier, path: Path) -> "Tree":
        manifest = read_manifest(path)
        tree = cls(store, copier, manifest.roots)
        tree._listings = manifest.listings
        tree._borrowed = Ids(manifest.index)
        return tree

    def secure(self, saved_as: Path) -> None:
        """Take stock, and save the result. What has not changed since the last time is not read."""
        store = self._store
        manifest = read_manifest(store.manifest)
        known = self._listings = manifest.listings
        self._borrowed = Ids(manifest.index)
        began = time.time_ns() - TICK_NS
        self._forget_missing()
        with ThreadPoolExecutor(1) as beside:
            offers = None
            if store.lender and not known and store.lender.index_bytes() > LARGE_INDEX_BYTES:
                offers = beside.submit(contextvars.copy_context().run, store.lender.offers)
            wanted = self._walk()
            if store.lender and (offers or _is_much(wanted)):
                self._borrow(wanted, offers, began)
        for listing in self._listings.values():
            self._count(listing, 1)
        self._copy(wanted)
        if store.lender and self._borrowed.listing:
            store.lender.pin()
        now = Manifest(FORMAT, self.roots, self._borrowed.listing, self._listings)
        if (
            wanted
            or now.roots != manifest.roots
            or now.index != manifest.index
            or len(now.listings) != len(known)
        ):
            storage.write_private(saved_as, encode_manifest(now), durable=False)
            store.adopt_manifest(saved_as)
        else:
            store.share_manifest(saved_as)

    def is_quiet(self) -> bool:
        return not self._gaps_to_retry() and self.scanner.is_quiet(self._listings)

    def look(self) -> list[Change]:
        """What has changed since the last look. The new contents are stored."""
        changes = self._compare()
        if any(version and version.inode for change in changes for version in (change.before, change.after)):
            self.scanner.distrust()  # the file's other names have changed with it
            changes += self._compare()
        for name in self._gaps_to_retry():
            folder, base = os.path.split(name)
            listing = self._listings.get(folder)
            if listing and base in listing.stamps:
                listing.blobs[base] = self._copier.copy(name, listing.stamps[base])
        return changes

    def gaps(self) -> dict[bytes, Gap]:
        """What a command could change for good."""
        gaps = dict(self._copier.gaps)
        for folder in self._unreadable:
            with suppress(OSError):
                if os.lstat(folder).st_uid == os.geteuid():  # another user's is closed to a command too
                    gaps[folder] = Gap("it cannot be read", "make it readable")
        return gaps

    def _walk(self) -> Wanted:
        """Bring the listings up to date. Each folder that may have changed is in the result."""
        known = self._listings
        try:
            self._listings = now = self.scanner.walk(known)
        except OmpError:
            self.scanner.distrust()  # what it has listed so far is not kept
            raise
        self._unreadable = [folder for folder, listing in now.items() if listing.unreadable]
        return {
            folder: _inherit(listing, known.get(folder))
            for folder, listing in now.items()
            if listing is not known.get(folder)
        }

    def _compare(self) -> list[Change]:
        known = self._listings
        wanted = self._walk()
        now = self._listings
        folders = [*wanted, *(known.keys() - now.keys())]
        for folder in folders:
            if old := known.get(folder):
                self._count(old, -1)
                left = now.get(folder, Listing(0)).stamps
                for name in old.stamps.keys() - left:
                    self._copier.gaps.pop(os.path.join(folder, name), None)
            if new := now.get(folder):
                self._count(new, 1)
        self._copy(wanted)
        # A name may have been a folder and be a file now, so each side is gathered by itself.
        before: dict[bytes, Version] = {}
        after: dict[bytes, Version] = {}
        for folder in folders:
            before.update(self._versions(folder, known.get(folder), now.get(folder)))
            after.update(self._versions(folder, now.get(folder), known.get(folder)))
        changes = (Change(name, before.get(name), after.get(name)) for name in before | after)
        return [change for change in changes if not same(change.before, change.after)]

    def _versions(
        self, folder: bytes, listing: Listing | None, other: Listing | None
    ) -> Iterator[tuple[bytes, Version]]:
        """The folder itself, and those of its files that may be different in the other listing."""
        if listing is None:
            return
        yield folder, Version(listing.mode)
        for name, stamp in listing.stamps.items():
            if other is None or _may_differ(listing, other, name, stamp):
                path = os.path.join(folder, name)
                blob = listing.blobs.get(name) or self._borrowed.of(path.removeprefix(self._top))
                yield path, version_of(stamp, blob or NO_COPY)

    def _forget_missing(self) -> None:
        """A file whose content is gone counts as new: a secret one, or any in a damaged store."""
        sizes = self._store.blobs.sizes()
        for listing in self._listings.values():
            for name, blob in list(listing.blobs.items()):
                if sizes.get(blob) != size_of(listing.stamps[name]):
                    _forget(listing, name)
        if self._borrowed.listing:
            self._follow_index(self._store.repository.listing() if self._store.repository else b"")

    def _follow_index(self, index: bytes) -> None:
        """git may collect a content that has left its index."""
        for change in staged_between(self._borrowed.listing, index):
            folder, name = os.path.split(self._top + change.name)
            listing = self._listings.get(folder)
            if listing and name not in listing.blobs:
                _forget(listing, name)
        self._borrowed = Ids(index)

    def _borrow(self, wanted: Wanted, early_offers: Future[Offers] | None, began: int) -> None:
        """Take out of `wanted` what git has. A file that changed after `began` may not be what git saw."""
        lender = self._store.lender
        assert lender
        index, offers = early_offers.result() if early_offers else lender.offers()
        if not offers or self._borrowed.listing not in (b"", index):
            return
        attributes = [
            os.path.join(folder, b".gitattributes")
            for folder, listing in self._listings.items()
            if b".gitattributes" in listing.stamps
        ]
        try:
            for name in lender.filtered(attributes):
                offers.pop(name, None)
        except OmpError:
            return
        self._borrowed = Ids(index)
        offered = offers.get
        for folder, stamps in wanted.items():
            prefix = (folder + b"/").removeprefix(self._top)
            states = zip(stamps, STAMP.iter_unpack(b"".join(stamps.values())), strict=True)
            wanted[folder] = {
                name: stamps[name]
                for name, (_, size, changed, _, _) in states
                if offered(prefix + name) not in (size, ANY_SIZE) or not 0 < changed < began
            }

    def _copy(self, wanted: Wanted) -> None:
        """Small files first, so that a lack of room leaves as few as possible uncovered."""
        files = [(folder, name, stamp) for folder, stamps in wanted.items() for name, stamp in stamps.items()]
        for folder, name, stamp in sorted(files, key=lambda file: size_of(file[2])):
            if self.scanner.stopped:
                raise InterruptedError
            self._listings[folder].blobs[name] = self._copier.copy(os.path.join(folder, name), stamp)

    def _count(self, listing: Listing, sign: int) -> None:
        if listing.blobs:
            copied = (name for name, blob in listing.blobs.items() if not blob.startswith(NO_COPY))
            sizes = [size_of(listing.stamps[name]) for name in copied]
            self._copier.count(sign * sum(sizes), sign * len(sizes))

    def _gaps_to_retry(self) -> list[bytes]:
        """The user may have freed the disk meanwhile."""
        gaps = self._copier.gaps
        return list(gaps) if len(gaps) <= MAX_RETRIES else []


def _forget(listing: Listing, name: bytes) -> None:
    listing.stamps.pop(name, None)
    listing.blobs.pop(name, None)


def _may_differ(listing: Listing, other: Listing, name: bytes, stamp: bytes) -> bool:
    return other.stamps.get(name) != stamp or (listing.has_recent and not is_settled(stamp))


def _inherit(new: Listing, old: Listing | None) -> dict[bytes, bytes]:
    """Take over the contents of the files that have not changed. Returns the stamps of the others."""
    if old is None:
        return new.stamps
    changed = {}
    for name, stamp in new.stamps.items():
        if _may_differ(new, old, name, stamp):
            changed[name] = stamp
        elif name in old.blobs:
            new.blobs[name] = old.blobs[name]
    return changed


def _is_much(wanted: Wanted) -> bool:
    if sum(map(len, wanted.values())) > FEW_FILES:
        return True
    return sum(size_of(stamp) for stamps in wanted.values() for stamp in stamps.values()) > FEW_BYTES
