"""Knowing a forgotten sentence again, by hashes of its words."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from omp.base.ids import now_iso
from omp.features.memory.item import Item
from omp.features.memory.wording import (
    SENTENCE_END,
    STOP_WORDS,
    has_words,
    is_value,
    plain_words,
    sentences,
    stem,
)

STATEMENT_SENTENCES = 3  # a longer text is known again only word for word
STATEMENT_WORDS = 3
NEARLY_ALL = 0.85


class Trace(Struct, frozen=True, omit_defaults=True):
    """One sentence or phrase."""

    time: str
    digest: str
    length: int
    first: int
    anywhere: bool = False
    """It counts within a longer sentence too."""
    # For knowing it in other words.
    words: frozenset[int] = frozenset()
    subject: int = 0
    values: frozenset[int] = frozenset()
    corrected: frozenset[int] = frozenset()
    """The words that its replacement lacks. A sentence with none of them is not the old statement."""
    renewed: bool = False
    """The user has said it again since, so it counts only for what came before."""

    def is_quoted_in(self, sentence: "Sentence") -> bool:
        said = sentence.words
        if not self.anywhere:
            return len(said) == self.length and _digest(said) == self.digest
        starts = (at for at, mark in enumerate(sentence.marks) if mark == self.first)
        return any(_digest(said[at : at + self.length]) == self.digest for at in starts)

    def is_restated_in(self, sentence: "Sentence") -> bool:
        theirs = sentence.telling
        common = len(self.words & theirs)
        if common < 2 or not self.values <= theirs or (self.corrected and not self.corrected & theirs):
            return False
        if common >= NEARLY_ALL * len(self.words):
            return True
        if self.values:
            return self.subject in theirs and 2 * common >= min(len(theirs), len(self.words))
        return theirs <= self.words and 2 * common >= len(self.words)


class Sentence:
    def __init__(self, text: str) -> None:
        self.words = plain_words(text)
        self.marks = list(map(_mark, self.words))
        pairs = zip(self.words, self.marks, strict=True)
        self.in_order = [mark for word, mark in pairs if word not in STOP_WORDS]
        self.telling = frozenset(self.in_order)


class Traces:
    def __init__(self, traces: Iterable[Trace]) -> None:
        self.every = list(traces)
        self._by_word = defaultdict[int, list[Trace]](list)
        for trace in self.every:
            for mark in trace.values or trace.words or [trace.first]:
                self._by_word[mark].append(trace)

    def __bool__(self) -> bool:
        return bool(self._by_word)

    def found_in(self, text: str, *, verbatim: bool = False) -> set[Trace]:
        """Those that one sentence holds."""
        sentence = Sentence(text)
        possible = {trace for mark in sentence.marks for trace in self._by_word.get(mark, ())}
        return {
            trace
            for trace in possible
            if trace.is_quoted_in(sentence) or (not verbatim and trace.is_restated_in(sentence))
        }

    def redact(self, text: str, said: str = "", *, by_user: bool = False, verbatim: bool = False) -> str:
        """The text without its forgotten sentences. `said` is its time, if it is not of now."""
        if not self:
            return text

        def holds(trace: Trace) -> bool:
            is_older = bool(said) and seconds(said) <= seconds(trace.time)
            return is_older or not (by_user or trace.renewed)

        lines = []
        for line in text.split("\n"):
            pieces = re.split(SENTENCE_END, line)
            kept = [
                sentence + gap
                for sentence, gap in zip(pieces[::2], [*pieces[1::2], ""], strict=True)
                if not any(map(holds, self.found_in(sentence, verbatim=verbatim)))
            ]
            rest = "".join(kept)
            if rest == line:
                lines.append(line)
            elif any(map(str.isalpha, rest)):  # not a list's number alone
                lines.append(rest.rstrip())
        return "\n".join(lines)

    def redacted(self, item: Item) -> Item | None:
        """What was retained on purpose goes only when it is named."""
        if item.is_deliberate:
            return item
        text = self.redact(item.text, item.timestamp, by_user=item.kind == "user")
        if text == item.text:
            return item
        return replace(item, text=text) if has_words(text) and item.kind != "fix" else None

    def sift(self, items: Iterable[Item]) -> list[Item]:
        return [kept for item in items if (kept := self.redacted(item))]


def phrase_trace(text: str, *, anywhere: bool = True) -> Trace:
    said = plain_words(text)
    return Trace(now_iso(), _digest(said), len(said), _mark(said[0]), anywhere)


def statement_traces(text: str, replacement: str = "") -> list[Trace]:
    """The traces of a memory's text, but not of what its replacement still says."""
    parts = [part for part in sentences(text) if plain_words(part)]
    kept = Sentence(replacement)
    traces = []
    for part in parts:
        sentence = Sentence(part)
        corrected = sentence.telling - kept.telling if replacement else frozenset()
        if replacement and not corrected:
            continue
        trace = phrase_trace(part, anywhere=False)
        if len(parts) <= STATEMENT_SENTENCES and len(sentence.telling) >= 2:
            values = [word for word in sentence.words if is_value(word)]
            marks = frozenset(map(_mark, values))
            is_telling = len(sentence.telling) >= STATEMENT_WORDS or len("".join(values)) >= 3
            trace = replace(trace, anywhere=is_telling)
            if is_telling:
                trace = replace(trace, words=sentence.telling, values=marks, corrected=corrected)
            if len("".join(values)) >= 3:  # a long number and its subject are enough to know it by
                trace = replace(trace, subject=next((m for m in sentence.in_order if m not in marks), 0))
        traces.append(trace)
    return traces


def ground_traces(text: str, grounds: list[Item], replacement: str = "") -> list[Trace]:
    """The traces of the sentences that a model made a fact of, or made beside it, in whatever words.

    A wrong fact does not make the user's request wrong, so a correction leaves their turns.
    """
    fact = Sentence(text).telling
    shares = {}
    for ground in grounds:
        for sentence in sentences(ground.text) if not (replacement and ground.kind == "user") else ():
            theirs = Sentence(sentence).telling
            if len(fact & theirs) >= 2:
                shares[sentence] = (len(fact & theirs) / len(fact | theirs), theirs)
    best = max((share for share, _ in shares.values()), default=0)
    corrected = fact - Sentence(replacement).telling
    traces = []
    for sentence, (share, theirs) in shares.items():
        is_source = share >= max(best * 0.8, 0.2) and bool(corrected & theirs)
        says_no_more = len(theirs) > STATEMENT_WORDS and len(theirs & fact) >= 0.8 * len(theirs)
        if is_source or says_no_more:
            traces.append(phrase_trace(sentence, anywhere=False))
    return traces


def _mark(word: str) -> int:
    return crc32(stem(word).encode()) & 0xFFFFFF  # short, so that many words fit each


def _digest(said: list[str]) -> str:
    return sha256(" ".join(said).encode()).hexdigest()[:16]


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
