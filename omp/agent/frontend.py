"""What the core needs from a user interface."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from omp.agent.command import Command
from omp.agent.events import Event
from omp.llm.messages import ToolCall, View


class Option(Struct, frozen=True):
    key: str
    label: str
    shortcut: str = ""


class Question(Struct, frozen=True):
    title: str
    options: tuple[Option, ...] = ()
    detail: View | None = None
    free_text: str = ""
    """If the user may type an answer of their own: a hint that says what it will mean."""
    tool_call_id: str = ""
    """Set when the question is whether this call may run."""
    call: ToolCall | None = None
    """The call in question, in its final form."""


class Answer(Struct, frozen=True):
    """The key of the chosen option, or else what was typed."""

    key: str = ""
    text: str = ""


class Frontend:
    """The defaults describe a front end with nobody behind it."""

    interactive = False
    """Whether `ask` reaches a person."""
    allows_agent_turns = False
    """Whether a message that nobody typed may start a run in an idle session."""

    def commands(self) -> Iterable[Command]:
        """Those of the front end itself, such as `/exit`."""
        return ()

    def on_event(self, event: Event) -> None: ...

    async def ask(self, question: Question) -> Answer | None:
        """`None` means that the question was dismissed, and `OmpError` that it could not be asked."""
        return None

    async def edit(self, text: str) -> str | None:
        """Let the user change a longer text in their editor, if there is one."""
        return None

    async def unsaved_text(self, path: Path) -> str | None:
        """A file's content in the user's editor, which may be newer than the disk's."""
        return None
