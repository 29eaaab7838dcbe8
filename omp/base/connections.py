"""Direct HTTP/1.1 connections for httpx, on asyncio and httptools.

httpx's own transport brings in httpcore, h11 and anyio, which take a fifth of a one-shot run to import.
It is still what talks to proxies.
"""

import asyncio
import select
import ssl
import string
import time
from collections.abc import AsyncIterator

import httptools
import httpx

IDLE_SECONDS = 30
READ_BYTES = 1 << 20
MAX_HEADER_BYTES = 1 << 20
_NAME_BYTES = f"{string.ascii_letters}{string.digits}!#$%&'*+-.^_`|~".encode()


class Pool(httpx.AsyncBaseTransport):
    """The connections to one origin. A request uses an idle one, or opens another."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._idle: list[_Connection] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        timeouts = request.extensions.get("timeout", {})
        connection = self._reuse() or await self._connect(request.url, timeouts.get("connect"))
        try:
            return await connection.exchange(request, timeouts.get("read"))
        except BaseException:
            connection.drop()
            raise

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().drop()

    def _reuse(self) -> "_Connection | None":
        while self._idle:
            if (connection := self._idle.pop()).is_fresh():
                return connection
            connection.drop()
        return None

    async def _connect(self, url: httpx.URL, timeout: float | None) -> "_Connection":
        if url.scheme not in ("http", "https") or not url.host:
            raise httpx.UnsupportedProtocol("a URL starts with http:// or https:// and a host")
        host, port = url.raw_host.decode(), url.port or (443 if self._tls else 80)
        try:
            async with asyncio.timeout(timeout):
                reader, writer = await asyncio.open_connection(
                    host, port, ssl=self._tls, limit=READ_BYTES, happy_eyeballs_delay=0.25
                )
        except TimeoutError as error:
            raise httpx.ConnectTimeout("timed out") from error
        except (OSError, OverflowError, UnicodeError) as error:
            raise httpx.ConnectError(str(error)) from error
        return _Connection(reader, writer, self._idle)


class _Connection(httpx.AsyncByteStream):
    """One socket. As a stream, it is the body of its current response."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, idle: "list[_Connection]"
    ) -> None:
        self._reader, self._writer, self._idle = reader, writer, idle
        self._read_timeout: float | None = None
        self._idle_since = 0.0

    async def exchange(self, request: httpx.Request, read_timeout: float | None) -> httpx.Response:
        self._read_timeout, self._incoming = read_timeout, _Incoming()
        self._writer.write(_head_of(request) + await request.aread())
        while not self._incoming.status:
            await self._receive()
        return httpx.Response(self._incoming.status, headers=self._incoming.headers, stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        incoming = self._incoming
        while incoming.body or not incoming.complete:
            if incoming.body:
                yield incoming.take_body()
            else:
                await self._receive()

    async def aclose(self) -> None:
        if self._incoming.reusable and not self._writer.transport.get_write_buffer_size():
            self._idle_since = time.monotonic()
            self._idle.append(self)
        else:
            self.drop()

    def is_fresh(self) -> bool:
        """An idle socket with something to read has been closed by the server."""
        if self._writer.is_closing() or time.monotonic() - self._idle_since > IDLE_SECONDS:
            return False
        poll = select.poll()
        poll.register(self._writer.get_extra_info("socket"), select.POLLIN)
        return not poll.poll(0)

    def drop(self) -> None:
        self._writer.transport.abort()

    async def _receive(self) -> None:
        if self._incoming.fault:
            raise httpx.RemoteProtocolError(self._incoming.fault)
        try:
            async with asyncio.timeout(self._read_timeout):
                self._incoming.feed(await self._reader.read(READ_BYTES))
        except TimeoutError as error:
            raise httpx.ReadTimeout("timed out") from error
        except OSError as error:
            raise httpx.ReadError(str(error)) from error


class _Incoming:
    """One response as it arrives. The parser calls the `on_` methods."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self.body: list[bytes] = []
        self.complete = self.reusable = False
        self.fault = ""
        """Why nothing more can be read. What came before it still counts."""
        self._framing_bytes = 0
        self._parser = httptools.HttpResponseParser(self)
        # Browsers forgive these too. They endanger only a proxy, which passes a response on.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    def feed(self, data: bytes) -> None:
        """No data means that the server has closed the connection."""
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.fault, self.reusable = f"the answer is not valid HTTP ({error})", False
        self._framing_bytes = 0 if self.body else self._framing_bytes + len(data)
        if self._framing_bytes > MAX_HEADER_BYTES:
            self.fault = f"the answer has over {MAX_HEADER_BYTES >> 20} MB of headers"
        if not data:
            framing = httpx.Headers(self.headers).keys() & {"content-length", "transfer-encoding"}
            self.complete = not framing  # then only the end of the connection ends the body
            self.fault = f"the server hung up {'in mid-answer' if self.status else 'without an answer'}"

    def take_body(self) -> bytes:
        pieces, self.body = self.body, []
        return b"".join(pieces)

    def on_message_begin(self) -> None:
        if self.complete:
            raise ValueError("a second response")
        self.headers = []  # those of a 1xx status are void

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # else it is a trailer
            self.headers.append((name, value.strip()))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status

    def on_body(self, piece: bytes) -> None:
        self.body.append(piece)

    def on_message_complete(self) -> None:
        if self.status:
            self.complete, self.reusable = True, self._parser.should_keep_alive()


def _head_of(request: httpx.Request) -> bytes:
    lines = [b"%b %b HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
    for name, value in request.headers.raw:
        if (
            not name
            or name.translate(None, _NAME_BYTES)
            or len(value.translate(None, b"\0\r\n")) < len(value)
        ):
            raise httpx.LocalProtocolError(f"the header {name.decode(errors='replace')!r} is not valid HTTP.")
        lines.append(name + b": " + value)
    return b"\r\n".join([*lines, b"", b""])
