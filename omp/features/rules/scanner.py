"""Matching rules against a reply while it streams in."""

import re
import time
from collections.abc import Callable, Iterator

import msgspec
from msgspec import Struct

from omp.base import jsonio
from omp.features.rules.rule import Rule
from omp.llm.reply import Delta
from omp.workspace.sources import patches

# Every scan reads whole blocks, so a match never depends on how the stream was cut. To keep the cost
# linear, scans get a fixed allowance and then a share of the stream's time. The last one always runs.
FREE_SECONDS = 0.005
TIME_SHARE = 0.03
PATIENCE_SECONDS = 0.25  # for one search, plus as much again for each 100,000 characters

_NOT_NEW_SOURCE = {
    "write": ("path", "file_path"),
    "edit": ("path", "file_path", "old_string", "tag"),
    "ast_edit": ("path", "glob", "pattern"),
}
_STRING = r'(:\s*)?"((?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+)("\s*([:,\]}])?)?'


class Match(Struct, frozen=True):
    rule: Rule
    kind: str


class Scanner:
    """`locate` turns a path in a call into the form that globs match. `give_up` hears of a slow rule."""

    def __init__(self, locate: Callable[[str], str], give_up: Callable[[Rule], object]) -> None:
        self._locate = locate
        self._give_up = give_up
        self._too_slow: set[Rule] = set()
        self.reset([])

    def reset(self, rules: list[Rule]) -> None:
        """Begin a reply."""
        self._rules = rules
        self._blocks: dict[int, list[Delta]] = {}
        self._changed: set[int] = set()
        self._began = time.monotonic()
        self._spent = 0.0

    def feed(self, delta: Delta) -> list[Match]:
        """The matches that are certain by now, if there is time to look."""
        if not self._rules:
            return []
        self._blocks.setdefault(delta.block, []).append(delta)
        self._changed.add(delta.block)
        if self._spent > FREE_SECONDS + TIME_SHARE * (time.monotonic() - self._began):
            return []
        started = time.thread_time()
        matches = [match for block in self._changed for match in self._scan(block, whole=False)]
        self._changed.clear()
        self._spent += time.thread_time() - started
        return matches

    def everything(self, *, whole: bool) -> list[Match]:
        """The matches in all blocks. `whole` says that the reply has ended."""
        return [match for block in self._blocks for match in self._scan(block, whole=whole)]

    def _scan(self, block: int, *, whole: bool) -> Iterator[Match]:
        deltas = self._blocks[block]
        kind = deltas[-1].kind
        tool = deltas[-1].tool
        text = "".join(delta.text for delta in deltas)
        deltas[:] = [Delta(kind, text, tool)]
        views = _views_of_call(tool, text) if kind == "tool" else [((tool,), text, "")]
        for names, seen, path in views:
            place = path and self._locate(path)
            for rule in self._rules:
                watched = any(rule.watches(kind, name.lower(), place) for name in names)
                if seen and watched and self._matches(rule, seen, whole):
                    yield Match(rule, kind)

    def _matches(self, rule: Rule, text: str, whole: bool) -> bool:
        if rule in self._too_slow:
            return False
        # Patience shrinks with each offender, so that many of them cannot add up to a hang either.
        patience = PATIENCE_SECONDS * (1 + len(text) / 100_000) / (1 + len(self._too_slow))
        try:
            for condition in rule.conditions:
                found = condition.pattern.search(text, timeout=patience)
                if found and (whole or found.end() + condition.margin <= len(text)):
                    return True
        except (TimeoutError, MemoryError):
            self._too_slow.add(rule)
            self._give_up(rule)
        return False


def _views_of_call(tool: str, arguments: str) -> list[tuple[tuple[str, ...], str, str]]:
    """Each with the tools that it counts as, its text and its path. A patch is an edit or write per file."""
    text, path = exposed(tool, arguments)
    if tool != "apply_patch":
        return [((tool,), text, path)]
    patch = text if arguments.lstrip().startswith("{") else arguments
    return [
        ((tool, "write" if section.creates else "edit"), "\n".join(section.new), section.path)
        for section in patches.sections(patch)
    ]


def exposed(tool: str, arguments: str) -> tuple[str, str]:
    """The text that rules see of a call's JSON arguments, which may be cut anywhere, and its path.

    That is each string value on a line of its own; of an edit or a write, only the new source.
    """
    values = []
    key = ""
    path = ""
    for colon, body, closing, follower in re.findall(_STRING, arguments):
        text = _decoded(body, whole=bool(closing))
        if follower == ":":
            key = text
        elif colon or follower:  # anything else may yet turn out to be a key
            if key in ("path", "file_path") and closing:
                path = text
            if key not in _NOT_NEW_SOURCE.get(tool, ()):
                values.append(text)
    return "\n".join(values), path


def _decoded(body: str, *, whole: bool) -> str:
    try:
        text: str = jsonio.loads(f'"{body}"')
    except msgspec.DecodeError:
        return body
    return text if whole else text.removesuffix("\ufffd")  # half of a surrogate pair
