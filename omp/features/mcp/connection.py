"""One live connection. Importing this module loads the SDK, so `sdk.load` does it in a thread."""

import asyncio
import logging
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError, Challenge
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPDeprecationWarning,
    MCPError,
    SessionNotFoundError,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from msgspec.structs import replace

from omp.base.errors import OmpError
from omp.base.version import VERSION
from omp.features.mcp import failures, oauth, transports
from omp.features.mcp.catalog import Catalog, Json, PromptInfo, ToolInfo, masked
from omp.features.mcp.config import Definition
from omp.features.mcp.errors import NotDelivered, ServerError
from omp.features.mcp.forms import Form
from omp.features.mcp.listings import Sieve
from omp.features.mcp.stdio import StdioServer

MAX_PAGES = 1000
LIST_CHANGES = (types.ToolListChangedNotification, types.PromptListChangedNotification)

# What matters reaches the user as an error; the SDK's own reports would spoil the screen.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
warnings.simplefilter("ignore", MCPDeprecationWarning)


class Connection:
    """Requests take and give plain JSON, and raise `ServerError`."""

    def __init__(
        self,
        name: str,
        definition: Definition,
        roots: Sequence[Path],
        child: StdioServer | None,
        form: Form | None,
        seconds: float | None,
    ) -> None:
        self._name = name
        self._definition = definition
        self._roots = roots
        self._child = child
        self._form = form
        self._router = transports.Router()
        self._sieve = Sieve()
        self._client: Client
        self._deadlines: set[asyncio.Timeout] = set()
        self._seconds = seconds
        """How long a request may go without a sign of life."""
        self.changed = asyncio.Event()
        """Set when a list has changed, or the connection is lost."""
        self.lost = ""

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        try:
            async with AsyncExitStack() as stack:
                self._client = await self._negotiate(stack)
                if self._client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                    stack.callback(asyncio.create_task(self._listen()).cancel)
                yield
        except ServerError:
            raise
        except Exception as error:
            raise self._worded(error) from error

    async def catalog(self) -> Catalog:
        client = self._client
        offers = self._client.server_capabilities
        self._sieve.left_out.clear()
        tools = await _pages(client.list_tools, "tools") if offers.tools else []
        prompts = []
        with suppress(MCPError):  # some servers claim prompts and have none
            prompts = await _pages(client.list_prompts, "prompts") if offers.prompts else []
        catalog = Catalog(
            tuple(
                ToolInfo(tool.name, tool.description or tool.title or "", tool.input_schema) for tool in tools
            ),
            tuple(
                PromptInfo(p.name, p.description or "", {a.name: bool(a.required) for a in p.arguments or ()})
                for p in prompts
            ),
            offers.resources is not None,
            client.instructions or "",
            tuple(self._sieve.left_out),
        )
        return masked(catalog)

    async def refreshed(self) -> Catalog:
        async with self._request():
            return await self.catalog()

    async def call_tool(self, name: str, arguments: Json, report: Callable[[str], None]) -> Json:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            self._extend([deadline], self._seconds)
            amount = f"{progress:g}/{total:g}" if total else f"{progress:g}"
            report(f"{amount} {message or ''}".rstrip() + "\n")

        async with self._request() as deadline:
            return _plain(await self._client.call_tool(name, arguments, progress_callback=on_progress))

    async def list_resources(self) -> list[Json]:
        async with self._request():
            found = await _pages(self._client.list_resources, "resources")
            with suppress(MCPError):  # templates are optional
                found += await _pages(self._client.list_resource_templates, "resource_templates")
            return [_plain(resource) for resource in found]

    async def read_resource(self, uri: str) -> Json:
        async with self._request():
            return _plain(await self._client.read_resource(uri))

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> Json:
        async with self._request():
            return _plain(await self._client.get_prompt(name, arguments))

    async def challenge(self) -> Challenge | None:
        """Try to connect: a refusal says where to log in, and for which scopes."""
        try:
            async with self.opened():
                await self.catalog()
        except ServerError as error:
            refusal = failures.innermost(error.__cause__ or error)
            if isinstance(refusal, AuthorizationRequiredError):
                return refusal.challenge
            raise
        return None

    async def log_in(
        self, challenge: Challenge | None, scopes: Sequence[str], tell: Callable[[str], None]
    ) -> None:
        try:
            await oauth.log_in(self._definition, challenge, scopes, tell)
        except Exception as error:
            raise self._worded(error) from error

    async def _negotiate(self, stack: AsyncExitStack) -> Client:
        """Nearly every server takes the handshake; a probe for the newer protocol upsets some old ones."""
        definition = self._definition
        try:
            return await stack.enter_async_context(self._new_client(definition, "legacy"))
        except Exception as error:
            refusal = failures.innermost(error)
            status = self._router.refusal
            if type(refusal) is not MCPError:
                raise
            alternatives = [(definition, "auto")]
            if status and not definition.type:  # a bare url may be that of an SSE server
                alternatives.append((replace(definition, type="sse"), "legacy"))
            for alternative in alternatives:
                with suppress(MCPError, httpx2.HTTPError, ExceptionGroup):
                    return await stack.enter_async_context(self._new_client(*alternative))
            self._router.refusal = status
            raise

    def _new_client(self, definition: Definition, mode: str) -> Client:
        if self._child:
            transport = transports.stdio(self._child, self._lose)
        else:
            transport = transports.remote(
                definition, self._router, oauth.authorisation(definition), self._lose
            )
        return Client(
            transport,
            mode=mode,
            client_info=types.Implementation(name="omp", version=VERSION),
            message_handler=self._on_message,
            list_roots_callback=self._on_roots if self._roots else None,
            elicitation_callback=self._on_form if self._form else None,
            elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
            validate_tool_results=False,  # a call that ran has a result, whether or not it fits its schema
            middleware=[self._sieve.sift],
            cache=None,
        )

    @asynccontextmanager
    async def _request(self) -> AsyncIterator[asyncio.Timeout]:
        deadline = asyncio.timeout(self._seconds)
        self._deadlines.add(deadline)
        try:
            async with deadline:
                yield deadline
        except TimeoutError:
            text = f"no answer came within {self._seconds:g} s (its timeout, or mcp.timeoutMs)."
            raise ServerError(self._name, text, may_have_run=True) from None
        except SessionNotFoundError:
            self._lose("it has forgotten the session.")
            raise NotDelivered(self._name, self.lost) from None
        except Exception as error:
            worded = self._worded(error)
            if isinstance(error, ConnectionClosedError) or self._ending:
                self._lose(worded.reason)
            raise worded from error
        finally:
            self._deadlines.discard(deadline)

    def _extend(self, deadlines: Iterable[asyncio.Timeout], seconds: float | None) -> None:
        for deadline in self._deadlines.intersection(deadlines):
            if not deadline.expired():
                deadline.reschedule(seconds and asyncio.get_running_loop().time() + seconds)

    def _worded(self, error: Exception) -> ServerError:
        cause = failures.innermost(error)
        if isinstance(cause, ServerError):
            return cause
        status = self._router.refusal
        return ServerError(
            self._name,
            self._ending or failures.describe(cause, self._name, status),
            may_have_run=not failures.is_refusal(cause, status),
            lasting=failures.needs_the_user(cause),
        )

    @property
    def _ending(self) -> str:
        """What the transport knows about its end, which the SDK sees only as a closed stream."""
        return self._child.ending if self._child else self._router.ending

    def _lose(self, reason: str = "the connection closed.") -> None:
        self.lost = self.lost or self._ending or reason
        self.changed.set()

    async def _listen(self) -> None:
        """The 2026 protocol sends changes only to a client that subscribes."""
        offers = self._client.server_capabilities
        tools = bool(offers.tools and offers.tools.list_changed)
        prompts = bool(offers.prompts and offers.prompts.list_changed)
        if tools or prompts:
            with suppress(MCPError):  # the server declines
                try:
                    async with self._client.listen(
                        tools_list_changed=tools, prompts_list_changed=prompts
                    ) as events:
                        self.changed.set()
                        async for _ in events:
                            self.changed.set()
                except SubscriptionLost:
                    self._lose()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, LIST_CHANGES):
            self.changed.set()

    async def _on_roots(self, context: object) -> types.ListRootsResult:
        roots = [{"uri": root.as_uri(), "name": root.name} for root in self._roots]
        return types.ListRootsResult.model_validate({"roots": roots})

    async def _on_form(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        assert self._form and isinstance(params, types.ElicitRequestFormParams)
        self._extend(self._deadlines, None)  # the user may take their time
        try:
            return types.ElicitResult(
                **await self._form.fill(self._name, params.message, params.requested_schema)
            )
        finally:
            self._extend(self._deadlines, self._seconds)


async def _pages(fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    found = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await fetch(cursor=cursor)
        found += getattr(page, field)
        if not page.next_cursor:
            return found
        if page.next_cursor == cursor:
            break
        cursor = page.next_cursor
    raise OmpError(f"its list of {field} does not end.")


def _plain(result: Any) -> Json:
    plain: Json = result.model_dump(mode="json", by_alias=True, exclude_none=True)
    return plain
