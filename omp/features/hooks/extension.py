"""Commands that users attach to a session's events."""

import asyncio
from typing import TYPE_CHECKING

from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import Output, ToolUse
from omp.features.hooks.settings import HOOKS
from omp.llm.messages import AssistantMessage, UserMessage, text_of

if TYPE_CHECKING:
    from omp.features.hooks.runner import Runner


class ToolHooks(Extension):
    """The hooks around a call. The other events are about the user's own conversation."""

    def __init__(self, host: Host, parent: "ToolHooks | None" = None) -> None:
        super().__init__(host)
        self._parent = parent
        self._runner: Runner | None = None

    def for_helper(self, host: Host) -> Extension:
        return ToolHooks(host, self)

    def changes_unnamed_files(self) -> bool:
        return bool(self.host.settings.each(HOOKS))

    async def before_tool(self, use: ToolUse) -> ToolUse:
        runner = self._find_runner()
        return await runner.guard(use) if runner else use

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        return await self._runner.review(use, output) if self._runner else output

    def _find_runner(self) -> "Runner | None":
        """There is none until some hook is configured."""
        if self._runner is None:
            inherited = self._parent._find_runner() if self._parent else None
            if inherited or self.host.settings.each(HOOKS):
                from omp.features.hooks.runner import Runner

                self._runner = Runner(self.host, inherited, in_helper=self._parent is not None)
        return self._runner


class Hooks(ToolHooks):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._starting: asyncio.Task[None] | None = None
        self._prompts: list[str] = []

    async def start(self) -> None:
        if runner := self._find_runner():
            resumed = self.host.options.resume is not None
            self._starting = self.host.background(runner.notify("session_start", resumed=resumed))

    async def ready(self) -> None:
        if self._starting and not self._starting.done():
            await asyncio.wait([self._starting])  # an abort ends the waiting, not the work

    def on_prompt(self, message: UserMessage) -> UserMessage:
        self._prompts.append(message.typed)
        return message

    async def before_request(self) -> None:
        prompts = self._prompts
        self._prompts = []
        if prompts and (runner := self._find_runner()):
            for prompt in prompts:
                await runner.add_context(prompt)

    async def after_turn(self, reply: AssistantMessage) -> None:
        if self._runner and not reply.calls and not self.host.inbox.wants_turn:
            await self._runner.check_stop(text_of(reply.content))

    async def close(self) -> None:
        if self._runner:
            await self._runner.notify("session_end")
