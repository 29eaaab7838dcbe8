"""Language servers: the `lsp` tool, and new diagnostics in the result of each edit."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from omp.agent.command import Command, one_of
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import Output, Tool, ToolUse
from omp.base.errors import OmpError
from omp.features.lsp.settings import LSP_ENABLED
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
    def __init__(self, host: Host, borrow_pool: "Callable[[], Pool] | None" = None) -> None:
        super().__init__(host)
        self._borrow_pool = borrow_pool
        self._parts: _Parts | None = None

    def for_helper(self, host: Host) -> Extension:
        """One in the same work tree uses this session's servers."""
        if host.project.root == self.host.project.root:
            return LanguageServers(host, lambda: self._loaded().pool)
        return LanguageServers(host)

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
        if self._allowed and use.tool.tier == "write" and use.tool.name != "lsp":
            self._loaded().feedback.note_before(use.access.writes)
        return use

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        if not self._allowed or use.tool.tier == "read" or use.tool.name == "lsp":
            return output
        parts = self._loaded()
        parts.tool.previews.clear()  # the symbol may have new uses by now
        return await parts.feedback.added_to(output)

    async def close(self) -> None:
        if self._parts and not self._borrow_pool:
            await self._parts.pool.stop()

    @property
    def _allowed(self) -> bool:
        return self.host.settings.trusted and self.host.settings[LSP_ENABLED]

    def _loaded(self) -> _Parts:
        if self._parts is None:
            from omp.features.lsp.feedback import Feedback
            from omp.features.lsp.pool import Pool
            from omp.features.lsp.tool import Lsp

            pool = self._borrow_pool() if self._borrow_pool else Pool(self.host)
            self._parts = _Parts(pool, Lsp(self.host, pool), Feedback(pool))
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
