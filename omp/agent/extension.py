"""How a feature plugs in."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Self

from omp.agent.command import Command
from omp.agent.events import Event, Outcome
from omp.agent.tool import Output, Tool, ToolUse
from omp.llm.failures import ModelError
from omp.llm.messages import AssistantMessage, UserMessage
from omp.llm.reply import Delta

if TYPE_CHECKING:
    from typing import Any

    from omp.agent.host import Host


class Restart(Exception):
    """Raised by `on_delta` or `on_reply` to drop the reply, deliver the inbox and ask again."""


class Extension:
    """Override what the feature needs. Extensions are called in the order that `app.py` lists them."""

    def __init__(self, host: "Host") -> None:
        self.host = host

    @cached_property
    def above(self) -> Self | None:
        """In a helper agent: this same feature in its parent's session."""
        parent = self.host.options.parent
        theirs = parent.extensions if parent else []
        return next((each for each in theirs if isinstance(each, type(self))), None)

    def tools(self) -> "Iterable[Tool[Any]]":
        """Asked before each request, so return instances that you keep."""
        return ()

    def commands(self) -> Iterable[Command]:
        return ()

    def prompt(self) -> str:
        """A section of the system prompt. Any change to it costs the provider's prompt cache."""
        return ""

    def status(self) -> str:
        """A word or two for the status line."""
        return ""

    async def start(self) -> None:
        """The session is open. The user is waiting: put slow work in `host.background`."""

    async def ready(self) -> None:
        """Wait for background start-up work that a run or a command depends on."""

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

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        return output

    async def after_turn(self, reply: AssistantMessage) -> None:
        """A reply and the results of its calls are in the log."""

    async def after_run(self, outcome: Outcome) -> None: ...

    async def before_cut(self) -> str:
        """Old messages are about to leave the context. Return what the model must still know."""
        return ""

    def on_event(self, event: Event) -> None: ...

    async def close(self) -> None: ...
