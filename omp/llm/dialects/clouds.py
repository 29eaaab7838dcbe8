"""Claude and Gemini as Amazon Bedrock and Google's Vertex AI wrap them."""

from base64 import b64decode
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from msgspec import DecodeError
from msgspec.json import encode as to_json

from omp.base import jsonio
from omp.llm.dialects.anthropic import CACHE_MARKER, AnthropicMessages
from omp.llm.dialects.gemini import Gemini
from omp.llm.failures import ModelError
from omp.llm.messages import Message
from omp.llm.request import Request

TOOL_SEARCH_BETA = "tool-search-tool-2025-10-19"


class _CloudMessages(AnthropicMessages):
    """The model is named in the address, and a cache marker must stand on a block."""

    version = ""

    def options(self, request: Request) -> dict[str, Any]:
        options = super().options(request)
        del options["model"]
        options.pop("cache_control", None)
        return {"anthropic_version": self.version, **options}

    def items(self, request: Request) -> list[bytes]:
        items = super().items(request)
        if items and self.is_cached(request):
            last = jsonio.loads(items[-1])
            last["content"][-1] |= CACHE_MARKER
            items[-1] = to_json(last)
        return items


class BedrockMessages(_CloudMessages):
    version = "bedrock-2023-05-31"

    def url(self) -> str:
        return f"{self.model.base_url}/model/{quote(self.model.id, safe=':')}/invoke-with-response-stream"

    def options(self, request: Request) -> dict[str, Any]:
        options = super().options(request)
        del options["stream"]
        if self.late_tools:
            options["anthropic_beta"] = [TOOL_SEARCH_BETA]
        return options

    def own_headers(self) -> dict[str, str]:
        return {"Accept": "application/vnd.amazon.eventstream"}

    def unwrapper(self) -> Callable[[bytes], bytes]:
        from botocore.eventstream import EventStreamBuffer, ParserError

        buffer = EventStreamBuffer()

        def unwrap(chunk: bytes) -> bytes:
            buffer.add_data(chunk)
            try:
                return b"".join(b"data: %s\n\n" % _event(each.headers, each.payload) for each in buffer)
            except (ParserError, DecodeError, ValueError, KeyError, TypeError) as error:
                raise ModelError(f"The provider sent a garbled event ({error}).") from None

        return unwrap


def _event(headers: Any, payload: bytes) -> bytes:
    """The JSON of the Messages event that one of Amazon's binary frames stands for."""
    if headers.get(":message-type") == "event":
        return b64decode(jsonio.loads(payload)["bytes"]).replace(b"\n", b" ")
    name = headers.get(":exception-type") or headers.get(":error-code")
    message = headers.get(":error-message") or dict(jsonio.loads(payload)).get("message")
    return to_json({"type": "error", "error": {"type": name, "message": message}})


class VertexMessages(_CloudMessages):
    version = "vertex-2023-10-16"

    def url(self) -> str:
        name = quote(self.model.id, safe="@")
        return f"{self.model.base_url}/publishers/anthropic/models/{name}:streamRawPredict"

    def own_headers(self) -> dict[str, str]:
        return {"anthropic-beta": TOOL_SEARCH_BETA} if self.late_tools else {}


class VertexGemini(Gemini):
    def url(self) -> str:
        name = quote(self.model.id, safe="@")
        return f"{self.model.base_url}/publishers/google/models/{name}:streamGenerateContent?alt=sse"

    def turn(self, messages: list[Message]) -> list[Any]:
        """Vertex pairs calls and results by their order, and may refuse ids."""
        contents = super().turn(messages)
        for content in contents:
            for part in content["parts"]:
                (part.get("functionCall") or part.get("functionResponse") or {}).pop("id", None)
        return contents
