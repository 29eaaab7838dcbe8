"""Matching and rewriting a tree's source files with an ast-grep pattern."""

import asyncio
import re
from bisect import bisect_left
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from ast_grep_py import SgNode, SgRoot

from omp.base.errors import OmpError
from omp.base.text import count
from omp.features.files import languages, syntax
from omp.features.files.guards import refuse_damage
from omp.features.files.lines import shortened
from omp.features.files.search import MAX_LINE_CHARS
from omp.features.files.session_files import SessionFiles
from omp.workspace.editing.changeset import ChangeSet
from omp.workspace.editing.document import Document, Splice
from omp.workspace.search.files import list_files

VARIABLE = r"(\$\$\$|\$)([A-Z_][A-Z0-9_]*)"


class Scan:
    def __init__(self, files: SessionFiles, pattern: str, path: str, glob: str) -> None:
        self._files = files
        self._pattern = pattern
        self._glob = glob
        self._target = files.searchable(path)
        self._complaints: dict[str, str] = {}
        """By language: why the pattern is not valid in it, or nothing."""
        self._skipped: list[str] = []

    @property
    def caveat(self) -> str:
        if not self._skipped:
            return ""
        skipped = count(len(self._skipped), "file")
        return f"\n[Skipped {skipped}, too large or unreadable, such as {self._skipped[0]}]"

    async def rows(self, limit: int) -> list[str]:
        rows: list[str] = []
        async for path, _, _, nodes in self._matches():
            for node in nodes[: limit - len(rows)]:
                text = shortened(" ".join(node.text().split()), MAX_LINE_CHARS)
                rows.append(f"{self._files.name(path)}:{node.range().start.line + 1}:{text}")
            if len(rows) == limit:
                break
        return rows

    async def rewritten(self, template: str) -> ChangeSet:
        captured = {match[0] for match in re.finditer(VARIABLE, self._pattern) if match[2][0] != "_"}
        for match in re.finditer(VARIABLE, template):
            if match[0] not in captured:
                raise OmpError(f"The rewrite uses {match[0]}, which the pattern does not capture.")
        changes = ChangeSet(self._files.host.cwd)
        async for path, old, document, nodes in self._matches():
            new = document.spliced(_Rewriter(document.text, nodes, template).splices(0, len(document.text)))
            refuse_damage(path, old, new)
            changes.add(path, old, new)
        return changes

    async def _matches(self) -> AsyncIterator[tuple[Path, bytes, Document, list[SgNode]]]:
        # Parsing is the cost, and a file without the pattern's names cannot match.
        names = [word.encode() for word in re.findall(r"(?<![$\w])[A-Za-z_]\w+", self._pattern)]
        for path in await self._sources():
            await asyncio.sleep(0)  # the parser holds the interpreter, so let an interrupt in between files
            language = languages.of(path)
            if self._complaint(language) or (data := self._content(path)) is None:
                continue
            if all(name in data for name in names):
                document = Document(data)
                if nodes := SgRoot(document.legible, language).root().find_all(pattern=self._pattern):
                    yield path, data, document, nodes
        if all(self._complaints.values()):
            unknown = f"No file there is in a known language: {', '.join(languages.SUFFIXES)}."
            raise OmpError(next(iter(self._complaints.values()), unknown))

    async def _sources(self) -> list[Path]:
        target = self._target
        glob = self._files.glob_in(target, self._glob)
        names = sorted(await list_files(target, glob)) if target.is_dir() else [""]
        found = (target / name for name in names)
        return [path for path in found if languages.of(path) and not self._files.is_off_limits(path, target)]

    def _content(self, path: Path) -> bytes | None:
        try:
            if path.stat().st_size <= languages.MAX_PARSED_BYTES:
                return path.read_bytes()
        except OSError:
            pass
        self._skipped.append(self._files.name(path))
        return None

    def _complaint(self, language: str) -> str:
        if language not in self._complaints:
            try:
                SgRoot("", language).root().find(pattern=self._pattern)
                self._complaints[language] = ""
            except RuntimeError as error:
                reason = re.findall(r"\d+: (.*)", str(error).partition("Stack backtrace")[0]) or [str(error)]
                self._complaints[language] = f"The pattern is not one piece of {language} code. {reason[-1]}"
        return self._complaints[language]


async def syntax_warnings(changes: ChangeSet) -> str:
    warnings = ""
    for path, (old, new) in changes.files.items():
        await asyncio.sleep(0)
        if broken := syntax.feedback(path, old, new):
            warnings += f"\n{changes.name(path)}: {broken}"
    return warnings


class _Rewriter:
    """Fills in the template, which ast-grep's Python binding leaves to its caller."""

    def __init__(self, text: str, nodes: list[SgNode], template: str) -> None:
        self._text = text
        self._template = template
        self._nodes = sorted(nodes, key=lambda node: (_span(node)[0], -_span(node)[1]))
        self._starts = [_span(node)[0] for node in self._nodes]

    def splices(self, low: int, high: int, after: int = -1) -> Iterator[Splice]:
        """For the outermost matches between two offsets, of those that come after a given match."""
        for index in range(max(after + 1, bisect_left(self._starts, low)), bisect_left(self._starts, high)):
            start, end = _span(self._nodes[index])
            if low <= start and end <= high:
                yield start, end, self._filled(index)
                low = end

    def _filled(self, index: int) -> str:
        indent = _indent_at(self._text, self._starts[index])
        template = self._template.replace("\n", "\n" + indent)
        result = ""
        pieces = iter(re.split(VARIABLE, template))
        for literal in pieces:
            result += literal
            if dollars := next(pieces, ""):
                wanted = _indent_at(indent + result, len(indent + result))
                result += self._capture(index, dollars, next(pieces), wanted)
        return result

    def _capture(self, index: int, dollars: str, name: str, indent: str) -> str:
        """What a variable stands for, with the matches inside it rewritten too."""
        node = self._nodes[index]
        parts = node.get_multiple_matches(name) if dollars == "$$$" else [node[name]]
        if not parts:
            return ""
        low = _span(parts[0])[0]
        high = _span(parts[-1])[1]
        text = ""
        copied = low
        for start, end, new in self.splices(low, high, index):
            text += self._text[copied:start] + new
            copied = end
        text += self._text[copied:high]
        was = _indent_at(self._text, low)
        if was == indent or "\n" not in text or any(map(_has_multiline_text, parts)):
            return text
        return re.sub(rf"\n{was}(?!\n)", "\n" + indent, text)


def _span(node: SgNode) -> tuple[int, int]:
    span = node.range()
    return span.start.index, span.end.index


def _indent_at(text: str, offset: int) -> str:
    line = text[text.rfind("\n", 0, offset) + 1 : offset]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _has_multiline_text(node: SgNode) -> bool:
    """Indenting a string that spans lines would change its value."""
    return any(re.search("string|heredoc", each.kind()) for each in node.find_all(regex=r"\n"))
