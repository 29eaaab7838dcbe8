"""Which hooks an event sets off, and what each is told."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

import msgspec

from omp.agent import overflow
from omp.agent.events import Progress
from omp.agent.host import Host
from omp.agent.inbox import Timing
from omp.agent.settings import APPROVAL_MODE
from omp.agent.tool import ToolUse
from omp.base.errors import OmpError, did_you_mean
from omp.base.text import one_line
from omp.features.hooks import handlers, protocol
from omp.features.hooks.handlers import Handler
from omp.features.hooks.protocol import Verdict
from omp.llm.messages import CustomMessage, View, note
from omp.workspace import trust
from omp.workspace.sources.claude import hooks as claude_hooks
from omp.workspace.sources.claude import tools as claude_tools
from omp.workspace.sources.claude.permissions import folders_of

VERSION = 1
PERMISSION_MODES = {"always-ask": "default", "write": "acceptEdits", "yolo": "bypassPermissions"}
Facts = dict[str, Any]


class Untrusted(OmpError):
    """The hook was not run, since its files changed."""


class Dispatcher:
    """Every hook gets the fields of Claude Code's contract. omp's own get theirs as well."""

    def __init__(self, host: Host, parent: "Dispatcher | None") -> None:
        self._host = host
        self._in_helper = parent is not None
        self._shared: list[Handler] = parent._shared if parent else []
        """The project's hooks, as of the last time that it was trusted."""
        self._reported: set[str] = set()
        self.halt = ""
        """Why a hook wants the run to end."""
        self.handlers()

    def handlers(self, *events: str) -> list[Handler]:
        settings = self._host.settings
        found = handlers.configured(settings)
        shared = [handler for handler in found if handler.shared]
        # If trust lapses, the guards must not vanish.
        if shared != self._shared and settings.trusted and trust.is_trusted(settings.project):
            self._shared = shared
        found = self._shared + [handler for handler in found if not handler.shared]
        return [handler for handler in found if handler.event in events]

    def facts_of_call(self, handler: Handler, use: ToolUse) -> Iterator[Facts]:
        """What the hook is to be told of a call, for each time that it must run."""
        host = self._host
        tool = use.tool
        arguments = msgspec.to_builtins(use.arguments)
        folders = folders_of(host.cwd, host.project, host.settings.project)
        for call in claude_tools.calls(tool.name, tool.remote, arguments, use.access.writes, host.cwd):
            name = next(filter(handler.fits, call.names), None)
            condition = handler.condition
            if name is None or (condition and not condition.covers(call, folders)):
                continue
            # Scripts that were written before `Task` became `Agent` match, and test for, the old name.
            if name != "Task":
                name = call.names[0]
            facts = {"tool_name": name, "tool_input": call.input, "tool_use_id": use.call.id}
            if not handler.own_event:
                yield facts
                continue
            yield facts | {"tool": _described(use, call, handler)}
            if not call.stands_for_one_file:
                return

    async def verdicts(
        self, event: str, subject: str, facts: Facts
    ) -> AsyncIterator[tuple[Handler, Verdict]]:
        """Run the hooks of an event that is about no call. The same command runs once."""
        ignores_matcher = event in ("UserPromptSubmit", "Stop")
        fitting = {h.command: h for h in self.handlers(event) if ignores_matcher or h.fits(subject)}
        for handler in fitting.values():
            yield handler, await self.attempt(handler, facts)

    async def attempt(self, handler: Handler, facts: Facts) -> Verdict:
        """Run a hook whose failure is only worth a warning."""
        try:
            return await self.run(handler, facts)
        except OmpError as error:
            self.warn(handler, str(error))
            return Verdict()

    async def run(self, handler: Handler, facts: Facts) -> Verdict:
        project = self._host.settings.project
        # Asked each time, since the model can edit a script between two calls.
        if handler.shared and not trust.is_trusted(project):
            raise Untrusted(
                "runs project files that are not trusted as they are now. The user can run `omp trust`."
            )
        try:
            trust.check_start(project, claude_hooks.from_project_root(handler.command), project.root)
        except OmpError as error:
            raise Untrusted(str(error)) from None
        if handler.in_background or handler.event == "Notification":
            self._host.background(self._run_aside(handler, facts))
            return Verdict()
        verdict = await self._execute(handler, facts)
        if verdict.halt:
            self.halt = f"Stopped by {handler.name}: {verdict.halt}"
        return verdict

    def warn(self, handler: Handler, problem: str) -> None:
        self._host.warn(f"On {handler.own_event or handler.event}, {handler.name} {one_line(problem, 300)}")

    def queue(self, handler: Handler, text: str, timing: Timing = Timing.ASIDE) -> None:
        if text:
            self._host.inbox.push(self.message(handler, text), timing)

    def message(self, handler: Handler, text: str) -> CustomMessage:
        event = handler.own_event or handler.event
        view = View(f"Hook ({event}): {one_line(text, 160)}", style="line")
        return note("hookMessage", f'<hook event="{event}">\n{overflow.fit(text, self._host)}\n</hook>', view)

    def warn_of_idle_guards(self) -> None:
        """A misspelt name would leave a guard silently idle. MCP tools may still be on their way."""
        tools = self._host.tools()
        names = [name for tool in tools.values() for name in claude_tools.names_of(tool.name, tool.remote)]
        for handler in self.handlers(*claude_hooks.TOOL_EVENTS):
            idle = [p for p in handler.tools if not any(handlers.names_tool(p, name) for name in names)]
            if not handler.own_event and not any(map(handler.fits, [*names, *claude_tools.EVERY_NAME])):
                idle = [handler.matcher]
            for pattern in idle:
                if pattern not in self._reported and "mcp_" not in pattern.lower():
                    self._reported.add(pattern)
                    hint = did_you_mean(pattern, tools if handler.own_event else names[::-1])
                    self._host.warn(
                        f"This session has no tool `{pattern}`, which {handler.name} names.{hint}"
                    )

    async def _run_aside(self, handler: Handler, facts: Facts) -> None:
        try:
            verdict = await self._execute(handler, facts)
        except OmpError as error:
            self.warn(handler, str(error))
        else:
            if handler.event != "Notification":
                self.queue(handler, verdict.block or verdict.message)

    async def _execute(self, handler: Handler, facts: Facts) -> Verdict:
        host = self._host
        key = f"hook {handler.command}"
        host.emit(Progress(key, f"Running {handler.name}"))
        try:
            verdict = await protocol.run(handler, self._common(handler) | facts, host.settings.project.root)
        finally:
            host.emit(Progress(key, ""))
        if verdict.notice:
            host.inform(one_line(verdict.notice, 1000))
        return verdict

    def _common(self, handler: Handler) -> Facts:
        host = self._host
        facts: Facts = {
            "hook_event_name": handler.event,
            "session_id": host.log.id,
            "transcript_path": host.log.path or "",
            "cwd": host.cwd,
            "permission_mode": "plan" if host.read_only else PERMISSION_MODES[host.settings[APPROVAL_MODE]],
        }
        if self._in_helper:
            facts["agent_id"] = host.log.id
        if handler.own_event:
            own = {"version": VERSION, "event": handler.own_event, "session": host.log.id}
            return own | {"transcript": host.log.path, "subagent": self._in_helper} | facts
        return facts


def _described(use: ToolUse, call: claude_tools.Call, handler: Handler) -> Facts:
    """A guard on `edit` or `write` sees each file of a patch as a call of that tool.

    Likewise, a guard on `bash` sees what is typed into a job.
    """
    if call.stands_for_job_input:
        return {"id": use.call.id, "name": "bash", "arguments": call.input}
    name = use.tool.name
    arguments = {use.tool.aliases.get(key, key): value for key, value in use.call.arguments.items()}
    if call.stands_for_one_file:
        plain = claude_tools.own_arguments(call.names[0].lower(), call.input)
        if handler.fits(name):
            arguments = plain | arguments
        else:
            name = call.names[0].lower()
            arguments = plain
    return {"id": use.call.id, "name": name, "arguments": arguments}
