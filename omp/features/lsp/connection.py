"""JSON-RPC with a child process, in the frames of the Language Server Protocol."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from omp.base import jsonio, jsonrpc
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.workspace.running.child import Child

REQUEST_SECONDS = 30
EXIT_SECONDS = 0.3
MAX_HEADER_BYTES = 64 << 10
MAX_MESSAGE_BYTES = 128 << 20
TRY_AGAIN = (-32801, -32802)  # the content was modified; the server cancelled the request


class Connection:
    def __init__(self, name: str, on_message: Callable[[str, Any], Any]) -> None:
        """`on_message` gets the server's notifications and requests. `NotImplemented` declines one."""
        self._name = name
        self._on_message = on_message
        self._child: Child | None = None
        self._unread = bytearray()
        self._caller = jsonrpc.Caller(
            self._send, lambda number: self.notify("$/cancelRequest", {"id": number})
        )
        self._last_words = b""

    @property
    def ended(self) -> str:
        """Why the server is gone."""
        return self._caller.ended

    async def open(self, argv: list[str], cwd: Path, variables: dict[str, str]) -> None:
        env = os.environ | variables
        self._child = await Child.start(argv, cwd, self._on_stdout, self._on_stderr, env=env)
        self._child.life.add_done_callback(self._on_exit)

    def notify(self, method: str, params: Any = None) -> None:
        self._send(jsonrpc.message(method, params))

    async def request(self, method: str, params: Any = None) -> Any:
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                while (error := (reply := await self._caller.ask(method, params)).get("error")) is not None:
                    if error.get("code") not in TRY_AGAIN:
                        raise OmpError(f"{self._name} says: {one_line(str(error.get('message')), 400)}")
                    await asyncio.sleep(0.1)
        except TimeoutError:
            raise OmpError(f"{self._name} did not answer within {REQUEST_SECONDS} s.") from None
        return reply.get("result")

    async def close(self) -> None:
        """Ask the server to go, then make sure of it, and of all that it has started."""
        if (child := self._child) is None:
            return
        try:
            with suppress(OmpError, TimeoutError):
                async with asyncio.timeout(EXIT_SECONDS):
                    await self.request("shutdown")
                    self.notify("exit")
                    await asyncio.wait([child.life])
        finally:
            self._end("was stopped")
            self._child = None
            await child.stop()

    def _send(self, message: dict[str, Any]) -> None:
        if self._child and not self.ended:
            body = msgspec.json.encode({"jsonrpc": "2.0", **message})
            self._child.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    def _on_stdout(self, chunk: bytes) -> None:
        if self.ended:
            return
        self._unread += chunk
        try:
            while (body := self._take_body()) is not None:
                self._dispatch(jsonio.loads(body))
        except (ValueError, LookupError, TypeError, AttributeError, msgspec.DecodeError):
            self._end("sent something that is not the Language Server Protocol")

    def _take_body(self) -> bytes | None:
        """That of the next message, once it is whole."""
        header, blank_line, _ = self._unread[:MAX_HEADER_BYTES].partition(b"\r\n\r\n")
        if not blank_line and len(header) < MAX_HEADER_BYTES:
            return None
        length = re.search(rb"(?i)content-length: *(\d+)", header)
        if not (blank_line and length) or int(length[1]) > MAX_MESSAGE_BYTES:
            raise ValueError("no usable header")
        start = len(header) + len(blank_line)
        end = start + int(length[1])
        if len(self._unread) < end:
            return None
        body = bytes(self._unread[start:end])
        del self._unread[:end]
        return body

    def _on_stderr(self, chunk: bytes) -> None:
        self._last_words = (self._last_words + chunk)[-4000:]

    def _on_exit(self, life: asyncio.Task[int]) -> None:
        if not self.ended:
            words = one_line(self._last_words.decode(errors="replace"), 300)
            self._end(f"has exited: {words}" if words else "has exited")

    def _dispatch(self, message: dict[str, Any]) -> None:
        if "method" not in message:
            self._caller.receive(message)
            return
        result = self._on_message(message["method"], message.get("params"))
        if "id" in message and result is NotImplemented:
            self._send(jsonrpc.failure(message["id"], jsonrpc.METHOD_NOT_FOUND, "Not supported"))
        elif "id" in message:
            self._send({"id": message["id"], "result": result})

    def _end(self, how: str) -> None:
        self._caller.end(f"The language server {self._name} {how.rstrip('.')}.")
        self._on_message("$/ended", None)
