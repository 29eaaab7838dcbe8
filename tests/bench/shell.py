"""What the sandbox adds to a tool round."""

import time
from itertools import pairwise
from statistics import median

from tests.support.scripted_model import call

ROUNDS = 60
SETTLE_SECONDS = 2.1  # a folder that has just changed is listed again for each command


def round_ms(user, mode):
    results = user.use_tools(*(call("bash", command=f"echo $PPID # {n}") for n in range(ROUNDS)), mode=mode)
    assert all(result.isdigit() and (result == "1") == (mode == "write") for result in results), results
    return 1000 * median(later.at - earlier.at for earlier, later in pairwise(user.model.requests))


def sandbox_cost(user):
    """The two kinds of run take turns, so that a change in load falls on both."""
    time.sleep(SETTLE_SECONDS)
    pairs = [(round_ms(user, "yolo"), round_ms(user, "write")) for _ in range(3)]
    bare, confined = map(min, zip(*pairs, strict=True))
    return bare, confined - bare


def measure(user, scale):
    user.write(".env", "A=1\n")
    bare, added = sandbox_cost(user)
    figures = {"bash round, bare (ms)": bare, "sandbox adds, small project (ms)": added}
    folders = 500 * scale
    for number in range(folders * 10):
        user.write(f"src/{number % 50}/{number % folders}/{number}.py", "")
    figures[f"sandbox adds, {folders * 10:,} files in {folders:,} folders (ms)"] = sandbox_cost(user)[1]
    return figures
