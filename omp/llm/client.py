"""Getting a whole reply out of a model: keys, retries, fallbacks and the budget."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from omp.base.errors import OmpError
from omp.base.ids import uuid7
from omp.base.settings.layers import Settings
from omp.llm import keystore
from omp.llm.budget import Budget
from omp.llm.catalog import Catalog
from omp.llm.connections import Connections
from omp.llm.dialects import Dialect, new_dialect
from omp.llm.failures import ModelError
from omp.llm.messages import AssistantMessage, Image, Usage
from omp.llm.providers import MORE_WINDOW
from omp.llm.reply import Delta, Reply
from omp.llm.request import Model, Request
from omp.llm.settings import MAX_RETRIES, RETRY_BASE_DELAY, RETRY_MAX_DELAY
from omp.llm.sse import Wiretap

if TYPE_CHECKING:
    from omp.llm.repairs import Repair

LONGEST_BACKOFF_SECONDS = 8
EMPTY_REPLY_RETRIES = 2
MAX_REPAIRS = 4
KEY_BLOCK_SECONDS = 60  # unless the provider says how long
REMEMBERED_CONVERSATIONS = 32
MOST_BYTES_A_TOKEN = 6
Charges = list[tuple[Model, Usage]]


class Listener:
    """Follows one request. An exception from a method abandons the request."""

    def on_attempt(self, reply: Reply) -> None:
        """A try begins; what earlier tries streamed is void."""

    def on_delta(self, delta: Delta) -> None: ...

    def on_retry(self, notice: str) -> None: ...


class Client:
    """Shared by a session, its subagents and its background work."""

    def __init__(
        self, settings: Settings, budget: Budget | None = None, connections: Connections | None = None
    ) -> None:
        """A budget and connections that are given stay the caller's, who may share them."""
        self.catalog = Catalog(settings)
        self.budget = budget or Budget(None)
        self.wiretap = Wiretap()
        self.warn: Callable[[str], None] = lambda notice: None
        """Hears of the fallbacks of requests that have no listener."""
        self.on_discard: Callable[[Model, Usage], None] = lambda model, usage: None
        """Hears of each try that used tokens and whose reply no caller gets."""
        self._settings = settings
        self._connections = connections or Connections()
        self._owns_connections = connections is None
        self._dialects: dict[tuple[str, str], Dialect] = {}
        self._repairs: dict[str, list[Repair]] = {}
        self._session_ids: dict[str, str] = {}
        self._fallbacks_taken: dict[str, Model] = {}

    async def complete(self, request: Request, listener: Listener | None = None) -> AssistantMessage:
        request = replace(request, session_id=self._provider_session(request.session_id))
        charges: Charges = []
        keeps_last = True
        try:
            return await self._fall_back(request, listener, charges)
        except Exception as error:
            keeps_last = listener is not None and isinstance(error, ModelError)  # as an unfinished reply
            raise
        finally:
            for model, usage in charges[:-1] if keeps_last else charges:
                if usage.total_tokens:
                    self.on_discard(model, usage)

    def fallback_taken(self, session_id: str) -> Model | None:
        """The model that stood in for a session's own, if one did since the last call."""
        return self._fallbacks_taken.pop(self._provider_session(session_id), None)

    async def close(self) -> None:
        self.wiretap.close()
        if self._owns_connections:
            await self._connections.close()

    async def _fall_back(
        self, request: Request, listener: Listener | None, charges: Charges
    ) -> AssistantMessage:
        """Try the request's model, and then those of its fallback chain."""
        announce = listener.on_retry if listener else self.warn
        chain: list[str] | None = None
        while True:
            try:
                message = await self._persist(request, listener or Listener(), charges)
                if chain is not None:
                    self._fallbacks_taken[request.session_id] = request.model
                return message
            except ModelError as error:
                if error.kind == "overflow":
                    raise
                chain = list(await self.catalog.fallbacks(request.model)) if chain is None else chain
                if (model := await self._next_in(chain, request.model, announce)) is None:
                    raise
                announce(f"{error} Falling back from {request.model.selector} to {model.selector}.")
                request = replace(request, model=model)

    async def _persist(self, request: Request, listener: Listener, charges: Charges) -> AssistantMessage:
        """Keep trying one model: with its other keys, with a repaired request, or after a wait."""
        model = await self.catalog.settled(request.model)
        retries = repairs = 0
        failed_keys: dict[str, ModelError] = {}
        while True:
            self.budget.check(model)
            key = await self.catalog.credentials.choose(model, request.session_id, failed_keys)
            limit = self._settings[MAX_RETRIES]
            try:
                repaired = replace(request, model=self._repaired(model))
                message = await self._attempt(repaired, key, listener, charges)
                if message.stop_reason == "length" or not message.is_empty:
                    return message
                limit = min(limit, EMPTY_REPLY_RETRIES)
                raise ModelError("The model's reply was empty.")
            except ModelError as error:
                if key and await self._block_key(model, key, error, failed_keys):
                    listener.on_retry(f"{error} Switching to another key.")
                    continue
                if repairs < MAX_REPAIRS and self._repair(model, error, listener, retried=repairs > 0):
                    repairs += 1
                    continue
                if key in failed_keys:  # wait for a key that is only throttled, if there is one
                    error = next((each for each in failed_keys.values() if each.retryable), error)
                if not error.retryable or retries >= limit:
                    raise error from None
                delay = self._delay(error, retries)
                retries += 1
                failed_keys.clear()
                listener.on_retry(f"{error} Retry {retries} of {limit} in {delay:.1f} s.")
            await asyncio.sleep(delay)

    async def _attempt(
        self, request: Request, key: str | None, listener: Listener, charges: Charges
    ) -> AssistantMessage:
        from omp.llm.transport import Reader, Transport  # httpx is the costliest import of all

        transport = Transport(self._settings, self._connections.http)
        dialect = self._dialect(request)
        reply = Reply(request.model)
        wire = dialect.encode(request, key)
        if request.model.truncates_silently:
            blocks = (block for message in request.messages for block in message.content)
            text_bytes = len(wire.body) - sum(len(block.data) for block in blocks if isinstance(block, Image))
            _refuse_truncation(request.model, text_bytes // MOST_BYTES_A_TOKEN)
        listener.on_attempt(reply)
        try:
            reader = Reader(dialect.decoder(reply, request), reply, listener.on_delta, self.wiretap)
            await transport.send(wire, reader)
        finally:
            charges.append((request.model, self.budget.charge(reply, len(wire.body))))
        if request.model.truncates_silently:
            _refuse_truncation(request.model, reply.usage.total_tokens - reply.usage.output)
        return reply.message()

    async def _block_key(
        self, model: Model, key: str, error: ModelError, failed: dict[str, ModelError]
    ) -> bool:
        """Block a key that is to blame for the error, and say whether another is free."""
        keys = await self.catalog.credentials.keys(model)
        if error.kind not in ("throttled", "quota", "auth") or (error.kind == "auth" and len(keys) == 1):
            return False
        failed[key] = error
        wait = KEY_BLOCK_SECONDS if error.retry_after is None else error.retry_after
        with suppress(OSError):  # this request still moves on to the next key
            keystore.block(
                model.provider, key, max(wait, KEY_BLOCK_SECONDS) if error.kind == "quota" else wait
            )
        store = keystore.read()
        return any(other not in failed and not store.block_on(model.provider, other) for other in keys)

    def _repair(self, model: Model, error: ModelError, listener: Listener, *, retried: bool) -> bool:
        from omp.llm.repairs import repair_for

        repair = repair_for(error, self._repaired(model), retried=retried)
        if repair:
            self._repairs.setdefault(model.label, []).append(repair)
            if repair.notice:
                listener.on_retry(repair.notice)
        return repair is not None

    def _repaired(self, model: Model) -> Model:
        for repair in self._repairs.get(model.label, ()):
            model = repair.applied_to(model)
        return model

    async def _next_in(
        self, chain: list[str], failed: Model, announce: Callable[[str], None]
    ) -> Model | None:
        """Take selectors off the chain until one gives a usable model."""
        while chain:
            selector = chain.pop(0)
            try:
                model = await self.catalog.resolve(selector)
                await self.catalog.credentials.keys(model)
                self.budget.check(model)
            except OmpError as error:
                announce(f"The fallback {selector} is skipped. {error}")
                continue
            if model.selector != failed.selector:
                return model
        return None

    def _provider_session(self, name: str) -> str:
        """Providers see only UUIDv7s: a session's own, or one that stands for a local name."""
        if len(name) == 36 and name[13:15] == "-7":
            return name
        return self._session_ids.setdefault(name, uuid7())

    def _dialect(self, request: Request) -> Dialect:
        conversation = (request.session_id, request.model.selector)
        dialect = self._dialects.pop(conversation, None)
        if dialect is None or dialect.model != request.model:
            dialect = new_dialect(request.model)
        self._dialects[conversation] = dialect
        if len(self._dialects) > REMEMBERED_CONVERSATIONS:
            del self._dialects[next(iter(self._dialects))]
        return dialect

    def _delay(self, error: ModelError, retries: int) -> float:
        from random import uniform

        if error.retry_after is None:
            backoff: float = self._settings[RETRY_BASE_DELAY] / 1000 * 2 ** min(retries, 20)
            return min(backoff, LONGEST_BACKOFF_SECONDS) * uniform(0.75, 1)
        if error.retry_after * 1000 > self._settings[RETRY_MAX_DELAY]:
            raise ModelError(f"{error} It asks to wait {error.retry_after:.0f} s; try again then.", "quota")
        return error.retry_after


def _refuse_truncation(model: Model, prompt_tokens: int) -> None:
    if prompt_tokens >= model.context_window and not model.window_is_guess:
        raise ModelError(
            f"The conversation exceeds the {model.context_window:,} tokens with which Ollama loaded "
            f"{model.id}. {MORE_WINDOW}",
            "overflow",
        )
