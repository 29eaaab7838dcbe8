"""The patterns by which users name commands, such as `npm test *`."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase


def plain(pattern: str) -> str:
    """Claude Code's spellings, `Bash(git push:*)` and `git push:*`, mean `git push *`."""
    pattern = pattern.strip()
    if wrapped := re.fullmatch(r"(?is)bash\((.*)\)", pattern):
        pattern = wrapped[1].strip()
    return re.sub(r":\*$", " *", pattern)


def matches(pattern: str, line: str) -> bool:
    """`*` stands for any text; `npm test *` also matches a bare `npm test`."""
    spellings = {pattern, plain(pattern), plain(pattern).removesuffix(" *")}
    return any(fnmatchcase(line, each.replace("[", "[[]").replace("?", "[?]")) for each in spellings)


def names(patterns: Sequence[str], command: str) -> bool:
    """Whether a restricting rule applies. Where the parse is in doubt, its words anywhere suffice."""
    if not patterns:
        return False
    from omp.workspace.running.shell.parse import parse

    script = parse(command)
    lines = [line for part in script.parts for line in (part.line, re.sub(r"^\S*/", "", part.line))]
    lines.append(command.strip())  # a rule may span parts, as `curl * | sh` does
    if any(matches(pattern, line) for pattern in patterns for line in lines):
        return True
    hides_commands = any(part.altered or re.search(r"\b(\w*sh|eval)\b", part.line) for part in script.parts)
    if script.understood and not hides_commands:
        return False
    return any(_has_words_of(plain(pattern), command) for pattern in patterns)


def _has_words_of(pattern: str, command: str) -> bool:
    """Whether all that stands between the pattern's stars is in the command."""
    first, *others = (re.escape(piece.strip()) for piece in pattern.split("*"))
    starts = not first or re.search(rf"(?<![\w-]){first}(?![\w-])", command)
    return bool(starts) and all(re.search(piece, command) for piece in others)
