"""The `edit` and `write` tools."""

from pathlib import Path
from typing import Annotated, TypeVar

from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.base import storage
from omp.base.errors import OmpError
from omp.features.files.workspace import MAX_EDIT_BYTES, Workspace, stamp_of
from omp.llm.messages import View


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
    """What the tools that change one file do, given the new bytes."""

    tier = "write"

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def new_bytes(self, old: bytes | None, arguments: A) -> bytes:
        raise NotImplementedError

    def aftermath(self, path: Path, old: bytes, new: bytes) -> str:
        """More for the model to know about the result."""
        return ""

    def subject(self, arguments: A) -> str:
        return self._workspace.shown(arguments.path)

    def access(self, arguments: A) -> Access:
        return Access("write", writes=(self._workspace.resolve(arguments.path),))

    def preview(self, arguments: A) -> View | None:
        from omp.workspace.editing import diffs

        try:
            old, new = self._plan(self._workspace.resolve(arguments.path), arguments)
        except (OmpError, OSError):
            return None  # the reason may quote a file that the model is not yet allowed to see
        return View(body=diffs.unified(old or b"", new), style="diff")

    async def run(self, arguments: A, context: ToolContext) -> Output:
        from omp.features.files import syntax
        from omp.workspace.editing import changeset, diffs

        workspace = self._workspace
        path = workspace.resolve(arguments.path)
        if await workspace.unsaved(path) is not None:
            raise changeset.unsaved_error(workspace.name(path))
        found, new = self._plan(path, arguments)
        old = found or b""
        if new != found:
            _make_folders(path, workspace)
            storage.replace_file(path, new)
            workspace.note_replaced(path, old)
        diff = diffs.unified(old, new)
        broken = syntax.feedback(path, old, new)
        summary = f"{'Created' if found is None else 'Changed'} {workspace.name(path)} ({diffs.tally(diff)})."
        return Output(
            "\n".join(filter(None, (summary, broken, self.aftermath(path, old, new)))),
            diffs.tally(diff) + (", syntax error" if broken else ""),
            details=workspace.remember(path, stamp_of(new)),
            diff=diffs.clip(diff),
        )

    def _plan(self, path: Path, arguments: A) -> tuple[bytes | None, bytes]:
        from omp.features.files.guards import refuse_damage

        old = storage.read_bytes(path, MAX_EDIT_BYTES) if path.exists() else None
        if old is not None:
            self._workspace.require_unchanged(path, old)
        new = self.new_bytes(old, arguments)
        refuse_damage(path, old or b"", new)
        return old, new


class Write(Change[WriteArguments]):
    name = "write"
    description = "Create a file, or replace all of one. To change part of a file, use edit."

    def new_bytes(self, old: bytes | None, arguments: WriteArguments) -> bytes:
        from omp.features.files.lines import require_text
        from omp.features.files.replace import rewritten

        if arguments.path.endswith("/"):
            raise OmpError(f"{arguments.path} names a folder. Write a file in it, and it is created.")
        require_text(old or b"", arguments.path)
        return rewritten(old or b"", arguments.content)


class Edit(Change[EditArguments]):
    name = "edit"
    description = (
        "Replace old_string, which must match exactly and only once, unless replace_all is set. Include "
        "enough lines to make it unique."
    )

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


def _make_folders(path: Path, workspace: Workspace) -> None:
    if blocker := next(filter(Path.is_file, path.parents), None):
        raise OmpError(f"{workspace.name(blocker)} is a file, so nothing can be put in it.")
    path.parent.mkdir(parents=True, exist_ok=True)


def _replacements(arguments: EditArguments) -> list[Replacement]:
    old = arguments.old_string
    new = arguments.new_string
    if arguments.edits and not (old or new):  # some models fill in every field
        return arguments.edits
    if old is None or new is None:
        raise OmpError("Give both old_string and new_string, or else edits.")
    return [Replacement(old, new, arguments.replace_all), *arguments.edits]
