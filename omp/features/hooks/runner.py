"""Which hooks an event sets off, and what their verdicts do."""

import fnmatch
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from omp.agent import overflow
from omp.agent.events import Progress
from omp.agent.host import Host
from omp.agent.inbox import Timing
from omp.agent.tool import Output, ToolUse
from omp.base.errors import OmpError, did_you_mean
from omp.base.text import one_line
from omp.features.hooks import protocol
from omp.features.hooks.protocol import Verdict
from omp.features.hooks.settings import HOOKS, Hook, HookEvent
from omp.llm.messages import CustomMessage, View, note
from omp.workspace import entrypoints, trust
from omp.workspace.sources.frontmatter import as_list

MAX_REFUSED_STOPS = 3


class Runner:
    def __init__(self, host: Host, parent: "Runner | None", *, in_helper: bool) -> None:
        self._host = host
        self._project = host.settings.project
        self._shared: list[Hook] = parent._shared if parent else []
        """The project's hooks, as of the last time that it was trusted."""
        self._in_helper = in_helper
        self._refused_stops = 0
        self._reported: set[str] = set()
        self._configured()

    async def guard(self, use: ToolUse) -> ToolUse:
        for hook in self._select("tool_call", use.tool.name):
            try:
                verdict = await self._run(hook, tool=_described(use))
            except OmpError as error:
                raise OmpError(f"Blocked: {_name(hook)} {error}") from None
            if verdict.block:
                raise OmpError(f"Blocked by {_name(hook)}: {verdict.reason}")
            if verdict.arguments is not None:
                try:
                    use = use.amended(use.call.arguments | verdict.arguments)
                except OmpError as error:
                    raise OmpError(f"Blocked: {_name(hook)} amended the call wrongly. {error}") from None
            self._queue(hook, verdict.message)
        return use

    async def review(self, use: ToolUse, output: Output) -> Output:
        result = {"text": output.text, "isError": output.is_error}
        async for hook, verdict in self._verdicts("tool_result", use, result=result):
            if verdict.result is not None:
                result["text"] = verdict.result
                output = msgspec.structs.replace(output, text=verdict.result)
            self._queue(hook, verdict.message)
        return output

    async def add_context(self, prompt: str) -> None:
        """A request is about to leave, so messages go straight to the log."""
        self._refused_stops = 0
        self._warn_of_unknown_tools()
        async for hook, verdict in self._verdicts("prompt", prompt=prompt):
            if verdict.message:
                self._host.record(self._message(hook, verdict.message))

    async def notify(self, event: HookEvent, **facts: Any) -> None:
        async for hook, verdict in self._verdicts(event, **facts):
            self._queue(hook, verdict.message)

    async def check_stop(self, answer: str) -> None:
        """A hook may send the model back to work, though not for ever."""
        async for hook, verdict in self._verdicts("stop", answer=answer):
            if not verdict.block:
                self._queue(hook, verdict.message)
            elif self._refused_stops < MAX_REFUSED_STOPS:
                self._refused_stops += 1
                self._queue(hook, verdict.reason, Timing.FOLLOW_UP)
                return
            else:
                self._host.warn(f"Stopping, although {_name(hook)} still objects: {one_line(verdict.reason)}")

    def _warn_of_unknown_tools(self) -> None:
        """A misspelt name would leave a guard silently idle. MCP tools may still be on their way."""
        tools = [name.lower() for name in self._host.tools()]
        for hook in self._configured():
            for pattern in _patterns(hook):
                if not (
                    pattern in self._reported or pattern.startswith("mcp_") or fnmatch.filter(tools, pattern)
                ):
                    self._reported.add(pattern)
                    hint = did_you_mean(pattern, tools)
                    self._host.warn(f"This session has no tool `{pattern}`, which {_name(hook)} names.{hint}")

    def _configured(self) -> list[Hook]:
        """The project's hooks come first, so that the user's guards judge a call in its final form."""
        layers = dict(self._host.settings.each(HOOKS))
        if self._host.settings.trusted:  # if trust lapses, the guards must not vanish
            self._shared = layers.pop("project", [])
        return [*self._shared, *(hook for own in layers.values() for hook in own)]

    def _select(self, event: HookEvent, tool: str = "") -> list[Hook]:
        hooks = (hook for hook in self._configured() if hook.event == event)
        return [hook for hook in hooks if not tool or _covers(hook, tool)]

    async def _verdicts(
        self, event: HookEvent, use: ToolUse | None = None, **facts: Any
    ) -> AsyncIterator[tuple[Hook, Verdict]]:
        """Run hooks whose failure is only worth a warning."""
        facts |= {"tool": _described(use)} if use else {}
        for hook in self._select(event, use.tool.name if use else ""):
            try:
                yield hook, await self._run(hook, **facts)
            except OmpError as error:
                self._host.warn(f"On {event}, {_name(hook)} {one_line(str(error), 300)}")

    async def _run(self, hook: Hook, **facts: Any) -> Verdict:
        host = self._host
        root = self._project.root
        # Asked each time, since the model can edit a script between two calls.
        runs_project_code = hook in self._shared or entrypoints.of_command(hook.command, root)
        if runs_project_code and not trust.is_trusted(self._project):
            raise OmpError(
                "runs project files that are not trusted as they are now. The user can run `omp trust`."
            )
        session = {"session": host.log.id, "transcript": host.log.path, "cwd": host.cwd}
        key = f"hook {hook.command}"
        host.emit(Progress(key, f"Running {_name(hook)}"))
        try:
            return await protocol.run(hook, {**session, "subagent": self._in_helper, **facts}, root)
        finally:
            host.emit(Progress(key, ""))

    def _queue(self, hook: Hook, text: str, timing: Timing = Timing.ASIDE) -> None:
        if text:
            self._host.inbox.push(self._message(hook, text), timing)

    def _message(self, hook: Hook, text: str) -> CustomMessage:
        view = View(f"Hook ({hook.event}): {one_line(text, 160)}", style="line")
        content = f'<hook event="{hook.event}">\n{overflow.fit(text, self._host)}\n</hook>'
        return note("hookMessage", content, view)


def _patterns(hook: Hook) -> list[str]:
    """Other agents list tools as `Edit|Write`, and a guard written so must not silently cover nothing."""
    return [pattern.strip().lower() for item in as_list(hook.tools) for pattern in item.split("|")]


def _covers(hook: Hook, tool: str) -> bool:
    return any(fnmatch.fnmatchcase(tool.lower(), pattern) for pattern in _patterns(hook))


def _name(hook: Hook) -> str:
    return f"the hook `{one_line(hook.command, 50)}`"


def _described(use: ToolUse) -> dict[str, Any]:
    return {"id": use.call.id, "name": use.tool.name, "arguments": use.call.arguments}
