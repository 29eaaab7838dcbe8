"""A remote server's OAuth token.

The protocol's SDK gets, stores and renews tokens, but takes most of a second to load. So its latest token
is kept in a file beside its store, and it is loaded only when that token runs out or is rejected.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from omp.base import jsonio, paths, secrets
from omp.base.errors import OmpError
from omp.features.mcp import sdk
from omp.features.mcp.catalog import digest
from omp.features.mcp.config import Definition
from omp.features.mcp.errors import LoginNeeded

if TYPE_CHECKING:
    from omp.features.mcp.oauth import Account

MARGIN_SECONDS = 30
MAX_REPLACEMENTS = 2  # one that another process stored, and then a renewed one


class _Latest(Struct, frozen=True):
    token: str | None = None
    """Empty if the store has none for this server, and `None` if the store was never asked."""
    expires_at: float | None = None


class Tokens:
    def __init__(self, name: str, definition: Definition) -> None:
        self._name = name
        self._definition = definition
        self._folder = paths.home() / "mcp-auth"
        self._needs_no_user = definition.oauth.grant == "client_credentials"
        self._renewing = asyncio.Lock()

    async def current(self) -> str:
        """Empty if the user has not logged in."""
        async with self._renewing:
            latest = self._read()
            if latest.token is None and not self._needs_no_user and not self._folder.exists():
                return ""
            expires_soon = latest.expires_at and latest.expires_at < time.time() + MARGIN_SECONDS
            if latest.token is not None and not expires_soon:
                return latest.token
            return await self._fetch()

    async def replacing(self, rejected: Sequence[str], challenge: str) -> str:
        """Another token for a request that was refused with these. Raises `LoginNeeded` if there is none."""
        if len(rejected) <= MAX_REPLACEMENTS:
            token = await self.current()
            if token == rejected[-1] != "":
                token = await self._fetch(token, challenge)
            if token:
                return token
        raise LoginNeeded(self._name, challenge)

    async def log_in(self, challenge: str | None, scopes: Sequence[str], tell: Callable[[str], None]) -> None:
        account = await self._account()
        await account.log_in(challenge, scopes, tell)
        await self._fetch()

    async def _fetch(self, rejected: str | None = None, challenge: str | None = None) -> str:
        account = await self._account()
        token, expires_at = await account.token(rejected, challenge)
        secrets.register(token)
        with suppress(OSError):  # the SDK is then asked each time
            jsonio.write_state(self._path, _Latest(token, expires_at))
        return token

    async def _account(self) -> "Account":
        await sdk.load()
        from omp.features.mcp.oauth import Account

        return Account(self._name, self._definition, self._folder)

    def _read(self) -> _Latest:
        try:
            return jsonio.read_state(self._path, _Latest)
        except (OmpError, OSError):
            return _Latest()

    @property
    def _path(self) -> Path:
        client = self._definition.oauth if self._needs_no_user else None
        return self._folder / f"token-{digest([self._definition.url, client])}.json"
