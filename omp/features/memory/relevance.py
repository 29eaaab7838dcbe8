"""Whether a memory is worth sending unasked, and which part of it.

A search always has a best match. This judges a match by itself, in the same way for every backend.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from omp.features.memory.item import Item
from omp.features.memory.wording import STOP_WORDS, ends, stem, stems, unspaced_pairs, words

MAX_QUERY_CHARACTERS = 4000
MAX_TERMS = 48
WINDOW_CHARACTERS = 300
JUDGED_CHARACTERS = 6000
HITS_PER_TERM = 12
LONG_STEM = 6  # letters; a word that begins with so many is the same word
ENDINGS = frozenset({"", "s", "e", "es", "ed", "ing", "y", "ies", "er", "ers", "ion", "ions", "ment"})

# A term's weight.
VAGUE = 0.25
PLAIN = 1.0
IDENTIFIER = 2.0
FULL_MATCH = 7.0  # however long the prompt, so much weight in one place is a match
# The share of the query's weight that a memory needs.
FOR_A_FACT = 0.5
FOR_A_FACT_ON_THAT_SUBJECT = 0.25
FOR_A_REMARK = 0.4
FOR_A_TURN = 0.55

IN_SUMMARY = 2 / 3  # of a fact's telling words

_NAME_OR_VALUE = r"`[^`]+`|(?<= )[A-Z]\w+|\b\w*\d\w*|\b\w+(?:[./_]\w+)+"
_SPEAKER = r"\w+(?: \w+)?: "
CHATTER = frozenset(
    "hi hello hey thanks thank ok okay yes yeah yep nope sure great good morning bye continue proceed".split()  # noqa: SIM905
)
# Words that turn up in requests about anything.
VAGUE_WORDS = frozenset(
    map(
        stem,
        """actually add ahead another answer anything app back bad best better between big call change check
        code come create current day different done down easy else end every example explain few file find
        fine first fix follow function get give go going got help idea implement important keep kind know
        last let like line list little long look lot make maybe mean need never always new next now number
        old one only part people problem project put question quick really right run same say second see set
        short should show simple small something start still suggest take tell thing think third three time
        today try two update used want way well without word work write wrong year""".split(),  # noqa: SIM905
    )
)


class Cue:
    """What has just come up: a prompt, a failure, a file, or a query."""

    def __init__(self, query: str, path: str = "") -> None:
        self.path = path
        """If it is a file that came up."""
        self.former_paths: list[str] = []
        """The names that the file had before, as far as the backend knows."""
        self.query = ends(query, MAX_QUERY_CHARACTERS)
        self.weights: dict[str, float] = dict(ends(list(_terms(self.query).items()), MAX_TERMS))
        spellings = ((spelling, term) for term in self.weights for spelling in {term, term.replace("_", "")})
        self._spellings = dict(spellings)
        """`parse_config` and `parseConfig` are one term."""
        self.alike: set[str] = set()
        """The ids of items that a backend found close in meaning."""
        self.answers: dict[str, Item] = {}
        """The turn that followed, by the id of each question that a backend found."""

    def discount(self, common_words: Collection[str]) -> None:
        """A word that is all over this memory tells little."""
        for term in self.weights.keys() & map(stem, common_words):
            self.weights[term] = min(self.weights[term], PLAIN / 2)

    def strength(self, item: Item) -> float:
        """How much of the cue the item bears on; 0 if it is below the floor."""
        matched, _ = self._best_window(item.text[:JUDGED_CHARACTERS], WINDOW_CHARACTERS)
        total = min(sum(self.weights.values()), FULL_MATCH)
        share = sum(self.weights[term] for term in matched) / (total or 1)
        if item.id in self.alike:
            return max(share, FOR_A_TURN)
        telling = [term for term in matched if self.weights[term] > VAGUE]
        if not telling:
            return 0
        return share if share >= self._floor(item, telling) else 0

    def _floor(self, item: Item, telling: list[str]) -> float:
        """The share that an item needs, given the telling terms that it has."""
        is_short = len(item.text) < WINDOW_CHARACTERS
        is_statement = item.stands_alone or (is_short and not re.match(_SPEAKER, item.text))
        if is_statement and not item.is_turn:
            has_several = sum(self.weights[term] for term in telling) > PLAIN
            return (
                FOR_A_FACT_ON_THAT_SUBJECT if has_several or telling[0] == _subject(item.text) else FOR_A_FACT
            )
        if is_short and item.kind in ("user", "chat"):
            return FOR_A_REMARK if len(telling) > 1 else FOR_A_TURN
        return FOR_A_TURN if len(telling) > 1 else math.inf

    def touches(self, text: str) -> bool:
        lowered = text.lower()
        return any(each in lowered and any(_hits(each, text, lowered)) for each in self._spellings)

    def excerpt(self, item: Item, size: int) -> Item:
        """The item, with only the passage that matches best if it is longer than `size`."""
        text = item.text.strip()
        if len(text) <= size:
            return item
        _, first_hit = self._best_window(text, size * 2 // 3)
        start = max(min(first_hit - size // 4, len(text) - size), 0)
        if start and (boundary := re.search(r"\n|[.!?] ", text[start:first_hit])):
            start += boundary.end()
        passage = text[start : start + size].strip()
        if start:
            passage = f"…{passage}"
        if start + size < len(text):
            passage += "…"
        return replace(item, text=passage)

    def _best_window(self, text: str, size: int) -> tuple[set[str], int]:
        """The weightiest terms that stand within `size` characters, and where they begin."""
        lowered = text.lower()
        present = [(spelling, term) for spelling, term in self._spellings.items() if spelling in lowered]
        hits = sorted((at, term) for spelling, term in present for at in _hits(spelling, text, lowered))
        best: tuple[set[str], int] = (set(), 0)
        best_weight = 0.0
        end = 0
        for first, (start, _) in enumerate(hits):
            previous_end = end
            while end < len(hits) and hits[end][0] < start + size:
                end += 1
            if end > previous_end:  # or this window is a part of the last one
                terms = {term for _, term in hits[first:end]}
                if (weight := sum(self.weights[term] for term in terms)) > best_weight:
                    best = (terms, start)
                    best_weight = weight
        return best


def is_told_in(item: Item, lines: Iterable[str]) -> bool:
    """Whether one of the lines says what the item says. A summary shortens the facts that it is made of."""
    mine = set(stems(item.text)) - VAGUE_WORDS
    exact = set(stems(" ".join(re.findall(_NAME_OR_VALUE, item.text))))
    needed = len(mine) * (IN_SUMMARY if item.kind == "fact" else 1)
    for line in lines if mine else ():
        theirs = set(stems(line))
        if exact <= theirs and len(mine & theirs) >= needed and _denies(line) == _denies(item.text):
            return True
    return False


def _denies(text: str) -> bool:
    return re.search(r"(?i)\b(?:no|not|never|without)\b|n['’]t\b", text) is not None


def _terms(query: str) -> dict[str, float]:
    pairs, query = unspaced_pairs(query)
    weights = dict.fromkeys(pairs, PLAIN / 2)
    for token in re.findall(r"\w+(?:[./]+\w+)*", query):
        parts = words(token)
        if len(parts) > 1:
            is_path = "/" in token or "." in token
            weights[token.lower().rpartition("/")[2] if is_path else "_".join(parts)] = IDENTIFIER
        for word in parts:
            if word not in STOP_WORDS and word not in CHATTER and len(word) > 1:
                is_vague = len(parts) > 1 or stem(word) in VAGUE_WORDS or (word.isdigit() and len(word) < 3)
                weights.setdefault(stem(word), VAGUE if is_vague else PLAIN)
    return weights


def _hits(term: str, text: str, lowered: str) -> Iterator[int]:
    """Where a term stands as a word, or as a part of an identifier. Never 0, so that each is true."""
    at = -1
    found = 0
    while found < HITS_PER_TERM and (at := lowered.find(term, at + 1)) >= 0:
        begins = at == 0 or not lowered[at - 1].isalnum() or text[at : at + 1].isupper()
        if not term.isascii() or (begins and _ends_word(term, text[at + len(term) : at + len(term) + 8])):
            found += 1
            yield at + 1


def _ends_word(term: str, following: str) -> bool:
    if not following[:1].isalnum() or (len(term) >= LONG_STEM and term.isalpha()):
        return True
    ending = re.split("[^a-z0-9]", following, maxsplit=1)[0]
    return ending in ENDINGS or ending in (f"{term[-1]}ing", f"{term[-1]}ed")


def _subject(text: str) -> str:
    return next((word for word in stems(text[:100]) if word not in VAGUE_WORDS), "")
