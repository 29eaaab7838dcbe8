"""A work tree's folder under `~/.omp/undo`, which all its sessions share."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from omp.base import locks, paths, storage
from omp.base.project import Project
from omp.features.undo.blobs import Blobs
from omp.features.undo.changes import Change, combined, stored_versions
from omp.features.undo.copier import Copier
from omp.features.undo.lender import Lender
from omp.features.undo.manifest import FORMAT, read_manifest
from omp.features.undo.refs import Refs
from omp.features.undo.repository import Repository
from omp.features.undo.steps import Journal, Step, baseline_of, read_step
from omp.workspace import authorship

KEPT_DAYS = 30
DAY_SECONDS = 24 * 3600


class Store:
    def __init__(self, project: Project, limit_bytes: int) -> None:
        self.root = project.root
        self._project = project
        self.limit_bytes = limit_bytes
        self.folder = paths.home() / "undo" / f"{Project(project.root, project.root).key}.v{FORMAT}"
        self.steps = self.folder / "steps"
        self.manifest = self.folder / "manifest"
        self.blobs = Blobs(self.folder / "blobs")
        self.repository: Repository | None = None
        self.refs: Refs | None = None
        self.lender: Lender | None = None
        if project.git_dir and project.common_dir:
            self.repository = Repository(project.root, project.git_dir, project.common_dir)
            self.refs = Refs(self.repository)
            self.lender = Lender(self.repository, self.folder / "git")

    def prepare(self) -> None:
        """Make the folders, in place of anything else that has their names."""
        for folder in (self.folder, self.steps, self.blobs.folder):
            if not folder.is_dir():
                folder.unlink(missing_ok=True)
                storage.make_private_dir(folder)
        if self.manifest.is_dir():
            shutil.rmtree(self.manifest)
        os.utime(self.folder)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Nothing is collected meanwhile, so a new copy is safe until a journal names it."""
        handle = os.open(storage.make_private_dir(self.folder), os.O_RDONLY)
        try:
            fcntl.flock(handle, fcntl.LOCK_SH)
            yield
        finally:
            os.close(handle)

    def journal_path(self, step_id: str) -> Path:
        """The id comes from a session file, which may be anybody's."""
        return self.steps / f"{step_id if step_id.replace('-', '').isalnum() else 'none'}.jsonl"

    def journals(self) -> list[Path]:
        """Oldest first, since ids are in the order of time."""
        return sorted(self.steps.glob("*.jsonl"))

    def adopt_manifest(self, path: Path) -> None:
        draft = path.with_suffix(".draft")
        try:
            storage.link_or_copy(path, draft)
            draft.replace(self.manifest)
        finally:
            draft.unlink(missing_ok=True)

    def share_manifest(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        storage.link_or_copy(self.manifest, path)

    def copier_for(self, journal: Journal) -> Copier:
        return Copier(self.blobs, journal.secrets, self.limit_bytes)

    def secure(self, changes: Sequence[Change], journal: Journal) -> None:
        """Store for good the former contents that only the open step or git has."""
        self.blobs.call_in(changes, journal.secrets)
        if self.lender:
            self.lender.call_in(changes, self.blobs)

    def credit_agent(self, changes: Iterable[Change]) -> None:
        """So that its code is still known for its own after a checkout or a /redo."""
        written = [(change.name, change.after) for change in combined(changes) if change.alters_a_file]
        authorship.credit(
            self._project, ((name, new.blob) for name, new in written if new and new.has_content)
        )

    def tidy(self, *, has_grown: bool) -> None:
        """Once a day, and when the store may be over its limit. Not while another omp is at work."""
        marker = self.folder / "tidied"
        try:
            due = time.time() - marker.stat().st_mtime > DAY_SECONDS
        except FileNotFoundError:
            due = True
        if not (due or has_grown):
            return
        handle = os.open(self.folder, os.O_RDONLY)
        try:
            if not due and sum(self.blobs.sizes().values()) <= self.limit_bytes:
                return
            if locks.try_take(handle):
                self._collect()
                remove_old(self.folder.parent)
                remove_old(kept_folders())
                marker.touch(0o600)
        finally:
            os.close(handle)

    def _collect(self) -> None:
        """Drop the steps that are old, then the oldest until the rest fit, then what no step needs."""
        sizes = self.blobs.sizes()
        journals = self.journals()
        if len(journals) < 2 and sum(sizes.values()) <= self.limit_bytes:
            return  # a new store has nothing to collect
        needed = _blobs_in(self.manifest)
        room = self.limit_bytes * 9 // 10 - sum(sizes.get(blob, 0) for blob in needed)
        changing_steps = 0
        for journal in reversed(journals):
            step = read_step(journal) or Step("")
            own = _blobs_of(step, journal) - needed
            room -= sum(sizes.get(blob, 0) for blob in own)
            if (_is_old(journal) or (room < 0 and changing_steps)) and not locks.is_held(journal):
                journal.unlink()
            else:
                needed |= own
                changing_steps += bool(step.changes)
        for path in self.steps.iterdir():
            if not path.with_suffix(".jsonl").exists():
                shutil.rmtree(path, ignore_errors=True)
                path.unlink(missing_ok=True)
        for blob in sizes.keys() - needed:
            self.blobs.remove(blob)


def kept_folders() -> Path:
    """Where /undo puts what it removes or overwrites."""
    return paths.home() / "undone"


def remove_old(parent: Path) -> None:
    with suppress(FileNotFoundError):
        for folder in filter(_is_old, parent.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)


def _blobs_in(manifest: Path) -> set[str]:
    return {blob for listing in read_manifest(manifest).listings.values() for blob in listing.blobs.values()}


def _blobs_of(step: Step, journal: Path) -> set[str]:
    blobs = {version.blob for version in stored_versions(step.changes)}
    if not step.finished:
        blobs |= _blobs_in(baseline_of(journal))
        blobs |= {version.blob for version in step.latest().values() if version}
    return blobs


def _is_old(path: Path) -> bool:
    return time.time() - path.lstat().st_mtime > KEPT_DAYS * DAY_SECONDS
