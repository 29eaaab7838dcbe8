"""Print mode: one prompt, the answer on stdout, everything else on stderr."""

import sys
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from omp.agent.answer import json_in
from omp.agent.command import Command
from omp.agent.events import Event, MessageAdded, Notice, RunEnded, Shown
from omp.agent.frontend import Frontend
from omp.agent.session import Session
from omp.base import jsonio
from omp.base.text import clean, printable
from omp.frontends.help import help_command
from omp.frontends.launch import Launch
from omp.frontends.signals import INTERRUPTED, run_until_signal
from omp.llm.messages import AssistantMessage, Text, ToolResult, text_of

if TYPE_CHECKING:
    from omp.frontends.render.renderer import Renderer

EXIT_CODES = {"done": 0, "failed": 1, "aborted": INTERRUPTED}


def run(launch: Launch, prompt: str, piped: str = "", *, as_json: bool) -> int:
    return run_until_signal(
        _run(launch, prompt, piped, Printer(as_json, holds_answer=launch.options.output_schema is not None))
    )


async def _run(launch: Launch, prompt: str, piped: str, printer: "Printer") -> int:
    async with launch.runtime() as runtime:
        session = await runtime.open(launch.options, printer)
        printer.session = session
        await session.submit(prompt, attached=(Text(clean(piped)),) if piped else ())
        outcome = await session.wait()
        if outcome == "done":
            printer.print_data()
    return 1 if printer.pipe_closed else EXIT_CODES[outcome]


class Printer(Frontend):
    """An answer is printed once it is whole: a retry could not take streamed text back."""

    session: Session
    """There once it is open."""

    def __init__(self, as_json: bool, *, holds_answer: bool) -> None:
        """With `holds_answer`, an answer may yet be corrected, so only `print_data` prints it."""
        self._holds_answer = holds_answer
        self._answer = ""
        self.pipe_closed = False
        self._as_json = as_json

    @cached_property
    def _aside(self) -> "Renderer":
        from omp.frontends.render.renderer import Renderer

        return Renderer.for_stream(sys.stderr, brief=True)

    def commands(self) -> Iterable[Command]:
        yield help_command(lambda: self.session, {})

    def on_event(self, event: Event) -> None:
        if self.pipe_closed:
            return
        try:
            self._print(event)
        except BrokenPipeError:
            self.pipe_closed = True
            if hasattr(self, "session"):
                self.session.abort()

    def print_data(self) -> None:
        if self._holds_answer and self._answer:
            data = json_in(self._answer)
            print(jsonio.dumps({"type": "answer", "data": data} if self._as_json else data), flush=True)

    def _print(self, event: Event) -> None:
        if isinstance(event, MessageAdded) and isinstance(event.message, AssistantMessage):
            self._answer = text_of(event.message.content)
        if self._as_json:
            print(jsonio.dumps(event), flush=True)
        match event:
            case Notice() | RunEnded("failed" | "aborted"):
                self._aside.on_event(event)
            case _ if self._as_json:
                pass
            case MessageAdded(AssistantMessage() as reply) if text := text_of(reply.content).strip("\n"):
                is_answer = not reply.calls and reply.stop_reason in ("stop", "length")
                if not (is_answer and self._holds_answer):
                    print(printable(text), file=sys.stdout if is_answer else sys.stderr, flush=True)
            case Shown(view) if view.style in ("plain", "markdown", "diff"):
                print(printable(f"{view.title}\n{view.body}".strip("\n")), flush=True)
            case Shown() | MessageAdded(ToolResult()):
                self._aside.on_event(event)
