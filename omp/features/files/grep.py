"""The `grep` tool."""

import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta

from omp.agent.tool import Output, ToolContext, doc
from omp.base.errors import OmpError
from omp.features.files.search import (
    FOLDER_ALIASES,
    MAX_LINE_CHARS,
    MAX_RESULTS,
    Search,
    SearchArguments,
    listing,
)

if TYPE_CHECKING:
    from collections.abc import Callable

    from omp.workspace.search.files import Match, Query

MAX_CONTEXT_LINES = 500
MAX_ROWS = 5000
Natural = Annotated[int, Meta(ge=0)]
_MODES = {
    **dict.fromkeys(("files", "names", "paths"), "files_with_matches"),
    **dict.fromkeys(("lines", "matches"), "content"),
    "counts": "count",
}
_MODE_FLAGS = {
    **dict.fromkeys(("-l", "files_only", "names_only", "files_with_matches"), "files_with_matches"),
    **dict.fromkeys(("-c", "count"), "count"),
}


class GrepArguments(SearchArguments, frozen=True):
    glob: Annotated[str, doc("Only files like this")] = ""
    ignore_case: bool = False
    context: int = 0
    multiline: bool = False
    output_mode: Literal["content", "files_with_matches", "count"] = "content"
    before: Natural | None = None
    after: Natural | None = None
    limit: Natural = 0
    offset: Natural = 0
    type: str = ""
    literal: bool = False


class Grep(Search[GrepArguments]):
    name = "grep"
    description = "Search file contents with a regular expression; gives path:line:text. Skips ignored files."
    unlisted = ("before", "after", "limit", "offset", "type", "literal")
    aliases = {
        **FOLDER_ALIASES,
        **dict.fromkeys(("query", "regex"), "pattern"),
        **dict.fromkeys(("include", "include_pattern", "file_pattern"), "glob"),
        **dict.fromkeys(("-i", "i", "case_insensitive"), "ignore_case"),
        **dict.fromkeys(("-C", "context_lines"), "context"),
        **dict.fromkeys(("-B", "before_context"), "before"),
        **dict.fromkeys(("-A", "after_context"), "after"),
        **dict.fromkeys(("head_limit", "max_results"), "limit"),
        **dict.fromkeys(("-F", "fixed_strings"), "literal"),
        **dict.fromkeys(("-n", "line_numbers"), ""),
        **dict.fromkeys(("output", "mode"), "output_mode"),
        "-U": "multiline",
    }

    def respell(self, arguments: dict[str, Any]) -> dict[str, Any]:
        arguments = dict(arguments)
        for flag, mode in _MODE_FLAGS.items():
            if isinstance(arguments.get(flag), bool) and arguments.pop(flag):
                arguments["output_mode"] = mode
        if isinstance(arguments.get("case_sensitive"), bool):
            arguments.setdefault("ignore_case", not arguments.pop("case_sensitive"))
        arguments = super().respell(arguments)
        if isinstance(given := arguments.get("output_mode"), str):
            arguments["output_mode"] = _MODES.get(given, given)
        return arguments

    async def run(self, arguments: GrepArguments, context: ToolContext) -> Output:
        files = self._files
        target = files.searchable(arguments.path)
        folder = target if target.is_dir() else target.parent
        query = _query(arguments, files.glob_in(target, arguments.glob) if target.is_dir() else "")

        @cache
        def shown(name: str) -> str:
            """Empty for a file that is withheld."""
            return "" if files.is_off_limits(folder / name, target) else files.name(folder / name)

        report = _lines if arguments.output_mode == "content" else _files
        return await report(arguments, query, target, shown)


def _query(arguments: GrepArguments, glob: str) -> "Query":
    from omp.workspace.search.files import Query

    if "\0" in arguments.pattern + arguments.type:
        raise OmpError("A pattern cannot contain a NUL character.")
    before = arguments.context if arguments.before is None else arguments.before
    after = arguments.context if arguments.after is None else arguments.after
    if not (0 <= before <= MAX_CONTEXT_LINES and 0 <= after <= MAX_CONTEXT_LINES):
        raise OmpError(f"context can be from 0 to {MAX_CONTEXT_LINES} lines. For more, read the file.")
    pattern = arguments.pattern
    if arguments.literal:
        pattern = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", pattern)
    # A pattern that asks for a line end can only be meant to span lines.
    outside_classes = re.sub(r"\\[^n]|\[(?:\\.|[^\]\\])*\]", "", pattern)
    spans_lines = arguments.multiline or "\n" in outside_classes or "\\n" in outside_classes
    return Query(
        f"(?s){pattern}" if arguments.multiline else pattern,
        glob=glob,
        kind=arguments.type,
        ignore_case=arguments.ignore_case,
        multiline=spans_lines,
        before=before,
        after=after,
    )


async def _lines(
    arguments: GrepArguments, query: "Query", target: Path, shown: "Callable[[str], str]"
) -> Output:
    from omp.features.files.lines import around
    from omp.workspace.search import files

    limit = min(arguments.limit or MAX_RESULTS, MAX_ROWS)
    found: list[tuple[str, int, str]] = []
    matches = -arguments.offset

    def collect(match: "Match") -> bool:
        nonlocal matches
        if not (name := shown(match.name)):
            return True
        if not match.is_context:
            matches += 1
        if len(found) == MAX_ROWS:
            matches = limit + 1
        if matches <= limit and (matches > 0 or (matches == 0 and not arguments.offset)):
            mark = "-" if match.is_context else ":"
            text = around(match.line, match.offset, MAX_LINE_CHARS)
            found.append((name, match.number, f"{name}{mark}{match.number}{mark}{text}"))
        return matches <= limit

    # Pages fit together only if the files come in the same order each time.
    await files.search(query, target, collect, ordered=bool(arguments.limit or arguments.offset))
    rows: list[str] = []
    following = None
    for name, number, row in sorted(found):
        if rows and (query.before or query.after) and (name, number) != following:
            rows.append("--")
        rows.append(row)
        following = (name, number + 1)
    return listing(rows, max(0, matches), limit, "match", "matches")


async def _files(
    arguments: GrepArguments, query: "Query", target: Path, shown: "Callable[[str], str]"
) -> Output:
    from omp.workspace.search import files

    counting = arguments.output_mode == "count"
    counts = await files.count_matches(query, target, up_to_one=not counting)
    found = sorted((shown(name), number) for name, number in counts.items() if shown(name))
    limit = min(arguments.limit or MAX_RESULTS, MAX_ROWS)
    page = found[arguments.offset :]
    rows = [f"{name}:{number}" if counting else name for name, number in page[:limit]]
    if counting and len(found) > 1:
        rows.append(f"[{sum(number for _, number in found):,} in all, in {len(found):,} files]")
    return listing(rows, len(page), limit, "file")
