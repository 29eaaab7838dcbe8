"""Builds a session from settings. This is the only module that knows the features."""

from omp.agent.extension import Extension
from omp.agent.frontend import Frontend
from omp.agent.host import Host
from omp.agent.log import store
from omp.agent.log.entries import ModelChange
from omp.agent.log.log import Log
from omp.agent.options import Options
from omp.agent.session import Session
from omp.base.errors import OmpError
from omp.base.paths import find_project
from omp.base.settings.layers import Settings
from omp.features.advisor import Advisor
from omp.features.approvals import Approvals
from omp.features.ask import Asking
from omp.features.compaction import Compaction
from omp.features.configuration import Configuration
from omp.features.files import Files
from omp.features.history import History
from omp.features.hooks import Hooks
from omp.features.instructions import Instructions
from omp.features.lsp import LanguageServers
from omp.features.mcp import Mcp
from omp.features.memory.extension import Memory
from omp.features.mermaid import Mermaid
from omp.features.models import Models
from omp.features.plan import PlanMode
from omp.features.rules import Rules
from omp.features.shell import Shell
from omp.features.skills import Skills
from omp.features.subagents import Subagents
from omp.features.todo import Todos
from omp.features.toolsearch import ToolSearch
from omp.features.undo import Undo
from omp.features.web import Web
from omp.llm.catalog import ServerDown
from omp.llm.client import Client
from omp.llm.request import Model

# Order matters. Settings are refreshed first; approval judges a call after all amendments; snapshots
# follow approval; compaction measures what all others added; and files cannot take a built-in command's name.
FEATURES: tuple[type[Extension], ...] = (
    Configuration,
    Instructions,
    Models,
    History,
    Files,
    Shell,
    Todos,
    Asking,
    LanguageServers,
    Web,
    Mermaid,
    Memory,
    Subagents,
    Advisor,
    PlanMode,
    Mcp,
    Rules,
    Hooks,
    ToolSearch,
    Approvals,
    Undo,
    Compaction,
    Skills,
)


async def open_session(options: Options, frontend: Frontend) -> Session:
    parent = options.parent
    settings = parent.settings if parent else Settings(find_project(options.cwd), options.flags)
    settings.validate()
    client = parent.client if parent else Client(settings, max_cost=options.max_cost, raw_sse=options.raw_sse)
    log = _open_log(options, settings)
    try:
        model = await _choose_model(options, client, log)
    except BaseException:
        log.close()
        raise
    host = Host(options, settings, log, client, model, frontend, open_session)
    session = Session(host)
    try:
        if model.label != _last_model(log):
            host.use_model(model)
        host.extensions += [feature(host) for feature in FEATURES]
        for extension in host.extensions:
            await extension.start()
    except BaseException:
        await session.close()
        raise
    return session


def _open_log(options: Options, settings: Settings) -> Log:
    if options.resume:
        return Log.resume(options.resume, save=options.save)
    if parent := options.parent:
        return Log.create(options.cwd, parent.log.artifacts() if options.save else None, parent.log.id)
    folder = store.folder_for(settings.project) if options.save else None
    return Log.create(options.cwd, folder, id=options.session_id)


async def _choose_model(options: Options, client: Client, log: Log) -> Model:
    """The one asked for, else the one that the session last used, else the default."""
    if options.model:
        return await client.catalog.resolve(options.model)
    if options.parent:
        return options.parent.model
    if recorded := _last_model(log):
        try:
            return await client.catalog.resolve(recorded)
        except ServerDown as error:  # the default may be a hosted model, and the conversation private
            raise OmpError(f"{error} To go on with another model, pass -m.") from None
        except OmpError as error:
            client.catalog.problems.append(
                f"This session's model is gone, so the default takes over. {error}"
            )
    return await client.catalog.for_role("default")


def _last_model(log: Log) -> str | None:
    change = log.latest(ModelChange)
    return change.model if change else None
