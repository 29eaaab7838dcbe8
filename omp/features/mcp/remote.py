"""The two ways to a server over HTTP: streamable HTTP, and the SSE transport that came before it."""

import asyncio
import re
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import httpx
from sseclient import SSEClient

from omp.base.errors import OmpError
from omp.base.jsonrpc import Json, encode
from omp.base.reporting import explain
from omp.features.mcp import stateless
from omp.features.mcp.config import Definition
from omp.features.mcp.endpoint import FORGOTTEN, SESSION_HEADER, Endpoint, TooLarge, same_origin
from omp.features.mcp.errors import NotDelivered, Refused, ServerError
from omp.features.mcp.link import Link, Receiver, decode

EVENTS = "text/event-stream"
GOODBYE_SECONDS = 1
LINGER_SECONDS = 1  # a stream that ends by itself leaves its connection fit for the next request
MAX_FAILED_RESUMES = 2
SHORTEST_PAUSE_SECONDS = 0.05


class _RemoteLink(Link):
    """Each message is a POST of its own."""

    def __init__(self, name: str, receiver: Receiver, definition: Definition) -> None:
        super().__init__(name, receiver)
        self._url = definition.url
        self._endpoint = Endpoint(name, definition)
        self._tasks: set[asyncio.Task[None]] = set()
        self._requests: dict[int, asyncio.Task[None]] = {}
        """Those whose POST is under way, and that are still unanswered."""
        self._telling: asyncio.Task[None] | None = None
        """The latest message that expects no answer. Later ones must not overtake it."""

    def send(self, message: Json) -> None:
        number = message.get("id") if "method" in message else None
        task = self._start(self._deliver(message, number, after=self._telling))
        if number is None:
            self._telling = task
        else:
            self._requests[number] = task
            task.add_done_callback(lambda _: self._requests.pop(number, None))

    def withdraw(self, number: int) -> None:
        if task := self._requests.get(number):
            task.cancel()
        if self.version != stateless.VERSION:  # there, hanging up says it all
            super().withdraw(number)

    async def close(self) -> None:
        try:
            with suppress(OmpError, TimeoutError):
                async with asyncio.timeout(GOODBYE_SECONDS):
                    await self._say_goodbye()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self._endpoint.close()

    async def _say_goodbye(self) -> None:
        if self._telling:
            await asyncio.wait([self._telling])

    async def _post(self, message: Json, number: int | None) -> None:
        """`number` is that of a request."""
        raise NotImplementedError

    async def _deliver(self, message: Json, number: int | None, after: asyncio.Task[None] | None) -> None:
        if after and not after.done():
            await asyncio.wait([after])
        try:
            await self._post(message, number)
        except Exception as error:
            worded = self._worded(error)
            if number is not None:
                self._receiver.fail(number, worded)
            if isinstance(error, NotDelivered):
                self._receiver.lose(worded.reason)

    def _worded(self, error: Exception) -> ServerError:
        return error if isinstance(error, ServerError) else ServerError(self._name, explain(error))

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


class _Stream:
    """Where a stream of events stands, so that it can be resumed."""

    def __init__(self, number: int | None = None) -> None:
        self.number = number
        """The request that it answers. Without one, it carries what the server says unasked."""
        self.answered = False
        self.last_event = ""
        self.pause = 1.0

    def advance(self, block: bytes) -> None:
        """The event parser drops frames without data, and those may carry just these two fields."""
        for field, value in re.findall(rb"[\r\n](id|retry): ?([ -~]*)", b"\n" + block):
            if field == b"id":
                self.last_event = value.decode().strip()
            elif value.isdigit():
                self.pause = max(float(value) / 1000, SHORTEST_PAUSE_SECONDS)


