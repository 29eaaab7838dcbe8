"""Asking the server, within what this user may see."""

import asyncio
import os
from itertools import chain, zip_longest

from msgspec import Struct
from msgspec.structs import replace

from omp.base.settings.layers import Settings
from omp.features.memory import anchors
from omp.features.memory.backend import NOTHING_KNOWN, Reflection
from omp.features.memory.hindsight.api import Api, Missing, Refused
from omp.features.memory.hindsight.memories import Fact, visible
from omp.features.memory.hindsight.place import Places
from omp.features.memory.item import Item
from omp.features.memory.scrub import scrub
from omp.features.memory.settings import RECALL_BUDGET, RECALL_MAX_TOKENS
from omp.features.memory.wording import ends, has_words

USUAL_ITEMS = 10  # what `hindsight.recallMaxTokens` is meant for
MOST_ITEMS = 1000
FACTS_ON_A_FILE = 50
QUERY_BYTES = 1600
SAFE_QUERY_BYTES = 490  # some versions refuse more than 500 tokens
REFLECT_PATIENCE = 11  # times the usual 30 s, which outlasts the 300 s that the server allows itself
# The server's scores at which a memory is recalled unasked, whatever its words.
ALIKE_TO_RERANKER = 0.5
ALIKE_IN_MEANING = 0.45
# Embedding models differ in their scale, so among several matches one must also stand out.
STANDS_OUT = 0.1


class _Results(Struct, frozen=True):
    results: list[Fact]
    source_facts: dict[str, Fact] | None = None


class _Basis(Struct, frozen=True):
    memories: list[Fact] = []


class _Answer(Struct, frozen=True):
    text: str
    based_on: _Basis | None = None


class Searching:
    def __init__(self, api: Api, places: Places, settings: Settings) -> None:
        self._api = api
        self._places = places
        self._settings = settings

    async def recall(self, query: str, limit: int = USUAL_ITEMS) -> tuple[list[Item], set[str]]:
        """The matches, best first, and the ids of those that the server's scores vouch for."""
        query = scrub(query).strip()
        if not has_words(_cut(query, QUERY_BYTES)):  # the server refuses such a query
            return [], set()
        banks = dict.fromkeys(place.bank for place in self._places.every())
        rankings = await asyncio.gather(*(self._recall_from(bank, query, limit) for bank in banks))
        by_text: dict[str, tuple[Item, Fact]] = {}
        for item, fact in filter(None, chain.from_iterable(zip_longest(*rankings))):
            by_text.setdefault(item.text, (item, fact))
        found = list(by_text.values())
        items = [replace(item, score=round(1 / rank, 4)) for rank, (item, _) in enumerate(found, start=1)]
        facts = [fact for _, fact in found]
        return items, {item.id for item, fact in found if _is_alike(fact, facts)}

    async def naming(self, path: str) -> list[Item]:
        """The latest facts with a file's name. A round waits for this, and a listing runs no model."""
        banks = dict.fromkeys(place.bank for place in self._places.shared())
        name = scrub(os.path.basename(path))
        found = [fact for bank in banks for fact in await self._listed(bank, name)]
        return visible(filter(Fact.is_current, found), self._places)

    async def reflect(self, question: str) -> Reflection:
        if not has_words(question):
            return Reflection(NOTHING_KNOWN, {})
        bank = self._places.project.bank
        body = {"query": scrub(question), **self._filter(bank), "include": {"facts": {}}}
        answer = await self._api.call(_Answer, "POST", bank, "reflect", body=body, patience=REFLECT_PATIENCE)
        used = (fact for fact in (answer.based_on or _Basis()).memories if not fact.is_observation)
        return Reflection(scrub(answer.text), dict(enumerate(visible(used, self._places), start=1)))

    async def _listed(self, bank: str, word: str) -> list[Fact]:
        tags = [place.tag for place in self._places.shared() if place.bank == bank]
        facts = []
        async for fact in self._api.pages(
            Fact, bank, "memories", "list", q=word, tags=tags, limit=FACTS_ON_A_FILE
        ):
            facts.append(fact)
            if len(facts) == FACTS_ON_A_FILE:
                break
        return [fact for fact in facts if not fact.tags or set(tags) & set(fact.tags)]

    async def _recall_from(
        self, bank: str, query: str, limit: int, size: int = QUERY_BYTES
    ) -> list[tuple[Item, Fact]]:
        body = {
            "query": _cut(query, size),
            "max_tokens": self._settings[RECALL_MAX_TOKENS]
            * min(max(limit, USUAL_ITEMS), MOST_ITEMS)
            // USUAL_ITEMS,
            "types": ["world", "experience", "observation"],
            "prefer_observations": True,
            "include": {"source_facts": {}},
            **self._filter(bank),
        }
        try:
            answer = await self._api.call(_Results, "POST", bank, "memories", "recall", body=body)
        except Missing:
            return []
        except Refused:
            if min(size, len(query.encode())) <= SAFE_QUERY_BYTES:
                raise
            return await self._recall_from(bank, query, limit, SAFE_QUERY_BYTES)
        known = answer.source_facts or {}
        found = []
        for fact in answer.results:
            sources = [known[name] for name in fact.source_fact_ids or () if name in known]
            if all(self._places.may_see(each.metadata) for each in (fact, *sources)):
                found.append((_observed(fact, sources or [fact], self._places.user), fact))
        return found

    def _filter(self, bank: str) -> dict[str, object]:
        """`any` also admits what other clients stored without tags, which is meant for everyone."""
        tags = [place.tag for place in self._places.every() if place.bank == bank]
        return {"budget": self._settings[RECALL_BUDGET], "tags": tags, "tags_match": "any"}


def _observed(observation: Fact, sources: list[Fact], user: str) -> Item:
    """An observation cannot be changed, so it takes its latest fact's id. That of one fact adds nothing."""
    items = [fact.as_item(user) for fact in sorted(sources, key=lambda fact: fact.order)]
    latest = items[-1]
    if len(items) == 1 or latest.kind == "fix":
        return latest
    return anchors.inherited(replace(latest, text=scrub(observation.text), paths=(), symbols=()), items)


def _is_alike(fact: Fact, every: list[Fact]) -> bool:
    if fact.scores is None:
        return False
    if fact.scores.reranker is not None:
        return fact.scores.reranker >= ALIKE_TO_RERANKER
    cosine = fact.scores.semantic or 0
    cosines = [each.scores.semantic for each in every if each.scores and each.scores.semantic]
    return cosine >= ALIKE_IN_MEANING and (len(cosines) < 3 or cosine - min(cosines) >= STANDS_OUT)


def _cut(text: str, size: int) -> str:
    return ends(text.encode(), size).decode(errors="ignore")
