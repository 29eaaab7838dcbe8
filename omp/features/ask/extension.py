"""The `ask` tool."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from omp.agent.extension import Extension
from omp.agent.frontend import Option, Question
from omp.agent.host import Host
from omp.agent.tool import Arguments, Output, Tool, ToolContext


class AskArguments(Arguments, frozen=True):
    question: str
    options: tuple[str, ...] = ()


class Ask(Tool[AskArguments]):
    name = "ask"
    description = (
        "Ask the user a question that only they can answer, and wait. Give options if you can; they may "
        "also type."
    )
    tier = "read"

    def __init__(self, host: Host) -> None:
        self._host = host

    def subject(self, arguments: AskArguments) -> str:
        return arguments.question

    async def run(self, arguments: AskArguments, context: ToolContext) -> Output:
        options = tuple(Option(text, text) for text in arguments.options)
        answer = await self._host.ask(Question(arguments.question, options, free_text="your own answer"))
        if answer is None:
            return Output("The user did not answer.", "no answer")
        return Output(answer.key or answer.text, answer.key or answer.text)


class Asking(Extension):
    @cached_property
    def _ask(self) -> Ask:
        return Ask(self.host)

    def tools(self) -> Iterable[Tool[Any]]:
        return [self._ask] if self.host.frontend.interactive else []
