"""Loading definitions by name, with an account of what became of each file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, Protocol, TypeVar

from msgspec import Struct

from omp.base import paths
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.text import count, one_line
from omp.workspace.sources import notices
from omp.workspace.sources.places import Folder

MAX_WARNINGS = 10


class Definition(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def caveat(self) -> str:
        """What part of its file has no effect here, if the user would miss it."""


D = TypeVar("D", bound=Definition)


class Unused(Exception):
    """The file is no definition, and nothing is wrong with that."""


class Entry(Struct, frozen=True):
    folder: Path
    path: Path
    state: Literal["loaded", "unused", "skipped"]
    name: str = ""
    remark: str = ""


class Inventory:
    """A session warns of what the user would miss. `omp doctor` shows all the entries."""

    def __init__(self, warn: Callable[[str], object] | None = None) -> None:
        self._warn = warn
        self.entries: list[Entry] = []

    def collect(
        self,
        places: Iterable[Folder],
        load: Callable[[Folder, Path], D],
        files: Callable[[Folder], Iterable[Path]] = Folder.files,
        ignored: Sequence[str] = (),
    ) -> dict[str, D]:
        """The first of each name, unless that fits one of the globs that are `ignored`."""
        found: dict[str, D] = {}
        origins: dict[str, tuple[Folder, Path]] = {}
        lost = []
        known = len(self.entries)
        for folder, path, item in self._load_each(places, load, files):
            if any(fnmatchcase(item.name, pattern) for pattern in ignored):
                self.entries.append(Entry(folder.path, path, "unused", item.name, "a setting turns it off"))
            elif item.name in found:
                first_folder, first = origins[item.name]
                remark = f"{paths.display(first)} has the same name"
                self.entries.append(Entry(folder.path, path, "unused", item.name, remark))
                # A project is meant to override the user, and a copy for another tool is no loss.
                if first_folder.project == folder.project and first.read_bytes() != path.read_bytes():
                    lost.append(paths.display(path, folder.project.root if folder.project else None))
            else:
                found[item.name] = item
                origins[item.name] = (folder, path)
                self.entries.append(Entry(folder.path, path, "loaded", item.name, item.caveat))
                if item.caveat:
                    self._warn_once(f"{path}: {item.caveat}.")
        self._warn_of_skipped([entry for entry in self.entries[known:] if entry.state == "skipped"])
        if lost:
            self._warn_once(f"Hidden by a different file of the same name: {one_line(', '.join(lost), 400)}.")
        return found

    def _load_each(
        self,
        places: Iterable[Folder],
        load: Callable[[Folder, Path], D],
        files: Callable[[Folder], Iterable[Path]],
    ) -> Iterator[tuple[Folder, Path, D]]:
        """One that is bad, or is a link out of its repository, is named and skipped."""
        for folder in places:
            found: list[Path] = []
            try:
                found.extend(files(folder))
            except OmpError as error:
                self._skip(folder, folder.path, error)
            for path in found:
                try:
                    folder.check(path)
                    yield folder, path, load(folder, path)
                except Unused as reason:
                    self.entries.append(Entry(folder.path, path, "unused", remark=str(reason)))
                except (OmpError, OSError) as error:
                    self._skip(folder, path, error)

    def _skip(self, folder: Folder, path: Path, error: Exception) -> None:
        self.entries.append(Entry(folder.path, path, "skipped", remark=explain(error)))

    def _warn_of_skipped(self, entries: list[Entry]) -> None:
        if self._warn is None:
            return
        for entry in entries[:MAX_WARNINGS]:
            self._warn(f"Skipped {entry.remark}")
        if rest := entries[MAX_WARNINGS:]:
            self._warn(f"Skipped {count(len(rest), 'more file')}; `omp doctor` says which, and why.")

    def _warn_once(self, text: str) -> None:
        if self._warn and notices.is_news(text):
            self._warn(text)
