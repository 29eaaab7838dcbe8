"""OpenAI Responses, without server-side state: each request carries the whole history.

A block's signature is the JSON of what its item needs to be replayed, besides the text.
"""

from typing import Any

import msgspec
from msgspec import Struct

from omp.base import jsonio, secrets
from omp.llm.dialects import CacheCounts, Decoder, Dialect, data_url
from omp.llm.failures import classify, names_policy, stopped_by_policy
from omp.llm.messages import (
    LOADED_TOOLS,
    AssistantMessage,
    Content,
    Image,
    Message,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    text_of,
)
from omp.llm.reply import Kind, Part, Reply
from omp.llm.request import Request, ToolSpec

SMALLEST_OUTPUT_LIMIT = 16


class Responses(Dialect):
    history_field = "input"
    adds_tools_late = True

    def url(self) -> str:
        return f"{self.model.base_url}/responses"

    def options(self, request: Request) -> dict[str, Any]:
        model = self.model
        options: dict[str, Any] = {"model": model.id, "stream": True, "store": False}
        options["prompt_cache_key"] = request.session_id
        if request.output_limit:
            options["max_output_tokens"] = max(request.output_limit, SMALLEST_OUTPUT_LIMIT)
        if model.reasoning:
            options["include"] = ["reasoning.encrypted_content"]
            if reasoning := self._reasoning():
                options["reasoning"] = reasoning
        if request.system:
            options["instructions"] = request.system
        if request.tools:
            options["tools"] = [_tool(tool) for tool in request.tools if tool.name not in self.late_tools]
        return options

    def turn(self, messages: list[Message]) -> list[Any]:
        items: list[dict[str, Any]] = []
        loaded: list[ToolSpec] = []
        for message in messages:
            if isinstance(message, AssistantMessage):
                items += _reply_items(message)
            elif isinstance(message, ToolResult):
                plain = not any(isinstance(block, Image) for block in message.content)
                output = text_of(message.content) if plain else _input(message.content)
                items.append(
                    {"type": "function_call_output", "call_id": message.tool_call_id, "output": output}
                )
                loaded += message.details[LOADED_TOOLS]
            else:
                items.append({"type": "message", "role": "user", "content": _input(message.content)})
        if loaded:
            after_results = sum(item["type"] == "function_call_output" for item in items)
            tools = [_tool(tool) for tool in loaded]
            items.insert(after_results, {"type": "additional_tools", "role": "developer", "tools": tools})
        return items

    def decoder(self, reply: Reply, request: Request) -> Decoder:
        return _Stream(reply, request.output_limit).decode

    def _reasoning(self) -> dict[str, str]:
        level = self.model.effort
        if level == "off":
            return {"effort": "none"}
        summary = {"summary": "auto"} if self.model.compat.get("reasoningSummary", True) else {}
        return summary if level == "auto" else {"effort": level, **summary}


def _tool(tool: ToolSpec) -> dict[str, Any]:
    return {"type": "function", **msgspec.structs.asdict(tool), "strict": False}


