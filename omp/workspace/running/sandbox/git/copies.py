"""Giving each command its copies of the project's repositories, and keeping its work afterwards."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from omp.base.project import Project
from omp.base.reporting import explain
from omp.workspace.running.sandbox.backend import Backend
from omp.workspace.running.sandbox.git import founding, index, shim, verbs
from omp.workspace.running.sandbox.git.copy import Copy
from omp.workspace.running.sandbox.git.repository import NotKept, Repository
from omp.workspace.running.sandbox.git.transfer import Transfer
from omp.workspace.running.sandbox.git.verbs import Change
from omp.workspace.running.sandbox.order import Order, Trace
from omp.workspace.running.sandbox.policy import Policy, Substitute
from omp.workspace.running.sandbox.storage import Storage
from omp.workspace.running.sandbox.survey import Findings

MAX_UNTRACKED_SECRETS = 100  # that are kept out of diffs, in case an older commit has them
Consent = Callable[[list[Change]], Awaitable[bool]]
"""Whether changes that no question covered beforehand may be kept."""


class Loan(Struct):
    """What one command has."""

    copies: list[tuple[Copy, frozenset[str]]] = []
    """Each with the verbs that the user has agreed to. An outer repository comes before those in it."""
    cradle: Path | None = None
    """Stands in for the `.git` of a project that has none."""


class Copies:
    def __init__(self, project: Project, folders: list[str], storage: Storage, backend: Backend) -> None:
        self._root = project.root
        self._folders = folders
        self._storage = storage
        self._backend = backend
        self._empty = storage.new_folder()
        self._main = Repository.of(project, self._empty)
        self._spare: Copy | None = None
        self._spare_cradle: Path | None = None

    def notice(self, project: Project) -> None:
        """The project has become a repository."""
        self._main = Repository.of(project, self._empty)

    async def lend(self, order: Order, found: Findings, trace: Trace) -> Loan:
        loan = Loan()
        allowed = {} if order.read_only else dict(order.git)
        if self._main and self._main.own.is_dir():
            own = allowed.get(self._root, frozenset())
            copy = await self._copy_of_main(self._main, own)
            prefix = f"{self._root}/"
            uncovered = set(found.private).difference(trace.secrets)
            tracked = sorted(path.removeprefix(prefix) for path in found.committed - uncovered)
            others = [path.removeprefix(prefix) for path in trace.secrets[:MAX_UNTRACKED_SECRETS]]
            await copy.refresh(tracked, tracked + others)
            if tracked and "git" in order.command:
                trace.unseen_changes = await index.modified(self._main, tracked)
            loan.copies.append((copy, own))
        elif self._may_be_founded() and not order.read_only:
            loan.cradle = self._spare_cradle or self._storage.new_folder()
            self._spare_cradle = None
        if self._backend.substitutes:
            for repository, granted in self._nested(allowed, found):
                copy = await self._new_copy(repository, granted)
                await copy.refresh([], [])
                loan.copies.append((copy, granted))
        return loan

    def applied(self, policy: Policy, loan: Loan, *, writable: bool) -> Policy:
        substitutes = []
        if loan.cradle:
            substitutes.append(Substitute(f"{self._root}/.git", str(loan.cradle), writable=True))
        for copy, _ in loan.copies:
            if copy.is_split:
                options = f"{policy.env.get('GIT_CONFIG_PARAMETERS', '')} 'core.splitIndex=false'".lstrip()
                policy = replace(policy, env=policy.env | {"GIT_CONFIG_PARAMETERS": options})
            if not self._backend.substitutes:
                return shim.installed(policy, copy, writable=writable)
            substitutes += copy.substitutes(writable=writable)
        return replace(policy, substitutes=(*policy.substitutes, *substitutes))

    async def keep(self, loan: Loan, order: Order, trace: Trace, consent: Consent) -> None:
        intact = [copy for copy, _ in loan.copies if copy.is_as_made()]
        changed = [each for each in loan.copies if each[0] not in intact or each[0].has_staged()]
        cradle = loan.cradle if loan.cradle and os.listdir(loan.cradle) else None
        try:
            if changed or cradle:
                await self._carry_over(Loan(changed, cradle), order, trace, consent)
        finally:
            if loan.cradle and not cradle:
                self._spare_cradle = loan.cradle
            for copy, _ in loan.copies:
                is_reusable = copy in intact and not (trace.not_kept or copy.adds_submodules)
                if is_reusable and self._spare is None and copy.repository is self._main:
                    self._spare = copy
                else:
                    await self._backend.rest()
                    copy.remove()

    async def _carry_over(self, loan: Loan, order: Order, trace: Trace, consent: Consent) -> None:
        transfers: list[Transfer] = []
        agreed = False

        async def prepare() -> None:
            for copy, allowed in loan.copies:
                try:
                    if copy.repository is not self._main:
                        copy.repository.require_plain()
                    transfers.append(copy.transfer(allowed))
                    if copy.adds_submodules:
                        drafts = copy.folder / "drafts"
                        transfers.extend(
                            await founding.of_submodules(copy.own, copy.repository, drafts, allowed)
                        )
                except (NotKept, OSError) as error:
                    trace.not_kept.append(explain(error).rstrip("."))
            if loan.cradle:
                transfers.extend(await self._founded(loan.cradle, order, trace))
            for transfer in transfers:
                await transfer.prepare()

        async def finish() -> None:
            for transfer in transfers:
                await transfer.finish(agreed=agreed)
                trace.not_kept += transfer.problems
                trace.leaves_git_unfinished |= transfer.leaves_work_unfinished

        try:
            await _uninterrupted(prepare())
            if uncovered := [change for transfer in transfers for change in transfer.uncovered]:
                agreed = await consent(uncovered)
        finally:
            await _uninterrupted(finish())

    async def _founded(self, cradle: Path, order: Order, trace: Trace) -> list[Transfer]:
        real = self._root / ".git"
        repository = Repository(real, real, self._root, self._empty)
        allowed = order.git.get(self._root, frozenset())
        try:
            return await founding.transfers(
                cradle, repository, self._storage.new_folder() / "drafts", allowed
            )
        except (NotKept, OSError) as error:
            trace.not_kept.append(explain(error).rstrip("."))
            return []

    def _may_be_founded(self) -> bool:
        real = self._root / ".git"
        if not self._backend.substitutes or real.is_file() or not os.access(self._root, os.W_OK):
            return False
        return not (real.is_dir() and os.listdir(real))

    def _nested(
        self, allowed: dict[Path, frozenset[str]], found: Findings
    ) -> list[tuple[Repository, frozenset[str]]]:
        """Each costs a dozen mounts, so those that the command does not name stay read-only."""
        updating = [top for top, granted in allowed.items() if verbs.SUBMODULE in granted]
        allowed.pop(self._root, None)
        if not (allowed or updating):
            return []
        places = [*self._folders, *([str(self._main.common)] if self._main else [])]
        nested = []
        for top in sorted(Path(path).parent for path in found.controls if path.endswith("/.git")):
            is_submodule = (top / ".git").is_file() and any(map(top.is_relative_to, updating))
            if top != self._root and (top in allowed or is_submodule):
                granted = allowed.get(top, frozenset()).union([verbs.SUBMODULE] if is_submodule else [])
                if repository := Repository.nested(top, places, self._empty):
                    nested.append((repository, granted))
        return nested

    async def _copy_of_main(self, main: Repository, allowed: frozenset[str]) -> Copy:
        if self._spare and verbs.SUBMODULE not in allowed:
            spare = self._spare
            self._spare = None
            if spare.is_current():
                return spare
            await self._backend.rest()
            spare.remove()
        return await self._new_copy(main, allowed)

    async def _new_copy(self, repository: Repository, allowed: frozenset[str]) -> Copy:
        adds_submodules = verbs.SUBMODULE in allowed and self._backend.substitutes
        folder = self._storage.new_folder()
        copy = Copy(repository, folder, self._view(repository), adds_submodules=adds_submodules)
        await copy.make()
        return copy

    def _view(self, repository: Repository) -> Path | None:
        """A path that leads to the real repository outside too, since a local clone goes on using it."""
        if not self._backend.substitutes:
            return None
        view = self._storage.kept / "repository"
        if repository is not self._main:
            view = view.with_suffix(f".{sha256(os.fsencode(repository.common)).hexdigest()[:12]}")
        if not view.is_symlink() or view.readlink() != repository.common:
            draft = self._storage.new_folder() / "repository"
            draft.symlink_to(repository.common)
            draft.replace(view)
        return view


async def _uninterrupted(work: Coroutine[Any, Any, None]) -> None:
    """An interrupt must not come between a commit's branch and its index."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise
