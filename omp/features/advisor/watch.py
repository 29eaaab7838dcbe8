"""Collects what the agent does, and has it reviewed in batches beside the conversation."""

import asyncio

from omp.agent.events import Event, MessageAdded, Progress, RunEnded
from omp.agent.host import Host
from omp.base.errors import OmpError
from omp.features.advisor.courier import CUSTOM_TYPE, Courier
from omp.features.advisor.reviewer import Reviewer
from omp.features.advisor.settings import SYNC_BACKLOG
from omp.llm.messages import AssistantMessage, CustomMessage, Message, UserMessage

CATCH_UP_SECONDS = 30
LAST_REVIEW_SECONDS = 120
MAX_DROPPED_BATCHES = 3


class Watch:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._courier = Courier(host)
        self._reviewer = Reviewer(host, self._courier)
        self._unseen: list[Message] = []
        self._reviewing: asyncio.Task[None] | None = None
        self._due = False
        self._unfinished = False
        self._backlog = 0
        """The turns whose review has not ended."""
        self._dropped = 0
        self._stale = False

    @property
    def halted(self) -> bool:
        return self._dropped >= MAX_DROPPED_BATCHES

    def status(self) -> str:
        if self.halted:
            return "advisor halted"
        return "advisor reviewing" if self._reviewing else "advisor"

    def on_event(self, event: Event) -> None:
        host = self._host
        match event:
            case MessageAdded(CustomMessage(custom_type)) if custom_type == CUSTOM_TYPE:
                pass
            case MessageAdded(message) if not self.halted:
                self._unseen.append(message)
                if isinstance(message, UserMessage):
                    self._courier.runs_started = 0
            case RunEnded():
                self._unfinished = False
                if not (host.inbox.wants_turn and host.may_start_turn):
                    self._courier.rescue()
                if not self._reviewing:
                    self._courier.release_held()

    def after_turn(self, reply: AssistantMessage) -> None:
        self._courier.answered = not reply.calls
        self._courier.cooldown = max(0, self._courier.cooldown - 1)
        if not self.halted:
            self._due = True
            self._unfinished = bool(reply.calls)
            self._backlog += 1
            self._reviewing = self._reviewing or self._host.background(self._review_all())

    def start_afresh(self) -> None:
        """The review under way may still end: it could hold a blocker."""
        self._stale = True

    async def before_request(self) -> None:
        self._courier.answered = False
        if 0 < self._host.settings[SYNC_BACKLOG] <= self._backlog:
            await self._wait(CATCH_UP_SECONDS)

    async def finish(self) -> None:
        """Print mode exits after this, so the review of the answer is awaited."""
        self._courier.closing = True
        if not await self._wait(LAST_REVIEW_SECONDS):
            self._host.warn(f"The advisor did not finish its review within {LAST_REVIEW_SECONDS} s.")

    async def close(self) -> None:
        self._courier.closing = True
        if self._reviewing:
            self._reviewing.cancel()
            await asyncio.wait([self._reviewing])
        await self._reviewer.close()
        self._courier.release_held()
        self._courier.rescue()

    async def _wait(self, seconds: float) -> bool:
        if self._reviewing:
            await asyncio.wait([self._reviewing], timeout=seconds)
        return self._reviewing is None

    async def _review_all(self) -> None:
        try:
            while self._due and not self.halted:
                await self._review_batch()
        finally:
            self._reviewing = None
            self._host.emit(Progress(CUSTOM_TYPE, ""))  # so that an idle screen redraws its status

    async def _review_batch(self) -> None:
        if self._stale:
            self._stale = False
            self._courier.forget()
            await self._reviewer.close()
        batch = self._unseen
        turns = self._backlog
        unfinished = self._unfinished
        self._unseen = []
        self._due = False
        self._courier.raised = 0
        try:
            await self._reviewer.review(batch, unfinished=unfinished)
            self._dropped = 0
        except OmpError as error:
            self._dropped += 1
            verdict = "has halted; /advisor on restarts it" if self.halted else "skipped a review"
            self._host.warn(f"The advisor {verdict}. {error}")
            await self._reviewer.close()  # its context may be the cause
        self._backlog -= turns
        if not unfinished or not (self._due or self._host.running):
            self._courier.release_held()
