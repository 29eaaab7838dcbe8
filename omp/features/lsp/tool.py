"""The `lsp` tool."""

from pathlib import Path

from omp.agent.host import Host
from omp.agent.permissions import Access
from omp.agent.previews import Previews
from omp.agent.tool import Output, Tool, ToolContext
from omp.base import paths
from omp.features.lsp.arguments import LspArguments
from omp.features.lsp.pool import Pool
from omp.llm.messages import View


class Lsp(Tool[LspArguments]):
    name = "lsp"
    description = (
        "Ask a language server about code. diagnostics: a file's errors and warnings. symbols: a file's "
        "definitions, or with `symbol` a search of the project. definition, references, hover (type and "
        "docs) and rename act on `symbol` as it is written on `line` of the file. rename first previews "
        "the diff across files; repeat it with apply: true to change them all."
    )
    deferred = True

    def __init__(self, host: Host, pool: Pool) -> None:
        self._host = host
        self._pool = pool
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
