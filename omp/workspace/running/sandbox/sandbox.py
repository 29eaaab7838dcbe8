"""A project's sandbox. Before each command it works out the policy, and afterwards it keeps git's changes."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from omp.base import executables, paths, process
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.base.settings.layers import Settings
from omp.workspace.running.sandbox import choice
from omp.workspace.running.sandbox.authorship import Authorship, secret_names_in
from omp.workspace.running.sandbox.backend import Backend
from omp.workspace.running.sandbox.bwrap import Bubblewrap
from omp.workspace.running.sandbox.git.copies import Consent, Copies
from omp.workspace.running.sandbox.hosts import Gate
from omp.workspace.running.sandbox.order import Order, Trace
from omp.workspace.running.sandbox.policy import Policy, Wrapped, is_within_any
from omp.workspace.running.sandbox.rules import Rules
from omp.workspace.running.sandbox.storage import Storage
from omp.workspace.running.sandbox.survey import Denials, Findings, Survey, inode

WATCH_SECONDS = 0.1
WATCH_SHARE = 0.02  # of the time, at most, goes to watching for a running command


def open_backend(project: Project, settings: Settings, storage: Storage, gate: Gate) -> Backend:
    """Call it only where `choice.problem` finds none."""
    if srt := choice.srt_in_use(settings):
        from omp.workspace.running.sandbox.srt import Srt

        return Srt(gate, srt, project.root)
    return Bubblewrap(storage, gate, executables.find("bwrap") or "", executables.find("nsenter") or "")


class Sandbox:
    def __init__(
        self,
        project: Project,
        settings: Settings,
        added: Iterable[Path],
        storage: Storage,
        backend: Backend,
        denials: Callable[[], Denials | None],
    ) -> None:
        self._project = project
        self._denials = denials
        self._backend = backend
        self._rules = Rules(project, settings, added, storage, substitutes=backend.substitutes)
        self._surveys = {str(project.root): Survey(project)}
        self._git = Copies(project, self._rules.folders, storage, backend)
        self._preparing = asyncio.Lock()
        self._prepared = False
        self._authorship = Authorship()
        self._commands: list[str] = []
        """Those that run without input, and may yet turn out to have made a secret file."""

    async def run(self, order: Order, sink: process.Sink, trace: Trace, consent: Consent) -> int:
        """Run a command without input. It has failed if any of its changes was not kept."""
        self._commands.append(order.command)
        try:
            async with self._policy(order, trace, consent) as policy:
                started_ns = time.time_ns()
                code = await self._backend.run(policy, order.command, sink)
            if not order.read_only and self._authorship.is_concerned(order.command):
                async with self._preparing:
                    self._authorship.learn(
                        order.command, trace.found, await self._findings(order), started_ns
                    )
        finally:
            self._commands.remove(order.command)
        return 1 if trace.not_kept and code == 0 else code

    @asynccontextmanager
    async def wrapped(self, order: Order, trace: Trace, consent: Consent) -> AsyncIterator[Wrapped]:
        async with (
            self._policy(order, trace, consent) as policy,
            self._backend.wrapped(policy, order.command) as wrapped,
        ):
            yield wrapped

    async def secrets_withheld(self, order: Order) -> list[str]:
        async with self._preparing:
            return self._sifted(order, await self._findings(order))[1]

    def guards_repository(self, top: Path) -> bool:
        """Whether changes to the history there go through omp. Those in a command's own clone do not."""
        return not self._authorship.owns(f"{top}/.git")

    def distrust(self) -> None:
        """Something outside the sandbox may now change the disk."""
        self._rules.distrust()
        for survey in self._surveys.values():
            survey.distrust()

    def end_run(self) -> None:
        self._authorship.end_run()

    def close(self) -> None:
        for survey in self._surveys.values():
            survey.close()

    @asynccontextmanager
    async def _policy(self, order: Order, trace: Trace, consent: Consent) -> AsyncIterator[Policy]:
        async with self._preparing:
            if not self._prepared:
                await self._rules.prepare()
                self._prepared = True
            self._notice_new_repository()
            trace.found = await self._findings(order)
            found, trace.secrets = self._sifted(order, trace.found)
            trace.withheld_variables = [*self._rules.withheld_variables.keys() - order.extras.variables]
            loan = await self._git.lend(order, found, trace)
            policy = self._rules.policy(order, found, trace.secrets)
            trace.policy = self._git.applied(policy, loan, writable=not order.read_only)
        hidden = {path: inode(path) for path in trace.secrets}
        watching = asyncio.create_task(self._hide_newcomers(order, trace, trace.policy, hidden))
        try:
            yield trace.policy
        finally:
            watching.cancel()
            await self._git.keep(loan, order, trace, consent)

    def _sifted(self, order: Order, every: Findings) -> tuple[Findings, list[str]]:
        """What is to be guarded, and the secret files that are to be hidden."""
        found, readable = self._authorship.sift(every)
        return found, [path for path in self._rules.secrets_withheld(order, found) if path not in readable]

    async def _hide_newcomers(
        self, order: Order, trace: Trace, policy: Policy, hidden: dict[str, int | None]
    ) -> None:
        """Hide what the user saves while a command runs. An editor replaces a file, which uncovers it."""
        pause = WATCH_SECONDS
        while True:
            await asyncio.sleep(pause)
            started = time.monotonic()
            with suppress(OmpError):  # the next command reports it
                exposed = {path: inode(path) for path in await self._exposed(order, trace, hidden)}
                pause = max(WATCH_SECONDS, (time.monotonic() - started) / WATCH_SHARE)
                if exposed and not await self._backend.hide(policy, list(exposed)):
                    trace.exposed += exposed
                hidden |= exposed
                trace.secrets = [path for path in hidden if path not in trace.exposed]

    async def _exposed(self, order: Order, trace: Trace, hidden: dict[str, int | None]) -> list[str]:
        """While a call waits for the command, a file under a new name is taken to be the command's own."""
        if not (hidden or trace.is_job):
            return []
        withheld = await self.secrets_withheld(order)
        replaced = [path for path in withheld if path in hidden and hidden[path] != inode(path)]
        if not trace.is_job:
            return replaced
        named = secret_names_in(" ".join([order.command, *self._commands]))
        new = (path for path in withheld if path not in hidden and os.path.basename(path) not in named)
        return replaced + [path for path in new if os.path.isfile(path) or paths.is_secret(path)]

    def _notice_new_repository(self) -> None:
        """The user, or a command, may have run `git init` since the session began."""
        root = self._project.root
        if self._project.git_dir is None and os.path.isfile(f"{root}/.git/HEAD"):
            self._project = Project(root, root, root / ".git")
            self._git.notice(self._project)
            self._surveys[str(root)].close()
            self._surveys[str(root)] = Survey(self._project)

    async def _findings(self, order: Order) -> Findings:
        """A question about a folder was not about the secrets and repositories in it."""
        folders = self._rules.folders
        granted = [path for path in (*order.extras.reads, *order.extras.writes) if os.path.isdir(path)]
        found = await self._surveys[folders[0]].findings(self._denials())
        for folder in (*folders[1:], *(path for path in granted if not is_within_any(path, folders))):
            if folder not in self._surveys:
                self._surveys[folder] = Survey(Project(Path(folder), Path(folder)))
            more = await self._surveys[folder].findings()
            found = Findings(found.controls + more.controls, found.private + more.private, found.committed)
        return found
