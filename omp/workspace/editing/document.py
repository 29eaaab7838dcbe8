"""A text file as a model sees it, with `\\n` and no BOM, and edits that keep every other byte."""

import codecs
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate, pairwise

from omp.base.errors import OmpError
from omp.workspace.editing.diffs import Alignment

Splice = tuple[int, int, str]
"""The start and end of a stretch of `Document.text`, and what replaces it."""


class Document:
    def __init__(self, data: bytes) -> None:
        self._bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        self._stored = data[len(self._bom) :].decode(errors="surrogateescape")
        self.text = self._stored.replace("\r\n", "\n")
        """A byte that is not UTF-8 is a lone surrogate here."""

    @cached_property
    def legible(self) -> str:
        """The text with U+FFFD for each byte that is not UTF-8. Offsets are the same in both."""
        return self.text if self.text.isascii() else re.sub("[\udc80-\udcff]", "\ufffd", self.text)

    @cached_property
    def lines(self) -> list[str]:
        return self.legible.removesuffix("\n").split("\n") if self.text else []

    @cached_property
    def line_starts(self) -> list[int]:
        """The offset of each line, and last that of the end."""
        starts = [0, *accumulate(len(line) + 1 for line in self.lines)]
        return [*starts[:-1], len(self.text)]

    def line_at(self, offset: int) -> int:
        """Counted from 1."""
        return bisect_right(self.line_starts, offset, hi=len(self.lines))

    def spliced(self, splices: Iterable[Splice]) -> bytes:
        """The file's bytes after these changes. New lines end like the line that they are put in."""
        ordered = sorted(splices, key=lambda splice: splice[:2])
        for (_, end, _), (start, _, _) in pairwise(ordered):
            if start < end:
                raise OmpError(f"Two of the changes overlap on line {self.line_at(start)}. Make them one.")
        ordered = [(start, end, new.replace("\r\n", "\n")) for start, end, new in ordered]
        crlfs = len(self._stored) - len(self.text)
        if crlfs == 0:
            result = _joined(self.text, ordered)
        elif crlfs == self.text.count("\n"):
            result = _joined(self.text, ordered).replace("\n", "\r\n")
        else:
            result = _joined(self._stored, self._among_mixed_line_ends(ordered))
        return self._bom + result.encode(errors="surrogateescape")

    def with_lines(
        self, splices: Callable[["Document"], Iterable[Splice]], final_newline: bool | None = None
    ) -> bytes:
        """Like `spliced`, for whole lines: `splices` gets a text whose last line has an end like all others.

        By default, the result has or lacks its final newline as this text does.
        """
        open_ended = bool(self.text) and not self.text.endswith("\n")
        closed = Document(self.spliced([(len(self.text), len(self.text), "\n")])) if open_ended else self
        result = closed.spliced(splices(closed))
        if final_newline is None:
            final_newline = not open_ended
        if final_newline:
            return result
        result = result.removesuffix(b"\n")
        return result if self._stored.endswith("\r") else result.removesuffix(b"\r")

    def _among_mixed_line_ends(self, splices: list[Splice]) -> Iterator[Splice]:
        """The same changes in the stored text, narrowed so that a line which stays keeps its own end."""
        stored = self._stored
        crlfs = [match.start() - index for index, match in enumerate(re.finditer("\r\n", stored))]
        line_ends = [match.start() for match in re.finditer("\n", stored)]
        for start, end, new in splices:
            for low, high, text in _differences(self.text[start:end], new):
                begin, stop = (at + bisect_left(crlfs, at) for at in (start + low, start + high))
                line_end = line_ends[bisect_left(line_ends, begin, hi=len(line_ends) - 1)]
                yield begin, stop, text.replace("\n", "\r\n") if stored.endswith("\r", 0, line_end) else text


def _joined(text: str, splices: Iterable[Splice]) -> str:
    parts: list[str] = []
    copied = 0
    for start, end, new in splices:
        parts += text[copied:start], new
        copied = end
    return "".join(parts) + text[copied:]


def _differences(old: str, new: str) -> Iterator[Splice]:
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    offsets = [0, *accumulate(map(len, before))]
    for action, i, j, k, m in Alignment(before, after).get_opcodes():
        if action == "equal":
            continue
        line_by_line = [(i + n, i + n + 1, line) for n, line in enumerate(after[k:m])]
        for first, last, text in line_by_line if j - i == m - k else [(i, j, "".join(after[k:m]))]:
            kept_end = first < last and before[last - 1].endswith("\n") and text.endswith("\n")
            if kept_end:
                yield offsets[first], offsets[last] - 1, text[:-1]
            else:
                yield offsets[first], offsets[last], text
