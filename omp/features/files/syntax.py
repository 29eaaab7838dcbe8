"""Telling the model when its change has broken a file's syntax."""

import re
import symtable
import warnings
from collections.abc import Iterator
from pathlib import Path

from omp.features.files import languages
from omp.features.files.lines import shortened
from omp.workspace.editing.diffs import Alignment, shared_ends
from omp.workspace.editing.document import Document

MARGIN_LINES = 10
APART_LINES = 200
MAX_PLACES = 4
SIMPLY_QUOTED = ("javascript", "typescript", "tsx", "go", "java", "c")  # no here-documents and the like
PREPROCESSED = ("c", "cpp", "csharp")
MACRO = r"\b[A-Z][A-Z\d_]{2,}(\(|\s+[A-Za-z_]|$)"  # where a constant would not stand; it may mean anything
Problem = tuple[int, str]
"""A line, from 1, and what is wrong there."""


def feedback(path: Path, old: bytes, new: bytes) -> str:
    """A line about the first error that `new` has and `old` had not, or nothing."""
    language = languages.of(path)
    if not language or max(len(old), len(new)) > languages.MAX_PARSED_BYTES:
        return ""
    if language in PREPROCESSED and _conditionals(new) > _conditionals(old):
        return ""
    before = Document(old)
    after = Document(new)
    problems = _problems_by_place(before.legible.split("\n"), after.legible.split("\n"), language)
    if problems is None:
        problems = _added_problems(before, after, language)
    if not problems:
        return ""
    number, what = problems[0]
    line = shortened(_line(after, number), 200)
    if language in PREPROCESSED and re.search(MACRO, line):
        return ""
    return f"Syntax error introduced at line {number} ({what}): {line}"


def _conditionals(source: bytes) -> int:
    """An `#if` may stand in the midst of any construct, where the grammars expect none."""
    return len(re.findall(rb"(?m)^[ \t]*#[ \t]*if", source))


def _added_problems(before: Document, after: Document, language: str) -> list[Problem]:
    """A grammar may stumble over valid code, so only an increase counts."""
    problems = _problems(after.legible, language)
    earlier = _problems(before.legible, language) if problems else []
    if len(problems) <= len(earlier):
        return []
    known = {_line(before, number) for number, _ in earlier}
    return [each for each in problems if _line(after, each[0]) not in known] or problems


def _line(document: Document, number: int) -> str:
    return "".join(document.lines[number - 1 : number]).strip()


def _problems(text: str, language: str) -> list[Problem]:
    if language != "python":
        return _parser_problems(text, language)
    # Python's own parser knows indentation, which the grammar does not, but it may be older than the project.
    try:
        with warnings.catch_warnings(action="ignore"):
            symtable.symtable(text, "", "exec")  # the quickest way to have it parse
    except SyntaxError as error:
        certain = isinstance(error, IndentationError) or _parser_problems(text, language)
        # The line numbers in its message may be those of an excerpt.
        what = re.sub(r" on line \d+| \(detected at line \d+\)", "", error.msg)
        return [(error.lineno or 1, what)] if certain else []
    except (ValueError, RecursionError, MemoryError):  # a NUL character, or nesting beyond its stack
        pass
    return []


def _parser_problems(text: str, language: str) -> list[Problem]:
    from ast_grep_py import SgRoot

    problems = []
    # A token that the parser had to make up is a node without text.
    for node in SgRoot(text, language).root().find_all(any=[{"kind": "ERROR"}, {"regex": r"\A\z"}]):
        kind = node.kind()
        line = node.range().start.line + 1
        if kind == "ERROR":
            problems.append((line, "cannot be parsed from here"))
        elif not node.is_named() or kind.endswith("identifier"):
            problems.append((line, f"missing {kind}"))
    return problems


def _problems_by_place(before: list[str], after: list[str], language: str) -> list[Problem] | None:
    """Changes that lie far apart are sound if each is sound alone. `None` if the whole file must tell."""
    hunks = list(Alignment(before, after).get_grouped_opcodes(APART_LINES // 2))
    if not 1 < len(hunks) <= MAX_PLACES:
        return _nearby_problems(before, after, language)
    for hunk in hunks:
        _, old_start, _, new_start, _ = hunk[0]
        _, _, old_end, _, new_end = hunk[-1]
        alone = before[:old_start] + after[new_start:new_end] + before[old_end:]
        if _nearby_problems(before, alone, language) != []:
            return _nearby_problems(before, after, language)
    return []


def _nearby_problems(before: list[str], after: list[str], language: str) -> list[Problem] | None:
    """Parse only the blocks around the change. `None` if they cannot tell, and the whole file must.

    The cuts are guessed from blank lines and indentation. After a wrong guess the old excerpt does not parse.
    """
    head, tail = (max(0, shared - MARGIN_LINES) for shared in shared_ends(before, after))
    start = "\n".join([*before[:head], ""])
    end = "\n".join(["", *before[len(before) - tail :]])
    opening, adjacent = _without_members(start[max(_block_starts(start, ""), default=0) :])
    above = opening + adjacent
    before_cut = start.removesuffix(adjacent)
    below = "".join(_without_members(end[: next(_block_starts(end, ""), len(end))]))
    was, now = (above + "\n".join(lines[head : len(lines) - tail]) + below for lines in (before, after))
    if len(was) + len(now) >= sum(map(len, after)) + len(after) or _problems(was, language):
        return None
    problems = [(line + head - above.count("\n"), what) for line, what in _problems(now, language)]
    if problems and not (head < problems[0][0] <= len(after) - tail and _ends_in_code(before_cut, language)):
        return None
    return problems


def _ends_in_code(text: str, language: str) -> bool:
    """Rather than in a long string or comment, where anything goes."""
    if language == "python":
        return not (text.count('"""') % 2 or text.count("'''") % 2)
    in_comment = text.rfind("/*") > text.rfind("*/")
    return language in SIMPLY_QUOTED and not (in_comment or text.count("`") % 2 or text.count('"""') % 2)


def _without_members(text: str) -> tuple[str, str]:
    """What comes before and after the middle of a long class."""
    indent = min(re.findall(r"\n\n([ \t]+)\S", text), key=len, default="")
    starts = list(_block_starts(text, indent))
    return (text[: starts[0]], text[starts[-1] :]) if starts else ("", text)


def _block_starts(text: str, indent: str) -> Iterator[int]:
    """After a blank line or a closing brace: a comment, a decorator, or a line that opens a block."""
    opening = r"(?![\s)\]}]|else|elif|except|finally)(?:[@#/]|(?:async )?def |class \w+[(:]|[^\n]*[{(]\n)"
    return (match.end() for match in re.finditer(rf"\n(?:{indent}\}})?\n(?={indent}{opening})", text))
