"""The protocol's methods. Each session has a folder of its own; the process's is never used."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from omp.agent.log import reader, store
from omp.agent.options import Options
from omp.api.runtime import Runtime
from omp.base.errors import OmpError
from omp.base.ids import UUID
from omp.base.jsonrpc import METHOD_NOT_FOUND, Json
from omp.base.project import find_project
from omp.base.text import one_line
from omp.base.version import VERSION
from omp.frontends.acp import requests
from omp.frontends.acp.connection import Connection, RequestError, Result
from omp.frontends.acp.conversation import Conversation
from omp.frontends.acp.editor import Editor

PROTOCOL_VERSION = 1
PAGE_SIZE = 100
NOT_FOUND = -32002
CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
}


class Server:
    def __init__(self, model: str, flags: dict[str, Any]) -> None:
        self._model = model
        self._runtime = Runtime(flags)
        self._connection = Connection(self._handle)
        self._capabilities: Any = None
        self._conversations: dict[str, Conversation] = {}
        self._methods: dict[str, tuple[Any, Callable[[Any], Awaitable[Json]]]] = {
            "initialize": (requests.Initialize, self._initialize),
            "authenticate": (requests.Record, self._authenticate),
            "session/new": (requests.NewSession, self._new),
            "session/load": (requests.LoadSession, self._reopen),
            "session/resume": (requests.ResumeSession, self._reopen),
            "session/list": (requests.ListSessions, self._list),
            "session/close": (requests.ForSession, self._close),
            "session/prompt": (requests.Prompt, self._prompt),
            "session/cancel": (requests.ForSession, self._cancel),
            "session/set_mode": (requests.SetMode, self._set_mode),
            "session/set_config_option": (requests.SetOption, self._set_option),
        }

    async def serve(self) -> None:
        """Until the editor hangs up or a signal comes. Then work stops as on Esc, and is saved."""
        try:
            await self._connection.listen()
        finally:
            await self._close_all()
            await self._connection.settle()
            await self._close_all()  # those that were still opening
            await self._runtime.close()
            await self._connection.close()

    async def _close_all(self) -> None:
        conversations = self._conversations
        self._conversations = {}
        await asyncio.gather(*(each.close() for each in conversations.values()), return_exceptions=True)

    async def _handle(self, method: str, parameters: Any, is_notification: bool) -> Json:
        if method not in self._methods or (is_notification and method != "session/cancel"):
            raise RequestError(METHOD_NOT_FOUND, f"There is no method `{one_line(method)}`.")
        shape, handler = self._methods[method]
        try:
            request = msgspec.convert(parameters, shape)
        except msgspec.ValidationError as error:
            raise OmpError(one_line(f"Invalid params: {error}.", 300)) from None
        return await handler(request)

    async def _initialize(self, request: requests.Initialize) -> Json:
        self._capabilities = request.client_capabilities
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentCapabilities": CAPABILITIES,
            "agentInfo": {"name": "omp", "version": VERSION},
            "authMethods": [],
        }

    async def _authenticate(self, request: requests.Record) -> Json:
        raise OmpError("omp has no sign-in of its own. Set up a model in a terminal: see `omp models`.")

    async def _new(self, request: requests.NewSession) -> Json:
        conversation = await self._open(request)
        result = Result(sessionId=conversation.editor.session_id, **conversation.controls.describe())
        result.then = lambda: _introduce(conversation)
        return result

    async def _reopen(self, request: requests.ResumeSession) -> Json:
        path = _session_file(request.session_id, _folder(request.cwd))
        if earlier := self._conversations.pop(request.session_id, None):
            await earlier.close()
        conversation = await self._open(request, path, request.session_id)
        if path is None:
            conversation.session.host.inform("No message of this thread is saved, so it starts empty.")
        conversation.editor.release()  # the replay comes before the response
        result = Result(conversation.controls.describe())
        result.then = conversation.controls.refresh_all
        return result

    async def _open(
        self, request: requests.NewSession, path: Path | None = None, session_id: str = ""
    ) -> Conversation:
        cwd = _folder(request.cwd)
        model = "" if path else self._model
        brought = {server.name: server.definition() for server in request.mcp_servers or ()}
        conversation = Conversation(Editor(self._connection, self._capabilities), cwd)
        options = Options(cwd=cwd, model=model, resume=path, session_id=session_id, mcp_servers=brought)
        await conversation.open(self._runtime, options, replay=isinstance(request, requests.LoadSession))
        self._conversations[conversation.editor.session_id] = conversation
        return conversation

    async def _list(self, request: requests.ListSessions) -> Json:
        cursor = request.cursor or "0"
        if not (cursor.isdecimal() and len(cursor) < 10):
            raise OmpError("That cursor is not one of omp's. List again without it.")
        start = int(cursor)
        found = list(
            islice(_saved(_folder(request.cwd) if request.cwd else None), start, start + PAGE_SIZE + 1)
        )
        more = {"nextCursor": str(start + PAGE_SIZE)} if len(found) > PAGE_SIZE else {}
        return {"sessions": found[:PAGE_SIZE], **more}

    async def _close(self, request: requests.ForSession) -> Json:
        conversation = self._find(request.session_id)
        del self._conversations[request.session_id]
        await conversation.close()
        return {}

    async def _prompt(self, request: requests.Prompt) -> Json:
        return {"stopReason": await self._find(request.session_id).prompt(request.prompt)}

    async def _cancel(self, request: requests.ForSession) -> Json:
        self._find(request.session_id).cancel()
        return {}

    async def _set_mode(self, request: requests.SetMode) -> Json:
        await self._find(request.session_id).controls.set("mode", request.mode_id)
        return {}

    async def _set_option(self, request: requests.SetOption) -> Json:
        controls = self._find(request.session_id).controls
        await controls.set(request.config_id, request.value)
        return {"configOptions": controls.options()}

    def _find(self, session_id: str) -> Conversation:
        if session_id not in self._conversations:
            raise RequestError(NOT_FOUND, f"Session `{one_line(session_id)}` is not open. Load it first.")
        return self._conversations[session_id]


def _introduce(conversation: Conversation) -> None:
    conversation.editor.release()
    conversation.controls.refresh_all()


def _folder(cwd: str) -> Path:
    if not (os.path.isabs(cwd) and os.path.isdir(cwd)):
        raise OmpError(f"cwd must be the absolute path of a folder, and `{one_line(cwd)}` is not.")
    return Path(cwd).resolve()


def _session_file(session_id: str, cwd: Path) -> Path | None:
    """By its whole id. A thread that never got a prompt has an id of omp's, but no file."""
    for project in (find_project(cwd), None):
        for path in store.session_files(project):
            if store.session_id(path) == session_id:
                return path
    if re.fullmatch(UUID, session_id):
        return None
    raise RequestError(NOT_FOUND, f"There is no saved session `{one_line(session_id)}`.")


def _saved(cwd: Path | None) -> Iterator[Json]:
    for summary in store.summaries(find_project(cwd) if cwd else None):
        with suppress(OmpError, OSError), open(summary.path, "rb") as file:
            folder = reader.read_header(file, Path(summary.path)).cwd
            if cwd is None or Path(folder) == cwd:
                updated = datetime.fromtimestamp(summary.modified, UTC).isoformat(timespec="seconds")
                yield {"sessionId": summary.id, "cwd": folder, "title": summary.title, "updatedAt": updated}
