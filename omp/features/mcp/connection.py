"""One live connection, whatever carries it.

omp speaks the protocol itself, since the protocol's SDK takes most of a second to import.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from omp.base import jsonrpc
from omp.base.errors import OmpError
from omp.base.jsonrpc import Json
from omp.base.version import VERSION
from omp.features.mcp import stateless
from omp.features.mcp.answers import Answers
from omp.features.mcp.catalog import Catalog
from omp.features.mcp.config import Definition, Transport
from omp.features.mcp.errors import Refused, ServerError
from omp.features.mcp.link import Link
from omp.features.mcp.listings import Greeting, catalog_of
from omp.features.mcp.stdio import StdioLink

T = TypeVar("T")
CLIENT = {"name": "omp", "version": VERSION}
HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
LIST_CHANGES = (
    "notifications/tools/list_changed",
    "notifications/prompts/list_changed",
    "notifications/subscriptions/acknowledged",  # a list may have changed just before
)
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
        self._answers = answers
        self._seconds = seconds
        """How long a request may go without a sign of life."""
        self._link = Link(name, self)
        self._caller = jsonrpc.Caller(lambda message: self._link.send(message), self._withdraw)
        self._greeting: Greeting | None = None
        self._deadlines: set[asyncio.Timeout] = set()
        self._progress_tokens = count(1)
        self._on_progress: dict[int, Callable[[str], None]] = {}
        self._answering: dict[str | int, asyncio.Task[None]] = {}
        self.changed = asyncio.Event()
        """Set when a list has changed, or the connection is lost."""

    @property
    def lost(self) -> str:
        return self._caller.ended

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        subscription = None
        try:
            self._greeting = await self._negotiate()
            if self._link.version == stateless.VERSION:
                subscription = asyncio.create_task(self._subscribe(self._greeting))
            yield
        finally:
            if subscription:
                subscription.cancel()
            self.lose("the connection closed.")
            await self._link.close()

    # What omp asks

    async def catalog(self) -> Catalog:
        assert self._greeting
        tools = await self._pages("tools/list", "tools") if self._greeting.offers("tools") else []
        prompts = []
        if self._greeting.offers("prompts"):
            with suppress(Refused):  # some servers claim prompts and have none
                prompts = await self._pages("prompts/list", "prompts")
        catalog = catalog_of(self._greeting, tools, prompts)
        self._link.schemas = {tool.name: tool.schema for tool in catalog.tools}
        return catalog

    async def refreshed(self) -> Catalog:
        async with self._timed():
            return await self.catalog()

    async def call_tool(self, name: str, arguments: Json, report: Callable[[str], None]) -> Json:
        def on_progress(line: str) -> None:
            self._extend([deadline], self._seconds)
            report(line)

        token = next(self._progress_tokens)
        params = {"name": name, "arguments": arguments, "_meta": {"progressToken": token}}
        async with self._timed() as deadline:
            self._on_progress[token] = on_progress
            try:
                return await self._converse("tools/call", params)
            except Refused as refusal:
                if refusal.code != stateless.HEADER_MISMATCH or self._link.version != stateless.VERSION:
                    raise
                await self.catalog()  # the tool did not run, since its schema has changed
                return await self._converse("tools/call", params)
            finally:
                del self._on_progress[token]

    async def list_resources(self) -> list[Json]:
        async with self._timed():
            found = await self._pages("resources/list", "resources")
            with suppress(Refused):  # templates are optional
                found += await self._pages("resources/templates/list", "resourceTemplates")
            return found

    async def read_resource(self, uri: str) -> list[Json]:
        async with self._timed():
            result = await self._converse("resources/read", {"uri": uri})
        return self._checked(result.get("contents"), list[Json])

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> list[Json]:
        async with self._timed():
            result = await self._converse("prompts/get", {"name": name, "arguments": arguments})
        return self._checked(result.get("messages"), list[Json])

    async def _negotiate(self) -> Greeting:
        """Nearly every server takes the handshake; a probe for the newer protocol upsets some old ones."""
        await self._open_link(self._definition.transport)
        try:
            return await self._shake_hands()
        except Refused as refusal:
            with suppress(ServerError):
                self._link.version = stateless.VERSION
                greeting = self._checked(await self._ask("server/discover", {}), Greeting)
                if stateless.VERSION in greeting.supported_versions:
                    return greeting
            if refusal.status and not self._definition.type:  # a bare url may be that of an SSE server
                with suppress(ServerError):
                    await self._open_link("sse")
                    return await self._shake_hands()
            raise

    async def _open_link(self, transport: Transport) -> None:
        await self._link.close()
        if transport == "stdio":
            self._link = StdioLink(self._name, self, self._definition, self._root)
        else:
            from omp.features.mcp.remote import SseLink, StreamableLink

            kind = SseLink if transport == "sse" else StreamableLink
            self._link = kind(self._name, self, self._definition)
        await self._link.open()

    async def _shake_hands(self) -> Greeting:
        offer = {
            "protocolVersion": HANDSHAKE_VERSIONS[-1],
            "capabilities": self._answers.capabilities,
            "clientInfo": CLIENT,
        }
        greeting = self._checked(await self._ask("initialize", offer), Greeting)
        if greeting.protocol_version not in HANDSHAKE_VERSIONS:
            raise ServerError(
                self._name, f"omp does not know its protocol, {greeting.protocol_version!r:.40}."
            )
        self._link.version = greeting.protocol_version
        self._link.send(jsonrpc.message("notifications/initialized"))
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
                self.lose(error.reason)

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
            answers = {key: await self._answer(question) for key, question in questions.items()}
            if None in answers.values():
                raise ServerError(self._name, "it asks for input that omp cannot give here.")
            if not questions:
                await asyncio.sleep(NOT_READY_SECONDS)
            sequel = {"inputResponses": answers} if answers else {}
            if result.get("requestState") is not None:
                sequel["requestState"] = result["requestState"]
        raise ServerError(self._name, f"it still asks for input after {MAX_INPUT_ROUNDS} rounds.")

    async def _ask(self, method: str, params: Json) -> Json:
        if self.lost:
            raise ServerError(self._name, self.lost)
        if self._link.version == stateless.VERSION:
            params = stateless.stamped(params, CLIENT, self._answers.capabilities)
        try:
            response = await self._caller.ask(method, params)
        except ServerError:
            raise
        except OmpError as error:
            raise ServerError(self._name, str(error), may_have_run=True) from None
        if response.get("error") is not None:
            raise Refused(self._name, response["error"])
        if not isinstance(result := response.get("result"), dict):
            raise ServerError(self._name, "its answer is not valid JSON-RPC.", may_have_run=True)
        return result

    def _withdraw(self, number: int) -> None:
        if self._greeting and not self.lost:  # the protocol forbids cancelling the handshake
            self._link.withdraw(number)

    def _checked(self, value: Any, kind: type[T]) -> T:
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            raise ServerError(self._name, f"its answer is not valid MCP ({error}).") from None

    @asynccontextmanager
    async def _timed(self) -> AsyncIterator[asyncio.Timeout]:
        deadline = asyncio.timeout(self._seconds)
        self._deadlines.add(deadline)
        try:
            async with deadline:
                yield deadline
        except TimeoutError:
            text = f"no answer came within {self._seconds:g} s (its timeout, or mcp.timeoutMs)."
            raise ServerError(self._name, text, may_have_run=True) from None
        finally:
            self._deadlines.discard(deadline)

    def _extend(self, deadlines: Iterable[asyncio.Timeout], seconds: float | None) -> None:
        for deadline in self._deadlines.intersection(deadlines):
            if not deadline.expired():
                deadline.reschedule(seconds and asyncio.get_running_loop().time() + seconds)

    # What the link reports

    def receive(self, message: Json) -> None:
        match message:
            case {"method": str(), "id": str(number) | int(number)}:
                self._answering[number] = asyncio.create_task(self._respond(number, message))
            case {"method": "notifications/progress", "params": {"progressToken": int(token)} as params}:
                if token in self._on_progress:
                    self._on_progress[token](_progress_line(params))
            case {"method": "notifications/cancelled", "params": {"requestId": str(number) | int(number)}}:
                if task := self._answering.pop(number, None):
                    task.cancel()
            case {"method": method} if method in LIST_CHANGES:
                self.changed.set()
            case {"id": _} if "method" not in message:
                self._caller.receive(message)

    def fail(self, number: int, error: ServerError) -> None:
        self._caller.fail(number, error)

    def lose(self, reason: str) -> None:
        self._caller.end(reason)
        self.changed.set()
        for task in self._answering.values():
            task.cancel()

    async def _respond(self, number: str | int, request: Json) -> None:
        result = await self._answer(request)
        self._answering.pop(number, None)
        if result is None:
            self._link.send(jsonrpc.failure(number, jsonrpc.METHOD_NOT_FOUND, "omp does not support this."))
        else:
            self._link.send({"id": number, "result": result})

    async def _answer(self, request: Json) -> Json | None:
        if request.get("method") != "elicitation/create":
            return await self._answers.to(request)
        self._extend(self._deadlines, None)  # the user may take their time
        try:
            return await self._answers.to(request)
        finally:
            self._extend(self._deadlines, self._seconds)


def _progress_line(params: Json) -> str:
    numbers = (params.get("progress"), params.get("total") or None)
    amount = "/".join(f"{number:g}" for number in numbers if isinstance(number, int | float))
    return f"{amount} {params.get('message') or ''}".strip() + "\n"
