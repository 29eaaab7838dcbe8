"""Stops each call that needs the user's consent, and asks for it."""

import asyncio
from typing import NoReturn

from omp.agent import grants
from omp.agent.frontend import Answer
from omp.agent.host import Host
from omp.agent.permissions import Concern, Grant
from omp.agent.tool import ToolUse
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.features.approvals import question
from omp.features.approvals.granted import is_plain_reading
from omp.features.approvals.policy import Policy


class Consent:
    def __init__(self, host: Host, parent: "Consent | None") -> None:
        """A session and its helpers share their state, so that the user is not asked the same thing twice."""
        self._host = host
        self._asking: asyncio.Lock = parent._asking if parent else asyncio.Lock()
        self._seen: set[Grant] = parent._seen if parent else set()
        """A yes to looking at a file or a site holds for the session, since the model then knows it."""
        self._refusals: dict[tuple[Grant, ...], Answer] = parent._refusals if parent else {}
        """A no to that holds for the calls that were waiting to ask the same."""

    async def obtain(self, use: ToolUse) -> None:
        raised = await self._host.concerns(use)
        concerns = Policy(self._host, use, self._seen).judge(raised)
        if not concerns:
            return
        if not self._host.frontend.interactive:
            self._deny(use, concerns)
        wanted = question.grants_for(concerns)
        earlier = self._refusals.get(wanted)
        async with self._asking:
            refusal = self._refusals.get(wanted)
            if refusal is earlier:
                refusal = await self._ask(use, raised)
        if refusal:
            reason = f": {refusal.text}" if refusal.text else "."
            raise OmpError(f"The user refused this call{reason}")

    def _deny(self, use: ToolUse, concerns: list[Concern]) -> NoReturn:
        reason = "; ".join(question.reasons(concerns))
        remedy = f"run omp in a terminal to approve it, or {question.remedy(concerns)}"
        self._host.warn(f"Denied `{one_line(use.title, 80)}`: {reason}. To allow it, {remedy}.")
        raise OmpError(f"Denied: {reason}, and nobody is here to approve it. The user can {remedy}.")

    async def _ask(self, use: ToolUse, raised: list[Concern]) -> Answer | None:
        """Returns the answer if it is a refusal."""
        concerns = Policy(self._host, use, self._seen).judge(raised)
        if not concerns:  # an answer to an earlier question covers this call by now
            return None
        answer = await self._host.ask(question.question_about(use, concerns)) or Answer()
        wanted = question.grants_for(concerns)
        looks = [grant for concern in concerns for grant in concern.grants if _only_looks(use, grant)]
        if answer.key not in grants.YES:
            if wanted and set(wanted) == set(looks):
                self._refusals[wanted] = Answer(answer.key, answer.text)  # each one is a new object
            return answer
        self._seen.update(looks)
        self._host.grants.keep(answer, wanted)
        return None


def _only_looks(use: ToolUse, grant: Grant) -> bool:
    return is_plain_reading(grant) or (grant[0] == "tool" and use.tool.name == "fetch")
