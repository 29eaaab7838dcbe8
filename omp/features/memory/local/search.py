"""Ranking. The index says which items hold each term; the best of them are then judged in their context."""

import math
from collections.abc import Collection
from datetime import date, datetime
from heapq import nlargest
from itertools import chain
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from omp.features.memory.item import Item
from omp.features.memory.local.dates import DAY_SECONDS, periods_in
from omp.features.memory.local.store import Store
from omp.features.memory.local.terms import STOP_WORDS, Term, query_terms, words

if TYPE_CHECKING:
    from omp.features.memory.local.embeddings import Meaning

MAX_QUERY_CHARACTERS = 4000
SEEDS = 80
COMMON = 2000  # items; a term in more than these needs no help to find enough
COMPARED_FOR_REPLACEMENT = 20
USUAL_LENGTH = 300
LONG = 1200

# What a term is worth to an item, by where it stands. Each term counts once, at its best place.
IN_ITEM = 1.0
AS_PREFIX = 0.7
IN_QUESTION_BEFORE = 0.8
NEARBY = {-2: 0.55, 1: 0.45, -1: 0.35, 2: 0.35, -3: 0.3, 3: 0.3, -4: 0.3, 4: 0.3}
# Added to that share of the best match.
NAMED_SPEAKER = 0.35
NAMED_TIME = 0.7
SUBSTANCE = 0.08
DISTILLED = 0.15


class Postings(Struct, frozen=True):
    """The items that hold one term."""

    exact: Collection[int]
    loose: Collection[int]
    """Includes the exact ones."""
    weight: float

    def among(self, keys: set[int]) -> "Postings":
        """As sets. Making sets of the whole lists would take longer than the rest of a search."""
        exact = keys.intersection(self.exact)
        return Postings(
            exact, exact if self.loose is self.exact else keys.intersection(self.loose), self.weight
        )


