"""The tools `retain`, `recall` and `reflect`."""

from typing import Annotated

from omp.agent.host import Host
from omp.agent.log.entries import message_in
from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.base.text import count
from omp.features.memory import intake, transcript
from omp.features.memory.backend import Backend
from omp.features.memory.item import BY_AGENT, Scope, listing
from omp.llm.messages import View

ITEMS = 10
ITEM_CHARACTERS = 3000


class RetainArguments(Arguments, frozen=True):
    text: str
    scope: Annotated[Scope, doc("global: a personal preference, for all projects")] = "project"


class Query(Arguments, frozen=True):
    query: str


class Retain(Tool[RetainArguments]):
    name = "retain"
    description = "Save one lasting fact, decision or preference to long-term memory, worded to stand alone."
    tier = "write"

    def __init__(self, backend: Backend, host: Host) -> None:
        self._backend = backend
        self._log = host.log

    def subject(self, arguments: RetainArguments) -> str:
        return f"for every project: {arguments.text}" if arguments.scope == "global" else arguments.text

    def access(self, arguments: RetainArguments) -> Access:
        """A global memory reaches every project, so no repository's text may plant one unseen."""
        return Access("exec", scope="global") if arguments.scope == "global" else Access("write")

    def preview(self, arguments: RetainArguments) -> View:
        return View(body=arguments.text)

    async def run(self, arguments: RetainArguments, context: ToolContext) -> Output:
        item = intake.new_note(arguments.text, BY_AGENT)
        recalled = [text for entry in self._log.entries for text in transcript.recalled_in(message_in(entry))]
        is_echo = item.text in recalled or not transcript.has_words(
            transcript.without_echoes(item.text, recalled)
        )
        if is_echo and arguments.scope == "project":
            return Output("That is in memory already.", "already known")
        await self._backend.retain([item], arguments.scope)
        return Output("Retained.", "retained")


class Recall(Tool[Query]):
    name = "recall"
    description = "Search memory of earlier sessions by keywords, identifiers or dates."
    tier = "read"

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def subject(self, arguments: Query) -> str:
        return arguments.query

    async def run(self, arguments: Query, context: ToolContext) -> Output:
        found = await self._backend.recall(arguments.query, ITEMS)
        return Output(
            listing(found, ITEM_CHARACTERS) or "No memory matches.",
            count(len(found), "memory", "memories"),
            details={transcript.RECALLED: [item.text for item in found]},
        )


class Reflect(Recall):
    name = "reflect"
    description = "Answer a question by reasoning over long-term memory, with sources. Slower than recall."

    async def run(self, arguments: Query, context: ToolContext) -> Output:
        reflection = await self._backend.reflect(arguments.query)
        recalled = [reflection.text, *(item.text for item in reflection.sources.values())]
        outcome = count(len(reflection.sources), "source")
        return Output(str(reflection), outcome, details={transcript.RECALLED: recalled})
