"""One live connection, whatever carries it.

omp speaks the protocol itself, since the protocol's SDK takes most of a second to import.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from omp.base import jsonrpc
from omp.base.jsonrpc import Json
from omp.base.version import VERSION
from omp.features.mcp import stateless
from omp.features.mcp.answers import Answers
from omp.features.mcp.catalog import Catalog
from omp.features.mcp.channel import Channel
from omp.features.mcp.config import Definition, Transport
from omp.features.mcp.errors import Refused, ServerError
from omp.features.mcp.listings import Greeting, catalog_of
from omp.features.mcp.stdio import StdioLink

T = TypeVar("T")
CLIENT = {"name": "omp", "version": VERSION}
HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MAX_PAGES = 1000
MAX_INPUT_ROUNDS = 10
NOT_READY_SECONDS = 0.2


class Connection:
    """Requests take and give plain JSON, and raise `ServerError`."""

    def __init__(
        self, name: str, definition: Definition, root: Path, answers: Answers, seconds: float | None
    ) -> None:
        self._name = name
        self._definition = definition
        self._root = root
        self._channel = Channel(name, answers, seconds)
        self._capabilities = answers.capabilities
        self._greeting: Greeting | None = None
        self.changed = self._channel.changed

    @property
    def lost(self) -> str:
        return self._channel.lost

    @property
    def _is_stateless(self) -> bool:
        return self._channel.link.version == stateless.VERSION

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        subscription = None
        try:
            self._greeting = await self._negotiate()
            if self._is_stateless:
                subscription = asyncio.create_task(self._subscribe(self._greeting))
            yield
        finally:
            if subscription:
                subscription.cancel()
            self._channel.lose("the connection closed.")
            await self._channel.link.close()

    async def catalog(self) -> Catalog:
        assert self._greeting
        tools = await self._pages("tools/list", "tools") if self._greeting.offers("tools") else []
        prompts = []
        if self._greeting.offers("prompts"):
            with suppress(Refused):  # some servers claim prompts and have none
                prompts = await self._pages("prompts/list", "prompts")
        catalog = catalog_of(self._greeting, tools, prompts)
        self._channel.link.schemas = {tool.name: tool.schema for tool in catalog.tools}
        return catalog

    async def refreshed(self) -> Catalog:
        async with self._channel.timed():
            return await self.catalog()

    async def call_tool(self, name: str, arguments: Json, report: Callable[[str], None]) -> Json:
        async with self._channel.timed() as deadline:
            with self._channel.following(deadline, report) as token:
                params = {"name": name, "arguments": arguments, "_meta": {"progressToken": token}}
                try:
                    return await self._converse("tools/call", params)
                except Refused as refusal:
                    if not (self._is_stateless and refusal.code == stateless.HEADER_MISMATCH):
                        raise
                await self.catalog()  # the tool did not run, since its schema has changed
                return await self._converse("tools/call", params)

    async def list_resources(self) -> list[Json]:
        async with self._channel.timed():
            found = await self._pages("resources/list", "resources")
            with suppress(Refused):  # templates are optional
                found += await self._pages("resources/templates/list", "resourceTemplates")
            return found

    async def read_resource(self, uri: str) -> list[Json]:
        async with self._channel.timed():
            result = await self._converse("resources/read", {"uri": uri})
        return self._checked(result.get("contents"), list[Json])

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> list[Json]:
        async with self._channel.timed():
            result = await self._converse("prompts/get", {"name": name, "arguments": arguments})
        return self._checked(result.get("messages"), list[Json])

    async def _negotiate(self) -> Greeting:
        """Nearly every server takes the handshake; a probe for the newer protocol upsets some old ones."""
        await self._open_link(self._definition.transport)
        try:
            return await self._shake_hands()
        except Refused as refusal:
            with suppress(ServerError):
                self._channel.link.version = stateless.VERSION
                greeting = self._checked(await self._ask("server/discover", {}), Greeting)
                if stateless.VERSION in greeting.supported_versions:
                    return greeting
            if refusal.status and not self._definition.type:  # a bare url may be that of an SSE server
                with suppress(ServerError):
                    await self._open_link("sse")
                    return await self._shake_hands()
            raise

    async def _open_link(self, transport: Transport) -> None:
        channel = self._channel
        await channel.link.close()
        if transport == "stdio":
            channel.link = StdioLink(self._name, channel, self._definition, self._root)
        else:
            from omp.features.mcp.remote import SseLink, StreamableLink

            kind = SseLink if transport == "sse" else StreamableLink
            channel.link = kind(self._name, channel, self._definition)
        await channel.link.open()

    async def _shake_hands(self) -> Greeting:
        offer = {
            "protocolVersion": HANDSHAKE_VERSIONS[-1],
            "capabilities": self._capabilities,
            "clientInfo": CLIENT,
        }
        greeting = self._checked(await self._ask("initialize", offer), Greeting)
        if greeting.protocol_version not in HANDSHAKE_VERSIONS:
            raise ServerError(
                self._name, f"omp does not know its protocol, {greeting.protocol_version!r:.40}."
            )
        self._channel.link.version = greeting.protocol_version
        self._channel.link.send(jsonrpc.message("notifications/initialized"))
        return greeting

    async def _subscribe(self, greeting: Greeting) -> None:
        """The 2026 protocol sends changes only to a client that subscribes."""
        kinds = filter(greeting.announces_changes, ("tools", "prompts"))
        if wanted := {f"{kind}ListChanged": True for kind in kinds}:
            try:
                await self._ask("subscriptions/listen", {"notifications": wanted})
            except Refused:
                pass
            except ServerError as error:
                self._channel.lose(error.reason)

    async def _pages(self, method: str, field: str) -> list[Json]:
        found: list[Json] = []
        place: Json = {}
        for _ in range(MAX_PAGES):
            page = await self._ask(method, place)
            found += [
                entry for entry in self._checked(page.get(field) or [], list) if isinstance(entry, dict)
            ]
            if not page.get("nextCursor"):
                return found
            if page["nextCursor"] == place.get("cursor"):
                break
            place = {"cursor": page["nextCursor"]}
        raise ServerError(self._name, f"its list of {field} does not end.")

    async def _converse(self, method: str, params: Json) -> Json:
        """A server of the 2026 protocol asks its questions in a result, and the next try has the answers."""
        sequel: Json = {}
        for _ in range(MAX_INPUT_ROUNDS):
            result = await self._ask(method, params | sequel)
            if result.get("resultType") != "input_required":
                return result
            questions = self._checked(result.get("inputRequests") or {}, dict[str, Json])
            answers = {key: await self._channel.answer(question) for key, question in questions.items()}
            if None in answers.values():
                raise ServerError(self._name, "it asks for input that omp cannot give here.")
            if not questions:
                await asyncio.sleep(NOT_READY_SECONDS)
            sequel = {"inputResponses": answers} if answers else {}
            if result.get("requestState") is not None:
                sequel["requestState"] = result["requestState"]
        raise ServerError(self._name, f"it still asks for input after {MAX_INPUT_ROUNDS} rounds.")

    async def _ask(self, method: str, params: Json) -> Json:
        if self._is_stateless:
            params = stateless.stamped(params, CLIENT, self._capabilities)
        return await self._channel.ask(method, params)

    def _checked(self, value: Any, kind: type[T]) -> T:
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            raise ServerError(self._name, f"its answer is not valid MCP ({error}).") from None
