"""Reading the words of a command."""

import re
from pathlib import Path

UNKNOWN = "\0"
"""Stands in a word for what the shell would put there."""
_EXPANSION = r"\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`|\$\{[^}]*\}|\$[\w@*]\w*"


def with_unknowns(word: str) -> str:
    word = re.sub(r"\$\{?HOME\b\}?", lambda _: str(Path.home()), word)
    return re.sub(r"""["']""", "", re.sub(_EXPANSION, UNKNOWN, word))


def values_of(options: tuple[str, ...], arguments: list[str]) -> list[str]:
    """In each spelling: `-f x`, `-fx`, `-sf x`, `--file x` and `--file=x`."""
    values = []
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        if equals and name in options:
            values.append(value)
        elif word in options or (re.fullmatch(r"-[a-zA-Z]{2,3}", word) and f"-{word[-1]}" in options):
            values.append(following)
        elif word[:2] in options:
            values.append(word[2:])
    return list(filter(None, values))
