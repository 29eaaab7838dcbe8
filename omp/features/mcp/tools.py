"""A server's tools and resources as tools of omp."""

import asyncio
import re
from collections.abc import Iterable
from functools import cached_property
from hashlib import sha256
from typing import Annotated

from omp.agent.host import Host
from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.base import jsonio
from omp.base.errors import OmpError
from omp.base.jsonrpc import Json
from omp.base.text import count, one_line
from omp.features.mcp import content, schemas
from omp.features.mcp.catalog import ToolInfo
from omp.features.mcp.errors import ServerError
from omp.features.mcp.pool import Pool
from omp.features.mcp.server import Server
from omp.llm.messages import Image, View
from omp.llm.request import ToolSpec

MAX_NAME_CHARS = 64  # the strictest provider's limit
MAX_DESCRIPTION_CHARS = 4000


def tool_names(server: str, tools: Iterable[str], servers: Iterable[str]) -> dict[str, str]:
    """For each of a server's tools, a name that every provider accepts.

    Approvals go by name, so none may look like a tool of another of `servers`.
    """
    prefixes = {each: f"mcp__{_slug(each)}_" for each in servers}
    names: dict[str, str] = {}
    for tool in dict.fromkeys(tools):
        name = prefixes[server] + _slug(tool).removeprefix(f"{_slug(server)}_")
        claims = (each for each, prefix in prefixes.items() if name.startswith(prefix))
        owner = max(claims, key=lambda each: len(prefixes[each]))
        if owner != server or name in names or len(name) > MAX_NAME_CHARS or name.endswith("_"):
            name = f"{name[: MAX_NAME_CHARS - 9]}_{sha256(ascii((server, tool)).encode()).hexdigest()[:8]}"
        names[name] = tool
    return {tool: name for name, tool in names.items()}


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


class RemoteTool(Tool[Json]):
    """Its tier stays `exec` whatever the server says of it: a hint is no guarantee."""

    def __init__(self, name: str, server: Server, info: ToolInfo, host: Host) -> None:
        self.name = name
        self.server = server
        self.info = info
        self.remote = (server.name, info.name)
        self._host = host

    @cached_property
    def description(self) -> str:
        return self.info.description[:MAX_DESCRIPTION_CHARS] or self.info.name

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, schemas.portable(self.info.schema))

    def parse(self, arguments: Json) -> Json:
        return arguments  # the server is the judge of its own schema

    def subject(self, arguments: Json) -> str:
        return one_line(" ".join(f"{key}={jsonio.dumps(value)}" for key, value in arguments.items()), 200)

    def preview(self, arguments: Json) -> View | None:
        """All of the arguments, if the title cannot show them."""
        lines = [
            f"{key}: {value if isinstance(value, str) else jsonio.dumps(value)}"
            for key, value in arguments.items()
        ]
        return View(body="\n".join(lines)) if self.subject(arguments).endswith("…") else None

    async def run(self, arguments: Json, context: ToolContext) -> Output:
        try:
            result = await self.server.request(
                lambda to: to.call_tool(self.info.name, arguments, context.progress)
            )
        except ServerError as error:
            if error.may_have_run:
                raise OmpError(
                    f"{error} The call may have run, and was not repeated: check before you retry."
                ) from None
            raise
        text, images = await asyncio.to_thread(content.of_result, result, self._host)
        return Output(text, is_error=True, images=images) if result.get("isError") else _output(text, images)


class ResourceArguments(Arguments, frozen=True):
    server: str
    uri: Annotated[str, doc("Omit to list the server's resources")] = ""


class Resources(Tool[ResourceArguments]):
    name = "mcp__resources"
    description = "List an MCP server's resources (documents and data) and URI templates, or read one."
    deferred = True

    def __init__(self, pool: Pool, host: Host) -> None:
        self._pool = pool
        self._host = host

    def subject(self, arguments: ResourceArguments) -> str:
        return f"{arguments.server} {arguments.uri}".rstrip()

    def access(self, arguments: ResourceArguments) -> Access:
        """An address can name any file, or carry data out, so reading asks as a call does."""
        return Access("exec", harmless=True, scope=arguments.server) if arguments.uri else Access("read")

    async def run(self, arguments: ResourceArguments, context: ToolContext) -> Output:
        server = self._pool.find(arguments.server)
        await server.connected()
        if not (server.catalog and server.catalog.has_resources):
            raise ServerError(server.name, "it has no resources.")
        if arguments.uri:
            blocks = await server.request(lambda to: to.read_resource(arguments.uri))
            return _output(*await asyncio.to_thread(content.of_blocks, blocks, self._host))
        found = await server.request(lambda to: to.list_resources())
        return Output("\n".join(map(content.describe_resource, found)), count(len(found), "resource"))


def _output(text: str, images: tuple[Image, ...]) -> Output:
    if images:
        return Output(text or "(an image)", count(len(images), "image"), images=images)
    lines = text.strip().count("\n") + 1
    return Output(text, count(lines, "line") if lines > 1 else one_line(text, 40))
