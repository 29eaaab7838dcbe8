"""A project's language servers, each started when a file first needs it."""

import asyncio
import shutil
from collections import Counter
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from omp.agent.host import Host
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.text import columns, one_line
from omp.features.lsp import catalog
from omp.features.lsp.settings import LSP_SERVERS, LanguageServer
from omp.workspace import trust

if TYPE_CHECKING:
    from omp.features.lsp.server import Server

MAX_DEATHS = 3  # a server that keeps dying is given up


class Pool:
    def __init__(self, host: Host) -> None:
        self.host = host
        self._installed: dict[str, LanguageServer] = {}
        self._looked_up: dict[str, LanguageServer] | None = None
        self._servers: dict[str, Server] = {}
        self._deaths: Counter[str] = Counter()
        self._failures: dict[str, str] = {}
        self._packages: dict[str, object] = {}
        """What was installed when each server started."""
        self._starting = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def installed(self) -> dict[str, LanguageServer]:
        own = self.host.settings[LSP_SERVERS]
        if own != self._looked_up:
            self._looked_up = own
            servers = catalog.configured(own).items()
            self._installed = {
                name: each for name, each in servers if self._is_there(name, each, name in own)
            }
        return self._installed

    def is_open_to_servers(self, path: Path) -> bool:
        """Whether omp may read and change the file on a server's word, without an approval to read it."""
        from omp.workspace.sources.claude.settings import withholds

        host = self.host
        if not path.is_relative_to(host.project.root) or paths.is_secret(path):
            return False
        return not withholds(host.project, host.settings.project, path, host.cwd)

    def candidates(self, path: Path) -> list[str]:
        extension = catalog.extension_of(path)
        return [name for name, server in self.installed.items() if extension in server.extensions]

    def may_serve(self, path: Path) -> bool:
        return any(name not in self._failures for name in self.candidates(path))

    def running(self, path: Path) -> "Server | None":
        for name in self.candidates(path):
            server = self._servers.get(name)
            if server and not server.connection.ended and self._packages[name] == self._packages_now(name):
                return server
        return None

    async def server_for(self, path: Path) -> "Server":
        names = self.candidates(path)
        async with self._starting:
            for name in names:
                if not self.running(path) and name not in self._failures:
                    await self._start(name)
        if server := self.running(path):
            return server
        reasons = " ".join(self._failures.get(name, "") for name in names).strip()
        raise OmpError(reasons or f"No language server is installed for {path.name}. Use grep instead.")

    def background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := self.host.background(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def stop(self) -> None:
        """The next use starts afresh."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        servers = self._servers
        self._servers = {}
        self._deaths.clear()
        self._failures = {}
        self._looked_up = None
        await asyncio.gather(*(server.close() for server in servers.values()))

    def status(self) -> str:
        rows = [[name, " ".join(each.extensions), self._state(name)] for name, each in self.installed.items()]
        return columns(rows) or f"None is on PATH. omp looks for {', '.join(catalog.KNOWN)}."

    def _state(self, name: str) -> str:
        server = self._servers.get(name)
        problem = self._failures.get(name) or (server and server.connection.ended)
        if problem:
            return one_line(problem, 200)
        return "running" if server else "starts when needed"

    def _is_there(self, name: str, server: LanguageServer, users_own: bool) -> bool:
        try:
            program = self._command(name, server)[0]
            if not (found := shutil.which(program)) and users_own:
                raise OmpError(f"{LSP_SERVERS.key}: {name} needs {program}, which is not installed.")
        except OmpError as error:
            self.host.warn(str(error))
            return False
        return bool(found)

    def _command(self, name: str, server: LanguageServer) -> list[str]:
        program, *arguments = catalog.command_of(name, server)
        return [str(self.host.project.root / program) if "/" in program else program, *arguments]

    def _packages_now(self, name: str) -> object:
        from omp.features.lsp.environments import packages_stamp

        return packages_stamp(
            self._command(name, self.installed[name])[0], self.host.project.root, self.host.cwd
        )

    async def _start(self, name: str) -> None:
        from omp.features.lsp import environments
        from omp.features.lsp.server import Server

        if old := self._servers.pop(name, None):
            death = old.connection.ended
            await old.close()
            if death:
                self._deaths[name] += 1
            if self._deaths[name] >= MAX_DEATHS:
                self._failures[name] = death
                return
        self._packages[name] = self._packages_now(name)
        server = None
        try:
            command = self._approved_command(name)
            options = self.installed[name]
            setup = environments.setup_for(command[0], self.host.project.root, self.host.cwd)
            settings = environments.merged(setup.settings, options.settings)
            server = Server(name, replace(options, settings=settings), self.host.project.root)
            await server.start(command, setup.variables)
            self._servers[name] = server
        except (OmpError, OSError) as error:
            self._failures[name] = explain(error)
        finally:
            if server and self._servers.get(name) is not server:
                await server.close()

    def _approved_command(self, name: str) -> list[str]:
        """No server starts from a file that the model wrote."""
        root = self.host.project.root
        command = self._command(name, self.installed[name])
        try:
            trust.check_start(self.host.settings.project, command, root, copy=root)
        except OmpError as error:
            raise OmpError(f"{name} {error}") from None
        return command
