"""The `bash` tool, which decides where a command runs."""

import shlex
from typing import TYPE_CHECKING, Annotated

from omp.agent.tool import Access, Arguments, Output, Tool, ToolContext, doc
from omp.base.settings.schema.tools import APPROVAL_MODE, BASH_TIMEOUT

if TYPE_CHECKING:
    from omp.features.shell import Shell

MAX_TIMEOUT_SECONDS = 1e7


class BashArguments(Arguments, frozen=True):
    command: str
    timeout: Annotated[float, doc("Seconds")] | None = None
    background: Annotated[bool, doc("Run as a job; you are told when it ends")] = False
    unconfined: Annotated[
        bool,
        doc("Ask the user to leave the sandbox, if any: for network, git writes, files outside the project"),
    ] = False


class Bash(Tool[BashArguments]):
    name = "bash"

    def __init__(self, shell: "Shell") -> None:
        self._shell, self._host = shell, shell.host
        self.judged_confined: set[BashArguments] = set()
        """This turn's calls that approval saw as confined. They stay so, whatever changes meanwhile."""

    def subject(self, arguments: BashArguments) -> str:
        """Models often begin by going to where they already are."""
        return arguments.command.removeprefix(f"cd {shlex.quote(str(self._host.cwd))} && ")

    def access(self, arguments: BashArguments) -> Access:
        host = self._host
        wanted = host.read_only or host.settings[APPROVAL_MODE] == "write"
        sandboxed = wanted and self._shell.runner.sandbox.problem() is None
        leaves = sandboxed and arguments.unconfined and not host.read_only
        if sandboxed and not leaves:
            self.judged_confined.add(arguments)
        confined = arguments in self.judged_confined
        return Access(
            "exec", command=arguments.command, confined=confined, leaves_sandbox=leaves and not confined
        )

    def concurrent(self, arguments: BashArguments) -> bool:
        from omp.base.shell.effects import is_read_only

        return not arguments.background and is_read_only(arguments.command, self._host.cwd)

    async def run(self, arguments: BashArguments, context: ToolContext) -> Output:
        from omp.features.shell.runner import Launch

        host, confined = self._host, self.access(arguments).confined
        default = None if arguments.background else host.settings[BASH_TIMEOUT]
        asked = arguments.timeout or 0
        timeout = min(asked, MAX_TIMEOUT_SECONDS) if asked > 0 else default
        launch = Launch(arguments.command, timeout, confined, host.read_only, arguments.background)
        if arguments.background:
            return self._shell.jobs.start(launch)
        return await self._shell.runner.watch(launch, context.progress)
