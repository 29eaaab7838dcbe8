"""The HTTP connections to providers, which all the sessions of a runtime share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx


def load_libraries() -> None:
    """They take most of a tenth of a second, which a caller that waits for something else can hide."""
    import httpcore  # noqa: F401
    import httpx  # noqa: F401


class Connections:
    def __init__(self) -> None:
        self._client: httpx.AsyncClient | None = None

    @property
    def http(self) -> "httpx.AsyncClient":
        if self._client is None:
            from omp.base import http  # httpx is the costliest import of all

            self._client = http.new_client()
        return self._client

    async def close(self) -> None:
        client = self._client
        self._client = None
        if client:
            await client.aclose()
