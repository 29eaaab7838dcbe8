"""What folding a long output costs and saves."""

import random
import time

from omp.features.shell.output.folding import Excerpt
from tests.bench._timing import timed

BUDGET = 48_500


def measure(user, scale):
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghij", k=5)) for _ in range(2000)]
    lines = 6000 * scale
    logs = {
        "test results": [
            f"tests/test_a.py::test_{chance.choice(words)}_{n} PASSED [{n % 100:3}%]" for n in range(lines)
        ],
        "unlike lines": [" ".join(chance.choices(words, k=10)) for _ in range(lines)],
    }
    figures = {}
    for name, log in logs.items():
        log[lines // 2] = "tests/test_a.py::test_b FAILED"
        excerpt = Excerpt("\n".join(log))
        figures[f"fold {lines:,} {name} (CPU ms)"] = timed(excerpt.fold, time.process_time)
        excerpt.cut(BUDGET)
        assert "test_b FAILED" in excerpt.text()
        figures[f"left of {lines:,} {name} (KB)"] = len(excerpt.text()) / 1e3
    return figures
