"""The three ways to a server, as the SDK's pairs of message streams."""

import asyncio
import ssl
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import anyio
import httpx
import httpx2
import msgspec
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.message import SessionMessage

from omp.base import http, jsonio, secrets
from omp.base.errors import OmpError
from omp.base.version import VERSION
from omp.features.mcp.config import Definition
from omp.features.mcp.stdio import MAX_MESSAGE_BYTES, TOO_LARGE, StdioServer
from omp.features.mcp.variables import as_strings

Incoming = SessionMessage | Exception
Streams = tuple[Any, Any]
GOODBYE_SECONDS = 1


@asynccontextmanager
async def stdio(child: StdioServer, on_end: Callable[[], None]) -> AsyncIterator[Streams]:
    """Unlike the SDK's own, this bounds a message's size and ends when the process does."""

    async def incoming() -> AsyncIterator[Incoming]:
        while (line := await child.receive()) is not None:
            if message := _parse(line):
                yield SessionMessage(message)
            else:
                child.discard([line])
                await asyncio.sleep(0)  # a flood must not freeze the prompt

    async def write() -> None:
        async for outgoing in outbox:
            child.send(outgoing.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

    sender, outbox = anyio.create_memory_object_stream[SessionMessage]()
    writing = asyncio.create_task(write())
    try:
        async with sender, _relayed(incoming(), on_end) as receiver:
            yield receiver, sender
    finally:
        writing.cancel()


@asynccontextmanager
async def remote(
    definition: Definition, router: "Router", auth: httpx2.Auth | None, on_end: Callable[[], None]
) -> AsyncIterator[Streams]:
    client = new_client(router, auth, as_strings(definition.headers))
    if definition.transport == "sse":
        opening = sse_client(
            definition.url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=None
        )
        async with opening as (incoming, sender), _relayed(incoming, on_end) as receiver:
            yield receiver, sender
    else:
        opening = streamable_http_client(
            definition.url,
            http_client=client,
            max_sse_event_size=None,
            keep_open_on_network_error=True,
        )
        async with client, opening as streams:
            yield streams


def new_client(
    router: "Router | None" = None, auth: httpx2.Auth | None = None, headers: dict[str, str] | None = None
) -> httpx2.AsyncClient:
    # Without compression, the size limit also bounds what is held in memory.
    own = {"User-Agent": f"omp/{VERSION}", "Accept-Encoding": "identity"}
    given = {name: value.strip() for name, value in (headers or {}).items()}
    for name, value in given.items():
        if not (name + value).isascii() or not (name + value).isprintable():
            raise OmpError(f"its header {name} has a character that HTTP does not allow. Correct the value.")
    client = httpx2.AsyncClient(
        transport=router or Router(),
        auth=auth,
        headers=own,
        trust_env=False,
        timeout=httpx2.Timeout(None, connect=20),
    )
    client.headers.update(given)
    return client


class Router(httpx2.AsyncBaseTransport):
    """omp's proxy and CA choices for the SDK's HTTP library, with a limit on what an answer may hold."""

    def __init__(self) -> None:
        self._pools: dict[tuple[str, str | None], httpx2.AsyncHTTPTransport] = {}
        self.refusal = 0
        """The status of the last POST if that failed, which the SDK's errors leave out."""
        self.ending = ""
        """Why omp has cut an answer off, if it has."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        secrets.register(request.headers.get("Authorization", "").rpartition(" ")[2])
        async with asyncio.timeout(GOODBYE_SECONDS if request.method == "DELETE" else None):
            response = await self._pool_for(request.url).handle_async_request(request)
        response.stream = _Bounded(response, self)
        if response.status_code == 400 and MCP_SESSION_ID in request.headers:
            # The standard's answer to a session that a restart wiped out is 404; many servers give 400.
            body = await response.aread()
            if b"session" in body.lower():
                return httpx2.Response(404)
        if request.method == "POST":
            self.refusal = response.status_code if response.is_error else 0
        return response

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    def _pool_for(self, url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
        route = (url.scheme, http.proxy_for(httpx.URL(str(url))))
        if route not in self._pools:
            context = http.tls_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._pools[route] = httpx2.AsyncHTTPTransport(verify=context, proxy=route[1])
        return self._pools[route]


class _Bounded(httpx2.AsyncByteStream):
    """Limits a body, or each event of an event stream."""

    def __init__(self, response: httpx2.Response, router: Router) -> None:
        self._stream = cast(httpx2.AsyncByteStream, response.stream)
        self._router = router
        self._has_events = response.headers.get("Content-Type", "").lower().startswith("text/event-stream")

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            event_ends = self._has_events and (b"\n\n" in chunk or b"\n\r\n" in chunk)
            size = 0 if event_ends else size + len(chunk)
            if size > MAX_MESSAGE_BYTES:
                self._router.ending = TOO_LARGE
                raise httpx2.ReadError(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


@asynccontextmanager
async def _relayed(incoming: AsyncIterable[Incoming], on_end: Callable[[], None]) -> AsyncIterator[Any]:
    """Pass messages on, and report their end, which the SDK's client keeps to itself."""
    sender, receiver = anyio.create_memory_object_stream[Incoming]()

    async def relay() -> None:
        with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in incoming:
                await sender.send(message)
            on_end()

    relaying = asyncio.create_task(relay())
    try:
        yield receiver
    finally:
        relaying.cancel()


def _parse(line: bytes) -> types.JSONRPCMessage | None:
    try:
        fields = jsonio.loads(line.decode(errors="replace"))
    except msgspec.DecodeError:
        return None
    if "jsonrpc" not in fields:
        return None
    try:
        return types.jsonrpc_message_adapter.validate_python(fields, by_name=False)
    except ValueError:
        if "method" in fields or type(fields.get("id")) not in (int, str):
            return None
        # Fail the waiting request now rather than at its timeout.
        error = types.ErrorData(code=types.PARSE_ERROR, message="the answer is not valid JSON-RPC")
        return types.JSONRPCError(jsonrpc="2.0", id=fields["id"], error=error)
