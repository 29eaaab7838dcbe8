"""The parts of the sandbox that last as long as a session."""

from functools import partial
from pathlib import Path

from omp.agent.host import Host
from omp.agent.permissions import Grant
from omp.features.shell.sandboxing import denials
from omp.features.shell.sandboxing.gate import Gate
from omp.features.shell.sandboxing.history import HistoryQuestions
from omp.workspace.running.sandbox import temporary
from omp.workspace.running.sandbox.sandbox import Sandbox, open_backend
from omp.workspace.running.sandbox.storage import Storage


class Shared:
    """What a session has in common with its helpers."""

    def __init__(self, host: Host) -> None:
        self._grants = host.grants
        self._granted: list[Grant] | None = None
        self.gate = Gate(host)
        self.history = HistoryQuestions(self.gate)
        self.storage = Storage(host.project)
        self.backend = open_backend(host.project, host.settings, self.storage, self.gate)
        self.links = temporary.Links(self.storage.tmp)
        self.warned: set[str] = set()
        """The secret files that the user has been told of in this run."""
        self._sandboxes: dict[tuple[Path, ...], Sandbox] = {}

    def sandbox(self, host: Host) -> Sandbox:
        added = host.options.added_folders
        key = (host.project.root, *added)
        if key not in self._sandboxes:
            self._sandboxes[key] = Sandbox(
                host.project,
                host.settings,
                added,
                self.storage,
                self.backend,
                partial(denials.in_force, host),
            )
        return self._sandboxes[key]

    def granted(self) -> list[Grant]:
        if self._granted is None:
            self._granted = self._grants.all()
        return self._granted

    def forget_grants(self) -> None:
        self._granted = None

    async def rest(self) -> None:
        self.forget_grants()
        for sandbox in self._sandboxes.values():
            sandbox.distrust()
        await self.backend.rest()

    def end_run(self) -> None:
        self.warned.clear()
        self.gate.end_run()
        self.history.end_run()
        for sandbox in self._sandboxes.values():
            sandbox.end_run()

    def forget(self, root: Path) -> None:
        for key in [key for key in self._sandboxes if key[0] == root]:
            self._sandboxes.pop(key).close()

    async def close(self) -> None:
        await self.backend.close()
        for sandbox in self._sandboxes.values():
            sandbox.close()
        self.links.prune()
        self.storage.close()
