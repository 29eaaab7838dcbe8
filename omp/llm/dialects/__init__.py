"""Wire formats. A dialect encodes a request and decodes frames, and does no I/O."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from msgspec import Struct
from msgspec.json import encode as to_json

from omp.llm.dialects.body import Body
from omp.llm.dialects.history import History
from omp.llm.messages import Image, Message
from omp.llm.reply import Reply
from omp.llm.request import Model, Request, ToolSpec

DIALECTS = {
    "openai-completions": "chat_completions:ChatCompletions",
    "openai-responses": "responses:Responses",
    "anthropic-messages": "anthropic:AnthropicMessages",
    "google-generative-ai": "gemini:Gemini",
    "bedrock-messages": "clouds:BedrockMessages",
    "vertex-messages": "clouds:VertexMessages",
    "vertex-gemini": "clouds:VertexGemini",
}
THINKING_BUDGETS = {
    "minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 24_576,
}  # fmt: skip
"""Tokens of reasoning, for the models that take a number instead of a level."""

Decoder = Callable[[str], None]


class WireRequest(Struct, frozen=True):
    url: str
    headers: dict[str, str]
    body: Body


class CacheCounts(Struct):
    """The details of a prompt's tokens, in both of OpenAI's dialects."""

    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class Dialect:
    """One instance serves one conversation with one model, and remembers its encoded history."""

    history_field = "messages"
    adds_tools_late = False
    """Whether a tool can join in the middle of the history, which leaves the cache and signatures valid."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._history = History(model, self.turn)

    @property
    def late_tools(self) -> dict[str, ToolSpec]:
        """The tools that the latest request's history introduces."""
        return self._history.late_tools

    def encode(self, request: Request, continuation: str | None = None) -> WireRequest:
        items = self.items(request)
        options = self.options(request) | self.model.compat.get("extraBody", {})
        if session_field := self.model.compat.get("sessionField"):
            options[session_field] = request.session_id
        if continuation:
            options |= self.continuing(continuation)
        # The history comes last, so that each request extends the bytes of the one before it.
        head = b'%s,"%s":[' % (to_json(options)[:-1], self.history_field.encode())
        headers = self.headers()
        if session_header := self.model.compat.get("sessionHeader"):
            headers[session_header] = request.session_id
        return WireRequest(self.url(), headers, Body(head, items, b"]}"))

    def items(self, request: Request) -> list[bytes]:
        may_add = self.adds_tools_late and self.model.compat.get("toolSearch")
        history = self._history.encode(request.messages, request.tools if may_add else ())
        return [to_json(item) for item in self.preamble(request)] + history

    def headers(self) -> dict[str, str]:
        overridden = {name.lower() for name in self.model.headers}
        own = {name: value for name, value in self.own_headers().items() if name.lower() not in overridden}
        return own | self.model.headers

    def own_headers(self) -> dict[str, str]:
        return {}

    def continuing(self, token: str) -> dict[str, Any]:
        """The fields that make the provider go on with a reply that it paused."""
        raise NotImplementedError

    def unwrapper(self) -> Callable[[bytes], bytes] | None:
        """For a stream that is not server-sent events: a function that turns its chunks into such."""
        return None

    def listing_url(self) -> str:
        return f"{self.model.base_url}/models"

    def preamble(self, request: Request) -> list[Any]:
        """Items that go ahead of the history."""
        return []

    def url(self) -> str:
        raise NotImplementedError

    def options(self, request: Request) -> dict[str, Any]:
        """The body, except for the history."""
        raise NotImplementedError

    def turn(self, messages: list[Message]) -> list[Any]:
        """The history items for a run of replies, or for all that comes between two replies."""
        raise NotImplementedError

    def decoder(self, reply: Reply, request: Request) -> Decoder:
        """A function that adds one frame's data to `reply`."""
        raise NotImplementedError


def new_dialect(model: Model) -> Dialect:
    module, name = DIALECTS[model.api].split(":")
    dialect: Dialect = getattr(import_module(f"{__name__}.{module}"), name)(model)
    return dialect


def data_url(image: Image) -> str:
    return f"data:{image.mime_type};base64,{image.data}"
