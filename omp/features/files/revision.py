"""A change to one file: checked against every guard first, and only then made."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from omp.base import storage
from omp.base.errors import OmpError
from omp.features.files import syntax
from omp.features.files.guards import refuse_damage
from omp.features.files.lines import require_text
from omp.features.files.seen import MAX_EDIT_BYTES, stamp_of
from omp.features.files.session_files import SessionFiles
from omp.workspace.editing import changeset, diffs
from omp.workspace.editing.encodings import Stored


class Revision(Struct, frozen=True):
    path: Path
    before: Stored | None
    """`None` if the file is new."""
    new: bytes
    """As UTF-8, like `old`."""
    data: bytes
    """As it is to be stored."""
    replaces_all: bool

    @property
    def old(self) -> bytes:
        return self.before.utf8 if self.before else b""

    @property
    def diff(self) -> str:
        return diffs.unified(self.old, self.new)

    @property
    def replacement(self) -> changeset.Replacement:
        return self.before.data if self.before else None, self.data

    def summary(self, name: str, diff: str) -> str:
        if self.before is None:
            return f"Created {name} ({diffs.tally(diff)})."
        kept = f" It is still {self.before.encoding}." if self.before.encoding else ""
        return f"Changed {name} ({diffs.tally(diff)}).{kept}"

    def syntax_error(self) -> str:
        return syntax.feedback(self.path, self.old, self.new)


def plan(
    files: SessionFiles, path: Path, change: Callable[[bytes | None], bytes], *, replaces_all: bool = False
) -> Revision:
    """`change` turns the old text, if there is a file, into the new. Both are UTF-8."""
    if blocker := next(filter(Path.is_file, path.parents), None):
        raise OmpError(f"{files.name(blocker)} is a file, so nothing can be put in it.")
    if not path.exists():
        new = change(None)
        refuse_damage(path, b"", new)
        return Revision(path, None, new, new, replaces_all)
    before = Stored.of(storage.read_bytes(path, MAX_EDIT_BYTES))
    require_text(before.utf8, files.name(path))
    if not replaces_all:
        files.seen.require_unchanged(path, before.data)
    new = change(before.utf8)
    refuse_damage(path, before.utf8, new)
    if replaces_all and before.utf8.strip() and new != before.utf8:
        files.seen.require_known(path, before.data)
    return Revision(path, before, new, before.encoded(new), replaces_all)


async def refuse_unsaved(files: SessionFiles, path: Path) -> None:
    if await files.unsaved(path) is not None:
        raise changeset.unsaved_error(files.name(path))


def note_made(files: SessionFiles, revision: Revision) -> None:
    if revision.new != revision.old:
        files.note_replaced(revision.path, revision.old)
    files.seen.note_change(revision.path, stamp_of(revision.data), wrote_all=revision.replaces_all)
