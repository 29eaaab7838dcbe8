"""Finding saved sessions."""

import os
from itertools import chain
from operator import attrgetter
from pathlib import Path

from msgspec import DecodeError, Struct

from omp.base import jsonio, paths, storage
from omp.base.errors import OmpError
from omp.base.project import Project, find_project
from omp.base.text import clean

MAX_HEADER_BYTES = 1 << 16


class Summary(Struct, frozen=True):
    id: str
    title: str
    modified: float
    path: str


class _Marks(Struct):
    latest: dict[str, str] = {}
    """Each work tree's latest session file, in the order of their use."""


def folder_for(project: Project) -> Path:
    return project.state("sessions")


def is_own(path: Path) -> bool:
    return path.resolve().is_relative_to(paths.home().resolve() / "sessions")


def session_id(path: Path) -> str:
    return _id_in(path.name)


def session_files(project: Project | None) -> list[Path]:
    """A project's sessions, or with `None` everyone's, most recently used first."""
    return [Path(path) for _, path in sorted(_dated_files(project), reverse=True)]


def mark_latest(project: Project, path: Path) -> None:
    """The user just spoke in this session. File times could not say so: a clock may be set back.

    The prompt does not wait for the disk.
    """
    tree = clean(str(project.root))
    if path.parent != folder_for(project) or list(_marks(project).items())[-1:] == [(tree, path.name)]:
        return
    with storage.locked(_marks_file(project)):
        marks = _marks(project)
        marks.pop(tree, None)
        marks[tree] = path.name
        jsonio.write_state(_marks_file(project), _Marks(marks), durable=False)


def _marks(project: Project) -> dict[str, str]:
    """A power cut may leave the file empty. File times then decide."""
    try:
        return jsonio.read_state(_marks_file(project), _Marks).latest
    except OmpError:
        return {}


def latest(project: Project) -> Path | None:
    """This work tree's latest session; if it has none, the latest from before a move or a new clone."""
    folder = folder_for(project)
    marks = _marks(project)
    own = marks.get(clean(str(project.root)))
    if own and (folder / own).is_file():
        return folder / own
    marked = ((folder / name, tree) for tree, name in reversed(marks.items()) if (folder / name).is_file())
    unmarked = ((path, _started_in(path)) for path in session_files(project))
    inherited = None
    for path, place in chain(marked, unmarked):
        owner = find_project(Path(place)) if os.path.isdir(place) else None
        if not place or (owner and owner.root == project.root):
            return path
        is_sibling = owner is not None and owner.identity == project.identity
        if inherited is None and not is_sibling:
            inherited = path
    return inherited


def find(reference: str, project: Project) -> Path:
    """The session that a path, or the start or end of an id, names. This project's come first."""
    if "/" in reference or reference.endswith(".jsonl"):
        if os.path.isfile(reference):
            return Path(reference).absolute()
        raise OmpError(f"There is no session file {reference}.")
    wanted = reference.lower()
    for scope in (project, None) if wanted else ():
        matches = [
            folder / name
            for folder in _folders(scope)
            for name in _scan(folder)
            if _id_in(name).startswith(wanted) or _id_in(name).endswith(wanted)
        ]
        if len(matches) > 1:
            raise OmpError(f"`{reference}` matches {len(matches)} sessions. Give more of the id.")
        if matches:
            return matches[0]
    raise OmpError(f"No session matches `{reference}`. See `omp sessions list`.")


def summarise(path: Path) -> Summary:
    from omp.agent.log import titles

    return Summary(session_id(path), titles.read(str(path)), path.stat().st_mtime, str(path))


def summaries(project: Project | None) -> list[Summary]:
    """Those of a project's sessions, or with `None` of everyone's, most recently used first."""
    from omp.agent.log import titles

    found = []
    for folder in _folders(project):
        files = _scan(folder)
        prefix = f"{folder}/"
        for name, title in titles.of_folder(folder, files).items():
            found.append(Summary(_id_in(name), title, files[name].st_mtime, prefix + name))
    return sorted(found, key=attrgetter("modified", "path"), reverse=True)


def _marks_file(project: Project) -> Path:
    return project.state("recent") / "sessions.json"


def _started_in(path: Path) -> str:
    """Nothing for a damaged file, so that opening it tells the user why."""
    try:
        with path.open("rb") as file:
            return str(jsonio.loads(file.readline(MAX_HEADER_BYTES))["cwd"])
    except (OSError, DecodeError, LookupError, TypeError):
        return ""


def _id_in(file_name: str) -> str:
    return file_name.removesuffix(".jsonl").rpartition("_")[2]


def _folders(project: Project | None) -> list[Path]:
    return [folder_for(project)] if project else sorted((paths.home() / "sessions").glob("*/"))


def _dated_files(project: Project | None) -> list[tuple[int, str]]:
    return [
        (status.st_mtime_ns, f"{folder}/{name}")
        for folder in _folders(project)
        for name, status in _scan(folder).items()
    ]


def _scan(folder: Path) -> dict[str, os.stat_result]:
    """A folder's session files by name. Paths stay text here: thousands of `Path`s would take too long."""
    if not folder.is_dir():
        return {}
    files = {}
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        for name in os.listdir(descriptor):
            if name.endswith(".jsonl"):
                try:
                    files[name] = os.stat(name, dir_fd=descriptor)
                except FileNotFoundError:
                    continue  # deleted just now, or a broken link
    finally:
        os.close(descriptor)
    return files
