"""Tools, resources and prompts from MCP servers. Nothing more is imported until a server is configured."""

import asyncio
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from omp.agent.command import Command
from omp.agent.events import Event, Rewound
from omp.agent.extension import Extension
from omp.agent.tool import Tool
from omp.base import paths, trust

if TYPE_CHECKING:
    from omp.features.mcp.offer import Offer
    from omp.features.mcp.pool import Pool

PROJECT_FILES = [name for name in trust.GUARDED if name.endswith("mcp.json")]
HEAD_START_SECONDS = 0.4  # for the prompt and the first request, before servers compete for the processor


class Mcp(Extension):
    _in_use = False

    @cached_property
    def pool(self) -> "Pool":
        """A subagent uses its parent's connections."""
        if self.above:
            return self.above.pool
        from omp.features.mcp.pool import Pool

        return Pool(self.host)

    @cached_property
    def _offer(self) -> "Offer":
        from omp.features.mcp.offer import Offer

        return Offer(self.host, self.pool)

    async def start(self) -> None:
        host = self.host
        if self.above:
            self._in_use = self.above._in_use
            return
        files = [paths.home() / "mcp.json", paths.original_home() / "mcp.json"]
        files += [host.project.root / name for name in PROJECT_FILES if host.settings.trusted]
        self._in_use = bool(host.options.mcp_servers) or any(path.exists() for path in files)
        if self._in_use:
            host.background(self._connect_soon())

    async def _connect_soon(self) -> None:
        await asyncio.sleep(HEAD_START_SECONDS)
        self.pool.start()

    def tools(self) -> Iterable[Tool[Any]]:
        return self._offer.tools() if self._in_use else ()

    def commands(self) -> Iterable[Command]:
        usage = "[tools|reconnect|login] [SERVER]"
        yield Command("mcp", "Show and manage MCP servers", self._manage, usage, self._complete)
        if self._in_use:
            from omp.features.mcp.prompts import prompt_commands

            yield from prompt_commands(self.pool, self.host)

    def status(self) -> str:
        return self.pool.status() if "pool" in vars(self) else ""

    async def before_request(self) -> None:
        if self._in_use:
            await self._offer.update()

    async def before_cut(self) -> str:
        return self._offer.reminder() if self._in_use else ""

    def on_event(self, event: Event) -> None:
        if isinstance(event, Rewound):  # the model may not have heard what it was told since
            vars(self).pop("_offer", None)

    async def close(self) -> None:
        if "pool" in vars(self) and self.host.options.parent is None:
            await self.pool.close()

    async def _manage(self, line: str) -> None:
        from omp.features.mcp.manage import manage

        self._in_use = True
        await manage(self.host, self.pool, line)

    def _complete(self, before: str) -> Iterable[str]:
        return self.pool.servers if before else ("tools", "reconnect", "login")
