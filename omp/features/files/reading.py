"""Showing a path to the model as suits it: as lines, an outline, pages, a picture or a listing."""

import codecs
import io
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from omp.agent.overflow import result_budget
from omp.agent.tool import Output
from omp.base import secrets, storage
from omp.base.errors import OmpError, did_you_mean
from omp.base.text import clean, count
from omp.features.files import languages
from omp.features.files.lines import CUT_MARK, MAX_LINE_CHARS, count_lines, numbered, require_text
from omp.features.files.seen import MAX_EDIT_BYTES, Span, stamp_of, tag_of
from omp.features.files.session_files import SessionFiles
from omp.workspace.editing.encodings import Stored

DEFAULT_LINES = 2000
DEFAULT_ENTRIES = 500
OUTLINE_FROM_LINES = 1000
MAX_COUNTED_BYTES = 256 << 20  # the lines of a larger file are counted only to find its end
MAX_DOCUMENT_BYTES = 128 << 20
DOCUMENT_SECONDS = 5
IMAGE_SIGNATURE = rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*"


class Reading:
    """An `offset` or `limit` of 0 is none, and a negative `offset` counts from the end.

    `unsaved` is shown in place of the file's content.
    """

    def __init__(
        self, files: SessionFiles, path: Path, offset: int = 0, limit: int = 0, unsaved: bytes | None = None
    ) -> None:
        self._seen = files.seen
        self._path = path
        self._name = files.name(path)
        self._unsaved = unsaved
        self._first = offset or 1
        self._limit = limit
        self._ranged = bool(offset or limit)
        self._hashline = files.hashline
        self._budget = result_budget(files.host) - len(self._name) - 300
        self._stamp = ""
        self._shown: list[Span] = []
        self._total: int | None = None

    @property
    def is_quick(self) -> bool:
        """Whether starting a thread would take longer than the work."""
        return self._path.suffix.lower() != ".pdf" and self._path.is_file() and self._size < 32_000

    def output(self) -> Output:
        path = self._path
        if path.is_dir():
            return self._listing()
        if not path.exists():
            siblings = os.listdir(path.parent)[:5000] if path.parent.is_dir() else []
            raise OmpError(f"{self._name} does not exist.{did_you_mean(path.name, siblings)}")
        if not path.is_file():
            raise OmpError(f"{self._name} is not an ordinary file.")
        data = self._unsaved
        if data is None and self._size <= MAX_EDIT_BYTES:
            data = path.read_bytes()
        self._stamp = "uneditable" if data is None else stamp_of(data)
        with path.open("rb") if data is None else io.BytesIO(data) as file:
            output = self._content(file, data)
        note = "" if self._unsaved is None else "\n[This is the editor's text, with unsaved changes]"
        return replace(output, text=output.text + note, details={"path": clean(str(path))})

    def note_seen(self) -> None:
        """The model gets the output."""
        if self._stamp:
            self._seen.note_read(self._path, self._stamp, self._shown, self._total)

    @property
    def _size(self) -> int:
        return self._path.stat().st_size if self._unsaved is None else len(self._unsaved)

    def _whole(self) -> bytes:
        return storage.read_bytes(self._path, MAX_DOCUMENT_BYTES) if self._unsaved is None else self._unsaved

    def _content(self, file: BinaryIO, data: bytes | None) -> Output:
        """`data` is `None` for a file that is too large to hold."""
        head = file.read(8192)
        if re.match(IMAGE_SIGNATURE, head, re.DOTALL):
            from omp.agent import images

            image, caption = images.load(self._whole(), self._name)
            return Output(caption, caption, images=(image,))
        if head.startswith(b"%PDF-"):
            from omp.features.files.pdf import Pages

            return self._parts(Pages(self._whole(), self._name), "page")
        if self._path.suffix.lower() == ".ipynb":
            from omp.features.files.notebook import cells

            if found := cells(self._whole()):
                return self._parts(found, "cell")
        if data is None:
            require_text(head, self._name)
            file.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
            return self._lines(file, b"")
        return self._text(Stored.of(data))

    def _text(self, stored: Stored) -> Output:
        require_text(stored.utf8, self._name)
        output = self._lines(io.BytesIO(stored.utf8.removeprefix(codecs.BOM_UTF8)), stored.utf8)
        text = output.text
        if self._hashline:
            text = f"[{self._name}#{tag_of(stamp_of(stored.utf8))}]\n{text}"
        if stored.encoding:
            text += f"\n[Read as {stored.encoding}, which an edit keeps]"
        return replace(output, text=text)

    def _lines(self, file: BinaryIO, source: bytes) -> Output:
        if self._first < 0 or self._size <= MAX_COUNTED_BYTES:
            self._total = count_lines(file)
        first = self._start(self._total or 0)
        length = "" if self._total is None else f"It has {count(self._total, 'line')}. "
        separator = ":" if self._hashline else "\t"
        rows, more = numbered(file, first, self._limit or DEFAULT_LINES, self._budget, separator)
        if not rows and first > 1:
            raise OmpError(f"{self._name} has fewer than {first} lines. {length}".strip())
        if (
            not self._ranged
            and (more or len(rows) > OUTLINE_FROM_LINES)
            and (outline := self._outline(source))
        ):
            return Output(outline, "outline")
        self._shown = [(number, number) for number, row in enumerate(rows, first) if not _is_cut(row)]
        text = "\n".join(rows) or "(empty file)"
        if more:
            text += f"\n[{length}More follows: read on with offset {first + len(rows)}]"
        return Output(text, count(len(rows), "line"))

    def _start(self, total: int) -> int:
        return self._first if self._first > 0 else max(1, total + self._first + 1)

    def _outline(self, source: bytes) -> str:
        language = languages.of(self._path)
        if language in languages.DATA or not language or self._size > languages.MAX_PARSED_BYTES:
            return ""
        from omp.features.files.outline import outline

        return outline(source, language, self._budget)

    def _parts(self, parts: Sequence[str], noun: str) -> Output:
        """In a document, `offset` and `limit` count pages or cells."""
        total = len(parts)
        first = self._start(total)
        if first > total:
            raise OmpError(f"{self._name} has {count(total, noun)}; offset counts {noun}s here.")
        shown = list(self._fitting(parts, first, noun))
        following = first + len(shown)
        self._shown = [(first, following - 1)]
        self._total = total
        text = "\n\n".join(shown)
        if following <= total:
            text += f"\n\n[More follows: read on with offset {following}, which counts {noun}s]"
        return Output(text, count(len(shown), noun))

    def _fitting(self, parts: Sequence[str], first: int, noun: str) -> Iterator[str]:
        room = self._budget
        deadline = time.monotonic() + DOCUMENT_SECONDS
        for number in range(first, len(parts) + 1)[: self._limit or None]:
            text = secrets.mask(clean(f"[{noun.title()} {number} of {len(parts)}]\n{parts[number - 1]}"))
            room -= len(text) + 2
            if number > first and (room < 0 or time.monotonic() > deadline):
                return
            yield text

    def _listing(self) -> Output:
        names = sorted(os.listdir(self._path))
        start = self._start(len(names)) - 1
        end = start + (self._limit or DEFAULT_ENTRIES)
        rows = [clean(f"{name}/" if os.path.isdir(self._path / name) else name) for name in names[start:end]]
        footer = f"\n[{len(names) - end:,} more: read on with offset {end + 1}]" if len(names) > end else ""
        return Output(("\n".join(rows) or "(no entries)") + footer, count(len(names), "entry", "entries"))


def _is_cut(row: str) -> bool:
    return len(row) > MAX_LINE_CHARS // 2 and row.endswith(CUT_MARK)
