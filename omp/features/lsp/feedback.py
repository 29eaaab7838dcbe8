"""Adding the diagnostics that an edit brought about to its result."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from omp.agent.tool import Output
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.text import count
from omp.features.lsp.pool import Pool
from omp.features.lsp.settings import LSP_WAIT

if TYPE_CHECKING:
    from omp.features.lsp.server import Server
    from omp.features.lsp.source import Source

MAX_SHOWN = 10
MAX_FILES = 10  # of one call; a larger change is a job for the compiler
UNCHECKED = "[The language server has not checked this yet; ask the lsp tool for diagnostics later]"


class Feedback:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._before: list[Source] = []

    def note_before(self, writes: tuple[Path, ...]) -> None:
        """The server learns of the old text only after the edit, so that it cannot hold the edit up."""
        pool = self._pool
        self._before = []
        served = [path for path in writes if pool.may_serve(path) and pool.is_open_to_servers(path)]
        if 0 < len(served) <= MAX_FILES:
            from omp.features.lsp.source import Source

            for path in served:
                with suppress(OmpError, OSError):
                    self._before.append(Source.read(path) if path.exists() else Source(path, b""))

    async def added_to(self, output: Output) -> Output:
        sources = [
            each for each in self._before if each.path in output.touched.changed and each.path.exists()
        ]
        self._before = []
        if output.is_error:
            return output
        unchecked = False
        for before in sources:
            server = self._pool.running(before.path)
            if server is None:
                self._pool.background(self._warm_up(before.path))
            found = await self._in_time(server, before) if server and not server.in_use else None
            unchecked |= found is None
            if server and found:
                problems = count(len(found), "new problem")
                text = "\n".join([output.text, f"{server.name} reports {problems}:", *found[:MAX_SHOWN]])
                output = replace(output, text=text, outcome=f"{output.outcome}, {problems}")
        return replace(output, text=f"{output.text}\n{UNCHECKED}") if unchecked else output

    async def _warm_up(self, path: Path) -> None:
        """Nobody has asked for the server, so a failure shows only in /lsp and to the lsp tool."""
        from omp.features.lsp.source import Source

        with suppress(OmpError, OSError):
            server = await self._pool.server_for(path)
            async with server.up_to_date():
                server.show(Source.read(path))

    async def _in_time(self, server: "Server", before: "Source") -> list[str] | None:
        """A check that is late goes on and keeps the server in use, so the next edit does not wait for it."""
        from omp.features.lsp import diagnostics
        from omp.features.lsp.source import Source

        host = self._pool.host
        found: list[str] | None = None

        async def check() -> None:
            nonlocal found
            with suppress(OmpError, OSError):
                async with server.up_to_date(but_for=before.path):
                    await server.loaded()
                    old = await diagnostics.of(server, before) if before.data else []
                    new = await diagnostics.of(server, Source.read(before.path))
                found = diagnostics.rows(
                    paths.display(before.path, host.cwd), diagnostics.introduced(old, new)
                )

        await asyncio.wait([self._pool.background(check())], timeout=host.settings[LSP_WAIT])
        return found
