"""The patch format that GPT models write: reading it, and finding where its hunks belong."""

import re
from collections.abc import Callable, Iterator

from msgspec import Struct

from omp.base.errors import OmpError
from omp.features.files.replace import advice
from omp.workspace.editing.document import Document, Splice

_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File: *(\S.*?)\s*")
_MOVE = "*** Move to:"
_END_OF_FILE = "*** End of File"


class Hunk(Struct):
    anchors: list[str] = []
    """Lines after which it lies, such as the head of a class and of its method."""
    rows: list[str] = []
    """Each begins with a space, `-` or `+`."""
    at_end: bool = False

    @property
    def old(self) -> list[str]:
        return [row[1:] for row in self.rows if row[0] != "+"]


class Section(Struct):
    action: str
    """`Add`, `Update` or `Delete`."""
    path: str
    moves_to: str = ""
    hunks: list[Hunk] = []

    @property
    def content(self) -> str:
        """Of a file that is added."""
        return "".join(f"{row[1:]}\n" for hunk in self.hunks for row in hunk.rows)


def sections_of(patch: str) -> list[Section]:
    if "\0" in patch:
        raise OmpError("A patch cannot contain a NUL character.")
    lines = patch.replace("\r\n", "\n").split("\n")
    marks = [line.rstrip() for line in lines]
    begins = [index for index, mark in enumerate(marks) if mark.lstrip() == "*** Begin Patch"]
    ends = [index for index, mark in enumerate(marks) if mark == "*** End Patch"]
    if not (begins and ends):
        raise OmpError("A patch begins with the line `*** Begin Patch` and ends with `*** End Patch`.")
    if any(map(_HEADER.fullmatch, lines[: begins[0]] + lines[ends[-1] :])):
        raise OmpError("Nothing was changed: a file lies outside `*** Begin Patch` and `*** End Patch`.")
    sections: list[Section] = []
    body = lines[begins[0] + 1 : ends[-1]]
    for number, line in enumerate(body, begins[0] + 2):
        if header := _HEADER.fullmatch(line):
            sections.append(Section(header[1], header[2]))
        elif line.rstrip() in ("*** Begin Patch", "*** End Patch"):  # several patches in a row
            continue
        elif not (sections and _add_line(sections[-1], line)) and line.strip():
            raise OmpError(
                f"Line {number} of the patch is out of place: {line[:80]}\nA file starts with `*** Add File: "
                "PATH` (or Update, Delete). Each line of its text begins with `+`, or in an update with `-` "
                "or a space."
            )
    if not sections:
        raise OmpError("The patch names no file.")
    for section in sections:
        for hunk in section.hunks:
            _settle_blank_lines(hunk)
        section.hunks = [hunk for hunk in section.hunks if hunk.rows]
    return sections


def _add_line(section: Section, line: str) -> bool:
    """False if the line cannot stand here."""
    hunks = section.hunks
    updates = section.action == "Update"
    if updates and line.startswith(_MOVE) and not hunks:
        section.moves_to = line.removeprefix(_MOVE).strip()
    elif updates and line.startswith("@@"):
        if not hunks or hunks[-1].rows:
            hunks.append(Hunk())
        if anchor := re.sub(r"^@@( -\d[^@]*@@.*)?| @@$", "", line).strip():
            hunks[-1].anchors.append(anchor)
    elif line.rstrip() == _END_OF_FILE and hunks:
        hunks[-1].at_end = True
    elif section.action != "Delete" and line[:1] in (("+", "-", " ", "") if updates else ("+", "")):
        if not hunks:
            hunks.append(Hunk())
        hunks[-1].rows.append(line)
    else:
        return False
    return True


def _settle_blank_lines(hunk: Hunk) -> None:
    """An empty row is a blank line that has lost its mark, or at the end just a gap before the next part."""
    while hunk.rows and not hunk.rows[-1]:
        hunk.rows.pop()
    hunk.rows = [row or " " for row in hunk.rows]


