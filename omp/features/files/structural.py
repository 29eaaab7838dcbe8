"""The `ast_grep` and `ast_edit` tools."""

from typing import Annotated

from msgspec.structs import replace

from omp.agent.permissions import Access
from omp.agent.previews import Previews
from omp.agent.tool import Output, ToolContext, doc
from omp.features.files.patterns import Scan, syntax_warnings
from omp.features.files.search import MAX_RESULTS, Search, SearchArguments, listing
from omp.features.files.session_files import SessionFiles
from omp.llm.messages import View


class PatternArguments(SearchArguments, frozen=True):
    glob: Annotated[str, doc("Only files like this, such as *.py")] = ""


class RewriteArguments(PatternArguments, frozen=True, kw_only=True):
    rewrite: str
    apply: bool = False


class AstGrep(Search[PatternArguments]):
    name = "ast_grep"
    description = (
        "Search code by its syntax tree (ast-grep), whatever its formatting. The pattern is one valid "
        "piece of code, in which $NAME stands for any one node and $$$NAME for any number: "
        "`print($$$ARGS)`, `$A == $A`. Skips ignored files."
    )

    async def run(self, arguments: PatternArguments, context: ToolContext) -> Output:
        scan = Scan(self._files, arguments.pattern, arguments.path, arguments.glob)
        rows = await scan.rows(MAX_RESULTS + 1)
        output = listing(rows[:MAX_RESULTS], len(rows), MAX_RESULTS, "match", "matches")
        return replace(output, text=output.text + scan.caveat)


class AstEdit(Search[RewriteArguments]):
    name = "ast_edit"
    description = (
        "Rewrite code structurally across files (ast-grep): a codemod that replaces each match of "
        "pattern, such as `log($MSG, $$$REST)`, with rewrite, such as `logger.info($MSG, $$$REST)`. The "
        "first call only previews the diff; repeat it with apply: true to change all the files."
    )
    tier = "write"  # at most: see `access`

    def __init__(self, files: SessionFiles) -> None:
        super().__init__(files)
        self._previews = Previews(files.host.frontend)

    def access(self, arguments: RewriteArguments) -> Access:
        return self._previews.access(arguments) or super().access(arguments)

    def preview(self, arguments: RewriteArguments) -> View | None:
        return self._previews.view(arguments)

    def concurrent(self, arguments: RewriteArguments) -> bool:
        return False

    async def run(self, arguments: RewriteArguments, context: ToolContext) -> Output:
        if applied := await self._previews.apply(arguments):
            return applied
        scan = Scan(self._files, arguments.pattern, arguments.path, arguments.glob)
        changes = await scan.rewritten(arguments.rewrite)
        if not changes.files:
            return Output(f"Nothing to change.{scan.caveat}", "no matches")
        return self._previews.offer(arguments, changes, await syntax_warnings(changes) + scan.caveat)
