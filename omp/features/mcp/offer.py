"""Which MCP tools a session's requests carry, and what the model is told about the others.

The choice is made at the first request and logged, so that each request extends the one before it. What
arrives later is announced in a message and found through `find_tools`.
"""

from hashlib import sha256
from os.path import commonprefix
from typing import Any

import msgspec

from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry, CustomMessageEntry
from omp.agent.tool import Tool
from omp.base.text import count, one_line, prompt_beside
from omp.features.mcp.catalog import Catalog
from omp.features.mcp.pool import Pool
from omp.features.mcp.server import Server
from omp.features.mcp.settings import SCHEMA_BUDGET
from omp.features.mcp.tools import RemoteTool, Resources, tool_names
from omp.llm.messages import CustomMessage, Text

MAX_INDEX_CHARS = 1200
MAX_INSTRUCTION_CHARS = 2000


class Offer:
    def __init__(self, host: Host, pool: Pool) -> None:
        self._host = host
        self._pool = pool
        self._resources = Resources(pool, host)
        self._seen: list[tuple[Server, Catalog | None]] = []
        self._tools: list[RemoteTool] = []
        self._inline: list[str] | None = host.recorded("mcp_tools")
        self._told: dict[str, str] = {}
        """For each server, a digest of what the model last heard of it."""
        self._news = True
        for entry in host.log.entries:
            if isinstance(entry, CustomMessageEntry) and entry.custom_type == "mcp":
                self._told |= entry.details

    def tools(self) -> list[Tool[Any]]:
        """`mcp__resources` is always deferred, so `find_tools` is there before a late server needs it."""
        self._follow_catalogs()
        return [*self._tools, self._resources] if self._pool.servers else []

    async def update(self) -> None:
        await self._pool.introduced()
        self._follow_catalogs()
        if self._inline is None and self._pool.servers:
            size = len(msgspec.json.encode([tool.spec for tool in self._tools]))
            all_fit = size <= self._host.settings[SCHEMA_BUDGET]
            self._inline = [tool.name for tool in self._tools] if all_fit else []
            self._host.record(CustomEntry("mcp_tools", self._inline))
            self._arrange()
        if self._news:
            self._news = False
            self._announce()

    def reminder(self) -> str:
        return self._index(list(self._pool.servers.values()))

    def _follow_catalogs(self) -> None:
        current = [(server, server.catalog) for server in self._pool.servers.values()]
        if current == self._seen:
            return
        self._seen = current
        self._news = True
        self._tools = [tool for server, _ in current for tool in self._tools_of(server)]
        self._arrange()

    def _tools_of(self, server: Server) -> list[RemoteTool]:
        listed = {info.name: info for info in (server.catalog or Catalog()).tools}
        return [
            RemoteTool(name, server, listed[own_name], self._host)
            for own_name, name in tool_names(server.name, listed, self._pool.servers).items()
            if self._host.options.allows(name)
        ]

    def _arrange(self) -> None:
        places = {name: place for place, name in enumerate(self._inline or ())}
        self._tools.sort(key=lambda tool: places.get(tool.name, len(places)))
        for tool in self._tools:
            tool.deferred = tool.name not in places

    def _announce(self) -> None:
        digests = {
            name: self._digest(server) for name, server in self._pool.servers.items() if server.catalog
        }
        changed = {name: digest for name, digest in digests.items() if digest != self._told.get(name)}
        if text := self._index([self._pool.servers[name] for name in changed]):
            self._host.record(CustomMessage("mcp", (Text(text),), details=changed))
        self._told |= changed

    def _digest(self, server: Server) -> str:
        return sha256(self._describe(server, 1 << 20).encode()).hexdigest()[:16]

    def _index(self, servers: list[Server]) -> str:
        """What the tool list does not say about these servers."""
        share = MAX_INDEX_CHARS // max(1, len(servers))
        lines = [line for server in servers if (line := self._describe(server, share))]
        return "\n".join([prompt_beside(__file__, "index"), *lines]) if lines else ""

    def _describe(self, server: Server, room: int) -> str:
        catalog = server.catalog or Catalog()
        own = [tool for tool in self._tools if tool.server is server]
        parts = []
        if catalog.has_resources and self._host.options.allows(Resources.name):
            parts.append("has resources")
        if hidden := [tool.name for tool in own if tool.deferred]:
            if catalog.instructions:
                parts.append(one_line(catalog.instructions, room // 4))
            return one_line(f"- {server.name}: {'; '.join([*parts, _listing(hidden, room // 2)])}", room)
        if own and catalog.instructions:
            parts.append(f"its own advice: {catalog.instructions[:MAX_INSTRUCTION_CHARS]}")
        return f"- {server.name}: {'; '.join(parts)}" if parts else ""


def _listing(names: list[str], room: int) -> str:
    """Where room is short, the names' common start is written once."""
    amount = count(len(names), "tool")
    whole = ", ".join(names)
    if len(whole) <= room:
        return f"{amount} to load: {whole}"
    start = commonprefix(names).rpartition("_")[0] + "_"  # noqa: RUF071 (these are no paths)
    return f"{amount} to load, {start}*: {', '.join(name.removeprefix(start) for name in names)}"
