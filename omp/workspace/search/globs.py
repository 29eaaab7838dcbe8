"""Path patterns as people write them: `*.py`, `src/**/*.{ts,tsx}`, `!*.min.js`."""

import re
from collections.abc import Callable

from omp.base.errors import OmpError

MAX_ALTERNATIVES = 256
_TOKEN = r"\\.|\[[!^]?+\]?+[^\]]*\]|."


def matcher(pattern: str) -> Callable[[str], object]:
    """A test for relative paths. A pattern without a slash matches a name in any folder."""
    if pattern.startswith("!"):
        excluded = matcher(pattern.lstrip("!"))
        return lambda path: not excluded(path)
    try:
        return re.compile("|".join(map(_expression, _alternatives(pattern))), re.DOTALL).fullmatch
    except re.error:
        raise OmpError(f"`{pattern}` is not a valid glob: check its brackets.") from None


def portable(pattern: str) -> list[str]:
    """The same as patterns of an ignore file; none if they might mean something else there."""
    segment = r"(?:\*\*|(?!\.+/)(?:[\w.+-]|\*(?!\*))+)"
    found = [re.sub(r"^\*\*/(?=[^/]*$)", "", each) for each in _alternatives(pattern)]
    return found if all(re.fullmatch(rf"(?:{segment}/)*{segment}", each, re.ASCII) for each in found) else []


def _alternatives(pattern: str) -> list[str]:
    """The patterns that braces stand for."""
    waiting = [pattern]
    found = []
    while waiting:
        text = waiting.pop()
        if braces := re.search(r"(?<!\\)\{((?:\\.|[^{}\\])*)\}", text):
            waiting += (text[: braces.start()] + part + text[braces.end() :] for part in braces[1].split(","))
        else:
            found.append(text)
        if len(waiting) + len(found) > MAX_ALTERNATIVES:
            raise OmpError(f"The braces of `{pattern}` give over {MAX_ALTERNATIVES} patterns. Use fewer.")
    return found


def _expression(pattern: str) -> str:
    anywhere = "" if "/" in pattern.rstrip("/") else "**/"
    contents = "**" if pattern.endswith("/") else ""
    pattern = anywhere + pattern.removeprefix("./").lstrip("/") + contents
    pattern = re.sub(r"(?<![^/])\*\*(?=[^/*])", "**/*", pattern)  # `src/**.py`
    *middle, last = re.split(r"(?<![^/])(?:\*\*/)+", pattern)
    if not middle:
        return _segments(last)
    # Taking the first place where a middle part fits loses no match, and rules out backtracking.
    skips = "".join(f"(?>(?:[^/]*/)*?{_segments(part)})" for part in middle[1:])
    return _segments(middle[0]) + skips + ("(?:.*/|)" if "/" in last else "(?>.*/|)") + _segments(last)


def _segments(pattern: str) -> str:
    return "/".join(".*" if segment == "**" else _segment(segment) for segment in pattern.split("/"))


def _segment(pattern: str) -> str:
    pieces = [""]  # what stands between the stars
    for token in re.findall(_TOKEN, pattern, re.DOTALL):
        if token == "*":
            pieces.append("")
        elif token == "?":
            pieces[-1] += "[^/]"
        elif token.startswith("[") and len(token) > 1:
            members = re.sub(r"[\\\[&~|]", r"\\\g<0>", re.sub("^!", "^", token[1:-1]))
            members = re.sub("(?<=[^^])--", r"-\\-", members)  # `re` warns of a double dash
            pieces[-1] += f"(?:(?!/)[{members}]|{re.escape(token)})"  # or a route, as in `[id].tsx`
        else:
            pieces[-1] += re.escape(token[-1])
    if len(pieces) == 1:
        return pieces[0]
    return pieces[0] + "".join(f"(?>[^/]*?{piece})" for piece in pieces[1:-1]) + "[^/]*" + pieces[-1]
