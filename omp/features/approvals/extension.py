"""What stands between a call and its running. The checks are loaded with the first call."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from omp.agent.events import Event
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.permissions import Concern
from omp.agent.settings import APPROVAL_MODE
from omp.agent.tool import Output, ToolUse
from omp.features.approvals.survey import SecretSurvey
from omp.llm.messages import UserMessage
from omp.workspace.sources import claude

if TYPE_CHECKING:
    from omp.features.approvals.checks import Checks


class Approvals(Extension):
    def __init__(self, host: Host, parent: "Approvals | None" = None) -> None:
        super().__init__(host)
        self._parent = parent
        self._checks: Checks | None = None
        self._walk: asyncio.Task[None] | None = None
        # An isolated subagent has links and secret files of its own.
        self._shares_survey = parent is not None and parent.host.project.root == host.project.root
        if parent and self._shares_survey:
            self._survey: SecretSurvey = parent._survey
        else:
            roots = (host.project.root, *host.options.added_folders)
            self._survey = SecretSurvey(roots, is_repository=host.project.git_dir is not None)

    def for_helper(self, host: Host) -> Extension:
        return Approvals(host, self)

    def status(self) -> str:
        mode = self.host.settings[APPROVAL_MODE]
        return "" if mode == APPROVAL_MODE.default else mode

    async def start(self) -> None:
        host = self.host
        self._look_for_secrets()
        if self._parent is None and claude.settings_files(host.settings.project, host.cwd):
            self._loaded().rules.report_faults()

    def on_prompt(self, message: UserMessage) -> UserMessage:
        self._look_for_secrets()
        return message

    async def concerns(self, use: ToolUse) -> Iterable[Concern]:
        return await self._loaded().rules.concerns(use)

    async def before_tool(self, use: ToolUse) -> ToolUse:
        if self._walk and not self._walk.done():
            await asyncio.wait([self._walk])
        await self._loaded().admit(use)
        return use

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        self._loaded().after(use, output)
        return output

    def on_event(self, event: Event) -> None:
        if self._checks:
            self._checks.on_event(event)

    def _look_for_secrets(self) -> None:
        """In a large project, the walk goes on while the model thinks."""
        if self._shares_survey or self._survey.look_near() or (self._walk and not self._walk.done()):
            return
        self._walk = self.host.background(asyncio.to_thread(self._survey.look_everywhere))

    def _loaded(self) -> "Checks":
        if self._checks is None:
            from omp.features.approvals.checks import Checks

            parent = self._parent._loaded() if self._parent else None
            self._checks = Checks(self.host, self._survey, parent)
        return self._checks
