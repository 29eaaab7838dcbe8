"""Markdown within a line: emphasis, code and links."""

import re
from functools import cache
from typing import TYPE_CHECKING

from omp.base.text import printable
from omp.frontends.render.style import BOLD, CYAN, DIM, ITALIC, STRUCK, UNDERLINE, paint

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_STYLES = {"strong": BOLD, "em": ITALIC, "s": STRUCK, "link": UNDERLINE}


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable(["emphasis", "backticks", "strikethrough", "link", "escape"])


def inline(text: str, *codes: str) -> str:
    if not re.search(r"[*`\[~\\]|\b_", text):
        return paint(text, *codes)
    pieces = [""]
    active = list(codes)
    link = ""
    for token in _parser().parseInline(text)[0].children or ():
        name, _, edge = token.type.rpartition("_")
        if token.markup == "__":  # far more often a name such as __init__ than emphasis
            pieces.append(paint("__", *active))
        elif name in _STYLES and edge == "open":
            active.append(_STYLES[name])
            link = str(token.attrs.get("href", link))
        elif name in _STYLES:
            active.pop()
            if name == "link" and link not in pieces[-1]:
                pieces.append(paint(f" ({printable(link)})", DIM))
        elif token.type == "code_inline":
            pieces.append(paint(token.content, *active, CYAN))
        else:
            pieces.append(paint(token.content, *active))
    return "".join(pieces)
