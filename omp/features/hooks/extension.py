"""Commands that users attach to a session's events."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from omp.agent.events import Event, Outcome, RunEnded, RunStarted
from omp.agent.extension import Extension
from omp.agent.frontend import Question
from omp.agent.host import Host
from omp.agent.permissions import Concern
from omp.agent.tool import Output, ToolUse
from omp.features.hooks.settings import HOOKS
from omp.llm.failures import ModelError
from omp.llm.messages import AssistantMessage, UserMessage, text_of
from omp.workspace.sources import claude

if TYPE_CHECKING:
    from omp.features.hooks.runner import Runner

IDLE_SECONDS = 60


class ToolHooks(Extension):
    """The hooks that helpers run too. The other events are about the user's own conversation."""

    def __init__(self, host: Host, parent: "ToolHooks | None" = None) -> None:
        super().__init__(host)
        self._parent = parent
        self._runner: Runner | None = None
        self._has_begun = False
        self._judged: dict[str, ToolUse] = {}
        """The calls of this turn in their final form, by id."""

    def for_helper(self, host: Host) -> Extension:
        return ToolHooks(host, self)

    def changes_unnamed_files(self) -> bool:
        runner = self._find_runner()
        return runner is not None and runner.has_hooks()

    async def before_request(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            if self._is_subagent and (runner := self._find_runner()):
                await runner.start_subagent()
        if self._runner:
            self._runner.check_halt()

    async def before_tool(self, use: ToolUse) -> ToolUse:
        runner = self._find_runner()
        return await runner.guard(use) if runner else use

    async def concerns(self, use: ToolUse) -> Iterable[Concern]:
        if self._runner is None:
            return ()
        self._judged[use.call.id] = use
        return self._runner.questions(use)

    async def before_question(self, question: Question) -> None:
        use = self._judged.get(question.tool_call_id)
        if self._runner and use and use.call is question.call:  # and not a helper's call with the same id
            await self._runner.before_question(use)

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        return await self._runner.review(use, output) if self._runner else output

    async def after_turn(self, reply: AssistantMessage) -> None:
        self._judged.clear()
        if reply.calls or self.host.inbox.wants_turn or not (runner := self._find_runner()):
            return
        if self._parent is None:
            await runner.check_stop("Stop", text_of(reply.content))
        elif self._is_subagent:
            await runner.check_stop("SubagentStop", text_of(reply.content))

    @property
    def _is_subagent(self) -> bool:
        """The advisor is a helper too, but has no `message` tool."""
        return self._parent is not None and "message" in self.host.tools()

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
        self._is_conversing = False
        """The run has turned to the model, so it is more than a command such as `/compact`."""
        self._model_error = ""
        self._idling: asyncio.Task[None] | None = None

    async def start(self) -> None:
        if runner := self._find_runner():
            self._starting = self.host.background(runner.start())

    async def ready(self) -> None:
        if self._starting and not self._starting.done():
            await asyncio.wait([self._starting])  # an abort ends the waiting, not the work

    async def admit(self, message: UserMessage) -> None:
        if runner := self._find_runner():
            await runner.admit(message.typed)

    async def before_request(self) -> None:
        self._is_conversing = True
        self._model_error = ""
        await super().before_request()

    async def before_cut(self) -> str:
        trigger = "auto" if self._is_conversing else "manual"
        return await self._runner.before_cut(trigger) if self._runner else ""

    async def before_question(self, question: Question) -> None:
        await super().before_question(question)
        if self._runner and question.call:
            await self._runner.notify(
                "permission_prompt", f"omp needs your permission to use {question.call.name}"
            )

    async def on_error(self, error: ModelError) -> bool:
        self._model_error = str(error)
        return False

    async def after_run(self, outcome: Outcome) -> None:
        if self._runner and outcome == "failed" and self._model_error:
            await self._runner.report_failure(self._model_error)

    def on_event(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self._is_conversing = False
            self._model_error = ""
            if self._idling:
                self._idling.cancel()
        elif (
            isinstance(event, RunEnded)
            and self._runner
            and self._is_conversing
            and self.host.frontend.interactive
        ):
            self._idling = self.host.background(self._notify_when_idle(self._runner))

    async def _notify_when_idle(self, runner: "Runner") -> None:
        await asyncio.sleep(IDLE_SECONDS)
        await runner.notify("idle_prompt", "omp is waiting for your input")

    async def close(self) -> None:
        if self._runner:
            await self._runner.end()
