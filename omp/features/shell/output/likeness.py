"""Finding the lines of a log that are like many others, whatever program wrote them.

Lines that have one word in one place, such as `ok` at the end, are a family. A column in which nearly
all of a family agree is part of its form, and a line that departs from the form does not belong.
"""

import re
from collections import Counter
from collections.abc import Iterator

MIN_FAMILY = 20
MAX_FAMILIES = 24
COLUMNS = 10  # counted from each end of a line
EXAMINED_CHARS = 400
AGREEMENT = 0.9
USUAL_SHARE = 0.02
MAX_USUAL = 4
SUCCESS_MARKS = frozenset({"ok", "OK", "PASS", "PASSED", "passed", "✓", "✔", "√"})
VARIABLE = "*"
NO_WORD = ""
"""The name of a family whose lines share a form but no word, as in a table of numbers."""

# Names, paths, times and measures. Words and small whole numbers, such as a status, stay as they are.
_VARIABLE_PART = re.compile(r"(?<!\w)(?!(?:[^\W\d_]++|\d{1,3}+)(?![\w%]|[./:\\-]++\w))\w[\w./:\\%-]*")
_TOKEN = re.compile(r"\w+|\*|[^\w\s*]+")

Shape = tuple[str, ...]
Trait = tuple[int, str] | tuple[None, Shape]
"""A word in a column, or a whole shape."""


def families(lines: list[str]) -> list[str | None]:
    """For each line, the word that its family shares; `None` if it has no family."""
    outlines = [outline(line) for line in lines]
    shapes = {text: tuple(_TOKEN.findall(text)) for text in dict.fromkeys(outlines)}
    names = _named_shapes(Counter(shapes[text] for text in outlines))
    return [names.get(shapes[text]) for text in outlines]


def outline(line: str) -> str:
    """A line without the parts that vary among lines of its kind."""
    if len(line) > EXAMINED_CHARS:
        line = f"{line[: EXAMINED_CHARS // 2]} {line[-EXAMINED_CHARS // 2 :]}"
    return _VARIABLE_PART.sub(VARIABLE, line)


def _named_shapes(shapes: Counter[Shape]) -> dict[Shape, str]:
    holders: dict[Trait, list[Shape]] = {}
    sizes: Counter[Trait] = Counter()
    for shape, lines in shapes.items():
        for trait in _traits(shape):
            holders.setdefault(trait, []).append(shape)
            sizes[trait] += lines
    sizes = Counter({trait: lines for trait, lines in sizes.items() if lines >= MIN_FAMILY})
    names: dict[Shape, str] = {}
    for _ in range(MAX_FAMILIES):
        large = [trait for trait, lines in sizes.items() if lines >= MIN_FAMILY]
        if not large:
            break
        # A mark of success says most about its line, so it comes first.
        trait = max(large, key=lambda trait: (trait[1] in SUCCESS_MARKS, sizes[trait]))
        del sizes[trait]
        family = {shape: shapes[shape] for shape in holders[trait] if shape not in names}
        for shape in _conforming(family):
            names[shape] = trait[1] if isinstance(trait[1], str) else NO_WORD
            for other in _traits(shape):
                if other in sizes:
                    sizes[other] -= shapes[shape]
    return names


def _traits(shape: Shape) -> Iterator[Trait]:
    for column, token in _columns(shape):
        is_mark = not token.isascii() and not token.isalnum()  # such as a tick
        if token.isalpha() or is_mark:
            yield column, token
    yield None, tuple(VARIABLE if token.isdigit() else token for token in shape)


def _columns(shape: Shape) -> Iterator[tuple[int, str]]:
    ends = shape[-COLUMNS:]
    yield from enumerate(shape[:COLUMNS])
    yield from enumerate(ends, -len(ends))


def _conforming(family: dict[Shape, int]) -> list[Shape]:
    """A usual token counts anywhere in the line, since a name with spaces in it shifts the columns."""
    size = sum(family.values())
    columns: dict[int, Counter[str]] = {}
    for shape, lines in family.items():
        for column, token in _columns(shape):
            columns.setdefault(column, Counter())[token] += lines
    form = []
    for tokens in columns.values():
        least = max(3, size * USUAL_SHARE)
        usual = {token for token, lines in tokens.most_common(MAX_USUAL) if lines >= least}
        if sum(tokens[token] for token in usual) >= size * AGREEMENT:
            form.append(usual)
    return [shape for shape in family if not any(usual.isdisjoint(shape) for usual in form)]
