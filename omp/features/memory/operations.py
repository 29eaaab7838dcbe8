"""What `omp memory ...` and `/memory ...` do."""

from abc import ABC, abstractmethod
from pathlib import Path

from omp.base import jsonio, storage
from omp.base.errors import OmpError
from omp.base.text import columns, count, cut_off, one_line
from omp.features.memory.backend import Backend
from omp.features.memory.item import BY_USER, Item, Scope

RECALLED_ITEMS = 10
LISTED_ITEMS = 50
SHOWN_CHARACTERS = 1000


class Console(ABC):
    """Where a command's output goes."""

    as_json = False

    @abstractmethod
    def result(self, text: str) -> None: ...

    @abstractmethod
    def remark(self, text: str) -> None: ...

    @abstractmethod
    def progress(self, text: str) -> None: ...

    @abstractmethod
    async def confirm(self, question: str) -> None:
        """Return only with the user's consent."""

    def items(self, items: list[Item], otherwise: str) -> None:
        if self.as_json:
            self.result(jsonio.dumps(items))
        elif items:
            self.result("\n".join(map(_shown, items)))
        else:
            self.remark(otherwise)

    def matches(self, items: list[Item]) -> None:
        self.items(items, "No memory matches.")


class Operations:
    def __init__(self, backend: Backend, console: Console, scope: Scope) -> None:
        self._backend = backend
        self._console = console
        self._scope = scope
        self._whose = "your global" if scope == "global" else "this project's"

    async def recall(self, query: str, limit: int) -> None:
        self._console.matches(await self._backend.recall(query, limit))

    async def retain(self, text: str) -> None:
        from omp.features.memory import intake

        item = intake.new_note(text, BY_USER)
        await self._backend.retain([item], self._scope)
        await self._backend.settle(self._console.progress)
        masked = "" if item.text == text.strip() else ", with its secrets masked"
        self._console.result(f"Retained {item.id}{masked}.")

    async def reflect(self, question: str) -> None:
        self._console.progress("Reflecting…")
        reflection = await self._backend.reflect(question)
        as_data = {"text": reflection.text, "sources": reflection.sources}
        self._console.result(jsonio.dumps(as_data) if self._console.as_json else str(reflection))

    async def status(self) -> None:
        status = await self._backend.status()
        rows = [[name, f"{value:,}" if isinstance(value, int) else value] for name, value in status.items()]
        self._console.result(jsonio.dumps(status) if self._console.as_json else columns(rows))

    async def view(self) -> None:
        if briefing := self._backend.briefing():
            self._console.result(briefing)
        else:
            latest = await self._backend.items(self._scope, RECALLED_ITEMS)
            self._console.items(latest[::-1], f"There is nothing in {self._whose} memory yet.")

    async def list(self, limit: int) -> None:
        items = await self._backend.items(self._scope, limit + 1)
        self._console.items(items[::-1][:limit], f"There is nothing in {self._whose} memory yet.")
        if len(items) > limit:
            self._console.remark(f"These are the latest {limit:,}. Raise --limit to see more.")

    async def forget(self, name: str) -> None:
        if not await self._backend.forget(name, self._scope):
            hint = "" if self._scope == "global" else " A global one needs --global."
            raise OmpError(f"There is no `{one_line(name, 40)}` in {self._whose} memory.{hint}")
        self._console.remark(f"Forgot {name}.")

    async def clear(self) -> None:
        await self._console.confirm(f"Delete all of {self._whose} memory{self._backend.sharing}?")
        await self._backend.clear(self._scope, self._console.progress)
        self._console.remark(f"Cleared {self._whose} memory.")

    async def sync(self) -> None:
        self._console.remark(await self._backend.sync(self._console.progress))

    async def import_file(self, path: Path) -> None:
        from omp.features.memory import intake

        await self.import_text(storage.read_text(path, intake.MAX_IMPORT_BYTES), str(path))

    async def import_text(self, text: str, name: str) -> None:
        import asyncio

        from omp.features.memory import intake

        self._console.progress(f"Reading {name}…")
        items = await asyncio.to_thread(intake.parse_import, text, name)
        amount = count(len(items), "memory", "memories")
        self._console.progress(f"Storing {amount}…")
        await self._backend.retain(items, self._scope)
        await self._backend.settle(self._console.progress)
        self._console.remark(f"Imported {amount}.")

    async def export(self, path: Path | None) -> None:
        if path and not path.parent.is_dir():
            raise OmpError(f"There is no folder {path.parent}. Create it first.")
        if path and path.exists():
            await self._console.confirm(f"Overwrite {path}?")
        items = await self._backend.items(self._scope)
        lines = "".join(jsonio.dumps(item) + "\n" for item in items)
        if path:
            storage.replace_file(path, lines.encode(), 0o600)
            self._console.remark(f"Exported {count(len(items), 'memory', 'memories')} to {path}.")
        elif items:
            self._console.result(lines.removesuffix("\n"))


def _shown(item: Item) -> str:
    text = cut_off(item.text.strip(), SHOWN_CHARACTERS)
    return f"{item.id}  {one_line(item.origin)}\n  " + text.replace("\n", "\n  ")
