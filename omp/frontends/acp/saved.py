"""Saved sessions, as the editor's history knows them."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from omp.agent.log import reader, store
from omp.base.errors import OmpError
from omp.base.jsonrpc import Json
from omp.base.project import find_project

PAGE_SIZE = 100


def file_of(session_id: str, cwd: Path | None = None) -> Path | None:
    """By its whole id. The folder only says where to look first."""
    for project in (find_project(cwd), None) if cwd else (None,):
        for path in store.session_files(project):
            if store.session_id(path) == session_id:
                return path
    return None


def page(cwd: Path | None, cursor: str) -> Json:
    if not (cursor.isdecimal() and len(cursor) < 10):
        raise OmpError("That cursor is not one of omp's. List again without it.")
    end = int(cursor) + PAGE_SIZE
    found = list(islice(_listed(cwd), int(cursor), end + 1))
    if len(found) > PAGE_SIZE:
        return {"sessions": found[:PAGE_SIZE], "nextCursor": str(end)}
    return {"sessions": found}


def _listed(cwd: Path | None) -> Iterator[Json]:
    for summary in store.summaries(find_project(cwd) if cwd else None):
        with suppress(OmpError, OSError), open(summary.path, "rb") as file:
            folder = reader.read_header(file, Path(summary.path)).cwd
            if cwd is None or Path(folder) == cwd:
                updated = datetime.fromtimestamp(summary.modified, UTC).isoformat(timespec="seconds")
                yield {"sessionId": summary.id, "cwd": folder, "title": summary.title, "updatedAt": updated}
