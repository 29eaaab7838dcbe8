"""The questions of the `lsp` tool, and their answers as text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from omp.agent.tool import Output
from omp.base import paths, secrets
from omp.base.errors import OmpError
from omp.base.text import count
from omp.features.lsp import diagnostics
from omp.features.lsp.arguments import LspArguments
from omp.features.lsp.pool import Pool
from omp.features.lsp.server import Server
from omp.features.lsp.source import Source, path_of
from omp.workspace.search import files

MAX_ROWS = 200
MAX_MENTIONING_FILES = 300
SYMBOL_KINDS = (
    "symbol file module namespace package class method property field constructor enum interface function "
    "variable constant string number boolean array object key null member struct event operator parameter"
)
WITH_LOCALS = (6, 9, 12)  # methods, constructors and functions


class Query:
    def __init__(
        self, pool: Pool, server: Server, source: Source, arguments: LspArguments, cwd: Path
    ) -> None:
        self.pool = pool
        self.server = server
        self.source = source
        self.arguments = arguments
        self.cwd = cwd
        self.complete = True
        """False once an answer came from a server that was still loading the project."""

    async def answer(self) -> Output:
        action = self.arguments.action
        if action == "hover":
            text = _markup((await self.at_symbol("hover") or {}).get("contents") or "").strip()
            return Output(text or "Nothing is known about it.")
        if action == "diagnostics":
            await self._prepare()
            found = await diagnostics.of(self.server, self.source)
            rows = diagnostics.rows(self.name(self.source.path), found)
            noun = "problem"
        elif action == "symbols":
            rows = await self._symbols()
            noun = "symbol"
        elif action == "definition":
            rows = self._places(await self.at_symbol(action))
            noun = "definition"
        else:
            await self.open_mentioning_files()
            uses = await self.at_symbol(action, context={"includeDeclaration": True})
            rows = self._places(uses)
            noun = "reference"
        notes = []
        if len(rows) > MAX_ROWS:
            notes.append(f"[{len(rows) - MAX_ROWS:,} more]")
        if not self.complete:
            notes.append(f"[{self.server.name} is still loading, so this may be incomplete]")
        return Output("\n".join((rows[:MAX_ROWS] or [f"No {noun}s."]) + notes), count(len(rows), noun))

    def name(self, path: Path) -> str:
        return paths.display(path, self.cwd)

    @property
    def word(self) -> str:
        return str(re.findall(r"\w+", self.arguments.symbol)[-1])

    def place(self) -> dict[str, Any]:
        arguments = self.arguments
        if not (re.search(r"\w", arguments.symbol) and arguments.line > 0):
            raise OmpError(f"{arguments.action} needs a symbol and the line that it is on.")
        position = self.source.position_of(arguments.symbol, arguments.line, arguments.occurrence or 1)
        return {**self.source.identifier, "position": position}

    async def at_symbol(self, method: str, **more: Any) -> Any:
        request = self.place() | more
        await self._prepare()
        return await self.server.connection.request(f"textDocument/{method}", request)

    async def open_mentioning_files(self) -> list[Path]:
        """Without a project file, a server knows only what is open, and would miss uses elsewhere."""
        self.place()  # refuses a bad symbol before the search
        names: set[str] = set()

        def collect(match: files.Match) -> bool:
            names.add(match.name)
            return len(names) < MAX_MENTIONING_FILES

        root = self.server.root
        await files.search(files.Query(rf"(^|\W){self.word}(\W|$)", self.server.glob), root, collect)
        found = list(filter(self.pool.is_open_to_servers, (root / name for name in sorted(names))))
        for path in found:
            with suppress(OmpError, OSError):
                self.server.show(source := Source.read(path))
                if self.server.product == "clangd":  # it would answer before it has parsed them
                    await self.server.connection.request("textDocument/documentSymbol", source.identifier)
        return found

    async def _prepare(self) -> None:
        self.server.show(self.source)
        self.complete = await self.server.loaded()

    async def _symbols(self) -> list[str]:
        await self._prepare()
        request = self.server.connection.request
        if self.arguments.symbol:
            symbols = await request("workspace/symbol", {"query": self.arguments.symbol})
        else:
            symbols = await request("textDocument/documentSymbol", self.source.identifier)
        return list(self._symbol_rows(symbols))

    def _symbol_rows(self, symbols: list[dict[str, Any]] | None, indent: str = "") -> Iterator[str]:
        kinds = dict(enumerate(SYMBOL_KINDS.split()))
        symbols = symbols or []
        if all("range" in symbol for symbol in symbols):  # those of one file; a search has its own order
            symbols.sort(key=lambda symbol: symbol["range"]["start"]["line"])
        for symbol in symbols:
            place = symbol.get("location", symbol)
            lines = "-".join(str(place["range"][end]["line"] + 1) for end in ("start", "end"))
            where = f"{self.name(path_of(place['uri']))}:" if self.arguments.symbol else indent
            yield f"{where}{lines} {kinds.get(symbol['kind'], 'symbol')} {symbol['name']}"
            if symbol["kind"] not in WITH_LOCALS:
                yield from self._symbol_rows(symbol.get("children"), indent + "  ")

    def _places(self, answer: Any) -> list[str]:
        """Each with its text, unless reading that file would need approval."""
        places = {(path_of(each["uri"]), each["range"]["start"]["line"]) for each in locations(answer)}
        sources = dict(self.server.open_files)
        rows: list[str] = []
        for path, line in sorted(places):
            if path not in sources and self.pool.is_open_to_servers(path) and len(rows) < MAX_ROWS:
                with suppress(OmpError, OSError):
                    sources[path] = Source.read(path)
            text = secrets.mask(sources[path].line(line).strip())[:200] if path in sources else ""
            rows.append(f"{self.name(path)}:{line + 1}" + (f":{text}" if text else ""))
        return rows


def locations(answer: Any) -> list[dict[str, Any]]:
    return [answer] if isinstance(answer, dict) else answer or []


def _markup(contents: Any) -> str:
    if isinstance(contents, list):
        return "\n\n".join(map(_markup, contents))
    return str(contents["value"] if isinstance(contents, dict) else contents)
