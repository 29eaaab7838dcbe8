"""The `grep` and `glob` tools."""

from typing import Annotated, TypeVar

from omp.agent.permissions import Access, Tier
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.base.errors import OmpError
from omp.base.text import count
from omp.features.files.workspace import Workspace

MAX_RESULTS = 200
MAX_LINE_CHARS = 300
NARROW = "[More results exist; narrow the search]"


class SearchArguments(Arguments, frozen=True):
    pattern: str
    path: str = "."


class GrepArguments(SearchArguments, frozen=True):
    glob: Annotated[str, doc("Only files like this")] = ""
    ignore_case: bool = False


A = TypeVar("A", bound=SearchArguments)


class Search(Tool[A]):
    tier: Tier = "read"

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def subject(self, arguments: A) -> str:
        place = self._workspace.shown(arguments.path)
        return arguments.pattern if place == "." else f"{arguments.pattern} in {place}"

    def access(self, arguments: A) -> Access:
        return Access("read", reads=(self._workspace.resolve(arguments.path),))


def matches_output(rows: list[str]) -> Output:
    """`rows` may hold one more than is shown, as a sign that there are more."""
    more = len(rows) > MAX_RESULTS
    outcome = "over " * more + count(min(len(rows), MAX_RESULTS), "match", "matches")
    return Output("\n".join(rows[:MAX_RESULTS] + [NARROW] * more) or "No matches.", outcome)


class Glob(Search[SearchArguments]):
    name = "glob"
    description = "Find files by pattern, such as *.py or src/**/test_*.ts. Skips ignored files."

    async def run(self, arguments: SearchArguments, context: ToolContext) -> Output:
        from heapq import nsmallest

        from omp.workspace.search import files

        folder = self._workspace.searchable(arguments.path)
        if not folder.is_dir():
            raise OmpError(f"{arguments.path} is a file. Give the folder to search as path.")
        found = await files.list_files(folder, self._workspace.glob_in(folder, arguments.pattern))
        rows = [self._workspace.name(folder / name) for name in nsmallest(MAX_RESULTS, found)]
        text = "\n".join(rows + [NARROW] * (len(found) > MAX_RESULTS))
        return Output(text or "No files match.", count(len(found), "file"))


class Grep(Search[GrepArguments]):
    name = "grep"
    description = "Search file contents with a regular expression; gives path:line:text. Skips ignored files."

    async def run(self, arguments: GrepArguments, context: ToolContext) -> Output:
        from omp.features.files.lines import around
        from omp.workspace.search import files

        if "\0" in arguments.pattern or "\n" in arguments.pattern:
            raise OmpError(
                "The pattern is matched against single lines of text: leave out line ends and NUL."
            )
        workspace = self._workspace
        target = workspace.searchable(arguments.path)
        folder, glob = (
            (target, workspace.glob_in(target, arguments.glob)) if target.is_dir() else (target.parent, "")
        )
        found: list[tuple[str, int, str]] = []
        names: dict[str, str] = {}  # as shown; empty for a file that is withheld

        def collect(match: files.Match) -> bool:
            if match.name not in names:
                path = folder / match.name
                names[match.name] = "" if workspace.is_off_limits(path, target) else workspace.name(path)
            if name := names[match.name]:
                found.append((name, match.number, around(match.line, match.offset, MAX_LINE_CHARS)))
            return len(found) <= MAX_RESULTS

        await files.search(arguments.pattern, target, collect, glob=glob, ignore_case=arguments.ignore_case)
        return matches_output([f"{name}:{number}:{line}" for name, number, line in sorted(found)])
