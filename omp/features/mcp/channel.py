"""Requests in both directions over one link, and how long omp waits for an answer."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import count

from omp.base import jsonrpc
from omp.base.errors import OmpError
from omp.base.jsonrpc import Json
from omp.features.mcp.answers import Answers
from omp.features.mcp.errors import Refused, ServerError
from omp.features.mcp.link import Link

LIST_CHANGES = (
    "notifications/tools/list_changed",
    "notifications/prompts/list_changed",
    "notifications/subscriptions/acknowledged",  # a list may have changed just before
)


class Channel:
    def __init__(self, name: str, answers: Answers, seconds: float | None) -> None:
        self.link = Link(name, self)
        self.changed = asyncio.Event()
        """Set when a list has changed, or the link is lost."""
        self._name = name
        self._answers = answers
        self._seconds = seconds
        """How long a request may go without a sign of life."""
        self._caller = jsonrpc.Caller(lambda message: self.link.send(message), self._withdraw)
        self._deadlines: set[asyncio.Timeout] = set()
        self._progress_tokens = count(1)
        self._followers: dict[int, tuple[asyncio.Timeout, Callable[[str], None]]] = {}
        self._responding: dict[str | int, asyncio.Task[None]] = {}

    @property
    def lost(self) -> str:
        return self._caller.ended

    async def ask(self, method: str, params: Json) -> Json:
        """The result. Raises `ServerError`."""
        if self.lost:
            raise ServerError(self._name, self.lost)
        try:
            response = await self._caller.ask(method, params)
        except ServerError:
            raise
        except OmpError as error:
            raise ServerError(self._name, str(error), may_have_run=True) from None
        if response.get("error") is not None:
            raise Refused(self._name, response["error"])
        if not isinstance(result := response.get("result"), dict):
            raise ServerError(self._name, "its answer is not valid JSON-RPC.", may_have_run=True)
        return result

    async def answer(self, request: Json) -> Json | None:
        """While the user fills in a form, no request runs out of time."""
        if request.get("method") != "elicitation/create":
            return await self._answers.to(request)
        self._extend(self._deadlines, None)
        try:
            return await self._answers.to(request)
        finally:
            self._extend(self._deadlines, self._seconds)

    @asynccontextmanager
    async def timed(self) -> AsyncIterator[asyncio.Timeout]:
        deadline = asyncio.timeout(self._seconds)
        self._deadlines.add(deadline)
        try:
            async with deadline:
                yield deadline
        except TimeoutError:
            text = f"no answer came within {self._seconds:g} s (its timeout, or mcp.timeoutMs)."
            raise ServerError(self._name, text, may_have_run=True) from None
        finally:
            self._deadlines.discard(deadline)

    @contextmanager
    def following(self, deadline: asyncio.Timeout, report: Callable[[str], None]) -> Iterator[int]:
        """A progress token. What the server says under it is reported, and puts the deadline off."""
        token = next(self._progress_tokens)
        self._followers[token] = (deadline, report)
        try:
            yield token
        finally:
            del self._followers[token]

    # What the link reports

    def receive(self, message: Json) -> None:
        match message:
            case {"method": str(), "id": str(number) | int(number)}:
                self._responding[number] = asyncio.create_task(self._respond(number, message))
            case {"method": "notifications/progress", "params": {"progressToken": int(token)} as params}:
                self._on_progress(token, params)
            case {"method": "notifications/cancelled", "params": {"requestId": str(number) | int(number)}}:
                if task := self._responding.pop(number, None):
                    task.cancel()
            case {"method": method} if method in LIST_CHANGES:
                self.changed.set()
            case {"id": _} if "method" not in message:
                self._caller.receive(message)

    def fail(self, number: int, error: ServerError) -> None:
        self._caller.fail(number, error)

    def lose(self, reason: str) -> None:
        self._caller.end(reason)
        self.changed.set()
        for task in self._responding.values():
            task.cancel()

    # The rest

    async def _respond(self, number: str | int, request: Json) -> None:
        result = await self.answer(request)
        self._responding.pop(number, None)
        if result is None:
            self.link.send(jsonrpc.failure(number, jsonrpc.METHOD_NOT_FOUND, "omp does not support this."))
        else:
            self.link.send({"id": number, "result": result})

    def _on_progress(self, token: int, params: Json) -> None:
        if token not in self._followers:
            return
        deadline, report = self._followers[token]
        if deadline.when() is not None:  # else there is no limit, or a form is open
            self._extend([deadline], self._seconds)
        numbers = (params.get("progress"), params.get("total") or None)
        amount = "/".join(_short(number) for number in numbers if isinstance(number, int | float))
        report(f"{amount} {params.get('message') or ''}".strip() + "\n")

    def _withdraw(self, number: int) -> None:
        if self.link.version and not self.lost:  # the protocol forbids cancelling the handshake
            self.link.withdraw(number)

    def _extend(self, deadlines: Iterable[asyncio.Timeout], seconds: float | None) -> None:
        for deadline in deadlines:
            if not deadline.expired():
                deadline.reschedule(seconds and asyncio.get_running_loop().time() + seconds)


def _short(number: float) -> str:
    return f"{number:g}" if isinstance(number, float) else str(number)
