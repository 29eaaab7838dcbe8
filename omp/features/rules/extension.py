"""Rules from `rules/*.md`: always in force, read on demand, tied to files, or set off by the stream."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from omp.agent.extension import Extension
from omp.agent.group import Group
from omp.agent.host import Host
from omp.agent.tool import Output, ToolUse
from omp.base.project import Project
from omp.workspace.sources import places
from omp.workspace.sources.places import Folder

if TYPE_CHECKING:
    from omp.features.rules.enforcer import Enforcer
    from omp.features.rules.rule import Rule
    from omp.workspace.sources.inventory import Inventory

OTHER_TOOLS = (".agents", ".claude", ".cursor")
NESTED = tuple(f"{tool}/rules" for tool in (".omp", *OTHER_TOOLS))
"""Where a subfolder of the project may keep rules of its own."""


def usual_folders(project: Project) -> list[Folder]:
    found = places.folders(project, "rules", *OTHER_TOOLS)
    if os.path.isdir(copilot := project.root / ".github/instructions"):
        found.append(Folder(copilot, project))
    return found


def nested_folders(project: Project, subfolder: Path) -> list[Folder]:
    return [Folder(subfolder / name, project) for name in NESTED if os.path.isdir(subfolder / name)]


class Rules(Group):
    """Only a session that has rules pays for watching its streams."""

    def __init__(self, host: Host, parent: "Rules | None" = None) -> None:
        super().__init__(host)
        self._enforcer: Enforcer | None = None
        self._visited = {host.project.root}
        self._warn = None if parent else host.warn
        self._usual: dict[str, Rule] = parent._usual if parent else self._load_usual()
        self._adopt(self._usual | self._load_on_the_way_to(host.cwd, working_there=True))

    def for_helper(self, host: Host) -> Extension:
        return Rules(host, self)

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        for path in (*output.touched.read, *output.touched.changed):
            self._adopt(self._load_on_the_way_to(path.parent, working_there=False))
        return await super().after_tool(use, output)

    def _load_usual(self) -> "dict[str, Rule]":
        if not (folders := usual_folders(self.host.settings.project)):
            return {}
        from omp.features.rules import loading

        return loading.load(self.host.settings, folders, self._inventory())

    def _load_on_the_way_to(self, place: Path, *, working_there: bool) -> "dict[str, Rule]":
        """A subfolder's rules are found when work reaches it, so that no start waits for a walk."""
        project = self.host.project
        found: dict[str, Rule] = {}
        while place not in self._visited and place.is_relative_to(project.root):
            self._visited.add(place)
            if folders := nested_folders(project, place):
                from omp.features.rules import loading

                name = str(place.relative_to(project.root))
                found |= loading.load_nested(
                    self.host.settings, folders, self._inventory(), name, working_there
                )
            place = place.parent
        return found

    def _inventory(self) -> "Inventory":
        from omp.workspace.sources.inventory import Inventory

        return Inventory(self._warn)

    def _adopt(self, found: "dict[str, Rule]") -> None:
        if self._enforcer and found:
            self._enforcer.add(found)
        elif found:
            from omp.features.rules.enforcer import Enforcer

            self._enforcer = Enforcer(self.host, found)
            self._members = (self._enforcer,)
