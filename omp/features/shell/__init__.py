"""The `bash` and `job` tools, and for the user `!command` and `/jobs`."""

import asyncio
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from omp.agent import overflow
from omp.agent.command import Command
from omp.agent.events import ChipsChanged, Event, Outcome, Progress
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.session import SHELL_ESCAPE
from omp.agent.tool import Tool
from omp.base import helpers
from omp.base.errors import OmpError
from omp.base.text import count
from omp.features.shell.bash import Bash
from omp.features.shell.job import JobTool
from omp.llm.messages import AssistantMessage, View, note

if TYPE_CHECKING:
    from omp.features.shell.jobs import Jobs
    from omp.features.shell.runner import Runner


class Shell(Extension):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._bash, self._job = Bash(self), JobTool(self)
        self._jobs: Jobs | None = None
        self._every_jobs: list[Jobs] = []
        """In the user's own session: its jobs and its subagents'."""
        helpers.distrust(host.project.root)

    @cached_property
    def runner(self) -> "Runner":
        from omp.features.shell.runner import Runner

        return Runner(self.host)

    @property
    def jobs(self) -> "Jobs":
        from omp.features.shell.jobs import Jobs

        if self._jobs is None:
            self._jobs = Jobs(self.host, self.runner)
            self._main._every_jobs.append(self._jobs)
        return self._jobs

    @property
    def _main(self) -> "Shell":
        """The one of the user's own session, where plan mode is switched on."""
        return self.above._main if self.above else self

    def tools(self) -> Iterable[Tool[Any]]:
        return self._bash, self._job

    def commands(self) -> Iterable[Command]:
        yield Command(
            "jobs", "List background jobs, show one or stop one", self._manage, "[[stop] N]", self._words
        )
        if self.host.frontend.interactive:
            help = "Run a shell command; the model sees its output"
            yield Command(SHELL_ESCAPE, help, self._run, "COMMAND", exclusive=True)

    def status(self) -> str:
        return count(len(self._jobs.running), "job") if self._jobs and self._jobs.running else ""

    def on_event(self, event: Event) -> None:
        if self._jobs and isinstance(event, ChipsChanged):
            self._jobs.wake()
        if self._every_jobs and self.host.read_only:
            for jobs in self._every_jobs:
                jobs.stop_writers()

    async def after_turn(self, reply: AssistantMessage) -> None:
        self._bash.judged_confined.clear()

    async def after_run(self, outcome: Outcome) -> None:
        if "runner" in vars(self):
            await self.runner.rest()

    async def before_cut(self) -> str:
        return "\n".join(job.headline for job in self._jobs.running) if self._jobs else ""

    async def close(self) -> None:
        try:
            if self._jobs:
                self._main._every_jobs.remove(self._jobs)
                await self._jobs.close()
        finally:
            if "runner" in vars(self):
                await self.runner.close()

    async def _manage(self, line: str) -> None:
        match line.split():
            case []:
                self.host.show(View(body=self.jobs.listing()))
            case ["stop", *numbers] if len(numbers) == 1:
                await self.jobs.stop(self.jobs.find(numbers[0]), "stopped by the user")
            case [number] if number.isdigit():
                self.host.show(self.jobs.find(number).view())
            case _:
                raise OmpError("Use /jobs, /jobs N or /jobs stop N.")

    def _words(self, before: str) -> list[str]:
        numbers = [str(job.number) for job in self.jobs.running]
        return {"": ["stop", *numbers], "stop": numbers}.get(before, [])

    async def _run(self, command: str) -> None:
        from omp.features.shell.runner import Launch

        if not command:
            raise OmpError("Put a command after the `!`.")
        host, output = self.host, ""

        def show(text: str) -> None:
            nonlocal output
            output = (output + text)[-4000:]
            host.emit(Progress(SHELL_ESCAPE, output))

        try:
            output = overflow.fit((await self.runner.watch(Launch(command), show)).text, host)
        except asyncio.CancelledError:
            output = f"{output.rstrip()}\n[interrupted]".lstrip()
            raise
        finally:
            host.emit(Progress(SHELL_ESCAPE, ""))
            told = f"The user ran a command:\n$ {command}\n{output}"
            host.record(note("bashExecution", told, View(f"$ {command}", output.rstrip())))
