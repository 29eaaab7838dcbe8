"""The state of every file that a command can change, with a way to get its content back."""

import contextvars
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

from omp.base import storage
from omp.base.errors import OmpError
from omp.features.undo.changes import NO_COPY, Change, Version, same
from omp.features.undo.copier import Copier, Gap, version_of
from omp.features.undo.manifest import FORMAT, Manifest, read_manifest
from omp.features.undo.scanner import STAMP, TICK_NS, Listing, Listings, Scanner, is_settled
from omp.features.undo.store import Store

FEW_FILES = 200  # copying so few is as quick as asking git about them
FEW_BYTES = 8 << 20
LARGE_INDEX_BYTES = 100_000
MAX_RETRIES = 100

Wanted = list[tuple[bytes, Listing, bytes]]
"""Files whose content is yet to be secured: the folder, its listing and the name there."""


class Tree:
    def __init__(self, store: Store, copier: Copier, roots: Sequence[bytes]) -> None:
        self._store = store
        self._copier = copier
        self.roots = list(roots)
        self._listings: Listings = {}
        repository = store.repository
        self.scanner = Scanner(roots, lambda folder: bool(repository and repository.tracks_files_in(folder)))

    @classmethod
    def as_saved(cls, store: Store, copier: Copier, path: Path) -> "Tree":
        manifest = read_manifest(path)
        tree = cls(store, copier, manifest.roots)
        tree._listings = manifest.listings
        return tree

    def secure(self, saved_as: Path) -> None:
        """Take stock, and save the result. What has not changed since the last time is not read."""
        store = self._store
        manifest = read_manifest(store.manifest)
        index = store.repository.identity() if store.repository else (0, 0, 0)
        known = manifest.listings
        began = time.time_ns() - TICK_NS
        with ThreadPoolExecutor(1) as beside:
            offers = None
            if store.lender and not known and index[1] > LARGE_INDEX_BYTES:
                offers = beside.submit(contextvars.copy_context().run, store.lender.offers)
            self._forget_missing(known, check_borrowed=index != manifest.index)
            self._listings = self.scanner.walk(known)
            fresh = {folder: each for folder, each in self._listings.items() if each is not known.get(folder)}
            for folder, listing in fresh.items():
                _inherit(listing, known.get(folder))
            self._borrow(fresh, offers, began)
        for listing in self._listings.values():
            self._count(listing, 1)
        self._copy(_wanted(fresh))
        if store.lender and any(listing.borrowed for listing in self._listings.values()):
            store.lender.pin()
        now = Manifest(FORMAT, self.roots, index, self._listings)
        if fresh or (manifest.roots, manifest.index, len(known)) != (now.roots, index, len(now.listings)):
            storage.write_private(saved_as, msgspec.msgpack.encode(now), durable=False)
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
        for folder, listing in self._listings.items():
            # Another user's folder is as closed to a command as it is to omp.
            with suppress(OSError):
                if listing.unreadable and os.lstat(folder).st_uid == os.geteuid():
                    gaps[folder] = Gap("it cannot be read", "make it readable")
        return gaps

    def _compare(self) -> list[Change]:
        known = self._listings
        try:
            self._listings = now = self.scanner.walk(known)
        except OmpError:
            self.scanner.distrust()  # what it has listed so far is not kept
            raise
        fresh = {folder: listing for folder, listing in now.items() if listing is not known.get(folder)}
        folders = [*fresh, *(known.keys() - now.keys())]
        for folder in folders:
            if old := known.get(folder):
                self._count(old, -1)
                for name in old.stamps.keys() - (now[folder].stamps if folder in now else ()):
                    self._copier.gaps.pop(os.path.join(folder, name), None)
            if new := now.get(folder):
                _inherit(new, old)
                self._count(new, 1)
        self._copy(_wanted(fresh))
        # A name may have been a folder and be a file now, so each side is gathered by itself.
        before: dict[bytes, Version] = {}
        after: dict[bytes, Version] = {}
        for folder in folders:
            before.update(_versions(folder, known.get(folder), now.get(folder)))
            after.update(_versions(folder, now.get(folder), known.get(folder)))
        changes = (Change(name, before.get(name), after.get(name)) for name in before | after)
        return [change for change in changes if not same(change.before, change.after)]

    def _forget_missing(self, known: Listings, *, check_borrowed: bool) -> None:
        """This is the repair of a damaged store: a file whose content is gone counts as new."""
        sizes = self._store.blobs.sizes()
        lender = self._store.lender
        lent: set[str] | None = None
        for listing in known.values():
            stamps = listing.stamps
            lost = [name for name, blob in listing.blobs.items() if sizes.get(blob) != _size(stamps[name])]
            if listing.borrowed and check_borrowed:
                if lent is None:
                    lent = lender.ids() if lender else set()
                if not lent.issuperset(listing.borrowed.values()):
                    lost += [name for name, blob in listing.borrowed.items() if blob not in lent]
            for name in lost:
                del stamps[name]
                listing.blobs.pop(name, None)
                listing.borrowed.pop(name, None)
                listing.has_recent = True

    def _borrow(self, fresh: Listings, early_offers: Future[dict[bytes, bytes]] | None, began: int) -> None:
        """A file that has changed since `began` may not be the one that git looked at."""
        lender = self._store.lender
        if lender is None or not (early_offers or _is_much(_wanted(fresh))):
            return
        offers = early_offers.result() if early_offers else lender.offers()
        attributes = [
            os.path.join(folder, b".gitattributes")
            for folder, listing in self._listings.items()
            if b".gitattributes" in listing.stamps
        ]
        try:
            for name in lender.converted(attributes) if offers else ():
                offers.pop(name, None)
        except OmpError:
            return
        root = os.path.join(os.fsencode(self._store.root), b"")
        unpack = STAMP.unpack
        for folder, listing in fresh.items():
            prefix = os.path.join(folder, b"").removeprefix(root)
            for name, stamp in listing.stamps.items():
                offer = offers.get(prefix + name)
                if offer and name not in listing.blobs:
                    _, size, changed, _, _ = unpack(stamp)
                    if 0 < changed < began and offer[41:] == b"%d" % size:
                        listing.borrowed[name] = offer[:40].decode()

    def _copy(self, wanted: Wanted) -> None:
        """Small files first, so that a lack of room leaves as few as possible uncovered."""
        for folder, listing, name in sorted(wanted, key=lambda file: _size(file[1].stamps[file[2]])):
            if self.scanner.stopped:
                raise InterruptedError
            listing.blobs[name] = self._copier.copy(os.path.join(folder, name), listing.stamps[name])

    def _count(self, listing: Listing, sign: int) -> None:
        if listing.blobs:
            sizes = [
                _size(listing.stamps[n]) for n, blob in listing.blobs.items() if not blob.startswith(NO_COPY)
            ]
            self._copier.count(sign * sum(sizes), sign * len(sizes))

    def _gaps_to_retry(self) -> list[bytes]:
        """The user may have freed the disk meanwhile."""
        gaps = self._copier.gaps
        return list(gaps) if len(gaps) <= MAX_RETRIES else []


