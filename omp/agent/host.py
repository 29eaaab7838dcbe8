"""An extension's handle on its session. It offers methods, and no attribute can be assigned."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from omp.agent.command import Command
from omp.agent.events import Event, Notice, Outcome, Shown, events_of
from omp.agent.frontend import Answer, Frontend, Question
from omp.agent.grants import Grants
from omp.agent.inbox import Inbox
from omp.agent.log.entries import Entry, ModelChange, ModelUsage
from omp.agent.log.log import Log
from omp.agent.log.usage import spending
from omp.agent.options import Options
from omp.agent.permissions import Concern, Mode
from omp.agent.tool import Output, Tool, ToolUse
from omp.base.project import Project
from omp.base.settings.layers import Settings
from omp.llm.client import Client
from omp.llm.messages import AssistantMessage, Message, View
from omp.llm.pairing import Pairing
from omp.llm.request import Model, Request
from omp.llm.settings import THINKING


class Setup(Struct, frozen=True):
    """What a session is built from."""

    options: Options
    project: Project
    settings: Settings
    client: Client
    log: Log
    model: Model
    frontend: Frontend
    call_places: asyncio.Semaphore
    """Bounds the calls that run side by side, over all sessions of the runtime."""
    parent: "Host | None" = None
    """For a helper agent: the session that opened it."""


class Contributions(Protocol):
    """What a session's extensions give, all together. `Extension` describes each."""

    def tools(self) -> Iterable[Tool[Any]]: ...
    def loaded_tools(self) -> Iterable[str]: ...
    def prompt(self) -> str: ...
    def readable(self) -> Iterable[Path]: ...
    def source_folders(self, kind: str) -> Iterable[Path]: ...
    def mode(self) -> Mode: ...
    def changes_unnamed_files(self) -> bool: ...
    def writes_in_background(self) -> bool: ...
    def on_event(self, event: Event) -> None: ...
    async def concerns(self, use: ToolUse) -> Iterable[Concern]: ...
    async def before_question(self, question: Question) -> None: ...
    async def before_rewind(self, entries: Sequence[Entry]) -> None: ...
    async def reminders(self) -> list[str]: ...


class Helper(Protocol):
    """The session of a helper agent, as the feature that opened it drives it."""

    @property
    def host(self) -> "Host": ...
    def send(self, text: str) -> None: ...
    async def wait(self) -> Outcome: ...
    async def close(self) -> None: ...


class Owner(Protocol):
    """What a host needs of its session."""

    @property
    def extensions(self) -> Contributions: ...
    @property
    def running(self) -> bool: ...
    @property
    def interrupted(self) -> bool: ...
    def commands(self) -> dict[str, Command]: ...
    async def set_mode(self, mode: Mode) -> None: ...
    async def use_tool(self, name: str, arguments: dict[str, Any]) -> Output: ...
    def background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]: ...
    async def open_helper(
        self, options: Options, frontend: Frontend, extension: Callable[["Host"], Any]
    ) -> Helper: ...


