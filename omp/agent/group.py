"""Several extensions that act as one, always in the same order."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from omp.agent.command import Command
from omp.agent.events import Event, Outcome
from omp.agent.extension import Extension
from omp.agent.frontend import Question
from omp.agent.host import Host
from omp.agent.log.entries import Entry
from omp.agent.options import Options
from omp.agent.permissions import Concern, Mode
from omp.agent.tool import Output, Tool, ToolUse
from omp.base.reporting import explain
from omp.llm.failures import ModelError
from omp.llm.messages import AssistantMessage, UserMessage
from omp.llm.reply import Delta

Factory = Callable[[Host], Extension | None]
"""An extension's class, or a function that makes one if the session needs it."""


class Group(Extension):
    def __init__(self, host: Host, factories: Iterable[Factory] = ()) -> None:
        super().__init__(host)
        self._members = tuple(member for factory in factories if (member := factory(host)))

    def helper_factories(self) -> list[Factory]:
        return [member.for_helper for member in self._members]

    def for_next_session(self, options: Options) -> Options:
        for member in self._members:
            options = member.for_next_session(options)
        return options

    def tools(self) -> Iterable[Tool[Any]]:
        return [tool for member in self._members for tool in member.tools()]

    def loaded_tools(self) -> Iterable[str]:
        return [name for member in self._members for name in member.loaded_tools()]

    def commands(self) -> Iterable[Command]:
        return [command for member in self._members for command in member.commands()]

    def prompt(self) -> str:
        return "\n\n".join(section for member in self._members if (section := member.prompt()))

    def status(self) -> str:
        return " · ".join(words for member in self._members if (words := member.status()))

    def readable(self) -> Iterable[Path]:
        return [path for member in self._members for path in member.readable()]

    def source_folders(self, kind: str) -> Iterable[Path]:
        return [path for member in self._members for path in member.source_folders(kind)]

    def changes_unnamed_files(self) -> bool:
        return any(member.changes_unnamed_files() for member in self._members)

    def writes_in_background(self) -> bool:
        return any(member.writes_in_background() for member in self._members)

    def changed_files(self) -> Iterable[Path]:
        return [path for member in self._members for path in member.changed_files()]

    def mode(self) -> Mode:
        return "plan" if any(member.mode() == "plan" for member in self._members) else "default"

    async def set_mode(self, mode: Mode) -> None:
        for member in self._members:
            await member.set_mode(mode)

    async def start(self) -> None:
        for member in self._members:
            await member.start()

    async def ready(self) -> None:
        for member in self._members:
            await member.ready()

    async def admit(self, message: UserMessage) -> None:
        for member in self._members:
            await member.admit(message)

    def on_prompt(self, message: UserMessage) -> UserMessage:
        for member in self._members:
            message = member.on_prompt(message)
        return message

    async def before_request(self) -> None:
        for member in self._members:
            await member.before_request()

    def on_delta(self, delta: Delta) -> None:
        for member in self._members:
            member.on_delta(delta)

    def on_reply(self, reply: AssistantMessage) -> None:
        for member in self._members:
            member.on_reply(reply)

    async def on_error(self, error: ModelError) -> bool:
        for member in self._members:
            if await member.on_error(error):
                return True
        return False

    async def before_tool(self, use: ToolUse) -> ToolUse:
        for member in self._members:
            use = await member.before_tool(use)
        return use

    async def concerns(self, use: ToolUse) -> Iterable[Concern]:
        return [concern for member in self._members for concern in await member.concerns(use)]

    async def before_question(self, question: Question) -> None:
        for member in self._members:
            await member.before_question(question)

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        for member in self._members:
            output = await member.after_tool(use, output)
        return output

    async def after_turn(self, reply: AssistantMessage) -> None:
        for member in self._members:
            await member.after_turn(reply)

    async def after_run(self, outcome: Outcome) -> None:
        for member in self._members:
            await member.after_run(outcome)

    async def before_rewind(self, entries: Sequence[Entry]) -> None:
        for member in self._members:
            await member.before_rewind(entries)

    async def reminders(self) -> list[str]:
        """What each member says before a cut. They are kept apart, so that each can get a fair share."""
        return [text for member in self._members if (text := await member.before_cut())]

    async def before_cut(self) -> str:
        return "\n\n".join(await self.reminders())

    def on_event(self, event: Event) -> None:
        for member in self._members:
            member.on_event(event)

    async def close(self) -> None:
        for member in reversed(self._members):
            try:
                await member.close()
            except Exception as error:
                self.host.warn(explain(error))
