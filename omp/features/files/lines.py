"""Reading some lines of a file, in memory that does not depend on its size."""

import os
from collections.abc import Iterator
from typing import BinaryIO

from omp.base import secrets
from omp.base.errors import OmpError

MAX_LINE_CHARS = 4000
CUT_MARK = " [line cut]"
BLOCK_BYTES = 1 << 16


def require_text(data: bytes, name: str) -> None:
    if b"\0" in data[:8192]:
        raise OmpError(f"{name} is a binary file.")


def shortened(line: str, width: int = MAX_LINE_CHARS) -> str:
    """Masks before it cuts, since half a key would no longer be recognised."""
    return line if len(line) <= width else secrets.mask(line[: width + BLOCK_BYTES])[:width] + CUT_MARK


def around(line: str, offset: int, width: int) -> str:
    """A line, or the part of a long one in which `offset` lies."""
    if len(line) <= width or offset < width * 2 // 3:
        return shortened(line, width)
    start = max(0, len(secrets.mask(line[:offset])) - width // 3)
    return CUT_MARK.strip() + " " + shortened(secrets.mask(line)[start:], width)


def numbered(file: BinaryIO, first: int, limit: int, budget: int, separator: str) -> tuple[list[str], bool]:
    """The rows asked for, as far as `budget` characters go, and whether the file goes on."""
    _skip_lines(file, first - 1)
    rows: list[str] = []
    for number, line in enumerate(_lines(file), first):
        row = f"{number}{separator}{line}"
        budget -= len(row) + 1
        if len(rows) == limit or (rows and budget < 0):
            return rows, True
        rows.append(row)
    return rows, False


def count_lines(file: BinaryIO) -> int:
    """From the present position, which it keeps."""
    start = file.tell()
    lines = 0
    last = b"\n"
    while block := file.read(16 * BLOCK_BYTES):
        lines += block.count(b"\n")
        last = block[-1:]
    file.seek(start)
    return lines if last == b"\n" else lines + 1


def _skip_lines(file: BinaryIO, lines: int) -> None:
    while lines and (block := file.read(BLOCK_BYTES)):
        if (found := block.count(b"\n")) >= lines:
            file.seek(-len(block.split(b"\n", lines)[-1]), os.SEEK_CUR)
            return
        lines -= found


def _lines(file: BinaryIO) -> Iterator[str]:
    while line := file.readline(BLOCK_BYTES):
        whole = line.endswith(b"\n")
        yield shortened((line[:-1].removesuffix(b"\r") if whole else line).decode(errors="replace"))
        if not whole:
            _skip_lines(file, 1)
