"""Markdown, styled line by line as it streams. A finished line is never drawn again."""

import re
from collections.abc import Callable

from omp.base.errors import OmpError
from omp.base.text import printable
from omp.frontends.render.code import Highlighter
from omp.frontends.render.inline import inline
from omp.frontends.render.style import BOLD, CYAN, DIM, MAGENTA, paint, width_of, wrap

MAX_UNFINISHED_CHARS = 2000
MAX_TABLE_ROWS = 200
PREVIEW_ROWS = 6
FENCE = r"\s*(`{3,}+|~{3,}+)\s*+([^`\s]*+)[^`]*"


class MarkdownStream:
    def __init__(self, width: Callable[[], int], *codes: str) -> None:
        self._width = width
        self._codes = codes
        self._unfinished = ""
        self._fence = ""
        self._highlighter: Highlighter | None = None
        self._table: list[str] = []
        self._diagram: list[str] = []
        """The lines of an open Mermaid block, which is drawn once it is whole."""
        self._after_blank = True

    def feed(self, text: str) -> list[str]:
        """The lines that this text completes."""
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        if len(self._unfinished) > MAX_UNFINISHED_CHARS:
            head, _, tail = self._unfinished.rpartition(" ")
            fits = head and len(tail) < MAX_UNFINISHED_CHARS
            lines.append(head if fits else self._unfinished)
            self._unfinished = tail if fits else ""
        return [row for line in lines for row in self._line(printable(line.removesuffix("\r")))]

    def finish(self) -> list[str]:
        rows = self.feed("\n") if self._unfinished else []
        return rows + self._end_table() + self._diagram

    def preview(self) -> list[str]:
        """What has arrived but is not final yet."""
        line = printable(self._unfinished)
        rows = [paint(row, DIM) for row in (self._table or self._diagram)[-PREVIEW_ROWS:]]
        if line:
            rows += [line] if self._fence else self._prose(line)
        return rows

    def _line(self, line: str) -> list[str]:
        fence = re.fullmatch(FENCE, line) if "```" in line or "~~~" in line else None
        if self._highlighter:
            if not (fence and fence[1].startswith(self._fence) and not fence[2]):
                return self._code(line)
            self._fence = ""
            self._highlighter = None
            return self._end_diagram(line) if self._diagram else [paint(line, DIM)]
        if line.lstrip().startswith("|"):
            self._table.append(line)
            return self._end_table() if len(self._table) >= MAX_TABLE_ROWS else []
        rows = self._end_table()
        was_blank = self._after_blank and not rows
        self._after_blank = not line.strip()
        if fence:
            self._fence = fence[1]
            self._highlighter = Highlighter(fence[2])
            self._diagram = [line] if fence[2].lower() == "mermaid" else []
            return rows if self._diagram else [*rows, paint(line, DIM)]
        return rows if was_blank and self._after_blank else rows + self._prose(line)

    def _code(self, line: str) -> list[str]:
        if self._diagram:
            self._diagram.append(line)
            return []
        return [self._highlighter.line(line) if self._highlighter else line]

    def _end_diagram(self, closing_fence: str) -> list[str]:
        """The drawing, or else the source as code."""
        from omp.agent.diagrams import draw

        opening_fence, *source = self._diagram
        self._diagram = []
        try:
            return printable(draw("\n".join(source), self._width())).split("\n")
        except OmpError:
            return [paint(opening_fence, DIM), *source, paint(closing_fence, DIM)]

    def _prose(self, line: str) -> list[str]:
        width = self._width()
        codes = self._codes
        if heading := re.match(r" {0,3}(#{1,6}) +", line):
            emphasis = (BOLD, MAGENTA) if len(heading[1]) < 3 else (BOLD,)
            return wrap(inline(line[heading.end() :], *codes, *emphasis), width)
        if re.fullmatch(r" {0,3}([-*_]) *(\1 *){2,}", line):
            return [paint("─" * min(width, 40), DIM)]
        if quote := re.match(r" {0,3}> ?", line):
            return wrap(inline(line[quote.end() :], *codes), width, paint("│ ", DIM), paint("│ ", DIM))
        item = re.match(r"( *)(?:([-*+]|\d{1,4}[.)]) +)?", line)
        assert item
        marker = f"{item[2]} " if item[2] else ""
        if item[2] in ("-", "*", "+"):
            marker = "• "
        first = item[1] + paint(marker, *(codes or [CYAN]))
        return wrap(inline(line[item.end() :], *codes), width, first, " " * width_of(first))

    def _end_table(self) -> list[str]:
        lines = self._table
        self._table = []
        return _table(lines, self._width()) if lines else []


def _table(lines: list[str], width: int) -> list[str]:
    has_header = len(lines) > 1 and re.fullmatch(r"[\s|:]*-[\s|:-]*", lines[1]) is not None
    cells = [[inline(cell.strip()) for cell in _cells(line)] for line in lines[2 if has_header else 0 :]]
    alignments = []
    if has_header:
        cells.insert(0, [inline(cell.strip(), BOLD) for cell in _cells(lines[0])])
        alignments = [cell.strip() for cell in _cells(lines[1])]
    count = max(map(len, cells))
    cells = [row + [""] * (count - len(row)) for row in cells]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    while (excess := sum(widths) + 3 * (count - 1) - width) > 0 and max(widths) > 10:
        widths[widths.index(max(widths))] -= max(1, min(excess, max(widths) // 10))
    alignments += [""] * (count - len(alignments))
    rows = []
    for number, row in enumerate(cells):
        wrapped = [wrap(cell, room, hard=True) for cell, room in zip(row, widths, strict=True)]
        for depth in range(max(map(len, wrapped))):
            parts = ("".join(cell[depth : depth + 1]) for cell in wrapped)
            padded = map(_pad, parts, widths, alignments)
            rows.append(f" {paint('│', DIM)} ".join(padded).rstrip())
        if has_header and number == 0:
            rows.append(paint("─┼─".join("─" * room for room in widths), DIM))
    return rows


def _pad(text: str, room: int, alignment: str) -> str:
    """The rule under the header aligns a column: `--:` to the right, and `:-:` in the middle."""
    spare = room - width_of(text)
    before = 0
    if alignment.endswith(":"):
        before = spare // 2 if alignment.startswith(":") else spare
    return " " * before + text + " " * (spare - before)


def _cells(line: str) -> list[str]:
    """A bar that is escaped, or stands in code, belongs to its cell."""
    cells = re.findall(r"\|((?:\\.|`[^`]*`|[^|])*)", re.sub(r"(?<=[^\\])\|$", "", line.strip()))
    return [cell.replace("\\|", "|") for cell in cells]
