"""Running a shell command with a deadline, bare or in the sandbox."""

import asyncio
import os
from collections.abc import Callable
from functools import cached_property

from omp.agent.tool import Output
from omp.base import process, secrets
from omp.base.errors import OmpError
from omp.base.text import count
from omp.features.shell.capture import Capture, Live
from omp.features.shell.confined import Confined
from omp.features.shell.launch import UNATTENDED, Launch

MAX_COMMAND_BYTES = 128_000  # Linux takes no longer argument
PREVIEW_CHARS = 600


class Runner:
    def __init__(self, confined: Confined) -> None:
        self.confined = confined

    async def watch(self, launch: Launch, show: Callable[[str], None]) -> Output:
        """Run a command to its end, with live output."""
        capture = Capture()
        live = Live(show)

        def add(chunk: bytes) -> None:
            capture.add(chunk)
            live.add(chunk)

        try:
            failure = await self.run(launch, add)
        except asyncio.CancelledError:
            live.flush()  # it is all that remains of an interrupted command
            raise
        finally:
            live.stop()
        text = capture.text().rstrip("\n")
        outcome = failure or (count(text.count("\n") + 1, "line") if text else "no output")
        preview = secrets.mask(text[-8 * PREVIEW_CHARS :])[-PREVIEW_CHARS:]
        if failure:
            text = f"{text}\n[{failure}]".lstrip("\n")
        text += self.confined.remarks(launch, text, failed=bool(failure))
        return Output(text, outcome, bool(failure), preview=preview)

    async def run(self, launch: Launch, sink: process.Sink) -> str:
        """Say how the command failed, or nothing if it did not."""
        if len(launch.command.encode()) > MAX_COMMAND_BYTES:
            raise OmpError(
                f"A command can have {MAX_COMMAND_BYTES:,} bytes at most. Put long text in a file."
            )
        try:
            async with asyncio.timeout(launch.timeout):
                code = await (
                    self.confined.run(launch, sink) if launch.confined else self._bare(launch, sink)
                )
        except TimeoutError:
            return f"timed out after {launch.timeout:g} s"
        return "" if code == 0 else f"exit code {code}" if code > 0 else f"killed by signal {-code}"

    async def _bare(self, launch: Launch, sink: process.Sink) -> int:
        await self.confined.rest()
        return await process.stream(
            [self._bash, "-c", launch.command], launch.cwd, sink, env=self._environment
        )

    @cached_property
    def _bash(self) -> str:
        from shutil import which

        return which("bash") or "bash"

    @cached_property
    def _environment(self) -> dict[str, str]:
        return os.environ | UNATTENDED
