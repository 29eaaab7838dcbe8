"""Filling a command's arguments into its text, and leaving alone the `$1` that belongs to code."""

import re
import shlex
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path

SHELL = r"(?ms)^[ \t]*```![ \t]*\n(?P<block>.*?)\n[ \t]*```|(?<![^\s(*])!`(?P<line>[^`\n]+)`"
"""A command whose output is to stand in its place."""

_PLACEHOLDER = (
    r"(?P<escape>\\)?\$(?:ARGUMENTS\[(?P<index>\d{1,4})\]|ARGUMENTS\b|\{ARGUMENTS\}"
    r"|@(?:\[(?P<start>[1-9]\d{0,3})(?::(?P<length>\d{0,4}))?\])?"
    r"|(?P<position>\d)(?![.,]?\d)|(?P<name>[A-Za-z_]\w*))"
)
_WORD = r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)"""
_SHELL_TOKEN = r"""(?s)(?P<quoted>'[^']*'?|"(?:\\.|[^"\\])*+"?)|\\.|[^'"\\]+"""
_FENCE = r"(?ms)^[ \t]*(`{3,}+|~{3,}+)[ \t]*([^\n]*)\n(.*?)(?:^[ \t]*\1|\Z)"
_LANGUAGES_WITH_DOLLARS = r"(?i)(\w*sql|awk|perl|php|ruby|js|javascript|ts|typescript|go|rust|nginx)\b"
# The quoted program of awk and its like, and the body of a shell function.
_PROGRAM = (
    r"\b(?:[gmn]?awk|perl|ruby|(?:ba|z)?sh +-\w*c)\b(?:[^\n'|;`]{0,200}+'[^']{0,4000}+'){1,4}"
    r"|(?m:^[ \t]*(?:function +)?[\w-]{1,80}+ ?\(\) ?\{(?:[^\n]{0,400}\}$|(?s:.{0,4000}?)^[ \t]*\}))"
)


class _Filler:
    def __init__(
        self, template: str, arguments: str, names: Sequence[str], may_count_from_zero: bool
    ) -> None:
        self._template = template
        self._arguments = arguments
        self._words = ["".join(groups) for groups in re.findall(_WORD, arguments)]
        self._names = list(names)
        self._code = _marks(template, _code_spans(template))
        self._foreign = _marks(template, _foreign_spans(template))
        self._quotes = _quotes_in_commands(template)
        self.matches = [match for match in re.finditer(_PLACEHOLDER, template) if self._is_ours(match)]
        zeros = [match for match in self.matches if match["position"] == "0"]
        fenced = _marks(template, (fence.span() for fence in re.finditer(_FENCE, template)))
        self._first = 0
        """Claude Code now counts from `$0`, but most files were written when it counted from `$1`."""
        if not may_count_from_zero or all(fenced[zero.start()] for zero in zeros):
            self._first = 1
            self.matches = [match for match in self.matches if match["position"] != "0"]

    def filled(self, start: int, end: int) -> str:
        pieces: list[str] = []
        first, last = (bisect_left(self.matches, place, key=re.Match.start) for place in (start, end))
        for match in self.matches[first:last]:
            pieces += (self._template[start : match.start()], self._value(match))
            start = match.end()
        return "".join([*pieces, self._template[start:end]])

    def _is_ours(self, match: re.Match[str]) -> bool:
        if match["name"]:
            return match["name"] in self._names
        if match["escape"]:
            return not self._code[match.start()]
        return "ARGUMENTS" in match[0] or not self._foreign[match.start()]

    def _value(self, match: re.Match[str]) -> str:
        if match["escape"]:
            return match[0][1:]
        chosen = self._chosen(match)
        if match.start() in self._quotes:
            return _for_shell(self._words if chosen is None else chosen, self._quotes[match.start()])
        if chosen is None:
            return self._arguments
        if not chosen and match["position"] and self._code[match.start()]:
            return match[0]  # with nothing to put there, it is more likely the code's own
        return " ".join(chosen)

    def _chosen(self, match: re.Match[str]) -> list[str] | None:
        """`None` stands for all of the arguments."""
        if match["start"]:
            rest = self._words[int(match["start"]) - 1 :]
            return rest[: int(match["length"])] if match["length"] else rest
        if match["position"]:
            index = int(match["position"]) - self._first
        elif match["index"]:
            index = int(match["index"])
        elif match["name"]:
            index = self._names.index(match["name"])
        else:
            return None
        return self._words[index : index + 1]


def pieces(
    template: str, arguments: str, names: Sequence[str] = (), *, may_count_from_zero: bool = False
) -> list[tuple[str, bool]]:
    """The filled text in parts, each with whether it is a command to run.

    Commands are found first and all is filled in one pass, so whatever is among the arguments stays text.
    Without a placeholder, the arguments follow the text.
    """
    filler = _Filler(template, arguments, names, may_count_from_zero)
    found = []
    done = 0
    for match in re.finditer(SHELL, template):
        found.append((filler.filled(done, match.start()), False))
        found.append((filler.filled(*match.span(match.lastgroup or 0)), True))
        done = match.end()
    found.append((filler.filled(done, len(template)), False))
    if arguments and all(match["escape"] for match in filler.matches):
        found.append((f"\n\n{arguments}", False))
    return found


def in_skill(body: str, arguments: str, names: Sequence[str]) -> str:
    """The model loads a skill without arguments, and then its `$1` can only be code."""
    if not arguments:
        return body.replace("$ARGUMENTS", "")
    return _Filler(body, arguments, names, may_count_from_zero=True).filled(0, len(body))


def with_folders(text: str, own: Path, root: Path) -> str:
    return text.replace("${CLAUDE_SKILL_DIR}", str(own)).replace("${CLAUDE_PROJECT_DIR}", str(root))


def _quotes_in_commands(template: str) -> dict[int, str]:
    """For each place within a command to run, the quote that is open there, or else nothing."""
    quotes: dict[int, str] = {}
    for command in re.finditer(SHELL, template):
        for token in re.compile(_SHELL_TOKEN).finditer(template, *command.span(command.lastgroup or 0)):
            quotes |= dict.fromkeys(range(*token.span()), token[0][0] if token["quoted"] else "")
    return quotes


def _for_shell(words: list[str], quote: str) -> str:
    """Words as they must be written for the shell to take them as text."""
    if quote and words:
        return f"{quote}{shlex.quote(' '.join(words))}{quote}"  # close the quote, and open it again
    return " ".join(map(shlex.quote, words))


def _code_spans(template: str) -> Iterator[tuple[int, int]]:
    for pattern in (_FENCE, r"`[^`\n]+`"):
        yield from (match.span() for match in re.finditer(pattern, template))


def _foreign_spans(template: str) -> Iterator[tuple[int, int]]:
    """Where `$1` has a meaning of its own."""
    for match in re.finditer(_PROGRAM, template):
        if match[0].endswith("}"):
            yield match.span()
        else:
            quotes = re.finditer(r"'[^']*'", match[0])
            yield from ((match.start() + quote.start(), match.start() + quote.end()) for quote in quotes)
    for fence in re.finditer(_FENCE, template):
        if re.match(_LANGUAGES_WITH_DOLLARS, fence[2]) or fence[3].lstrip().startswith("#!"):
            yield fence.span()


def _marks(template: str, spans: Iterator[tuple[int, int]]) -> bytearray:
    """For each character, whether a span holds it."""
    marks = bytearray(len(template))
    for start, end in spans:
        marks[start:end] = b"\1" * (end - start)
    return marks
