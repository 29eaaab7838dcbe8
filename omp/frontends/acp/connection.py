"""JSON-RPC with the editor. Each request is a task of its own, and gets exactly one response."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec

from omp.base import jsonio, jsonrpc, secrets
from omp.base.errors import OmpError
from omp.base.jsonrpc import Json
from omp.base.reporting import explain
from omp.frontends.acp.wire import MAX_MESSAGE_BYTES, Wire
from omp.llm.catalog import NoModel

CANCEL = "$/cancel_request"
CANCELLED = -32800
AUTH_REQUIRED = -32000
SETTLE_SECONDS = 10
Id = str | int | None


class RequestError(OmpError):
    """An error with a code of its own. Any other `OmpError` blames the request's parameters."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Result(Json):
    """A result, and what to do once it is on its way."""

    then: Callable[[], None]


class _Message(msgspec.Struct, frozen=True):
    id: Id | msgspec.UnsetType = msgspec.UNSET
    method: str = ""
    params: Json | list[Any] | None = None
    error: Json | None = None


class Connection:
    def __init__(self, handle: Callable[[str, Any, bool], Coroutine[Any, Any, Json]]) -> None:
        """`handle` gets a method, its parameters, and whether it is a notification."""
        self._handle = handle
        self._wire = Wire()
        self._running: dict[asyncio.Task[Json], Id | msgspec.UnsetType] = {}
        self.caller = jsonrpc.Caller(self._post, lambda number: self.notify(CANCEL, {"requestId": number}))

    def notify(self, method: str, params: Json) -> None:
        self._post(jsonrpc.message(method, params))

    async def listen(self) -> None:
        """Until the editor hangs up."""
        try:
            while line := await self._wire.read():
                if line.strip():
                    self._receive(line)
        finally:
            self.caller.end("The editor is gone.")

    async def settle(self) -> None:
        """Give the requests that are running some time to be answered."""
        if self._running:
            await asyncio.wait(self._running, timeout=SETTLE_SECONDS)

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        await self.settle()
        await self._wire.close()

    def _post(self, message: Json) -> None:
        self._wire.write(jsonrpc.encode(message))

    def _receive(self, line: bytes) -> None:
        raw: Any = None
        try:
            if len(line) > MAX_MESSAGE_BYTES:
                raise msgspec.ValidationError(f"it is larger than {MAX_MESSAGE_BYTES >> 20} MB")
            # Neovim passes on the bytes of a file that is not UTF-8.
            raw = jsonio.loads(line.decode("utf-8-sig", "replace"))
            message = msgspec.convert(raw, _Message)
            if not message.method and not _is_response(raw):
                raise msgspec.ValidationError("it has no method")
        except msgspec.ValidationError as cause:
            self._post(
                jsonrpc.failure(_request_id(raw), jsonrpc.INVALID_REQUEST, f"Invalid request: {cause}.")
            )
        except msgspec.DecodeError as cause:
            self._post(jsonrpc.failure(None, jsonrpc.PARSE_ERROR, f"The line cannot be read: {cause}."))
        else:
            if message.method:
                self._serve(message)
            else:
                self.caller.receive(raw)

    def _serve(self, message: _Message) -> None:
        is_notification = message.id is msgspec.UNSET
        match message.params:
            case {"requestId": unwanted} if message.method == CANCEL and is_notification:
                for task, number in self._running.items():
                    if number == unwanted:
                        task.cancel()
            case _:
                task = asyncio.create_task(
                    self._handle(message.method, message.params or {}, is_notification)
                )
                self._running[task] = message.id
                task.add_done_callback(self._respond)

    def _respond(self, task: asyncio.Task[Json]) -> None:
        number = self._running.pop(task)
        error = (
            RequestError(CANCELLED, "The request was cancelled.") if task.cancelled() else task.exception()
        )
        if number is msgspec.UNSET:
            return
        if error:
            self._post(jsonrpc.failure(number, _code(error), secrets.mask(explain(error))))
            return
        result = task.result()
        self._post({"id": number, "result": result})
        if isinstance(result, Result):
            result.then()


def _code(error: BaseException) -> int:
    if isinstance(error, RequestError):
        return error.code
    if isinstance(error, NoModel):
        return AUTH_REQUIRED
    return jsonrpc.INVALID_PARAMS if isinstance(error, OmpError) else jsonrpc.INTERNAL_ERROR


def _is_response(raw: Json) -> bool:
    return "result" in raw or "error" in raw


def _request_id(raw: Any) -> Id:
    """That of a malformed request, if it has one. The id of a response is not the editor's to hear again."""
    number = raw.get("id") if isinstance(raw, dict) and not _is_response(raw) else None
    return number if type(number) in (str, int) else None
