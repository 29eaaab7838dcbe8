"""Requests to a Hindsight server, and its failures in words."""

import asyncio
import time
from collections.abc import AsyncIterator
from hashlib import sha256
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Struct

from omp.base import jsonio, paths, storage
from omp.base.errors import OmpError
from omp.base.ids import now_iso
from omp.base.settings.layers import Settings
from omp.base.text import one_line
from omp.features.memory.hindsight.place import invalid
from omp.features.memory.scrub import scrub
from omp.features.memory.settings import API_TOKEN, API_URL, DEBUG, REQUEST_TIMEOUT

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")
Query = dict[str, Any]

PAGE_SIZE = 500
MAX_ANSWER_BYTES = 64 << 20


class Unavailable(OmpError):
    """No request is likely to succeed for now."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refused(OmpError):
    """This one request is at fault."""


class Missing(Refused):
    """The bank, document or memory does not exist. A bank comes into being with its first retain."""


class Page(Struct, frozen=True):
    items: list[dict[str, Any]]
    total: int = 0


class Api:
    def __init__(self, settings: Settings) -> None:
        self.url = settings[API_URL].strip().rstrip("/")
        self._token = settings[API_TOKEN].strip()
        self.timeout = settings[REQUEST_TIMEOUT]
        self._debug = settings[DEBUG]
        self._client: httpx.AsyncClient | None = None
        if not _is_base_url(self.url):
            raise invalid(settings, API_URL, "write it like https://host:8888, with no password or query")
        if not (self._token.isascii() and self._token.isprintable()):
            raise invalid(settings, API_TOKEN, "a token is one line of ASCII")

    @property
    def account(self) -> str:
        """Tells servers and their tenants apart without revealing the token."""
        return sha256(f"{self.url} {self._token}".encode()).hexdigest()[:16]

    async def call(
        self,
        shape: type[T],
        method: str,
        *path: str,
        body: object = None,
        patience: int = 1,
        query: Query | None = None,
    ) -> T:
        """`path` follows `/v1/default/banks`."""
        if any(part in ("", ".", "..") for part in path):  # httpx would collapse it, and hit the parent
            raise Missing("That is not an id.")
        route = "/".join(["/v1/default/banks", *(quote(part, safe="") for part in path)])
        started = time.monotonic()
        outcome = "no answer"
        try:
            response, content = await self._send(method, route, body, query or {}, self.timeout * patience)
            outcome = str(response.status_code)
        finally:
            if self._debug:
                seconds = time.monotonic() - started
                line = f"{now_iso()} {method} {self.url}{route}: {outcome} after {seconds:.3f} s"
                storage.append_to_log(paths.home() / "hindsight" / "debug.log", line)
        if not response.is_success:
            raise self._failure(response, content)
        try:
            return msgspec.convert(jsonio.loads(content or b"{}"), shape)
        except msgspec.DecodeError:
            raise Unavailable(f"{self.url} does not answer like Hindsight. Check {API_URL.key}.") from None

    async def pages(self, shape: type[T], *path: str, **query: Any) -> AsyncIterator[T]:
        """Every item of a listing; none, if the bank does not exist yet."""
        offset = 0
        while True:
            try:
                page = await self.call(
                    Page, "GET", *path, query={"limit": PAGE_SIZE, "offset": offset, **query}
                )
                items = msgspec.convert(page.items, list[shape])  # type: ignore[valid-type]
            except Missing:
                return
            except msgspec.ValidationError as error:
                raise Unavailable(
                    f"Hindsight at {self.url} sent a listing that omp cannot read: {error}."
                ) from None
            for item in items:
                yield item
            offset += len(items)
            if not items or offset >= page.total:
                return

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def _send(
        self, method: str, route: str, body: object, query: Query, seconds: float
    ) -> "tuple[httpx.Response, bytes]":
        import httpx

        from omp.base import http

        self._client = self._client or http.new_client()
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            async with (
                asyncio.timeout(seconds),
                self._client.stream(
                    method, self.url + route, json=body, params=query, headers=headers
                ) as response,
            ):
                content = await http.read_past(response, MAX_ANSWER_BYTES)
        except TimeoutError:
            raise Unavailable(
                f"Hindsight at {self.url} did not answer in {seconds:g} s. Check the server."
            ) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if http.is_certificate_error(error):
                raise Unavailable(
                    f"The certificate of {self.url} is not trusted. Set SSL_CERT_FILE."
                ) from None
            raise Unavailable(
                f"Cannot reach Hindsight at {self.url}. Start it, or set {API_URL.key}."
            ) from None
        if len(content) > MAX_ANSWER_BYTES:
            raise Unavailable(f"Hindsight's answer is over {MAX_ANSWER_BYTES >> 20} MB.")
        return response, content

    def _failure(self, response: "httpx.Response", content: bytes) -> OmpError:
        status = response.status_code
        detail = _detail(content)
        if status in (401, 403):
            return Unavailable(
                f"Hindsight at {self.url} refused the token. Set {API_TOKEN.key} or {API_TOKEN.env}."
            )
        if status == 404 and detail not in ("", "Not Found"):
            return Missing(f"Hindsight: {detail}.")
        if status == 404 or 300 <= status < 400:
            return Unavailable(
                f"There is no Hindsight API at {self.url} (HTTP {status}). Check {API_URL.key}."
            )
        if status in (402, 408, 429) or status >= 500:
            wait = response.headers.get("Retry-After", "")
            message = f"Hindsight at {self.url} failed with HTTP {status}. {detail}".strip()
            return Unavailable(message, int(wait) if wait.isdecimal() else 0)
        return Refused(f"Hindsight refused the request (HTTP {status}). {detail}".strip())


def _is_base_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        plain = url.isprintable() and not (" " in url or parts.query or parts.fragment or parts.username)
        return plain and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _detail(content: bytes) -> str:
    try:
        detail = jsonio.loads(content)["detail"]
        # A schema violation echoes what was submitted; only its message is wanted.
        return one_line(scrub(detail if isinstance(detail, str) else str(detail[0]["msg"])), 200)
    except (msgspec.DecodeError, LookupError, TypeError):
        return ""
