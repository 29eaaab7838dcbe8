"""The agent loop: deliver the inbox, ask the model, run its calls, repeat."""

import asyncio
from itertools import count

import msgspec

from omp.agent.calls import run_calls
from omp.agent.events import ReplyDiscarded
from omp.agent.extension import Extension, Restart
from omp.agent.host import Host
from omp.agent.inbox import Item, Timing
from omp.agent.log.entries import CustomEntry
from omp.agent.settings import FOLLOW_UP_MODE, STEERING_MODE
from omp.base.errors import OmpError
from omp.llm.failures import ModelError
from omp.llm.learned import REPAIR_RECORD, Repair
from omp.llm.listener import Listener
from omp.llm.messages import AssistantMessage, CustomMessage, UserMessage
from omp.llm.reply import Delta, Reply

MAX_CUT_REPLIES = 3


async def run(host: Host, extensions: Extension) -> None:
    """Work until the model stops and nothing is waiting. Raises `OmpError` if the work is unfinished."""
    working = False
    cut_replies = 0
    for turn in count(1):
        await _deliver(host, extensions, follow_ups=not working)
        reply = await _request(host, extensions)
        await run_calls(host, extensions, reply.calls)
        await extensions.after_turn(reply)
        working = bool(reply.calls)
        cut_replies = cut_replies + 1 if reply.stop_reason == "length" else 0
        if cut_replies >= (MAX_CUT_REPLIES if working else 1):
            raise OmpError("The reply was cut off at the model's length limit.")
        if not working and not host.inbox.wants_turn:
            return
        if turn == host.options.max_turns:
            raise OmpError(f"Stopped at the limit of --max-turns {turn}. Continue with `omp chat -c`.")


async def _deliver(host: Host, extensions: Extension, *, follow_ups: bool) -> None:
    """Move due items to the log. The move never awaits, so an item is always in exactly one of the two."""
    admitted: set[Item] = set()
    # While one is being admitted, the user may type more, or take some back.
    while waiting := [item for item in _due(host, follow_ups) if item not in admitted]:
        admitted.add(waiting[0])
        if isinstance(waiting[0].message, UserMessage):
            await extensions.admit(waiting[0].message)
    for item in _due(host, follow_ups):
        message = item.message
        if isinstance(message, UserMessage):
            message = extensions.on_prompt(message)
        host.record(message)
        host.inbox.remove(item)


def _due(host: Host, follow_ups: bool) -> list[Item]:
    inbox = host.inbox
    settings = host.settings
    due = inbox.due(Timing.STEER, all_typed=settings[STEERING_MODE] == "all")
    if follow_ups and not due:
        due = inbox.due(Timing.FOLLOW_UP, all_typed=settings[FOLLOW_UP_MODE] == "all")
    return inbox.due(Timing.ASIDE, all_typed=True) + due


async def _request(host: Host, extensions: Extension) -> AssistantMessage:
    while True:
        await extensions.before_request()
        stream = _Stream(host, extensions)
        try:
            reply = await host.client.complete(host.next_request(), stream)
            extensions.on_reply(reply)
        except Restart:
            stream.discard()
            await _deliver(host, extensions, follow_ups=False)
        except asyncio.CancelledError:
            host.record(stream.reply.unfinished("aborted"))
            raise
        except ModelError as error:
            host.record(stream.reply.unfinished("error", str(error)))
            if not await extensions.on_error(error):
                raise
        else:
            host.record(reply)
            return reply


class _Stream(Listener):
    def __init__(self, host: Host, extensions: Extension) -> None:
        self._host = host
        self._extensions = extensions
        self.reply = Reply(host.model)

    def on_attempt(self, reply: Reply) -> None:
        self.discard()
        self.reply = reply

    def on_delta(self, delta: Delta) -> None:
        self._extensions.on_delta(delta)
        self._host.emit(delta)

    def on_retry(self, notice: str) -> None:
        self.discard()
        self._host.warn(notice)

    def on_note(self, note: CustomMessage) -> None:
        self._host.record(note)

    def on_repair(self, selector: str, repair: Repair) -> None:
        data = {"model": selector, "repair": msgspec.to_builtins(repair)}
        self._host.record(CustomEntry(REPAIR_RECORD, data, key=f"{selector} {repair.lasts}"))

    def discard(self) -> None:
        if self.reply.parts:
            self._host.emit(ReplyDiscarded())
        self.reply = Reply(self._host.model)
