"""A program that omp talks to while it runs: an MCP server, a language server, a job."""

import asyncio
import os
import termios
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from omp.base import process

TERMINAL_SIZE = (1000, 200)  # so many rows that no program pages its output


class Child:
    """Nothing that it starts outlives it, or omp."""

    def __init__(self, stdin: asyncio.WriteTransport, life: asyncio.Task[int]) -> None:
        self._stdin = stdin
        self.life = life
        """Gives the exit code once all output has been passed on. `stop` may cancel it."""
        life.add_done_callback(lambda _: self._drop_input())

    @classmethod
    async def start(
        cls,
        argv: Sequence[str],
        cwd: Path,
        on_stdout: process.Sink,
        on_stderr: process.Sink | None = None,
        *,
        env: Mapping[str, str] | None = None,
        pass_fds: Sequence[int] = (),
    ) -> Self:
        """Raises `OSError` if the program cannot be started. Without `on_stderr` the two streams are one."""
        theirs, ours = os.pipe()
        with open(theirs, "rb", buffering=0):
            stdin = await _writer(ours)
            running = process.stream(
                argv, cwd, on_stdout, on_stderr, env=env, stdin=theirs, pass_fds=pass_fds
            )
            return await cls(stdin, asyncio.create_task(running))._started()

    @classmethod
    async def start_on_terminal(
        cls,
        argv: Sequence[str],
        cwd: Path,
        on_output: process.Sink,
        *,
        env: Mapping[str, str] | None = None,
        pass_fds: Sequence[int] = (),
        controls: bool = True,
    ) -> Self:
        """Like `start`, with a terminal of its own. `process.Terminal` explains `controls`."""
        ours, theirs = os.openpty()
        with open(theirs, "rb", buffering=0):
            termios.tcsetwinsize(theirs, TERMINAL_SIZE)
            keyboard = await _writer(ours)
            terminal = process.Terminal(ours, theirs, controls)
            running = process.stream(argv, cwd, on_output, env=env, pass_fds=pass_fds, terminal=terminal)
            return await cls(keyboard, asyncio.create_task(running))._started()

    @property
    def takes_input(self) -> bool:
        return not self._stdin.is_closing()

    def write(self, data: bytes) -> None:
        """Never waits, so a program that has stopped reading holds nobody up."""
        if self.takes_input:
            self._stdin.write(data)

    def end_input(self) -> None:
        self._stdin.close()

    async def stop(self, patience: float = 0) -> None:
        """End its input, give it some seconds to leave by itself, and then make sure."""
        try:
            self.end_input()
            if patience:
                await asyncio.wait([self.life], timeout=patience)
        finally:
            self.life.cancel()
            await asyncio.wait([self.life])

    async def _started(self) -> Self:
        try:
            await asyncio.sleep(0)  # the task's first step starts the program
        except asyncio.CancelledError:
            await self.stop()
            raise
        if self.life.done():
            self.life.result()
        return self

    def _drop_input(self) -> None:
        if self._stdin.get_write_buffer_size():
            self._stdin.abort()
        else:
            self._stdin.close()


async def _writer(descriptor: int) -> asyncio.WriteTransport:
    pipe = os.fdopen(descriptor, "wb", buffering=0)
    transport, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, pipe)
    return transport
