"""The `edit` and `write` tools."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.base import storage
from omp.base.errors import OmpError
from omp.base.text import clean
from omp.features.files.session_files import PATH_ALIASES, SessionFiles
from omp.llm.messages import View

if TYPE_CHECKING:
    from omp.features.files.revision import Revision


class PathArguments(Arguments, frozen=True):
    path: str


class WriteArguments(PathArguments, frozen=True):
    content: str


class Replacement(Arguments, frozen=True):
    old_string: str
    new_string: str
    replace_all: bool = False


class EditArguments(PathArguments, frozen=True):
    old_string: str | None = None
    new_string: str | None = None
    replace_all: bool = False
    edits: Annotated[list[Replacement], doc("Or several at once, each matched in the original")] = []


A = TypeVar("A", bound=PathArguments)


class Change(Tool[A]):
    """What the tools that change one file do, given the new text. Old and new text are UTF-8."""

    tier = "write"
    aliases = PATH_ALIASES
    replaces_all = False

    def __init__(self, files: SessionFiles) -> None:
        self._files = files

    def new_bytes(self, old: bytes | None, arguments: A) -> bytes:
        raise NotImplementedError

    def aftermath(self, path: Path, old: bytes, new: bytes) -> str:
        """More for the model to know about the result."""
        return ""

    def subject(self, arguments: A) -> str:
        return self._files.shown(arguments.path)

    def access(self, arguments: A) -> Access:
        return Access("write", writes=(self._files.resolve(arguments.path),))

    def preview(self, arguments: A) -> View | None:
        try:
            planned = self._plan(arguments)
        except (OmpError, OSError):
            return None  # the reason may quote a file that the model is not yet allowed to see
        return View(body=planned.diff, style="diff")

    async def run(self, arguments: A, context: ToolContext) -> Output:
        from omp.features.files import revision
        from omp.workspace.editing import diffs

        files = self._files
        path = files.resolve(arguments.path)
        await revision.refuse_unsaved(files, path)
        planned = self._plan(arguments)
        if planned.before is None or planned.new != planned.old:
            path.parent.mkdir(parents=True, exist_ok=True)
            storage.replace_file(path, planned.data)
        revision.note_made(files, planned)
        diff = planned.diff
        broken = planned.syntax_error()
        rows = [
            planned.summary(files.name(path), diff),
            broken,
            self.aftermath(path, planned.old, planned.new),
        ]
        return Output(
            "\n".join(filter(None, rows)),
            diffs.tally(diff) + (", syntax error" if broken else ""),
            details={"path": clean(str(path))},
            diff=diffs.clip(diff),
        )

    def _plan(self, arguments: A) -> "Revision":
        from omp.features.files.revision import plan

        path = self._files.resolve(arguments.path)
        return plan(
            self._files, path, lambda old: self.new_bytes(old, arguments), replaces_all=self.replaces_all
        )


class Write(Change[WriteArguments]):
    name = "write"
    description = (
        "Create a file, or replace all of one that you have read. To change part of a file, edit it."
    )
    aliases = PATH_ALIASES | dict.fromkeys(("contents", "text", "file_text"), "content")
    replaces_all = True

    def new_bytes(self, old: bytes | None, arguments: WriteArguments) -> bytes:
        from omp.features.files.replace import rewritten

        if arguments.path.endswith("/"):
            raise OmpError(f"{arguments.path} names a folder. Write a file in it, and it is created.")
        return rewritten(old or b"", arguments.content)


class Edit(Change[EditArguments]):
    name = "edit"
    description = (
        "Replace old_string, which must match exactly and only once, unless replace_all is set. Include "
        "enough lines to make it unique."
    )
    aliases = {
        **PATH_ALIASES,
        **dict.fromkeys(("old_str", "old_text", "oldText", "old"), "old_string"),
        **dict.fromkeys(("new_str", "new_text", "newText", "new"), "new_string"),
        **dict.fromkeys(("all", "allow_multiple"), "replace_all"),
        **dict.fromkeys(("instruction", "explanation"), ""),
    }

    def new_bytes(self, old: bytes | None, arguments: EditArguments) -> bytes:
        from omp.features.files.guards import editable
        from omp.features.files.replace import splices

        document = editable(old, arguments.path)
        edits = _replacements(arguments)
        found: list[tuple[int, int, str]] = []
        for number, edit in enumerate(edits, 1):
            try:
                found += splices(document, edit.old_string, edit.new_string, replace_all=edit.replace_all)
            except OmpError as error:
                which = f"Nothing was changed. Edit {number} of {len(edits)}: " if len(edits) > 1 else ""
                raise OmpError(f"{which}{error}") from None
        return document.spliced(found)


def _replacements(arguments: EditArguments) -> list[Replacement]:
    old = arguments.old_string
    new = arguments.new_string
    if arguments.edits and not (old or new):  # some models fill in every field
        return arguments.edits
    if old is None or new is None:
        raise OmpError("Give both old_string and new_string, or else edits.")
    return [Replacement(old, new, arguments.replace_all), *arguments.edits]
