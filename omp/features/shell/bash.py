"""The `bash` tool, which decides where a command runs."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from msgspec.structs import replace

from omp.agent.host import Host
from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.base import paths
from omp.base.errors import OmpError
from omp.features.shell import timeouts
from omp.features.shell.confined import Confined
from omp.features.shell.jobs import Jobs
from omp.features.shell.launch import Launch
from omp.features.shell.settings import BASH_TIMEOUT
from omp.workspace.running.sandbox.confinement import Confinement


class BashArguments(Arguments, frozen=True):
    command: str
    timeout: Annotated[float, doc("Seconds")] | None = None
    background: Annotated[bool, doc("Run as a job; you are told when it ends")] = False
    terminal: Annotated[bool, doc("Run as a job that you type into")] = False
    needs: Annotated[tuple[str, ...], doc("Paths to ask for in the sandbox: `.env`, `write:~/out`")] = ()
    unconfined: Annotated[bool, doc("Ask the user to leave the sandbox, if any. A last resort")] = False
    reason: Annotated[str, doc("Why, for network, needs and unconfined")] = ""
    workdir: str = ""

    @property
    def is_job(self) -> bool:
        return self.background or self.terminal


class Bash(Tool[BashArguments]):
    name = "bash"
    description = (
        "Run a command in a fresh bash in the working directory, without stdin. Whatever it leaves "
        "running is stopped."
    )
    unlisted = ("workdir",)
    aliases = {
        "cmd": "command",
        **dict.fromkeys(("cwd", "directory", "dir_path", "working_directory", "working_dir"), "workdir"),
        **dict.fromkeys(("run_in_background", "is_background", "async"), "background"),
        **dict.fromkeys(("tty", "pty", "interactive"), "terminal"),
        **dict.fromkeys(("description", "explanation", "justification"), "reason"),
        **dict.fromkeys(("dangerouslyDisableSandbox", "with_escalated_permissions"), "unconfined"),
        "timeout_seconds": "timeout",
    }

    def __init__(self, host: Host, confined: Confined, jobs: Jobs) -> None:
        self._host = host
        self._confined = confined
        self._jobs = jobs

    def respell(self, arguments: dict[str, Any]) -> dict[str, Any]:
        arguments = super().respell(timeouts.in_seconds(arguments))
        match arguments.get("command"):
            case ["bash" | "sh" | "/bin/bash" | "/bin/sh", "-c" | "-lc", str(script)]:
                return arguments | {"command": script}
            case [*words] if words and all(isinstance(word, str) for word in words):
                return arguments | {"command": shlex.join(words)}
        return arguments

    def subject(self, arguments: BashArguments) -> str:
        folder = self._folder(arguments)
        if folder:
            return f"cd {shlex.quote(paths.display(folder, self._host.cwd))} && {arguments.command}"
        # Models often begin by going to where they already are.
        return arguments.command.removeprefix(f"cd {shlex.quote(str(self._host.cwd))} && ")

    def access(self, arguments: BashArguments) -> Access:
        folder = self._folder(arguments)
        if folder and not folder.is_dir():
            raise OmpError(f"Not run, because the workdir {arguments.workdir} is no folder.")
        confinement = self._confined.confinement(arguments.command, unconfined=arguments.unconfined)
        return Access(
            "exec", command=arguments.command, cwd=folder, confinement=confinement, purpose=arguments.reason
        )

    def concurrent(self, arguments: BashArguments) -> bool:
        from omp.workspace.running.shell.effects import is_read_only

        folder = self._folder(arguments) or self._host.cwd
        return not arguments.is_job and is_read_only(arguments.command, folder)

    async def run(self, arguments: BashArguments, context: ToolContext) -> Output:
        host = self._host
        asked = max(0, arguments.timeout or 0)
        limit = timeouts.meant_seconds(asked) or None
        launch = Launch(
            arguments.command,
            context.access.cwd or host.cwd,
            timeout=limit,
            confined=context.access.confinement is Confinement.SANDBOX,
            read_only=host.read_only,
            background=arguments.is_job,
            terminal=arguments.terminal,
            needs=arguments.needs,
            reason=arguments.reason,
        )
        if arguments.is_job:
            output = await self._jobs.start(launch)
        elif limit and not timeouts.seems_milliseconds(asked):
            output = await self._jobs.watch(launch, context.progress)
        else:  # a limit that omp chose, or guessed at, must not cost the command's work
            patience = limit or host.settings[BASH_TIMEOUT]
            output = await self._jobs.watch(replace(launch, timeout=None), context.progress, patience)
        return timeouts.remarked(output, asked)

    def _folder(self, arguments: BashArguments) -> Path | None:
        """`None` for the session's own."""
        if not arguments.workdir:
            return None
        if "\0" in arguments.workdir:
            raise OmpError("A path cannot contain a NUL character.")
        folder = paths.resolve(arguments.workdir, self._host.cwd)
        return None if folder == self._host.cwd else folder
