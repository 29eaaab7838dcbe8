"""Taking something out of a store and its files, with all that restates it or was made from it."""

from collections import Counter
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from omp.features.memory.backend import Erasure
from omp.features.memory.item import Item
from omp.features.memory.local.documents import DIGEST, HANDBOOK, SUMMARY, Documents, names
from omp.features.memory.local.store import PART_BITS, Store
from omp.features.memory.local.terms import query_terms
from omp.features.memory.wording import is_value, stems

WORD_START = 5  # letters: enough to take "deployment" for "deploys"
ENOUGH_WORDS = 3


def erase(store: Store, folder: Path, erasure: Erasure) -> None:
    with store.transaction():
        store.execute("PRAGMA secure_delete = ON")
        changes: dict[int, Item | None] = {}
        for key, item in _suspects(store, erasure.text).items():
            if (rest := erasure.traces.redacted(item)) != item:
                changes[key] = rest
        summaries = _summaries_beside(store, erasure)
        changes |= dict.fromkeys(summaries)
        texts = list({item.text for item in erasure.items})
        new = erasure.replacement
        for key, item in store.with_texts(texts).items():  # recall shows copies as one
            if not (new and item.id == new.id):
                changes[key] = replace(item, replaced_by=new.id) if new and erasure.keep else None
        store.rewrite(changes)
        _Files(store, folder, erasure, {item.text for item in summaries.values()}).amend()


def _suspects(store: Store, text: str) -> dict[int, Item]:
    terms = query_terms(text) or query_terms(text, with_stop_words=True)
    hits = Counter(row >> PART_BITS for term in terms for row in store.matching(term.exact))
    return store.fetch(key for key, number in hits.items() if number >= min(len(terms), 2))


def _summaries_beside(store: Store, erasure: Erasure) -> dict[int, Item]:
    """The model's summary of a session may tell a forgotten fact of that session in any words."""
    found: dict[int, Item] = {}
    if not erasure.replacement:
        for source in {item.source for item in erasure.items if item.kind == "fact"}:
            found |= store.select("WHERE source = ? AND kind = 'summary'", source)
    return found


class _Files:
    def __init__(self, store: Store, folder: Path, erasure: Erasure, summaries: set[str]) -> None:
        self._store = store
        self._folder = folder
        self._documents = Documents(folder, store)
        self._erasure = erasure
        self._summaries = summaries
        self._words = _word_starts(erasure.text)
        self._told: set[str] = set()
        """The files that have the replacement."""

    def amend(self) -> None:
        for name in names(self._folder):
            was_made_from_it = name in (SUMMARY, HANDBOOK) and self._is_source_of(name)
            was_found = self._documents.amend(name, partial(self._without_restatement, name))
            if was_made_from_it:
                self._documents.note_generated(DIGEST, "outdated")  # the next summarising writes it anew
                if not was_found:
                    self._documents.amend(name, partial(self._if_accounted_for, name))

    def _is_source_of(self, name: str) -> bool:
        written = (self._folder / name).stat().st_mtime
        return any(
            item.kind in ("note", "fact", "summary") and item.time <= written for item in self._erasure.items
        )

    def _without_restatement(self, name: str, line: str, is_users: bool) -> str | None:
        rest = self._erasure.traces.redact(line, verbatim=is_users)
        if line in self._summaries or (rest == line and not is_users and self._is_paraphrase(line)):
            rest = ""
        return rest if rest or not line else self._replacement(name)

    def _if_accounted_for(self, name: str, line: str, is_users: bool) -> str | None:
        """The model may have put it in words of its own, so only what another fact accounts for stays."""
        words = _word_starts(line)
        needed = min(len(words) / 3, ENOUGH_WORDS)
        if is_users or line.startswith(("#", "```")) or not words:
            return line
        return line if any(len(words & fact) >= needed for fact in self._facts) else self._replacement(name)

    def _replacement(self, name: str) -> str | None:
        """It takes the place of the first line that goes."""
        new = self._erasure.replacement
        if not new or new.kind != "note" or name not in (SUMMARY, HANDBOOK) or name in self._told:
            return None
        self._told.add(name)
        return f"- {' '.join(new.text.split())}"

    def _is_paraphrase(self, line: str) -> bool:
        """It has much of the text, and no fact that is left accounts for it better."""
        words = _word_starts(line)
        common = len(self._words & words)
        has_values = all(word in words for word in self._words if is_value(word))
        if common < 2 or 2 * common < len(self._words) or not has_values or line.startswith("#"):
            return False
        return all(_overlap(words, fact) < _overlap(words, self._words) for fact in self._facts)

    @cached_property
    def _facts(self) -> list[set[str]]:
        return [_word_starts(item.text) for item in self._store.latest_facts()]


def _word_starts(text: str) -> set[str]:
    return {word[:WORD_START] for word in stems(text)}


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / len(one | other)
