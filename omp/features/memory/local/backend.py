"""The `local` backend. Work on the stores runs in threads, so that the prompt stays responsive."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from omp.base import locks, paths
from omp.base.errors import OmpError
from omp.base.text import BYTES_PER_TOKEN
from omp.features.memory import anchors
from omp.features.memory.backend import Backend, Erasure, Report, Services, silently
from omp.features.memory.item import BY_AGENT, Item, Scope, stale_remark
from omp.features.memory.local import documents, erasing, skills
from omp.features.memory.local.documents import HANDBOOK, PROPOSED, SKILLS, SUMMARY, Documents
from omp.features.memory.local.library import Library
from omp.features.memory.local.pipeline import Pipeline
from omp.features.memory.relevance import Cue
from omp.features.memory.scrub import scrub
from omp.features.memory.settings import SUMMARY_TOKENS
from omp.features.memory.wording import has_words

if TYPE_CHECKING:
    from omp.agent.log.log import Log

BRIEFED_PREFERENCES = 20
BRIEFED_FACTS = 10


class Local(Backend):
    folder: Path

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._library = Library(services.settings)
        self._budget = services.settings[SUMMARY_TOKENS] * BYTES_PER_TOKEN
        self._followed = ""
        """The session's file name."""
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

    async def candidates(self, cue: Cue) -> list[Item]:
        return await asyncio.to_thread(self._library.glance, cue)

    async def rules(self) -> list[Item]:
        return await asyncio.to_thread(self._library.rules)

    async def find(self, name: str, scope: Scope) -> Item | None:
        return await asyncio.to_thread(self._library.find, name, scope)

    async def grounds(self, item: Item) -> list[Item]:
        return await asyncio.to_thread(self._library.told_in, item.source.removeprefix("notes on "))

    def file_lines(self) -> list[Item]:
        lines = ((name, line) for name in documents.names(self.folder) for line in self._lines_of(name))
        return [Item(line.lstrip("-* "), name, "") for name, line in lines if has_words(line)]

    def _lines_of(self, name: str) -> list[str]:
        return documents.read(self.folder / name).split("\n")

    async def erase(self, erasure: Erasure) -> None:
        await asyncio.to_thread(self._erase, erasure)

    def _erase(self, erasure: Erasure) -> None:
        """A preference may have been said in this project's sessions too."""
        parts = [erasure]
        if erasure.scope == "global":
            parts.append(Erasure("project", [], erasure.traces, erasure.text))
        for part in parts:
            with self._library.open(part.scope) as store:
                erasing.erase(store, self._library.folders[part.scope], part)

    def proposed_skills(self) -> dict[str, str]:
        return skills.pages(self.folder, PROPOSED)

    def judge_skill(self, name: str, page: str, *, accepted: bool) -> None:
        with self._library.open() as store, store.transaction():
            skills.judge(Documents(self.folder, store), name, page, accepted=accepted)

    async def clear(self, scope: Scope, progress: Report) -> None:
        folder = self._library.folders[scope]
        async with locks.lease(folder / "lease", progress):
            await asyncio.to_thread(self._library.clear, scope)
            documents.remove_all(folder)

    async def sync(self, progress: Report) -> str:
        await self._update(progress)
        return await self._summarise(progress, asked=True)

    async def _summarise(self, progress: Report, *, asked: bool) -> str:
        pipeline = Pipeline(self._library, self.model, progress)
        try:
            return await pipeline.run(asked=asked)
        finally:
            for news in pipeline.extractor.news:
                self.warn(news)

    async def status(self) -> dict[str, str | int]:
        return await asyncio.to_thread(self._status)

    def _status(self) -> dict[str, str | int]:
        with self._library.open() as store, self._library.open("global") as personal:
            self._library.catch_up(store)
            status: dict[str, str | int] = {
                "backend": "local",
                "location": paths.display(self.folder),
                "retained": store.count("WHERE kind = 'note'"),
                "rules": store.count("WHERE kind = 'rule'"),
                "fixes": store.count("WHERE kind = 'fix'"),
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
            latest = self._library.items("global", BRIEFED_PREFERENCES)[::-1]
            lines = (f"- {item.text}" for item in latest if item.kind != "rule")
            preferences = _within("\n".join(lines), self._budget // 3)
            if preferences:
                parts.append(f"The user's preferences:\n{preferences}")
        if self.is_attended:
            parts.append(_within(self._unsummarised(), self._budget // 4))
        further = [self.folder / HANDBOOK, *sorted(self.folder.glob(f"{SKILLS}/*/SKILL.md"))]
        names = ", ".join(str(path.relative_to(self.folder)) for path in further if path.exists())
        pointer = _within(names and f"More in {self.folder}: {names}", self._budget // 4)
        used = len("".join([*parts, pointer]).encode())
        parts += [_within(self._summary(), self._budget - used), pointer]
        return "\n\n".join(filter(None, parts))

    def _unsummarised(self) -> str:
        """What the model retained since the last summary. The next one will come too late for this prompt."""
        summary = self.folder / SUMMARY
        since = summary.stat().st_mtime if summary.exists() else 0
        with self._library.open() as store:
            latest = "WHERE source = ? AND kind = 'note' AND time > ? ORDER BY time DESC LIMIT ?"
            facts = list(store.select(latest, BY_AGENT, since, BRIEFED_FACTS).values())
        checked = anchors.checked(self._library.project, facts)
        return "\n".join(f"- {' '.join(fact.text.split())}" for fact in checked if not fact.stale)

    def _summary(self) -> str:
        """Its lines are checked against the code by the anchors of the facts that they were made from."""
        summary = scrub(documents.read(self.folder / SUMMARY))[: self._budget]
        facts = self._library.anchored_facts() if summary else []
        if not facts:
            return summary
        named = {path for fact in facts for path in fact.paths}
        named.update(filter(None, self._library.renames.values()))  # a later summary has the new names
        known = [
            Item("", "", "", paths=tuple(named)),
            Item("", "", "", symbols=tuple(symbol for fact in reversed(facts) for symbol in fact.symbols)),
        ]
        lines = [anchors.inherited(Item(line, "", ""), known) for line in summary.split("\n")]
        checked = anchors.checked(self._library.project, lines)
        return "\n".join(
            f"{line.text} ({stale_remark(line)})" if line.stale else line.text for line in checked
        )

    def follow(self, log: "Log", *, flush: bool = False) -> None:
        """The session's file is its durable record; searches index it from there."""
        if log.path and (flush or not self._followed):
            self._library.in_context = "" if flush else log.path.name
        self._followed = log.path.name if log.path else ""

    async def work(self) -> None:
        if not self._followed:  # a session that is not saved leaves no trace
            return
        try:
            await self._update(silently)
            if self.is_attended:  # a short run would pay for requests that its exit cancels
                await self._summarise(silently, asked=False)
        except OmpError as error:
            self.warn(f"Memory could not take in earlier sessions; `omp memory sync` retries. {error}")

    async def close(self) -> None:
        if self._followed:
            with suppress(OmpError, OSError):  # the next search tries again, and tells
                await asyncio.to_thread(self._library.index_session, self._followed)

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
