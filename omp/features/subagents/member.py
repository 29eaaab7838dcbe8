"""What a session gains by being a subagent: messages, subagents of its own, and a request budget."""

from collections.abc import Iterable
from typing import Any

from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.inbox import Timing
from omp.agent.tool import Tool
from omp.base.errors import OmpError
from omp.base.text import count
from omp.features.subagents.settings import REQUEST_BUDGET
from omp.llm.messages import AssistantMessage, note

WRAP_UP = "You have used your budget of requests. Stop now, and report what is done and what is not."


class Member(Extension):
    def __init__(self, host: Host, tools: list[Tool[Any]]) -> None:
        super().__init__(host)
        self._replies = 0
        self._tools = tools

    def for_helper(self, host: Host) -> Extension | None:
        return None

    def tools(self) -> Iterable[Tool[Any]]:
        return self._tools

    async def before_request(self) -> None:
        if self._replies >= 1.5 * self.host.settings[REQUEST_BUDGET]:
            raise OmpError(
                f"Stopped after {count(self._replies, 'reply', 'replies')} ({REQUEST_BUDGET.key})."
            )

    async def after_turn(self, reply: AssistantMessage) -> None:
        self._replies += 1
        if self._replies == self.host.settings[REQUEST_BUDGET]:
            self.host.inbox.push(note("request-budget", WRAP_UP), Timing.ASIDE)
