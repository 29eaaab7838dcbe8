"""The `glob` tool, and what all searches share."""

from heapq import nsmallest
from typing import TypeVar

from omp.agent.permissions import Access, Tier
from omp.agent.tool import Arguments, Output, Tool, ToolContext
from omp.base.errors import OmpError
from omp.base.text import count
from omp.features.files.session_files import PATH_ALIASES, SessionFiles

MAX_RESULTS = 200
MAX_LINE_CHARS = 300
NARROW = "[More results exist; narrow the search]"
NO_FILES = "No files match. Ignored ones were skipped: give an ignored folder as path, or use find."
FOLDER_ALIASES = PATH_ALIASES | dict.fromkeys(("dir", "dir_path", "directory", "target_directory"), "path")


class SearchArguments(Arguments, frozen=True):
    pattern: str
    path: str = "."


A = TypeVar("A", bound=SearchArguments)


class Search(Tool[A]):
    tier: Tier = "read"
    aliases = FOLDER_ALIASES

    def __init__(self, files: SessionFiles) -> None:
        self._files = files

    def subject(self, arguments: A) -> str:
        place = self._files.shown(arguments.path)
        return arguments.pattern if place == "." else f"{arguments.pattern} in {place}"

    def access(self, arguments: A) -> Access:
        return Access("read", reads=(self._files.resolve(arguments.path),))


def listing(rows: list[str], found: int, limit: int, noun: str, plural: str = "") -> Output:
    """`found` may be one more than `limit`, as a sign that there are more."""
    if found > limit:
        return Output("\n".join([*rows, NARROW]), f"over {count(limit, noun, plural)}")
    return Output("\n".join(rows) or "No matches.", count(found, noun, plural))


class Glob(Search[SearchArguments]):
    name = "glob"
    description = "Find files by pattern, such as *.py or src/**/test_*.ts. Skips ignored files."
    aliases = FOLDER_ALIASES | dict.fromkeys(("glob", "glob_pattern"), "pattern")

    async def run(self, arguments: SearchArguments, context: ToolContext) -> Output:
        folder = self._files.searchable(arguments.path)
        if not folder.is_dir():
            raise OmpError(f"{arguments.path} is a file. Give the folder to search as path.")
        glob = self._files.glob_in(folder, arguments.pattern)
        found = await self._files.tree().list_files(folder, glob)
        rows = [self._files.name(folder / name) for name in nsmallest(MAX_RESULTS, found)]
        if len(found) > MAX_RESULTS:
            rows.append(NARROW)
        return Output("\n".join(rows) or NO_FILES, count(len(found), "file"))
