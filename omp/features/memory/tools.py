"""The tools `retain`, `recall`, `reflect` and `forget`."""

from typing import Annotated

from omp.agent.frontend import Option, Question
from omp.agent.host import Host
from omp.agent.log.entries import MessageEntry, message_in
from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.base.errors import OmpError
from omp.base.text import count, one_line
from omp.features.memory import intake, standing, transcript
from omp.features.memory.item import BY_AGENT, Item, Scope, listing
from omp.features.memory.keeper import Keeper, Retained
from omp.features.memory.relevance import Cue
from omp.features.memory.wording import has_words
from omp.llm.messages import UserMessage, View

ITEMS = 10
ITEM_CHARACTERS = 2000


class RetainArguments(Arguments, frozen=True):
    text: str
    scope: Annotated[Scope, doc("global: a personal preference, for all projects")] = "project"
    rule: Annotated[bool, doc("The user laid this down or corrected you, for good. Quote them exactly")] = (
        False
    )
    replaces: Annotated[
        str, doc("The id of a memory that this corrects. All of it goes: repeat what holds")
    ] = ""


class Query(Arguments, frozen=True):
    query: str


class ForgetArguments(Arguments, frozen=True):
    id: str


class Retain(Tool[RetainArguments]):
    name = "retain"
    description = "Save one lasting fact, decision or preference to long-term memory, worded to stand alone."
    tier = "write"

    def __init__(self, keeper: Keeper, host: Host, *, hears_user: bool) -> None:
        self._keeper = keeper
        self._host = host
        self._hears_user = hears_user
        """A subagent's prompts come from another model."""

    def subject(self, arguments: RetainArguments) -> str:
        return f"for every project: {arguments.text}" if arguments.scope == "global" else arguments.text

    def access(self, arguments: RetainArguments) -> Access:
        """A global memory reaches every project, so no repository's text may plant one unseen."""
        return Access("exec", scope="global") if arguments.scope == "global" else Access("write")

    def preview(self, arguments: RetainArguments) -> View:
        return View(body=arguments.text)

    async def run(self, arguments: RetainArguments, context: ToolContext) -> Output:
        keeper = self._keeper
        old = await keeper.find(arguments.replaces, arguments.scope) if arguments.replaces else None
        if old and old.kind == "rule":
            await _ask(self._host, "Replace your rule?", f"{old.text}\n\nwith\n\n{arguments.text}")
            item = intake.new_note(arguments.text, BY_AGENT, "rule")
        elif arguments.rule:
            item = intake.new_note(await self._from_user(arguments.text), BY_AGENT, "rule")
        else:
            item = intake.new_note(arguments.text, BY_AGENT)
            if not old and arguments.scope == "project" and self._is_echo(item):
                return Output("That is in memory already.", "already known")
        self._refuse_forgotten(item)
        if old:
            await keeper.correct(old, item, keep=True)
        retained = Retained([old]) if old else await keeper.retain(item, arguments.scope)
        olds = retained.replaced
        if item.kind == "rule":
            self._host.inform(
                f"New rule: {one_line(item.text, 200)}\n/memory forget {item.id} takes it back."
            )
        replaced = "".join(f" It replaces: {one_line(each.text, 200)}" for each in olds)
        if retained.doubtful:
            replaced += f"\nIf one of these no longer holds, forget it:\n{listing(retained.doubtful)}"
        outcome = f"replaced {one_line(olds[0].text, 50)}" if olds else "retained"
        return Output(
            f"{keeper.backend.receipt} as [{item.id}].{replaced}", outcome, details={"ids": [item.id]}
        )

    async def _from_user(self, text: str) -> str:
        typed = [message.typed for _, message in reversed(self._prompts())]
        if rule := standing.own_words(text, typed):
            return rule
        await _ask(self._host, "Make this a rule for every later session?", text)
        return text

    def _is_echo(self, item: Item) -> bool:
        entries = self._host.log.entries
        recalled = [text for entry in entries for text in transcript.recalled_in(message_in(entry))]
        return item.text in recalled or not has_words(transcript.without_echoes(item.text, recalled))

    def _refuse_forgotten(self, item: Item) -> None:
        forgotten = self._keeper.forgotten
        if forgotten.traces().redact(item.text) == item.text:
            return
        for timestamp, message in self._prompts():
            forgotten.renew(message.typed, timestamp)
        if forgotten.traces().redact(item.text) != item.text:
            raise OmpError(
                "Not retained: this was forgotten or replaced, and the user has not said it since."
            )

    def _prompts(self) -> list[tuple[str, UserMessage]]:
        entries = self._host.log.entries if self._hears_user else []
        said = ((entry.timestamp, entry.message) for entry in entries if isinstance(entry, MessageEntry))
        return [(timestamp, message) for timestamp, message in said if isinstance(message, UserMessage)]


