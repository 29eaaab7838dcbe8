"""Getting a whole reply out of a model: keys, retries, fallbacks and the budget."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from omp.base.errors import OmpError
from omp.base.ids import uuid7
from omp.base.settings.layers import Settings
from omp.llm import sizing
from omp.llm.budget import Budget
from omp.llm.catalog import Catalog
from omp.llm.connections import Connections
from omp.llm.dialects import Dialect, new_dialect
from omp.llm.failures import ModelError
from omp.llm.learned import Learned, Repair
from omp.llm.listener import Listener
from omp.llm.messages import AssistantMessage, CustomMessage, ToolResult, Usage, note
from omp.llm.request import Model, Request
from omp.llm.settings import MAX_RETRIES, RETRY_BASE_DELAY, RETRY_MAX_DELAY
from omp.llm.sse import Wiretap

if TYPE_CHECKING:
    from omp.llm.auth.keys import KeyAuth

LONGEST_BACKOFF_SECONDS = 8
EMPTY_REPLY_RETRIES = 2
MAX_REPAIRS = 10
REMEMBERED_CONVERSATIONS = 32
RETRY_NOTE = "retry"
BAD_CALL = "Your last tool call was refused, and nothing was run. {error} Correct its name or arguments."
EMPTY_REPLY = "Your last reply was empty. Go on with the task or, if it is done, say what you did."


class _Job(Struct):
    """One call of `complete`."""

    request: Request
    """With the notes that were added, and the fallback that was taken."""
    listener: Listener
    charges: list[tuple[Model, Usage]] = []

    def tell_model(self, text: str) -> None:
        """Sent again unchanged, the request would most likely fail in the same way."""
        messages = self.request.messages
        told = note(RETRY_NOTE, text)
        if not (messages and messages[-1].content == told.content):
            self.listener.on_note(told)
            self.request = replace(self.request, messages=[*messages, told])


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
        self._learned = Learned()
        self._told_levels: set[tuple[str, str]] = set()
        self._session_ids: dict[str, str] = {}
        self._fallbacks_taken: dict[str, Model] = {}

    async def complete(self, request: Request, listener: Listener | None = None) -> AssistantMessage:
        request = replace(request, session_id=self._provider_session(request.session_id))
        job = _Job(request, listener or Listener())
        keeps_last = True
        try:
            return await self._fall_back(job, listener.on_retry if listener else self.warn)
        except Exception as error:
            keeps_last = listener is not None and isinstance(error, ModelError)  # as an unfinished reply
            raise
        finally:
            for model, usage in job.charges[:-1] if keeps_last else job.charges:
                if usage.total_tokens:
                    self.on_discard(model, usage)

    def fallback_taken(self, session_id: str) -> Model | None:
        """The model that stood in for a session's own, if one did since the last call."""
        return self._fallbacks_taken.pop(self._provider_session(session_id), None)

    def restore(self, repair: Repair, selector: str, session_id: str) -> None:
        """Take up what `Listener.on_repair` heard in an earlier process."""
        self._learned.add(repair, selector, self._provider_session(session_id))

    async def close(self) -> None:
        self.wiretap.close()
        if self._owns_connections:
            await self._connections.close()

    async def _fall_back(self, job: _Job, announce: Callable[[str], None]) -> AssistantMessage:
        """Try the request's model, and then those of its fallback chain."""
        chain: list[str] | None = None
        while True:
            tried = job.request.model
            try:
                message = await self._persist(job)
                if chain is not None:
                    self._fallbacks_taken[job.request.session_id] = tried
                return message
            except ModelError as error:
                if error.kind == "overflow" and chain is not None:  # it is this model that needs room
                    self._fallbacks_taken[job.request.session_id] = tried
                    error.fallback = tried.selector
                if error.kind in ("overflow", "policy"):
                    raise
                if chain is None:
                    chain = list(await self.catalog.fallbacks(tried))
                if (model := await self._next_in(chain, tried, announce)) is None:
                    raise
                announce(f"{error} Falling back from {tried.selector} to {model.selector}.")
                job.request = replace(job.request, model=model)

    async def _persist(self, job: _Job) -> AssistantMessage:
        """Keep trying one model: with a repaired request, with its other keys, or after a wait."""
        credentials = self.catalog.credentials
        session = job.request.session_id
        model = await self.catalog.settled(job.request.model)
        follows_result = _follows_result(job.request)
        retries = 0
        empty_replies = 0
        repairs: list[Repair] = []
        failed_keys: dict[str, ModelError] = {}
        while True:
            self.budget.check(model)
            request = await self._prepared(job.request, model, repairs)
            auth = await credentials.auth(model, session, failed_keys)
            limit = self._settings[MAX_RETRIES]
            try:
                message = await self._attempt(request, auth, job)
                is_empty = message.is_empty and message.stop_reason != "length"
                # A model that twice has nothing to add to its results is done.
                if not is_empty or (follows_result and (empty_replies or not limit)):
                    self._learn(repairs, request, message, job.listener)
                    return message
                empty_replies += 1
                limit = min(limit, retries + EMPTY_REPLY_RETRIES + 1 - empty_replies)
                if follows_result:
                    job.tell_model(EMPTY_REPLY)
                raise ModelError("The model's reply was empty.")
            except ModelError as error:
                if repair := _repair_for(error, request, repairs):
                    if repair.notice and all(repair.notice != made.notice for made in repairs):
                        job.listener.on_retry(repair.notice)
                    repairs.append(repair)
                    continue
                if await credentials.rotate(model, auth.key, error, failed_keys):
                    job.listener.on_retry(f"{error} Switching to another key.")
                    continue
                if auth.key in failed_keys:  # wait for a key that is only throttled, if there is one
                    error = next((each for each in failed_keys.values() if each.retryable), error)
                if not error.retryable or retries >= limit:
                    raise credentials.explained(error, model, auth.key) from None
                if error.kind == "bad_call":
                    job.tell_model(BAD_CALL.format(error=error))
                delay = self._delay(error, retries)
                retries += 1
                failed_keys.clear()
                job.listener.on_retry(f"{error} Retry {retries} of {limit} in {delay:.1f} s.")
            await asyncio.sleep(delay)

    async def _prepared(self, request: Request, model: Model, repairs: list[Repair]) -> Request:
        model = self._learned.applied_to(await self.catalog.credentials.located(model), request.session_id)
        for repair in repairs:
            model = repair.applied_to(model)
        return sizing.fitted(replace(request, model=model))

    async def _attempt(self, request: Request, auth: "KeyAuth", job: _Job) -> AssistantMessage:
        from omp.llm.attempt import Attempt  # httpx is the costliest import of all
        from omp.llm.transport import Transport

        def charge(usage: Usage) -> None:
            job.charges.append((request.model, usage))

        attempt = Attempt(
            Transport(self._settings, self._connections.http), self.budget, self.wiretap, charge
        )
        return await attempt.run(self._dialect(request), request, auth, job.listener)

    def _learn(
        self, repairs: list[Repair], request: Request, message: AssistantMessage, listener: Listener
    ) -> None:
        """The request went through, so its repairs were right."""
        model = request.model
        kept = [repair for repair in repairs if repair.lasts != "request"]
        sums = {each.lasts: self._learned.add(each, model.selector, request.session_id) for each in kept}
        for lasts, repair in sums.items():
            if lasts != "process":
                listener.on_repair(model.selector, repair)
        if message.stop_reason == "length":
            self._learned.forget_limits(model.selector)
        if (
            model.levels
            and model.effort != model.thinking
            and (model.label, model.effort) not in self._told_levels
        ):
            self._told_levels.add((model.label, model.effort))
            used = "its own" if model.effort == "auto" else f"`{model.effort}`"
            self.warn(f"{model.selector} refuses the thinking level `{model.thinking}`, so it uses {used}.")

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


def _follows_result(request: Request) -> bool:
    """Leaving aside omp's own notes."""
    said = (message for message in reversed(request.messages) if not isinstance(message, CustomMessage))
    return isinstance(next(said, None), ToolResult)


def _repair_for(error: ModelError, request: Request, made: list[Repair]) -> Repair | None:
    from omp.llm.repairs import repair_for

    return repair_for(error, request, made) if len(made) < MAX_REPAIRS else None
