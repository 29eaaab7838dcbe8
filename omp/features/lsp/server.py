"""One running language server, and keeping its picture of the project up to date."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from omp.base.errors import OmpError
from omp.base.version import VERSION
from omp.features.lsp.catalog import language_id
from omp.features.lsp.connection import Connection
from omp.features.lsp.disk import Disk
from omp.features.lsp.settings import LanguageServer
from omp.features.lsp.source import Source, path_of

MAX_OPEN_FILES = 20  # servers check every open file again after each change
LOADING_SECONDS = 30
CAPABILITIES = {
    "general": {"positionEncodings": ["utf-16"]},
    "window": {"workDoneProgress": True},
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        "workspaceEdit": {"documentChanges": True},
        "didChangeWatchedFiles": {"dynamicRegistration": True},
    },
    "textDocument": {
        "hover": {"contentFormat": ["markdown", "plaintext"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "publishDiagnostics": {"versionSupport": True},
        "diagnostic": {},
    },
    "experimental": {"serverStatusNotification": True},
}
ACKNOWLEDGED = (
    *("client/registerCapability", "client/unregisterCapability", "window/workDoneProgress/create"),
    *("window/showMessageRequest", "workspace/diagnostic/refresh"),
)


class Server:
    def __init__(self, name: str, options: LanguageServer, root: Path) -> None:
        self.name = name
        self.root = root
        self._options = options
        self.connection = Connection(name, self._on_message)
        self.glob = f"*.{{{','.join(options.extensions)}}}"
        self.capabilities: dict[str, Any] = {}
        self.product = ""
        self.open_files: dict[Path, Source] = {}
        self.published: dict[Path, dict[str, Any]] = {}
        """The diagnostics that the server has sent by itself about the present text."""
        self._working: set[object] = set()
        self._lock = asyncio.Lock()
        self._news = asyncio.Event()
        self._counter = count(1)
        self._numbers_its_reports = False
        self._versions: dict[Path, int] = {}
        self._outdated: set[Path] = set()
        self._disk = Disk(root, f"{{{self.glob},*.toml,*.mod,*config.json,package.json}}")

    @property
    def in_use(self) -> bool:
        return self._lock.locked()

    async def start(self, argv: list[str], variables: dict[str, str]) -> None:
        await self.connection.open(argv, self.root, variables)
        await self._disk.changes()
        reply = await self.connection.request(
            "initialize",
            {
                "processId": os.getpid(),
                "clientInfo": {"name": "omp", "version": VERSION},
                "rootUri": self.root.as_uri(),
                "workspaceFolders": self._folders,
                "capabilities": CAPABILITIES,
                "initializationOptions": self._options.initialization_options or None,
            },
        )
        if not isinstance(reply, dict) or not isinstance(reply.get("capabilities"), dict):
            raise OmpError(f"{self.name} did not answer like a language server.")
        self.capabilities = reply["capabilities"]
        self.product = (reply.get("serverInfo") or {}).get("name", "")
        if self.product == "rust-analyzer":
            self._working.add("status")  # it answers with nothing until it reports that it has loaded
        self.connection.notify("initialized", {})
        self.connection.notify("workspace/didChangeConfiguration", {"settings": self._options.settings})

    async def close(self) -> None:
        self._disk.close()
        await self.connection.close()

    @asynccontextmanager
    async def up_to_date(self, but_for: Path | None = None) -> AsyncIterator[None]:
        """Have the server to oneself, after telling it what any tool, command or person has changed."""
        async with self._lock:
            await self._report_changes(but_for)
            try:
                yield
            except (LookupError, TypeError, AttributeError, ValueError):
                raise OmpError(f"The answer of {self.name} does not follow the protocol.") from None
            finally:
                for path in list(self.open_files)[:-MAX_OPEN_FILES]:
                    self._close(path)

    def show(self, source: Source, *, again: bool = False) -> None:
        """Give the server a file's text, if it does not have it."""
        path = source.path
        known = self.open_files.pop(path, None)
        self.open_files[path] = source  # last, as the most recently used
        if known and known.text == source.text and not again:
            return
        self.published.pop(path, None)
        version = next(self._counter)
        self._versions[path] = version
        document = {"uri": path.as_uri(), "version": version}
        if known:
            change = {"textDocument": document, "contentChanges": [{"text": source.text}]}
            insisting = {"wantDiagnostics": True} if self.product == "clangd" else {}  # or it skips versions
            self.connection.notify("textDocument/didChange", change | insisting)
        else:
            document |= {"languageId": language_id(path), "text": source.text}
            self.connection.notify("textDocument/didOpen", {"textDocument": document})

    def recheck(self, source: Source) -> None:
        """Like `show`, but also make the server publish anew if other files have changed."""
        outdated = source.path in self._outdated
        self._outdated.discard(source.path)
        if outdated and self.product == "clangd":  # it would first answer from the old headers
            self._close(source.path)
        self.show(source, again=outdated)

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Wait for the server's messages to make something true."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    if self.connection.ended:
                        raise OmpError(self.connection.ended)
                    self._news.clear()
                    await self._news.wait()
        return bool(condition())

    async def loaded(self) -> bool:
        """Wait for indexing to end, since answers are incomplete before then."""
        return await self.until(lambda: not self._working, LOADING_SECONDS)

    @property
    def _folders(self) -> list[dict[str, str]]:
        return [{"uri": self.root.as_uri(), "name": self.root.name or "/"}]

    def _close(self, path: Path) -> None:
        self.connection.notify("textDocument/didClose", self.open_files.pop(path).identifier)
        self.published.pop(path, None)
        self._outdated.discard(path)

    async def _report_changes(self, but_for: Path | None) -> None:
        changes = await self._disk.changes()
        if events := [{"uri": (self.root / name).as_uri(), "type": kind} for name, kind in changes.items()]:
            self.connection.notify("workspace/didChangeWatchedFiles", {"changes": events})
        for path in list(self.open_files):
            if any(self.root / name != path for name in changes):
                self._outdated.add(path)
            try:
                self.show(self.open_files[path] if path == but_for else Source.read(path))
            except (OmpError, OSError):
                self._close(path)

    def _on_message(self, method: str, params: Any) -> Any:
        self._news.set()
        match method:
            case "textDocument/publishDiagnostics" if (path := path_of(params["uri"])) in self.open_files:
                version = params.get("version")
                self._numbers_its_reports |= version is not None
                if version == self._versions[path] or not self._numbers_its_reports:
                    self.published[path] = params
            case "$/progress" if isinstance(params["value"], dict):
                self._note_work(params["token"], ended=params["value"].get("kind") == "end")
            case "experimental/serverStatus":
                self._note_work("status", ended=params["quiescent"])
            case "workspace/configuration":
                return [_section(self._options.settings, item.get("section")) for item in params["items"]]
            case "workspace/workspaceFolders":
                return self._folders
            case _ if method not in ACKNOWLEDGED:
                return NotImplemented
        return None

    def _note_work(self, token: object, *, ended: bool) -> None:
        if ended:
            self._working.discard(token)
        else:
            self._working.add(token)


def _section(settings: Any, dotted: str | None) -> Any:
    for key in dotted.split(".") if dotted else ():
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings
