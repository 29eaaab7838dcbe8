"""Running the tool calls of one reply. Every call gets a result, even when cancelled."""

import asyncio
from itertools import groupby

from omp.agent import overflow
from omp.agent.events import ToolProgress, ToolStarted
from omp.agent.host import Host
from omp.agent.tool import Output, ToolContext, ToolUse
from omp.base.errors import OmpError, did_you_mean, explain
from omp.base.text import clean
from omp.llm.messages import Text, ToolCall, ToolResult

PARTIAL_OUTPUT_CHARS = 8000


async def run_calls(host: Host, calls: list[ToolCall]) -> None:
    """Neighbouring read-only calls run together; any other call runs alone, in order."""
    jobs = [_Job(host, call) for call in calls]
    try:
        for together, group in groupby(jobs, lambda job: len(jobs) > 1 and job.concurrent):
            if together:
                for ending in await asyncio.gather(*(job.run() for job in group), return_exceptions=True):
                    if ending:
                        raise ending
            else:
                for job in group:
                    await job.run()
    except asyncio.CancelledError:
        for job in jobs:
            job.interrupt()
        raise


class _Job:
    def __init__(self, host: Host, call: ToolCall) -> None:
        self._host, self._call = host, call
        self._title = call.name
        self._partial = ""
        self._output: Output | None = None
        self._started = self._answered = False

    @property
    def concurrent(self) -> bool:
        try:
            use = self._parse()
            return use.tool.concurrent(use.arguments)
        except (OmpError, OSError, ValueError):
            return False  # running it reports the problem

    async def run(self) -> None:
        try:
            output = await self._execute()
        except Exception as error:
            output = Output(explain(error), is_error=True)
        self._answer(output)

    def interrupt(self) -> None:
        if not self._answered:
            text = f"{self._partial}\n[Interrupted by the user]" if self._started else "Not run: interrupted."
            details = {"preview": self._partial[-2000:]}
            self._answer(self._output or Output(text.lstrip(), "interrupted", is_error=True, details=details))

    def _parse(self) -> ToolUse:
        call, tools = self._call, self._host.tools()
        if call.name not in tools:
            raise OmpError(f"There is no tool `{call.name}`.{did_you_mean(call.name, tools)}")
        if call.malformed:
            raise OmpError(
                f"Not run, because the arguments cannot be read: {call.malformed}. Send the call again."
            )
        if "\0" in str(call.arguments.get("path")) + str(call.arguments.get("command")):
            raise OmpError("A path or command cannot contain a NUL character.")
        return ToolUse(call, tools[call.name], tools[call.name].parse(call.arguments))

    async def _execute(self) -> Output:
        use = self._parse()
        self._title = use.title
        for extension in self._host.extensions:
            if (amended := await extension.before_tool(use)) is not use:
                use, self._title = amended, amended.title
        access = use.access
        self._host.emit(
            ToolStarted(use.call, self._title, access.tier, tuple(map(str, access.reads + access.writes)))
        )
        self._started = True
        self._output = await use.tool.run(use.arguments, ToolContext(use.call.id, self._progress))
        for extension in self._host.extensions:
            self._output = await extension.after_tool(use, self._output)
        return self._output

    def _progress(self, text: str) -> None:
        self._partial = (self._partial + text)[-PARTIAL_OUTPUT_CHARS:]
        self._host.emit(ToolProgress(self._call.id, text))

    def _answer(self, output: Output) -> None:
        self._answered = True
        text = Text(overflow.fit(clean(output.text), self._host) or "(no output)")
        details = {"title": clean(self._title[:500]), "outcome": clean(output.outcome), **output.details}
        self._host.record(
            ToolResult(self._call.id, self._call.name, (text, *output.images), output.is_error, details)
        )
