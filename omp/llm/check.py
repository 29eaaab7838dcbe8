"""Trying a model out with one small tool call."""

import time

from omp.base.errors import OmpError
from omp.base.settings.layers import Settings
from omp.llm.client import Client
from omp.llm.listener import Listener
from omp.llm.messages import Record, Text, UserMessage
from omp.llm.reply import Delta, Reply
from omp.llm.request import Model, Request, ToolSpec
from omp.llm.settings import FALLBACK_CHAINS, MAX_RETRIES

_TOOL = ToolSpec(
    "read",
    "Read a file and return its contents.",
    {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)
_QUESTION = "Use the read tool to read the file notes.txt."
_OUTPUT_LIMIT = 2048  # room for some reasoning
NO_CALL = "It answered without calling the tool. The model or its server may lack support for tools."


class Checked(Record, frozen=True, omit_defaults=False):
    model: str
    ok: bool
    error: str | None = None
    first_token_ms: int | None = None
    total_ms: int | None = None
    tokens: int = 0
    cost: float = 0

    @property
    def summary(self) -> str:
        if self.error:
            return f"failed. {self.error}"
        spent = f"{self.tokens:,} tokens"
        if self.cost:
            spent += f", ${self.cost:.4f}"
        times = f"first token after {self.first_token_ms} ms, done in {self.total_ms} ms"
        return f"ok, tool call made; {times}; {spent}."


class _Stopwatch(Listener):
    started = 0.0
    first_token_ms: int | None = None

    def on_attempt(self, reply: Reply) -> None:
        self.started = time.perf_counter()
        self.first_token_ms = None

    def on_delta(self, delta: Delta) -> None:
        if self.first_token_ms is None:
            self.first_token_ms = self.elapsed_ms()

    def elapsed_ms(self) -> int:
        return round((time.perf_counter() - self.started) * 1000)


async def check(settings: Settings, model: Model) -> Checked:
    """Neither retries nor fallbacks may hide a failure here."""
    client = Client(settings.with_flags({MAX_RETRIES.key: 0, FALLBACK_CHAINS.key: {}}))
    stopwatch = _Stopwatch()
    request = Request(model, "", [UserMessage((Text(_QUESTION),))], [_TOOL], max_tokens=_OUTPUT_LIMIT)
    try:
        reply = await client.complete(request, stopwatch)
        total_ms = stopwatch.elapsed_ms()
    except OmpError as error:
        return Checked(model.selector, False, str(error))
    finally:
        await client.close()
    ok = any(call.name == _TOOL.name and not call.malformed for call in reply.calls)
    problem = None if ok else NO_CALL
    usage = reply.usage
    return Checked(
        model.selector, ok, problem, stopwatch.first_token_ms, total_ms, usage.total_tokens, usage.cost.total
    )
