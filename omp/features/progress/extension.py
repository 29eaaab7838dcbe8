"""A turn makes progress if one of its calls is new, gives a new result, or waits for a job."""

import re

import msgspec

from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.inbox import Timing
from omp.agent.tool import ToolUse
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.llm.messages import AssistantMessage, ToolCall, ToolResult, UserMessage, note, text_of

WARN_AT = 3
STOP_AT = 20
STOP_FAILING_AT = 6
"""All three count turns in a row without progress."""
WARNING = (
    "You are repeating calls that gave the same results before. Do something else, or stop and say what "
    "blocks you. To wait for something, wait within one command. If this goes on, the run is stopped."
)


class Repetition(Extension):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._seen: set[int] = set()
        self._polling: set[str] = set()
        self._stale_turns = 0

    def on_prompt(self, message: UserMessage) -> UserMessage:
        self._seen.clear()
        self._stale_turns = 0
        return message

    async def before_tool(self, use: ToolUse) -> ToolUse:
        if use.tool.polls(use.arguments):
            self._polling.add(use.call.id)
        return use

    async def after_turn(self, reply: AssistantMessage) -> None:
        results = self._latest_results()
        marks = {_mark(call, results[call.id]) for call in reply.calls if call.id in results}
        has_waited = any(name in self._polling and not result.is_error for name, result in results.items())
        is_stale = bool(marks) and marks <= self._seen and not has_waited
        self._stale_turns = self._stale_turns + 1 if is_stale else 0
        self._seen |= marks
        self._polling.clear()
        is_failing = any(result.is_error for result in results.values())
        if self._stale_turns >= (STOP_FAILING_AT if is_failing else STOP_AT):
            names = one_line(", ".join(dict.fromkeys(call.name for call in reply.calls)), 60)
            raise OmpError(
                f"Stopped: the model repeated its calls ({names}) for {self._stale_turns} turns "
                "without progress. Tell it what to try instead."
            )
        if self._stale_turns == WARN_AT:
            self.host.inbox.push(note("no-progress", WARNING), Timing.ASIDE)

    def _latest_results(self) -> dict[str, ToolResult]:
        results = {}
        for message in reversed(self.host.log.messages):
            if isinstance(message, AssistantMessage):
                break
            if isinstance(message, ToolResult):
                results[message.tool_call_id] = message
        return results


def _mark(call: ToolCall, result: ToolResult) -> int:
    text = text_of(result.content)
    if result.is_error:  # times, process ids and temporary names differ each time
        text = re.sub(r"\b[a-f\d]{8,}\b|\d+", "0", text)
    return hash((call.name, msgspec.json.encode(call.arguments, order="sorted"), text))
