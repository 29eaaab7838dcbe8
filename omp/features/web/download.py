"""One HTTP exchange with a stranger, within limits on size and time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import unquote

import httpx

from omp.base import http, secrets
from omp.base.errors import OmpError
from omp.base.settings.layers import Settings
from omp.base.text import one_line
from omp.features.web.settings import FETCH_TIMEOUT

MAX_BYTES = 10 << 20


def parse_url(text: str) -> httpx.URL:
    text = text.strip()
    try:
        url = httpx.URL(text if "://" in text else f"https://{text}")
        valid = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 65536
    except (httpx.InvalidURL, ValueError):
        valid = False
    if not valid:
        raise OmpError(f"`{one_line(text)}` is not an http or https URL.")
    if url.userinfo:
        raise OmpError("A URL with a user name or password is not fetched.")
    return url


def site_of(url: httpx.URL) -> str:
    """What an approval covers: the host, in ASCII so that no look-alike can fake it, and any odd port."""
    return url.netloc.decode()


def holds_secret(text: str) -> bool:
    return secrets.mask(plain := unquote(text)) != plain


@asynccontextmanager
async def connection(settings: Settings, url: httpx.URL) -> AsyncIterator[httpx.AsyncClient]:
    """A client with one deadline for all that is done with it, whose failures are put into words."""
    site = site_of(url)
    seconds = settings[FETCH_TIMEOUT]
    try:
        async with asyncio.timeout(seconds), http.new_client() as client:
            client.headers["Accept-Encoding"] = "gzip"
            yield client
    except (TimeoutError, httpx.TimeoutException):
        raise OmpError(f"Gave up on {site} after {seconds:g} s ({FETCH_TIMEOUT.key}).") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, LookupError) as error:
        if http.is_certificate_error(error):
            raise OmpError(
                f"The certificate of {site} is not trusted. Name its CA in SSL_CERT_FILE."
            ) from None
        raise OmpError(f"Cannot get an answer from {site}: {str(error) or type(error).__name__}") from None


async def body_of(response: httpx.Response) -> bytes:
    too_large = OmpError(f"The response is larger than the limit of {MAX_BYTES >> 20} MB.")
    length = response.headers.get("content-length", "")
    if length.isdecimal() and int(length) > MAX_BYTES:
        raise too_large
    # One layer of gzip can swell a chunk a thousandfold at most; other packings have no such bound.
    encoding = response.headers.get("content-encoding", "").lower()
    if encoding not in ("", "identity", "gzip", "deflate"):
        raise OmpError(f"The server used the encoding `{one_line(encoding, 40)}`, which was not asked for.")
    if len(body := await http.read_past(response, MAX_BYTES)) > MAX_BYTES:
        raise too_large
    return body