def patched(document: Document, hunks: list[Hunk]) -> bytes:
    def splices(closed: Document) -> Iterator[Splice]:
        cursor = 0
        named: list[str] = []
        for number, hunk in enumerate(hunks, 1):
            try:
                cursor = _place(closed, hunk, cursor, named)
            except OmpError as error:
                raise OmpError(f"Hunk {number}: {error}") from None
            named = hunk.anchors
            for row in hunk.rows:
                start = closed.line_starts[cursor]
                if row[0] == "+":
                    yield start, start, f"{row[1:]}\n"
                    continue
                cursor += 1
                if row[0] == "-":
                    yield start, closed.line_starts[cursor], ""

    return document.with_lines(lambda closed: _joined(splices(closed)))


def _joined(splices: Iterator[Splice]) -> Iterator[Splice]:
    """Neighbours become one, so that a line which is replaced keeps its line end."""
    run: list[Splice] = []
    for splice in splices:
        if run and run[-1][1] != splice[0]:
            yield run[0][0], run[-1][1], "".join(text for _, _, text in run)
            run = []
        run.append(splice)
    if run:
        yield run[0][0], run[-1][1], "".join(text for _, _, text in run)


def _place(document: Document, hunk: Hunk, cursor: int, named: list[str]) -> int:
    """The index of its first line. Hunks come in the file's order, and the last had the anchors `named`."""
    lines = document.lines
    for anchor in hunk.anchors:
        cursor = _anchor_line(lines, anchor, cursor, is_repeated=anchor in named)
    old = hunk.old
    if not old:
        if hunk.at_end or not hunk.anchors:
            return len(lines)
        if cursor == len(lines) or hunk.anchors[-1] not in lines[cursor]:
            raise OmpError("it only adds lines, and its @@ line lies above an earlier hunk. Add context.")
        return cursor + 1
    if hunk.at_end:
        cursor = max(cursor, len(lines) - len(old))
    found = _occurrences(lines, old, cursor, str) or _occurrences(lines, old, cursor, str.rstrip)
    if len(found) > 1 and not hunk.anchors:
        raise OmpError(
            f"its lines occur more than once, as at {found[0] + 1} and {found[1] + 1}. Add context, or name "
            "the enclosing definition after @@."
        )
    if found:
        return found[0]
    if earlier := _occurrences(lines, old, 0, str.rstrip):
        raise OmpError(
            f"its lines are at {earlier[0] + 1}, but were looked for from line {cursor + 1} on. Put hunks in "
            "the order of the file, each below its @@ line."
        )
    raise OmpError("its lines are not in the file. " + advice(document, "\n".join(old)))


def _anchor_line(lines: list[str], anchor: str, cursor: int, *, is_repeated: bool) -> int:
    """Models also quote only a line's start, or name a definition again that an earlier hunk is in."""
    quoted = re.escape(anchor)
    for pattern in (rf"^\s*{quoted}\s*$", rf"(?<!\w){quoted}(?!\w)", quoted):
        fits = re.compile(pattern).search
        for index in range(cursor, len(lines)):
            if fits(lines[index]):
                return index
        above = next((index for index in reversed(range(cursor)) if fits(lines[index])), None)
        if above is None:
            continue
        if is_repeated or _encloses(lines[above], lines[above + 1 : cursor]):
            return cursor
        raise OmpError(f"`{anchor[:200]}` lies above an earlier hunk. Put hunks in the order of the file.")
    raise OmpError(f"no line is like `{anchor[:200]}`, which follows @@.")


def _encloses(head: str, following: list[str]) -> bool:
    """Whether no other definition starts in these lines. Brackets and comments may stand further left."""
    depth = len(head) - len(head.lstrip())
    return not any(re.match(rf"\s{{0,{depth}}}[\w@]", line) for line in following)


def _occurrences(lines: list[str], old: list[str], start: int, form: Callable[[str], str]) -> list[int]:
    """The first two."""
    text = "\n".join(["", *map(form, lines[start:]), ""])
    wanted = "\n".join(["", *map(form, old), ""])
    found: list[int] = []
    offset = text.find(wanted)
    while offset >= 0 and len(found) < 2:
        found.append(start + text.count("\n", 0, offset))
        offset = text.find(wanted, offset + 1)
    return found
