"""The `apply_patch` tool, which GPT models get in place of `edit`."""

import os
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output, Tool, ToolContext
from omp.base import storage
from omp.base.errors import OmpError
from omp.features.files import revision
from omp.features.files.patch_format import Section, patched, sections_of
from omp.features.files.replace import rewritten
from omp.features.files.revision import Revision
from omp.features.files.seen import MAX_EDIT_BYTES
from omp.features.files.session_files import SessionFiles
from omp.llm.messages import View
from omp.workspace.editing import changeset, diffs
from omp.workspace.editing.document import Document
from omp.workspace.editing.encodings import Stored


class PatchArguments(Arguments, frozen=True):
    input: str


class Step(Struct, frozen=True):
    """What the patch does to one file."""

    revision: Revision
    deletes: bool = False
    moves_to: Path | None = None

    @property
    def replacements(self) -> dict[Path, changeset.Replacement]:
        old, new = self.revision.replacement
        if self.moves_to:
            return {self.moves_to: (None, new), self.revision.path: (old, None)}
        return {self.revision.path: (old, None if self.deletes else new)}


class ApplyPatch(Tool[PatchArguments]):
    name = "apply_patch"
    tier = "write"
    aliases = dict.fromkeys(("patch", "patchText", "patch_text", "diff", "command"), "input")

    def __init__(self, files: SessionFiles) -> None:
        self._files = files

    def respell(self, arguments: dict[str, Any]) -> dict[str, Any]:
        arguments = super().respell(arguments)
        match arguments.get("input"):
            case ["apply_patch", str(patch)]:
                return arguments | {"input": patch}
        return arguments

    def subject(self, arguments: PatchArguments) -> str:
        return ", ".join(self._files.shown(section.path) for section in sections_of(arguments.input))

    def access(self, arguments: PatchArguments) -> Access:
        sections = sections_of(arguments.input)
        names = [name for section in sections for name in (section.path, section.moves_to) if name]
        return Access("write", writes=tuple(dict.fromkeys(map(self._files.resolve, names))))

    def preview(self, arguments: PatchArguments) -> View | None:
        try:
            steps = self._plan(arguments)
        except (OmpError, OSError):
            return None  # the reason may quote a file that the model is not yet allowed to see
        return View(body=self._diff(steps, [step.revision.diff for step in steps]), style="diff")

    async def run(self, arguments: PatchArguments, context: ToolContext) -> Output:
        files = self._files
        for path in context.access.writes:
            await revision.refuse_unsaved(files, path)
        steps = self._plan(arguments)
        replacements = {path: each for step in steps for path, each in step.replacements.items()}
        if not replacements.keys() <= set(context.access.writes):
            raise OmpError("A link in the patch's paths has changed meanwhile. Send it again.")
        modes = {step.moves_to: step.revision.path.stat().st_mode for step in steps if step.moves_to}
        changeset.replace_together(replacements, files.name, modes)
        changes = [step.revision.diff for step in steps]
        rows = [self._conclude(step, change) for step, change in zip(steps, changes, strict=True)]
        diff = self._diff(steps, changes)
        return Output("\n".join(rows), diffs.tally(diff), diff=diffs.clip(diff))

    def _plan(self, arguments: PatchArguments) -> list[Step]:
        steps = []
        named: set[Path] = set()
        for section in _one_for_each_file(sections_of(arguments.input)):
            try:
                step = self._step(section)
                if not named.isdisjoint(step.replacements):
                    raise OmpError("The patch names this file twice. Make that one section.")
            except OmpError as error:
                raise OmpError(f"Nothing was changed. {section.path}: {error}") from None
            named.update(step.replacements)
            steps.append(step)
        return steps

    def _step(self, section: Section) -> Step:
        files = self._files
        path = files.resolve(section.path)
        if section.action == "Add":
            added = revision.plan(
                files, path, lambda old: rewritten(old or b"", section.content), replaces_all=True
            )
            return Step(added)
        if not path.exists():
            raise OmpError("It does not exist.")
        removes = section.action == "Delete" or section.moves_to
        if removes and os.path.islink(files.host.cwd / os.path.expanduser(section.path)):
            raise OmpError("It is a link. Remove or move it with a command.")
        if section.action == "Delete":
            before = Stored.of(storage.read_bytes(path, MAX_EDIT_BYTES))
            files.seen.require_unchanged(path, before.data)
            return Step(Revision(path, before, b"", b"", replaces_all=False), deletes=True)
        target = files.resolve(section.moves_to) if section.moves_to else path
        if target != path and target.exists():
            raise OmpError(f"{section.moves_to} exists already.")
        updated = revision.plan(files, path, lambda old: patched(Document(old or b""), section.hunks))
        if target == path and updated.new == updated.old:
            raise OmpError("The patch does not change it.")
        return Step(updated, moves_to=None if target == path else target)

    def _conclude(self, step: Step, diff: str) -> str:
        """Note what the model now knows, and tell it what happened."""
        name = self._files.name(step.revision.path)
        if step.deletes:
            return f"Deleted {name}."
        made = replace(step.revision, path=step.moves_to or step.revision.path)
        revision.note_made(self._files, made)
        summary = made.summary(name, diff)
        if step.moves_to:
            summary = f"Moved {name} to {self._files.name(step.moves_to)} ({diffs.tally(diff)})."
        return f"{summary}\n{made.syntax_error()}".rstrip()

    def _diff(self, steps: list[Step], changes: list[str]) -> str:
        if len(steps) == 1 and not (steps[0].moves_to or steps[0].deletes):
            return changes[0]
        rows = []
        for step, change in zip(steps, changes, strict=True):
            heading = self._files.name(step.revision.path)
            if step.moves_to:
                heading += f" → {self._files.name(step.moves_to)}"
            if step.deletes:
                heading += " (deleted)"
            rows.append(f"{heading}\n{change}".rstrip("\n"))
        return "\n".join(rows)


def _one_for_each_file(sections: list[Section]) -> list[Section]:
    """Models replace a file by deleting and adding it, and may go on updating one in a second section."""
    merged: list[Section] = []
    for section in sections:
        last = merged[-1] if merged and merged[-1].path == section.path else None
        if last and (last.action, section.action) == ("Delete", "Add"):
            merged[-1] = section
        elif last and last.action == section.action == "Update" and not section.moves_to:
            last.hunks += section.hunks
        else:
            merged.append(section)
    return merged
