"""Odd input, made from a format's own pieces or from valid samples.

A deeper search: `FUZZ_EXAMPLES=5000 pytest tests/fuzz --timeout 0`.
"""

import copy
import os
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from omp.base.errors import OmpError

ODD_TEXT = ["", " ", "\n", "é", "😀", "\u2028", "\x1b[2J", "\0", "²", "٣", "İ", "-1", "9" * 5000]
ODD_VALUES = [None, True, 0, -1, 1.5, 1e308, 2**64, 10**400, "x", "{", "nan", "inf", *ODD_TEXT]
ODD_VALUES += [[], [None], [0], ["x"], [[]], [{}], {}, {"x": None}, {"type": "text"}]
_GONE = object()


def fuzz(*strategies, cost=1, **named):
    """`given`, with fewer examples for a test that has a higher cost."""
    examples = max(3, int(int(os.environ.get("FUZZ_EXAMPLES", 40)) / cost))
    chosen = settings(max_examples=examples, suppress_health_check=list(HealthCheck))
    return lambda test: chosen(given(*strategies, **named)(test))


def texts(*pieces, odd=ODD_TEXT, size=12):
    return st.lists(st.sampled_from([*pieces, *pieces, *odd]), max_size=size).map("".join)


@st.composite
def mutated(draw, *samples, values=ODD_VALUES):
    """One of some JSON lists or objects, with up to three of its parts replaced or removed."""
    root = copy.deepcopy(draw(st.sampled_from(samples)))
    for _ in range(draw(st.integers(1, 3))):
        if not (places := list(_places(root))):
            break
        parent, key = places[draw(st.integers(0, len(places) - 1))]
        value = draw(st.sampled_from([_GONE, *values]))
        if value is _GONE:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(value)
    return root


def cases(samples, more_values=()):
    """A name, and a mutation of the sample that has it."""
    values = [*ODD_VALUES, *more_values]
    return st.one_of(st.tuples(st.just(name), mutated(each, values=values)) for name, each in samples.items())


def _places(parent):
    for key, child in parent.items() if isinstance(parent, dict) else enumerate(parent):
        if isinstance(child, dict | list):
            yield from _places(child)
        yield parent, key


def may_refuse():
    """Bad input may be refused in words. Any other exception fails the test."""
    return suppress(OmpError, OSError)
