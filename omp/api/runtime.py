"""What outlives a session, and the one place where sessions are opened and switched."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from omp.agent.frontend import Frontend
from omp.agent.group import Factory
from omp.agent.host import Host, Setup
from omp.agent.log import store
from omp.agent.log.entries import ModelChange, ModelUsage
from omp.agent.log.log import Log
from omp.agent.options import Options
from omp.agent.session import Session
from omp.api import lineup
from omp.api.settings import load_settings
from omp.base import executables, scope
from omp.base.errors import OmpError
from omp.base.settings.layers import Settings
from omp.llm.budget import Budget
from omp.llm.catalog import ServerDown
from omp.llm.client import Client
from omp.llm.connections import Connections
from omp.llm.messages import Usage
from omp.llm.request import Model

MAX_CALLS_AT_ONCE = 32


class Runtime:
    """One for each process or embedding program. Its sessions share budget, secrets and connections.

    Each conversation has its own view of the settings and models: they depend on its project and that
    project's trust, and a mode that is chosen in one editor thread must not reach another.
    """

    def __init__(
        self,
        settings: Mapping[str, Any] | None = None,
        *,
        max_cost: float | None = None,
        raw_sse: str | None = None,
    ) -> None:
        """`settings` are by key, and outrank those of every file, as flags do."""
        if max_cost is not None and not max_cost >= 0:
            raise OmpError("max_cost must be a number of dollars.")
        self.scope = scope.current_or_new()
        self.budget = Budget(max_cost)
        self._flags = dict(settings or {})
        self._raw_sse = raw_sse
        self._connections = Connections()
        self._call_places = asyncio.Semaphore(MAX_CALLS_AT_ONCE)
        self._sessions: dict[Session, Sequence[Factory]] = {}
        """Each with the extensions that it was given."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def open(
        self,
        options: Options,
        frontend: Frontend,
        extensions: Sequence[Factory] = (),
        flags: Mapping[str, Any] | None = None,
    ) -> Session:
        with self.scope.entered():
            settings = load_settings(options.cwd, {**self._flags, **(flags or {})})
            session = Session(await self._set_up(options, settings, frontend), lineup.features(extensions))
            host = session.host
            host.client.warn = host.warn
            host.client.on_discard = partial(_log_discarded, host)
            await session.start()
        self._sessions = {other: given for other, given in self._sessions.items() if not other.closed}
        self._sessions[session] = extensions
        return session

    async def switch(self, old: Session, path: Path | None, adopt: Callable[[Session], None]) -> None:
        """Go on with a saved session, or with `None` a new one. If that cannot be opened, the old one stays.

        `adopt` gets the new one before the old one is closed, which may take a moment.
        """
        host = old.host
        if path and path == host.log.path:
            return
        options = replace(host.options, resume=path, session_id="", model="", plan=False)
        if path is None:
            options = old.extensions.for_next_session(replace(options, model=host.model.label))
        adopt(await self.open(options, host.frontend, self._sessions[old], host.settings.flags))
        with self.scope.entered():
            await old.close()

    async def close(self) -> None:
        """Close the sessions that are still open, and then the connections."""
        with self.scope.entered():
            try:
                await asyncio.gather(*(session.close() for session in self._sessions))
            finally:
                self._sessions = {}
                await self._connections.close()

    async def _set_up(self, options: Options, settings: Settings, frontend: Frontend) -> Setup:
        for key in settings.flags:
            settings.schema.find(key)
        settings.validate()
        for folder in (settings.project.root, *options.added_folders):
            executables.distrust(folder)
        client = Client(settings, self.budget, self._connections)
        log = _open_log(options, settings)
        try:
            model = await _choose_model(options, client, log)
            self.budget.require_price(model)
            if self._raw_sse:
                client.wiretap.record_to(self._raw_sse)
        except BaseException:
            log.close()
            raise
        return Setup(options, settings.project, settings, client, log, model, frontend, self._call_places)


def _log_discarded(host: Host, model: Model, usage: Usage) -> None:
    host.record(ModelUsage(model.selector, "discarded reply", usage))


def _open_log(options: Options, settings: Settings) -> Log:
    if options.resume:
        return Log.resume(options.resume, save=options.save)
    folder = store.folder_for(settings.project) if options.save else None
    return Log.create(options.cwd, folder, id=options.session_id)


async def _choose_model(options: Options, client: Client, log: Log) -> Model:
    """The one asked for, else the one that the session last used, else the default."""
    if options.model:
        return await client.catalog.resolve(options.model)
    if recorded := log.latest(ModelChange):
        try:
            return await client.catalog.resolve(recorded.model)
        except ServerDown as error:  # the default may be a hosted model, and the conversation private
            raise OmpError(f"{error} To go on with another model, pass -m.") from None
        except OmpError as error:
            client.catalog.problems.append(
                f"This session's model is gone, so the default takes over. {error}"
            )
    return await client.catalog.for_role("default")
