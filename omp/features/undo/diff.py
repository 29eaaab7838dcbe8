"""Showing changes: a summary by file, then the differences."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct

from omp.base import paths, secrets
from omp.base.errors import OmpError
from omp.base.text import columns, count
from omp.features.undo.activity import NAMED
from omp.features.undo.changes import Change, Version
from omp.features.undo.store import Store
from omp.llm.messages import View
from omp.workspace.editing import diffs

MAX_CHARS = 200_000
MAX_FILE_CHARS = 20_000
MAX_FILE_BYTES = 2 << 20
MAX_FILES = 1000
MAX_RENAME_PAIRS = 2500
ALIKE = 0.5  # the share of lines from which a new file is an old one renamed, as in git


class _File(Struct):
    old_name: bytes
    name: bytes
    before: Version | None
    after: Version | None
    doubtful: bool


class Diff:
    def __init__(self, store: Store, label: Callable[[bytes], str]) -> None:
        self._blobs = store.blobs
        self._repository = store.repository
        self._label = label

    def view(self, changes: Sequence[Change], only: bytes = b"") -> View:
        """With `only`, just the files at or below that path; a single one is shown whole."""
        files = self._with_renames([change for change in changes if change.alters_a_file])
        if only:
            files = [file for file in files if _is_within(file.name, only) or _is_within(file.old_name, only)]
        if not files:
            return View("No file has changed" + (" there." if only else "."))
        is_whole = bool(only) and len(files) == 1
        title = f"{count(len(files), 'file')} changed"
        ignored = set() if only else self._ignored_output(changes)
        ignored_rows = self._folded([file for file in files if {file.name, file.old_name} <= ignored])
        files = [file for file in files if not {file.name, file.old_name} <= ignored]
        rows = []
        parts = []
        room = MAX_CHARS
        left_out = 0
        for file in files[:MAX_FILES]:
            hunks, remark = self._hunks(file)
            rows.append([_verb(file), self._names(file), remark or diffs.tally(hunks)])
            if room <= 0:
                left_out += bool(hunks)
            elif hunks or file.doubtful:
                body = hunks if is_whole else self._shortened(hunks, file.name)
                parts.append(f"{self._heading(file)}\n{body or f'({remark})'}")
                room -= len(body)
        summary = "\n".join(f"  {row}" for row in columns(rows + ignored_rows).split("\n"))
        if unlisted := len(files) - len(rows):
            summary += f"\n  and {unlisted:,} more"
        if left_out or unlisted:
            parts.append(f"[Not shown: {count(left_out + unlisted, 'more file')}. /diff PATH shows a part.]")
        return View(title, "\n\n".join([summary, *parts]), "diff")

    def _ignored_output(self, changes: Sequence[Change]) -> set[bytes]:
        """The files that git ignores and no file tool has named, such as a build's."""
        unnamed = [change.name for change in changes if change.evidence != NAMED]
        return self._repository.ignored_among(unnamed) if self._repository else set()

    def _folded(self, files: Sequence[_File]) -> list[list[str]]:
        """A row for each top folder and kind of change."""
        groups: dict[tuple[str, str], list[_File]] = {}
        for file in files:
            top = "".join(self._label(file.name).partition("/")[:2])
            groups.setdefault((top, _verb(file)), []).append(file)
        rows = []
        for (top, verb), group in groups.items():
            if len(group) == 1:
                rows.append([verb, self._names(group[0]), "ignored by git"])
            else:
                rows.append([verb, top, f"{len(group):,} files, ignored by git"])
        return rows

    def _with_renames(self, changes: Sequence[Change]) -> list[_File]:
        files = [_File(c.name, c.name, _as_file(c.before), _as_file(c.after), c.doubtful) for c in changes]
        gone: dict[str, list[_File]] = {}
        for file in reversed(files):
            if file.before and not file.after and file.before.size:
                gone.setdefault(file.before.blob, []).append(file)
        new = []
        for file in files:
            if file.after and not file.before:
                if gone.get(file.after.blob):
                    _join(gone[file.after.blob].pop(), file)
                else:
                    new.append(file)
        self._pair_alike([file for group in gone.values() for file in group], new)
        return [file for file in files if file.before or file.after]

    def _pair_alike(self, gone: list[_File], new: list[_File]) -> None:
        if not 0 < len(gone) * len(new) <= MAX_RENAME_PAIRS:
            return
        old_lines = [(file, self._lines(file.before)) for file in gone]
        for file in new:
            lines = self._lines(file.after)
            shares = [
                (len(lines & other) / max(len(lines), len(other), 1), old)
                for old, other in old_lines
                if old.before
            ]
            share, old = max(shares, key=lambda pair: pair[0], default=(0, file))
            if share >= ALIKE:
                _join(old, file)

    def _lines(self, version: Version | None) -> set[int]:
        with suppress(OmpError, OSError):
            return {hash(line) for line in self._content(version).splitlines() if line.strip()}
        return set()

    def _content(self, version: Version | None) -> bytes:
        if version is None:
            return b""
        if version.size > MAX_FILE_BYTES:
            raise OmpError("too large to show")
        with self._blobs.open(version) as content:
            return content.read()

    def _hunks(self, file: _File) -> tuple[str, str]:
        """The differences, or else why there are none to show."""
        before = file.before
        after = file.after
        if before and after and before.blob == after.blob:
            return "", _mode_change(file) or "same content"
        if _may_hold_secrets(file.old_name) or _may_hold_secrets(file.name):
            return "", "may hold secrets"
        try:
            old = self._content(before)
            new = self._content(after)
        except (OmpError, OSError) as error:
            return "", str(error)
        if b"\0" in old or b"\0" in new:
            return "", "binary"
        if hunks := secrets.mask(diffs.unified(old, new)):
            return hunks, ""
        return "", "line ends or BOM" if before and after else "empty"

    def _shortened(self, hunks: str, name: bytes) -> str:
        if len(hunks) <= MAX_FILE_CHARS:
            return hunks
        shown = hunks[:MAX_FILE_CHARS].rpartition("\n")[0]
        rest = count(hunks.count("\n") - shown.count("\n"), "more line")
        return f"{shown}\n[Not shown: {rest}. /diff {self._label(name)} shows all.]"

    def _names(self, file: _File) -> str:
        name = self._label(file.name)
        names = name if file.old_name == file.name else f"{self._label(file.old_name)} → {name}"
        return names.replace("\n", "␊")

    def _heading(self, file: _File) -> str:
        old = self._label(file.old_name) if file.before else "/dev/null"
        new = self._label(file.name) if file.after else "/dev/null"
        if mode := _mode_change(file):
            new += f" ({mode})"
        if file.doubtful:
            new += " (perhaps not by the agent alone)"
        return f"--- {old}\n+++ {new}"


def _may_hold_secrets(name: bytes) -> bool:
    """By its name too, since the file may have held one that is gone now."""
    path = os.fsdecode(name)
    return paths.is_secret(path) or paths.is_secret(os.path.basename(path))


def _is_within(name: bytes, path: bytes) -> bool:
    return name == path or name.startswith(os.path.join(path, b""))


def _as_file(version: Version | None) -> Version | None:
    return None if version and version.is_folder else version


def _join(old: _File, new: _File) -> None:
    new.old_name = old.name
    new.before = old.before
    old.before = None


def _verb(file: _File) -> str:
    if file.old_name != file.name:
        return "renamed"
    if file.before is None:
        return "added"
    return "changed" if file.after else "deleted"


def _mode_change(file: _File) -> str:
    if not (file.before and file.after) or file.before.mode == file.after.mode:
        return ""
    old, new = (
        "link" if each.is_link else f"{stat.S_IMODE(each.mode):o}" for each in (file.before, file.after)
    )
    return f"mode {old} → {new}"
