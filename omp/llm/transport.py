"""One attempt at one request: HTTP, deadlines, and the line between a whole reply and a cut one."""

import asyncio
from collections.abc import Callable

import httpx
import msgspec

from omp.base import http
from omp.base.settings.layers import Settings
from omp.llm.dialects import Decoder, WireRequest
from omp.llm.failures import ModelError, classify
from omp.llm.reply import Delta, Reply
from omp.llm.settings import FIRST_BYTE_TIMEOUT, IDLE_TIMEOUT
from omp.llm.sse import FrameBuffer, Wiretap, data_in

TRAILER_SECONDS = 2.0  # for usage and the sentinel, once the reply is whole
CLOSE_SECONDS = 0.05  # for the end of the body, which lets the connection be used again
SILENT_WORK = 12  # idle timeouts for which signs of life alone keep a request going
MAX_ERROR_BYTES = 64 << 10


class Reader:
    """Turns the bytes of one response into a reply."""

    def __init__(
        self, decode: Decoder, reply: Reply, on_delta: Callable[[Delta], None], tap: Wiretap
    ) -> None:
        self.reply = reply
        self._decode = decode
        self._on_delta = on_delta
        self._tap = tap
        self._buffer = FrameBuffer()
        self._last_block = b""

    def feed(self, chunk: bytes) -> bool:
        """Say whether the reply advanced. Keep-alives, of whatever form, do not advance it."""
        reply = self.reply
        before = (len(reply.parts), reply.stop_reason, reply.ended)
        try:
            self._take(self._buffer.feed(chunk))
        except msgspec.DecodeError as error:
            if reply.stop_reason is None:
                raise ModelError(f"The provider sent a garbled event ({error}).") from None
        finally:
            advanced = self._report()
        return advanced or before != (len(reply.parts), reply.stop_reason, reply.ended)

    def finish(self) -> None:
        """The body is over. Raises `ModelError` unless the reply is whole."""
        try:
            self._take(self._buffer.flush())
        except msgspec.DecodeError:
            pass  # the last frame was cut
        finally:
            self._report()
        if self.reply.stop_reason is None:
            last = self._last_block.rstrip().rpartition(b"\n\n")[2].strip()[:MAX_ERROR_BYTES]
            if last.startswith((b"{", b"[", b"<")):  # an error in place of a frame
                raise classify(last.decode(errors="replace"))
            raise ModelError("The stream ended before the reply was complete.")

    def _take(self, block: bytes) -> None:
        if not block or block.isspace():
            return
        self._last_block = block
        self._tap.feed(block)
        reply = self.reply
        decode = self._decode
        for data in data_in(block):
            if data and not reply.ended:
                decode(data)

    def _report(self) -> bool:
        deltas = self.reply.take_deltas()
        for delta in deltas:
            self._on_delta(delta)
        return bool(deltas)


class Transport:
    def __init__(self, settings: Settings, client: httpx.AsyncClient) -> None:
        self._settings = settings
        self._client = client

    async def send(
        self, wire: WireRequest, auth: httpx.Auth, reader: Reader, unwrap: Callable[[bytes], bytes] | None
    ) -> None:
        """Fill the reader's reply, or raise `ModelError`."""
        reply = reader.reply
        headers = {"Content-Type": "application/json", "Accept": "text/event-stream", **wire.headers}
        headers["Content-Length"] = str(wire.body.size)  # without it, httpx would send the body chunked
        response = None
        try:
            async with (
                asyncio.timeout(self._settings[FIRST_BYTE_TIMEOUT]) as deadline,
                self._client.stream(
                    "POST", wire.url, content=wire.body, headers=headers, auth=auth
                ) as response,
            ):
                await _check(response)
                clock = asyncio.get_running_loop().time
                advanced_at = clock()
                async for chunk in response.aiter_bytes():
                    signs_of_life = reply.signs_of_life
                    if reader.feed(unwrap(chunk) if unwrap else chunk):
                        advanced_at = clock()
                        deadline.reschedule(advanced_at + self._patience(reply))
                    elif reply.signs_of_life > signs_of_life and not reply.stop_reason:
                        idle = self._settings[IDLE_TIMEOUT]
                        extended = min(clock() + idle, advanced_at + idle * SILENT_WORK)
                        deadline.reschedule(max(extended, deadline.when() or 0))
        except (TimeoutError, httpx.HTTPError, httpx.InvalidURL) as error:
            if reply.stop_reason is None:
                raise self._failure(error, reply) from None
        finally:
            if response:  # a cycle through its stream would keep the request's body until a collection
                response.stream = httpx.ByteStream(b"")
        reader.finish()

    def _patience(self, reply: Reply) -> float:
        if reply.stop_reason:
            return CLOSE_SECONDS if reply.ended else TRAILER_SECONDS
        return self._settings[IDLE_TIMEOUT]

    def _failure(self, error: Exception, reply: Reply) -> ModelError:
        if not isinstance(error, TimeoutError):
            return connection_failure(error, reply.model.base_url)
        setting = IDLE_TIMEOUT if reply.parts else FIRST_BYTE_TIMEOUT
        return ModelError(
            f"Timed out: the model sent nothing for {self._settings[setting]:g} s ({setting.key})."
        )


def connection_failure(error: Exception, url: str) -> ModelError:
    if http.is_certificate_error(error):
        return ModelError(f"The certificate of {url} is not trusted. Name its CA in SSL_CERT_FILE.", "fatal")
    if isinstance(error, httpx.InvalidURL | httpx.UnsupportedProtocol | httpx.LocalProtocolError):
        return ModelError(f"Cannot send a request to {url}: {error}", "fatal")
    if isinstance(error, httpx.ProxyError):
        return ModelError(f"The proxy refused to connect to {url}: {error}. Check HTTPS_PROXY.", "fatal")
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | TimeoutError):
        hint = "Is the server running?" if http.is_loopback(httpx.URL(url).host) else "Check the network."
        return ModelError(f"Cannot connect to {url}. {hint}")
    return ModelError(f"The connection to {url} broke: {str(error).rstrip('.') or type(error).__name__}.")


async def _check(response: httpx.Response) -> None:
    content_type = response.headers.get("content-type", "")
    if response.status_code == 200 and "/json" not in content_type and "html" not in content_type:
        return
    body = await http.read_past(response, MAX_ERROR_BYTES)
    raise classify(body[:MAX_ERROR_BYTES].decode(errors="replace"), response.status_code, response.headers)
