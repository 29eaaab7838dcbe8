"""The `bash` tool, which decides where a command runs, and the `job` tool."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec.structs import replace

from omp.agent.host import Host
from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.base import paths
from omp.base.errors import OmpError
from omp.features.shell.confined import Confined
from omp.features.shell.launch import Launch
from omp.features.shell.settings import BASH_TIMEOUT
from omp.workspace.running.sandbox.confinement import Confinement

if TYPE_CHECKING:
    from omp.features.shell.jobs import Jobs

MAX_SECONDS = 1e7
DAY_SECONDS = 86_400


class BashArguments(Arguments, frozen=True):
    command: str
    timeout: (
        Annotated[float, doc("Seconds until it is stopped. Without one, a long command becomes a job")] | None
    ) = None
    background: Annotated[bool, doc("Run as a job; you are told when it ends")] = False
    terminal: Annotated[bool, doc("Run as a job that you type into")] = False
    needs: Annotated[tuple[str, ...], doc("Paths to ask for in the sandbox: `.env`, `write:~/out`")] = ()
    unconfined: Annotated[bool, doc("Ask the user to leave the sandbox, if any. A last resort")] = False
    reason: Annotated[str, doc("Why; shown if the user is asked")] = ""
    workdir: str = ""

    @property
    def is_job(self) -> bool:
        return self.background or self.terminal


class Bash(Tool[BashArguments]):
    name = "bash"
    description = (
        "Run a command in a fresh bash in the working directory, without stdin, with CI=true. "
        "Whatever it leaves running is stopped."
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

    def __init__(self, host: Host, confined: Confined, jobs: "Callable[[], Jobs]") -> None:
        self._host = host
        self._confined = confined
        self._jobs = jobs

    def respell(self, arguments: dict[str, Any]) -> dict[str, Any]:
        arguments = super().respell(_in_seconds(arguments))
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
        confinement = self._confined.confinement(unconfined=arguments.unconfined)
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
        limit = _meant_seconds(asked) or None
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
            output = await self._jobs().start(launch)
        elif limit and not _seems_milliseconds(asked):
            output = await self._jobs().watch(launch, context.progress)
        else:  # a limit that omp chose, or guessed at, must not cost the command's work
            patience = limit or host.settings[BASH_TIMEOUT]
            output = await self._jobs().watch(replace(launch, timeout=None), context.progress, patience)
        return _remarked(output, asked)

    def _folder(self, arguments: BashArguments) -> Path | None:
        """`None` for the session's own."""
        if not arguments.workdir:
            return None
        folder = paths.resolve(arguments.workdir, self._host.cwd)
        return None if folder == self._host.cwd else folder


class JobArguments(Arguments, frozen=True):
    action: Literal["list", "read", "wait", "write", "stop"]
    id: int | None = None
    text: Annotated[str, doc("To write; Enter follows. \\u0003 is Ctrl-C, \\u0004 Ctrl-D")] | None = None
    timeout: Annotated[float, doc("Seconds to wait at most", gt=0)] | None = None


class JobTool(Tool[JobArguments]):
    name = "job"
    description = (
        "List, read, wait for, write to or stop the background commands that bash started. Each read gives "
        "only new output. A write gives the answer, so you can drive a debugger or any other prompt."
    )
    tier = "read"
    deferred = True
    aliases = {
        **dict.fromkeys(("job", "job_id", "session_id", "shell_id", "bash_id", "task_id"), "id"),
        **dict.fromkeys(("input", "chars", "stdin"), "text"),
    }

    def __init__(self, host: Host, jobs: "Callable[[], Jobs]") -> None:
        self._host = host
        self._jobs = jobs

    def respell(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return super().respell(_in_seconds(arguments))

    def subject(self, arguments: JobArguments) -> str:
        subject = f"{arguments.action} {arguments.id or ''}"
        return f"{subject}: {arguments.text or ''}" if arguments.action == "write" else subject

    def access(self, arguments: JobArguments) -> Access:
        """A job may run whatever is typed into it, so the text is judged as a command in the job's place."""
        if arguments.action != "write":
            return Access("read")
        if arguments.text is None:
            raise OmpError("Give the text to write.")
        launch = self._jobs().find(arguments.id).launch
        return Access(
            "exec",
            command=arguments.text,
            cwd=launch.cwd,
            confinement=Confinement.SANDBOX if launch.confined else Confinement.NONE,
            purpose=f"Input for job {arguments.id}: {launch.command}",
        )

    def concurrent(self, arguments: JobArguments) -> bool:
        return False

    def polls(self, arguments: JobArguments) -> bool:
        jobs = self._jobs()
        if arguments.action == "list":
            return bool(jobs.running)
        return jobs.get(arguments.id) in jobs.running

    async def run(self, arguments: JobArguments, context: ToolContext) -> Output:
        jobs = self._jobs()
        if arguments.action == "list":
            return Output(jobs.listing(), f"{len(jobs.running)} running")
        job = jobs.find(arguments.id)
        asked = arguments.timeout or 0
        seconds = _meant_seconds(asked)
        if arguments.action == "wait":
            await jobs.wait(job, seconds or self._host.settings[BASH_TIMEOUT])
        elif arguments.action == "write":
            await job.type(arguments.text or "")
            await jobs.await_answer(job, seconds)
        elif arguments.action == "stop":
            await jobs.stop(job, "stopped", quietly=True)
        return _remarked(Output(await jobs.read(job), job.state), asked)


# Models give time limits in seconds, or out of other agents' habit in milliseconds.


def _in_seconds(arguments: dict[str, Any]) -> dict[str, Any]:
    """Turn a limit whose name says milliseconds into `timeout`."""
    for name in ("timeout_ms", "timeoutMs"):
        if isinstance(arguments.get(name), int | float) and arguments.get("timeout") is None:
            rest = {key: value for key, value in arguments.items() if key != name}
            seconds = arguments[name] / 1000
            # A hair more keeps a long limit from being taken for milliseconds again.
            return rest | {"timeout": seconds + 0.001 if _seems_milliseconds(seconds) else seconds}
    return arguments


def _seems_milliseconds(timeout: float) -> bool:
    """1,800 and 7,200 are round numbers of seconds; 2,000 and 120,000 are not."""
    return timeout >= 1000 and timeout % 500 == 0 and timeout / 1000 <= DAY_SECONDS


def _meant_seconds(timeout: float) -> float:
    return min(timeout / 1000 if _seems_milliseconds(timeout) else timeout, MAX_SECONDS)


def _remarked(output: Output, timeout: float) -> Output:
    if not _seems_milliseconds(timeout):
        return output
    remark = f"[timeout is in seconds; {timeout:.0f} was taken as milliseconds]"
    return replace(output, text=f"{output.text or '(no output)'}\n{remark}")
