"""Finding the lines of a log that are like many others, whatever program wrote them.

Lines that have one word in one place, such as `ok` at the end, are a family. A column in which nearly
all of a family agree is part of its form, and a line that departs from the form does not belong.
"""

import re
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import chain
from operator import itemgetter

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
_ZEROES = bytes.maketrans(b"123456789", b"0" * 9)
_SMALL_NUMBER = re.compile(r"0(?<!\w0)0{0,2}(?!\w)")

Shape = tuple[str, ...]


def exemplars(lines: list[str]) -> list[str]:
    """For each line, the first that differs from it only in counters, times and the digits of names.

    What holds for the one holds for the other, and the longest logs have few such lines to examine.
    """
    small_numbers = cache(_small_numbers)
    first: dict[tuple[str, object], str] = {}
    forms = "\n".join(lines).encode(errors="replace").translate(_ZEROES).decode().split("\n")
    pairs = zip(forms, lines, strict=True)
    return [first.setdefault((form, small_numbers(form)(line)), line) for form, line in pairs]


def _small_numbers(form: str) -> Callable[[str], object]:
    """What picks them out of a line of this form."""
    return itemgetter(slice(0), *(slice(*match.span()) for match in _SMALL_NUMBER.finditer(form)))


def families(lines: Counter[str]) -> dict[str, str | None]:
    """For each line, the word that its family shares; `None` if it has no family."""
    shape_of = cache(_shape)
    shapes = {line: shape_of(outline(line)) for line in lines}
    sizes: Counter[Shape] = Counter()
    for line, times in lines.items():
        sizes[shapes[line]] += times
    names = _named_shapes(sizes)
    return {line: names.get(shape) for line, shape in shapes.items()}


def _shape(text: str) -> Shape:
    return tuple(map(sys.intern, _TOKEN.findall(text)))


def outline(line: str) -> str:
    """A line without the parts that vary among lines of its kind."""
    if len(line) > EXAMINED_CHARS:
        line = f"{line[: EXAMINED_CHARS // 2]} {line[-EXAMINED_CHARS // 2 :]}"
    return _VARIABLE_PART.sub(VARIABLE, line)


def _named_shapes(shapes: Counter[Shape]) -> dict[Shape, str]:
    rest = dict(shapes)
    sizes = {word: lines for word, lines in _tally(rest).items() if lines >= MIN_FAMILY and _is_word(word[1])}
    names: dict[Shape, str] = {}
    for _ in range(MAX_FAMILIES):
        if not sizes:
            break
        # A mark of success says most about its line, so it comes first.
        column, word = max(sizes, key=lambda placed: (placed[1] in SUCCESS_MARKS, sizes[placed]))
        del sizes[column, word]
        holders = {
            shape: lines for shape, lines in rest.items() if word in shape and _at(shape, column) == word
        }
        family = {shape: rest.pop(shape) for shape in _conforming(holders)}
        names |= dict.fromkeys(family, word)
        taken = _tally(family)
        sizes = {each: left for each in sizes if (left := sizes[each] - taken[each]) >= MIN_FAMILY}
    forms: dict[Shape, dict[Shape, int]] = {}
    for shape, lines in rest.items():
        forms.setdefault(tuple(VARIABLE if token.isdigit() else token for token in shape), {})[shape] = lines
    for holders in forms.values():
        if sum(holders.values()) >= MIN_FAMILY:
            names |= dict.fromkeys(_conforming(holders), NO_WORD)
    return names


def _is_word(token: str) -> bool:
    """Or a mark, such as a tick."""
    return token.isalpha() or not (token.isascii() or token.isalnum())


def _at(shape: Shape, column: int) -> str | None:
    return shape[column] if -len(shape) <= column < len(shape) else None


def _tally(shapes: dict[Shape, int]) -> Counter[tuple[int, str]]:
    """The number of lines with each token in each column. Columns from the end are negative."""
    tally: Counter[tuple[int, str]] = Counter()
    for shape, lines in shapes.items():
        ends = shape[-COLUMNS:]
        placed = chain(enumerate(shape[:COLUMNS]), enumerate(ends, -len(ends)))
        tally.update(placed if lines == 1 else dict.fromkeys(placed, lines))
    return tally


def _conforming(family: dict[Shape, int]) -> list[Shape]:
    """A usual token counts anywhere in the line, since a name with spaces in it shifts the columns."""
    size = sum(family.values())
    columns: dict[int, Counter[str]] = {}
    for (column, token), lines in _tally(family).items():
        if column not in columns:
            columns[column] = Counter()
        columns[column][token] = lines
    form = []
    for tokens in columns.values():
        least = max(3, size * USUAL_SHARE)
        usual = {token for token, lines in tokens.most_common(MAX_USUAL) if lines >= least}
        if sum(tokens[token] for token in usual) >= size * AGREEMENT:
            form.append(usual)
    return [shape for shape in family if not any(usual.isdisjoint(shape) for usual in form)]
