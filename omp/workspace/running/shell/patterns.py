"""The patterns by which users name commands, such as `npm test *`."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import combinations, pairwise

MAX_NESTING = 3
MAX_WRAPPER_WORDS = 30
MAX_VALUED_OPTIONS = 6
_STARTS_NOTHING = r"echo|printf|grep|rg|cat|ls|man|which|type|sed|mkdir|touch|cp|mv|rm"
_HAS_SUBCOMMANDS = r"git|gh|docker|podman|kubectl|npm|pnpm|pip3?|apt(-get)?|brew|cargo|go|make"
_STARTING_WORDS = {"exec", "run", "dlx", "foreach", "--exec", "-x"}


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


def names(patterns: Sequence[str], command: str, depth: int = 0) -> bool:
    """Whether a restricting rule applies. Where the parse is in doubt, its words anywhere suffice."""
    if not patterns:
        return False
    from omp.workspace.running.shell.parse import parse

    if any(matches(pattern, command.strip()) for pattern in patterns):  # it may span parts: `curl * | sh`
        return True
    script = parse(command)
    hides_commands = not script.understood
    for part in script.parts:
        words = [*part.wrappers, *(word.text for word in part.words)]
        if any(_names_call(pattern, call) for call in _calls(words) for pattern in patterns):
            return True
        if _may_start_others(words[len(part.wrappers) :]):
            hides_commands |= part.altered or re.search(r"\b(\w*sh|eval)\b", part.line) is not None
            inner = (word for word in words if " " in word and depth < MAX_NESTING)
            if any(names(patterns, word, depth + 1) for word in inner):
                return True
    return hides_commands and any(_has_words_of(plain(pattern), command) for pattern in patterns)


def _calls(words: list[str]) -> Iterator[list[str]]:
    """A program that omp does not know may be a wrapper, so a call may start at any of its arguments."""
    for start, word in enumerate(words[:MAX_WRAPPER_WORDS]):
        program = os.path.basename(word)
        yield words[start:]
        if program != word:
            yield [program, *words[start + 1 :]]
        is_an_options_value = start > 0 and words[start - 1].startswith("-")
        if not (is_an_options_value or _may_start_others(words[start:])):
            return


def _may_start_others(words: list[str]) -> bool:
    program = os.path.basename(words[0]) if words else ""
    if re.fullmatch(_HAS_SUBCOMMANDS, program):
        return not _STARTING_WORDS.isdisjoint(words)
    return not re.fullmatch(_STARTS_NOTHING, program)


def _names_call(pattern: str, call: list[str]) -> bool:
    """Options may stand anywhere, and in any order: `git push -f *` names `git -C x push origin -uf`."""
    if matches(pattern, " ".join(call)):
        return True
    program, *wanted = plain(pattern).split() or [""]
    if not matches(program, call[0]):
        return False
    options = [word for word in call[1:] if word.startswith("-")]
    if not all(_has_option(word, options) for word in wanted if word.startswith("-")):
        return False
    operands = " ".join(word for word in wanted if not word.startswith("-"))
    return any(matches(operands, " ".join(reading)) for reading in _operands(call[1:]))


def _has_option(wanted: str, given: list[str]) -> bool:
    if re.fullmatch(r"-[a-zA-Z]+", wanted):
        letters = "".join(word for word in given if re.fullmatch(r"-[a-zA-Z]+", word))
        if set(wanted) <= set(letters):
            return True
    return any(matches(wanted, word) or word.startswith(f"{wanted}=") for word in given)


def _operands(arguments: list[str]) -> Iterator[list[str]]:
    """Each way to read the arguments without the options, of which each may have taken a value."""
    doubtful = [
        position
        for position, (before, word) in enumerate(pairwise(arguments), 1)
        if before.startswith("-") and "=" not in before and not word.startswith("-")
    ][:MAX_VALUED_OPTIONS]
    for size in range(len(doubtful) + 1):
        for values in combinations(doubtful, size):
            yield [word for at, word in enumerate(arguments) if at not in values and not word.startswith("-")]


def _has_words_of(pattern: str, command: str) -> bool:
    """Whether all that stands between the pattern's stars is in the command."""
    first, *others = (re.escape(piece.strip()) for piece in pattern.split("*"))
    starts = not first or re.search(rf"(?<![\w-]){first}(?![\w-])", command)
    return bool(starts) and all(re.search(piece, command) for piece in others)
