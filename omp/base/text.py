"""Making text safe to store and to show."""

import re
from functools import cache
from pathlib import Path

BYTES_PER_TOKEN = 4  # in UTF-8 this is about right for any script

_BIDI_CONTROLS = (*range(0x202A, 0x202F), *range(0x2066, 0x206A))
_VISIBLE = {
    **{code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\n\t"},
    **{code: f"<U+{code:04X}>" for code in (*range(0x7F, 0xA0), *_BIDI_CONTROLS)},
}


def clean(text: str) -> str:
    """Replace lone surrogates, which no encoder accepts."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def printable(text: str) -> str:
    """Turn control characters into visible marks, so that a terminal obeys none of them."""
    if text.replace("\n", "").replace("\t", "").isprintable():
        return text
    return clean(text).replace("\r\n", "\n").translate(_VISIBLE)


def strip_colours(text: str) -> str:
    """Drop the colour codes of a program's output, which are noise to a model."""
    return re.sub(r"\x1b\[[0-9;:]*[mK]", "", text) if "\x1b" in text else text


def one_line(text: str, width: int = 100) -> str:
    """A printable preview on a single line."""
    line = printable(" ".join(text[: width * 8].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def cut_off(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def shorten(text: str, limit: int | None) -> str:
    """Keep the head and the tail."""
    if limit is None or len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters …]\n{text[len(text) - half :]}"


def fair_share(texts: list[str], room: int) -> int:
    """The length at which texts fit one allowance: short ones stay whole, and long ones share the rest."""
    share = room
    for position, size in enumerate(sorted(map(len, texts))):
        share = room // (len(texts) - position)
        if size > share:
            break
        room -= size
    return share


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def compact_number(number: int) -> str:
    if number >= 999_500:
        return f"{number / 1e6:.3g}M"
    return f"{number / 1e3:.3g}k" if number >= 1000 else str(number)


def columns(rows: list[list[str]]) -> str:
    """Align rows of plain cells."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@cache
def prompt_beside(module_file: str, name: str) -> str:
    """Load `NAME.md` from the folder of the module that owns the prompt."""
    return Path(module_file).with_name(f"{name}.md").read_text("utf-8").strip()
