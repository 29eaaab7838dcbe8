"""Reading a chat-completions stream, with the quirks of the servers that imitate it."""

from typing import Any

import msgspec
from msgspec import Struct

from omp.base import jsonio, secrets
from omp.llm.dialects import CacheCounts
from omp.llm.dialects.markup import Markup
from omp.llm.failures import ModelError, classify, names_policy, stopped_by_policy
from omp.llm.reply import Part, Reply
from omp.llm.request import MAX_DOLLARS, Request

REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
"""A thought's signature is the field in which it came, since the server wants it back there."""
THINKING_CHUNK = "chunk:"
"""Starts the signature of a thought that came in Mistral's form."""


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _Google(Struct):
    thought_signature: str | None = None


class _Extra(Struct):
    google: _Google | None = None


class _CallFragment(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: _Extra | None = None


class _TypedText(Struct):
    """Mistral's form of content."""

    text: str = ""
    thinking: "list[_TypedText] | None" = None
    signature: str | None = None


class _Delta(Struct):
    content: str | list[_TypedText] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_text: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_CallFragment] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    prompt_tokens_details: CacheCounts | None = None
    cost: Any = None
    cost_details: Any = None
    is_byok: bool | None = None


class _Groq(Struct):
    error: Any = None
    usage: _Usage | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    x_groq: _Groq | None = None
    message: Any = None
    error: Any = None


_CHUNK = msgspec.json.Decoder(_Chunk)


class ChatStream:
    def __init__(self, reply: Reply, request: Request) -> None:
        self._reply = reply
        self._calls: dict[int | None, Part] = {}
        self._details: list[dict[str, Any]] = []
        self._markup = Markup(reply, request)

    def decode(self, data: str) -> None:
        if data == "[DONE]":
            self._finish(self._reply.stop_reason or "stop")
            self._reply.ended = True
            return
        chunk = jsonio.decode(data, _CHUNK)
        if chunk.error or (chunk.message and chunk.choices is None):  # vLLM and SGLang do not wrap theirs
            raise classify(data)
        if chunk.x_groq and chunk.x_groq.error:
            raise classify(jsonio.dumps({"error": chunk.x_groq.error}))
        if chunk.choices:
            choice = chunk.choices[0]
            if choice.error:
                raise classify(jsonio.dumps({"error": choice.error}))
            if choice.delta:
                self._add(choice.delta)
            if choice.finish_reason:
                self._finish(choice.finish_reason)
        if usage := chunk.usage or (chunk.x_groq and chunk.x_groq.usage):
            self._count(usage)

    def _add(self, delta: _Delta) -> None:
        if thought := delta.reasoning_content or delta.reasoning or delta.reasoning_text:
            part = self._reply.current("thinking")
            part.pieces.append(thought)
            if part.signature is None:
                part.signature = next(field for field in REASONING_FIELDS if getattr(delta, field))
        if delta.reasoning_details:
            self._details += delta.reasoning_details
        if text := delta.content or delta.refusal:
            if isinstance(text, str):
                self._markup.add(text)
            else:
                self._add_typed(text)
        if delta.tool_calls:
            for fragment in delta.tool_calls:
                self._add_to_call(fragment)

    def _add_typed(self, pieces: list[_TypedText]) -> None:
        for piece in pieces:
            if piece.thinking or piece.signature:
                part = self._reply.current("thinking")
                part.pieces.extend(inner.text for inner in piece.thinking or ())
                if piece.signature or not part.signature:
                    part.signature = THINKING_CHUNK + (piece.signature or "")
            elif piece.text:
                self._markup.add(piece.text)

    def _add_to_call(self, fragment: _CallFragment) -> None:
        call = self._calls.get(fragment.index)
        function = fragment.function or _Function()
        # Some servers give every call the same index, so a new id also starts a new call.
        if call is None or (fragment.id and call.id and fragment.id != call.id):
            begun = (part for part in self._reply.parts if fragment.id and part.id == fragment.id)
            reused = next(begun, None) if call else None
            call = reused or self._reply.open("tool")
        elif function.name and call.name and function.arguments and _is_whole("".join(call.pieces)):
            call = self._reply.open("tool")  # and others give no id at all
        self._calls[fragment.index] = call
        call.id = call.id or fragment.id or ""
        call.name = call.name or function.name or ""
        if (arguments := function.arguments) is not None:
            call.pieces.append(arguments if isinstance(arguments, str) else jsonio.dumps(arguments))
        if fragment.extra_content and fragment.extra_content.google:
            call.signature = fragment.extra_content.google.thought_signature

    def _count(self, usage: _Usage) -> None:
        details = usage.prompt_tokens_details or CacheCounts()
        read = details.cached_tokens or usage.prompt_cache_hit_tokens or 0
        written = details.cache_write_tokens or 0
        prompt = usage.prompt_tokens or 0
        # Some servers count reasoning in the total only.
        output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - prompt)
        reply = self._reply
        reply.count(prompt - read - written, output, read, written)
        if (charge := _charge(usage, reply.usage.cost.total)) is not None:
            cost = msgspec.structs.replace(reply.usage.cost, total=charge)
            reply.usage = msgspec.structs.replace(reply.usage, cost=cost)

    def _finish(self, reason: str) -> None:
        if names_policy(reason):
            raise stopped_by_policy(reason)
        if reason.endswith("error") or reason in ("abort", "insufficient_system_resource"):
            raise ModelError("The provider reported an error in the middle of the reply.")
        reply = self._reply
        cut = reason in ("length", "model_length", "max_tokens", "model_context_window_exceeded")
        self._markup.finish(cut=cut)
        if self._details:
            thoughts = [part for part in reply.parts if part.kind == "thinking"] or [reply.open("thinking")]
            thoughts[0].signature = jsonio.dumps(_joined(self._details))
        self._details = []
        reply.stop_reason = "length" if cut else "stop"


def _charge(usage: _Usage, by_price: float) -> float | None:
    """What OpenRouter says that a request cost. With the user's own upstream key, `cost` is only its fee."""
    cost = _dollars(usage.cost)
    details = usage.cost_details if isinstance(usage.cost_details, dict) else {}
    upstream = _dollars(details.get("upstream_inference_cost"))
    if cost is None:
        return upstream or None
    if usage.is_byok:
        return cost + (upstream or by_price)
    if usage.is_byok is None and upstream and upstream > cost:
        return cost + upstream
    return cost


def _dollars(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < MAX_DOLLARS else None


def _is_whole(arguments: str) -> bool:
    try:
        return arguments.endswith("}") and isinstance(jsonio.loads(arguments), dict)
    except msgspec.DecodeError:
        return False


def _joined(fragments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """OpenRouter streams a reasoning detail in fragments, and wants it back whole."""
    groups: list[list[dict[str, Any]]] = []
    for fragment in fragments:
        last = groups[-1][-1] if groups else {}
        same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if groups and same and not (last.get("signature") or last.get("data")):
            groups[-1].append(fragment)
        else:
            groups.append([fragment])
    details = []
    for group in groups:
        detail = {key: value for fragment in group for key, value in fragment.items() if value is not None}
        for key in detail.keys() & {"text", "summary"}:  # the log masks no signature, so do it here
            detail[key] = secrets.mask("".join(str(fragment.get(key) or "") for fragment in group))
        details.append(detail)
    return details
