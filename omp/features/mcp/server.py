"""One server through its life: starting, connected, lost and found again."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar

from omp.base import paths
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.settings.layers import Settings
from omp.base.text import count, one_line
from omp.features.mcp import roots, variables
from omp.features.mcp.answers import Answers
from omp.features.mcp.catalog import Catalog, CatalogCache
from omp.features.mcp.config import Declared, Definition
from omp.features.mcp.connection import Connection
from omp.features.mcp.errors import LoginNeeded, NotDelivered, ServerError
from omp.features.mcp.forms import Form
from omp.features.mcp.settings import TIMEOUT
from omp.features.mcp.tokens import Tokens

T = TypeVar("T")
State = Literal["idle", "connecting", "connected", "failed"]
BACK_OFF_SECONDS = (0.5, 1, 2, 4)
STABLE_SECONDS = 30  # a connection that lasts this long earns the full back-off again
CONNECT_SECONDS = 30
CLOSE_SECONDS = 2
REFRESH_PAUSE_SECONDS = 0.05  # a server may announce a change after every listing


class Server:
    def __init__(
        self,
        declared: Declared,
        settings: Settings,
        warn: Callable[[str], None],
        form: Form | None = None,
        added_folders: Sequence[Path] = (),
    ) -> None:
        self.name = declared.name
        self.declared = declared
        self._settings = settings
        self._root = settings.project.root
        self._folders = (self._root, *added_folders)
        self._warn = warn
        self._form = form
        self.state: State = "idle"
        self.problem = ""
        self.catalog: Catalog | None = None
        """What it offers now, or did when omp last saw it."""
        self.settled = asyncio.Event()
        """Set while it is connected or has failed."""
        self._connection: Connection | None = None
        self._task: asyncio.Task[None] | None = None
        self._cache: CatalogCache | None = None
        self._connected_at: float | None = None
        with suppress(ServerError):  # connecting reports it
            self._cache = CatalogCache(self.name, self._definition(), self._root)
            self.catalog = self._cache.read()

    @property
    def summary(self) -> str:
        """Its problem, or else what it offers."""
        if self.problem or self.catalog is None:
            return self.problem
        parts = [count(len(self.catalog.tools), "tool")]
        if self.catalog.prompts:
            parts.append(count(len(self.catalog.prompts), "prompt"))
        if self.catalog.has_resources:
            parts.append("resources")
        return "; ".join(filter(None, (", ".join(parts), self._omissions)))

    @property
    def _omissions(self) -> str:
        unusable = self.catalog.unusable if self.catalog else ()
        return one_line(f"left out as not valid MCP: {', '.join(unusable)}", 300) if unusable else ""

    def start(self) -> None:
        """Connect in the background, unless that is under way or done."""
        if self._task is None or self._task.done():
            self._become("connecting")
            self._task = asyncio.create_task(self._supervise())

    async def stop(self) -> None:
        while self._task and not self._task.done():
            self._task.cancel()  # the second time, this cuts a slow goodbye short
            await asyncio.wait([self._task], timeout=CLOSE_SECONDS)
        self._become("failed", "it was stopped.")

    async def connected(self) -> Connection:
        """Wait for the connection. A server that has failed gets one more try."""
        self.start()
        while True:
            await self.settled.wait()
            if self.state == "failed":
                raise ServerError(self.name, self.problem)
            if self._connection and not self._connection.lost:
                return self._connection
            self._become("connecting")  # the loss is so fresh that `_serve` has not seen it

    async def request(self, send: Callable[[Connection], Awaitable[T]]) -> T:
        """A request is sent again only if the server certainly did not act on it."""
        try:
            return await send(await self.connected())
        except NotDelivered:
            return await send(await self.connected())
        except ServerError as error:
            if error.lasting:  # the model, which gets the error, cannot mend this
                self._warn(str(error))
            raise

    async def log_in(self, scopes: Sequence[str], tell: Callable[[str], None]) -> None:
        if self.declared.definition.transport == "stdio":
            raise ServerError(self.name, "it is a local program, which takes its credentials from env.")
        definition = self._definition()
        if definition.has_credentials or definition.oauth.grant == "client_credentials":
            raise ServerError(self.name, "its definition has credentials, so there is nothing to log in to.")
        challenge = None
        connection = self._new_connection(definition)
        try:
            async with asyncio.timeout(self._connect_seconds), connection.opened():
                await connection.catalog()
        except LoginNeeded as refusal:
            challenge = refusal.challenge
        except TimeoutError:
            raise self._silence() from None
        await Tokens(self.name, definition).log_in(challenge, scopes, tell)

    async def _supervise(self) -> None:
        delays: list[float] = []  # a server that never worked is not run over and over
        fresh = True
        while True:
            self._connected_at = None
            error = await self._attempt()
            if self._connected_at and (fresh or time.monotonic() - self._connected_at > STABLE_SECONDS):
                delays = list(BACK_OFF_SECONDS)
                fresh = False
            if error.lasting or not delays:
                break
            if len(delays) == len(BACK_OFF_SECONDS):
                self._warn(f"{error} Reconnecting.")
            self._become("connecting", error.reason)
            await asyncio.sleep(delays.pop(0))
        if self._cache:
            self._cache.write(None)  # so that the next session does not count on it
        self._become("failed", error.reason)
        self._warn(str(error))

    async def _attempt(self) -> ServerError:
        """Connect and stay connected. Return why that ended."""
        limit = self._connect_seconds
        try:
            definition = self._definition()
            if self.declared.source == paths.original_home() / "mcp.json":
                definition = await asyncio.wait_for(variables.looked_up(definition), limit)
            return ServerError(self.name, await self._serve(self._new_connection(definition), limit))
        except ServerError as error:
            return error
        except TimeoutError:
            return self._silence()
        except Exception as error:
            return ServerError(self.name, explain(error))

    async def _serve(self, connection: Connection, limit: float | None) -> str:
        async with asyncio.timeout(limit) as deadline, connection.opened():
            try:
                self._adopt(await connection.catalog())
                deadline.reschedule(None)
                self._connection = connection
                self._connected_at = time.monotonic()
                self._become("connected")
                while await connection.changed.wait() and not connection.lost:
                    connection.changed.clear()
                    with suppress(ServerError):  # the old list is better than none
                        self._adopt(await connection.refreshed())
                    await asyncio.sleep(REFRESH_PAUSE_SECONDS)
            finally:
                self._connection = None
                self._become("connecting")
        return connection.lost

    def _new_connection(self, definition: Definition) -> Connection:
        answers = Answers(self.name, roots.offered(definition, self._folders), self._form)
        return Connection(self.name, definition, self._root, answers, self._seconds)

    def _definition(self) -> Definition:
        try:
            return variables.expanded(self.declared, self._root)
        except (OmpError, OSError) as error:
            raise ServerError(self.name, explain(error)) from None

    @property
    def _seconds(self) -> float | None:
        own = self.declared.definition.timeout
        return (self._settings[TIMEOUT] if own is None else own) / 1000 or None

    @property
    def _connect_seconds(self) -> float | None:
        if self.declared.definition.timeout is not None:
            return self._seconds
        return min(self._seconds or CONNECT_SECONDS, CONNECT_SECONDS)

    def _silence(self) -> ServerError:
        return ServerError(self.name, f"it did not answer within {self._connect_seconds:g} s.")

    def _adopt(self, catalog: Catalog) -> None:
        if catalog != self.catalog:  # keeping the old object keeps each round's comparison instant
            self.catalog = catalog
            if catalog.unusable:
                self._warn(f"MCP server {self.name}: {self._omissions}.")
        if self._cache:
            self._cache.write(catalog)

    def _become(self, state: State, problem: str = "") -> None:
        self.state = state
        self.problem = problem
        if state in ("connected", "failed"):
            self.settled.set()
        else:
            self.settled.clear()
