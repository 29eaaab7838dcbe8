"""The one HTTP set-up: proxies and private CAs are honoured, and loopback stays direct."""

import ipaddress
import os
import ssl
import urllib.request
from functools import cache

import httpx

from omp.base.errors import OmpError
from omp.base.version import VERSION

LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=30)  # a tool call may lie between requests
FEWEST_PUBLIC_CAS = 50  # a folder with fewer holds only a few private ones


def new_client() -> httpx.AsyncClient:
    """A client without redirects, which could carry a key elsewhere. Callers set read deadlines."""
    return httpx.AsyncClient(
        transport=_Router(),
        trust_env=False,
        timeout=httpx.Timeout(None, connect=20),
        headers={"User-Agent": f"omp/{VERSION}"},
    )


async def read_past(response: httpx.Response, limit: int) -> bytes:
    """The whole body, or just enough to show that it is longer than the limit."""
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: httpx.URL) -> str | None:
    if is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")


def is_certificate_error(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


@cache
def tls_context() -> ssl.SSLContext:
    try:
        if folder := _system_certificates():
            return ssl.create_default_context(capath=folder)
        return httpx.create_ssl_context()
    except OSError as error:
        raise OmpError(f"Cannot load the certificates in SSL_CERT_FILE or SSL_CERT_DIR: {error}") from None


def _system_certificates() -> str | None:
    """A hashed folder, from which OpenSSL reads only the CA it needs; parsing a bundle takes 20 ms."""
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return None
    folder = ssl.get_default_verify_paths().capath
    hashed = sum(name.endswith(".0") for name in os.listdir(folder)) if folder else 0
    return folder if hashed >= FEWEST_PUBLIC_CAS else None


class _Router(httpx.AsyncBaseTransport):
    """Opens a pool for each origin when first asked, so plain HTTP never pays for loading CAs."""

    def __init__(self) -> None:
        self._pools: dict[tuple[str, bytes], httpx.AsyncBaseTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        origin = (url.scheme, url.netloc)
        if origin not in self._pools:
            self._pools[origin] = _new_pool(url)
        return await self._pools[origin].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


def _new_pool(url: httpx.URL) -> httpx.AsyncBaseTransport:
    if not 0 <= (url.port or 0) < 65536:  # httpx lets any number through
        raise httpx.InvalidURL(f"there is no port {url.port}.")
    # Given no context, httpx loads the CAs. An empty one costs nothing, and trusts nobody.
    context = tls_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return httpx.AsyncHTTPTransport(verify=context, proxy=proxy_for(url), limits=LIMITS)
    except (ValueError, ImportError, httpx.InvalidURL) as error:
        raise OmpError(f"Cannot use the proxy that the environment names: {error}") from None
