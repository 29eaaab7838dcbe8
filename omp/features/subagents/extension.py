"""Subagents: the `task` tool and `/agents`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omp.agent.command import Command
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import Output, Tool, ToolContext
from omp.base.text import columns, one_line
from omp.features.subagents.settings import MAX_DEPTH
from omp.features.subagents.task import BUNDLED, OTHER_TOOLS, Assignment, Kind, Task
from omp.llm.messages import UserMessage, View
from omp.workspace.sources import places

if TYPE_CHECKING:
    from omp.features.subagents.team import Team


class Subagents(Extension):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._kinds = _kinds(host)
        self._task = Task(host, self._kinds, self._delegate)
        self._unmerged: list[Path] = []
        self._team: Team | None = None

    def for_helper(self, host: Host) -> Extension | None:
        """A subagent gets its tools from its `Member`."""
        return None

    def tools(self) -> Iterable[Tool[Any]]:
        return [self._task] if self.host.settings[MAX_DEPTH] else []

    def commands(self) -> Iterable[Command]:
        yield Command("agents", "List the kinds of subagent, and those that have run", self._list)

    def readable(self) -> Iterable[Path]:
        return self._unmerged

    def on_prompt(self, message: UserMessage) -> UserMessage:
        if self._team:
            self._team.started = 0
        return message

    def _find_team(self) -> "Team":
        if self._team is None:
            from omp.features.subagents.team import Team

            self._team = Team(self.host, self._kinds, self._unmerged)
        return self._team

    async def _delegate(self, assignments: Sequence[Assignment], context: ToolContext) -> Output:
        return await self._find_team().run(self.host, 1, assignments, context)

    async def _list(self, _: str) -> None:
        kinds = [[kind.name, one_line(kind.description)] for kind in self._kinds.values()]
        self.host.show(View("Kinds of subagent", columns(kinds)))
        if history := self._find_team().history():
            self.host.show(View("In this session", history))


def _kinds(host: Host) -> dict[str, Kind]:
    """The project's kinds hide the user's of the same name, and those hide the bundled ones."""
    kinds = {kind.name: kind for kind in BUNDLED}
    if places.folders(host.settings.project, "agents", *OTHER_TOOLS):
        from omp.features.subagents import definitions
        from omp.workspace.sources.inventory import Inventory

        kinds |= definitions.from_files(host.settings.project, Inventory(host.warn))
    return kinds
