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
from omp.features.files.lines import numbered, require_text
from omp.features.files.workspace import MAX_EDIT_BYTES, Workspace, stamp_of, stamp_of_file, tag_of

DEFAULT_LINES = 2000
DEFAULT_ENTRIES = 500
OUTLINE_FROM_LINES = 1000
MAX_DOCUMENT_BYTES = 128 << 20
DOCUMENT_SECONDS = 5
IMAGE_SIGNATURE = rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*"


class Reading:
    """An `offset` or `limit` of 0 is none. `unsaved` is shown in place of the file's content."""

    def __init__(
        self, workspace: Workspace, path: Path, offset: int = 0, limit: int = 0, unsaved: bytes | None = None
    ) -> None:
        self._path = path
        self._name = workspace.name(path)
        self._unsaved = unsaved
        self._first = offset or 1
        self._limit = limit
        self._ranged = bool(offset or limit)
        self._hashline = workspace.hashline
        self._budget = result_budget(workspace.host) - len(self._name) - 300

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
        # Stamped first: a change during the reading then counts as one that the model has not seen.
        stamp = stamp_of_file(path) if self._unsaved is None else stamp_of(self._unsaved)
        with path.open("rb") if self._unsaved is None else io.BytesIO(self._unsaved) as file:
            output = self._content(file, stamp)
        note = "" if self._unsaved is None else "\n[This is the editor's text, with unsaved changes]"
        return replace(output, text=output.text + note, details={"path": clean(str(path)), "stamp": stamp})

    @property
    def _size(self) -> int:
        return self._path.stat().st_size if self._unsaved is None else len(self._unsaved)

    def _whole(self) -> bytes:
        return storage.read_bytes(self._path, MAX_DOCUMENT_BYTES) if self._unsaved is None else self._unsaved

    def _content(self, file: BinaryIO, stamp: str) -> Output:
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
        require_text(head, self._name)
        file.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
        tagged = self._hashline and self._size <= MAX_EDIT_BYTES
        output = self._lines(file)
        return replace(output, text=f"[{self._name}#{tag_of(stamp)}]\n{output.text}") if tagged else output

    def _lines(self, file: BinaryIO) -> Output:
        separator = ":" if self._hashline else "\t"
        rows, more = numbered(file, self._first, self._limit or DEFAULT_LINES, self._budget, separator)
        if not rows and self._first > 1:
            raise OmpError(f"{self._name} has fewer than {self._first} lines.")
        if not self._ranged and (more or len(rows) > OUTLINE_FROM_LINES) and (outline := self._outline()):
            return Output(outline, "outline")
        footer = f"\n[More follows: read on with offset {self._first + len(rows)}]" if more else ""
        return Output(("\n".join(rows) or "(empty file)") + footer, count(len(rows), "line"))

    def _outline(self) -> str:
        language = languages.of(self._path)
        if language in languages.DATA or not language or self._size > languages.MAX_PARSED_BYTES:
            return ""
        from omp.features.files.outline import outline

        return outline(self._whole(), language, self._budget)

    def _parts(self, parts: Sequence[str], noun: str) -> Output:
        """In a document, `offset` and `limit` count pages or cells."""
        total = len(parts)
        if self._first > total:
            raise OmpError(f"{self._name} has {count(total, noun)}; offset counts {noun}s here.")
        shown = list(self._fitting(parts, noun))
        following = self._first + len(shown)
        footer = [f"[More follows: read on with offset {following}, which counts {noun}s]"]
        return Output("\n\n".join(shown + footer * (following <= total)), count(len(shown), noun))

    def _fitting(self, parts: Sequence[str], noun: str) -> Iterator[str]:
        room = self._budget
        deadline = time.monotonic() + DOCUMENT_SECONDS
        for number in range(self._first, len(parts) + 1)[: self._limit or None]:
            text = secrets.mask(clean(f"[{noun.title()} {number} of {len(parts)}]\n{parts[number - 1]}"))
            room -= len(text) + 2
            if number > self._first and (room < 0 or time.monotonic() > deadline):
                return
            yield text

    def _listing(self) -> Output:
        names = sorted(os.listdir(self._path))
        end = self._first - 1 + (self._limit or DEFAULT_ENTRIES)
        rows = [clean(name) + "/" * os.path.isdir(self._path / name) for name in names[self._first - 1 : end]]
        footer = f"\n[{len(names) - end:,} more: read on with offset {end + 1}]" if len(names) > end else ""
        return Output(("\n".join(rows) or "(no entries)") + footer, count(len(names), "entry", "entries"))
