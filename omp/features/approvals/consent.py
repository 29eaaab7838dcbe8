"""Stops each call that needs the user's consent, and asks for it."""

import asyncio
from typing import NoReturn

from omp.agent import grants
from omp.agent.extension import Extension
from omp.agent.frontend import Option, Question
from omp.agent.host import Host
from omp.agent.permissions import Concern
from omp.agent.settings import APPROVAL_MODE
from omp.agent.tool import ToolUse
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.features.approvals.policy import Policy
from omp.llm.messages import View


class Consent(Extension):
    def __init__(self, host: Host, asking: asyncio.Lock | None = None) -> None:
        super().__init__(host)
        self._asking = asking or asyncio.Lock()
        """Held while approval is sought, so that one "always" spares the calls behind it, in helpers too."""

    def for_helper(self, host: Host) -> Extension:
        return Consent(host, self._asking)

    def status(self) -> str:
        mode = self.host.settings[APPROVAL_MODE]
        return "" if mode == APPROVAL_MODE.default else mode

    async def before_tool(self, use: ToolUse) -> ToolUse:
        raised = await self.host.concerns(use)
        if concern := Policy(self.host).judge(use, raised):
            if not self.host.frontend.interactive:
                self._deny(use, concern)
            async with self._asking:
                # An answer to an earlier question may cover this call by now.
                if concern := Policy(self.host).judge(use, raised):
                    await self._ask(use, concern)
        return use

    def _deny(self, use: ToolUse, concern: Concern) -> NoReturn:
        remedy = f"run omp in a terminal to approve it, or {concern.remedy}"
        self.host.warn(f"Denied `{one_line(use.title, 80)}`: {concern.reason}. To allow it, {remedy}.")
        raise OmpError(f"Denied: {concern.reason}, and nobody is here to approve it. The user can {remedy}.")

    async def _ask(self, use: ToolUse, concern: Concern) -> None:
        host = self.host
        options = [Option("once", "Yes", "y"), Option("no", "No", "n")]
        if concern.grants:
            patterns = ", ".join(
                "this exact command" if kind == "exact command" else f"`{pattern}`"
                for kind, pattern in concern.grants
            )
            options.insert(1, Option("always", f"Always allow {patterns} in this project", "a"))
        detail = use.tool.preview(use.arguments) or View()
        answer = await host.ask(
            Question(
                f"Allow this? {concern.reason[0].upper()}{concern.reason[1:]}.",
                tuple(options),
                View(use.title, detail.body, detail.style),
                free_text="a reason to refuse",
                tool_call_id=use.call.id,
            )
        )
        if answer is None or answer.key not in ("once", "always"):
            raise OmpError(
                f"The user refused this call{f': {answer.text}' if answer and answer.text else '.'}"
            )
        if answer.key == "always":
            grants.add(host.project, concern.grants)