def _size(stamp: bytes) -> int:
    size: int = STAMP.unpack(stamp)[1]
    return size


def _inherit(new: Listing, old: Listing | None) -> None:
    """Take over the contents of the files that have not changed."""
    if old is None:
        return
    for name, stamp in new.stamps.items() & old.stamps.items():
        if new.has_recent and not is_settled(stamp):
            continue
        if name in old.borrowed:
            new.borrowed[name] = old.borrowed[name]
        else:
            new.blobs[name] = old.blobs[name]


def _wanted(listings: Listings) -> Wanted:
    return [
        (folder, listing, name)
        for folder, listing in listings.items()
        if len(listing.stamps) > len(listing.blobs) + len(listing.borrowed)
        for name in listing.stamps.keys() - listing.blobs.keys() - listing.borrowed.keys()
    ]


def _is_much(wanted: Wanted) -> bool:
    return len(wanted) > FEW_FILES or sum(_size(each.stamps[name]) for _, each, name in wanted) > FEW_BYTES


def _versions(
    folder: bytes, listing: Listing | None, other: Listing | None
) -> Iterator[tuple[bytes, Version]]:
    """The folder itself, and those of its files that may be different in the other listing."""
    if listing is None:
        return
    yield folder, Version(listing.mode)
    for name, stamp in listing.stamps.items():
        if other is None or other.stamps.get(name) != stamp or (listing.has_recent and not is_settled(stamp)):
            blob = listing.blobs.get(name) or listing.borrowed[name]
            yield os.path.join(folder, name), version_of(stamp, blob)
