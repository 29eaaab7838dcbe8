"""The `bash` and `job` tools, and for the user `!command`, `/jobs` and `/background`."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from omp.agent.command import Command
from omp.agent.events import ChipsChanged, Event, Outcome, Progress
from omp.agent.extension import Extension
from omp.agent.group import Group
from omp.agent.host import Host
from omp.agent.log.entries import Entry, records
from omp.agent.permissions import Mode
from omp.agent.session import SHELL_ESCAPE
from omp.agent.tool import Tool
from omp.base.errors import OmpError
from omp.base.text import count
from omp.features.shell.confined import Confined
from omp.features.shell.launch import LAST_JOB, Launch
from omp.features.shell.tools import Bash, JobTool
from omp.llm.messages import AssistantMessage, View, note

if TYPE_CHECKING:
    from omp.features.shell.job import Job
    from omp.features.shell.jobs import Jobs


class Shell(Group):
    def __init__(self, host: Host, parent: "Shell | None" = None) -> None:
        self._confined: Confined = parent._confined.for_helper(host) if parent else Confined(host)
        self._family: list[Jobs] = parent._family if parent else []
        """The jobs of the user's own session and of all its helpers."""
        super().__init__(
            host, [lambda _: self._confined, lambda _: Commands(host, self._confined, self._family)]
        )

    def for_helper(self, host: Host) -> Extension:
        return Shell(host, self)


class Commands(Extension):
    def __init__(self, host: Host, confined: Confined, family: "list[Jobs]") -> None:
        super().__init__(host)
        self._confined = confined
        self._family = family
        self._jobs: Jobs | None = None
        """`None` until the first command."""
        self._tools = (Bash(host, confined, self._opened), JobTool(host, self._opened))

    def tools(self) -> Iterable[Tool[Any]]:
        return self._tools

    def loaded_tools(self) -> Iterable[str]:
        """Once there is a job, the model needs the tool for it."""
        return ["job"] if self.host.recorded(LAST_JOB) else []

    def commands(self) -> Iterable[Command]:
        yield Command(
            "jobs", "List background jobs, show one or stop one", self._manage, "[[stop] N]", self._words
        )
        yield Command("background", "Let the running command go on as a job", self._release)
        if self.host.frontend.interactive:
            help = "Run a shell command; the model sees its output"
            yield Command(SHELL_ESCAPE, help, self._run, "COMMAND", exclusive=True)

    def writes_in_background(self) -> bool:
        return any(not job.launch.read_only for jobs in self._family for job in jobs.running)

    def status(self) -> str:
        return count(len(self._running), "job") if self._running else ""

    def on_event(self, event: Event) -> None:
        if self._jobs and isinstance(event, ChipsChanged):
            self._jobs.wake()

    async def before_rewind(self, entries: Sequence[Entry]) -> None:
        for record in records(entries, LAST_JOB):
            job = self._opened().get(record.data)
            if job and not job.by_user:
                await self._opened().take_back(job)

    async def set_mode(self, mode: Mode) -> None:
        if mode == "plan":
            for jobs in self._family:
                jobs.stop_writers()

    async def after_turn(self, reply: AssistantMessage) -> None:
        if self._jobs:
            self._jobs.end_turn()

    async def after_run(self, outcome: Outcome) -> None:
        if self._jobs:
            await self._jobs.end_run()

    async def before_cut(self) -> str:
        return "\n".join(job.headline for job in self._running)

    async def close(self) -> None:
        if self._jobs:
            self._family.remove(self._jobs)
            await self._jobs.close()

    @property
    def _running(self) -> "list[Job]":
        return self._jobs.running if self._jobs else []

    def _opened(self) -> "Jobs":
        if self._jobs is None:
            from omp.features.shell.jobs import Jobs

            self._jobs = Jobs(self.host, self._confined)
            self._family.append(self._jobs)
        return self._jobs

    async def _manage(self, line: str) -> None:
        jobs = self._opened()
        match line.split():
            case []:
                self.host.show(View(body=jobs.listing()))
            case ["stop", number]:
                await jobs.stop(jobs.find(number), "stopped by the user")
            case [number] if number.isdigit():
                self.host.show(jobs.find(number).view())
            case _:
                raise OmpError("Use /jobs, /jobs N or /jobs stop N.")

    async def _release(self, line: str) -> None:
        if not sum(jobs.release() for jobs in self._family):
            raise OmpError("No command is running.")

    def _words(self, before: str) -> list[str]:
        numbers = [str(job.number) for job in self._running]
        return {"": ["stop", *numbers], "stop": numbers}.get(before, [])

    async def _run(self, command: str) -> None:
        if not command:
            raise OmpError("Put a command after the `!`.")
        host = self.host
        output = ""

        def show(text: str) -> None:
            nonlocal output
            output = (output + text)[-4000:]
            host.emit(Progress(SHELL_ESCAPE, output))

        try:
            output = (await self._opened().watch(Launch(command, host.cwd), show, by_user=True)).text
        except asyncio.CancelledError:
            output = f"{output.rstrip()}\n[interrupted]".lstrip()
            raise
        finally:
            host.emit(Progress(SHELL_ESCAPE, ""))
            told = f"The user ran a command:\n$ {command}\n{output}"
            host.record(note("bashExecution", told, View(f"$ {command}", output.rstrip())))
