"""Changes to several files that are first previewed, and then made all together or not at all."""

import stat
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from pathlib import Path

from omp.base import paths, secrets, storage
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.text import clean, count
from omp.workspace.editing import diffs
from omp.workspace.editing.document import Document
from omp.workspace.editing.encodings import Stored

MAX_FILES = 1000
Replacement = tuple[bytes | None, bytes | None]
"""The old and the new content of a file; `None` where there is no file."""


def refuse_new_masks(old: bytes, new: bytes) -> None:
    """A model may have seen the mask in any file or output, in place of a key."""
    if new.count(secrets.MASK.encode()) > old.count(secrets.MASK.encode()):
        raise OmpError(
            f"The new text contains {secrets.MASK}, which hides a key from you. Edit around that part."
        )


def is_unsaved(buffer: str | None, on_disk: bytes) -> bool:
    """Whether an editor's text differs from the file in more than its BOM and line ends."""
    if buffer is None:
        return False
    return Document(clean(buffer).encode()).text != Document(Stored.of(on_disk).utf8).legible


def unsaved_error(name: str) -> OmpError:
    return OmpError(f"{name} has unsaved changes in the editor. Ask the user to save or discard them first.")


class ChangeSet:
    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self.files: dict[Path, tuple[bytes, bytes]] = {}
        """The old and the new content, by real path."""

    def add(self, path: Path, old: bytes, new: bytes) -> None:
        refuse_new_masks(old, new)
        if _letters_beyond_ascii(new) - _letters_beyond_ascii(old) and (encoding := Stored.of(old).encoding):
            raise OmpError(f"{self.name(path)} is {encoding}, so this tool can add only ASCII. Use edit.")
        if new != old:
            self.files[path] = old, new
        if len(self.files) > MAX_FILES:
            raise OmpError(f"That would change over {MAX_FILES:,} files. Do it one folder at a time.")

    @cached_property
    def diff(self) -> str:
        return "\n".join(
            f"{self.name(path)}\n{diffs.unified(*self.files[path])}" for path in sorted(self.files)
        )

    @property
    def summary(self) -> str:
        return f"{count(len(self.files), 'file')}, {diffs.tally(self.diff)}"

    @property
    def proposal(self) -> str:
        return f"Preview ({self.summary}). Nothing has changed yet: repeat with apply: true.\n{self.diff}"

    @property
    def report(self) -> str:
        return f"Changed {', '.join(map(self.name, sorted(self.files)))} ({self.summary})."

    def name(self, path: Path) -> str:
        return clean(paths.display(path, self._cwd))

    async def apply(self, unsaved_text: Callable[[Path], Awaitable[str | None]]) -> None:
        for path, (old, _) in self.files.items():
            if is_unsaved(await unsaved_text(path), old):
                raise unsaved_error(self.name(path))
        # Nothing below awaits, so an interrupt cannot leave the work half done.
        for path, (old, _) in self.files.items():
            if path.resolve() != path or not path.is_file() or path.read_bytes() != old:
                raise OmpError(f"{self.name(path)} has changed since the preview. Preview again.")
        replace_together(self.files, self.name)


def replace_together(
    changes: Mapping[Path, Replacement], name: Callable[[Path], str], modes: Mapping[Path, int] | None = None
) -> None:
    """Make all the changes, or put back what was changed. `modes` are for files that are new."""
    of_removed = {path: path.stat().st_mode for path, (_, new) in changes.items() if new is None}
    modes = {**of_removed, **(modes or {})}
    written: list[Path] = []
    try:
        # Removals come last, so that a crash in the midst of a move leaves two files and not none.
        for path in sorted(changes, key=lambda path: changes[path][1] is None):
            _put(path, changes[path][1], modes.get(path))
            written.append(path)
    except (OmpError, OSError) as error:
        stuck = []
        for path in written:
            try:
                _put(path, changes[path][0], modes.get(path))
            except (OmpError, OSError):
                stuck.append(name(path))
        state = f"These could not be put back: {', '.join(stuck)}." if stuck else "No file was changed."
        raise OmpError(f"{explain(error).rstrip('.')}. {state}") from None


def _letters_beyond_ascii(data: bytes) -> set[str]:
    """Those that are stored as UTF-8."""
    return {letter for letter in set(data.decode(errors="ignore")) if not letter.isascii()}


def _put(path: Path, data: bytes | None, mode: int | None) -> None:
    if data is None:
        path.unlink()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if mode is None:
        storage.replace_file(path, data)
    else:
        storage.replace_file(path, data, 0o600)
        path.chmod(stat.S_IMODE(mode))
