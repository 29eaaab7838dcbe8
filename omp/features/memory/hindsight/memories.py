"""Reading what the server holds, always within a project's or a person's tags."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omp.base import jsonio
from omp.base.ids import UUID
from omp.features.memory import anchors
from omp.features.memory.hindsight.api import Api, Missing, Page
from omp.features.memory.hindsight.outbox import Document
from omp.features.memory.hindsight.place import GLOBAL, Place, Places
from omp.features.memory.item import Item, Kind, Symbol, is_timestamp
from omp.features.memory.scrub import scrub

NOTE_ID = r"[0-9a-f]{12}"
KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind) if kind != "rule"}


class _Anchors(Struct, frozen=True, omit_defaults=True):
    commit: str = ""
    paths: tuple[str, ...] = ()
    symbols: tuple[Symbol, ...] = ()


class _Scores(Struct, frozen=True):
    semantic: float | None = None
    reranker: float | None = None


class Fact(Struct, frozen=True):
    """What the server extracted from a document, or an observation that it drew from several of those."""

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
    source_fact_ids: list[str] | None = None
    scores: _Scores | None = None

    @property
    def is_observation(self) -> bool:
        return "observation" in (self.type, self.fact_type)

    def is_current(self) -> bool:
        """Observations only restate facts, and cannot be forgotten by themselves."""
        return not self.is_observation and self.state != "invalidated"

    @property
    def order(self) -> tuple[str, str]:
        return self.mentioned_at or "", self.about("position").zfill(12)

    def about(self, key: str) -> str:
        return str((self.metadata or {}).get(key, ""))

    def as_item(self, user: str) -> Item:
        """Only another person is named as the author."""
        is_chat = bool(self.about("session_id"))
        text = readable(self.text) if is_chat else self.text
        item = Item(
            scrub(self.about("verbatim") or text),
            str((self.metadata or {}).get("source", self.context or "Hindsight")),
            self.mentioned_at if self.mentioned_at and is_timestamp(self.mentioned_at) else "",
            self.id or "",
            "chat" if is_chat else KINDS.get(self.about("kind"), "note"),
            "global" if any(tag.startswith(GLOBAL) for tag in self.tags or ()) else "project",
            author="" if self.about("author").lower() == user.lower() else self.about("author"),
        )
        try:
            named = msgspec.json.decode(self.about("anchors") or "{}", type=_Anchors)
        except msgspec.DecodeError:
            return item
        whole = replace(item, commit=named.commit, paths=named.paths, symbols=named.symbols)
        return anchors.inherited(replace(item, commit=named.commit), [whole])


class Stored(Struct, frozen=True):
    """A document. A listing leaves out its text."""

    id: str
    tags: list[str] | None = None
    memory_unit_count: int = 0
    original_text: str | None = None
    document_metadata: dict[str, Any] | None = None
    retain_params: dict[str, Any] | None = None
    created_at: str | None = None

    def as_document(self) -> Document:
        parameters = self.retain_params or {}
        metadata = {key: str(value) for key, value in (self.document_metadata or {}).items()}
        timestamp = str(parameters.get("event_date") or self.created_at or "")
        context = str(parameters.get("context") or "")
        return Document(self.id, self.original_text or "", context, timestamp, self.tags or [], metadata)


def visible(facts: Iterable[Fact], places: Places) -> list[Item]:
    return [fact.as_item(places.user) for fact in facts if places.may_see(fact.metadata)]


def document_for(item: Item, place: Place, author: str, position: int) -> Document:
    metadata = {"source": item.source, "position": str(position)}
    if item.kind != "note":
        metadata["kind"] = item.kind
    if item.kind == "fix":  # the server's model would reword the commands
        metadata["verbatim"] = item.text
    if author := item.author or author:
        metadata["author"] = author
    if item.commit or item.paths or item.symbols:
        metadata["anchors"] = jsonio.dumps(_Anchors(item.commit, item.paths, item.symbols))
    return Document(place.document(item.id), item.text, item.source, item.timestamp, [place.tag], metadata)


def as_fact(document: Document) -> Fact:
    """Under the id that `retain` printed."""
    name = document.document_id.rpartition(":")[2]
    fields = (document.timestamp, document.context, document.document_id, document.tags, document.metadata)
    return Fact(document.content, name, *fields)


def turn_in(line: str) -> dict[str, str] | None:
    with suppress(msgspec.DecodeError):
        turn = msgspec.json.decode(line, type=dict[str, str])
        return turn if {"role", "text"} <= turn.keys() else None
    return None


def readable(text: str) -> str:
    """A server without a model gives a conversation's lines back as they were sent."""
    lines = []
    for line in text.split("\n"):
        turn = turn_in(line)
        lines.append(f"{turn['role']}: {turn['text']}".replace("\n", "\n  ") if turn else line)
    return "\n".join(lines)


async def facts(api: Api, place: Place, limit: int | None = None, **filters: str) -> list[Fact]:
    """The latest, oldest first."""
    found = []
    listing = api.pages(
        Fact, place.bank, "memories", "list", tags=place.tag, tags_match="any_strict", **filters
    )
    async for fact in listing:
        if _within(place, fact.tags) and fact.is_current():
            found.append(fact)
            if len(found) == limit:
                break
    found.reverse()
    return sorted(found, key=lambda fact: fact.order)


async def facts_of(api: Api, place: Place, document: str) -> list[Fact]:
    return [fact for fact in await facts(api, place, document_id=document) if fact.document_id == document]


async def find(api: Api, place: Place, name: str) -> Fact | None:
    """`name` is a fact's id, or the one that `retain` printed for a whole note."""
    with suppress(Missing):
        if re.fullmatch(UUID, name):
            fact = await api.call(Fact, "GET", place.bank, "memories", name)
            return fact if _within(place, fact.tags) and fact.state != "invalidated" else None
        if re.fullmatch(NOTE_ID, name):
            return as_fact((await document(api, place, place.document(name))).as_document())
    return None


async def document(api: Api, place: Place, name: str) -> Stored:
    return await api.call(Stored, "GET", place.bank, "documents", name)


async def documents(api: Api, place: Place, **filters: str) -> list[Stored]:
    listing = api.pages(Stored, place.bank, "documents", tags=place.tag, tags_match="any_strict", **filters)
    return [each async for each in listing if _within(place, each.tags)]


async def count_documents(api: Api, place: Place) -> int:
    query = {"limit": 1, "offset": 0, "tags": place.tag}
    try:
        return (await api.call(Page, "GET", place.bank, "documents", query=query)).total
    except Missing:
        return 0


def _within(place: Place, tags: list[str] | None) -> bool:
    """Checked here too, because a server ignores a filter that it does not know."""
    return place.tag in (tags or ())
