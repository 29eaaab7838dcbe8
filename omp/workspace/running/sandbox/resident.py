"""A shell that stays in a sandbox and starts one command after another.

Setting a sandbox up takes several times as long as a short command, and longer with each mount.
"""

import asyncio
import os
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

from omp.base import process
from omp.workspace.running.sandbox.policy import Wrapped
from omp.workspace.running.standby import AWAIT_COMMAND

# It is process 1 there, so `kill -1` reaches all that a command has left behind, and nothing else.
# The next command's bash starts ahead, while the model is thinking.
LOOP = r"""
exec 2> /dev/null
while :; do
    (exec bash --norc -c "$3" 2>&1)
    code=$?
    kill -0 -1 && sleep "$2"
    while kill -KILL -1; do sleep 0.01; done
    printf '\0%s%03d' "$1" $code || exit
done
"""
CODE_DIGITS = 3


class Resident:
    def __init__(self, launcher: Wrapped, terms: object, held: ExitStack) -> None:
        """`terms` tells whether it still suits a later command, and `held` is released when it has gone."""
        self.launcher = launcher
        self.terms = terms
        token = os.urandom(8).hex()
        self._marker = b"\0" + token.encode()
        self._pending = b""
        self._sink: process.Sink = len
        self._code: asyncio.Future[int] = asyncio.Future()
        self._orders, theirs = map(held.enter_context, socket.socketpair())
        self._orders.setblocking(False)
        argv = [*launcher.argv, "bash", "--norc", "-c", LOOP, "bash", token, str(process.DRAIN_SECONDS)]
        argv.append(AWAIT_COMMAND)
        self._life = asyncio.create_task(
            process.stream(
                argv,
                Path("/"),
                self._receive,
                env=launcher.env,
                stdin=theirs.fileno(),
                pass_fds=launcher.pass_fds,
            )
        )
        self._held = held

    @property
    def alive(self) -> bool:
        return not self._life.done()

    async def run(self, command: str, sink: process.Sink) -> int:
        self._sink = sink
        self._code = asyncio.Future()
        order = command.encode() + b"\0"
        with suppress(BlockingIOError):
            order = order[self._orders.send(order) :]
        loop = asyncio.get_running_loop()
        sending = loop.create_task(loop.sock_sendall(self._orders, order)) if order else None
        try:
            await asyncio.wait([self._code, self._life], return_when=asyncio.FIRST_COMPLETED)
        finally:
            if sending:
                sending.cancel()
        return self._code.result() if self._code.done() else self._life.result()

    async def close(self) -> None:
        self._life.add_done_callback(lambda _: self._held.close())
        self._life.cancel()
        await asyncio.wait([self._life])
        self._held.close()

    def _receive(self, chunk: bytes) -> None:
        """Pass output on, but hold back what may be the start of the marker that ends it."""
        data = self._pending + chunk
        size = len(self._marker) + CODE_DIGITS
        start = data.rfind(b"\0", -size)
        if start < 0 or not self._marker.startswith(data[start : start + len(self._marker)]):
            start = len(data)
        self._pending = data[start:]
        self._sink(data[:start])
        if len(self._pending) == size:
            code = self._pending[-CODE_DIGITS:]
            self._pending = b""
            # A command can read the marker and forge it.
            with suppress(ValueError, asyncio.InvalidStateError):
                self._code.set_result(int(code))