class StreamableLink(_RemoteLink):
    _session = ""
    _offers_news = True
    _listening: asyncio.Task[None] | None = None

    async def _post(self, message: Json, number: int | None) -> None:
        headers = self._headers(f"application/json, {EVENTS}") | {"Content-Type": "application/json"}
        if self.version == stateless.VERSION and number is not None:
            headers |= stateless.routing_headers(message, self.schemas)
        stream = _Stream(number)
        try:
            async with self._endpoint.request("POST", self._url, headers, encode(message)) as response:
                if message.get("method") == "initialize":
                    self._session = response.headers.get(SESSION_HEADER, "")
                else:
                    self._keep_listening()
                if number is None:
                    await self._endpoint.text_of(response)
                    return
                await self._read(response, stream)
        except ServerError as error:
            if not stream.last_event or isinstance(error, TooLarge):
                raise
        if stream.last_event:
            await self._resume(stream)
        if not stream.answered:
            raise ServerError(self._name, "its answer broke off, or was not MCP.", may_have_run=True)

    async def _read(self, response: httpx.Response, stream: _Stream) -> None:
        if not _has_events(response):
            self._take(await self._endpoint.text_of(response), stream)
            return
        async for block in self._endpoint.frames_of(response):
            stream.advance(block)
            for event in SSEClient([block]).events():
                if event.event == "message":
                    self._take(event.data, stream)

    def _take(self, text: str, stream: _Stream) -> None:
        if (message := decode(text)) is None:
            return
        if stream.number is not None and "method" not in message:
            message["id"] = stream.number  # an error may name no request
            stream.answered = True
            if task := self._requests.pop(stream.number, None):
                asyncio.get_running_loop().call_later(LINGER_SECONDS, task.cancel)
        self._receiver.receive(message)

    async def _resume(self, stream: _Stream) -> None:
        """A server may hang up at any time, and go on where it was when asked."""
        failures = 0
        while not stream.answered and failures < MAX_FAILED_RESUMES:
            await asyncio.sleep(stream.pause)
            failures = 0 if await self._get(stream) else failures + 1

    async def _get(self, stream: _Stream) -> bool:
        """Read a stream until it ends. Returns whether it could be opened."""
        headers = self._headers(EVENTS)
        if stream.last_event:
            headers["Last-Event-ID"] = stream.last_event
        opened = False
        try:
            async with self._endpoint.request("GET", self._url, headers) as response:
                opened = _has_events(response)
                await self._read(response, stream)
        except TooLarge:
            return False
        except OmpError:
            pass
        return opened

    def _keep_listening(self) -> None:
        """If the server's own stream was given up, a POST that works is a reason to try again."""
        if self._session and self._offers_news and (self._listening is None or self._listening.done()):
            self._listening = self._start(self._listen())

    async def _listen(self) -> None:
        stream = _Stream()
        self._offers_news = await self._get(stream)
        if self._offers_news:
            await self._resume(stream)

    async def _say_goodbye(self) -> None:
        await super()._say_goodbye()
        if self._session:
            async with self._endpoint.request("DELETE", self._url, self._headers("*/*")):
                pass

    def _headers(self, accepted: str) -> dict[str, str]:
        headers = {"Accept": accepted, SESSION_HEADER: self._session, "MCP-Protocol-Version": self.version}
        return {name: value for name, value in headers.items() if value}


class SseLink(_RemoteLink):
    """One stream brings every message, after an event that says where to post ours."""

    _inbox: asyncio.Future[str]

    async def open(self) -> None:
        self._inbox = asyncio.Future()
        self._start(self._listen())
        await self._inbox

    async def _listen(self) -> None:
        ending = ServerError(self._name, "the connection closed.")
        try:
            async with self._endpoint.request("GET", self._url, {"Accept": EVENTS}) as response:
                async for block in self._endpoint.frames_of(response):
                    for event in SSEClient([block]).events():
                        self._take(event.event, event.data, response.url)
        except Exception as error:
            ending = self._worded(error)
        if self._inbox.done():
            self._receiver.lose(ending.reason)
        else:
            self._inbox.set_exception(ending)

    def _take(self, kind: str, text: str, source: httpx.URL) -> None:
        if kind == "endpoint" and not self._inbox.done():
            inbox = source.join(text.strip())
            if not same_origin(source, inbox):
                raise ServerError(
                    self._name, f"it wants its messages sent elsewhere, to {inbox.netloc.decode()}."
                )
            self._inbox.set_result(str(inbox))
        elif kind == "message" and (message := decode(text)):
            self._receiver.receive(message)

    async def _post(self, message: Json, number: int | None) -> None:
        headers = {"Content-Type": "application/json"}
        try:
            async with self._endpoint.request(
                "POST", self._inbox.result(), headers, encode(message)
            ) as response:
                await self._endpoint.text_of(response)
        except Refused as refusal:
            if refusal.status == 404:
                raise NotDelivered(self._name, FORGOTTEN) from None
            raise


def _has_events(response: httpx.Response) -> bool:
    kind: str = response.headers.get("Content-Type", "")
    return kind.lower().startswith(EVENTS)
