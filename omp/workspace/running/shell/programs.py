"""The programs that only read, and the options with which that stays true.

Options are listed when they are safe, never when they are unsafe: an unknown one asks.
"""

import re

from msgspec import Struct


class Program(Struct, frozen=True):
    flags: str = ""
    """Short options without a value."""
    valued: str = ""
    """Short options whose value is no file."""
    long: str = ""
    """Long options; one that ends in `=` takes a value, which is no file."""
    opens_operands: bool = True
    pattern_first: bool = False
    """The first operand is a pattern, unless `-e` gave one."""
    max_operands: int | None = None
    recursive_with: str | None = None
    """The flags with which it shows the content of whole folders; empty if it always does."""


class Reading(Struct, frozen=True):
    """What a harmless command looks at."""

    operands: list[int]
    """Positions among the arguments."""
    recursive: bool = False
    sees_hidden: bool = True


_DIGITS = "0123456789"
_GREP_LONG = (
    "line-number ignore-case word-regexp fixed-strings invert-match count files-with-matches only-matching "
    "files-without-match quiet no-filename with-filename color regexp= context= max-count= "
)
_GREP = Program(
    "EFPGivwxclLnhHoqsrIaZ" + _DIGITS,
    "eABCm",
    _GREP_LONG + "recursive extended-regexp include= exclude= exclude-dir=",
    pattern_first=True,
    recursive_with="r",
)
_TEXT_ONLY = Program("abcdefghijklmnopqrstuvwxyzELP" + _DIGITS, opens_operands=False)
_PROGRAMS = {
    **dict.fromkeys(
        ("echo", "pwd", "true", "false", "whoami", "uname", "id", "nproc", "seq", "sleep"), _TEXT_ONLY
    ),
    **dict.fromkeys(("which", "type", "basename", "dirname", "tr"), _TEXT_ONLY),
    **dict.fromkeys(("grep", "egrep", "fgrep"), _GREP),
    **dict.fromkeys(("head", "tail"), Program("qv" + _DIGITS, "nc", "lines= bytes=")),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "tac", "rev", "comm", "cmp"), Program("123")),
    "printf": Program(opens_operands=False),
    "date": Program("uIR", max_operands=0),
    "cat": Program("AbeEnstTv"),
    "nl": Program("", "bwsv"),
    "wc": Program("clmwL", long="lines words bytes chars"),
    "ls": Program("1aAcCdfFghiklmnopqrRsStuUxX", long="all color group-directories-first human-readable"),
    "tree": Program("adfFiC", "LIP", "dirsfirst gitignore noreport"),
    "stat": Program("Lt", "c"),
    "file": Program("bi", long="mime mime-type"),
    "du": Program("achkms", "d", "max-depth="),
    "df": Program("hikT"),
    "realpath": Program("e"),
    "readlink": Program("fe"),
    "cut": Program("s", "bcdf"),
    "sort": Program("bdfghnrsuV", "kt"),
    "uniq": Program("cdiu", max_operands=1),
    "diff": Program("abBiNqrsuwy", "U", "brief unified color", recursive_with=""),
    "rg": Program(
        "FPUivwxclnNHIoqsS",
        "eABCmgtTM",
        _GREP_LONG + "files no-heading heading smart-case multiline type= type-not= glob= sort= max-depth=",
        pattern_first=True,
        recursive_with="",
    ),
}
_GIT_SHOWING = Program(
    "pusbwzrtlMCRiEFcomdeavh" + _DIGITS,
    "nUSGL",
    "short branch porcelain oneline graph all decorate stat shortstat numstat name-only name-status cached "
    "staged no-color color patch no-patch pretty format date since until author grep follow reverse merges "
    "first-parent no-merges abbrev-commit abbrev-ref show-toplevel verify summary check word-diff unified "
    "diff-filter others exclude-standard untracked-files ignored tags always count max-count quiet",
)
_GIT_LISTING = Program("avr", long="all list remotes verbose show-current merged no-merged", max_operands=0)
_GIT = {
    **dict.fromkeys(
        ("status", "log", "diff", "show", "ls-files", "ls-tree", "rev-parse", "rev-list"), _GIT_SHOWING
    ),
    **dict.fromkeys(("describe", "shortlog", "merge-base"), _GIT_SHOWING),
    **dict.fromkeys(("branch", "tag", "remote"), _GIT_LISTING),
    "blame": Program("wsle", "L"),
}
_FIND_TESTS = r"-(i?name|i?path|type|(max|min)depth|size|mtime|mmin)"
_FIND_WORDS = {"-o", "-or", "-a", "-and", "-not", "!", "(", ")", "-print", "-print0", "-prune", "-empty"}


def reading(name: str, arguments: list[str]) -> Reading | None:
    """What the command reads, or `None` if it might do more than read."""
    if name == "git":
        return _git(arguments)
    if name == "find":
        return _find(arguments)
    if name == "printf" and any(re.search(r"%[-+ #'\d.*hjlLtz]*n", word) for word in arguments):
        return None  # `%n` assigns to a variable, which may be PATH
    if name == "sed":  # only the idiom for printing a range of lines
        match arguments:
            case ["-n", script, *_] if re.fullmatch(r"\d+(,(\d+|\$))?p", script):
                return _scan(Program(), arguments, 2)
        return None
    return _scan(_PROGRAMS[name], arguments) if name in _PROGRAMS else None


def _git(arguments: list[str]) -> Reading | None:
    start = 1 if arguments[:1] == ["--no-pager"] else 0
    if len(arguments) == start or arguments[start] not in _GIT:
        return None
    # An option's value is judged as a path too, since subcommands differ on which options take one.
    return _scan(_GIT[arguments[start]], arguments, start + 1, values_are_operands=True)


def _find(arguments: list[str]) -> Reading | None:
    first_test = next((i for i, word in enumerate(arguments) if word[:1] in "-(!"), len(arguments))
    tests = iter(arguments[first_test:])
    for word in tests:
        if re.fullmatch(_FIND_TESTS, word):
            next(tests, None)
        elif word not in _FIND_WORDS:
            return None
    return Reading(list(range(first_test)))


def _scan(
    program: Program, arguments: list[str], start: int = 0, *, values_are_operands: bool = False
) -> Reading | None:
    operands: list[int] = []
    given: set[str] = set()
    positions = iter(range(start, len(arguments)))
    for position in positions:
        word = arguments[position]
        takes_next = False
        if word == "--":
            operands += positions
        elif word.startswith("--"):
            name, equals, _ = word[2:].partition("=")
            if name not in program.long.replace("=", "").split():
                return None
            given.add({"regexp": "e", "files": "e", "recursive": "r"}.get(name, name))
            takes_next = not equals and f"{name}=" in program.long.split()
        elif word.startswith("-") and word != "-":
            rest = word[1:].lstrip(program.flags)
            if rest and rest[0] not in program.valued:
                return None
            given.update(word[1 : len(word) - len(rest)] + rest[:1])
            takes_next = len(rest) == 1
        else:
            operands.append(position)
        if takes_next and not values_are_operands:
            next(positions, None)
    if program.max_operands is not None and len(operands) > program.max_operands:
        return None
    if program.pattern_first and "e" not in given:
        operands = operands[1:]
    recursive = program.recursive_with == "" or program.recursive_with in given
    sees_hidden = program is not _PROGRAMS["rg"] or not given.isdisjoint({"g", "glob", "t", "type"})
    return Reading(operands if program.opens_operands else [], recursive, sees_hidden)
