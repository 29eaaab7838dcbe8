"""The sandbox as an extension: which commands go there. A session that runs none loads no more than this."""

import asyncio
import os
import re
import stat
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from omp.agent.command import Command
from omp.agent.events import Outcome
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.permissions import Access, Concern
from omp.agent.settings import APPROVAL_MODE
from omp.agent.tool import Output, ToolUse
from omp.base.text import prompt_beside
from omp.features.shell.launch import Launch
from omp.llm.messages import AssistantMessage, text_of
from omp.workspace.running.sandbox import choice
from omp.workspace.running.sandbox.confinement import Confinement
from omp.workspace.running.sandbox.settings import SANDBOX_ENABLED

if TYPE_CHECKING:
    from omp.base.process import Sink
    from omp.features.shell.sandboxing.supervisor import Supervisor
    from omp.workspace.running.sandbox.policy import Wrapped


class Confined(Extension):
    """The shell is a group of this and its own tools, so every method of an extension is called here too."""

    def __init__(self, host: Host, parent: "Confined | None" = None) -> None:
        super().__init__(host)
        self._parent = parent
        self._supervisor: Supervisor | None = None

    def for_helper(self, host: Host) -> "Confined":
        return Confined(host, self._parent or self)

    async def start(self) -> None:
        """Remove the placeholders that a killed omp has left. They have the sticky bit."""
        for folder in (self.host.project.root, *self.host.options.added_folders):
            for path in (f"{folder}/.omp", f"{folder}/.git"):
                with suppress(OSError):
                    if os.lstat(path).st_mode & stat.S_ISVTX:
                        from omp.workspace.running.sandbox import placeholders

                        placeholders.clear_away(path)

    def prompt(self) -> str:
        return self._rules

    def commands(self) -> Iterable[Command]:
        help = "Show or change what sandboxed commands may reach"
        yield Command("sandbox", help, self._manage, "[allow|revoke WHAT]", self._words)

    def readable(self) -> Iterable[Path]:
        return [self._tmp]

    def confinement(self, *, unconfined: bool) -> Confinement:
        if not self._is_in_use():
            return Confinement.NONE
        return Confinement.LEFT if unconfined and not self.host.read_only else Confinement.SANDBOX

    async def before_tool(self, use: ToolUse) -> ToolUse:
        """A job's server and each name in /tmp mean to this call what they mean to sandboxed commands."""
        if use.access.harmless and self._is_served_by_job(use.access.scope):
            return replace(use, access=Access("read"))
        if use.access.confinement is Confinement.SANDBOX or "/tmp" not in str(use.call.arguments):
            return use
        if choice.srt_in_use(self.host.settings) or not self._is_in_use():  # with srt, they use $TMPDIR
            return use
        return self._opened().with_shared_tmp(use)

    async def concerns(self, use: ToolUse) -> Iterable[Concern]:
        access = use.access
        if access.confinement is not Confinement.SANDBOX or access.command is None:
            return ()
        if not hasattr(use.arguments, "needs"):  # input for a job, whose sandbox stands already
            return ()
        return await self._opened().concerns(access.command, access.cwd or self.host.cwd, use.arguments.needs)

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        if self._supervisor and use.access.command:
            self._supervisor.call_ended(use.access.command)
        return output

    def on_reply(self, reply: AssistantMessage) -> None:
        """The user must find a file that the model tells them of."""
        if self._supervisor:
            self._supervisor.shared.links.share_mentioned(text_of(reply.content))

    async def run(self, launch: Launch, sink: "Sink") -> int:
        """Run a command without input. It may go on for as long as it likes, while others start."""
        return await self._opened().run(launch, sink)

    def wrapped(self, launch: Launch) -> "AbstractAsyncContextManager[Wrapped]":
        """For a command that the caller starts itself. Stay inside until the command has ended."""
        return self._opened().wrapped(launch)

    async def elapse(self, seconds: float) -> None:
        """Sleep for a command's time limit. The clock stands still while the sandbox asks the user."""
        if self._supervisor:
            await self._supervisor.elapse(seconds)
        else:
            await asyncio.sleep(seconds)

    def remarks(self, launch: Launch, output: str, *, failed: bool) -> str:
        """Lines for the model, after a command's output, on what the sandbox did to it. Each comes once."""
        lines = self._supervisor.remarks(launch, output, failed=failed) if self._supervisor else []
        return "".join(f"\n[{line}]" for line in lines)

    async def rest(self) -> None:
        """Something outside the sandbox may now change the disk."""
        if self._supervisor:
            await self._supervisor.shared.rest()

    async def after_run(self, outcome: Outcome) -> None:
        await self.rest()
        if self._supervisor and not self._parent:
            self._supervisor.shared.end_run()

    async def close(self) -> None:
        if self._supervisor is None:
            return
        shared = self._supervisor.shared
        if self._parent is None:
            await shared.close()
        elif self.host.project.root != self._parent.host.project.root:
            await shared.rest()
            shared.forget(self.host.project.root)

    @cached_property
    def _rules(self) -> str:
        """Fixed for the session, since a change would cost the provider's prompt cache."""
        host = self.host
        applies = host.settings[APPROVAL_MODE] == "write" and host.options.allows("bash")
        if not (applies and choice.is_expected(host.settings)):
            return ""
        return prompt_beside(__file__, "confined_srt" if choice.srt_in_use(host.settings) else "confined")

    @cached_property
    def _tmp(self) -> Path:
        from omp.workspace.running.sandbox import temporary

        return temporary.folder(self.host.project)

    def _is_served_by_job(self, site: str) -> bool:
        local = re.fullmatch(r"(?:localhost|127\.0\.0\.1):(\d+)", site)
        return bool(local and self._supervisor and self._supervisor.shared.backend.serves(int(local[1])))

    def _is_in_use(self) -> bool:
        wanted = self.host.read_only or self.host.settings[APPROVAL_MODE] == "write"
        return wanted and self.host.settings[SANDBOX_ENABLED] and self._works

    @cached_property
    def _works(self) -> bool:
        return choice.problem(self.host.project, self.host.settings) is None

    def _opened(self) -> "Supervisor":
        if self._supervisor is None:
            from omp.features.shell.sandboxing.shared import Shared
            from omp.features.shell.sandboxing.supervisor import Supervisor

            shared = self._parent._opened().shared if self._parent else Shared(self.host)
            self._supervisor = Supervisor(self.host, shared)
        return self._supervisor

    async def _manage(self, line: str) -> None:
        from omp.features.shell.sandboxing import command

        command.manage(self.host, line)
        await self.rest()

    def _words(self, before: str) -> Iterable[str]:
        from omp.features.shell.sandboxing import command

        if before == "revoke":
            return list(command.granted(self.host))
        return () if before else ("allow", "revoke")
