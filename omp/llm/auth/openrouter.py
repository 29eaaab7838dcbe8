"""Getting an OpenRouter key through the browser, by PKCE (RFC 7636)."""

import asyncio
from base64 import urlsafe_b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from hashlib import sha256
from secrets import token_urlsafe
from urllib.parse import parse_qs, urlencode

import httpx
import msgspec

from omp.base import http
from omp.base.errors import OmpError
from omp.llm.failures import classify
from omp.llm.providers import Provider, origin
from omp.llm.transport import connection_failure

EXCHANGE_SECONDS = 30


class _Exchanged(msgspec.Struct):
    key: str


class Login:
    """One try. A code is worth nothing without the verifier, which only the exchange sends."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._verifier = token_urlsafe(48)

    def page(self, callback: str | None) -> str:
        """Without a callback, the page ends by showing the code."""
        challenge = urlsafe_b64encode(sha256(self._verifier.encode()).digest()).rstrip(b"=").decode()
        query = {"code_challenge": challenge, "code_challenge_method": "S256", "key_label": "omp"}
        if callback:
            query["callback_url"] = callback
        return f"{origin(self._provider.base_url)}/auth?{urlencode(query)}"

    async def key(self, answer: str) -> str:
        """`answer` is the code, the address that the browser was sent to, or a key made by hand."""
        answer = answer.strip()
        if answer.startswith("sk-"):
            return answer
        code = _code_in(answer) if "?" in answer else answer
        if not code:
            raise OmpError("OpenRouter gave no code, so nothing is stored. Was the request denied?")
        body = {"code": code, "code_verifier": self._verifier, "code_challenge_method": "S256"}
        url = f"{self._provider.base_url}/auth/keys"
        try:
            async with http.new_client() as client:
                response = await client.post(url, json=body, timeout=EXCHANGE_SECONDS)
        except httpx.HTTPError as error:
            raise connection_failure(error, url) from None
        if response.status_code in (400, 401, 403):
            raise OmpError("OpenRouter refused the code. It works once, and not for long: log in again.")
        try:
            return msgspec.json.decode(response.content, type=_Exchanged).key
        except msgspec.DecodeError:
            raise classify(response.text, response.status_code, response.headers) from None


@asynccontextmanager
async def callback() -> AsyncIterator[tuple[str, "asyncio.Future[str]"]]:
    """A loopback address that no web page can guess, and the first request for it."""
    path = f"/{token_urlsafe(16)}"
    visited: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, IndexError, asyncio.LimitOverrunError):
            target = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split()[1]
            asked, _, query = target.partition("?")
            if asked != path or visited.done():
                writer.write(b"HTTP/1.0 404 Not Found\r\n\r\n")
                return
            writer.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\nGo back to the terminal.\n")
            await writer.drain()
            visited.set_result(f"?{query}")

    with closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield f"http://localhost:{server.sockets[0].getsockname()[1]}{path}", visited


def _code_in(address: str) -> str:
    return parse_qs(address.partition("?")[2].partition("#")[0]).get("code", [""])[0]
