"""The place of users' Python extensions in the order of features. They join it once they are imported."""

import asyncio
from collections.abc import Sequence

from omp.agent.extension import Extension
from omp.agent.group import Factory, Group
from omp.agent.host import Host
from omp.features.hooks.settings import EXTENSIONS


class Plugins(Group):
    def __init__(self, host: Host, given: Sequence[Factory] = (), *, configured: bool = True) -> None:
        """The `given` ones follow those that the settings name, and so see a call as amended."""
        super().__init__(host)
        self._given = given
        self._configured = configured and bool(host.settings.each(EXTENSIONS))
        self._joining: asyncio.Task[None] | None = None

    def for_helper(self, host: Host) -> Extension:
        """A helper gets its own instances, so that a guard binds it too."""
        return Plugins(host, self.helper_factories(), configured=False)

    def changes_unnamed_files(self) -> bool:
        return bool(self._members)

    async def start(self) -> None:
        if self._given or self._configured:
            self._joining = self.host.background(self._join())

    async def ready(self) -> None:
        if self._joining and not self._joining.done():
            await asyncio.wait([self._joining])  # an abort ends the waiting, not the work

    async def close(self) -> None:
        await super().close()
        for member in self._members:
            from omp.features.hooks import openfiles

            openfiles.flush_held_by(member)

    async def _join(self) -> None:
        from omp.features.hooks import loading

        factories: list[Factory] = []
        if self._configured:
            factories += await loading.load(self.host)
        factories += self._given
        for factory in factories:
            if plugin := await loading.started(self.host, factory):
                self._members = (*self._members, plugin)
