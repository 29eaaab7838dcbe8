"""The sandbox as a session uses it: which commands go there, and what model and user are told of it."""

import asyncio
import re
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from omp.agent.events import Outcome
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.settings import APPROVAL_MODE
from omp.base import process
from omp.base.text import prompt_beside
from omp.features.shell.launch import UNATTENDED, Launch
from omp.workspace.running.sandbox.confinement import Confinement

if TYPE_CHECKING:
    from omp.workspace.running.sandbox.bubblewrap import Invocation, Sandbox, Wrapped

SANDBOX_SYMPTOMS = (
    r"(?i)read-only file system|EROFS|permission denied|not permitted|resource busy|EBUSY|^bwrap: |"
    r"network is unreachable|ENETUNREACH|not resolve|name resolution|EAI_AGAIN|ENOTFOUND|dns error|"
    r"connection refused|ECONNREFUSED|(failed to|not|n't) connect|command not found|sandbox hides"
)


class Confined(Extension):
    """The shell is a group of this and its own tools, so every method of an extension is called here too."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._sandbox: Sandbox | None = None

    def for_helper(self, host: Host) -> "Confined":
        return Confined(host)

    def confinement(self, command: str, *, unconfined: bool) -> Confinement:
        read_only = self.host.read_only
        wanted = read_only or self.host.settings[APPROVAL_MODE] == "write"
        if not wanted or self._opened().problem():
            return Confinement.NONE
        return Confinement.LEFT if unconfined and not read_only else Confinement.SANDBOX

    async def run(self, launch: Launch, sink: process.Sink) -> int:
        """Run a command without input. It may go on for as long as it likes, while others start."""
        return await self._opened().run(self._invocation(launch), sink)

    def wrapped(self, launch: Launch) -> "AbstractAsyncContextManager[Wrapped]":
        """For a command that the caller starts itself. Stay inside until the command has ended."""
        return self._opened().wrapped(self._invocation(launch))

    async def elapse(self, seconds: float) -> None:
        """Sleep for a command's time limit. The clock stands still while the sandbox asks the user."""
        await asyncio.sleep(seconds)

    def _invocation(self, launch: Launch) -> "Invocation":
        from omp.workspace.running.sandbox.bubblewrap import Invocation

        readable = self._named_folders(launch)
        return Invocation(
            launch.command,
            launch.cwd,
            self._keyless_environment,
            launch.read_only,
            readable,
            launch.background,
        )

    def remarks(self, launch: Launch, output: str, *, failed: bool) -> str:
        """Lines for the model, after a command's output, on what the sandbox did to it."""
        if not (launch.confined and failed):
            return ""
        end = output[-4000:]
        missing_outside = re.search(r"(?<![\w.])/[^\n]*No such file|(No such file|ENOENT)[^\n]*[ '\"]/", end)
        if not (missing_outside or re.search(SANDBOX_SYMPTOMS, end, re.MULTILINE)):
            return ""
        return "\n" + prompt_beside(__file__, "hint_read_only" if launch.read_only else "hint")

    async def rest(self) -> None:
        """Something outside the sandbox may now change the disk."""
        if self._sandbox:
            await self._sandbox.rest()

    async def after_run(self, outcome: Outcome) -> None:
        await self.rest()

    async def close(self) -> None:
        if self._sandbox:
            await self._sandbox.close()

    def _opened(self) -> "Sandbox":
        if self._sandbox is None:
            from omp.workspace.running.sandbox.bubblewrap import Sandbox

            host = self.host
            self._sandbox = Sandbox(host.project, host.settings, host.options.added_folders)
        return self._sandbox

    def _named_folders(self, launch: Launch) -> list[Path]:
        """Skills and saved output, which any tool may read. Mounts take time, so only those named."""
        if "/" not in launch.command:
            return []
        host = self.host
        command = launch.command.replace("~/", f"{Path.home()}/")
        return [folder for folder in host.readable() if str(folder) in command]

    @cached_property
    def _keyless_environment(self) -> dict[str, str]:
        from omp.workspace.running.sandbox import machine

        return machine.environment() | UNATTENDED
