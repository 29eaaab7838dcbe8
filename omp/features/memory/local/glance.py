"""A quick search for recall unasked. It reads a bounded number of rows, however large the store is."""

from heapq import nlargest
from math import log

from omp.features.memory.item import Item
from omp.features.memory.local.store import NOTED, PART_BITS, SAID, Store, part_of
from omp.features.memory.local.terms import Term, query_terms
from omp.features.memory.relevance import IDENTIFIER, Cue
from omp.features.memory.wording import stem

TERMS = 12
LAST_TERMS = 6  # what was pasted is full of identifiers, which outweigh the question after it
ROWS = 4000
ROWS_PER_TERM = 1000
NOTES = 12
TURNS = 8
COMMON_SHARE = 0.05
FEWEST_COMMON = 30


def glance(stores: list[Store], cue: Cue) -> list[Item]:
    terms = _terms(cue)
    limit = min(ROWS // (len(terms) or 1), ROWS_PER_TERM)
    total = sum(sum(store.totals().values()) for store in stores)
    sums: dict[int, float] = {}
    common = []
    for term in terms:
        rows = [row for store in stores for row in store.matching(term.exact, limit)]
        if len(rows) > max(FEWEST_COMMON, COMMON_SHARE * total):
            common.append(term.word)
        weight = _weight(cue, term) * log(2 + limit / (len(rows) or 1))
        known = {row: sums[row] + weight for row in sums.keys() & rows}
        sums |= dict.fromkeys(rows, weight)
        sums |= known
    cue.discount(common)
    by_part: list[list[int]] = [[] for _ in range(1 << PART_BITS)]
    for row in sums:
        by_part[part_of(row)].append(row)
    keys = set[int]()
    for part, rows in enumerate(by_part):
        wanted = {NOTED: NOTES, SAID: TURNS}.get(part, TURNS // 4)
        keys.update(row >> PART_BITS for row in nlargest(wanted, rows, sums.__getitem__))
    found = {key: item for store in stores for key, item in store.fetch(keys).items()}
    following = [key + 1 for key, item in found.items() if item.text.endswith(("?", "？"))]
    for store in stores if following else ():
        cue.answers |= {found[key - 1].id: item for key, item in store.fetch(following).items()}
    return list(found.values())


def _terms(cue: Cue) -> list[Term]:
    if cue.path:
        names = [name for path in (cue.path, *cue.former_paths) for name in (path, path.rpartition("/")[2])]
        return list({term: None for name in names for term in query_terms(name, with_stop_words=True)[:1]})
    terms = [term for term in query_terms(cue.query) if _weight(cue, term)]
    weightiest = nlargest(TERMS, terms, lambda term: (_weight(cue, term), len(term.word)))
    return list(dict.fromkeys([*weightiest, *terms[-LAST_TERMS:]]))


def _weight(cue: Cue, term: Term) -> float:
    if cue.path or term.is_compound:
        return IDENTIFIER
    return cue.weights.get(term.word) or cue.weights.get(stem(term.word), 0)
