"""For tools that change several files. Only a preview can be applied, so approval knows each file first."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from omp.agent.frontend import Frontend
from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output
from omp.llm.messages import View

if TYPE_CHECKING:
    from omp.workspace.editing.changeset import ChangeSet


class Previews:
    """The call that applies a preview has the same arguments, and `apply` set. Any other gets `None`."""

    def __init__(self, frontend: Frontend) -> None:
        self._frontend = frontend
        self._waiting: dict[Arguments, ChangeSet] = {}

    def offer(self, arguments: Arguments, changes: "ChangeSet", remarks: str) -> Output:
        self._waiting[replace(arguments, apply=True)] = changes
        return Output(changes.proposal + remarks, f"preview: {changes.summary}")

    def access(self, arguments: Arguments) -> Access | None:
        changes = self._waiting.get(arguments)
        return Access("write", writes=tuple(changes.files)) if changes else None

    def view(self, arguments: Arguments) -> View | None:
        changes = self._waiting.get(arguments)
        return View(body=changes.diff, style="diff") if changes else None

    async def apply(self, arguments: Arguments) -> Output | None:
        from omp.workspace.editing.diffs import clip

        if (changes := self._waiting.pop(arguments, None)) is None:
            return None
        await changes.apply(self._frontend.unsaved_text)
        return Output(changes.report, changes.summary, diff=clip(changes.diff))

    def clear(self) -> None:
        self._waiting.clear()
