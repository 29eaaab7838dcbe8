"""A project's sandbox. Before each command it works out the policy, and afterwards it keeps git's changes."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from msgspec.structs import replace

from omp.base import executables, process
from omp.base.project import Project
from omp.base.settings.layers import Settings
from omp.workspace.running.sandbox import choice
from omp.workspace.running.sandbox.authorship import Authorship
from omp.workspace.running.sandbox.backend import Backend
from omp.workspace.running.sandbox.bwrap import Bubblewrap
from omp.workspace.running.sandbox.git import index, shim
from omp.workspace.running.sandbox.git.copy import Copy
from omp.workspace.running.sandbox.git.repository import Repository
from omp.workspace.running.sandbox.hosts import Gate
from omp.workspace.running.sandbox.order import Order, Trace
from omp.workspace.running.sandbox.policy import Policy, Wrapped, is_within_any
from omp.workspace.running.sandbox.rules import Rules
from omp.workspace.running.sandbox.storage import Storage
from omp.workspace.running.sandbox.survey import Findings, Survey


def open_backend(project: Project, settings: Settings, storage: Storage, gate: Gate) -> Backend:
    """Call it only where `choice.problem` finds none."""
    if srt := choice.srt_in_use(settings):
        from omp.workspace.running.sandbox.srt import Srt

        return Srt(gate, srt, project.root)
    return Bubblewrap(storage, gate, executables.find("bwrap") or "", executables.find("nsenter") or "")


class Sandbox:
    def __init__(
        self, project: Project, settings: Settings, added: Iterable[Path], storage: Storage, backend: Backend
    ) -> None:
        self._project = project
        self._storage = storage
        self._backend = backend
        self._rules = Rules(project, settings, added, storage, substitutes=backend.substitutes)
        self._surveys = {str(project.root): Survey(project)}
        self._repository = Repository.of(project, storage.new_folder())
        self._preparing = asyncio.Lock()
        self._prepared = False
        self._authorship = Authorship()
        self._spare: Copy | None = None

    async def run(self, order: Order, sink: process.Sink, trace: Trace) -> int:
        """Run a command without input. It has failed if any of its changes was not kept."""
        async with self._policy(order, trace) as policy:
            started_ns = time.time_ns()
            code = await self._backend.run(policy, order.command, sink)
        if not order.read_only and self._authorship.is_concerned(order.command):
            async with self._preparing:
                self._authorship.learn(order.command, trace.found, await self._findings(order), started_ns)
        return 1 if trace.not_kept and code == 0 else code

    @asynccontextmanager
    async def wrapped(self, order: Order, trace: Trace) -> AsyncIterator[Wrapped]:
        async with (
            self._policy(order, trace) as policy,
            self._backend.wrapped(policy, order.command) as wrapped,
        ):
            yield wrapped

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
    async def _policy(self, order: Order, trace: Trace) -> AsyncIterator[Policy]:
        async with self._preparing:
            if not self._prepared:
                await self._rules.prepare()
                self._prepared = True
            self._notice_new_repository()
            trace.found = await self._findings(order)
            found, readable = self._authorship.sift(trace.found)
            trace.secrets = [
                path for path in self._rules.secrets_withheld(order, found) if path not in readable
            ]
            trace.withheld_variables = [*self._rules.withheld_variables.keys() - order.extras.variables]
            uncovered = set(found.private).difference(trace.secrets)
            unseen = sorted(
                path.removeprefix(f"{self._project.root}/") for path in found.committed - uncovered
            )
            copy = await self._copy_of_git(order, unseen)
            if self._repository and unseen and "git" in order.command:
                trace.unseen_changes = await index.modified(self._repository, unseen)
            trace.policy = self._with_git(self._rules.policy(order, found, trace.secrets), copy, order)
        try:
            yield trace.policy
        finally:
            if copy:
                await self._keep(copy, trace)

    def _notice_new_repository(self) -> None:
        """The user, or an unconfined command, may have run `git init` since the session began."""
        root = self._project.root
        if self._project.git_dir is None and os.path.isfile(f"{root}/.git/HEAD"):
            self._project = Project(root, root, root / ".git")
            self._repository = Repository.of(self._project, self._storage.new_folder())
            self._surveys[str(root)].close()
            self._surveys[str(root)] = Survey(self._project)

    def _with_git(self, policy: Policy, copy: Copy | None, order: Order) -> Policy:
        if copy is None or self._repository is None:
            return policy
        writable = not order.read_only
        if copy.is_split:
            options = f"{policy.env.get('GIT_CONFIG_PARAMETERS', '')} 'core.splitIndex=false'".lstrip()
            policy = replace(policy, env=policy.env | {"GIT_CONFIG_PARAMETERS": options})
        if not self._backend.substitutes:
            return shim.installed(policy, copy, self._repository.own, self._project.root, writable=writable)
        return replace(policy, substitutes=(*policy.substitutes, *copy.substitutes(writable=writable)))

    async def _findings(self, order: Order) -> Findings:
        """A question about a folder was not about the secrets and repositories in it."""
        folders = self._rules.folders
        granted = [path for path in (*order.extras.reads, *order.extras.writes) if os.path.isdir(path)]
        found = await self._surveys[folders[0]].findings()
        for folder in (*folders[1:], *(path for path in granted if not is_within_any(path, folders))):
            if folder not in self._surveys:
                self._surveys[folder] = Survey(Project(Path(folder), Path(folder)))
            more = await self._surveys[folder].findings()
            found = Findings(found.controls + more.controls, found.private + more.private, found.committed)
        return found

    async def _copy_of_git(self, order: Order, hidden: list[str]) -> Copy | None:
        if self._repository is None or not self._repository.own.is_dir():
            return None
        allowed = frozenset() if order.read_only else order.git
        copy = None
        if self._spare and not allowed:
            copy = self._spare
            self._spare = None
            if not copy.is_current():
                await self._backend.rest()
                copy.remove()
                copy = None
        if copy is None:
            copy = Copy(self._repository, self._storage.new_folder(), self._view(self._repository), allowed)
            await copy.make()
        await copy.refresh(hidden)
        return copy

    def _view(self, repository: Repository) -> Path | None:
        """A path that leads to the real repository outside too, since a local clone goes on using it."""
        if not self._backend.substitutes:
            return None
        view = self._storage.kept / "repository"
        if not view.is_symlink() or view.readlink() != repository.common:
            draft = self._storage.new_folder() / "repository"
            draft.symlink_to(repository.common)
            draft.replace(view)
        return view

    async def _keep(self, copy: Copy, trace: Trace) -> None:
        if copy.is_changed():
            # An interrupt must not come between a commit's branch and its index.
            carrying = asyncio.create_task(copy.carry_over())
            try:
                trace.not_kept = await asyncio.shield(carrying)
            except asyncio.CancelledError:
                await asyncio.wait([carrying])
                raise
        if self._spare is None and copy.is_intact:
            self._spare = copy
        else:
            await self._backend.rest()
            copy.remove()
