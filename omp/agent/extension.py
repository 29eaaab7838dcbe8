"""How a feature plugs in."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from omp.agent.command import Command
from omp.agent.events import Event, Outcome
from omp.agent.frontend import Question
from omp.agent.host import Host
from omp.agent.log.entries import Entry
from omp.agent.options import Options
from omp.agent.permissions import Concern, Mode
from omp.agent.tool import Output, Tool, ToolUse
from omp.llm.failures import ModelError
from omp.llm.messages import AssistantMessage, UserMessage
from omp.llm.reply import Delta


class Restart(Exception):
    """Raised by `on_delta` or `on_reply` to drop the reply, deliver the inbox and ask again."""


class Extension:
    """Override what the feature needs. Extensions are called in the order that `api/lineup.py` lists them."""

    def __init__(self, host: Host) -> None:
        self.host = host

    def for_helper(self, host: Host) -> "Extension | None":
        """What a subagent or the advisor gets of this extension: by default, an instance of its own."""
        return type(self)(host)

    def for_next_session(self, options: Options) -> Options:
        """Amend how the session that `/new` starts is opened."""
        return options

    def tools(self) -> Iterable[Tool[Any]]:
        """Asked before each request, so return instances that you keep."""
        return ()

    def loaded_tools(self) -> Iterable[str]:
        """The deferred tools that requests carry by now, in the order of their loading."""
        return ()

    def commands(self) -> Iterable[Command]:
        return ()

    def prompt(self) -> str:
        """A section of the system prompt. Any change to it costs the provider's prompt cache."""
        return ""

    def status(self) -> str:
        """A word or two for the status line."""
        return ""

    def readable(self) -> Iterable[Path]:
        """Paths outside the project that tools may read without asking."""
        return ()

    def source_folders(self, kind: str) -> Iterable[Path]:
        """More folders that hold definitions of a kind, such as `skills`."""
        return ()

    def changes_unnamed_files(self) -> bool:
        """Whether it may change files in the wake of a call, as a formatter does."""
        return False

    def writes_in_background(self) -> bool:
        """Whether something that it started may change files while no call runs, as a job does."""
        return False

    def changed_files(self) -> Iterable[Path]:
        """What it knows the latest run to have changed, beyond the files that tools reported."""
        return ()

    def mode(self) -> Mode:
        """The session is read-only while any extension says `plan`."""
        return "default"

    async def set_mode(self, mode: Mode) -> None: ...

    async def start(self) -> None:
        """The session is open. The user is waiting: put slow work in `host.background`."""

    async def ready(self) -> None:
        """Wait for background start-up work that a run or a command depends on."""

    async def admit(self, message: UserMessage) -> None:
        """The user's message is due, and still in the inbox. `OmpError` ends the run and hands it back."""

    def on_prompt(self, message: UserMessage) -> UserMessage:
        """The user's message is about to be logged; log context ahead of it, or attach to it."""
        return message

    async def before_request(self) -> None:
        """May add to the log, or raise `OmpError` to end the run."""

    def on_delta(self, delta: Delta) -> None: ...

    def on_reply(self, reply: AssistantMessage) -> None:
        """A reply is whole, and not yet logged or acted on."""

    async def on_error(self, error: ModelError) -> bool:
        """A request failed for good. Return true if the cause is removed and it should be sent again."""
        return False

    async def before_tool(self, use: ToolUse) -> ToolUse:
        """Return the call, perhaps amended, or raise `OmpError` to block it."""
        return use

    async def concerns(self, use: ToolUse) -> Iterable[Concern]:
        """Reasons why the user should be asked about a call, in its final form. `OmpError` refuses it."""
        return ()

    async def before_question(self, question: Question) -> None:
        """The user is about to be asked. `OmpError` refuses the call that the question is about."""

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        return output

    async def after_turn(self, reply: AssistantMessage) -> None:
        """A reply and the results of its calls are in the log."""

    async def after_run(self, outcome: Outcome) -> None: ...

    async def before_rewind(self, entries: Sequence[Entry]) -> None:
        """What these entries did is about to be taken back: stop whatever of it still runs."""

    async def before_cut(self) -> str:
        """Old messages are about to leave the context. Return what the model must still know."""
        return ""

    def on_event(self, event: Event) -> None: ...

    async def close(self) -> None: ...
