"""A session's servers, which its subagents share."""

import asyncio
from contextlib import suppress

from omp.agent.events import Progress
from omp.agent.host import Host
from omp.base.errors import OmpError, did_you_mean
from omp.features.mcp import config
from omp.features.mcp.forms import Form
from omp.features.mcp.server import Server
from omp.features.mcp.settings import STARTUP_WAIT

PACE_SECONDS = 0.15


class Pool:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.servers: dict[str, Server] = {}
        self.disabled: list[config.Declared] = []
        self._grace: asyncio.Task[None] | None = None
        self._read_files()

    def start(self) -> None:
        for server in self.servers.values():
            if server.state == "idle":
                server.start()
        self._grace = self._grace or self._host.background(self._wait_for_unknown())

    async def start_one_by_one(self) -> None:
        """Programs that all start at once make typing lag. Whatever needs one sooner starts it itself."""
        for server in list(self.servers.values()):
            if server.state == "idle" and server in self.servers.values():
                server.start()
                with suppress(TimeoutError):
                    await asyncio.wait_for(server.settled.wait(), PACE_SECONDS)
        self.start()  # the time to wait for slow ones runs from here

    async def introduced(self) -> None:
        """Return once each server's tools are known, or the time for that has run out."""
        if self._unknown() and not (self._grace and self._grace.done()):
            self.start()
            assert self._grace
            self._host.emit(Progress("mcp", f"Waiting for MCP: {', '.join(s.name for s in self._unknown())}"))
            try:
                await asyncio.wait([self._grace])
            finally:
                self._host.emit(Progress("mcp", ""))

    async def settled(self, servers: list[Server] | None = None) -> None:
        """Wait briefly for some servers, or all, to connect or fail."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._host.settings[STARTUP_WAIT]):
                for server in servers or list(self.servers.values()):
                    await server.settled.wait()

    def find(self, name: str) -> Server:
        if name not in self.servers:
            hint = did_you_mean(name, self.servers) or f" There are: {', '.join(self.servers) or 'none'}."
            raise OmpError(f'There is no MCP server "{name}".{hint}')
        return self.servers[name]

    def status(self) -> str:
        ready = sum(server.state in ("idle", "connected") for server in self.servers.values())
        failed = any(server.state == "failed" for server in self.servers.values())
        return f"mcp {ready}/{len(self.servers)}" if failed else ""

    async def restart(self, name: str = "") -> None:
        """Read the files again, and connect anew to one server or to all."""
        before = self.servers
        self._read_files()
        for kept in before.keys() & self.servers.keys():
            if name not in ("", kept) and before[kept].declared == self.servers[kept].declared:
                self.servers[kept] = before.pop(kept)
        await asyncio.gather(*(server.stop() for server in before.values()))
        self.start()
        if name:
            self.find(name)

    async def close(self) -> None:
        stopping = self.servers.values()
        self.servers = {}
        await asyncio.gather(*(server.stop() for server in stopping))

    def _read_files(self) -> None:
        host = self._host
        found = config.load(host.project, host.options.mcp_servers)
        for problem in found.problems:
            host.warn(problem)
        form = Form(host.ask) if host.frontend.interactive else None
        self.disabled = [each for each in found.servers.values() if not each.enabled]
        self.servers = {
            name: Server(each, host.settings, host.warn, form, host.options.added_folders)
            for name, each in found.servers.items()
            if each.enabled
        }

    def _unknown(self) -> list[Server]:
        return [
            server for server in self.servers.values() if server.catalog is None and server.state != "failed"
        ]

    async def _wait_for_unknown(self) -> None:
        if not self._unknown():
            return
        seconds = self._host.settings[STARTUP_WAIT]
        await self.settled(self._unknown())
        for server in self._unknown():
            self._host.warn(
                f"MCP server {server.name} did not answer within {seconds:g} s; going on without it for now."
            )
