"""Tools, resources and prompts from MCP servers. Nothing more is imported until a server is configured."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from omp.agent.command import Command
from omp.agent.events import Event, Rewound
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import Tool
from omp.base import paths
from omp.workspace import trust

if TYPE_CHECKING:
    from omp.features.mcp.offer import Offer
    from omp.features.mcp.pool import Pool

HEAD_START_SECONDS = 0.1  # for the prompt and the first request, before servers compete for the processor


class McpTools(Extension):
    """Offers the tools of servers that someone else has connected to."""

    def __init__(self, host: Host, pool: "Pool | None" = None) -> None:
        super().__init__(host)
        self._pool = pool
        """`None` while no server is configured."""
        self._offer: Offer | None = None

    def for_helper(self, host: Host) -> Extension:
        return McpTools(host, self._pool)

    def tools(self) -> Iterable[Tool[Any]]:
        offer = self._find_offer()
        return offer.tools() if offer else ()

    async def before_request(self) -> None:
        if offer := self._find_offer():
            await offer.update()

    async def before_cut(self) -> str:
        offer = self._find_offer()
        return offer.reminder() if offer else ""

    def on_event(self, event: Event) -> None:
        if isinstance(event, Rewound):  # the model may not have heard what it was told since
            self._offer = None

    def _find_offer(self) -> "Offer | None":
        if self._offer is None and (pool := self._find_pool()):
            from omp.features.mcp.offer import Offer

            self._offer = Offer(self.host, pool)
        return self._offer

    def _find_pool(self) -> "Pool | None":
        return self._pool


class Mcp(McpTools):
    _in_use = False
    _scheduled = False

    async def start(self) -> None:
        host = self.host
        files = [paths.home() / "mcp.json", paths.original_home() / "mcp.json"]
        files += [host.project.root / name for name in trust.MCP_FILES if host.settings.trusted]
        self._in_use = bool(host.options.mcp_servers) or any(path.exists() for path in files)
        if host.frontend.interactive:
            self._schedule_connecting()

    async def before_request(self) -> None:
        self._schedule_connecting()
        await super().before_request()

    def _schedule_connecting(self) -> None:
        if self._in_use and not self._scheduled:
            self._scheduled = True
            self.host.background(self._connect_soon())

    async def _connect_soon(self) -> None:
        await asyncio.sleep(HEAD_START_SECONDS)
        await self._own_pool().start_one_by_one()

    def commands(self) -> Iterable[Command]:
        usage = "[tools|reconnect|login] [SERVER]"
        yield Command("mcp", "Show and manage MCP servers", self._manage, usage, self._complete)
        if self._in_use:
            from omp.features.mcp.prompts import prompt_commands

            yield from prompt_commands(self._own_pool(), self.host)

    def status(self) -> str:
        return self._pool.status() if self._pool else ""

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()

    def _find_pool(self) -> "Pool | None":
        return self._own_pool() if self._in_use else None

    def _own_pool(self) -> "Pool":
        if self._pool is None:
            from omp.features.mcp.pool import Pool

            self._pool = Pool(self.host)
        return self._pool

    async def _manage(self, line: str) -> None:
        from omp.features.mcp.manage import manage

        self._in_use = True
        await manage(self.host, self._own_pool(), line)

    def _complete(self, before: str) -> Iterable[str]:
        return self._own_pool().servers if before else ("tools", "reconnect", "login")
