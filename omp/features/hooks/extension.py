"""Commands that users attach to a session's events."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.permissions import Concern
from omp.agent.tool import Output, ToolUse
from omp.features.hooks.settings import HOOKS
from omp.llm.messages import AssistantMessage, UserMessage, text_of
from omp.workspace.sources import claude

if TYPE_CHECKING:
    from omp.features.hooks.runner import Runner


class ToolHooks(Extension):
    """The hooks that helpers run too. The other events are about the user's own conversation."""

    def __init__(self, host: Host, parent: "ToolHooks | None" = None) -> None:
        super().__init__(host)
        self._parent = parent
        self._runner: Runner | None = None

    def for_helper(self, host: Host) -> Extension:
        return ToolHooks(host, self)

    def changes_unnamed_files(self) -> bool:
        runner = self._find_runner()
        return runner is not None and runner.has_hooks()

    async def before_request(self) -> None:
        if self._runner:
            self._runner.check_halt()

    async def before_tool(self, use: ToolUse) -> ToolUse:
        runner = self._find_runner()
        return await runner.guard(use) if runner else use

    async def concerns(self, use: ToolUse) -> Iterable[Concern]:
        return self._runner.questions(use) if self._runner else ()

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        return await self._runner.review(use, output) if self._runner else output

    async def after_turn(self, reply: AssistantMessage) -> None:
        if reply.calls or self.host.inbox.wants_turn or not (runner := self._find_runner()):
            return
        if self._parent is None:
            await runner.check_stop("Stop", text_of(reply.content))
        elif "message" in self.host.tools():  # a subagent, and not the advisor
            await runner.check_stop("SubagentStop", text_of(reply.content))

    def _find_runner(self) -> "Runner | None":
        """There is none until some hook may be configured."""
        if self._runner is None:
            settings = self.host.settings
            inherited = self._parent._find_runner() if self._parent else None
            if inherited or settings.each(HOOKS) or claude.settings_files(settings.project):
                from omp.features.hooks.runner import Runner

                self._runner = Runner(self.host, inherited)
        return self._runner


class Hooks(ToolHooks):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._starting: asyncio.Task[None] | None = None
        self._prompts: list[tuple[str, str | None]] = []
        """Those that no hook has seen yet, each with the id of the entry before it."""

    async def start(self) -> None:
        if runner := self._find_runner():
            self._starting = self.host.background(runner.start())

    async def ready(self) -> None:
        if self._starting and not self._starting.done():
            await asyncio.wait([self._starting])  # an abort ends the waiting, not the work

    def on_prompt(self, message: UserMessage) -> UserMessage:
        self._prompts.append((message.typed, self.host.log.leaf))
        return message

    async def before_request(self) -> None:
        prompts = self._prompts
        self._prompts = []
        if prompts and (runner := self._find_runner()):
            await runner.screen_prompts(prompts)
        await super().before_request()

    async def before_cut(self) -> str:
        return await self._runner.before_cut() if self._runner else ""

    async def close(self) -> None:
        if self._runner:
            await self._runner.end()
