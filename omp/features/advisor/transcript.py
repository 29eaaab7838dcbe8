"""The agent's messages as text for the advisor, within a size."""

from collections.abc import Sequence

from omp.base import jsonio
from omp.base.text import fair_share, shorten
from omp.features.advisor.courier import CUSTOM_TYPE
from omp.llm.messages import AssistantMessage, CustomMessage, Message, ToolResult, UserMessage, text_of

EARLIER_MESSAGES = 30
SHORTEST_EXCERPT = 300


def update(earlier: Sequence[Message], batch: Sequence[Message], room: int, *, unfinished: bool) -> str:
    """`earlier` is what happened before the advisor joined."""
    parts = [f"<work>\n{_render(batch, room)}\n</work>"]
    if earlier:
        old = earlier[:-EARLIER_MESSAGES]
        recent = earlier[-EARLIER_MESSAGES:]
        request = [message for message in old if isinstance(message, UserMessage)][-1:]
        parts.insert(0, f"<earlier>\n{_render([*request, *recent], room // 3)}\n</earlier>")
    return "\n".join([*parts, "The agent is still working." if unfinished else "The agent has stopped."])


def _render(messages: Sequence[Message], room: int) -> str:
    texts = list(filter(None, map(_describe, messages)))
    share = max(fair_share(texts, room), SHORTEST_EXCERPT)
    return shorten("\n\n".join(shorten(text, share) for text in texts), 2 * room)


def _describe(message: Message) -> str:
    text = text_of(message.content)
    match message:
        case AssistantMessage():
            calls = [f"[call {call.name}] {jsonio.dumps(call.arguments)}" for call in message.calls]
            return "\n".join([f"[agent] {text}", *calls] if text else calls)
        case ToolResult():
            return f"[{'error from' if message.is_error else 'result of'} {message.tool_name}] {text}"
        case CustomMessage():
            return "" if message.custom_type == CUSTOM_TYPE else f"[{message.custom_type}] {text}"
    return f"[user] {text}"
