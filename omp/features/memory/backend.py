"""What every memory backend does, and what it is given."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from omp.base.errors import OmpError
from omp.base.settings.layers import Settings
from omp.base.text import one_line, prompt_beside
from omp.features.memory.item import Item, Scope, framed
from omp.features.memory.relevance import Cue
from omp.features.memory.settings import BACKEND, BACKENDS
from omp.features.memory.traces import Traces
from omp.features.memory.wording import contains

if TYPE_CHECKING:
    from omp.agent.log.log import Log

Report = Callable[[str], None]

REFLECTED_ITEMS = 20
NOTHING_KNOWN = "Memory holds nothing about that."


class BadAnswer(OmpError):
    """The model is there, but could not deal with this question."""


class SideModel(Protocol):
    """The `smol` model."""

    async def room(self) -> int:
        """How many characters one question may have."""

    async def ask(self, system: str, question: str) -> str: ...


class Services(Struct, frozen=True):
    settings: Settings
    model: SideModel
    warn: Report
    is_attended: bool = False
    """Someone is at a prompt, so the process will last long enough for a model to work beside it."""


class Erasure(Struct, frozen=True):
    """Something to take out of memory."""

    scope: Scope
    items: list[Item]
    traces: Traces
    """They find it within turns, facts and files."""
    text: str
    replacement: Item | None = None
    keep: bool = False
    """The items are only no longer served, so that a wrong guess or a model's mistake loses nothing."""


class Reflection(Struct, frozen=True):
    text: str
    sources: dict[int, Item]
    """By the numbers with which the text cites them."""

    def __str__(self) -> str:
        lines = (f"[{n}] {item.id} ({item.origin}) {one_line(item.text)}" for n, item in self.sources.items())
        return "\n".join([self.text, "", *lines]).strip()


def silently(text: str) -> None:
    """Progress that nobody is waiting for."""


class Backend(ABC):
    """Items arrive scrubbed; a backend scrubs the queries that it passes on.

    The abstract methods and `forget` are enough. The others are built on them, and may be done better.
    """

    folder: Path | None = None
    """Files that the model may read."""
    recalls_unasked = True
    retains_unasked = True
    receipt = "Retained"
    """What is true of an item once `retain` returns."""
    sharing = ""
    """Who else a deletion affects, as the end of a question."""

    def __init__(self, services: Services) -> None:
        self.settings = services.settings
        self.model = services.model
        self.warn = services.warn
        self.is_attended = services.is_attended

    @abstractmethod
    async def retain(self, items: list[Item], scope: Scope) -> None:
        """Put items safely on disk, without waiting for a server or a model."""

    @abstractmethod
    async def recall(self, query: str, limit: int) -> list[Item]:
        """The project's and the global items that match, best first."""

    @abstractmethod
    async def items(self, scope: Scope, limit: int | None = None) -> list[Item]:
        """The latest items, or all of them, oldest first."""

    @abstractmethod
    async def clear(self, scope: Scope, progress: Report) -> None: ...

    @abstractmethod
    async def status(self) -> dict[str, str | int]:
        """Facts to show, among them a `location`, and a `problem` if there is one."""

    async def candidates(self, cue: Cue) -> list[Item]:
        """A few items that may bear on a cue, quickly. The caller judges them."""
        return await self.recall(cue.query, REFLECTED_ITEMS)

    async def rules(self) -> list[Item]:
        """The global ones and the project's, oldest first."""
        return [
            item for item in await self.items("global") + await self.items("project") if item.kind == "rule"
        ]

    async def find(self, name: str, scope: Scope) -> Item | None:
        return next((item for item in await self.items(scope) if item.id == name), None)

    async def containing(self, text: str, scope: Scope) -> list[Item]:
        return [item for item in await self.items(scope) if contains(item.text, text)]

    async def grounds(self, item: Item) -> list[Item]:
        """The text that a model drew an item from, and its summary of that."""
        return []

    def file_lines(self) -> list[Item]:
        """What stands in the backend's files, as items without an id."""
        return []

    async def edit(self, old: Item, new: Item) -> bool:
        """Change an item in place, if the backend has a way. Otherwise it is retained anew and erased."""
        return False

    async def forget(self, name: str, scope: Scope) -> bool:
        """Remove the item with this id; false if the scope has none. The plain `erase` calls it."""
        raise NotImplementedError

    async def erase(self, erasure: Erasure) -> None:
        for item in erasure.items:
            await self.forget(item.id, erasure.scope)

    async def confirm(self, item: Item, scope: Scope, progress: Report) -> bool:
        """Whether an item that was just retained is stored, and not still on its way."""
        await self.settle(progress)
        return True

    def proposed_skills(self) -> dict[str, str]:
        """The pages that wait for the user's word, by name."""
        return {}

    def judge_skill(self, name: str, page: str, *, accepted: bool) -> None: ...

    async def reflect(self, question: str, recall: Callable[[str, int], Awaitable[list[Item]]]) -> Reflection:
        """Have the model answer from what `recall` finds."""
        from omp.features.memory.scrub import scrub

        found = await recall(question, REFLECTED_ITEMS)
        if not found:
            return Reflection(NOTHING_KNOWN, {})
        room = await self.model.room()
        cue = Cue(question)
        offered = dict(enumerate(found, start=1))
        size = room * 3 // 4 // len(found)
        memories = "\n".join(f"[{n}] ({it.origin}) {cue.excerpt(it, size).text}" for n, it in offered.items())
        request = f"{framed(memories)}\n\nQuestion: {scrub(question)[: room // 8]}"
        answer = await self.model.ask(prompt_beside(__file__, "reflection"), request)
        cited = re.findall(r"\d+", " ".join(re.findall(r"\[[\d, ]+\]", answer)))
        return Reflection(answer, {n: item for n, item in offered.items() if str(n) in cited} or offered)

    async def sync(self, progress: Report) -> str:
        """Do all pending work now, and say what was done."""
        await self.settle(progress)
        return "Memory is up to date."

    def briefing(self) -> str:
        """What the model should know from the start."""
        return ""

    async def settle(self, progress: Report) -> None:
        """Finish the work on what was retained. A failure only warns: the work is kept for later."""

    def follow(self, log: "Log", *, flush: bool = False) -> None:
        """The conversation began or went on. With `flush`, none of it may be held back for later."""

    async def work(self) -> None:
        """Run beside a conversation, until done or cancelled."""

    async def close(self) -> None: ...


def require_memory(settings: Settings) -> None:
    if settings[BACKEND] == "off":
        raise OmpError(
            "Memory is off. Turn it on with `omp config set memory.backend local` (or `hindsight`)."
        )


def open_backend(services: Services) -> Backend:
    require_memory(services.settings)
    module, _, name = BACKENDS[services.settings[BACKEND]].partition(":")
    backend: Backend = getattr(import_module(f"omp.features.memory.{module}"), name)(services)
    return backend
