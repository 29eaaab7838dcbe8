"""A conversation as a front end drives it. It owns the running task, and alone decides to start one."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from omp.agent import calls, loop
from omp.agent.command import Command, CommandResult, Prompt, Switch
from omp.agent.events import ChipsChanged, Event, InputRestored, Outcome, RunEnded, RunStarted, events_of
from omp.agent.frontend import Frontend
from omp.agent.group import Factory, Group
from omp.agent.host import Host, Setup
from omp.agent.inbox import Timing
from omp.agent.log.entries import ModelChange, message_in
from omp.agent.log.log import Log
from omp.agent.options import Options
from omp.agent.permissions import Mode
from omp.agent.settings import APPROVAL_MODE
from omp.agent.tool import Output
from omp.base import executables
from omp.base.errors import OmpError, did_you_mean
from omp.base.project import find_project
from omp.base.reporting import explain
from omp.base.text import clean
from omp.llm.messages import Content, Text, UserMessage

SHELL_ESCAPE = "!"
"""The name of the one command that is typed without a slash."""


class Session:
    def __init__(self, setup: Setup, features: Iterable[Factory]) -> None:
        self.outcome: Outcome = "done"
        self.interrupted = False
        self._is_helper = setup.parent is not None
        self._task: asyncio.Task[Any] | None = None
        self._background: set[asyncio.Task[None]] = set()
        self._idle = asyncio.Event()
        self._idle.set()
        self._chips: tuple[str, ...] = ()
        self._closing = False
        self.host = Host(self, setup)
        self.host.inbox.on_change = self._inbox_changed
        self._extensions = Group(self.host)  # a feature may warn while it is being made
        self._extensions = Group(self.host, features)

    @property
    def extensions(self) -> Group:
        return self._extensions

    @property
    def running(self) -> bool:
        return self._task is not None

    @property
    def closed(self) -> bool:
        return self._closing

    async def start(self) -> None:
        """If this fails, the session is closed."""
        host = self.host
        try:
            chosen = host.log.latest(ModelChange)
            if chosen is None or chosen.model != host.model.label:
                host.use_model(host.model)
            await self.extensions.start()
        except BaseException:
            await self.close()
            raise

    async def open_helper(self, options: Options, frontend: Frontend, extension: Factory) -> "Session":
        """A helper shares the settings, the client and so the budget, and never has more rights."""
        host = self.host
        options = replace(
            options,
            save=host.options.save,
            functions=host.options.functions,
            withheld_tools=host.options.withheld_tools,
            added_folders=host.options.added_folders,
            read_only=options.read_only or host.read_only,
        )
        model = await host.client.catalog.resolve(options.model) if options.model else host.model
        log = Log.create(options.cwd, host.log.artifacts() if options.save else None, host.log.id)
        project = find_project(options.cwd)
        executables.distrust(project.root)
        setup = Setup(
            options, project, host.settings, host.client, log, model, frontend, host.call_places, host
        )
        helper = Session(setup, [extension, *self.extensions.helper_factories()])
        await helper.start()
        return helper

    async def set_mode(self, mode: Mode) -> None:
        await self.extensions.set_mode(mode)

    async def use_tool(self, name: str, arguments: dict[str, Any]) -> Output:
        return await calls.use_tool(self.host, self.extensions, name, arguments)

    def set_approval_mode(self, mode: str) -> None:
        self.host.settings.override(APPROVAL_MODE, APPROVAL_MODE.convert(mode))

    def background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._reap)
        return task

    def commands(self) -> dict[str, Command]:
        """The first to claim a name keeps it."""
        claimed: dict[str, Command] = {}
        for command in (*self.host.frontend.commands(), *self.extensions.commands()):
            claimed.setdefault(command.name, command)
        return dict(sorted(claimed.items()))

    def replay(self, prompts: int | None = None) -> Iterator[Event]:
        """The events of the history, or of its last few prompts."""
        entries = self.host.log.entries
        starts = [index for index, entry in enumerate(entries) if isinstance(message_in(entry), UserMessage)]
        for entry in entries[starts[-prompts] if prompts and len(starts) > prompts else 0 :]:
            yield from events_of(entry)

    async def submit(self, text: str, timing: Timing = Timing.STEER, attached: Content = ()) -> Switch | None:
        """Take a line from the user: run it if it is a command, else queue it for the model."""
        text = clean(text)
        if invocation := await self._parse_command(text):
            result = await self._run_command(*invocation)
            if not isinstance(result, Prompt):
                return result
            attached = (Text(result.attachment), *result.images, *attached)
        self.send(text, timing, attached)
        return None

    def send(self, text: str, timing: Timing = Timing.STEER, attached: Content = ()) -> None:
        """Queue text for the model, whatever it looks like."""
        self.host.inbox.push(UserMessage((Text(clean(text)), *attached)), timing)

    def abort(self) -> None:
        """Stop the running work, and hand queued typing back."""
        if self._task:
            self.interrupted = True
            self.restore_input()
            self._task.cancel()

    def restore_input(self, *, newest_only: bool = False) -> None:
        if typed := self.host.inbox.take_back(newest_only=newest_only):
            self.host.emit(InputRestored("\n\n".join(typed)))

    async def wait(self) -> Outcome:
        """Wait until the session is idle, and say how its last run ended."""
        while self._task:
            await self._idle.wait()
        return self.outcome

    async def close(self) -> None:
        if self._closing:
            return
        host = self.host
        self._closing = True
        self.abort()
        await self.wait()
        await self.extensions.close()
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        if not self._is_helper:
            await host.client.close()
        host.log.close()

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._background.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.host.warn(explain(error))

    async def _parse_command(self, text: str) -> tuple[Command, str] | None:
        if text.startswith(SHELL_ESCAPE) and SHELL_ESCAPE in self.commands():
            return self.commands()[SHELL_ESCAPE], text[1:].strip()
        match = re.fullmatch(r"/([\w:.-]+)(?:\s+(.*))?", text.strip(), re.DOTALL)
        if match is None:  # a path such as /etc/hosts is no command
            return None
        if match[1] not in self.commands():
            await self.extensions.ready()
        commands = self.commands()
        if match[1] not in commands:
            qualified = [name for name in commands if name.endswith(f":{match[1]}")]  # /pdf for /skill:pdf
            meant = qualified[0] if qualified else match[1]
            hint = did_you_mean(f"/{meant}", (f"/{name}" for name in commands))
            raise OmpError(f"There is no command /{match[1]}.{hint or ' See /help.'}")
        return commands[match[1]], match[2] or ""

    async def _run_command(self, command: Command, arguments: str) -> CommandResult:
        if not command.exclusive:
            return await command.run(arguments)
        if self._task:
            raise OmpError("That has to wait until the current work ends. Esc stops it.")
        results: list[CommandResult] = []

        async def work() -> None:
            results.append(await command.run(arguments))

        await asyncio.wait([self._start(work)])
        return results[0] if results else None

    def _inbox_changed(self) -> None:
        started = self._start_if_due()
        # A prompt that starts a run is delivered at once, and never shows as a chip.
        if not started and self.host.inbox.chips != self._chips:
            self._chips = self.host.inbox.chips
            self.host.emit(ChipsChanged(self._chips))

    def _start_if_due(self) -> bool:
        host = self.host
        if (
            self._task
            or self._closing
            or not (host.inbox.chips or (host.inbox.wants_turn and host.may_start_turn))
        ):
            return False
        self.interrupted = False
        self._start(self._converse)
        return True

    def _start(self, work: Callable[[], Awaitable[None]]) -> asyncio.Task[Any]:
        task = asyncio.ensure_future(work())
        self._task = task
        task.add_done_callback(self._finish)
        self._idle.clear()
        self.host.emit(RunStarted(self.host.log.id, self.host.model.selector))
        return task

    async def _converse(self) -> None:
        outcome: Outcome = "failed"
        try:
            await self._run_in_time()
            outcome = "done"
        except asyncio.CancelledError:
            outcome = "aborted"
            raise
        finally:
            await self.extensions.after_run(outcome)

    async def _run_in_time(self) -> None:
        seconds = self.host.options.max_seconds
        try:
            async with asyncio.timeout(seconds) as deadline:
                await self.extensions.ready()
                await loop.run(self.host, self.extensions)
        except TimeoutError:
            if not deadline.expired():
                raise
            raise OmpError(
                f"Stopped at the limit of --max-time {seconds:g} s. Continue with `omp chat -c`."
            ) from None

    def _finish(self, task: asyncio.Task[Any]) -> None:
        error = None if task.cancelled() else task.exception()
        self.outcome = "aborted" if task.cancelled() else "done"
        if error:
            self.outcome = "failed"
            self.interrupted = True
            self.restore_input()
        self._task = None
        self._idle.set()
        self.host.emit(RunEnded(self.outcome, explain(error) if error else ""))
        self._start_if_due()
