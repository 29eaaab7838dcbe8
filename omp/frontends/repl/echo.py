"""Heading a command's output with its line. One that only makes a prompt is shown on delivery instead."""

from collections.abc import Callable

from omp.agent.events import Event, MessageAdded, Notice, RunEnded, Shown
from omp.base import secrets
from omp.frontends.render.renderer import Renderer
from omp.llm.messages import UserMessage


class CommandEcho:
    def __init__(self, renderer: Renderer, is_busy: Callable[[], bool]) -> None:
        self.waiting = ""
        """The line of the running command, until that has output."""
        self._renderer = renderer
        self._is_busy = is_busy
        self._echoed = ""

    def render(self, event: Event) -> None:
        match event:
            case Notice() | Shown() | RunEnded("failed" | "aborted"):
                self.show()
            case MessageAdded(UserMessage() as message):
                is_on_screen = message.typed == self._echoed
                self._echoed = ""
                if is_on_screen:
                    return
        self._renderer.on_event(event)

    def show(self) -> None:
        if line := self.waiting:
            self.waiting = ""
            self._echoed = "" if self._is_busy() else line
            self._renderer.prompt(secrets.mask(line))
