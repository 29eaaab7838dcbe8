"""The `edit` tool in hashline mode, where changes name the lines of a tagged snapshot."""

from pathlib import Path

from omp.agent.tool import Arguments
from omp.base.errors import OmpError
from omp.base.text import count
from omp.features.files.edit import Change, PathArguments
from omp.features.files.guards import editable
from omp.features.files.lines import shortened
from omp.features.files.seen import stamp_of, tag_of
from omp.workspace.editing.diffs import CONTEXT_LINES, Alignment
from omp.workspace.editing.document import Document, Splice

MAX_ECHOED_LINES = 60


class LineEdit(Arguments, frozen=True):
    lines: list[str]
    first: int | None = None
    last: int | None = None
    after: int | None = None


class HashlineArguments(PathArguments, frozen=True):
    tag: str
    edits: list[LineEdit]
    final_newline: bool | None = None


class HashlineEdit(Change[HashlineArguments]):
    name = "edit"
    description = (
        "Change a file by line numbers. `tag` is from the latest [path#TAG] header of read or edit, and "
        "all numbers refer to that snapshot. Each edit puts `lines` (without the N: prefix) in place of "
        "lines `first` to `last`, or inserts them `after` a line (0 is the top). Empty `lines` delete. "
        "All edits apply exactly as given, or none does."
    )

    def new_bytes(self, old: bytes | None, arguments: HashlineArguments) -> bytes:
        document = editable(old, arguments.path)
        if arguments.tag.lstrip("#").upper() != tag_of(stamp_of(old or b"")):
            raise OmpError(
                f"The tag {arguments.tag} is not that of {arguments.path} as it is now. Read it again."
            )
        new = applied(document, arguments.edits, arguments.final_newline)
        if new == old:
            raise OmpError("These edits change nothing.")
        return new

    def aftermath(self, path: Path, old: bytes, new: bytes) -> str:
        """The new tag and the resulting lines, from which the model can go on without reading again."""
        lines = Document(new).lines
        rows = [f"[{self._files.name(path)}#{tag_of(stamp_of(new))}]"]
        for hunk in Alignment(Document(old).lines, lines).get_grouped_opcodes(CONTEXT_LINES):
            shown = [
                f"{index + 1}:{shortened(lines[index], 400)}" for index in range(hunk[0][3], hunk[-1][4])
            ]
            if len(shown) > MAX_ECHOED_LINES:
                shown[MAX_ECHOED_LINES // 2 : -MAX_ECHOED_LINES // 2] = ["…"]
            if len(rows) > 1:
                rows.append("…")
            rows += shown
        return "\n".join(rows)


def applied(document: Document, edits: list[LineEdit], final_newline: bool | None) -> bytes:
    return document.with_lines(lambda closed: (_splice(closed, edit) for edit in edits), final_newline)


def _splice(document: Document, edit: LineEdit) -> Splice:
    if edit.first and not edit.after:
        start = edit.first - 1
        end = edit.last or edit.first
    elif edit.after is not None and not (edit.first or edit.last):
        start = end = edit.after
    else:
        raise OmpError("Each edit needs either first (and last), counted from 1, or after.")
    if edit.first and end <= start:
        raise OmpError(f"last ({edit.last}) comes before first ({edit.first}). To insert, use after.")
    if start < 0 or end > len(document.lines):
        raise OmpError(f"There is no line {end}: the file has {count(len(document.lines), 'line')}.")
    return document.line_starts[start], document.line_starts[end], "".join(line + "\n" for line in edit.lines)
