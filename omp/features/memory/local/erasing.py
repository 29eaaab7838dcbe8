"""Taking something out of a store and its files, with all that restates it."""

from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from omp.features.memory.backend import Erasure
from omp.features.memory.item import Item
from omp.features.memory.local.documents import HANDBOOK, SUMMARY, Documents
from omp.features.memory.local.search import Search
from omp.features.memory.local.store import PART_BITS, Store
from omp.features.memory.local.terms import query_terms
from omp.features.memory.wording import is_value, overlap, stems

WORD_START = 5  # letters: enough to take "deployment" for "deploys"


def erase(store: Store, folder: Path, erasure: Erasure) -> None:
    with store.transaction():
        store.execute("PRAGMA secure_delete = ON")
        changes: dict[int, Item | None] = {}
        for key, item in _suspects(store, erasure.text).items():
            if (rest := erasure.traces.redacted(item)) != item:
                changes[key] = rest
        texts = list({item.text for item in erasure.items})
        new = erasure.replacement
        for key, item in store.with_texts(texts).items():  # recall shows copies as one
            if not (new and item.id == new.id):
                changes[key] = replace(item, replaced_by=new.id) if new and erasure.keep else None
        store.rewrite(changes)
        Documents(folder, store).amend(_LineChanger(store, erasure))


def _suspects(store: Store, text: str) -> dict[int, Item]:
    terms = query_terms(text) or query_terms(text, with_stop_words=True)
    hits = Counter(row >> PART_BITS for term in terms for row in store.matching(term.exact))
    return store.fetch(key for key, number in hits.items() if number >= min(len(terms), 2))


class _LineChanger:
    def __init__(self, store: Store, erasure: Erasure) -> None:
        self._store = store
        self._erasure = erasure
        self._words = {word[:WORD_START] for word in stems(erasure.text)}
        self._values = {word for word in self._words if is_value(word)}
        self._told: set[str] = set()
        """The files that have the replacement."""

    def __call__(self, name: str, line: str, is_users: bool) -> str | None:
        rest = self._erasure.traces.redact(line, verbatim=is_users)
        if rest == line and (is_users or not self._is_paraphrase(line)):
            return line
        if rest not in ("", line):
            return rest
        new = self._erasure.replacement
        if new and new.kind == "note" and name in (SUMMARY, HANDBOOK) and name not in self._told:
            self._told.add(name)
            return f"- {' '.join(new.text.split())}"
        return None

    def _is_paraphrase(self, line: str) -> bool:
        """The model rewords facts. A line goes if no fact that is left accounts for it better."""
        words = {word[:WORD_START] for word in stems(line)}
        common = len(self._words & words)
        if common < 2 or 2 * common < len(self._words) or not self._values <= words or line.startswith("#"):
            return False
        left = (item for item in Search([self._store], line).best(5) if item.stands_alone)
        return all(overlap(line, item.text) < overlap(line, self._erasure.text) for item in left)
