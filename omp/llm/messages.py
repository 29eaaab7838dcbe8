"""The conversation as values. Their JSON is also the session file's, in oh-my-pi's shapes."""

from collections.abc import Sequence
from typing import Any, Literal, TypeGuard

from msgspec import Struct, field

from omp.base.ids import now_ms


class Record(Struct, frozen=True, rename="camel", omit_defaults=True):
    """A frozen value with camelCase JSON."""


class Text(Record, frozen=True, tag="text"):
    text: str
    text_signature: str | None = None


class Thinking(Record, frozen=True, tag="thinking"):
    thinking: str
    thinking_signature: str | None = None


class RedactedThinking(Record, frozen=True, tag="redactedThinking"):
    data: str


class Image(Record, frozen=True, tag="image"):
    data: str
    mime_type: str


class ToolCall(Record, frozen=True, tag="toolCall"):
    id: str
    name: str
    arguments: dict[str, Any]
    thought_signature: str | None = None
    malformed: str | None = None
    """Why the arguments could not be read. Such a call is never run."""


Content = tuple[Text | Image, ...]
Block = Text | Thinking | RedactedThinking | ToolCall
StopReason = Literal["stop", "length", "toolUse", "error", "aborted"]


class Cost(Struct, frozen=True, rename="camel"):
    """US dollars: spent, in a `Usage`; per million tokens, as a model's price."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0
    total: float = 0


class Usage(Struct, frozen=True, rename="camel"):
    """`input` counts only tokens that were neither read from a cache nor written to one."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    total_tokens: int = 0
    cost: Cost = Cost()


class View(Record, frozen=True):
    """Something for the user to see. Each front end draws it in its own way."""

    title: str = ""
    body: str = ""
    style: Literal["line", "plain", "markdown", "diff", "card", "divider"] = "plain"


class UserMessage(Record, frozen=True, tag_field="role", tag="user"):
    """The first block is what the user typed; the others are what it brought along."""

    content: Content
    timestamp: int = field(default_factory=now_ms)

    @property
    def typed(self) -> str:
        return text_of(self.content[:1])


class CustomMessage(Record, frozen=True, tag_field="role", tag="custom"):
    """From omp rather than the user. The model gets `content`; the user sees only `view`."""

    custom_type: str
    content: Content
    view: View | None = None
    details: dict[str, Any] = {}
    timestamp: int = field(default_factory=now_ms)


class AssistantMessage(Record, frozen=True, tag_field="role", tag="assistant"):
    content: tuple[Block, ...]
    api: str
    provider: str
    model: str
    usage: Usage
    stop_reason: StopReason
    error_message: str | None = None
    timestamp: int = field(default_factory=now_ms)

    @property
    def calls(self) -> list[ToolCall]:
        return [block for block in self.content if isinstance(block, ToolCall)]

    @property
    def is_empty(self) -> bool:
        """Reasoning alone says nothing."""
        for block in self.content:
            if isinstance(block, ToolCall) or (isinstance(block, Text) and block.text.strip()):
                return False
        return True


class ToolResult(Record, frozen=True, tag_field="role", tag="toolResult"):
    tool_call_id: str
    tool_name: str
    content: Content
    is_error: bool
    details: dict[str, Any] = {}
    """Never sent to the model. Front ends show `title`, `outcome`, `diff` and `preview`."""
    timestamp: int = field(default_factory=now_ms)


Message = UserMessage | CustomMessage | AssistantMessage | ToolResult

SUMMARY = "compaction"
"""The type of the note that stands for compacted messages."""
LOADED_TOOLS = "loadedTools"
"""The key in a result's `details` that names the tools which requests carry from that result on."""


def text_of(blocks: tuple[Block | Image, ...]) -> str:
    return "\n\n".join(block.text for block in blocks if isinstance(block, Text) and block.text)


def note(custom_type: str, text: str, view: View | None = None, **details: Any) -> CustomMessage:
    return CustomMessage(custom_type, (Text(text),), view, details)


def is_note(message: Message, custom_type: str) -> TypeGuard[CustomMessage]:
    return isinstance(message, CustomMessage) and message.custom_type == custom_type


def latest_note(messages: Sequence[Message], custom_type: str) -> CustomMessage | None:
    return next((message for message in reversed(messages) if is_note(message, custom_type)), None)
