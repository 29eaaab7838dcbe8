"""All the subagents of one session: their names, their turn to work, and their reports."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from omp.agent import overflow
from omp.agent.host import Host
from omp.agent.log.entries import records
from omp.agent.tool import Output, ToolContext
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.features.subagents.settings import MAX_CONCURRENCY, MAX_TOTAL
from omp.features.subagents.subagent import ENTRY_TYPE, Subagent
from omp.features.subagents.task import Assignment, Kind


class Team:
    def __init__(self, root: Host, kinds: dict[str, Kind], unmerged: list[Path]) -> None:
        self.unmerged = unmerged
        """Where the work is kept that could not be merged."""
        self.root = root
        self.kinds = kinds
        self.members: dict[str, Subagent] = {}
        self.started = 0
        """Since the user's last prompt."""
        self.merging = asyncio.Lock()
        """Held while the user's tree is copied or patched, so that no copy has half of a patch."""
        # With one pool for all depths, agents that wait for their own subagents could take every slot.
        self._slots = defaultdict[int, asyncio.Semaphore](
            lambda: asyncio.Semaphore(root.settings[MAX_CONCURRENCY])
        )
        self._numbers = count(max((record["number"] for record in self._records().values()), default=0) + 1)

    async def run(
        self, parent: Host, depth: int, assignments: Sequence[Assignment], context: ToolContext
    ) -> Output:
        self._count_in(len(assignments))
        agents = [Subagent(self, parent, depth, next(self._numbers), each) for each in assignments]
        self.members |= {agent.name: agent for agent in agents}
        try:
            async with asyncio.TaskGroup() as group:
                for agent in agents:
                    group.create_task(agent.run(self._slots[depth]))
        except asyncio.CancelledError:
            context.progress(_reports(agents, parent))  # what was finished stays in the call's result
            raise
        done = sum(agent.state == "done" for agent in agents)
        outcome = "done" if done == len(agents) else f"{done} of {len(agents)} done"
        return Output(_reports(agents, parent), outcome, is_error=not done)

    def history(self) -> str:
        """Two lines for each subagent that has ended: what it did, and where its transcript is."""
        return "\n".join(
            f"{name} {record['state']} · {one_line(record['task'], 60)}\n"
            f"  {record['transcript'] or 'not saved'}"
            for name, record in self._records().items()
        )

    def _count_in(self, wanted: int) -> None:
        limit = self.root.settings[MAX_TOTAL]
        if self.started + wanted > limit:
            raise OmpError(
                f"Nothing was started: one prompt may start {limit} subagents in all ({MAX_TOTAL.key}), "
                f"and {limit - self.started} are left. Do the rest yourself."
            )
        self.started += wanted

    def _records(self) -> dict[str, dict[str, Any]]:
        return {record.key: record.data for record in records(self.root.log.entries, ENTRY_TYPE)}


def _reports(agents: list[Subagent], parent: Host) -> str:
    return "\n\n".join(
        f'<report from="{agent.name}" status="{agent.state}">\n'
        f"{overflow.fit(agent.report, parent, shares=len(agents))}\n</report>"
        for agent in agents
    )
