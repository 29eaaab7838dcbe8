"""Noticing, without a model, that a new fact gives another value for what an old one says."""

import re

from msgspec import Struct

from omp.features.memory.item import Item
from omp.features.memory.wording import STOP_WORDS, is_value, stems

LONGEST_FACT = 300
_CHANGE = (
    r"(?i)\b(?:(?:has|have|was|were|is|are) (?:been )?)?"
    r"(moved|changed|switched|migrated|upgraded|downgraded|bumped|raised|lowered|renamed|now)\b"
)
_NUMBER = r"v?\d+(?:\.\d+)*"
_LAST_NUMBER = rf"(?i)(.*(?:\b(?:is|are|on|to|at|port|version|uses)|[=:]) ?)(?<![\w.-])({_NUMBER})\.?"
_WORD = r"`[^`]+`|\w+(?:[./:@-]+\w+)*"
# The words that stand before an old value, for each kind of change.
_PLACES = frozenset({"in", "on", "at", "under"})
_CHOICES = frozenset({"is", "are", "use", "uses", "with", "through", "via"})
_BEFORE = {"moved": _PLACES, "migrated": _PLACES | _CHOICES, "switched": _CHOICES, "changed": _CHOICES}


class _Word(Struct, frozen=True):
    text: str
    before: str
    is_name: bool
    """By its looks: it has a capital, a digit or a sign."""


def may_supersede(text: str) -> bool:
    return len(text) <= LONGEST_FACT and bool(re.search(_CHANGE, text) or re.fullmatch(_LAST_NUMBER, text))


def superseded(new: str, candidates: list[Item]) -> list[Item]:
    """The candidates that `new` plainly overrules. If they disagree on the old value, none is certain."""
    olds = {}
    for index, old in enumerate(candidates):
        if old.kind in ("note", "fact") and old.text != new and len(old.text) <= LONGEST_FACT:
            olds[index] = _other_number(new, old.text) or _changed_value(new, old.text)
    if len(set(olds.values()) - {""}) != 1:
        return []
    return [candidates[index] for index, value in olds.items() if value]


def _other_number(new: str, old: str) -> str:
    """The same sentence, but for the number at its end."""
    mine = re.fullmatch(_LAST_NUMBER, new)
    theirs = re.fullmatch(_LAST_NUMBER, old)
    if mine and theirs and mine[2] != theirs[2] and stems(mine[1]) == stems(theirs[1]) != []:
        return theirs[2]
    return ""


def _changed_value(new: str, old: str) -> str:
    """`new` says that its subject has changed, and `old` gives that subject one value of the same sort."""
    change = re.search(_CHANGE, new)
    if change is None:
        return ""
    subject = set(stems(new[: change.start()]))
    said = _words(new[change.start() :])
    former = {word.text for word in said if word.before in ("from", "not")}
    former.update(re.findall(r"instead of `?([\w.-]*\w)", new.lower()))
    held = [word for word in _words(old) if not set(stems(word.text)) <= subject]
    first = next((word for word in stems(old) if not is_value(word)), "")
    if subject and not (subject <= set(stems(old)) and first in subject):
        return ""
    values = [word for word in said[1:] if word.text not in former and word.text not in STOP_WORDS]
    targets = {word.text for word in said if word.before == "to"}
    if not targets.isdisjoint(word.text for word in held):  # it has the new value already
        return ""
    if named := [word.text for word in held if word.text in former]:
        # With no subject, as in "we switched from npm to pnpm", the old fact must state that choice.
        is_about_it = bool(subject) or any(word.before in _CHOICES for word in held if word.text in former)
        return named[0] if is_about_it else ""
    fresh = [word for word in values if word.text not in {each.text for each in held}]
    kept = {word.text for word in values}
    rivals = {
        word.text
        for word in held
        for value in fresh
        if subject and word.text not in kept and _is_rival(word, value, change[1].lower())
    }
    return rivals.pop() if len(rivals) == 1 else ""


def _words(text: str) -> list[_Word]:
    found = [word.strip("`") for word in re.findall(_WORD, text)]
    before = ["", *found]
    return [
        _Word(word.lower(), lead.lower(), bool(lead) and not (word.isalpha() and word.islower()))
        for lead, word in zip(before, found, strict=False)
    ]


def _is_rival(old: _Word, new: _Word, change: str) -> bool:
    numbers = [bool(re.fullmatch(_NUMBER, word.text)) for word in (old, new)]
    if any(numbers):
        return all(numbers) and (_is_alike(old.text, new.text) or _has_same_lead(old, new))
    if not (old.is_name and new.is_name):
        return False
    if change == "now":
        return _has_same_lead(old, new)
    return old.before in _BEFORE.get(change, ()) and new.before == "to"


def _has_same_lead(old: _Word, new: _Word) -> bool:
    return old.before == new.before or (new.before == "now" and old.before in ("is", "are"))


def _is_alike(one: str, other: str) -> bool:
    """A port and a port, or a version and a version. A year or a small count could be about anything."""
    if "." in one or "." in other:
        return "." in one and "." in other
    is_year = any(re.fullmatch(r"(?:19|20)\d\d", value) for value in (one, other))
    return not is_year and min(len(one), len(other)) >= 3 and abs(len(one) - len(other)) <= 1