def _input(content: Content) -> list[dict[str, Any]]:
    return [
        {"type": "input_text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
        for block in content
    ]


def _reply_items(reply: AssistantMessage) -> list[dict[str, Any]]:
    """Reasoning and the item after it are accepted only together, or else without that item's id."""
    items: list[dict[str, Any]] = []
    reasoning: list[dict[str, Any]] = []
    keep_ids = False
    for block in reply.content:
        if isinstance(block, Thinking):
            item = _signed(block.thinking_signature)
            keep_ids = bool(item.get("encrypted_content") or item.get("content"))
            if keep_ids:
                reasoning.append(item)
            continue
        if isinstance(block, ToolCall):
            item = {"type": "function_call", "call_id": block.id, "name": block.name}
            item |= {"arguments": jsonio.dumps(block.arguments), **_signed(block.thought_signature)}
        elif isinstance(block, Text) and block.text:
            item = {"type": "message", "role": "assistant", "content": block.text}
            item |= {
                key: value for key, value in _signed(block.text_signature).items() if key in ("id", "phase")
            }
            if keep_ids and "id" in item:
                content = [{"type": "output_text", "text": block.text, "annotations": []}]
                item |= {"content": content, "status": "completed"}
        else:
            continue
        if not keep_ids:
            item.pop("id", None)
        items += [*reasoning, item]
        reasoning = []
    return items


def _signed(signature: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = jsonio.loads(signature) if signature and signature.startswith("{") else {}
    return fields


class _Item(Struct):
    type: str = ""
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    phase: str | None = None
    content: list[dict[str, Any]] | None = None
    summary: list[dict[str, Any]] | None = None
    encrypted_content: str | None = None


class _Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_details: CacheCounts | None = None


class _Response(Struct):
    output: list[_Item] | None = None
    usage: _Usage | None = None
    incomplete_details: dict[str, Any] | None = None
    error: Any = None


class _Event(Struct):
    type: str = ""
    delta: Any = None
    output_index: int | None = None
    item_id: str | None = None
    summary_index: int = 0
    item: _Item | None = None
    response: _Response | None = None
    error: Any = None


_EVENT = msgspec.json.Decoder(_Event)
_ITEM_KINDS: dict[str, Kind] = {"message": "text", "reasoning": "thinking", "function_call": "tool"}
_DELTA_KINDS: dict[str, Kind] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "thinking",
    "response.reasoning_text.delta": "thinking",
    "response.function_call_arguments.delta": "tool",
}


class _Stream:
    def __init__(self, reply: Reply, output_limit: int | None) -> None:
        self._reply = reply
        self._output_limit = output_limit
        self._parts: dict[str | int | None, Part] = {}

    def decode(self, data: str) -> None:
        event = jsonio.decode(data, _EVENT)
        if kind := _DELTA_KINDS.get(event.type):
            part = self._parts.get(event.item_id)
            if part is None or part.kind != kind:
                part = self._part(kind, event.output_index, event.item_id)
            if isinstance(event.delta, str):
                part.pieces.append(event.delta)
        elif event.error or event.type == "error":
            raise classify(data)
        elif event.item:
            self._take(event.item, event.output_index, done=event.type == "response.output_item.done")
        elif event.type == "response.reasoning_summary_part.added" and event.summary_index:
            self._part("thinking", event.output_index, event.item_id).pieces.append("\n\n")
        elif event.type in ("response.completed", "response.incomplete", "response.failed"):
            self._finish(event.type, event.response or _Response())

    def _part(self, kind: Kind, index: int | None, *ids: str | None) -> Part:
        """An item's part. llama.cpp sends no index, Ollama repeats one, and gateways change ids."""
        keys = [key for key in (*ids, index) if key is not None]
        known = (self._parts[key] for key in keys if key in self._parts and self._parts[key].kind == kind)
        part = next(known, None) or (self._reply.open(kind) if keys else self._reply.current(kind))
        self._parts |= dict.fromkeys(keys, part)
        return part

    def _take(self, item: _Item, index: int | None, *, done: bool) -> None:
        if (kind := _ITEM_KINDS.get(item.type)) is None:
            return
        if kind == "tool" and index in self._parts and self._parts[index].id not in ("", item.call_id):
            del self._parts[index]
        part = self._part(kind, index, item.id, item.call_id)
        part.id = item.call_id or part.id
        part.name = item.name or part.name
        if not done:
            return
        # The finished item is the authority: it may hold more than was streamed.
        whole = _text(item)
        streamed = "".join(part.pieces)
        if whole.startswith(streamed):
            part.pieces.append(whole[len(streamed) :])
        elif whole:
            part.pieces = [whole]
            part.reported = 1
        part.signature = _signature(item)

    def _finish(self, outcome: str, response: _Response) -> None:
        reply = self._reply
        usage = response.usage or _Usage()
        details = usage.input_tokens_details or CacheCounts()
        read = details.cached_tokens or 0
        written = details.cache_write_tokens or 0
        reply.count(usage.input_tokens - read - written, usage.output_tokens, read, written)
        if outcome == "response.failed" or response.error:
            raise classify(jsonio.dumps({"error": response.error or "the response failed"}))
        if names_policy(reason := str((response.incomplete_details or {}).get("reason"))):
            raise stopped_by_policy(reason)
        if not reply.parts:
            for index, item in enumerate(response.output or ()):
                self._take(item, index, done=True)
        # llama.cpp and Ollama say `completed` even when a limit cut the reply short.
        at_limit = self._output_limit is not None and usage.output_tokens >= self._output_limit
        at_limit |= 0 <= reply.model.context_window - reply.usage.total_tokens <= 1
        reply.stop_reason = "length" if at_limit or outcome == "response.incomplete" else "stop"
        reply.ended = True


def _text(item: _Item) -> str:
    if item.type == "function_call":
        return item.arguments or ""
    pieces = (
        str(piece.get("text") or piece.get("refusal") or "") for piece in item.summary or item.content or ()
    )
    return ("\n\n" if item.summary else "").join(pieces)


def _signature(item: _Item) -> str | None:
    fields: dict[str, Any] = {"id": item.id, "phase": item.phase}
    if item.type == "reasoning":  # the log masks no signature, so do it here
        fields |= secrets.mask_within({"summary": item.summary or [], "content": item.content or None})
        fields |= {"type": "reasoning", "encrypted_content": item.encrypted_content}
    fields = {key: value for key, value in fields.items() if value is not None}
    return jsonio.dumps(fields) if fields else None
