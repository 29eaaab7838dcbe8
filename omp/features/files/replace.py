"""Finding exactly the text that an edit quotes, or saying why not."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from omp.base import secrets
from omp.base.errors import OmpError
from omp.features.files.lines import shortened
from omp.features.files.lookalikes import hidden_difference
from omp.workspace.editing.document import Document, Splice


def splices(document: Document, old: str, new: str, *, replace_all: bool = False) -> Iterator[Splice]:
    text = document.text
    old = old.replace("\r\n", "\n")
    if not old:
        raise OmpError("old_string is empty. To create a file, use write.")
    if old == new.replace("\r\n", "\n"):
        raise OmpError("old_string and new_string are the same.")
    start = text.find(old)
    if start < 0:
        raise OmpError(f"old_string is not in the file. {advice(document, old)}")
    if not replace_all and (second := text.find(old, start + 1)) >= 0:
        lines = f"{document.line_at(start)} and {document.line_at(second)}"
        raise OmpError(
            f"old_string matches more than once, as on lines {lines}. Add context, or set replace_all."
        )
    while start >= 0:
        yield start, start + len(old), new
        start = text.find(old, start + len(old))


def rewritten(data: bytes, content: str) -> bytes:
    """New content for a whole file, which keeps its BOM and its CRLFs."""
    document = Document(data)
    if b"\r\n" in data:
        return document.spliced([(0, len(document.text), content.removeprefix("\ufeff"))])
    bom = "\ufeff".encode()
    return bom + content.encode().removeprefix(bom) if data.startswith(bom) else content.encode()


def advice(document: Document, old: str) -> str:
    """Why a quoted text may not have been found."""
    if secrets.MASK in old:
        return f"{secrets.MASK} hides a key from you. Quote only text before or after it."
    if "\ufffd" in old and document.legible != document.text:
        return "\ufffd stands for bytes that are not UTF-8. Quote only text before or after it."
    if re.match(r"\d+\t", old):
        return "Leave out the line numbers that read shows."
    hints = [hidden_difference(document.lines, old), _nearest(document.lines, old)]
    return " ".join(filter(None, hints)) or "Read the file again."


def _nearest(lines: list[str], old: str) -> str:
    """Show the passage most like `old`: the model usually got the white space or one word wrong."""
    wanted = [line.strip()[:200] for line in old.strip("\n").split("\n")]
    stripped = [line.strip()[:200] for line in lines]
    present = set(stripped)
    anchor = max(wanted, key=lambda line: (len(line) > 8 and line in present, len(line)))
    alike = [anchor] if anchor in present else get_close_matches(anchor, _likely(anchor, present), 3, 0.4)
    above = wanted.index(anchor)
    starts = [max(0, at - above) for each in alike for at, line in enumerate(stripped) if line == each]
    if not anchor or not starts:
        return ""
    best = max(starts[:200], key=lambda at: sum(map(str.__eq__, wanted, stripped[at : at + len(wanted)])))
    passage = enumerate(lines[best : best + min(len(wanted), 40)], best + 1)
    return "The nearest match is:\n" + "\n".join(
        f"{number}\t{shortened(line, 400)}" for number, line in passage
    )


def _likely(anchor: str, lines: set[str]) -> list[str]:
    """The lines that share most words with the anchor; comparing every line closely would take seconds."""
    words = set(re.findall(r"\w+", anchor))

    def distance(line: str) -> tuple[int, int, str]:
        return -sum(word in line for word in words), abs(len(line) - len(anchor)), line

    return sorted(lines, key=distance)[:200]
