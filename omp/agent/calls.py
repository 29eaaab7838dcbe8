"""Running the tool calls of one reply. Every call gets a result, even when cancelled."""

import asyncio
import os
from collections.abc import Callable
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from omp.agent import overflow
from omp.agent.events import ToolProgress, ToolStarted
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.report import Report, Touched
from omp.agent.tool import Output, Tool, ToolContext, ToolUse
from omp.base.errors import OmpError, did_you_mean
from omp.base.ids import short_id
from omp.base.reporting import explain
from omp.base.text import clean, one_line
from omp.llm.messages import Text, ToolCall, ToolResult

PARTIAL_OUTPUT_CHARS = 8000


async def run_calls(host: Host, extensions: Extension, calls: list[ToolCall]) -> None:
    """Neighbouring read-only calls run together; any other call runs alone, in order."""
    jobs = [_Job(host, extensions, call) for call in calls]
    try:
        for together, group in groupby(jobs, lambda job: len(jobs) > 1 and job.concurrent):
            if together:
                for ending in await asyncio.gather(
                    *(job.run_in_turn() for job in group), return_exceptions=True
                ):
                    if ending:
                        raise ending
            else:
                for job in group:
                    await job.run()
    except asyncio.CancelledError:
        for job in jobs:
            job.interrupt()
        raise


async def use_tool(host: Host, extensions: Extension, name: str, arguments: dict[str, Any]) -> Output:
    """Run a call that no reply made. It passes every guard, and is neither logged nor shown."""
    call = ToolCall(f"omp_{short_id()}", name, arguments)
    use = await extensions.before_tool(ToolUse.of(call, _tool_for(host, call)))
    return await extensions.after_tool(use, await _run(use, lambda text: None))


def _tool_for(host: Host, call: ToolCall) -> Tool[Any]:
    tools = host.tools()
    if call.name not in tools:
        raise OmpError(f"There is no tool `{call.name}`.{did_you_mean(call.name, tools)}")
    if call.malformed:
        raise OmpError(
            f"Not run, because the arguments cannot be read: {call.malformed}. Send the call again."
        )
    return tools[call.name]


async def _run(use: ToolUse, progress: Callable[[str], None]) -> Output:
    access = use.access
    output = await use.tool.run(use.arguments, ToolContext(use.call.id, progress, access))
    if output.is_error or output.touched != Touched():
        return output
    return replace(output, touched=Touched(tuple(filter(os.path.isfile, access.reads)), access.writes))


class _Job:
    def __init__(self, host: Host, extensions: Extension, call: ToolCall) -> None:
        self._extensions = extensions
        self._host = host
        self._call = call
        self._title = call.name
        self._partial = ""
        self._output: Output | None = None
        self._ignored: list[str] = []
        self._started = False
        self._answered = False

    @property
    def concurrent(self) -> bool:
        try:
            tool = _tool_for(self._host, self._call)
            return tool.concurrent(tool.parse(tool.respell(self._call.arguments)))
        except (OmpError, OSError, ValueError):
            return False  # running it reports the problem

    async def run_in_turn(self) -> None:
        """Each running call holds open files, of which a process has only so many."""
        if _tool_for(self._host, self._call).delegates:
            await self.run()
        else:
            async with self._host.call_places:
                await self.run()

    async def run(self) -> None:
        try:
            output = await self._execute()
        except Exception as error:
            output = Output(explain(error), is_error=True)
        self._answer(output)

    def interrupt(self) -> None:
        if self._answered:
            return
        cause = "by the user" if self._host.interrupted else "at the run's time limit"
        text = f"{self._partial}\n[Interrupted {cause}]" if self._started else "Not run: interrupted."
        self._answer(
            self._output or Output(text.lstrip(), "interrupted", is_error=True, preview=self._partial[-2000:])
        )

    async def _execute(self) -> Output:
        tool = _tool_for(self._host, self._call)
        self._ignored = tool.ignored(tool.respell(self._call.arguments))
        use = ToolUse.of(self._call, tool)
        self._title = use.title
        use = await self._extensions.before_tool(use)
        self._title = use.title
        access = use.access
        self._host.emit(
            ToolStarted(use.call, use.title, access.tier, tuple(map(str, access.reads + access.writes)))
        )
        self._started = True
        self._output = await _run(use, self._progress)  # it stands if the user interrupts what follows
        self._output = await self._extensions.after_tool(use, self._output)
        return self._output

    def _progress(self, text: str) -> None:
        self._partial = (self._partial + text)[-PARTIAL_OUTPUT_CHARS:]
        self._host.emit(ToolProgress(self._call.id, text))

    def _answer(self, output: Output) -> None:
        self._answered = True
        text = overflow.fit(clean(output.text), self._host) or "(no output)"
        if self._ignored:
            names = one_line(", ".join(self._ignored), 300)
            text += f"\n[Ignored, since {self._call.name} has no such argument: {names}]"
        report = Report(
            title=clean(self._title[:500]),
            outcome=clean(output.outcome),
            diff=clean(output.diff),
            preview=clean(output.preview),
            todos=output.todos,
            read_files=tuple(clean(str(path)) for path in output.touched.read),
            modified_files=tuple(clean(str(path)) for path in output.touched.changed),
        )
        details = report.as_details() | output.details
        self._host.record(
            ToolResult(self._call.id, self._call.name, (Text(text), *output.images), output.is_error, details)
        )
