"""What the file tools share: where paths lead, and how each file looked when the model last saw it."""

from functools import cached_property
from pathlib import Path

from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry, message_in
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.text import clean
from omp.features.files.settings import EDIT_MODE
from omp.llm.messages import ToolResult

MAX_EDIT_BYTES = 32 << 20
STAMPS_ENTRY = "file_stamps"


class Workspace:
    def __init__(self, host: Host) -> None:
        self.host = host
        self._stamps: dict[str, str] | None = None
        self._replaced: dict[Path, set[str]] = {}

    @property
    def hashline(self) -> bool:
        return self.host.settings[EDIT_MODE] == "hashline"

    def resolve(self, path: str) -> Path:
        return paths.resolve(path, self.host.cwd)

    def name(self, path: Path) -> str:
        return clean(paths.display(path, self.host.cwd))

    def shown(self, path: str) -> str:
        """A path as the model wrote it, made short for a call's line."""
        return self.name(Path(path))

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
        return in_state or paths.is_secret(found)

    def remember(self, path: Path, stamp: str) -> dict[str, str]:
        """Note what the model has seen. The returned details carry that across a resume."""
        name = clean(str(path))
        self._seen[name] = stamp
        return {"path": name, "stamp": stamp}

    def save_stamps(self, *names: str) -> None:
        """Log the stamps, by default all, that no tool result in the context will carry."""
        if stamps := {name: self._seen[name] for name in names or self._seen}:
            self.host.record(CustomEntry(STAMPS_ENTRY, stamps))

    def reload_stamps(self) -> None:
        self._stamps = None

    def require_unchanged(self, path: Path, data: bytes) -> None:
        seen = self._seen.get(clean(str(path)))
        if seen and seen != stamp_of(data):
            raise OmpError(f"{self.name(path)} has changed since you read it. Read it again first.")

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

    @property
    def _seen(self) -> dict[str, str]:
        if self._stamps is None:
            self._stamps = self._logged_stamps()
        return self._stamps

    def _logged_stamps(self) -> dict[str, str]:
        seen: dict[str, str] = {}
        for entry in self.host.log.entries:
            if isinstance(entry, CustomEntry) and entry.custom_type == STAMPS_ENTRY:
                seen |= entry.data
            elif isinstance(result := message_in(entry), ToolResult) and "stamp" in result.details:
                seen[result.details["path"]] = result.details["stamp"]
        return seen


def stamp_of(data: bytes) -> str:
    """By content, so that a mere `touch` or a checkout of the same text is no change."""
    from hashlib import sha256

    return sha256(data).hexdigest()[:16]


def stamp_of_file(path: Path) -> str:
    from hashlib import file_digest

    if path.stat().st_size > MAX_EDIT_BYTES:
        return "uneditable"
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()[:16]


def tag_of(stamp: str) -> str:
    """The short form of a stamp, which hashline edits quote."""
    return stamp[:6].upper()


def _text_stamp(data: bytes) -> str:
    return stamp_of(data.decode("utf-8-sig", "replace").replace("\r\n", "\n").encode())