class Search:
    """One query, asked once."""

    def __init__(self, stores: list[Store], query: str) -> None:
        self._stores = stores
        self._query = query[:MAX_QUERY_CHARACTERS]
        self._total = sum(store.count() for store in stores)
        self._words = set(words(self._query))
        self._periods = periods_in(self._query, date.today())
        terms = query_terms(self._query) or query_terms(self._query, with_stop_words=True)
        self._postings = [found for found in map(self._look_up, terms) if found.loose]

    def best(self, limit: int, meaning: "Meaning | None" = None) -> list[Item]:
        seeds = self._seeds(max(SEEDS, limit))
        similar = meaning.nearest(self._stores, self._query) if meaning else {}
        candidates = {key + step for key in (*seeds, *similar) for step in (-1, 0, 1, 2)}
        items = self._fetch(candidates | {key - 1 for key in candidates})
        around = {key + step for key in candidates for step in (0, *NEARBY)}
        self._postings = [postings.among(around) for postings in self._postings]
        matches = self._matches(candidates & items.keys(), items)
        top = max(matches.values(), default=0) or 1
        priors = {key: self._prior(items[key]) for key in matches}
        scores = {key: match / top + priors[key] for key, match in matches.items()}
        if meaning:
            scores = meaning.rerank(self._query, items, scores, priors, similar, limit)
        ranked = sorted(scores, key=lambda key: (round(scores[key], 6), _time(items[key]), key), reverse=True)
        ranked = _distinct(ranked, items)
        in_order = ranked if self._periods else self._newer_first(ranked, items)
        return [
            msgspec.structs.replace(items[key], score=round(scores[place], 4))
            for key, place in zip(in_order[:limit], ranked, strict=False)
        ]

    def _look_up(self, term: Term) -> Postings:
        exact = self._matching(term.exact)
        is_widened = term.loose and len(exact) < COMMON
        loose = {*exact, *self._matching(term.loose)} if is_widened else exact
        return Postings(exact, loose, self._rarity(len(exact or loose)))

    def _matching(self, expression: str) -> list[int]:
        return list(chain.from_iterable(store.matching(expression) for store in self._stores))

    def _rarity(self, holders: int) -> float:
        """BM25's inverse document frequency."""
        return math.log(1 + (max(self._total - holders, 0) + 0.5) / (holders + 0.5))

    def _seeds(self, wanted: int) -> list[int]:
        groups = [(postings.weight, postings.loose) for postings in self._postings]
        spans = [(period.start, period.end + 3 * DAY_SECONDS) for period in self._periods]
        if dated := [key for store in self._stores for span in spans for key in store.dated(*span)]:
            groups.append((self._rarity(len(dated)), dated))
        sums: dict[int, float] = {}
        for weight, keys in sorted(groups, key=lambda group: len(group[1])):
            for key in sums.keys() & keys:
                sums[key] += weight
            if len(sums) < COMMON + wanted:  # after that, terms only add to what rarer ones found
                sums = dict.fromkeys(keys, weight) | sums
        if len(sums) <= wanted:
            return list(sums)
        lowest = sorted(sums.values())[-wanted]
        return nlargest(
            wanted, (key for key, total in sums.items() if total >= lowest), lambda key: (sums[key], key)
        )

    def _matches(self, candidates: set[int], items: dict[int, Item]) -> dict[int, float]:
        """How much of the query each candidate holds, by itself or through its neighbours."""
        questions = {key for key, item in items.items() if "?" in item.text or "？" in item.text}
        matches = dict.fromkeys(candidates, 0.0)
        for postings in self._postings:
            shares = {key - step: share for step, share in reversed(NEARBY.items()) for key in postings.loose}
            shares |= dict.fromkeys(postings.loose, AS_PREFIX)
            shares |= {key + 1: IN_QUESTION_BEFORE for key in questions.intersection(postings.loose)}
            shares |= dict.fromkeys(postings.exact, IN_ITEM)
            for key in candidates.intersection(shares):
                matches[key] += postings.weight * shares[key]
        return matches

    def _prior(self, item: Item) -> float:
        """What speaks for an item apart from its terms."""
        length = len(item.text)
        prior = -SUBSTANCE * math.log(max(length / LONG, 1))  # a long text holds many terms by chance
        if item.stands_alone:
            prior += DISTILLED
        else:
            prior += SUBSTANCE * math.log(min(length / USUAL_LENGTH, 1))  # a short turn seldom says much
        speaker, colon, _ = item.text[:40].partition(": ")
        if colon and speaker.lower().partition(" ")[0] in self._words and speaker.count(" ") < 2:
            prior += NAMED_SPEAKER
        if self._periods:
            moment = _time(item)
            prior += NAMED_TIME * max(period.closeness(moment) for period in self._periods)
        return prior

    def _newer_first(self, ranked: list[int], items: dict[int, Item]) -> list[int]:
        """Move each item ahead of the older ones that it may replace."""
        head = ranked[:COMPARED_FOR_REPLACEMENT]
        terms = {
            key: {n for n, postings in enumerate(self._postings) if key in postings.loose} for key in head
        }
        ordered: list[int] = []
        for key in head:
            replaced = (
                place
                for place, old in enumerate(ordered)
                if terms[old] and terms[old] <= terms[key] and _may_replace(items[key], items[old])
            )
            ordered.insert(next(replaced, len(ordered)), key)
        return ordered + ranked[len(head) :]

    def _fetch(self, keys: set[int]) -> dict[int, Item]:
        return {key: item for store in self._stores for key, item in store.fetch(keys).items()}


def _time(item: Item) -> float:
    return datetime.fromisoformat(item.timestamp).timestamp()


def _distinct(ranked: list[int], items: dict[int, Item]) -> list[int]:
    first_by_text: dict[str, int] = {}
    for key in ranked:
        first_by_text.setdefault(items[key].text, key)
    return list(first_by_text.values())


def _may_replace(new: Item, old: Item) -> bool:
    """A later statement in much the same words. A passing remark does not replace a retained fact."""
    if _time(new) <= _time(old) or new.text.endswith("?") or (new.is_turn and not old.is_turn):
        return False
    mine, theirs = (set(words(item.text[:LONG])) - STOP_WORDS for item in (new, old))
    return 3 * len(mine & theirs) >= min(len(mine), len(theirs))
