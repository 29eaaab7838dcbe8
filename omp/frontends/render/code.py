"""Highlighting a code block as its lines arrive."""

from functools import cache
from typing import TYPE_CHECKING

from omp.frontends.render.style import BLUE, CYAN, DIM, GREEN, MAGENTA, RED, paint

if TYPE_CHECKING:
    from pygments.lexer import Lexer

MAX_CARRIED_LINES = 4
MAX_LEXED_CHARS = 1000
_COLOURS = (
    ("Token.Comment", DIM),
    ("Token.Keyword", MAGENTA),
    ("Token.Operator.Word", MAGENTA),
    ("Token.Literal.String", GREEN),
    ("Token.Literal.Number", CYAN),
    ("Token.Name.Function", BLUE),
    ("Token.Name.Class", BLUE),
    ("Token.Name.Tag", BLUE),
    ("Token.Name.Builtin", CYAN),
    ("Token.Name.Decorator", CYAN),
    ("Token.Generic.Inserted", GREEN),
    ("Token.Generic.Deleted", RED),
    ("Token.Generic.Subheading", CYAN),
)


class Highlighter:
    """Lexers cannot pause, so the line that opened a string or comment is lexed again with each later one."""

    def __init__(self, language: str) -> None:
        self._lexer = _lexer(language.lower())
        self._carried: list[str] = []
        self._open_kind = ""

    def line(self, line: str) -> str:
        if self._lexer is None or len(line) > MAX_LEXED_CHARS:
            return line
        context = "".join(self._carried)
        pieces = []
        position = 0
        kind = ""
        for token, text in self._lexer.get_tokens(f"{context}{line}\n"):
            if text:
                kind = _kind(token)
                pieces.append(paint(text[max(0, len(context) - position) :].rstrip("\n"), *_colour(kind)))
                position += len(text)
        if not kind.startswith(("Token.Literal.String", "Token.Comment.Multiline")):
            self._carried = []
        elif not self._carried or kind != self._open_kind or _nests(line, kind):
            self._carried.append(f"{line}\n")
            del self._carried[1:-MAX_CARRIED_LINES]
        self._open_kind = kind
        return "".join(pieces)


def _nests(line: str, kind: str) -> bool:
    """Whether a line may change how deep a comment is, as in Rust."""
    return kind.startswith("Token.Comment") and line.count("/*") != line.count("*/")


_kind = cache(str)  # spelling a token type out is slow


@cache
def _colour(kind: str) -> tuple[str, ...]:
    return next(((colour,) for prefix, colour in _COLOURS if kind.startswith(prefix)), ())


@cache
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_all_lexers, get_lexer_by_name

    # Asking for an unknown name would make pygments search every installed package for plug-ins.
    known = any(language in aliases for _, aliases, _, _ in get_all_lexers(plugins=False))
    return get_lexer_by_name(language, stripnl=False) if known else None
