"""A bash that is started ahead of its command, since starting takes longer than many commands do."""

import asyncio
import os
import select
from collections.abc import Mapping
from pathlib import Path

from omp.base import process

AWAIT_COMMAND = (
    "IFS= read -r -d '' BASH_EXECUTION_STRING || exit; exec < /dev/null; SECONDS=0; "
    'eval "$BASH_EXECUTION_STRING"'
)
"""For `bash -c`: it takes one command from its input, up to a NUL, and runs it as `bash -c` would."""


class Standby:
    def __init__(self, bash: str, cwd: Path, env: Mapping[str, str]) -> None:
        self._folder = os.stat(cwd)
        self._early = bytearray()
        self._sink: process.Sink = self._early.extend
        theirs, self._orders = os.pipe()
        argv = [bash, "-c", AWAIT_COMMAND]
        self._life = asyncio.create_task(process.stream(argv, cwd, self._receive, env=env, stdin=theirs))
        self._life.add_done_callback(lambda _: os.close(theirs))
        self._life.add_done_callback(lambda _: os.close(self._orders))

    def suits(self, command: str, cwd: Path) -> bool:
        """A longer command might not fit in the pipe. The last one may have replaced the folder."""
        fits = len(command.encode()) < select.PIPE_BUF
        return fits and not self._life.done() and os.path.samestat(self._folder, os.stat(cwd))

    async def run(self, command: str, sink: process.Sink) -> int:
        self._sink = sink
        if self._early:
            sink(bytes(self._early))
        os.write(self._orders, command.encode() + b"\0")
        return await self._life

    async def close(self) -> None:
        self._life.cancel()
        await asyncio.gather(self._life, return_exceptions=True)

    def _receive(self, chunk: bytes) -> None:
        self._sink(chunk)
