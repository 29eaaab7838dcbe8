"""JSON-RPC with a child process, in the frames of the Language Server Protocol."""

import asyncio
import os
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any

import msgspec

from omp.base import jsonio, jsonrpc, process
from omp.base.errors import OmpError
from omp.base.text import one_line

REQUEST_SECONDS = 30
EXIT_SECONDS = 0.3
MAX_MESSAGE_BYTES = 128 << 20
TRY_AGAIN = (-32801, -32802)  # the content was modified; the server cancelled the request


class Connection:
    def __init__(self, name: str, on_message: Callable[[str, Any], Any]) -> None:
        """`on_message` gets the server's notifications and requests. `NotImplemented` declines one."""
        self._name, self._on_message = name, on_message
        self._child: asyncio.subprocess.Process | None = None
        self._readers: list[asyncio.Task[None]] = []
        self._caller = jsonrpc.Caller(
            self._send, lambda number: self.notify("$/cancelRequest", {"id": number})
        )
        self._last_words = b""

    @property
    def ended(self) -> str:
        """Why the server is gone."""
        return self._caller.ended

    async def open(self, argv: list[str], cwd: Path) -> None:
        self._child = child = await asyncio.create_subprocess_exec(
            *argv, cwd=cwd, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
        )
        process.watch_group(child.pid)
        assert child.stdout and child.stderr
        self._readers = [asyncio.create_task(self._read_errors(child.stderr))]
        self._readers += [asyncio.create_task(self._read(child.stdout))]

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
                    await child.wait()
        finally:
            self._end("was stopped")
            self._child = None
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            process.forget_group(child.pid)
            for reader in self._readers:
                reader.cancel()
            await asyncio.wait(self._readers)
            with suppress(TimeoutError):
                await asyncio.wait_for(child.communicate(b""), EXIT_SECONDS)  # reaps it and closes its pipes

    def _send(self, message: dict[str, Any]) -> None:
        """Never waits, so a server that has stopped reading holds nobody up."""
        if not self.ended and self._child and (pipe := self._child.stdin) and not pipe.is_closing():
            body = msgspec.json.encode({"jsonrpc": "2.0", **message})
            pipe.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    async def _read(self, output: asyncio.StreamReader) -> None:
        try:
            while True:
                length = re.search(rb"(?i)content-length: *(\d+)", await output.readuntil(b"\r\n\r\n"))
                if not length or int(length[1]) > MAX_MESSAGE_BYTES:
                    raise ValueError
                self._dispatch(jsonio.loads(await output.readexactly(int(length[1]))))
        except asyncio.IncompleteReadError:
            await asyncio.wait(self._readers[:1], timeout=EXIT_SECONDS)
            words = one_line(self._last_words.decode(errors="replace"), 300)
            self._end(f"has exited: {words}" if words else "has exited")
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            msgspec.DecodeError,
            asyncio.LimitOverrunError,
        ):
            self._end("sent something that is not the Language Server Protocol")

    async def _read_errors(self, errors: asyncio.StreamReader) -> None:
        while chunk := await errors.read(1 << 16):
            self._last_words = (self._last_words + chunk)[-4000:]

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
