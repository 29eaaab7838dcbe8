"""One try at one reply."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from omp.llm.budget import Budget
from omp.llm.dialects import Dialect
from omp.llm.failures import ModelError
from omp.llm.listener import Listener
from omp.llm.messages import AssistantMessage, Image, Usage
from omp.llm.providers import MORE_WINDOW
from omp.llm.reply import Reply
from omp.llm.request import Model, Request
from omp.llm.sse import Wiretap
from omp.llm.transport import Reader, Transport

if TYPE_CHECKING:
    import httpx

MOST_BYTES_A_TOKEN = 6
MAX_CONTINUATIONS = 32
_CLOSED_MODELS = r"claude|gemini|grok|gpt-(?!oss)|^o[0-9]"


class Attempt:
    def __init__(
        self, transport: Transport, budget: Budget, tap: Wiretap, on_charge: Callable[[Usage], None]
    ) -> None:
        self._transport = transport
        self._budget = budget
        self._tap = tap
        self._on_charge = on_charge

    async def run(
        self, dialect: Dialect, request: Request, auth: "httpx.Auth", listener: Listener
    ) -> AssistantMessage:
        """Where the provider pauses the reply, this takes several requests."""
        reply = Reply(request.model)
        listener.on_attempt(reply)
        await self._send(dialect, request, auth, listener, reply)
        for _ in range(MAX_CONTINUATIONS):
            if not reply.continuation:
                break
            self._budget.check(request.model)
            reply.stop_reason = None
            reply.usage = Usage()
            await self._send(dialect, request, auth, listener, reply)
        if request.model.truncates_silently:
            _refuse_truncation(request.model, reply.usage.total_tokens - reply.usage.output)
        if _may_hold_markup(reply):
            from omp.llm.dialects.markup import reread

            reread(reply, request)
        for part in reply.parts:
            if part.kind == "tool":
                part.name = request.tool_meant(part.name)
        return reply.message()

    async def _send(
        self, dialect: Dialect, request: Request, auth: "httpx.Auth", listener: Listener, reply: Reply
    ) -> None:
        wire = dialect.encode(request, reply.continuation)
        reply.continuation = None
        if request.model.truncates_silently:
            blocks = (block for message in request.messages for block in message.content)
            text_bytes = wire.body.size - sum(len(block.data) for block in blocks if isinstance(block, Image))
            _refuse_truncation(request.model, text_bytes // MOST_BYTES_A_TOKEN)
        reader = Reader(dialect.decoder(reply, request), reply, listener.on_delta, self._tap)
        try:
            await self._transport.send(wire, auth, reader, dialect.unwrapper())
        finally:
            self._on_charge(self._budget.charge(reply, wire.body.size))


def _may_hold_markup(reply: Reply) -> bool:
    """Chat completions are read for it as they stream. Closed models' servers parse their own."""
    model = reply.model
    if model.api == "openai-completions" or "<" not in reply.text:
        return False
    has_tags = re.search(r"<tool_call>|<function=|</think>", reply.text)
    return bool(has_tags) and not re.search(_CLOSED_MODELS, model.id)


def _refuse_truncation(model: Model, prompt_tokens: int) -> None:
    if prompt_tokens >= model.context_window and not model.window_is_guess:
        raise ModelError(
            f"The conversation exceeds the {model.context_window:,} tokens with which Ollama loaded "
            f"{model.id}. {MORE_WINDOW}",
            "overflow",
        )
