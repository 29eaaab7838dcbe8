"""Colours and wrapping. Only the terminal's own palette is used, so light and dark themes both work."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from omp.base.text import one_line, strip_colours

BOLD = "1"
DIM = "2"
ITALIC = "3"
UNDERLINE = "4"
STRUCK = "9"
RED = "31"
GREEN = "32"
YELLOW = "33"
BLUE = "34"
MAGENTA = "35"
CYAN = "36"
"""Yellow is for marks alone: words in it cannot be read on a light theme."""
RESET = "\x1b[0m"
CONTINUED = "↳ "


def paint(text: str, *codes: str) -> str:
    return f"\x1b[{';'.join(codes)}m{text}{RESET}" if text and codes else text


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def width_of(styled: str) -> int:
    plain = strip_colours(styled)
    if plain.replace("·", "").isascii():  # each call's line has that dot, and wcwidth is slow to load
        return len(plain)
    from wcwidth import wcswidth

    width = int(wcswidth(plain))
    return width if width >= 0 else len(plain)


def clip(line: str, width: int) -> str:
    """Cut a line to a number of columns."""
    return line if width_of(line) <= width else next(_pieces(line, width - 1, width - 1)) + "…"


def summary(text: str, width: int) -> str:
    """Any text as one printable line that fits."""
    return clip(one_line(text, width), width)


def wrap(styled: str, width: int, first: str = "", rest: str = "", *, hard: bool = False) -> list[str]:
    """Break at spaces, and within scripts that have none.

    Unless `hard`, a path or address that is too long is left to the terminal, so that it can be copied.
    """
    if width_of(first + styled) <= width:
        return [first + styled]
    lines = []
    words: list[str] = []
    used = width_of(first)
    room = width - width_of(rest)
    for word in styled.split(" "):
        size = width_of(word)
        pieces = [word]
        if size > room and (hard or not word.isascii()):
            pieces = list(_pieces(word, width - used if width - used > 1 else room, room))
        for number, piece in enumerate(pieces):
            if len(pieces) > 1:
                size = width_of(piece)
            if words and (number or used + size > width):
                lines.append(" ".join(words))
                words = []
                used = width_of(rest)
            words.append(piece)
            used += size + 1
    head, *tail = _self_contained([*lines, " ".join(words)])
    return [first + head, *(rest + line for line in tail)]


def wrap_row(line: str, width: int) -> list[str]:
    """Wrap a line of plain text under its last column, or else under its indentation."""
    lead = re.match(r"(.*\S)? {2,}|", line[: width // 2])
    assert lead
    return wrap(line[lead.end() :], width, lead[0], " " * width_of(lead[0]))


def wrap_code(line: str, width: int, mark: str = "", *, hard: bool = False) -> list[str]:
    """Wrap plain text in which line ends matter, so that a row which continues a line says so."""
    line = line.expandtabs(4)
    text = line.lstrip(" ")
    first = mark + line.removesuffix(text)
    return wrap(text, width, first, f"{' ' * min(len(first), width // 3)}{CONTINUED}", hard=hard)


def _pieces(styled: str, first_width: int, width: int) -> Iterator[str]:
    """Cut anywhere but inside a colour code."""
    if styled.isascii() and "\x1b" not in styled and min(first_width, width) > 0:
        yield styled[:first_width]
        yield from (styled[start : start + width] for start in range(first_width, len(styled), width))
        return
    piece = ""
    free = first_width
    for match in re.finditer(r"(\x1b\[[\d;]*m)|.", styled):
        size = 0 if match[1] else width_of(match[0])
        if piece and size > free:
            yield piece
            piece = ""
            free = width
        piece += match[0]
        free -= size
    yield piece


def _self_contained(rows: list[str]) -> list[str]:
    """End a style with each row and take it up on the next, so that other text can stand between."""
    closed = []
    carried = ""
    for row in rows:
        row = carried + row
        carried = "".join(re.findall(r"\x1b\[[\d;]*m", row.rpartition(RESET)[2]))
        closed.append(row + RESET if carried else row)
    return closed


def diff_rows(lines: Iterable[str], width: int) -> Iterator[str]:
    for line in lines:
        colour = {"+": GREEN, "-": RED, "@": CYAN}.get(line[:1], DIM)
        mark = line[:1] if line.startswith(("+", "-", " ")) else ""
        yield from (paint(row, colour) for row in wrap_code(line.removeprefix(mark), width, mark, hard=True))
