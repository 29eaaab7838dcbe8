"""The `lsp` tool."""

from pathlib import Path
from typing import Annotated, Literal

from omp.agent.host import Host
from omp.agent.previews import Previews
from omp.agent.tool import Access, Arguments, Output, Tool, ToolContext, doc
from omp.base import paths
from omp.features.lsp.pool import Pool
from omp.llm.messages import View


class LspArguments(Arguments, frozen=True):
    action: Literal["diagnostics", "definition", "references", "hover", "symbols", "rename"]
    path: str
    line: Annotated[int, doc("From 1")] = 0
    symbol: str = ""
    occurrence: Annotated[int, doc("Which one on the line, from 1")] = 1
    new_name: str = ""
    apply: bool = False


class Lsp(Tool[LspArguments]):
    name, deferred = "lsp", True

    def __init__(self, host: Host, pool: Pool) -> None:
        self._host, self._pool = host, pool
        self.previews = Previews(host.frontend)

    def subject(self, arguments: LspArguments) -> str:
        renaming = f" → {arguments.new_name}" if arguments.action == "rename" else ""
        path = paths.display(Path(arguments.path), self._host.cwd)
        return f"{arguments.action} {path} {arguments.symbol}{renaming}"

    def access(self, arguments: LspArguments) -> Access:
        path = paths.resolve(arguments.path, self._host.cwd)
        return self.previews.access(arguments) or Access("read", reads=(path,))

    def preview(self, arguments: LspArguments) -> View | None:
        return self.previews.view(arguments)

    def concurrent(self, arguments: LspArguments) -> bool:
        return arguments.action != "rename"

    async def run(self, arguments: LspArguments, context: ToolContext) -> Output:
        from omp.features.lsp.queries import Query
        from omp.features.lsp.rename import planned
        from omp.features.lsp.source import Source

        if applied := await self.previews.apply(arguments):
            return applied
        path = paths.resolve(arguments.path, self._host.cwd)
        path.stat()  # a missing file should not start a server
        server = await self._pool.server_for(path)
        async with server.up_to_date():
            query = Query(self._pool, server, Source.read(path), arguments, self._host.cwd)
            if arguments.action != "rename":
                return await query.answer()
            changes, note = await planned(query)
        return self.previews.offer(arguments, changes, note)
