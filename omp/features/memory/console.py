"""Where a memory command's output goes, and whom it asks."""

from abc import ABC, abstractmethod

from omp.base import jsonio
from omp.base.errors import OmpError
from omp.base.text import cut_off, one_line
from omp.features.memory.item import Item
from omp.features.memory.relevance import Cue

RECALLED_ITEMS = 10
LISTED_ITEMS = 50
SHOWN_CHARACTERS = 1000


class Console(ABC):
    as_json = False

    @abstractmethod
    def result(self, text: str) -> None: ...

    @abstractmethod
    def remark(self, text: str) -> None: ...

    @abstractmethod
    def progress(self, text: str) -> None: ...

    @abstractmethod
    async def agrees(self, question: str) -> bool:
        """Raises `OmpError` if nobody answers."""

    @abstractmethod
    async def edit(self, text: str) -> str:
        """Raises `OmpError` if there is no editor."""

    async def confirm(self, question: str) -> None:
        """Return only with the user's consent."""
        if not await self.agrees(question):
            raise OmpError("Nothing was changed.")

    def items(self, items: list[Item], otherwise: str) -> None:
        if self.as_json:
            self.result(jsonio.dumps(items))
        elif items:
            self.result("\n".join(map(shown, items)))
        else:
            self.remark(otherwise)

    def matches(self, items: list[Item], query: str) -> None:
        if not self.as_json:
            cue = Cue(query)
            items = [cue.excerpt(item, SHOWN_CHARACTERS - 2) for item in items]
        self.items(items, "No memory matches.")


def shown(item: Item, *, whole: bool = False) -> str:
    text = item.text.strip() if whole else cut_off(item.text.strip(), SHOWN_CHARACTERS)
    return f"{item.id}  {one_line(item.origin, 300)}".strip() + "\n  " + text.replace("\n", "\n  ")
