"""Joins a session to the terminal."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from omp.agent.command import Command, Switch
from omp.agent.events import (
    ChipsChanged,
    Event,
    InputRestored,
    Notice,
    RunStarted,
    Shown,
    ToolStarted,
)
from omp.agent.frontend import Answer, Frontend, Question
from omp.agent.inbox import Timing
from omp.agent.session import SHELL_ESCAPE, Session
from omp.agent.settings import HIDE_THINKING, NOTIFY, TERMINAL_TITLE
from omp.base import paths, storage
from omp.base.errors import OmpError
from omp.base.ids import short_id
from omp.base.reporting import explain
from omp.base.tasks import uninterrupted
from omp.base.version import VERSION
from omp.frontends.help import help_command
from omp.frontends.launch import Launch
from omp.frontends.render.renderer import Renderer
from omp.frontends.render.style import CYAN, DIM, paint, summary
from omp.frontends.repl import clipboard, dropped, keys
from omp.frontends.repl.asking import Asker, on_behalf_of
from omp.frontends.repl.attention import Attention
from omp.frontends.repl.completion import InputCompleter
from omp.frontends.repl.echo import CommandEcho
from omp.frontends.repl.plain import PlainScreen
from omp.frontends.repl.screen import Screen
from omp.frontends.repl.status import StatusLine
from omp.frontends.repl.transcript import Transcript
from omp.llm.messages import View

if TYPE_CHECKING:
    from omp.api.runtime import Runtime

REPLAYED_PROMPTS = 3
MAX_CHIPS = 6
SYNONYMS = {"/clear": "/new", "/quit": "/exit"}
"""What other agents have taught people to type."""


class Repl(Frontend):
    interactive = True
    allows_agent_turns = True
    session: Session
    """There once `_opened` is set."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._runtime: Runtime | None = None
        self._opened = asyncio.Event()
        completer = InputCompleter(
            lambda: self.session.commands() if self._opened.is_set() else {}, launch.options.cwd
        )
        self.screen: Screen | PlainScreen
        if os.environ.get("TERM") == "dumb":
            self.screen = PlainScreen(self)
        else:
            self.screen = Screen(self, completer)
            keys.bind(self.screen)
        self._renderer = Renderer(self.screen.write, self.screen.width)
        self._tasks: set[asyncio.Task[None]] = set()
        self._status = StatusLine()
        self._attention = Attention(self.screen.tell_terminal, launch.options.cwd.name)
        self._transcript = Transcript(
            lambda: self.session.host, self._renderer.running_calls, self.screen.tell_terminal
        )
        self._switching_mode = asyncio.Lock()
        self._queued = False
        self._asker = Asker(self.screen, self._renderer, self._attention)
        self._echo = CommandEcho(self._renderer, lambda: self.busy)
        self._shell_escapes = 0

    async def run(self, prompt: str, *, pick: bool) -> None:
        """The prompt comes first, and takes input while the session opens behind it."""
        showing = asyncio.create_task(self.screen.run())
        try:
            await asyncio.sleep(0.01)
            await _warm("omp.api.runtime")
            self._runtime = self._launch.runtime()
            self._adopt(await self._runtime.open(self._launch.options, self))
            self._spawn(self._begin(prompt, pick))
            await asyncio.shield(showing)
        finally:
            self.screen.exit()
            await uninterrupted(self._shut_down(showing))

    async def _shut_down(self, showing: asyncio.Task[None]) -> None:
        """A closed terminal ends the input first, and its signal may come at any time after."""
        try:
            await showing
        finally:
            for task in self._tasks:
                task.cancel()
            if self._opened.is_set():
                await self._close()
            if self._runtime:
                await self._runtime.close()
        self._attention.close()
        self.screen.flush()

    async def _close(self) -> None:
        log = self.session.host.log
        saved = log.path
        await self.session.close()
        if saved and saved.exists():
            self.screen.write(["", paint(f"Resume with: omp chat -r {log.id[-12:]}", DIM)])

    # What the session asks of a front end

    def commands(self) -> Iterable[Command]:
        yield help_command(lambda: self.session, keys.MEANINGS)
        yield Command("exit", "Leave omp", self._exit)
        yield from self._transcript.commands()

    def on_event(self, event: Event) -> None:
        self._status.on_event(event)
        match event:
            case RunStarted():
                self._read_settings()
                self._spawn(self._animate())
            case ToolStarted():
                self._transcript.calls_back = 0
            case InputRestored(text):
                self.screen.restore(text)
            case ChipsChanged(chips):
                self._queued = bool(chips)
        self._attention.on_event(event)
        self._echo.render(event)
        self.screen.refresh()

    async def ask(self, question: Question) -> Answer | None:
        self._echo.show()
        return await self._asker.ask(question)

    async def edit(self, text: str) -> str | None:
        return await self.screen.edit(text)

    # What the screen asks of its owner

    @property
    def busy(self) -> bool:
        return self._opened.is_set() and self.session.host.running

    @property
    def runs_command(self) -> bool:
        return self._shell_escapes > 0 or self._renderer.runs("bash")

    # Each of these acts in a task, which keeps keys in the order of typing.

    def submit(self, text: str, timing: Timing, *, literal: bool = False) -> None:
        if literal:
            self._spawn(self._when_open(lambda: self.session.send(text, timing)))
        else:
            self._spawn(self._submit(text, timing))

    def abort(self) -> None:
        if not self._asker.browsing:
            self._spawn(self._when_open(lambda: self.session.abort()))

    def take_back(self) -> None:
        self._spawn(self._when_open(lambda: self.session.restore_input(newest_only=True)))

    def switch_mode(self) -> None:
        self._spawn(self._reporting(self._switch_mode))

    def print_call(self, *, again: bool) -> None:
        async def show() -> None:
            self.on_event(Shown(self._transcript.step_back(from_newest=not again)))

        self._spawn(self._reporting(show))

    def paste_image(self) -> None:
        self._spawn(self._reporting(self._paste_image))

    def live(self) -> list[str]:
        chips = self.session.host.inbox.chips if self._opened.is_set() else ()
        if not self._queued:  # the prompt that starts a run may wait a moment, but behind nothing
            chips = tuple(f"› {chip.partition(': ')[2]}" for chip in chips)
        rows = [paint(summary(chip, self.screen.width() - 1), CYAN) for chip in chips[:MAX_CHIPS]]
        if len(chips) > MAX_CHIPS:
            rows.append(paint(f"… and {len(chips) - MAX_CHIPS} more", DIM))
        return [*self._renderer.live(), "", *rows]

    def status(self) -> str:
        if not self._opened.is_set():
            return ""
        return self._status.text(self.session, self.screen.width() - 3)

    # The rest

    def _adopt(self, session: Session) -> None:
        self.session = session
        self._status = StatusLine()
        self._opened.set()
        host = session.host
        self._read_settings()
        self._attention.carry_on()
        place = paths.display(host.cwd)
        state = f"resumed {host.log.id[-12:]}" if host.log.messages else "/help lists commands and keys"
        self._renderer.gap()
        self._renderer.view(View(f"omp {VERSION} · {place} · {state}", style="line"))
        for event in session.replay(REPLAYED_PROMPTS):
            self._renderer.on_event(event)

    def _read_settings(self) -> None:
        settings = self.session.host.settings
        self._renderer.hide_thinking = settings[HIDE_THINKING]
        self._attention.notifies = settings[NOTIFY]
        self._attention.sets_title = settings[TERMINAL_TITLE]

    async def _begin(self, prompt: str, pick: bool) -> None:
        if pick:
            await self._submit("/resume", Timing.STEER)
        if prompt:
            await self._submit(prompt, Timing.STEER)
        await _warm("omp.llm.transport", "httpcore", "markdown_it")

    async def _when_open(self, action: Callable[[], None]) -> None:
        await self._opened.wait()
        action()

    async def _reporting(self, action: Callable[[], Awaitable[None]]) -> None:
        await self._opened.wait()
        try:
            await action()
        except (OmpError, OSError) as error:
            self.on_event(Notice("error", explain(error)))
        self.screen.refresh()

    async def _switch_mode(self) -> None:
        async with self._switching_mode:
            host = self.session.host
            await host.set_mode("default" if self.session.extensions.mode() == "plan" else "plan")

    async def _paste_image(self) -> None:
        data = await clipboard.image()
        if data is None:
            raise OmpError("The clipboard has no image. (On Linux, reading it needs wl-clipboard or xclip.)")
        path = self.session.host.log.artifacts() / f"pasted-{short_id()}.png"
        storage.write_private(path, data)
        assert isinstance(self.screen, Screen)
        self.screen.insert_word(f"{dropped.mention(paths.display(path))} ")

    async def _submit(self, text: str, timing: Timing) -> None:
        await self._opened.wait()
        if text in SYNONYMS and text[1:] not in self.session.commands():
            text = SYNONYMS[text]
        self._echo.waiting = text if text.startswith("/") else ""
        if text.startswith(SHELL_ESCAPE):
            self._shell_escapes += 1
        try:
            with on_behalf_of(text):
                if switch := await self.session.submit(text, timing):
                    await self._switch(switch)
        except Exception as error:
            self.on_event(Notice("error", explain(error)))
            if "\n" in text:  # a single line is one Up away; a long text should not seem lost
                self.screen.restore(text)
        if text.startswith(SHELL_ESCAPE):
            self._shell_escapes -= 1
        self._echo.waiting = ""
        self.screen.refresh()

    async def _switch(self, switch: Switch) -> None:
        assert self._runtime
        await self._runtime.switch(self.session, switch.path, self._adopt)
        if switch.prompt:
            self.session.send(switch.prompt)

    async def _exit(self, _: str) -> None:
        self.screen.exit()

    async def _animate(self) -> None:
        run = self._status.started
        while self.busy and run == self._status.started:
            self.screen.refresh()
            await asyncio.sleep(0.1)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


async def _warm(*modules: str) -> None:
    """Import in a thread, so that keys are still echoed."""
    for module in modules:
        await asyncio.to_thread(import_module, module)