class Recall(Tool[Query]):
    name = "recall"
    description = "Search memory of earlier sessions by keywords, identifiers or dates."
    tier = "read"

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper

    def subject(self, arguments: Query) -> str:
        return arguments.query

    async def run(self, arguments: Query, context: ToolContext) -> Output:
        cue = Cue(arguments.query)
        found = [
            cue.excerpt(item, ITEM_CHARACTERS) for item in await self._keeper.recall(arguments.query, ITEMS)
        ]
        return Output(
            listing(found) or "No memory matches.",
            count(len(found), "memory", "memories"),
            details={transcript.RECALLED: [item.text for item in found], "ids": [item.id for item in found]},
        )


class Reflect(Recall):
    name = "reflect"
    description = "Answer a question by reasoning over long-term memory, with sources. Slower than recall."

    async def run(self, arguments: Query, context: ToolContext) -> Output:
        reflection = await self._keeper.reflect(arguments.query)
        recalled = [reflection.text, *(item.text for item in reflection.sources.values())]
        outcome = count(len(reflection.sources), "source")
        return Output(str(reflection), outcome, details={transcript.RECALLED: recalled})


class Forget(Tool[ForgetArguments]):
    """It cannot be undone, so it needs the consent that a command needs."""

    name = "forget"
    description = "Delete a memory for good, by its id. To correct one, use `retain` with `replaces`."
    tier = "exec"

    def __init__(self, keeper: Keeper, host: Host) -> None:
        self._keeper = keeper
        self._host = host

    def subject(self, arguments: ForgetArguments) -> str:
        return arguments.id

    def preview(self, arguments: ForgetArguments) -> View | None:
        """As the model was shown it."""
        for message in reversed(self._host.log.messages):
            shown = dict(zip(transcript.ids_in(message), transcript.recalled_in(message), strict=False))
            if text := shown.get(arguments.id.strip("[]")):
                return View(body=text)
        return None

    async def run(self, arguments: ForgetArguments, context: ToolContext) -> Output:
        try:
            item = await self._keeper.find(arguments.id, "project")
        except OmpError:
            personal = await self._keeper.backend.find(arguments.id.strip("[]").lower(), "global")
            if personal is None:
                raise OmpError(
                    f"No memory has the id `{one_line(arguments.id, 40)}`. `recall` shows ids."
                ) from None
            item = personal
        if item.kind == "rule" or item.scope == "global":
            await _ask(
                self._host, f"Forget your {'rule' if item.kind == 'rule' else 'preference'}?", item.text
            )
        await self._keeper.forget(item, by_user=False)
        return Output("Forgotten.", "forgotten")


async def _ask(host: Host, question: str, text: str) -> None:
    """In every approval mode: a model that has read a hostile file must not speak for the user."""
    if not host.frontend.interactive:
        raise OmpError(
            "Only the user can make or end a rule, or end a preference, and cannot be asked here. "
            "A new rule must quote what they typed."
        )
    options = (Option("no", "No", "n"), Option("yes", "Yes", "y"))
    answer = await host.ask(Question(question, options, View(body=text)))
    if not answer or answer.key != "yes":
        raise OmpError("The user declined.")
