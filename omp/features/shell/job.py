"""The `job` tool."""

from typing import Annotated, Literal

from omp.agent.host import Host
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.features.shell.jobs import Jobs
from omp.features.shell.settings import BASH_TIMEOUT


class JobArguments(Arguments, frozen=True):
    action: Literal["list", "read", "wait", "stop"]
    id: int | None = None
    timeout: Annotated[float, doc("Seconds to wait at most", gt=0, le=1e7)] | None = None


class JobTool(Tool[JobArguments]):
    name = "job"
    description = (
        "List, read, wait for or stop the background commands that bash started. Each read gives only new"
        " output."
    )
    tier = "read"
    deferred = True

    def __init__(self, host: Host, jobs: Jobs) -> None:
        self._host = host
        self._jobs = jobs

    def subject(self, arguments: JobArguments) -> str:
        return f"{arguments.action} {arguments.id or ''}"

    def concurrent(self, arguments: JobArguments) -> bool:
        return False

    async def run(self, arguments: JobArguments, context: ToolContext) -> Output:
        jobs = self._jobs
        if arguments.action == "list":
            return Output(jobs.listing(), f"{len(jobs.running)} running")
        job = jobs.find(arguments.id)
        if arguments.action == "wait":
            await jobs.wait(job, arguments.timeout or self._host.settings[BASH_TIMEOUT])
        elif arguments.action == "stop":
            await jobs.stop(job, "stopped")
        return Output(jobs.read(job), job.state)
