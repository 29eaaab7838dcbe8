"""Changes to several files that are first previewed, and then made all together or not at all."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from pathlib import Path

from omp.base import paths, secrets, storage
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.text import clean, count
from omp.workspace.editing import diffs
from omp.workspace.editing.document import Document

MAX_FILES = 1000


def refuse_new_masks(old: bytes, new: bytes) -> None:
    """A model may have seen the mask in any file or output, in place of a key."""
    if new.count(secrets.MASK.encode()) > old.count(secrets.MASK.encode()):
        raise OmpError(
            f"The new text contains {secrets.MASK}, which hides a key from you. Edit around that part."
        )


def is_unsaved(buffer: str | None, on_disk: bytes) -> bool:
    """Whether an editor's text differs from the file in more than its BOM and line ends."""
    return buffer is not None and Document(clean(buffer).encode()).text != Document(on_disk).legible


def unsaved_error(name: str) -> OmpError:
    return OmpError(f"{name} has unsaved changes in the editor. Ask the user to save or discard them first.")


class ChangeSet:
    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self.files: dict[Path, tuple[bytes, bytes]] = {}
        """The old and the new content, by real path."""

    def add(self, path: Path, old: bytes, new: bytes) -> None:
        refuse_new_masks(old, new)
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
        written: list[Path] = []
        try:
            for path, (_, new) in self.files.items():
                storage.replace_file(path, new)
                written.append(path)
        except (OmpError, OSError) as error:
            stuck = ", ".join(self.name(path) for path in written if not self._restore(path))
            state = f"These could not be put back: {stuck}." if stuck else "No file was changed."
            raise OmpError(f"{explain(error).rstrip('.')}. {state}") from None

    def _restore(self, path: Path) -> bool:
        try:
            storage.replace_file(path, self.files[path][0])
        except (OmpError, OSError):
            return False
        return True
