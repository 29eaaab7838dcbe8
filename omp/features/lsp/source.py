"""A file as a language server sees it: named by a URI, with positions in UTF-16 code units."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote_to_bytes, urlsplit

from omp.base import storage
from omp.base.errors import OmpError
from omp.base.text import count
from omp.workspace.editing.document import Document

MAX_SOURCE_BYTES = 8 << 20
Position = dict[str, int]


def path_of(uri: str) -> Path:
    return Path(os.path.realpath(os.fsdecode(unquote_to_bytes(urlsplit(uri).path))))


class Source:
    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self.data = data
        self.document = Document(data)
        # Servers disagree on whether these end a line. A space keeps every offset and settles it.
        self.text = re.sub("[\r\u2028\u2029]", " ", self.document.legible)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(path, storage.read_bytes(path, MAX_SOURCE_BYTES))

    @property
    def identifier(self) -> dict[str, Any]:
        return {"textDocument": {"uri": self.path.as_uri()}}

    def line(self, index: int) -> str:
        return self._lines[index] if 0 <= index < len(self._lines) else ""

    def position_of(self, symbol: str, line: int, occurrence: int) -> Position:
        """Where a word stands on a line that is counted from 1. In `a.b` it is `b` that is meant."""
        text = self.line(line - 1)
        found = list(re.finditer(rf"(?<![\w$]){re.escape(symbol)}(?![\w$])", text))
        if not 0 < occurrence <= len(found):
            raise OmpError(f"Line {line} has `{symbol}` {count(len(found), 'time')}: {text.strip()[:200]}")
        last_word = re.search(r"[\w$]+(?=\W*$)", symbol)
        column = found[occurrence - 1].start() + (last_word.start() if last_word else 0)
        return {"line": line - 1, "character": len(text[:column].encode("utf-16-le")) // 2}

    def offset_of(self, position: Position) -> int:
        """A position past the end of a line or of the file means that end."""
        if min(position["line"], position["character"]) < 0:
            raise ValueError("a negative position")
        if position["line"] >= len(self.document.lines):
            return len(self.text)
        units = self.line(position["line"]).encode("utf-16-le")[: 2 * position["character"]]
        return self.document.line_starts[position["line"]] + len(units.decode("utf-16-le", "ignore"))

    def span_of(self, span: dict[str, Position]) -> tuple[int, int]:
        return self.offset_of(span["start"]), self.offset_of(span["end"])

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")
