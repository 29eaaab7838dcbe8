"""Turning text into what the index holds, and a query into what to look up there."""

import re
import unicodedata

from msgspec import Struct

from omp.features.memory.relevance import MAX_TERMS
from omp.features.memory.wording import HUMP, STOP_WORDS, UNSPACED, ends, unspaced_pairs, words

SHORTEST_PREFIX = 4

# Forms that the stemmer cannot connect.
IRREGULAR = """begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
    child children, choose chose chosen, come came, draw drew drawn, drive drove driven, eat ate eaten,
    fall fell fallen, feel felt, find found, fly flew flown, forget forgot forgotten, freeze froze frozen,
    get got gotten, give gave given, go went gone, grow grew grown, hang hung, hear heard, hide hid hidden,
    hold held, index indices, keep kept, know knew known, lead led, lose lost, make made, mean meant,
    meet met, pay paid, person people, rewrite rewrote rewritten, run ran, say said, see saw seen, sell sold,
    send sent, speak spoke spoken, spend spent, take took taken, teach taught, tell told, think thought,
    throw threw thrown, understand understood, write wrote written"""
_FORMS = {word: forms for forms in map(str.split, IRREGULAR.split(",")) for word in (*forms, f"{forms[0]}s")}


class Term(Struct, frozen=True):
    """FTS5 expressions. They hold only quoted letters and digits, so no query is a syntax error."""

    word: str
    """As the query has it."""
    exact: str
    loose: str = ""
    """Also matches longer words: `auth` finds `authentication`."""
    is_compound: bool = False


def searchable(text: str) -> str:
    """Identifiers are indexed both in parts and whole; unspaced scripts, a character at a time."""
    if not text.isascii():
        text = re.sub(UNSPACED, r" \g<0> ", unicodedata.normalize("NFKC", text))
    compounds = (word for word in re.findall(r"\w+", text) if "_" in word or not word[1:].islower())
    whole = [word.replace("_", "") for word in compounds if "_" in word or re.search(HUMP, word)]
    return f"{re.sub(HUMP, ' ', text)} {' '.join(whole)}" if whole else text


def query_terms(query: str, *, with_stop_words: bool = False) -> list[Term]:
    pairs, query = unspaced_pairs(unicodedata.normalize("NFKC", query))
    terms = [Term(pair, _phrase(list(pair))) for pair in pairs]
    for token in re.findall(r"\w+(?:[./:-]+\w+)*", query):
        parts = words(token)
        if len(parts) > 1:  # an identifier or a path counts for more where it stands whole
            terms.append(
                Term(token.lower(), f"{_phrase(parts)} OR {_phrase([''.join(parts)])}", is_compound=True)
            )
        terms += [_term(word) for word in parts if with_stop_words or word not in STOP_WORDS]
    return ends(list(dict.fromkeys(terms)), MAX_TERMS)


def _term(word: str) -> Term:
    exact = " OR ".join(_phrase([form]) for form in dict.fromkeys([word, *_FORMS.get(word, ())]))
    return Term(word, exact, f"{_phrase([word])}*" if len(word) >= SHORTEST_PREFIX and word.isalpha() else "")


def _phrase(parts: list[str]) -> str:
    return f'"{" ".join(parts)}"'
