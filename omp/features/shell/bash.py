"""The `bash` tool, which decides where a command runs."""

import shlex
from typing import Annotated

from omp.agent.host import Host
from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.features.shell.jobs import Jobs
from omp.features.shell.launch import Launch
from omp.features.shell.runner import Runner
from omp.features.shell.settings import BASH_TIMEOUT
from omp.workspace.running.sandbox.confinement import Confinement

MAX_TIMEOUT_SECONDS = 1e7


class BashArguments(Arguments, frozen=True):
    command: str
    timeout: Annotated[float, doc("Seconds")] | None = None
    background: Annotated[bool, doc("Run as a job; you are told when it ends")] = False
    unconfined: Annotated[
        bool,
        doc("Ask the user to leave the sandbox, if any: for network, git writes, files outside the project"),
    ] = False
    reason: Annotated[str, doc("Why, if the user may be asked")] = ""


class Bash(Tool[BashArguments]):
    name = "bash"
    description = (
        "Run a command in a fresh bash in the working directory, without stdin. Whatever it leaves "
        "running is stopped."
    )

    def __init__(self, host: Host, runner: Runner, jobs: Jobs) -> None:
        self._host = host
        self._runner = runner
        self._jobs = jobs

    def subject(self, arguments: BashArguments) -> str:
        """Models often begin by going to where they already are."""
        return arguments.command.removeprefix(f"cd {shlex.quote(str(self._host.cwd))} && ")

    def access(self, arguments: BashArguments) -> Access:
        confinement = self._runner.confined.confinement(arguments.command, unconfined=arguments.unconfined)
        return Access("exec", command=arguments.command, confinement=confinement, purpose=arguments.reason)

    def concurrent(self, arguments: BashArguments) -> bool:
        from omp.workspace.running.shell.effects import is_read_only

        return not arguments.background and is_read_only(arguments.command, self._host.cwd)

    async def run(self, arguments: BashArguments, context: ToolContext) -> Output:
        host = self._host
        confined = context.access.confinement is Confinement.SANDBOX
        default = None if arguments.background else host.settings[BASH_TIMEOUT]
        asked = arguments.timeout or 0
        timeout = min(asked, MAX_TIMEOUT_SECONDS) if asked > 0 else default
        launch = Launch(arguments.command, host.cwd, timeout, confined, host.read_only, arguments.background)
        if arguments.background:
            return self._jobs.start(launch)
        return await self._runner.watch(launch, context.progress)
