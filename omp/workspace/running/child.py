"""A program that omp talks to while it runs: an MCP server, a language server, a job."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from omp.base import process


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
    ) -> Self:
        """Raises `OSError` if the program cannot be started. Without `on_stderr` the two streams are one."""
        theirs, ours = os.pipe()
        with open(theirs, "rb", buffering=0):
            pipe = os.fdopen(ours, "wb", buffering=0)
            stdin, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, pipe)
            running = process.stream(argv, cwd, on_stdout, on_stderr, env=env, stdin=theirs)
            child = cls(stdin, asyncio.create_task(running))
            try:
                await asyncio.sleep(0)  # the task's first step starts the program
            except asyncio.CancelledError:
                await child.stop()
                raise
        if child.life.done():
            child.life.result()
        return child

    def write(self, data: bytes) -> None:
        """Never waits, so a program that has stopped reading holds nobody up."""
        if not self._stdin.is_closing():
            self._stdin.write(data)

    async def stop(self, patience: float = 0) -> None:
        """End its input, give it some seconds to leave by itself, and then make sure."""
        try:
            self._stdin.close()
            if patience:
                await asyncio.wait([self.life], timeout=patience)
        finally:
            self.life.cancel()
            await asyncio.wait([self.life])

    def _drop_input(self) -> None:
        if self._stdin.get_write_buffer_size():
            self._stdin.abort()
        else:
            self._stdin.close()
