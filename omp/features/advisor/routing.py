"""Where a note from the advisor goes. All of it is pure."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

Severity = Literal["nit", "concern", "blocker"]
Phase = Literal["streaming", "mid-work", "answered", "interrupted", "closing"]
Route = Literal["steer", "aside", "card", "hold", "drop"]

SEVERITIES: tuple[Severity, ...] = ("nit", "concern", "blocker")
TABLE: dict[Phase, tuple[Route, Route, Route]] = {
    "streaming": ("aside", "steer", "steer"),
    "mid-work": ("aside", "steer", "steer"),
    "answered": ("card", "card", "steer"),
    "interrupted": ("aside", "card", "card"),
    "closing": ("card", "card", "card"),
}
EMPTY_PRAISE = re.compile(
    r"(?:(?:ok|okay|lgtm|none|done|continue|carry on|keep going|on track|well done|so far|to me"
    r"|(?:(?:all|everything|this|it) )?(?:looks |is )?(?:good|great|fine|correct)(?: work| job)?"
    r"|no (?:issues?|concerns?|problems?|notes?|blockers?)(?: found)?|nothing to (?:add|report)) )*+"
)


class Note(Struct, frozen=True):
    text: str
    severity: Severity

    @property
    def gist(self) -> str:
        """What is compared: the words, without case, width or punctuation."""
        folded = unicodedata.normalize("NFKC", self.text).casefold()
        return "".join(f"{word} " for word in re.findall(r"[^\W_]+", folded))


class Situation(Struct, frozen=True, kw_only=True):
    phase: Phase
    said: Mapping[str, Severity] = {}
    """The gist of each earlier note, with its highest severity."""
    quota_spent: bool = False
    """This review has raised as many nits and concerns as it may."""
    unfinished: bool = False
    """The reviewed work stops short of an answer, so the agent may yet put it right unprompted."""
    cooling_down: bool = False
    planning: bool = False
    may_start_turn: bool = True


def route(note: Note, situation: Situation) -> Route:
    """A blocker that is new is always steered or carded: it is never held, capped or left as an aside."""
    rank = SEVERITIES.index(note.severity)
    gist = note.gist
    blocker = note.severity == "blocker"
    repeated = gist in situation.said and rank <= SEVERITIES.index(situation.said[gist])
    if repeated or EMPTY_PRAISE.fullmatch(gist) or (situation.quota_spent and not blocker):
        return "drop"
    if situation.unfinished and not blocker:
        return "hold"
    way = TABLE[situation.phase][rank]
    if way != "steer":
        return way
    if situation.cooling_down and not blocker:
        return "aside"
    if situation.planning or (situation.phase != "streaming" and not situation.may_start_turn):
        return "card"
    return "steer"
