"""Ranking. The index says which items hold each term; the best of them are then judged in their context."""

import math
import re
from collections import Counter
from datetime import date
from heapq import nlargest
from itertools import chain
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from omp.features.memory.item import Item
from omp.features.memory.local.dates import DAY_SECONDS, periods_in
from omp.features.memory.local.store import ANSWERED, CODE, NOTED, PART_BITS, SAID, Store, part_of
from omp.features.memory.local.terms import Term, query_terms
from omp.features.memory.relevance import MAX_QUERY_CHARACTERS
from omp.features.memory.wording import STOP_WORDS, ends, prose_and_code, sounds_standing, stem, words

if TYPE_CHECKING:
    from omp.features.memory.local.embeddings import Meaning

SEEDS = 80
COMMON = 2000  # items; a term in more than these needs no help to find enough
COMPARED_FOR_REPLACEMENT = 20

# The user's turns and notes say what is so; the model's answers repeat and elaborate it.
PART_WEIGHTS = {SAID: 1.0, NOTED: 1.0, ANSWERED: 0.6, CODE: 0.15}
# BM25, over prose. A term counts more in the opening, where a turn says what it is about.
SATURATION = 0.5
LENGTH_MATTERS = 0.75
USUAL_LENGTH = 600
OPENING = 300
IN_OPENING = 0.5
AS_PREFIX = 0.7
# What a term is worth to a short turn when only a neighbour has it.
SHORT = 350
SHORT_NEIGHBOUR = 600  # a longer one has many terms by chance
IN_QUESTION_BEFORE = 0.8
NEARBY = {-2: 0.55, 1: 0.45, -1: 0.35, 2: 0.35, -3: 0.3, 3: 0.3, -4: 0.3, 4: 0.3}
ITS_ANSWER = 0.25  # the share of an answer's match that counts for the request
# Added to the share of the best match.
NAMED_SPEAKER = 0.35
NAMED_TIME = 0.7
DISTILLED = 0.15
STANDING = 0.3
PREFERENCE = 0.1
# With embeddings.
MEANING = 1.6
AN_ANSWER = -0.3


class Postings(Struct, frozen=True):
    """The rows of the index that hold one term."""

    stem: str
    exact: list[int]
    longer: list[int]
    """With a word that only begins so."""
    weight: float


