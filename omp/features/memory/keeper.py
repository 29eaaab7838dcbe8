"""What memory does in the same way on every backend: retaining, correcting, forgetting and serving."""

import asyncio
import re
from contextlib import suppress

from msgspec import Struct

from omp.base.errors import OmpError
from omp.base.ids import UUID, now_iso
from omp.base.text import one_line
from omp.features.memory import anchors, superseding
from omp.features.memory.backend import Backend, Erasure, Reflection, Report
from omp.features.memory.item import BY_USER, SHARED, Item, Scope
from omp.features.memory.relevance import Cue
from omp.features.memory.serving import Serving
from omp.features.memory.traces import Trace, Traces, ground_traces, phrase_trace, statement_traces
from omp.features.memory.wording import contains, plain_words, sentences, stems

RIVALS_SECONDS = 3
DOUBTFUL = 3


class Retained(Struct, frozen=True):
    replaced: list[Item]
    """They are no longer served, but `export` still has them."""
    doubtful: list[Item] = []
    """Facts on the same subject that may be out of date now."""


class Keeper:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.project = backend.settings.project
        self.serving = Serving(self.project, backend.warn)
        self.forgotten = self.serving.forgotten
        self.shared = self.serving.shared

    # Reading

    async def recall(self, query: str, limit: int) -> list[Item]:
        found = await self.backend.recall(query, limit)
        return await asyncio.to_thread(self.serving.results, query, found, limit)

    async def reflect(self, question: str) -> Reflection:
        return await self.backend.reflect(question, self.recall)

    async def served(self, items: list[Item]) -> list[Item]:
        return await asyncio.to_thread(self.serving.served, items) if items else []

    async def latest(self, scope: Scope, limit: int) -> list[Item]:
        """Latest first."""
        own = await self.backend.items(scope, limit)
        every = _distinct([*reversed(own), *self._shared(scope)])
        return await self.served(sorted(every, key=lambda item: -item.time)[:limit])

    async def rules(self) -> list[Item]:
        in_force, _ = self.shared.rules()
        return _distinct([*await self.backend.rules(), *self.serving.current(in_force)])

    async def find(self, name: str, scope: Scope) -> Item:
        name = name.strip("[]").lower()
        item = next((each for each in self._shared(scope) if each.id == name), None)
        item = item or await self.backend.find(name, scope)
        if item is None:
            hint = " A global one needs --global." if scope == "project" else ""
            raise OmpError(f"There is no `{one_line(name, 40)}` in {whose(scope)} memory.{hint}")
        return item

    async def containing(self, text: str, scope: Scope) -> list[Item]:
        if not plain_words(text):
            raise OmpError("The text to match needs a letter or a digit.")
        shared = [item for item in self._shared(scope) if contains(item.text, text)]
        return [*await self.backend.containing(text, scope), *shared]

    # Changing

    async def store(self, items: list[Item], scope: Scope) -> list[Item]:
        if scope == "project":
            items = await asyncio.to_thread(anchors.anchored, self.project, items)
        await self.backend.retain(items, scope)
        return items

    async def retain(self, item: Item, scope: Scope) -> Retained:
        rivals = await self._rivals(item, scope)
        olds = _distinct(superseding.superseded(item.text, rivals))
        await self.store([item], scope)
        if item.source == BY_USER:
            self.forgotten.renew(item.text, item.timestamp)
        for old in olds:
            await self._erase([old], await self._traces_of(old, item.text), scope, item, keep=True)
        if olds:
            return Retained(olds)
        subject = stems(item.text)[:1]
        facts = (each for each in rivals if each.id and each.kind in ("note", "fact"))
        alike = [each for each in facts if each.text != item.text and stems(each.text)[:1] == subject]
        return Retained([], alike[:DOUBTFUL])

    async def correct(self, old: Item, new: Item, *, keep: bool = False) -> None:
        """Put `new` in the place of `old`."""
        if old.scope == "project":
            [new] = await asyncio.to_thread(anchors.anchored, self.project, [new])
        edited = not keep and old.source != SHARED and await self.backend.edit(old, new)
        if not edited:
            await self.backend.retain([new], old.scope)
        if new.source == BY_USER:
            self.forgotten.renew(new.text, now_iso())
            if copies := self._shared_copies([old]):
                self.shared.change(add=[new], remove=copies)
        olds = [] if edited or old.id == new.id else [old]
        traces = await self._traces_of(old, new.text)
        await self._erase(olds, traces, old.scope, new, keep=keep, text=old.text)

    async def forget(self, item: Item, *, by_user: bool) -> bool:
        """Return whether the shared file changed. Only the user changes that."""
        await self._erase([item], await self._traces_of(item), item.scope)
        return by_user and self._unshare([item])

    async def forget_text(self, text: str, found: list[Item], scope: Scope) -> bool:
        """`text` may begin or end within a word, so the whole words that it was found in leave traces too."""
        pattern = r"(?<![^\W_])[^\W_]{0,80}?" + r"\s+".join(map(re.escape, text.split())) + r"[^\W_]{0,80}"
        spellings = {text.lower()}
        if text.isascii():
            spellings |= {
                each.lower() for item in found for each in re.findall(pattern, item.text, re.IGNORECASE)
            }
        traces = []
        for spelling in spellings:
            parts = [part for part in sentences(spelling) if plain_words(part)]
            traces += [
                phrase_trace(part, anywhere=len(parts) == 1 or len(part.split()) > 2) for part in parts
            ]
        await self._erase(found, traces, scope, text=text)
        return self._unshare(found)

    async def clear(self, scope: Scope, progress: Report) -> None:
        await self.backend.clear(scope, progress)
        self.forgotten.note_clearing(scope)

    async def _erase(
        self,
        items: list[Item],
        traces: list[Trace],
        scope: Scope,
        replacement: Item | None = None,
        *,
        keep: bool = False,
        text: str = "",
    ) -> None:
        """The traces come first: from then on nothing brings the text back, even if the rest fails."""
        self.forgotten.add(traces, scope)
        own = [item for item in items if item.id and item.source != SHARED]
        await self.backend.erase(
            Erasure(scope, own, Traces(traces), text or items[0].text, replacement, keep)
        )

    async def _traces_of(self, item: Item, replacement: str = "") -> list[Trace]:
        is_reworded = item.kind in ("fact", "chat") or (item.kind == "note" and re.fullmatch(UUID, item.id))
        grounds = await self.backend.grounds(item) if is_reworded else []
        said = re.sub(r"(?m)^(?:user|assistant): ", "", item.text) if item.kind == "chat" else item.text
        return ground_traces(said, grounds, replacement) + statement_traces(said, replacement)

    async def _rivals(self, new: Item, scope: Scope) -> list[Item]:
        if new.kind != "note" or not superseding.may_supersede(new.text):
            return []
        candidates = self._shared(scope)
        with suppress(OmpError, TimeoutError):  # retaining must work in an outage
            async with asyncio.timeout(RIVALS_SECONDS):
                candidates += await self.backend.candidates(Cue(new.text))
        if new.source == BY_USER and scope == "project":
            candidates += self.backend.file_lines()
        return [each for each in candidates if each.scope == scope]

    def _shared(self, scope: Scope) -> list[Item]:
        return self.serving.current(self.shared.items()) if scope == "project" else []

    def _shared_copies(self, items: list[Item]) -> list[Item]:
        texts = {item.text for item in items if item.scope == "project"}
        return [each for each in self.shared.items() if each.text in texts]

    def _unshare(self, items: list[Item]) -> bool:
        if copies := self._shared_copies(items):
            self.shared.change(remove=copies)
        return bool(copies)


def whose(scope: Scope) -> str:
    return "your global" if scope == "global" else "this project's"


def _distinct(items: list[Item]) -> list[Item]:
    """A shared copy, or a line in a file, of something that memory holds is not a second memory."""
    stored = {item.text for item in items if item.id and item.source != SHARED}
    return [item for item in items if (item.id and item.source != SHARED) or item.text not in stored]
