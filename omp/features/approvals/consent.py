"""Stops each call that needs the user's consent, and asks for it."""

import asyncio
from typing import NoReturn

from omp.agent import grants
from omp.agent.frontend import Answer
from omp.agent.host import Host
from omp.agent.permissions import Concern
from omp.agent.tool import ToolUse
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.features.approvals import question
from omp.features.approvals.policy import Policy


class Consent:
    def __init__(self, host: Host, parent: "Consent | None") -> None:
        """A session and its helpers share their state, so that the user is not asked the same thing twice."""
        self._host = host
        self._asking: asyncio.Lock = parent._asking if parent else asyncio.Lock()
        self._sites: dict[str, Answer] = parent._sites if parent else {}
        """The latest answer about each. A yes holds for the session, a no for the calls that waited."""

    async def obtain(self, use: ToolUse) -> None:
        raised = await self._host.concerns(use)
        concerns = Policy(self._host, use).judge(raised)
        if not concerns:
            return
        if not self._host.frontend.interactive:
            self._deny(use, concerns)
        site = _site_of(use, concerns)
        earlier = self._sites.get(site)
        async with self._asking:
            answer = self._sites.get(site)
            if answer is None or (answer is earlier and not _is_yes(answer)):
                answer = await self._ask(use, raised)
            if site:
                self._sites[site] = answer
        if not _is_yes(answer):
            reason = f": {answer.text}" if answer.text else "."
            raise OmpError(f"The user refused this call{reason}")

    def _deny(self, use: ToolUse, concerns: list[Concern]) -> NoReturn:
        reason = "; ".join(question.reasons(concerns))
        remedy = f"run omp in a terminal to approve it, or {question.remedy(concerns)}"
        self._host.warn(f"Denied `{one_line(use.title, 80)}`: {reason}. To allow it, {remedy}.")
        raise OmpError(f"Denied: {reason}, and nobody is here to approve it. The user can {remedy}.")

    async def _ask(self, use: ToolUse, raised: list[Concern]) -> Answer:
        concerns = Policy(self._host, use).judge(raised)
        if not concerns:  # an answer to an earlier question covers this call by now
            return Answer("once")
        answer = await self._host.ask(question.question_about(use, concerns)) or Answer()
        if answer.key == "always":
            grants.add(self._host.project, question.grants_for(concerns))
        return answer


def _site_of(use: ToolUse, concerns: list[Concern]) -> str:
    """Empty unless the one thing to ask is whether a site may be fetched."""
    only_the_site = len(concerns) == 1 and not concerns[0].insists
    return use.access.scope if use.tool.name == "fetch" and only_the_site else ""


def _is_yes(answer: Answer) -> bool:
    return answer.key in ("once", "always")
