"""Notes when the agent's calls run, which later tells its files from the user's."""

from contextlib import ExitStack

from omp.agent.events import Event, MessageAdded
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import ToolUse
from omp.llm.messages import ToolResult
from omp.workspace import authorship


class Authorship(Extension):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._calls: dict[str, ExitStack] = {}
        self._settled = False

    async def before_tool(self, use: ToolUse) -> ToolUse:
        if use.access.tier == "read" or use.access.harmless or self.host.read_only:
            return use
        project = self.host.settings.project
        if not self._settled:
            self._settled = True
            authorship.settle(project)
        self._calls.setdefault(use.call.id, ExitStack()).enter_context(authorship.writing(project))
        return use

    def on_event(self, event: Event) -> None:
        match event:
            case MessageAdded(ToolResult(tool_call_id=call)) if call in self._calls:
                self._calls.pop(call).close()
