"""What the readers of other agents' history have in common."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from omp.base import jsonio
from omp.base.errors import OmpError
from omp.base.project import Project, find_project
from omp.llm.messages import AssistantMessage, Block, Message, ToolCall, Usage

MAX_BYTES = 1 << 30
MAX_LINE_BYTES = 64 << 20
MALFORMED = (KeyError, TypeError, AttributeError, ValueError)
"""What reading a record of an unexpected shape raises."""
Json = dict[str, Any]


class Conversation(Struct):
    agent: str
    id: str = ""
    title: str = ""
    messages: list[Message] = []
    """With omp's names for tools. A compaction is a note of the type `SUMMARY`."""
    damaged_lines: list[int] = []

    def add_reply(self, blocks: list[Block], provider: str, model: str, timestamp: int) -> None:
        """Both agents log each block of a reply by itself."""
        if not blocks:
            return
        if self.messages and isinstance(previous := self.messages[-1], AssistantMessage):
            blocks = [*previous.content, *blocks]
            self.messages.pop()
        reply = AssistantMessage(tuple(blocks), "", provider, model, Usage(), "stop", timestamp=timestamp)
        if any(isinstance(block, ToolCall) for block in blocks):
            reply = msgspec.structs.replace(reply, stop_reason="toolUse")
        self.messages.append(reply)


class Note(Struct, frozen=True):
    """One fact from a memory file."""

    text: str
    path: Path
    timestamp: int
    personal: bool = False
    """It is about the user rather than the project."""


def lines(source: Path) -> Iterator[bytes]:
    """Those of a JSONL file, plain or `.gz`, without a BOM or padding."""
    stored = source.stat().st_size
    unpacked = 0
    try:
        with gzip.open(source) if source.suffix == ".gz" else source.open("rb") as file:
            while line := file.readline(MAX_LINE_BYTES + 1):
                unpacked += len(line)
                if max(stored, unpacked) > MAX_BYTES:
                    raise OmpError(f"{source} is larger than the limit of {MAX_BYTES >> 30} GB.")
                if len(line) > MAX_LINE_BYTES:
                    raise OmpError(f"{source} has a line longer than the limit of {MAX_LINE_BYTES >> 20} MB.")
                yield line.removeprefix(b"\xef\xbb\xbf").strip(b"\0 \t\r\n")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise OmpError(f"{source} is a damaged archive: {error}.") from None


def records(source: Path, damaged: list[int]) -> Iterator[tuple[int, Json]]:
    """Each object with its line's number. The numbers of the other lines go to `damaged`."""
    for number, line in enumerate(lines(source), 1):
        if line:
            try:
                yield number, msgspec.convert(jsonio.loads(line), Json)
            except msgspec.DecodeError:
                damaged.append(number)


def milliseconds(moment: object, otherwise: int) -> int:
    try:
        return int(datetime.fromisoformat(str(moment)).timestamp() * 1000)
    except (ValueError, OverflowError):
        return otherwise


def modified(path: Path) -> int:
    return path.stat().st_mtime_ns // 1_000_000


def is_within(project: Project, cwd: object) -> bool:
    """Whether work in a folder, which may be gone by now, was work on this project."""
    if not isinstance(cwd, str) or not os.path.isabs(cwd) or "\0" in cwd:
        return False
    folder = Path(os.path.realpath(cwd))
    if os.path.isdir(folder):
        return find_project(folder).identity == project.identity
    return project.git_dir is not None and folder.is_relative_to(project.identity)


def facts(markdown: str, topic: str = "") -> Iterator[str]:
    """The paragraphs and list items of a text, each led by its heading so that it can stand alone."""
    heading = topic
    for paragraph in re.findall(r"(?ms)^(?:```.*?^```[^\n]*\n?|[ \t]*+\S[^\n]*+\n?)+", markdown):
        parts = [paragraph] if "```" in paragraph else re.split(r"(?m)^(?=#+ |[-*] |\d+\. )", paragraph)
        for part in parts:
            text = part.strip()
            if title := re.match(r"#+ (.*)", text):
                heading = ", ".join(filter(None, (topic, title[1].strip())))
                text = text[title.end() :].strip()
            if text := re.sub(r"^(?:[-*]|\d+\.) ", "", text):
                yield f"{heading}: {text}" if heading else text
