"""Language servers: the `lsp` tool, and new diagnostics in the result of each edit."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from omp.agent.command import Command, one_of
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import Output, Tool, ToolUse
from omp.base.errors import OmpError
from omp.base.settings.schema.code import LSP_ENABLED
from omp.llm.messages import View

if TYPE_CHECKING:
    from omp.features.lsp.feedback import Feedback
    from omp.features.lsp.pool import Pool
    from omp.features.lsp.tool import Lsp


class _Parts(Struct, frozen=True):
    pool: "Pool"
    tool: "Lsp"
    feedback: "Feedback"


class LanguageServers(Extension):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._parts: _Parts | None = None

    def tools(self) -> Iterable[Tool[Any]]:
        if not self._allowed:
            return ()
        parts = self._loaded()
        return (parts.tool,) if parts.pool.installed else ()

    def commands(self) -> Iterable[Command]:
        yield Command(
            "lsp", "Show the language servers, or restart them", self._command, "[restart]", one_of("restart")
        )

    async def before_request(self) -> None:
        if self._parts and not self._allowed:
            await self.close()

    async def before_tool(self, use: ToolUse) -> ToolUse:
        if self._allowed and use.tool.tier == "write":
            self._loaded().feedback.note_before(use.access.writes)
        return use

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        if not self._allowed or use.tool.tier == "read" or use.tool.name == "lsp":
            return output
        parts = self._loaded()
        parts.tool.previews.clear()  # the symbol may have new uses by now
        return await parts.feedback.added_to(output)

    async def close(self) -> None:
        if self._parts and self._parts.pool.host is self.host:
            await self._parts.pool.stop()

    @property
    def _allowed(self) -> bool:
        return self.host.settings.trusted and self.host.settings[LSP_ENABLED]

    def _loaded(self) -> _Parts:
        if self._parts is None:
            from omp.features.lsp.feedback import Feedback
            from omp.features.lsp.pool import Pool
            from omp.features.lsp.tool import Lsp

            host, above = self.host, self.above
            # A helper agent in the same work tree uses its parent's servers.
            same_tree = above and above.host.project.root == host.project.root
            pool = above._loaded().pool if above and same_tree else Pool(host)
            self._parts = _Parts(pool, Lsp(host, pool), Feedback(pool))
        return self._parts

    async def _command(self, argument: str) -> None:
        if argument not in ("", "restart"):
            raise OmpError("Use /lsp or /lsp restart.")
        if not self.host.settings.trusted:
            raise OmpError("Language servers can run a project's code. Allow them with `omp trust`.")
        if not self._allowed:
            raise OmpError(f"Language servers are off. Set {LSP_ENABLED.key} to true.")
        pool = self._loaded().pool
        if argument:
            await pool.stop()
        self.host.show(View("Language servers", pool.status()))
