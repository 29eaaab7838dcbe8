"""Reading and removing what the server holds, always within a project's or a person's tag."""

import re
from contextlib import suppress
from typing import Any

from msgspec import Struct

from omp.base.ids import UUID
from omp.features.memory.backend import Report
from omp.features.memory.hindsight.api import Api, Missing, Page
from omp.features.memory.hindsight.place import Place
from omp.features.memory.item import Item, is_timestamp
from omp.features.memory.scrub import scrub

NOTE_ID = r"[0-9a-f]{12}"


class Fact(Struct, frozen=True):
    """What the server extracted from a document."""

    text: str
    id: str | None = None
    mentioned_at: str | None = None
    context: str | None = None
    document_id: str | None = None
    tags: list[str] | None = None
    metadata: dict[str, Any] | None = None
    type: str | None = None
    fact_type: str | None = None
    """A listing's name for `type`."""
    state: str | None = None

    @property
    def order(self) -> tuple[str, str]:
        return self.mentioned_at or "", str((self.metadata or {}).get("position", "")).zfill(12)

    def as_item(self, personal: Place, score: float | None = None) -> Item:
        source = str((self.metadata or {}).get("source", self.context or "Hindsight"))
        timestamp = self.mentioned_at if self.mentioned_at and is_timestamp(self.mentioned_at) else ""
        is_personal = personal.tag in (self.tags or ())
        return Item(
            scrub(self.text),
            source,
            timestamp,
            self.id or "",
            "note",
            "global" if is_personal else "project",
            score,
        )


class _Stored(Struct, frozen=True):
    """A document."""

    id: str
    tags: list[str] | None = None
    memory_unit_count: int = 0


async def facts(api: Api, place: Place, limit: int | None) -> list[Fact]:
    """The latest, oldest first. Observations only restate these, and cannot be forgotten by themselves."""
    found = []
    async for fact in api.pages(
        Fact, place.bank, "memories", "list", tags=place.tag, tags_match="any_strict"
    ):
        if _within(place, fact.tags) and fact.fact_type != "observation" and fact.state != "invalidated":
            found.append(fact)
            if len(found) == limit:
                break
    found.reverse()
    return sorted(found, key=lambda fact: fact.order)


async def count_documents(api: Api, place: Place) -> int:
    try:
        return (await api.call(Page, "GET", place.bank, "documents", limit=1, offset=0, tags=place.tag)).total
    except Missing:
        return 0


async def forget(api: Api, place: Place, name: str) -> bool:
    """`name` is a fact's id, or the one that `retain` printed for a whole note."""
    try:
        if re.fullmatch(UUID, name):
            return await _forget_fact(api, place, name)
        if re.fullmatch(NOTE_ID, name):
            await api.call(dict, "DELETE", place.bank, "documents", place.document(name))
            return True
    except Missing:
        pass
    return False


async def _forget_fact(api: Api, place: Place, name: str) -> bool:
    fact = await api.call(Fact, "GET", place.bank, "memories", name)
    if not _within(place, fact.tags) or fact.state == "invalidated":
        return False
    if fact.document_id:
        document = await api.call(_Stored, "GET", place.bank, "documents", fact.document_id)
        if document.memory_unit_count == 1:  # then the original text can go too
            await api.call(dict, "DELETE", place.bank, "documents", document.id)
            return True
    await api.call(dict, "PATCH", place.bank, "memories", name, body={"state": "invalidated"})
    return True


async def clear(api: Api, place: Place, progress: Report) -> None:
    """Document by document: the calls that empty a bank would take other projects with it."""
    listing = api.pages(_Stored, place.bank, "documents", tags=place.tag, tags_match="any_strict")
    names = [document.id async for document in listing if _within(place, document.tags)]
    for number, name in enumerate(names, start=1):
        progress(f"Deleting document {number:,} of {len(names):,}…")
        with suppress(Missing):
            await api.call(dict, "DELETE", place.bank, "documents", name)


def _within(place: Place, tags: list[str] | None) -> bool:
    """Checked here too, because a server ignores a filter that it does not know."""
    return place.tag in (tags or ())
