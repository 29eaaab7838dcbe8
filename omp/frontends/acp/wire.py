"""Standard input and output as lines. Nothing else in the process can reach them."""

import asyncio
import os
import threading
from contextlib import suppress
from queue import SimpleQueue

from omp.base import storage

MAX_MESSAGE_BYTES = 32 << 20
FLUSH_SECONDS = 2


class Wire:
    """Threads do the reading and writing, so any kind of file serves, and a slow editor blocks nothing."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._incoming: asyncio.Queue[bytes] = asyncio.Queue()
        self._outgoing: SimpleQueue[bytes] = SimpleQueue()
        source = os.dup(0)
        sink = os.dup(1)
        for descriptor in (source, sink):
            os.set_blocking(descriptor, True)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)  # whatever an extension or a child prints goes to the editor's log
        self._writer = threading.Thread(target=self._write, args=[sink], daemon=True)
        self._writer.start()
        threading.Thread(target=self._read, args=[source], daemon=True).start()

    def write(self, line: bytes) -> None:
        """It never waits, so all messages reach the editor in the order of their causes."""
        self._outgoing.put(line + b"\n")

    async def read(self) -> bytes:
        """The next line, cut just past the limit; empty once the editor has hung up."""
        return await self._incoming.get()

    async def close(self) -> None:
        self._outgoing.put(b"")
        await asyncio.to_thread(self._writer.join, FLUSH_SECONDS)

    def _read(self, source: int) -> None:
        with suppress(OSError), open(source, "rb") as file:
            while line := file.readline(MAX_MESSAGE_BYTES + 1):
                self._loop.call_soon_threadsafe(self._incoming.put_nowait, line)
                while line and not line.endswith(b"\n"):  # the rest of a line that is too long
                    line = file.readline(1 << 20)
        self._hang_up()

    def _write(self, sink: int) -> None:
        try:
            while True:
                lines = [self._outgoing.get() for _ in range(max(1, self._outgoing.qsize()))]
                storage.write_all(sink, b"".join(lines))
                if b"" in lines:
                    return
        except OSError:
            self._hang_up()

    def _hang_up(self) -> None:
        self._loop.call_soon_threadsafe(self._incoming.put_nowait, b"")
