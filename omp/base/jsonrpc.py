"""JSON-RPC 2.0, apart from its framing: error codes, and matching responses to requests."""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import Any

from omp.base import jsonio
from omp.base.errors import OmpError

Json = dict[str, Any]
PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603


def message(method: str, params: Any = None) -> Json:
    return {"method": method} if params is None else {"method": method, "params": params}


def encode(message: Json) -> bytes:
    return jsonio.dumps({"jsonrpc": "2.0", **message}).encode()


def failure(number: object, code: int, reason: str) -> Json:
    return {"id": number, "error": {"code": code, "message": reason}}


class Caller:
    """The side of a connection that asks."""

    def __init__(self, send: Callable[[Json], None], withdraw: Callable[[int], None]) -> None:
        """`withdraw` tells the peer of a request that is no longer wanted; protocols differ in how."""
        self.ended = ""
        """Why no more responses will come."""
        self._send = send
        self._withdraw = withdraw
        self._waiting: dict[str, asyncio.Future[Json]] = {}
        self._ids = count(1)

    async def ask(self, method: str, params: Any = None) -> Json:
        """The whole response, with its result or its error."""
        if self.ended:
            raise OmpError(self.ended)
        number = next(self._ids)
        response: asyncio.Future[Json] = asyncio.Future()
        self._waiting[str(number)] = response
        try:
            self._send({"id": number, **message(method, params)})
            return await response
        finally:
            del self._waiting[str(number)]
            if response.cancelled():
                self._withdraw(number)

    def receive(self, response: Json) -> None:
        if waiting := self._unanswered(response.get("id")):
            waiting.set_result(response)

    def fail(self, number: int, error: OmpError) -> None:
        if waiting := self._unanswered(number):
            waiting.set_exception(error)

    def end(self, reason: str) -> None:
        self.ended = self.ended or reason
        for waiting in self._waiting.values():
            if not waiting.done():
                waiting.set_exception(OmpError(self.ended))

    def _unanswered(self, number: object) -> asyncio.Future[Json] | None:
        """Some peers give a request's number back as text."""
        waiting = self._waiting.get(str(number))
        return None if waiting is None or waiting.done() else waiting
