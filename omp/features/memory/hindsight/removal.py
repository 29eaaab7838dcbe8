"""Taking text off the server: out of its facts, its documents and its operations, and out of the outbox."""

import asyncio
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from omp.base import jsonio
from omp.features.memory.backend import Erasure, Report
from omp.features.memory.hindsight import directives, memories, payloads
from omp.features.memory.hindsight.api import Api, Missing, Refused
from omp.features.memory.hindsight.memories import Stored
from omp.features.memory.hindsight.outbox import Document, Outbox
from omp.features.memory.hindsight.place import Place
from omp.features.memory.item import Item
from omp.features.memory.traces import Traces
from omp.features.memory.wording import STOP_WORDS, has_words, is_value, plain_words

SEARCHED_WORDS = 2
DELETED_AT_ONCE = 8


class Removal:
    """The caller holds the outbox's lease."""

    def __init__(self, api: Api, outbox: Outbox, places: list[Place]) -> None:
        self._api = api
        self._outbox = outbox
        self._places = places
        self._touched: set[str] = set()
        """Documents."""

    def is_on_its_way(self, erasure: Erasure) -> bool:
        """Whether the server has been sent the text, and may store it only after a deletion."""
        sent = (
            document for _, parcel in self._outbox.parcels() if parcel.sent for document in parcel.documents
        )
        return any(self._revised(erasure, document) != document for document in sent)

    def erase_waiting(self, erasure: Erasure) -> None:
        self._outbox.revise(partial(self._revised, erasure))

    def _revised(self, erasure: Erasure, document: Document) -> Document | None:
        for place in self._places:
            if place.tag in document.tags:
                if any(document.document_id == place.document(item.id) for item in erasure.items):
                    return None
                return _redacted(document, erasure.traces)
        return document

    async def erase(self, erasure: Erasure) -> None:
        for place in self._places:
            for item in erasure.items:
                with suppress(Missing):
                    await self._erase_item(place, item, erasure)
            for name in await self._suspects(place, erasure.text):
                with suppress(Missing):
                    await self._redact(place, await memories.document(self._api, place, name), erasure.traces)
        for bank in {place.bank for place in self._places} if self._touched else ():
            await payloads.sweep(
                self._api, bank, lambda text: any(jsonio.dumps(n) in text for n in self._touched)
            )

    async def clear(self, progress: Report) -> None:
        """Document by document: the calls that empty a bank would take other projects with it."""
        for place in self._places:
            await directives.remove(self._api, place, None)
            names = [document.id for document in await memories.documents(self._api, place)]
            for start in range(0, len(names), DELETED_AT_ONCE):
                progress(f"Deleting document {start + 1:,} of {len(names):,}…")
                await asyncio.gather(
                    *(self._delete(place, name) for name in names[start : start + DELETED_AT_ONCE])
                )
        tags = {place.tag for place in self._places}
        for bank in {place.bank for place in self._places}:
            await payloads.sweep(self._api, bank, lambda text: any(jsonio.dumps(tag) in text for tag in tags))
        self._outbox.revise(lambda document: None if tags.intersection(document.tags) else document)

    async def _erase_item(self, place: Place, item: Item, erasure: Erasure) -> None:
        if item.kind == "rule":
            await directives.remove(self._api, place, item.id)
            return
        fact = await memories.find(self._api, place, item.id)
        if fact is None:
            return
        stored = await memories.document(self._api, place, fact.document_id) if fact.document_id else None
        is_named_whole = stored is not None and stored.id.endswith(item.id)
        if erasure.keep:
            parts = (
                await memories.facts_of(self._api, place, stored.id) if stored and is_named_whole else [fact]
            )
            for part in parts:
                await self._patch(place, part.id or "", state="invalidated")
        elif stored and item.kind != "chat" and (is_named_whole or stored.memory_unit_count <= 1):
            await self._delete(place, stored.id)
        elif not (stored and await self._redact(place, stored, erasure.traces, deliberate_too=True)):
            # The document does not have it in these words. A retired fact is kept, so blank it first.
            await self._patch(place, item.id, text="Forgotten.")
            await self._patch(place, item.id, state="invalidated")

    async def _suspects(self, place: Place, text: str) -> set[str]:
        """The documents with one of the text's most telling words."""
        said = [word for word in plain_words(text) if word not in STOP_WORDS] or plain_words(text)
        telling = sorted(set(said), key=lambda word: (is_value(word) and len(word) > 2, len(word), word))
        return {
            document.id
            for word in telling[-SEARCHED_WORDS:]
            for document in await memories.documents(self._api, place, q=word)
            if _is_derived(document.document_metadata or {})
        }

    async def _redact(
        self, place: Place, stored: Stored, traces: Traces, *, deliberate_too: bool = False
    ) -> bool:
        """What is left is retained anew. It is in the outbox before the old text goes."""
        document = stored.as_document()
        rest = _redacted(document, traces, deliberate_too=deliberate_too)
        if rest == document:
            return False
        if rest and not self._outbox.has(document.document_id):
            self._outbox.put(place.bank, [rest])
        await self._delete(place, stored.id)
        return True

    async def _delete(self, place: Place, name: str) -> None:
        self._touched.add(name)
        with suppress(Missing):
            await self._api.call(dict, "DELETE", place.bank, "documents", name)

    async def _patch(self, place: Place, name: str, **changes: str) -> None:
        with suppress(Refused):  # an observation, which goes with its facts
            await self._api.call(dict, "PATCH", place.bank, "memories", name, body=changes)


def _is_derived(metadata: dict[str, str]) -> bool:
    return "session_id" in metadata or metadata.get("kind", "note") not in ("note", "rule")


def _redacted(document: Document, traces: Traces, *, deliberate_too: bool = False) -> Document | None:
    if not (deliberate_too or _is_derived(document.metadata)):
        return document
    lines = []
    for line in document.content.split("\n"):
        turn = memories.turn_in(line)
        text = turn["text"] if turn else line
        rest = traces.redact(text)
        if rest == text:
            lines.append(line)
        elif has_words(rest):
            lines.append(jsonio.dumps(turn | {"text": rest}) if turn else rest)
    content = "\n".join(lines)
    if content == document.content:
        return document
    if "verbatim" in document.metadata or not has_words(content):
        return None
    return replace(document, content=content)
