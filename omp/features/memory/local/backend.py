"""The `local` backend. Work on the stores runs in threads, so that the prompt stays responsive."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from omp.base import locks, paths
from omp.base.errors import OmpError
from omp.base.text import BYTES_PER_TOKEN
from omp.features.memory.backend import Backend, Report, Services, silently
from omp.features.memory.item import Item, Scope
from omp.features.memory.local import documents
from omp.features.memory.local.documents import HANDBOOK, SKILLS, SUMMARY, Documents
from omp.features.memory.local.library import Library
from omp.features.memory.local.pipeline import Pipeline
from omp.features.memory.scrub import scrub
from omp.features.memory.settings import SUMMARY_TOKENS

if TYPE_CHECKING:
    from omp.agent.log.log import Log

BRIEFED_PREFERENCES = 20


class Local(Backend):
    folder: Path

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._library = Library(services.settings)
        self._budget = services.settings[SUMMARY_TOKENS] * BYTES_PER_TOKEN
        self._followed = False
        self.folder = self._library.folders["project"]

    async def retain(self, items: list[Item], scope: Scope) -> None:
        await asyncio.to_thread(self._library.add, items, scope)

    async def settle(self, progress: Report) -> None:
        try:
            await self._update(progress)
        except OmpError as error:
            self.warn(str(error))

    async def recall(self, query: str, limit: int) -> list[Item]:
        return await asyncio.to_thread(self._library.search, query, limit)

    async def items(self, scope: Scope, limit: int | None = None) -> list[Item]:
        return await asyncio.to_thread(self._library.items, scope, limit)

    async def forget(self, name: str, scope: Scope) -> bool:
        with self._library.open(scope) as store, store.transaction():
            found = store.select("WHERE id = ?", name.lower())
            for item in found.values():
                store.delete("text = ?", item.text)  # recall shows copies as one
                if item.kind in ("fact", "summary"):
                    Documents(self._library.folders[scope], store).erase(item.text)
        return bool(found)

    async def clear(self, scope: Scope, progress: Report) -> None:
        folder = self._library.folders[scope]
        async with locks.lease(folder / "lease", progress):
            await asyncio.to_thread(self._library.clear, scope)
            documents.remove_all(folder)

    async def sync(self, progress: Report) -> str:
        await self._update(progress)
        return await Pipeline(self._library, self.model, progress).run(asked=True)

    async def status(self) -> dict[str, str | int]:
        return await asyncio.to_thread(self._status)

    def _status(self) -> dict[str, str | int]:
        with self._library.open() as store, self._library.open("global") as personal:
            self._library.catch_up(store)
            status: dict[str, str | int] = {
                "backend": "local",
                "location": paths.display(self.folder),
                "retained": store.count("WHERE kind = 'note'"),
                "extracted": store.count("WHERE kind IN ('fact', 'summary')"),
                "turns": store.count("WHERE kind IN ('user', 'assistant')"),
                "global": personal.count(),
                "pending": len(Pipeline(self._library, self.model, silently).pending(store)),
                "embeddings": self._library.embedding_model or "off",
            }
        try:
            _ = self._library.meaning
        except OmpError as error:
            status["problem"] = str(error)
        return status

    def briefing(self) -> str:
        """Personal preferences, the summary, and where to read on, within the token budget."""
        parts = []
        if self._library.folders["global"].exists():
            lines = (f"- {item.text}" for item in self._library.items("global", BRIEFED_PREFERENCES)[::-1])
            preferences = _within("\n".join(lines), self._budget // 3)
            parts.append(preferences and f"The user's preferences:\n{preferences}")
        further = [self.folder / HANDBOOK, *sorted(self.folder.glob(f"{SKILLS}/*/SKILL.md"))]
        names = ", ".join(str(path.relative_to(self.folder)) for path in further if path.exists())
        pointer = _within(names and f"More in {self.folder}: {names}", self._budget // 4)
        used = len("".join([*parts, pointer]).encode())
        parts += [_within(scrub(documents.read(self.folder / SUMMARY)), self._budget - used), pointer]
        return "\n\n".join(filter(None, parts))

    def follow(self, log: "Log", *, flush: bool = False) -> None:
        """The session's file is its durable record; searches index it from there."""
        if log.path and (flush or not self._followed):
            self._library.in_context = "" if flush else log.path.name
        self._followed = True

    async def work(self) -> None:
        if not self._followed:  # a session that is not saved leaves no trace
            return
        try:
            await self._update(silently)
            await Pipeline(self._library, self.model, silently).run(asked=False)
        except OmpError as error:
            self.warn(f"Memory could not take in earlier sessions; `omp memory sync` retries. {error}")

    async def _update(self, progress: Report) -> None:
        loop = asyncio.get_running_loop()

        def report(text: str) -> None:
            if task.cancelled():  # a thread cannot be cancelled, but it can be stopped between batches
                raise asyncio.CancelledError
            loop.call_soon_threadsafe(progress, text)

        task = asyncio.ensure_future(asyncio.to_thread(self._library.update, report))
        await task


def _within(text: str, size: int) -> str:
    """Cut to a number of bytes, which track tokens across scripts better than characters do."""
    data = text.encode()
    if len(data) <= size:
        return text
    head = data[: max(size, 0)].decode(errors="ignore")
    return head.rpartition("\n")[0] if "\n" in head[len(head) // 2 :] else head
