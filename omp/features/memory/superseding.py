"""Noticing, without a model, that a new fact gives another value for what an old one says."""

import re

from omp.features.memory.item import Item
from omp.features.memory.wording import is_value, stems

LONGEST_FACT = 300
_CHANGE = r"(?i)\b(?:moved|changed|switched|upgraded|downgraded|bumped|raised|lowered|now|no longer)\b"
_VALUE = r"(?<![\w.-])v?\d+(?:\.\d+)*(?![\w-])"
_LAST_VALUE = rf"(?i)(.*(?:\b(?:is|are|on|to|at|port|version|uses)|[=:]) ?)({_VALUE})\.?"


def may_supersede(text: str) -> bool:
    return len(text) <= LONGEST_FACT and bool(re.search(_CHANGE, text) or re.fullmatch(_LAST_VALUE, text))


def superseded(new: str, candidates: list[Item]) -> list[Item]:
    """The candidates that `new` plainly overrules. If they disagree on the old value, none is certain."""
    olds = {}
    for index, old in enumerate(candidates):
        is_fact = old.kind in ("note", "fact") and len(old.text) <= LONGEST_FACT
        if is_fact and (value := _old_value(new, old.text)):
            olds[index] = value
    return [candidates[index] for index in olds] if len(set(olds.values())) == 1 else []


def _old_value(new: str, old: str) -> str:
    mine = re.fullmatch(_LAST_VALUE, new)
    theirs = re.fullmatch(_LAST_VALUE, old)
    if mine and theirs and mine[2] != theirs[2] and stems(mine[1]) == stems(theirs[1]) and stems(mine[1]):
        return theirs[2]
    change = re.search(_CHANGE, new)
    if change is None:
        return ""
    subject = set(stems(new[: change.start()]))
    rest = new[change.start() :]
    if not subject or not subject <= set(stems(old)) or _first_word(old) not in subject:
        return ""
    former = re.findall(rf"(?i)(?:from|instead of|not) (?:\w+ )?({_VALUE})", rest)
    values = [value for value in re.findall(_VALUE, rest) if value not in former]
    held = re.findall(_VALUE, old)
    if set(values) & set(held):
        return ""
    rivals = [value for value in held if value in former or any(_is_alike(value, each) for each in values)]
    return rivals[0] if len(rivals) == 1 else ""


def _first_word(text: str) -> str:
    return next((word for word in stems(text) if not is_value(word)), "")


def _is_alike(one: str, other: str) -> bool:
    """A port and a port, or a version and a version. A year or a small count could be about anything."""
    if "." in one or "." in other:
        return "." in one and "." in other
    is_year = any(re.fullmatch(r"(?:19|20)\d\d", value) for value in (one, other))
    return not is_year and min(len(one), len(other)) >= 3 and abs(len(one) - len(other)) <= 1