class Search:
    """One query, asked once."""

    def __init__(self, stores: list[Store], query: str) -> None:
        self._stores = stores
        self._query = ends(query, MAX_QUERY_CHARACTERS)
        self._totals = sum((store.totals() for store in stores), Counter[int]())
        self._words = set(words(self._query))
        self._periods = periods_in(self._query, date.today())
        terms = query_terms(self._query) or query_terms(self._query, with_stop_words=True)
        self._postings = [found for found in map(self._look_up, terms) if found.exact or found.longer]
        self._held: dict[int, set[int]] = {}
        """Which of the postings each candidate is in."""

    def best(self, limit: int, meaning: "Meaning | None" = None) -> list[Item]:
        seeds = self._seeds(max(SEEDS, limit))
        similar = meaning.nearest(self._stores, self._query) if meaning else {}
        candidates = {key + step for key in (*seeds, *similar) for step in (-1, 0, 1, 2)}
        items = self._fetch({key + step for key in candidates for step in (0, *NEARBY)})
        matches = self._matches(candidates & items.keys(), items)
        top = max(matches.values(), default=0) or 1
        scores = {key: match / top + self._prior(items[key], match) for key, match in matches.items()}
        if meaning:
            for key, cosine in meaning.closeness(self._stores, self._query, scores).items():
                scores[key] += MEANING * cosine + (AN_ANSWER if items[key].kind == "assistant" else 0)
        ranked = sorted(scores, key=lambda key: (round(scores[key], 6), items[key].time, key), reverse=True)
        ranked = _distinct(ranked, items)
        in_order = ranked if self._periods else self._newer_first(ranked, items)
        return [
            replace(items[key], score=round(scores[place], 4))
            for key, place in zip(in_order[:limit], ranked, strict=False)
        ]

    def _look_up(self, term: Term) -> Postings:
        exact = self._matching(term.exact)
        longer = []
        if term.loose and len(exact) < COMMON:
            longer = list(set(self._matching(term.loose)) - set(exact))
        holders = exact or longer
        if self._totals[ANSWERED] and self._totals[SAID]:  # long answers would make every word look common
            holders = [row for row in holders if part_of(row) in (SAID, NOTED)]
        return Postings(stem(term.word), exact, longer, self._rarity(len(holders)))

    def _matching(self, expression: str) -> list[int]:
        return list(chain.from_iterable(store.matching(expression) for store in self._stores))

    def _rarity(self, holders: int) -> float:
        """BM25's inverse document frequency."""
        total = self._totals[NOTED] + (self._totals[SAID] or self._totals[ANSWERED])
        return math.log(1 + (max(total - holders, 0) + 0.5) / (holders + 0.5))

    def _seeds(self, wanted: int) -> list[int]:
        groups = [(postings.weight, postings.exact + postings.longer) for postings in self._postings]
        spans = [(period.start, period.end + 3 * DAY_SECONDS) for period in self._periods]
        if dated := [key for store in self._stores for span in spans for key in store.dated(*span)]:
            groups.append((self._rarity(len(dated)), [key << PART_BITS for key in dated]))
        sums: dict[int, float] = {}
        for weight, rows in sorted(groups, key=lambda group: len(group[1])):
            for row in sums.keys() & rows:
                sums[row] += weight
            if len(sums) < COMMON + wanted:  # after that, terms only add to what rarer ones found
                sums = dict.fromkeys(rows, weight) | sums
        best = nlargest(wanted, ((total * PART_WEIGHTS[part_of(row)], row) for row, total in sums.items()))
        return [row >> PART_BITS for _, row in best]

    def _matches(self, candidates: set[int], items: dict[int, Item]) -> dict[int, float]:
        """How much of the query each candidate holds, by itself or through its neighbours."""
        prose = {key: prose_and_code(items[key].text)[0].lower() for key in candidates}
        around = {key + step for key in candidates for step in (0, *NEARBY)}
        rows = {(key << PART_BITS) + part for key in around for part in PART_WEIGHTS}
        matches = dict.fromkeys(candidates, 0.0)
        self._held = {key: set() for key in candidates}
        for number, postings in enumerate(self._postings):
            found = dict.fromkeys(rows.intersection(postings.longer), AS_PREFIX)
            found |= dict.fromkeys(rows.intersection(postings.exact), 1.0)
            in_prose = {row >> PART_BITS: share for row, share in found.items() if part_of(row) != CODE}
            in_code = {row >> PART_BITS for row in found if part_of(row) == CODE}
            short = [key for key in in_prose if key in items and len(items[key].text) < SHORT_NEIGHBOUR]
            nearby = {key - step: share for step, share in reversed(NEARBY.items()) for key in short}
            nearby |= {key + 1: IN_QUESTION_BEFORE for key in short if _asks(items[key])}
            for key in candidates & {*in_prose, *in_code, *nearby}:
                if key in in_prose:
                    self._held[key].add(number)
                    share = in_prose[key] * _frequency_weight(postings.stem, prose[key])
                else:
                    share = nearby.get(key, 0) * min(SHORT / (len(prose[key]) + 1), 1) ** 2
                    share = max(share, PART_WEIGHTS[CODE] if key in in_code else 0)
                matches[key] += postings.weight * share
        weighed = {}
        for key, match in matches.items():
            if items[key].kind == "assistant":
                match *= PART_WEIGHTS[ANSWERED]
            elif key + 1 in matches and items[key + 1].kind == "assistant":
                match += ITS_ANSWER * matches[key + 1]
            weighed[key] = match
        return weighed

    def _prior(self, item: Item, match: float) -> float:
        """What speaks for an item apart from its terms."""
        prior = DISTILLED if item.stands_alone else 0
        if match and item.kind in ("user", "rule"):
            if item.kind == "rule" or sounds_standing(item.text[:OPENING]):
                prior += STANDING
            elif re.search(r"I(?: prefer|'d rather)", item.text):
                prior += PREFERENCE
        speaker, colon, _ = item.text[:40].partition(": ")
        if colon and speaker.lower().partition(" ")[0] in self._words and speaker.count(" ") < 2:
            prior += NAMED_SPEAKER
        if self._periods:
            prior += NAMED_TIME * max(period.closeness(item.time) for period in self._periods)
        return prior

    def _newer_first(self, ranked: list[int], items: dict[int, Item]) -> list[int]:
        """Move each item ahead of the older ones that it may replace."""
        head = ranked[:COMPARED_FOR_REPLACEMENT]
        held = self._held
        ordered: list[int] = []
        for key in head:
            replaced = (
                place
                for place, old in enumerate(ordered)
                if held[old] and held[old] <= held[key] and _may_replace(items[key], items[old])
            )
            ordered.insert(next(replaced, len(ordered)), key)
        return ordered + ranked[len(head) :]

    def _fetch(self, keys: set[int]) -> dict[int, Item]:
        return {key: item for store in self._stores for key, item in store.fetch(keys).items()}


def _frequency_weight(term: str, prose: str) -> float:
    frequency = max(prose.count(term), 1) + IN_OPENING * prose.count(term, 0, OPENING)
    length = 1 - LENGTH_MATTERS + LENGTH_MATTERS * len(prose) / USUAL_LENGTH
    return frequency / (frequency + SATURATION * length)


def _asks(item: Item) -> bool:
    return "?" in item.text or "？" in item.text


def _distinct(ranked: list[int], items: dict[int, Item]) -> list[int]:
    first_by_text: dict[str, int] = {}
    for key in ranked:
        first_by_text.setdefault(items[key].text, key)
    return list(first_by_text.values())


def _may_replace(new: Item, old: Item) -> bool:
    """A later statement in much the same words. A passing remark does not replace a retained fact."""
    if new.time <= old.time or new.text.endswith("?") or (new.is_turn and new.kind != old.kind):
        return False
    if max(len(new.text), len(old.text)) > OPENING:
        return False
    mine = set(words(new.text)) - STOP_WORDS
    theirs = set(words(old.text)) - STOP_WORDS
    return 3 * len(mine & theirs) >= min(len(mine), len(theirs))
