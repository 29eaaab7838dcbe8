"""Telling the agent's changes from other people's, by what was running when they were made."""

import os
import time
from enum import Enum, auto

from omp.features.undo.changes import Change
from omp.features.undo.reach import BRIEF_SECONDS, CLOCK_SLACK, Call

LONG_AGO = 1.0
MENTIONED = 1
NAMED = 2


class Author(Enum):
    AGENT = auto()
    UNKNOWN = auto()
    OTHER = auto()


class Activity:
    def __init__(self) -> None:
        self.calls: dict[object, Call] = {}
        """Those that have run since the last look at the files."""
        self.had_job = False
        """Whether a background job has."""
        self._past: list[Call] = []

    @property
    def is_opaque(self) -> bool:
        return self.had_job or any(call.opaque for call in self.calls.values())

    @property
    def busy_since(self) -> float:
        """When the oldest running call began. A job counts as having begun long ago."""
        running = [call.started for call in self.calls.values() if not call.ended]
        return min(running, default=LONG_AGO if self.had_job else 0)

    @property
    def earliest_start(self) -> float:
        """Of the calls, if nothing else of the agent's has run."""
        return 0 if self.had_job else min((call.started for call in self.calls.values()), default=0)

    def end(self, key: object) -> None:
        if (call := self.calls.get(key)) and not call.ended:
            call.ended = time.time()

    def retire(self, keys: list[object]) -> None:
        """All that these calls did has been seen."""
        self._past += [self.calls.pop(key) for key in keys]

    def judge(self, change: Change, since: float) -> tuple[Author, int]:
        """Who made a change that came after `since`, and how directly a call pointed at the file."""
        calls = list(self.calls.values())
        if any(change.name in call.writes for call in calls):
            return Author.AGENT, NAMED
        if not self.is_opaque:
            return Author.OTHER, 0
        base = os.path.basename(change.name)
        evidence = MENTIONED if any(base in call.command for call in calls) else 0
        moment = changed_at(change.name)
        # Bringing a file back overwrites nothing, and a file in a moved folder keeps its time.
        if change.after is None or change.is_folder or moment < max(since - CLOCK_SLACK, self.earliest_start):
            return Author.AGENT, evidence
        if any(call.opaque and call.is_at_edge(moment) for call in calls):
            return Author.AGENT, evidence
        if self.had_job and any(0 <= moment - call.started <= BRIEF_SECONDS for call in self._past[-10:]):
            return Author.AGENT, evidence  # the job that such a call has started
        return Author.UNKNOWN, evidence

    def may_have_run_git(self, moment: float) -> bool:
        """While a job or a long command of another kind runs, it is the user who stages and commits."""
        calls = (call for call in self.calls.values() if call.opaque)
        return any(b"git" in call.command or call.is_at_edge(moment) for call in calls)

    def judge_late(self, change: Change) -> tuple[Author, int]:
        """For a change that no look after a call has noticed."""
        moment = changed_at(change.name)
        for call in self._past:
            if call.opaque and call.started - CLOCK_SLACK <= moment <= call.ended:
                return Author.AGENT if call.is_at_edge(moment) else Author.UNKNOWN, 0
        return Author.OTHER, 0


def changed_at(name: bytes) -> float:
    """For a file that is gone: when the nearest folder that is left last changed."""
    while True:
        try:
            return os.lstat(name).st_ctime
        except OSError:
            name = os.path.dirname(name)
