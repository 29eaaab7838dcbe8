"""The `job` tool."""

from typing import Annotated, Any, Literal

from omp.agent.host import Host
from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.base.errors import OmpError
from omp.features.shell import timeouts
from omp.features.shell.jobs import ANSWER_SECONDS, Jobs
from omp.features.shell.settings import BASH_TIMEOUT
from omp.workspace.running.sandbox.confinement import Confinement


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

    def __init__(self, host: Host, jobs: Jobs) -> None:
        self._host = host
        self._jobs = jobs

    def respell(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return super().respell(timeouts.in_seconds(arguments))

    def subject(self, arguments: JobArguments) -> str:
        subject = f"{arguments.action} {arguments.id or ''}"
        return f"{subject}: {arguments.text or ''}" if arguments.action == "write" else subject

    def access(self, arguments: JobArguments) -> Access:
        """A job may run whatever is typed into it, so the text is judged as a command in the job's place."""
        if arguments.action != "write":
            return Access("read")
        if arguments.text is None:
            raise OmpError("Give the text to write.")
        launch = self._jobs.find(arguments.id).launch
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
        if arguments.action == "list":
            return bool(self._jobs.running)
        return self._jobs.get(arguments.id) in self._jobs.running

    async def run(self, arguments: JobArguments, context: ToolContext) -> Output:
        jobs = self._jobs
        if arguments.action == "list":
            return Output(jobs.listing(), f"{len(jobs.running)} running")
        job = jobs.find(arguments.id)
        asked = arguments.timeout or 0
        seconds = timeouts.meant_seconds(asked)
        if arguments.action == "wait":
            await jobs.wait(job, seconds or self._host.settings[BASH_TIMEOUT])
        elif arguments.action == "write":
            await job.type(arguments.text or "")
            await jobs.await_answer(job, seconds or ANSWER_SECONDS)
        elif arguments.action == "stop":
            await jobs.stop(job, "stopped")
        return timeouts.remarked(Output(await jobs.read(job), job.state), asked)
