"""Wrapping the draft at spaces. prompt-toolkit wraps at the last column, so the rows are padded up to it."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

from prompt_toolkit.formatted_text import StyleAndTextTuples, fragment_list_to_text
from prompt_toolkit.layout.processors import Processor, Transformation, TransformationInput
from prompt_toolkit.layout.screen import Char
from prompt_toolkit.layout.utils import explode_text_fragments

MAX_WRAPPED_CHARS = 5000  # a longer line was pasted, and each key would pay for all of it


class WordWrap(Processor):
    def __init__(self, margin: int) -> None:
        self._margin = margin

    def apply_transformation(self, transformation_input: TransformationInput) -> Transformation:
        fragments = transformation_input.fragments
        line = fragment_list_to_text(fragments)
        gaps = dict(_gaps(line, transformation_input.width - self._margin))
        if not gaps:
            return Transformation(fragments)
        padded: StyleAndTextTuples = []
        for position, fragment in enumerate(explode_text_fragments(fragments)):
            if position in gaps:
                padded.append(("", " " * gaps[position]))
            padded.append(fragment)
        positions = list(gaps)
        shifts = [0, *accumulate(gaps.values())]
        return Transformation(padded, lambda position: position + shifts[bisect_right(positions, position)])


def _gaps(line: str, room: int) -> Iterator[tuple[int, int]]:
    """Where each word starts that would be cut, and the columns that are left in its row."""
    if len(line) > MAX_WRAPPED_CHARS or 2 * len(line) < room:
        return
    column = 0
    for word in re.finditer(r"[^ ]+ ?| ", line):
        widths = list(map(_width, word[0]))
        size = sum(widths) if word[0].endswith(" ") else sum(widths) + 1  # the cursor may follow it
        if column and room - column < size <= room:
            yield word.start(), room - column
            column = 0
        for width in widths:
            column = width if column + width > room else column + width


@lru_cache(maxsize=1024)
def _width(character: str) -> int:
    return Char(character).width
