"""One backend at work in one session: its tools, its part of the prompt, and what it does unasked."""

import asyncio

from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry, Entry, latest_data, message_in
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.text import count, prompt_beside
from omp.features.memory.backend import Services, open_backend
from omp.features.memory.item import Item, framed, listing
from omp.features.memory.marks import BACKEND_MARK, BRIEFING_MARK, RECALL_NOTE, recall_notes
from omp.features.memory.sidemodel import SessionModel
from omp.features.memory.tools import Recall, Reflect, Retain
from omp.llm.messages import AssistantMessage, CustomMessage, UserMessage, View, note, text_of

RECALL_DEADLINE_SECONDS = 2
RECALLED_ITEMS = 8
RECALLED_ITEM_CHARACTERS = 1200


class Attachment:
    def __init__(self, host: Host, *, is_switch: bool, follows_conversation: bool) -> None:
        self._host = host
        self._warned: set[str] = set()
        self._is_unresponsive = False
        self.backend = open_backend(Services(host.settings, SessionModel(host), self._report))
        self.tools = (Retain(self.backend, host), Recall(self.backend), Reflect(self.backend))
        self._follows_conversation = follows_conversation
        self._guidance = prompt_beside(__file__, "guidance")
        own = [] if is_switch else _since_switch(host.log.entries)
        # A resumed session keeps its prompt, and so the provider's cache.
        self._briefing: str | None = latest_data(own, BRIEFING_MARK)
        is_under_way = any(isinstance(m, AssistantMessage) and m.content for m in map(message_in, own))
        self._recall_due = self._follows_conversation and self.backend.recalls_unasked and not is_under_way
        self._recall: asyncio.Task[list[Item]] | None = None
        self._recalled = next((text_of(entry.content) for entry in recall_notes(own)), "")
        self.save_conversation()
        self._work = host.background(self.backend.work()) if self._follows_conversation else None

    def prompt(self) -> str:
        guidance = self._guidance if self._host.options.allows("recall") else ""
        return f"{guidance}\n{framed(self._briefing) if self._briefing else ''}".strip()

    def renew_briefing(self) -> None:
        try:
            briefing = self.backend.briefing()
        except (OmpError, OSError) as error:
            self._warn_once(explain(error))
            briefing = ""
        if briefing != self._briefing:
            self._briefing = briefing
            self._host.record(CustomEntry(BRIEFING_MARK, briefing))

    async def before_request(self) -> None:
        if self._briefing is None:
            self.renew_briefing()
        messages = self._host.log.messages
        if any(isinstance(message, UserMessage) for message in messages[-3:]):
            self.save_conversation()
        if self._recall_due:
            self._recall_due = False
            prompt = next((m.typed for m in reversed(messages) if isinstance(m, UserMessage)), "")
            self._recall = asyncio.create_task(self._recall_quietly(prompt))
            done, _ = await asyncio.wait([self._recall], timeout=RECALL_DEADLINE_SECONDS)
            if not done:
                self._warn_once(
                    "Memory is slow to answer; its matches will join a later request. See /memory status."
                )
                self._is_unresponsive = True
        if self._recall and self._recall.done():
            found = self._recall.result()
            self._recall = None
            if found:
                message = _recall_note(found)
                self._recalled = text_of(message.content)
                self._host.record(message)

    def save_conversation(self, *, flush: bool = False) -> None:
        if self._follows_conversation and self._host.log.path:
            try:
                self.backend.follow(self._host.log, flush=flush)
            except (OmpError, OSError) as error:
                self._warn_once(f"Memory cannot save this conversation: {explain(error)}")

    def before_cut(self) -> str:
        self.save_conversation(flush=True)
        return self._recalled

    async def close(self) -> None:
        self.save_conversation(flush=True)
        if tasks := [task for task in (self._recall, self._work) if task and task.cancel()]:
            await asyncio.wait(tasks)
        await self.backend.close()

    async def _recall_quietly(self, prompt: str) -> list[Item]:
        try:
            found = await self.backend.recall(prompt, RECALLED_ITEMS)
        except Exception as error:
            self._report(explain(error))
            return []
        self._is_unresponsive = False
        return [item for item in found if item.scope == "project" or item.text not in (self._briefing or "")]

    def _report(self, trouble: str) -> None:
        if not self._is_unresponsive:  # or the user has heard of this outage already
            self._warn_once(trouble)

    def _warn_once(self, text: str) -> None:
        """A warning's first line is its cause; the same cause is not told twice."""
        if (cause := text.partition("\n")[0]) not in self._warned:
            self._warned.add(cause)
            self._host.warn(text)


def _since_switch(entries: list[Entry]) -> list[Entry]:
    for index in reversed(range(len(entries))):
        if isinstance(entry := entries[index], CustomEntry) and entry.custom_type == BACKEND_MARK:
            return entries[index:]
    return entries


def _recall_note(found: list[Item]) -> CustomMessage:
    text = f"{prompt_beside(__file__, 'recalled')}\n{listing(found, RECALLED_ITEM_CHARACTERS)}"
    view = View(f"Recalled {count(len(found), 'memory', 'memories')}", style="line")
    return note(RECALL_NOTE, framed(text), view, recalled=[item.text for item in found])
