"""What a session's file tools share: where paths lead, and what the model has seen of each file."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from omp.agent.host import Host
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.text import clean
from omp.features.files.seen import MAX_EDIT_BYTES, Seen, stamp_of
from omp.features.files.settings import EDIT_MODE
from omp.workspace.sources import claude

if TYPE_CHECKING:
    from omp.workspace.search.links import Tree

PATH_ALIASES = dict.fromkeys(
    ("file_path", "filePath", "file", "filename", "target_file", "absolute_path"), "path"
)


class SessionFiles:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.seen = Seen(host)
        self._replaced: dict[Path, set[str]] = {}
        self._tree: Tree | None = None

    @property
    def hashline(self) -> bool:
        return self.host.settings[EDIT_MODE] == "hashline"

    def resolve(self, path: str) -> Path:
        return paths.resolve(path, self.host.cwd)

    def name(self, path: Path) -> str:
        if path.is_absolute() and not path.is_relative_to(self.host.project.root):
            from omp.workspace.running.sandbox import temporary

            if path.is_relative_to(own := temporary.folder(self.host.project)):
                return clean(str("/tmp" / path.relative_to(own)))  # as commands know it
        return clean(paths.display(path, self.host.cwd))

    def shown(self, path: str) -> str:
        """A path as the model wrote it, made short for a call's line."""
        return self.name(Path(path))

    def tree(self) -> "Tree":
        from omp.workspace.search.links import Tree

        self._tree = self._tree or Tree(self.host.project.root)
        return self._tree

    def forget_tree(self) -> None:
        """Files may have come or gone."""
        self._tree = None

    def searchable(self, path: str) -> Path:
        target = self.resolve(path)
        if not (target.is_dir() or target.is_file()):
            raise OmpError(f"{path} is no file or folder.")
        return target

    def glob_in(self, folder: Path, glob: str) -> str:
        """Models also write globs from the root or the working folder, and as lists like `*.c,*.h`."""
        if ",*" in glob.replace(", ", ",") and "{" not in glob:
            glob = "{" + glob.replace(", ", ",") + "}"
        name = self.name(folder)
        if glob.startswith(f"{folder}/"):
            return "." + glob.removeprefix(str(folder))
        if glob.startswith(f"{name}/") and not (folder / name).exists():
            return "." + glob.removeprefix(name)
        if glob.startswith(("../", "~/", "/")):
            raise OmpError("Give the folder to search as path, and a glob that is relative to it.")
        return glob

    def is_off_limits(self, found: Path, target: Path) -> bool:
        """Whether a search of `target` came upon a file that would need an approval of its own."""
        if found == target:
            return False
        in_state = found.is_relative_to(self._state) and not target.is_relative_to(self._state)
        if in_state or paths.is_secret(found):
            return True
        if not claude.settings_files(self.host.settings.project, self.host.cwd):
            return False
        from omp.workspace.sources.claude import settings

        return settings.withholds(self.host.project, self.host.settings.project, found, self.host.cwd)

    def note_replaced(self, path: Path, old: bytes) -> None:
        self._replaced.setdefault(path, set()).add(_text_stamp(old))

    async def unsaved(self, path: Path) -> bytes | None:
        """The text in the user's editor, if it has changes that the file lacks."""
        if not path.is_file() or path.stat().st_size > MAX_EDIT_BYTES:
            return None
        buffer = await self.host.frontend.unsaved_text(path)
        if buffer is None:
            return None
        from omp.workspace.editing.changeset import is_unsaved

        data = clean(buffer).encode()
        lagging = _text_stamp(data) in self._replaced.get(path, ())  # the editor has yet to reload our edit
        return data if not lagging and is_unsaved(buffer, path.read_bytes()) else None

    @cached_property
    def _state(self) -> Path:
        return paths.home().resolve()


def _text_stamp(data: bytes) -> str:
    return stamp_of(data.decode("utf-8-sig", "replace").replace("\r\n", "\n").encode())
