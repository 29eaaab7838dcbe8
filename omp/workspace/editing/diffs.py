"""Lining two texts up, and unified diffs for people to read."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import takewhile
from operator import eq

from omp.base import secrets

CONTEXT_LINES = 2
MAX_STORED_CHARS = 20_000
MAX_COMPARISONS = 40_000  # difflib is quadratic at best, so it gets only small stretches
MAX_DEPTH = 3  # of looking for anchors between anchors


class Alignment(SequenceMatcher[str]):
    """difflib's opcodes in about linear time: lines that both texts have just once are anchors."""

    def __init__(self, before: Sequence[str], after: Sequence[str]) -> None:
        super().__init__()
        self._before = before
        self._after = after

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for i, k, size in _shared_runs(self._before, self._after, 0, 0, depth=0):
            if blocks and (last := blocks[-1]).a + last.size == i and last.b + last.size == k:
                blocks[-1] = Match(last.a, last.b, last.size + size)
            elif size:
                blocks.append(Match(i, k, size))
        return [*blocks, Match(len(self._before), len(self._after), 0)]


def unified(old: bytes, new: bytes) -> str:
    """The hunks, without file headers."""
    before = _lines(old)
    after = _lines(new)
    rows = []
    for hunk in Alignment(before, after).get_grouped_opcodes(CONTEXT_LINES):
        _, old_start, _, new_start, _ = hunk[0]
        _, _, old_end, _, new_end = hunk[-1]
        rows.append(f"@@ -{_range(old_start, old_end)} +{_range(new_start, new_end)} @@")
        for action, i, j, k, m in hunk:
            if action == "equal":
                rows += (" " + line for line in before[i:j])
            else:
                rows += ("-" + line for line in before[i:j])
                rows += ("+" + line for line in after[k:m])
    return "\n".join(rows)


def _range(start: int, end: int) -> str:
    """An empty range is named by the line before it."""
    return f"{start + 1},{end - start}" if end > start else f"{start},0"


def _shared_start(one: Iterable[object], other: Iterable[object]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def shared_ends(one: Sequence[object], other: Sequence[object]) -> tuple[int, int]:
    """How many leading items are equal, and how many trailing ones of the rest."""
    head = _shared_start(one, other)
    return head, _shared_start(reversed(one[head:]), reversed(other[head:]))


def tally(diff: str) -> str:
    added = diff.count("\n+")
    removed = diff.count("\n-")
    return f"+{added} -{removed}"


def clip(diff: str) -> str:
    """Shorten a diff for the session file."""
    if len(diff) <= MAX_STORED_CHARS:
        return diff
    return secrets.mask(diff)[:MAX_STORED_CHARS].rpartition("\n")[0] + "\n…"


def _lines(data: bytes) -> list[str]:
    *lines, rest = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
    return [*lines, rest + "\n\\ No newline at end of file"] if rest else lines


def _shared_runs(
    one: Sequence[str], other: Sequence[str], i: int, k: int, *, depth: int
) -> Iterator[tuple[int, int, int]]:
    """Where each run of equal lines starts in both, counted from `i` and `k`, and its length."""
    head, tail = shared_ends(one, other)
    yield i, k, head
    one = one[head : len(one) - tail]
    other = other[head : len(other) - tail]
    i += head
    k += head
    if 0 < len(one) * len(other) <= MAX_COMPARISONS:
        for a, b, size in SequenceMatcher(None, one, other, autojunk=False).get_matching_blocks():
            yield i + a, k + b, size
    elif depth < MAX_DEPTH and one and other and (anchors := _anchors(one, other)):
        a = b = 0
        for next_a, next_b in [*anchors, (len(one), len(other))]:
            if next_a > a and next_b > b:
                yield from _shared_runs(one[a:next_a], other[b:next_b], i + a, k + b, depth=depth + 1)
            if next_a < len(one):
                yield i + next_a, k + next_b, 1
            a = next_a + 1
            b = next_b + 1
    elif len(one) == len(other):
        yield from ((i + n, k + n, 1) for n, line in enumerate(one) if line == other[n])
    yield i + len(one), k + len(other), tail


def _anchors(one: Sequence[str], other: Sequence[str]) -> list[tuple[int, int]]:
    """Pair up the rarest lines that are equally frequent in both, and keep the longest chain in order.

    Frequent ones, such as blank lines, would be paired wrongly between a removal and an addition.
    """
    here = Counter(one)
    there = Counter(other)
    shared = [line for line in here if here[line] == there[line]]
    unique = [line for line in shared if here[line] == 1]
    places: dict[str, list[int]] = {line: [] for line in unique or shared}
    for b in reversed(range(len(other))):
        places.get(other[b], []).append(b)
    pairs = [(a, places[line].pop()) for a, line in enumerate(one) if line in places]
    ends: list[int] = []  # for each length, the earliest place at which such a chain ends
    lengths = []
    for _, b in pairs:
        lengths.append(length := bisect_left(ends, b))
        ends[length : length + 1] = [b]
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]
