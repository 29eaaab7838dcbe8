"""Running a shell command with a deadline, bare or in the sandbox."""

import asyncio
import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from omp.agent.host import Host
from omp.agent.tool import Output
from omp.base import process, secrets
from omp.base.errors import OmpError
from omp.base.text import count, prompt_beside
from omp.features.shell.capture import Capture, Live

if TYPE_CHECKING:
    from omp.workspace.running.sandbox.bubblewrap import Sandbox

MAX_COMMAND_BYTES = 128_000  # Linux takes no longer argument
PREVIEW_CHARS = 600
UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "NO_COLOR": "1",
}
SANDBOX_SYMPTOMS = (
    r"(?i)read-only file system|EROFS|permission denied|not permitted|resource busy|EBUSY|^bwrap: |"
    r"network is unreachable|ENETUNREACH|not resolve|name resolution|EAI_AGAIN|ENOTFOUND|dns error|"
    r"connection refused|ECONNREFUSED|(failed to|not|n't) connect|command not found|sandbox hides"
)


class Launch(Struct, frozen=True):
    """A command, and how it is to run."""

    command: str
    timeout: float | None = None
    confined: bool = False
    read_only: bool = False
    background: bool = False


class Runner:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._sandbox: Sandbox | None = None

    @property
    def sandbox(self) -> "Sandbox":
        if self._sandbox is None:
            from omp.workspace.running.sandbox.bubblewrap import Sandbox

            host = self._host
            self._sandbox = Sandbox(host.project, host.settings, host.options.added_folders)
        return self._sandbox

    async def rest(self) -> None:
        if self._sandbox:
            await self._sandbox.rest()

    async def close(self) -> None:
        if self._sandbox:
            await self._sandbox.close()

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
            text = f"{text}\n[{failure}]{sandbox_hint(launch, text)}".lstrip("\n")
        return Output(text, outcome, bool(failure), preview=preview)

    async def run(self, launch: Launch, sink: process.Sink) -> str:
        """Say how the command failed, or nothing if it did not."""
        if len(launch.command.encode()) > MAX_COMMAND_BYTES:
            raise OmpError(
                f"A command can have {MAX_COMMAND_BYTES:,} bytes at most. Put long text in a file."
            )
        try:
            async with asyncio.timeout(launch.timeout):
                code = await (self._confined(launch, sink) if launch.confined else self._bare(launch, sink))
        except TimeoutError:
            return f"timed out after {launch.timeout:g} s"
        return "" if code == 0 else f"exit code {code}" if code > 0 else f"killed by signal {-code}"

    async def _bare(self, launch: Launch, sink: process.Sink) -> int:
        await self.rest()
        return await process.stream(
            [self._bash, "-c", launch.command], self._host.cwd, sink, env=self._environment
        )

    async def _confined(self, launch: Launch, sink: process.Sink) -> int:
        from omp.workspace.running.sandbox.bubblewrap import Invocation

        env = self._keyless_environment
        readable = self._named_folders(launch)
        invocation = Invocation(
            launch.command, self._host.cwd, env, launch.read_only, readable, launch.background
        )
        return await self.sandbox.run(invocation, sink)

    def _named_folders(self, launch: Launch) -> list[Path]:
        """Skills and saved output, which any tool may read. Mounts take time, so only those named."""
        if "/" not in launch.command:
            return []
        host = self._host
        command = launch.command.replace("~/", f"{Path.home()}/")
        return [folder for folder in host.readable() if str(folder) in command]

    @cached_property
    def _bash(self) -> str:
        from shutil import which

        return which("bash") or "bash"

    @cached_property
    def _environment(self) -> dict[str, str]:
        return os.environ | UNATTENDED

    @cached_property
    def _keyless_environment(self) -> dict[str, str]:
        from omp.workspace.running.sandbox import machine

        return machine.environment() | UNATTENDED


def sandbox_hint(launch: Launch, output: str) -> str:
    """A line for the model if a failure looks like the sandbox's doing."""
    if not launch.confined:
        return ""
    end = output[-4000:]
    missing_outside = re.search(r"(?<![\w.])/[^\n]*No such file|(No such file|ENOENT)[^\n]*[ '\"]/", end)
    if not (missing_outside or re.search(SANDBOX_SYMPTOMS, end, re.MULTILINE)):
        return ""
    return "\n" + prompt_beside(__file__, "hint_read_only" if launch.read_only else "hint")