class Host:
    __slots__ = ("_asking", "_grants", "_inbox", "_model", "_pairing", "_session", "_setup")

    def __init__(self, session: Owner, setup: Setup) -> None:
        self._session = session
        self._setup = setup
        self._model = setup.model
        self._inbox = Inbox()
        self._asking = asyncio.Lock()
        self._pairing = Pairing()
        self._grants: Grants = setup.parent.grants if setup.parent else Grants(setup.project)

    # What the session is made of

    @property
    def options(self) -> Options:
        return self._setup.options

    @property
    def cwd(self) -> Path:
        """The project's root, while the folder in which the session started is gone."""
        cwd = self._setup.options.cwd
        return cwd if cwd.is_dir() else self.project.root

    @property
    def project(self) -> Project:
        """Where the session works. `settings.project` is whose configuration and trust apply."""
        return self._setup.project

    @property
    def settings(self) -> Settings:
        return self._setup.settings

    @property
    def client(self) -> Client:
        return self._setup.client

    @property
    def log(self) -> Log:
        return self._setup.log

    @property
    def frontend(self) -> Frontend:
        return self._setup.frontend

    @property
    def inbox(self) -> Inbox:
        return self._inbox

    @property
    def grants(self) -> Grants:
        return self._grants

    @property
    def call_places(self) -> asyncio.Semaphore:
        return self._setup.call_places

    # Its state

    @property
    def model(self) -> Model:
        return self._model

    @property
    def running(self) -> bool:
        return self._session.running

    @property
    def interrupted(self) -> bool:
        """The last run was aborted or failed, and the user has not spoken since."""
        return self._session.interrupted

    @property
    def read_only(self) -> bool:
        """While true, no tool may change anything, here or in a helper agent."""
        parent = self._setup.parent
        if self.options.read_only or (parent and parent.read_only):
            return True
        return self._session.extensions.mode() == "plan"

    @property
    def may_start_turn(self) -> bool:
        """Whether an extension's message would start a run if the session were idle."""
        return self.frontend.allows_agent_turns and not (self.interrupted or self.read_only)

    async def set_mode(self, mode: Mode) -> None:
        await self._session.set_mode(mode)

    # What its extensions contribute

    def tools(self) -> dict[str, Tool[Any]]:
        return {
            tool.name: tool for tool in self._session.extensions.tools() if self.options.allows(tool.name)
        }

    def every_tool_name(self) -> list[str]:
        """Those that the options leave out too."""
        return [tool.name for tool in self._session.extensions.tools()]

    def commands(self) -> dict[str, Command]:
        return self._session.commands()

    def readable(self) -> list[Path]:
        """The paths outside the project that tools may read without asking."""
        inherited = self._setup.parent.readable() if self._setup.parent else []
        return [self.log.artifacts(), *self._session.extensions.readable(), *inherited]

    def source_folders(self, kind: str) -> list[Path]:
        return list(self._session.extensions.source_folders(kind))

    def changes_unnamed_files(self) -> bool:
        return self._session.extensions.changes_unnamed_files()

    async def concerns(self, use: ToolUse) -> list[Concern]:
        return list(await self._session.extensions.concerns(use))

    def writes_in_background(self) -> bool:
        return self._session.extensions.writes_in_background()

    async def use_tool(self, name: str, arguments: dict[str, Any]) -> Output:
        """Run a call as the model's would be, but unlogged. A refusal raises `OmpError`."""
        return await self._session.use_tool(name, arguments)

    def next_request(self) -> Request:
        """The request that would be sent now."""
        extensions = self._session.extensions
        system = "\n\n".join(filter(None, (extensions.prompt(), self.options.instructions)))
        tools = self.tools()
        offered = [tool for tool in tools.values() if not tool.deferred]
        offered += [
            tools[name]
            for name in dict.fromkeys(extensions.loaded_tools())
            if name in tools and tools[name].deferred
        ]
        history = self._pairing.of(self.log.messages)
        return Request(self.model, system, history, [tool.spec for tool in offered], self.log.id)

    async def before_rewind(self, entries: Sequence[Entry]) -> None:
        await self._session.extensions.before_rewind(entries)

    async def before_cut(self) -> list[str]:
        """Let extensions save their work, and collect what they want kept in the context."""
        return await self._session.extensions.reminders()

    # Showing, asking and logging

    def emit(self, event: Event) -> None:
        self.frontend.on_event(event)
        self._session.extensions.on_event(event)

    def inform(self, text: str) -> None:
        self.emit(Notice("info", text))

    def warn(self, text: str) -> None:
        self.emit(Notice("warning", text))

    def show(self, view: View) -> None:
        self.emit(Shown(view))

    async def ask(self, question: Question) -> Answer | None:
        async with self._asking:
            await self._session.extensions.before_question(question)
            return await self.frontend.ask(question)

    def record(self, item: Entry | Message) -> Entry:
        """Append to the log, then announce it."""
        entry = self.log.append(item)
        for event in events_of(entry):
            self.emit(event)
        if parent := self._setup.parent:
            for model, usage in spending([entry]):
                parent.record(ModelUsage(model, "helper", usage))
        return entry

    def recorded(self, custom_type: str) -> Any:
        """The data of the latest `CustomEntry` of a type on this branch, or `None`."""
        return self.log.recorded(custom_type)

    # Models

    def use_model(self, model: Model) -> None:
        """Log the choice, so that a resume goes on with it."""
        self.record(ModelChange(model.label))
        self._model = model

    def adjust_model(self, model: Model) -> None:
        """Go on with what was learned of the model, or with its fallback. The logged choice stays."""
        self._model = model

    async def set_model(self, selector: str) -> None:
        """Raises `OmpError`, and changes nothing, if the model is unknown or has no key."""
        model = await self.client.catalog.resolve(selector)
        await self.client.catalog.credentials.keys(model)
        self.client.budget.check(model)
        self.use_model(model)

    def set_thinking(self, level: str) -> None:
        self.use_model(replace(self.model, thinking=THINKING.convert(level)))

    async def consult(
        self,
        purpose: str,
        model: Model,
        system: str,
        messages: Sequence[Message],
        max_tokens: int | None = None,
    ) -> AssistantMessage:
        """Ask a model something outside the conversation, and log what it cost."""
        reply = await self.client.complete(Request(model, system, messages, max_tokens=max_tokens))
        self.record(ModelUsage(f"{reply.provider}/{reply.model}", purpose, reply.usage))
        return reply

    # Work beside the conversation

    def background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """A failure of the work is a warning; closing the session cancels it."""
        return self._session.background(work)

    async def open_helper(
        self, options: Options, frontend: Frontend, extension: Callable[["Host"], Any]
    ) -> Helper:
        """Start another agent, with what each extension's `for_helper` gives it and one extension more."""
        return await self._session.open_helper(options, frontend, extension)
