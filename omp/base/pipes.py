"""A child's pipes, straight on the event loop: asyncio's transports cost more than a short command."""

import asyncio
import os
from collections.abc import Callable
from typing import IO

PIPE_BYTES = 64 << 10
Sink = Callable[[bytes], object]


class Pipes:
    def __init__(self) -> None:
        self.drained = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._outputs: list[IO[bytes]] = []
        self._input: IO[bytes] | None = None

    def read(self, pipe: IO[bytes] | None, sink: Sink) -> None:
        if pipe:
            self._outputs.append(pipe)
            self._loop.add_reader(pipe.fileno(), self._on_readable, pipe, sink)

    def write(self, pipe: IO[bytes] | None, data: bytes) -> None:
        if pipe:
            self._input = pipe
            self._unsent = memoryview(data)
            os.set_blocking(pipe.fileno(), False)
            self._loop.add_writer(pipe.fileno(), self._on_writable, pipe)

    def close(self) -> None:
        self._close_input()
        for pipe in self._outputs.copy():
            self._close_output(pipe)

    def _on_readable(self, pipe: IO[bytes], sink: Sink) -> None:
        try:
            data = pipe.read(PIPE_BYTES)
        except OSError:  # this is how a terminal ends
            data = b""
        if data:
            sink(data)
        elif data is not None:
            self._close_output(pipe)

    def _on_writable(self, pipe: IO[bytes]) -> None:
        try:
            self._unsent = self._unsent[pipe.write(self._unsent) or 0 :]
        except BrokenPipeError:
            self._close_input()
        if not self._unsent:
            self._close_input()

    def _close_output(self, pipe: IO[bytes]) -> None:
        self._loop.remove_reader(pipe.fileno())
        pipe.close()
        self._outputs.remove(pipe)
        if not self._outputs:
            self.drained.set()

    def _close_input(self) -> None:
        if self._input:
            self._loop.remove_writer(self._input.fileno())
            self._input.close()
        self._input = None
