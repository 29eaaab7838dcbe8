"""Choosing what is summarised, what is kept, and which requests stay word for word."""

from collections.abc import Sequence

from msgspec import Struct

from omp.agent.log.entries import Entry
from omp.features.compaction import tokens
from omp.llm.messages import AssistantMessage, CustomMessage, Message, ToolResult, UserMessage

SMALL_NOTE_TOKENS = 400


class Cut(Struct, frozen=True):
    older: list[Message]
    """All that comes before the cut."""
    requests: list[tuple[Entry, UserMessage]]
    """Those among them that stay all the same."""
    first_kept: Entry


def choose(said: Sequence[tuple[Entry, Message]], keep_tokens: float) -> Cut | None:
    """Keep the longest ending that fits, and the last exchange in any case. `None` if no cut would help."""
    messages = [message for _, message in said]
    live = _live_requests(messages, keep_tokens)
    half = sum(map(tokens.of_message, messages)) / 2  # a pass that was asked for should show for something
    for kept in (min(keep_tokens, half), 0):
        position = _position(messages, kept)
        if any(_is_substantial(messages[index]) for index in range(position) if index not in live):
            requests = [(said[index][0], live[index]) for index in sorted(live) if index < position]
            return Cut(messages[:position], requests, said[position][0])
    return None


def _is_substantial(message: Message) -> bool:
    least = SMALL_NOTE_TOKENS if isinstance(message, CustomMessage) else 1
    return tokens.of_message(message) >= least


def _position(messages: Sequence[Message], keep_tokens: float) -> int:
    call_of = _call_positions(messages)
    best = 0
    size = 0
    earliest_call = len(messages)
    has_exchange = False
    for index in reversed(range(len(messages))):
        message = messages[index]
        weight = tokens.of_message(message)
        size += weight
        if best and size > keep_tokens:
            break
        earliest_call = min(earliest_call, call_of.get(index, index))
        has_exchange |= weight > 0 and isinstance(message, UserMessage | AssistantMessage)
        if has_exchange and earliest_call == index and not isinstance(message, ToolResult):
            best = index
    return best


def _call_positions(messages: Sequence[Message]) -> dict[int, int]:
    """For the position of each result, that of its call."""
    waiting: dict[str, int] = {}
    positions = {}
    for index, message in enumerate(messages):
        if isinstance(message, AssistantMessage):
            waiting.update((call.id, index) for call in message.calls)
        elif isinstance(message, ToolResult) and message.tool_call_id in waiting:
            positions[index] = waiting.pop(message.tool_call_id)
    return positions


def _live_requests(messages: Sequence[Message], room: float) -> dict[int, UserMessage]:
    """The latest request and, as far as they fit, the unanswered ones that it steers or resumes."""
    unanswered: dict[int, UserMessage] = {}
    for index in reversed(range(len(messages))):
        message = messages[index]
        if isinstance(message, UserMessage):
            unanswered[index] = message
        elif unanswered and isinstance(message, AssistantMessage) and message.stop_reason == "stop":
            break
    latest_first = list(unanswered)
    live = latest_first[:1]
    for index in latest_first[1:][-1:] + latest_first[1:-1]:  # the task itself comes before its steers
        if (size := tokens.of_message(unanswered[index])) <= room:
            live.append(index)
            room -= size
    return {index: unanswered[index] for index in live}
