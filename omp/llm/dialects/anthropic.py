"""Anthropic Messages."""

from typing import Any

import msgspec
from msgspec import Struct

from omp.base import jsonio
from omp.llm.dialects import THINKING_BUDGETS, Decoder, Dialect
from omp.llm.failures import ModelError, classify, stopped_by_policy
from omp.llm.messages import (
    LOADED_TOOLS,
    AssistantMessage,
    Block,
    Image,
    Message,
    RedactedThinking,
    Text,
    Thinking,
    ToolResult,
)
from omp.llm.reply import Kind, Part, Reply
from omp.llm.request import Request, ToolSpec

DEFAULT_OUTPUT_LIMIT = 32_000  # the field is mandatory
CACHE_MARKER = {"cache_control": {"type": "ephemeral"}}


class AnthropicMessages(Dialect):
    adds_tools_late = True

    def url(self) -> str:
        return f"{self.model.base_url.removesuffix('/v1')}/v1/messages"

    def listing_url(self) -> str:
        return self.url().removesuffix("messages") + "models?limit=1000"

    def own_headers(self) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"}

    def is_cached(self, request: Request) -> bool:
        """A lone question is not: writing to the cache costs extra."""
        return bool(request.tools and self.model.compat.get("promptCache", True))

    def options(self, request: Request) -> dict[str, Any]:
        model = self.model
        limit = request.output_limit or min(DEFAULT_OUTPUT_LIMIT, model.context_window // 4)
        # At the top level the marker follows the history's end. The one on the system prompt
        # keeps that and the tools cached for other sessions.
        marker = CACHE_MARKER if self.is_cached(request) else {}
        options: dict[str, Any] = {"model": model.id, "stream": True, "max_tokens": limit, **marker}
        if request.system:
            options["system"] = [{"type": "text", "text": request.system, **marker}]
        if request.tools:
            options["tools"] = [self._tool(tool) for tool in request.tools]
        return options | self._thinking(limit)

    def turn(self, messages: list[Message]) -> list[Any]:
        blocks: list[dict[str, Any]] = []
        for message in messages:
            if isinstance(message, ToolResult):
                blocks.append(_result(message))
            else:
                blocks += filter(None, map(_block, message.content))
        role = "assistant" if isinstance(messages[0], AssistantMessage) else "user"
        return [{"role": role, "content": blocks}]

    def decoder(self, reply: Reply, request: Request) -> Decoder:
        return _Stream(reply).decode

    def _tool(self, spec: ToolSpec) -> dict[str, Any]:
        tool: dict[str, Any] = {"name": spec.name, "description": spec.description}
        tool["input_schema"] = _root(spec.parameters)
        if self.model.compat.get("eagerToolStreaming"):
            tool["eager_input_streaming"] = True
        if spec.name in self.late_tools:  # it then counts from where a result refers to it
            tool["defer_loading"] = True
        return tool

    def _thinking(self, limit: int) -> dict[str, Any]:
        compat = self.model.compat
        level = self.model.effort
        shown = {"thinking": {"type": "adaptive", "display": "summarized"}}
        if level == "auto":  # such a model would think unseen
            return shown if self.model.reasoning and compat.get("thinksByDefault") else {}
        if level == "off":
            return {"thinking": {"type": "between_tools" if compat.get("thinksBetweenTools") else "disabled"}}
        if compat.get("adaptiveThinking"):
            return {**shown, "output_config": {"effort": "low" if level == "minimal" else level}}
        budget = min(THINKING_BUDGETS[level], limit * 3 // 4)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= 1024 else {}


def _root(schema: dict[str, Any]) -> dict[str, Any]:
    """The root must be an object, and no union. A tool checks its arguments itself anyway."""
    return {k: v for k, v in schema.items() if k not in ("anyOf", "oneOf", "allOf")} | {"type": "object"}


def _result(result: ToolResult) -> dict[str, Any]:
    # The API takes no text beside references. It shows the model the tools' definitions in their place.
    references = [{"type": "tool_reference", "tool_name": tool.name} for tool in result.details[LOADED_TOOLS]]
    content = references or list(filter(None, map(_block, result.content)))
    return {
        "type": "tool_result",
        "tool_use_id": result.tool_call_id,
        "content": content,
        "is_error": result.is_error,
    }


def _block(block: Block | Image) -> dict[str, Any] | None:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text} if block.text.strip() else None
    if isinstance(block, Image):
        return {
            "type": "image",
            "source": {"type": "base64", "media_type": block.mime_type, "data": block.data},
        }
    if isinstance(block, Thinking):
        signed = {"type": "thinking", "thinking": block.thinking, "signature": block.thinking_signature}
        return signed if block.thinking_signature else None
    if isinstance(block, RedactedThinking):
        return {"type": "redacted_thinking", "data": block.data}
    return {"type": "tool_use", "id": block.id, "name": block.name, "input": block.arguments}


class _Piece(Struct):
    """The start of a block, or a delta: they share their fields."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str = ""
    name: str = ""
    input: Any = None
    stop_reason: str | None = None
    stop_details: dict[str, Any] | None = None


class _Message(Struct):
    usage: dict[str, Any] | None = None


class _Event(Struct):
    type: str = ""
    index: int = 0
    delta: _Piece | None = None
    content_block: _Piece | None = None
    message: _Message | str | None = None
    usage: dict[str, Any] | None = None
    error: Any = None


_EVENT = msgspec.json.Decoder(_Event)
_KINDS: dict[str, Kind] = {
    "text": "text",
    "thinking": "thinking",
    "redacted_thinking": "thinking",
    "tool_use": "tool",
}
_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class _Stream:
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._open: dict[int, Part] = {}
        self._counts = dict.fromkeys(_COUNTS, 0)

    def decode(self, data: str) -> None:
        event = jsonio.decode(data, _EVENT)
        if event.type == "content_block_delta":
            if event.delta and (part := self._open.get(event.index)):
                _extend(part, event.delta)
        elif event.error or event.type == "error":
            raise classify(data)
        elif event.content_block:
            self._start(event.index, event.content_block)
        elif isinstance(event.message, _Message):
            self._count(event.message.usage)
        elif event.type == "message_delta":
            self._count(event.usage)
            if event.delta and event.delta.stop_reason:
                self._finish(event.delta.stop_reason, event.delta.stop_details or {})
        elif event.type == "ping":
            self._reply.signs_of_life += 1
        elif event.type == "message_stop":
            self._reply.stop_reason = self._reply.stop_reason or "stop"
            self._reply.ended = True

    def _start(self, index: int, block: _Piece) -> None:
        if block.type not in _KINDS:
            return
        part = self._reply.open(_KINDS[block.type])
        self._open[index] = part
        part.id = block.id
        part.name = block.name
        part.redacted = block.type == "redacted_thinking"
        part.signature = block.data
        _extend(part, block)
        if block.input:  # usually an empty placeholder, but some gateways send the call whole
            part.pieces.append(jsonio.dumps(block.input))

    def _count(self, usage: dict[str, Any] | None) -> None:
        """Counts are cumulative, so a later one replaces an earlier one."""
        self._counts |= {name: usage[name] for name in _COUNTS if usage and isinstance(usage.get(name), int)}
        self._reply.count(*self._counts.values())

    def _finish(self, reason: str, details: dict[str, Any]) -> None:
        if reason == "refusal":
            raise stopped_by_policy(details.get("category") or reason, details.get("explanation"))
        if reason == "schema_enforcement_failed":
            raise ModelError("The model wrote a malformed tool call.", "bad_call")
        cut = reason in ("max_tokens", "model_context_window_exceeded")
        self._reply.stop_reason = "length" if cut else "stop"


def _extend(part: Part, piece: _Piece) -> None:
    if text := piece.text or piece.thinking or piece.partial_json:
        part.pieces.append(text)
    if piece.signature:
        part.signature = (part.signature or "") + piece.signature
