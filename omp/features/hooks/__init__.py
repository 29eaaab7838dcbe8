"""Code that users attach to a session: commands that run on events, and Python extensions."""

import asyncio
from typing import TYPE_CHECKING

from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import Output, ToolUse
from omp.base.settings.schema.customisation import EXTENSIONS, HOOKS
from omp.llm.messages import AssistantMessage, UserMessage, text_of

if TYPE_CHECKING:
    from omp.features.hooks.runner import Runner


class Hooks(Extension):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._runner: Runner | None = None
        self._plugins: tuple[type[Extension], ...] = ()
        self._starting: asyncio.Task[None] | None = None
        self._prompts: list[str] = []

    async def start(self) -> None:
        if not self.above and (self._find_runner() or self.host.settings.each(EXTENSIONS)):
            self._starting = self.host.background(self._start_up())

    async def ready(self) -> None:
        if self.above and not self._starting:
            self._starting = self.host.background(self._inherit(self.above))
        if self._starting and not self._starting.done():
            await asyncio.wait([self._starting])  # an abort ends the waiting, not the work

    def on_prompt(self, message: UserMessage) -> UserMessage:
        self._prompts.append(message.typed)
        return message

    async def before_request(self) -> None:
        prompts, self._prompts = self._prompts, []
        if prompts and (runner := self._find_runner()):
            for prompt in prompts:
                await runner.add_context(prompt)

    async def before_tool(self, use: ToolUse) -> ToolUse:
        runner = self._find_runner()
        return await runner.guard(use) if runner else use

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        return await self._runner.review(use, output) if self._runner else output

    async def after_turn(self, reply: AssistantMessage) -> None:
        if self._runner and not reply.calls and not self.host.inbox.wants_turn:
            await self._runner.check_stop(text_of(reply.content))

    async def close(self) -> None:
        if self._runner:
            await self._runner.notify("session_end")

    def _find_runner(self) -> "Runner | None":
        """There is none until some hook is configured."""
        if self._runner is None:
            inherited = self.above._find_runner() if self.above else None
            if inherited or self.host.settings.each(HOOKS):
                from omp.features.hooks.runner import Runner

                self._runner = Runner(self.host, inherited)
        return self._runner

    async def _start_up(self) -> None:
        if self.host.settings.each(EXTENSIONS):
            from omp.features.hooks import plugins

            self._plugins = await plugins.load(self.host)
            await plugins.join(self.host, self._plugins, before=self)
        if self._runner:
            await self._runner.notify("session_start", resumed=self.host.options.resume is not None)

    async def _inherit(self, parent: "Hooks") -> None:
        """A subagent gets instances of its own, so that a guard binds it too."""
        await parent.ready()
        self._plugins = parent._plugins
        if self._plugins:
            from omp.features.hooks import plugins

            await plugins.join(self.host, self._plugins, before=self)
