"""The protocol's methods. Each session has a folder of its own; the process's is never used."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import msgspec

from omp.agent.log import upkeep
from omp.agent.options import Options
from omp.api.runtime import Runtime
from omp.base.errors import OmpError
from omp.base.ids import UUID
from omp.base.jsonrpc import METHOD_NOT_FOUND, Json
from omp.base.text import one_line
from omp.base.version import VERSION
from omp.frontends.acp import requests, saved, signin
from omp.frontends.acp.claims import Claims
from omp.frontends.acp.connection import Connection, RequestError, Result
from omp.frontends.acp.conversation import Conversation
from omp.frontends.acp.editor import Abilities, Editor

PROTOCOL_VERSION = 1
NOT_FOUND = -32002
CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "sessionCapabilities": {
        name: {} for name in ("list", "resume", "close", "delete", "title", "additionalDirectories")
    },
}


class Server:
    def __init__(self, model: str, flags: dict[str, Any]) -> None:
        self._model = model
        self._runtime = Runtime(flags)
        self._connection = Connection(self._handle)
        self._flags = flags
        self._abilities = Abilities()
        self._claims = Claims()
        self._turns = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._conversations: dict[str, Conversation] = {}
        self._methods: dict[str, tuple[Any, Callable[[Any], Awaitable[Json]]]] = {
            "initialize": (requests.Initialize, self._initialize),
            "authenticate": (requests.Authenticate, self._authenticate),
            "session/new": (requests.NewSession, self._new),
            "session/load": (requests.LoadSession, self._reopen),
            "session/resume": (requests.ResumeSession, self._reopen),
            "session/list": (requests.ListSessions, self._list),
            "session/close": (requests.ForSession, self._close),
            "session/delete": (requests.ForSession, self._delete),
            "session/set_title": (requests.SetTitle, self._set_title),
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
        self._abilities = Abilities.of(request.client_capabilities, request.client_info)
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentCapabilities": CAPABILITIES,
            "agentInfo": {"name": "omp", "version": VERSION},
            "authMethods": signin.methods(self._abilities),
        }

    async def _authenticate(self, request: requests.Authenticate) -> Json:
        if request.method_id != signin.METHOD:
            raise OmpError(f"There is no method `{one_line(request.method_id)}`. Use `{signin.METHOD}`.")
        with self._runtime.scope.entered():
            await signin.require_model(self._flags)
        return {}

    async def _new(self, request: requests.NewSession) -> Json:
        conversation = await self._open(request)
        self._claims.take(conversation.editor.session_id)
        result = Result(sessionId=conversation.editor.session_id, **conversation.controls.describe())
        result.then = lambda: _introduce(conversation)
        return result

    async def _reopen(self, request: requests.ResumeSession) -> Json:
        session_id = request.session_id
        cwd, _ = _folders(request)
        async with self._claimed(session_id):
            await self._close_if_open(session_id)
            path = saved.file_of(session_id, cwd)
            # A thread that never got a prompt has an id of omp's, but no file.
            if path is None and not re.fullmatch(UUID, session_id):
                raise _not_saved(session_id)
            conversation = await self._open(request, path, session_id)
        if path is None:
            conversation.session.host.inform("No message of this thread is saved, so it starts empty.")
        conversation.editor.release()  # the replay comes before the response
        result = Result(conversation.controls.describe())
        result.then = conversation.controls.refresh_all
        return result

    async def _open(
        self, request: requests.NewSession, path: Path | None = None, session_id: str = ""
    ) -> Conversation:
        cwd, added = _folders(request)
        model = "" if path else self._model
        brought = {server.name: server.definition() for server in request.mcp_servers or ()}
        conversation = Conversation(Editor(self._connection, self._abilities), cwd)
        options = Options(
            cwd=cwd, added_folders=added, model=model, resume=path, session_id=session_id, mcp_servers=brought
        )
        await conversation.open(self._runtime, options, replay=isinstance(request, requests.LoadSession))
        self._conversations[conversation.editor.session_id] = conversation
        return conversation

    async def _list(self, request: requests.ListSessions) -> Json:
        return saved.page(_folder(request.cwd) if request.cwd else None, request.cursor or "0")

    async def _close(self, request: requests.ForSession) -> Json:
        self._find(request.session_id)
        async with self._claimed(request.session_id):
            await self._close_if_open(request.session_id)
        return {}

    async def _delete(self, request: requests.ForSession) -> Json:
        """One that is not there counts as deleted."""
        async with self._claimed(request.session_id):
            await self._close_if_open(request.session_id)
            if path := saved.file_of(request.session_id):
                upkeep.delete(path)
        return {}

    async def _set_title(self, request: requests.SetTitle) -> Json:
        with self._runtime.scope.entered():
            title = upkeep.as_title(request.title)
        if not title:
            raise OmpError("The title is empty.")
        async with self._claimed(request.session_id):
            if conversation := self._conversations.get(request.session_id):
                conversation.controls.rename(title)
            elif path := saved.file_of(request.session_id):
                upkeep.rename(path, title)
            else:
                raise _not_saved(request.session_id)
        return {"title": title}

    @asynccontextmanager
    async def _claimed(self, session_id: str) -> AsyncIterator[None]:
        """Have a thread to oneself, among requests and among processes. An open thread stays claimed."""
        async with self._turns[session_id]:
            self._claims.take(session_id)
            try:
                yield
            finally:
                if session_id not in self._conversations:
                    self._claims.release(session_id)

    async def _close_if_open(self, session_id: str) -> None:
        if conversation := self._conversations.pop(session_id, None):
            await conversation.close()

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


def _folder(name: str, field: str = "cwd") -> Path:
    if not (os.path.isabs(name) and os.path.isdir(name)):
        raise OmpError(f"{field} must be the absolute path of a folder, and `{one_line(name)}` is not.")
    return Path(name).resolve()


def _folders(request: requests.NewSession) -> tuple[Path, tuple[Path, ...]]:
    """The session's own, and those that are added to it."""
    cwd = _folder(request.cwd)
    added = (_folder(name, "Each of additionalDirectories") for name in request.additional_directories or ())
    return cwd, tuple(folder for folder in dict.fromkeys(added) if folder != cwd)


def _not_saved(session_id: str) -> RequestError:
    return RequestError(NOT_FOUND, f"There is no saved session `{one_line(session_id)}`.")
