"""Bringing a step over from a store of format 1: a git repository, with a JSON file for each step."""

import os
import stat
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from omp.base import jsonio, paths
from omp.features.undo.changes import LINK_MODE, NO_COPY, Change, Version, same
from omp.features.undo.copier import present_version
from omp.features.undo.repository import read_objects, run_git
from omp.features.undo.steps import Entry, Journal
from omp.features.undo.store import Store

OldVersion = tuple[str, str]
"""git's mode, and the id."""
OBJECTS_PER_READ = 64


class _Change(Struct):
    name: bytes
    before: OldVersion | None
    after: OldVersion | None
    doubtful: bool = False


class _Snapshot(Struct):
    tree: str
    skipped: list[bytes]


class _Step(Struct):
    started: float = 0
    """0 once it is finished."""
    baseline: _Snapshot | None = None
    changes: list[_Change] = []
    lost: list[str] = []


def migrate(store: Store, step_id: str) -> bool:
    """Returns whether there was such a step. The old store stays as it is."""
    folder = store.folder.with_suffix(".v1")
    file = folder / "steps" / store.journal_path(step_id).with_suffix(".json").name
    if not file.exists():
        return False
    old = jsonio.read_state(file, _Step)
    root = os.fsencode(store.root)
    if old.started and old.baseline:
        named = {change.name for change in old.changes}
        found = _since(old.baseline, old.started, folder, store.root)
        old.changes += [change for change in found if change.name not in named]
    sizes = _copy_contents(old, folder, store)
    changes = []
    for each in old.changes:
        name = os.path.join(root, each.name)
        change = Change(
            name, _version(name, each.before, sizes), _version(name, each.after, sizes), each.doubtful
        )
        if old.started:
            change.after = present_version(name)
            change.doubtful = True
        if not same(change.before, change.after):
            changes.append(change)
    changes += _new_folders(changes, root)
    Journal(store.steps, step_id).finish(Entry(changes=changes, lost=old.lost))
    return True


def _copy_contents(old: _Step, folder: Path, store: Store) -> dict[str, int]:
    blobs = [version[1] for change in old.changes for version in (change.before, change.after) if version]
    sizes = {}
    for start in range(0, len(blobs), OBJECTS_PER_READ):
        for _, data in read_objects(blobs[start : start + OBJECTS_PER_READ], folder, {}):
            sizes[store.blobs.add_bytes(data)] = len(data)
    return sizes


def _version(name: bytes, old: OldVersion | None, sizes: dict[str, int]) -> Version | None:
    """Of the permissions, only the executable bit was stored. The rest are the present file's."""
    if old is None:
        return None
    git_mode, blob = old
    if blob not in sizes:
        blob = NO_COPY
    if git_mode == "120000":
        return Version(LINK_MODE, blob, sizes.get(blob, 0))
    if os.path.isfile(name) and not os.path.islink(name):
        mode = os.stat(name).st_mode
    else:
        mode = stat.S_IFREG | (0o600 if paths.is_secret(os.fsdecode(name)) else 0o644)
    if git_mode == "100755" and not mode & stat.S_IXUSR:
        mode |= (mode & 0o444) >> 2
    elif git_mode == "100644" and mode & stat.S_IXUSR:
        mode &= ~0o111
    return Version(mode, blob, sizes.get(blob, 0))


def _new_folders(changes: list[Change], root: bytes) -> list[Change]:
    """Folders were not recorded, so those that taking new files away leaves empty go too."""
    named = {change.name for change in changes}
    folders = set()
    for change in changes:
        folder = os.path.dirname(change.name)
        while change.before is None and folder.startswith(root + b"/"):
            folders.add(folder)
            folder = os.path.dirname(folder)
    return [Change(folder, None, Version(stat.S_IFDIR | 0o755)) for folder in folders - named]


def _since(baseline: _Snapshot, started: float, folder: Path, root: Path) -> list[_Change]:
    """For a step that a crash has cut short: the files that may differ from its snapshot."""
    with TemporaryDirectory(prefix="omp-") as scratch:
        env = {"GIT_DIR": str(folder), "GIT_WORK_TREE": str(root), "GIT_INDEX_FILE": f"{scratch}/index"}
        env["GIT_CONFIG_NOSYSTEM"] = "1"
        run_git(("read-tree", baseline.tree), root, env)
        run_git(("update-index", "-q", "--refresh"), root, env)
        fields = run_git(("diff-files", "-z"), root, env).split(b"\0")[:-1]
        others = run_git(("ls-files", "-z", "--others", "--exclude-standard"), root, env).split(b"\0")[:-1]
    changes = []
    for description, name in zip(fields[::2], fields[1::2], strict=True):
        mode, _, blob, *_ = description[1:].decode().split()
        changes.append(_Change(name, (mode, blob), None))
    for name in set(others).difference(baseline.skipped):
        if not name.endswith(b"/") and os.lstat(root / os.fsdecode(name)).st_ctime > started:
            changes.append(_Change(name, None, None))
    return changes
