"""Google's Gemini API."""

from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from omp.base import jsonio
from omp.llm.dialects import THINKING_BUDGETS, Decoder, Dialect
from omp.llm.failures import Kind, ModelError, classify, stopped_by_policy
from omp.llm.messages import AssistantMessage, Image, Message, Text, Thinking, ToolCall, ToolResult, text_of
from omp.llm.reply import Reply
from omp.llm.request import Request

FOREIGN_SIGNATURE = "skip_thought_signature_validator"
"""What the API takes in place of a signature, for a call that another model made."""
_LEVELS = {"off": "MINIMAL", "max": "XHIGH"}
_FAILURES: dict[str, Kind] = {
    "MALFORMED_FUNCTION_CALL": "bad_call",
    "UNEXPECTED_TOOL_CALL": "bad_call",
    "MALFORMED_RESPONSE": "transient",
    "OTHER": "transient",
}
_POLICIES = ("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "MODEL_ARMOR", "PUP_LIMITED_DISABLED")


class Gemini(Dialect):
    history_field = "contents"

    @property
    def _is_legacy(self) -> bool:
        """Models before Gemini 3 take a thinking budget, and no images inside results."""
        return self.model.id.removeprefix("models/").startswith(("gemini-1", "gemini-2"))

    def url(self) -> str:
        name = quote(self.model.id.removeprefix("models/"))
        return f"{self.model.base_url}/models/{name}:streamGenerateContent?alt=sse"

    def listing_url(self) -> str:
        return f"{self.model.base_url}/models?pageSize=1000"

    def options(self, request: Request) -> dict[str, Any]:
        config: dict[str, Any] = {"thinkingConfig": self._thinking()} if self.model.reasoning else {}
        if request.output_limit:
            config["maxOutputTokens"] = request.output_limit
        options: dict[str, Any] = {"generationConfig": config}
        if request.system:
            options["systemInstruction"] = {"parts": [{"text": request.system}]}
        if request.tools:
            functions = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
                for tool in request.tools
            ]
            options["tools"] = [{"functionDeclarations": functions}]
        return options

    def turn(self, messages: list[Message]) -> list[Any]:
        answers: list[dict[str, Any]] = []
        parts: list[dict[str, Any]] = []
        for message in messages:
            if isinstance(message, AssistantMessage):
                parts += self._reply_parts(message)
            elif isinstance(message, ToolResult):
                images = [_input(block) for block in message.content if isinstance(block, Image)]
                if self._is_legacy:
                    parts += images
                    images = []
                answers.append(_answer(message, images))
            else:
                parts += map(_input, message.content)
        role = "model" if isinstance(messages[0], AssistantMessage) else "user"
        return [{"role": role, "parts": each} for each in (answers, parts) if each]

    def continuing(self, token: str) -> dict[str, Any]:
        return {"continuationToken": token}

    def decoder(self, reply: Reply, request: Request) -> Decoder:
        return partial(_decode, reply)

    def _thinking(self) -> dict[str, Any]:
        level = self.model.effort
        config: dict[str, Any] = {"includeThoughts": level != "off"}
        if level != "auto" and self._is_legacy:
            config["thinkingBudget"] = THINKING_BUDGETS.get(level, 0)
        elif level != "auto":
            config["thinkingLevel"] = _LEVELS.get(level, level.upper())
        return config

    def _reply_parts(self, reply: AssistantMessage) -> list[dict[str, Any]]:
        parts = []
        part: dict[str, Any]
        for block in reply.content:
            if isinstance(block, ToolCall):
                part = {"functionCall": {"id": block.id, "name": block.name, "args": block.arguments}}
                signature = block.thought_signature
                if not signature and block is reply.calls[0] and not self._is_legacy:
                    signature = FOREIGN_SIGNATURE
            elif isinstance(block, Text):
                part = {"text": block.text}
                signature = block.text_signature
            elif isinstance(block, Thinking) and block.thinking_signature:
                part = {"text": block.thinking, "thought": True}
                signature = block.thinking_signature
            else:
                continue
            parts.append(part | {"thoughtSignature": signature} if signature else part)
        return parts


def _input(block: Text | Image) -> dict[str, Any]:
    if isinstance(block, Text):
        return {"text": block.text}
    return {"inlineData": {"mimeType": block.mime_type, "data": block.data}}


def _answer(result: ToolResult, images: list[dict[str, Any]]) -> dict[str, Any]:
    response = {"error" if result.is_error else "output": text_of(result.content)}
    answer: dict[str, Any] = {"id": result.tool_call_id, "name": result.tool_name, "response": response}
    return {"functionResponse": answer | {"parts": images} if images else answer}


class _Call(Struct):
    name: str = ""
    args: Any = None
    id: str = ""


class _Part(Struct, rename="camel"):
    text: str = ""
    thought: bool = False
    thought_signature: str | None = None
    function_call: _Call | None = None


class _Content(Struct):
    parts: list[_Part] | None = None


class _Candidate(Struct, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    continuation_token: str | None = None


class _Usage(Struct, rename="camel"):
    prompt_token_count: int = 0
    cached_content_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0


class _Chunk(Struct, rename="camel"):
    candidates: list[_Candidate] | None = None
    usage_metadata: _Usage | None = None
    prompt_feedback: dict[str, Any] | None = None
    error: Any = None


_CHUNK: "msgspec.json.Decoder[_Chunk | list[Any]]" = msgspec.json.Decoder(_Chunk | list[Any])


def _decode(reply: Reply, data: str) -> None:
    chunk = jsonio.decode(data, _CHUNK)
    if isinstance(chunk, list) or chunk.error:
        raise classify(data)
    candidate = chunk.candidates[0] if chunk.candidates else _Candidate()
    # Every chunk repeats the counts. The first ones serve if the reply is cut, and the last are final.
    if (usage := chunk.usage_metadata) and (
        candidate.finish_reason or reply.stop_reason or not reply.usage.total_tokens or not chunk.candidates
    ):
        cached = usage.cached_content_token_count
        output = usage.candidates_token_count + usage.thoughts_token_count
        reply.count(usage.prompt_token_count - cached, output, cached)
    if chunk.prompt_feedback and (reason := chunk.prompt_feedback.get("blockReason")):
        raise stopped_by_policy(reason, chunk.prompt_feedback.get("blockReasonMessage"))
    if candidate.content:
        for piece in candidate.content.parts or ():
            _add(reply, piece)
    if candidate.finish_reason:
        _finish(reply, candidate.finish_reason, candidate)


def _finish(reply: Reply, reason: str, candidate: _Candidate) -> None:
    if reason in _POLICIES:
        raise stopped_by_policy(reason, candidate.finish_message)
    if reason not in ("STOP", "MAX_TOKENS", "CONTINUATION"):
        raise ModelError(f"The provider stopped the reply ({reason}).", _FAILURES.get(reason, "fatal"))
    reply.stop_reason = "stop" if reason == "STOP" else "length"
    if reason == "CONTINUATION":
        reply.continuation = candidate.continuation_token


def _add(reply: Reply, piece: _Part) -> None:
    if call := piece.function_call:
        part = reply.open("tool")
        part.id = call.id
        part.name = call.name
        part.signature = piece.thought_signature
        part.pieces.append(jsonio.dumps(call.args or {}))
    elif piece.thought_signature:
        part = reply.current("thinking" if piece.thought else "text")
        if part.signature or (part.pieces and not piece.text):  # a signature stays with its own part
            part = reply.open(part.kind)
        part.signature = piece.thought_signature
        part.pieces.append(piece.text)
    elif piece.text:
        reply.current("thinking" if piece.thought else "text").pieces.append(piece.text)
