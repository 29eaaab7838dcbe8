"""The `message` tool, with which subagents talk to each other and to their parent."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Protocol

from omp.agent.host import Host
from omp.agent.inbox import Timing
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.base.errors import OmpError
from omp.base.text import clean, one_line
from omp.llm.messages import CustomMessage, View, is_note, note

INCOMING = "irc:incoming"
MAX_CHARS = 10_000
MAX_UNREAD = 100
WAIT_SECONDS = 120


class Peer(Protocol):
    """A subagent, as one that sends or gets messages."""

    name: str
    parent: Host
    host: Host | None
    news: asyncio.Event

    @property
    def active(self) -> bool: ...
    @property
    def report(self) -> str: ...
    def deliver(self, message: CustomMessage) -> None: ...


class MessageArguments(Arguments, frozen=True):
    to: Annotated[str, doc("An agent's name, `all` or `parent`")]
    text: str
    wait: Annotated[bool, doc("Wait for an answer")] = False


class SendMessage(Tool[MessageArguments]):
    name = "message"
    description = (
        "Send another agent something that it needs now, such as an interface you changed or a file you "
        "are about to edit."
    )
    delegates = True
    tier = "read"

    def __init__(self, host: Host, sender: Peer, members: Mapping[str, Peer]) -> None:
        self._members = members
        self._host = host
        self._sender = sender

    def subject(self, arguments: MessageArguments) -> str:
        return f"{arguments.to}: {arguments.text}"

    def polls(self, arguments: MessageArguments) -> bool:
        return arguments.wait

    async def run(self, arguments: MessageArguments, context: ToolContext) -> Output:
        sender = self._sender
        to = arguments.to.strip().lower()
        text = clean(arguments.text)
        if not 0 < len(text.strip()) <= MAX_CHARS:
            raise OmpError(f"A message has from 1 to {MAX_CHARS:,} characters.")
        view = View(f"{sender.name} → {to}: {one_line(text, 300)}", style="line")
        message = note(INCOMING, f'<message from="{sender.name}">\n{text}\n</message>', view)
        if to == "parent":
            _require_room(sender.parent, to)
            sender.parent.inbox.push(message, Timing.ASIDE)
            return Output("Sent. Your parent reads it with your report, so it cannot answer.", "sent")
        recipients = self._recipients(to)
        for recipient in recipients:
            _require_room(recipient.host, recipient.name)
        for recipient in recipients:
            recipient.deliver(message)
        receipt = f"Sent to {', '.join(recipient.name for recipient in recipients)}."
        if arguments.wait:
            await self._wait_for(recipients)
            receipt += " A message follows." if _unread(self._host) else " No answer came."
        return Output(receipt, "sent")

    def _recipients(self, to: str) -> list[Peer]:
        members = self._members
        others = [agent for agent in members.values() if agent.active and agent is not self._sender]
        if chosen := [agent for agent in others if to in ("all", agent.name)]:
            return chosen
        if to in members and not members[to].active:
            raise OmpError(f"Not sent: {to} has ended. Its report:\n{members[to].report}")
        raise OmpError(f"Not sent. You can write to: {', '.join([*(a.name for a in others), 'parent'])}.")

    async def _wait_for(self, recipients: list[Peer]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                while not _unread(self._host) and any(recipient.active for recipient in recipients):
                    self._sender.news.clear()
                    await self._sender.news.wait()


def _unread(host: Host) -> int:
    return sum(is_note(item.message, INCOMING) for item in host.inbox.items)


def _require_room(host: Host | None, name: str) -> None:
    if host and _unread(host) >= MAX_UNREAD:
        raise OmpError(f"Not sent: {name} has {MAX_UNREAD} unread messages.")
