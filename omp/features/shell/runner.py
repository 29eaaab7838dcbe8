"""Running a shell command with a deadline, bare or in the sandbox."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from omp.base import executables, process
from omp.base.errors import OmpError
from omp.features.shell.confined import Confined
from omp.features.shell.launch import UNATTENDED, Launch
from omp.workspace import dependencies
from omp.workspace.running.child import Child
from omp.workspace.running.standby import Standby

MAX_COMMAND_BYTES = 128_000  # Linux takes no longer argument
TICK_SECONDS = 0.5
LAST_TICK_SECONDS = 0.02
CRASHES = {
    int(each): each.name
    for each in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
}
OnStart = Callable[[Child], object]


class Runner:
    def __init__(self, confined: Confined) -> None:
        self.confined = confined
        self._standby: Standby | None = None

    async def run(self, launch: Launch, sink: process.Sink, on_start: OnStart) -> str:
        """Say how the command failed, or nothing if it did not. One that takes input goes to `on_start`."""
        if len(launch.command.encode()) > MAX_COMMAND_BYTES:
            raise OmpError(
                f"A command can have {MAX_COMMAND_BYTES:,} bytes at most. Put long text in a file."
            )
        clock = None
        try:
            async with asyncio.timeout(None) as deadline:
                if launch.timeout:
                    clock = asyncio.create_task(self._expire(deadline, launch.timeout))
                code = await self._execute(launch, sink, on_start)
        except TimeoutError:
            return f"timed out after {launch.timeout or 0:g} s"
        finally:
            if clock:
                clock.cancel()
        if code < 0:
            return f"killed by signal {-code}"
        if name := CRASHES.get(code - 128):  # how a shell reports a signal
            return f"exit code {code}, which means {name}"
        return f"exit code {code}" if code else ""

    async def elapse(self, seconds: float) -> None:
        """Count time in ticks, so that however long omp is suspended, only one of them passes."""
        while seconds > 0:
            await self.confined.elapse(min(seconds, TICK_SECONDS))
            seconds -= TICK_SECONDS
        # A command that ended while omp was suspended is noticed only now.
        for _ in range(3):
            await asyncio.sleep(LAST_TICK_SECONDS)

    async def rest(self) -> None:
        """No command is expected soon."""
        if standby := self._standby:
            self._standby = None
            await standby.close()

    async def _expire(self, deadline: asyncio.Timeout, seconds: float) -> None:
        await self.elapse(seconds)
        deadline.reschedule(0)

    async def _execute(self, launch: Launch, sink: process.Sink, on_start: OnStart) -> int:
        if not launch.confined:
            await self.confined.rest()
            argv = [self._bash, "-c", launch.command]
            if launch.background:
                return await _converse(launch, argv, self._environment, (), sink, on_start)
            if standby := await self._take_standby(launch):
                return await standby.run(launch.command, sink)
            return await process.stream(argv, launch.cwd, sink, env=self._environment)
        if not launch.background:
            return await self.confined.run(launch, sink)
        async with self.confined.wrapped(launch) as wrapped:
            return await _converse(launch, wrapped.argv, wrapped.env, wrapped.pass_fds, sink, on_start)

    async def _take_standby(self, launch: Launch) -> Standby | None:
        """A new one takes its place. With BASH_ENV, bash would run that file before anybody asked it to."""
        host = self.confined.host
        if not host.running or "BASH_ENV" in self._environment:
            return None
        standby = self._standby
        self._standby = Standby(self._bash, launch.cwd, self._environment)
        if standby and not standby.suits(launch.command, launch.cwd):
            await standby.close()
            return None
        return standby

    @cached_property
    def _bash(self) -> str:
        return executables.find("bash") or "bash"

    @cached_property
    def _environment(self) -> dict[str, str]:
        """An isolated subagent's commands must find its own copy's environment, and not the original's."""
        host = self.confined.host
        return (
            os.environ
            | dependencies.variables_for(host.settings.project.root, host.project.root)
            | UNATTENDED
        )


async def _converse(
    launch: Launch,
    argv: list[str],
    env: Mapping[str, str],
    pass_fds: Sequence[int],
    sink: process.Sink,
    on_start: OnStart,
) -> int:
    if launch.terminal:
        plain = {**env, "TERM": "dumb"}  # programs then write lines, and do not paint the screen
        # The sandbox takes the terminal inside, so that Ctrl-C reaches the command and not the sandbox.
        child = await Child.start_on_terminal(
            argv, launch.cwd, sink, env=plain, pass_fds=pass_fds, controls=not launch.confined
        )
    else:
        child = await Child.start(argv, launch.cwd, sink, env=env, pass_fds=pass_fds)
    on_start(child)
    try:
        return await asyncio.shield(child.life)
    finally:
        await child.stop()
