"""HTTP requests to one server: its headers and token, its redirects, and the limit on what it sends."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import httpx
import msgspec

from omp.base import http, jsonio, secrets
from omp.features.mcp.config import Definition
from omp.features.mcp.errors import UNTRUSTED, NotDelivered, Refused, ServerError, sentence
from omp.features.mcp.link import MAX_MESSAGE_BYTES, TOO_LARGE
from omp.features.mcp.tokens import Tokens
from omp.features.mcp.variables import as_strings
from omp.llm.sse import FrameBuffer

SESSION_HEADER = "Mcp-Session-Id"
FORGOTTEN = "it has forgotten the session."
MAX_REDIRECTS = 5
MAX_REFUSAL_BYTES = 1 << 16


class TooLarge(ServerError):
    def __init__(self, server: str) -> None:
        super().__init__(server, TOO_LARGE, may_have_run=True)


class Endpoint:
    """All that can go wrong is raised as a `ServerError`."""

    def __init__(self, name: str, definition: Definition) -> None:
        self._name = name
        headers = {key: value.strip() for key, value in as_strings(definition.headers).items()}
        for key, value in headers.items():
            if not (key + value).isascii() or not (key + value).isprintable():
                problem = f"its header {key} has a character that HTTP does not allow. Correct the value."
                raise ServerError(name, problem)
        self._tokens = None if definition.has_credentials else Tokens(name, definition)
        self._client = http.new_client()
        # Without compression, the size limit also bounds what is held in memory.
        self._client.headers.update({"Accept-Encoding": "identity"})
        self._client.headers.update(headers)

    @asynccontextmanager
    async def request(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None = None
    ) -> AsyncIterator[httpx.Response]:
        """A successful response, whose body is still to be read."""
        try:
            request = self._client.build_request(method, url, headers=headers, content=body)
            response = await self._send_authorised(request)
            try:
                if not response.is_success:
                    raise await self._refusal(response)
                yield response
            finally:
                await response.aclose()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise self._worded(error) from error

    async def text_of(self, response: httpx.Response) -> str:
        body = await http.read_past(response, MAX_MESSAGE_BYTES)
        if len(body) > MAX_MESSAGE_BYTES:
            raise TooLarge(self._name)
        return body.decode("utf-8-sig", "replace")

    async def frames_of(self, response: httpx.Response) -> AsyncIterator[bytes]:
        """Blocks of whole events."""
        frames = FrameBuffer()
        unfinished = 0
        async for chunk in response.aiter_bytes():
            block = frames.feed(chunk)
            unfinished += len(chunk) - len(block)
            if unfinished > MAX_MESSAGE_BYTES:
                raise TooLarge(self._name)
            if block:
                yield block

    async def close(self) -> None:
        await self._client.aclose()

    async def _send_authorised(self, request: httpx.Request) -> httpx.Response:
        if self._tokens is None:
            return await self._send(request)
        token = await self._tokens.current()
        rejected: list[str] = []
        while True:
            if token:
                request.headers["Authorization"] = f"Bearer {token}"
            response = await self._send(request)
            challenge = response.headers.get("WWW-Authenticate", "")
            lacks_scope = response.status_code == 403 and "insufficient_scope" in challenge
            if response.status_code != 401 and not lacks_scope:
                return response
            await response.aclose()
            rejected.append(token)
            token = await self._tokens.replacing(rejected, challenge)

    async def _send(self, request: httpx.Request) -> httpx.Response:
        """Follows only a redirect that keeps the message whole, and the headers with their server."""
        response = await self._client.send(request, stream=True)
        secrets.register(request.headers.get("Authorization", "").rpartition(" ")[2])
        for _ in range(MAX_REDIRECTS):
            onward = response.next_request
            if not (onward and onward.method == request.method and same_origin(response.url, onward.url)):
                break
            await response.aclose()
            response = await self._client.send(onward, stream=True)
        return response

    async def _refusal(self, response: httpx.Response) -> ServerError:
        status = response.status_code
        if onward := response.next_request:
            place = onward.url.copy_with(userinfo=b"", query=None, fragment=None)
            return ServerError(self._name, f"it redirects to {place}. If that is right, make it the url.")
        body = await http.read_past(response, MAX_REFUSAL_BYTES)
        # The standard's answer to a session that a restart wiped out is 404; many servers give 400.
        is_unknown = status == 404 or (status == 400 and b"session" in body.lower())
        if is_unknown and SESSION_HEADER in response.request.headers:
            return NotDelivered(self._name, FORGOTTEN)
        with suppress(msgspec.DecodeError):
            if isinstance(said := jsonio.loads(body), dict):
                return Refused(self._name, said.get("error"), status)
        return Refused(self._name, None, status)

    def _worded(self, error: Exception) -> ServerError:
        if http.is_certificate_error(error):
            return ServerError(self._name, UNTRUSTED, lasting=True)
        problem = f"the connection failed: {sentence(error)} Check its url, and that it is running."
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.InvalidURL):
            return NotDelivered(self._name, problem)
        return ServerError(self._name, problem, may_have_run=True)


def same_origin(ours: httpx.URL, other: httpx.URL) -> bool:
    """A move from HTTP to HTTPS counts as staying."""
    if other.userinfo not in (b"", ours.userinfo) or other.netloc != ours.netloc:
        return False
    return other.scheme in (ours.scheme, "https")
