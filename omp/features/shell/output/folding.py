"""Choosing the lines of a long output that the model gets, and saying which were left out."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from itertools import compress, count, groupby, takewhile

from omp.features.shell.output import likeness
from omp.features.shell.output.alarms import is_alarm, is_finding, suspects

MIN_RUN = 10
FIRST_LINES = 2
LAST_LINES = 5
CONTEXT_LINES = 2
DETAIL_LINES = 40  # of what is indented below an alarm, such as a stack
REPEATS = 3  # an alarm that has come so often, word for word, is no news
LONGEST_LINE = 2000  # once the output does not fit
NAME_WORDS = 3  # lines that end in so many of the same words name the same test
GAP_CHARS = 34  # what the line that stands for a cut costs at most


class Excerpt:
    """An output's lines, of which some are left out. Line numbers are those of the whole."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self._exemplars = self._lines
        self._kept = [True] * len(self._lines)
        self._families: list[str | None] = [None] * len(self._lines)

    def fold(self, *, only_successes: bool = False) -> None:
        """Leave out long runs of lines that are like many others, but for each run's ends."""
        self._exemplars = likeness.exemplars(self._lines)
        family_of = likeness.families(Counter(self._exemplars))
        self._families = list(map(family_of.__getitem__, self._exemplars))
        if not likeness.SUCCESS_MARKS.isdisjoint(family_of.values()):
            self._count_headings_as_successes()
        spare = [family is not None for family in self._families]
        for index in self._needed(family_of):
            if 0 <= index < len(spare):
                spare[index] = False
        start = 0
        for foldable, run in groupby(spare):
            size = len(list(run))
            if foldable and size >= MIN_RUN and (not only_successes or self._are_successes(start, size)):
                self._kept[start : start + size] = [False] * size
            start += size

    def cut(self, budget: int, alarm_share: float = 0.8) -> int:
        """If it is still too long, keep the start, the end, and the alarms in between, the rarest first.

        Gives the number of alarms that found no room.
        """
        if len(self.text()) <= budget:
            return 0
        width = min(LONGEST_LINE, budget // 16)
        self._lines = [_shortened(line, width) if len(line) > width else line for line in self._lines]
        if len(self.text()) <= budget:
            return 0
        candidates = list(compress(count(), self._kept))
        alarms = self._alarms_by_rarity()
        self._kept = [False] * len(self._lines)
        self._families = [None] * len(self._lines)
        room = budget - GAP_CHARS
        room -= self._keep(alarms, int(room * alarm_share))
        room -= self._keep(candidates[::-1], room // 2)
        self._keep(candidates, room)
        return sum(not self._kept[index] for index in alarms)

    def text(self) -> str:
        rows: list[str] = []
        start = 0
        for kept, run in groupby(self._kept):
            end = start + len(list(run))
            rows += self._lines[start:end] if kept else [self._gap(start, end)]
            start = end
        return "\n".join(rows)

    def _count_headings_as_successes(self) -> None:
        """Runners nest tests under the titles of their groups."""
        marks = likeness.SUCCESS_MARKS
        for index in range(len(self._lines) - 1, 0, -1):
            if self._families[index] not in marks or self._families[index - 1] in marks:
                continue
            if _heads(self._lines[index - 1], self._lines[index]):
                self._families[index - 1] = self._families[index]
        # A failed test may have resembled nothing but the headings.
        sizes = Counter(self._families)
        left = {
            family: family for family, size in sizes.items() if size >= likeness.MIN_FAMILY or family in marks
        }
        self._families = list(map(left.get, self._families))

    def _are_successes(self, start: int, size: int) -> bool:
        """A passing test may take a line or two besides the one with its mark."""
        successes = sum(map(likeness.SUCCESS_MARKS.__contains__, self._families[start : start + size]))
        return 3 * successes >= size

    def _needed(self, family_of: dict[str, str | None]) -> set[int]:
        total = len(self._lines)
        needed = {*range(FIRST_LINES), *range(total - LAST_LINES, total)}
        heard: Counter[str] = Counter()
        for index in self._alarms:
            heard[self._lines[index]] += 1
            if heard[self._lines[index]] <= REPEATS:
                needed.update(range(index - CONTEXT_LINES, index + CONTEXT_LINES + 1))
                needed.update(self._details(index))
        others = family_of.keys() - {self._exemplars[index] for index in self._alarms}
        for index in self._places_of({line for line in others if family_of[line] is None}):
            if self._families[index] is None:
                needed.update((index - 1, index + 1))
        needed.update(self._places_of(set(filter(is_finding, others))))
        return needed

    @cached_property
    def _alarms(self) -> list[int]:
        judge = cache(is_alarm)
        found = suspects(self._lines)
        passed = {_ending(self._lines[at]) for at in found if self._families[at] in likeness.SUCCESS_MARKS}

        def is_about_success(at: int) -> bool:
            """Some runners announce a test on one line, and give its result on another."""
            family = self._families[at]
            if family in likeness.SUCCESS_MARKS:
                return True
            return bool(passed and family) and _ending(self._lines[at]) in passed

        return [at for at in found if judge(self._exemplars[at], is_about_success(at))]

    def _places_of(self, exemplars: Collection[str]) -> Iterator[int]:
        return compress(count(), map(exemplars.__contains__, self._exemplars))

    def _details(self, alarm: int) -> list[int]:
        depth = _indentation(self._lines[alarm])
        below = range(alarm + 1, min(alarm + 1 + DETAIL_LINES, len(self._lines)))
        indented = takewhile(lambda index: _indentation(self._lines[index]) > depth, below)
        return [index for index in indented if self._families[index] not in likeness.SUCCESS_MARKS]

    def _alarms_by_rarity(self) -> list[int]:
        """Of those that are kept so far."""
        kind_of = cache(lambda line: re.sub(r"\d+", "", likeness.outline(line)))
        kinds = {index: kind_of(self._exemplars[index]) for index in self._alarms if self._kept[index]}
        frequency = Counter(kinds.values())
        return sorted(kinds, key=lambda index: frequency[kinds[index]])

    def _keep(self, indices: list[int], room: int) -> int:
        """Keep lines in this order for as long as they fit. Gives the characters that they take."""
        used = 0
        for index in indices:
            if self._kept[index]:
                continue
            opens_gap = not any(self._kept[max(0, index - 1) : index + 2])
            cost = len(self._lines[index]) + 1 + (GAP_CHARS if opens_gap else 0)
            if used + cost > room:
                break
            self._kept[index] = True
            used += cost
        return used

    def _gap(self, start: int, end: int) -> str:
        place = f"lines {start + 1}-{end} left out"
        words = Counter(self._families[start:end])
        if None in words:
            return f"[{place}]"
        counts = [f'{lines} with "{word[:12]}"' for word, lines in words.most_common(2) if word]
        return f"[{place}: {', '.join(counts) or 'all alike'}]"


def _heads(line: str, below: str) -> bool:
    """What a test prints is not indented, or has a label such as `warning:`."""
    return not line or (": " not in line and 0 < _indentation(line) < _indentation(below))


def _ending(line: str) -> tuple[str, ...]:
    return tuple(line.rsplit(maxsplit=NAME_WORDS)[1:])


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _shortened(line: str, width: int) -> str:
    half = width // 2
    return f"{line[:half]}[{len(line) - 2 * half:,} characters left out]{line[-half:]}"
