"""What undo costs in a large clone, and in each round."""

import shutil
import statistics
import time
from itertools import pairwise

from tests.bench._timing import median_ms, timed
from tests.support.scripted_model import say
from tests.support.undo import bash

FILES_PER_FOLDER = 20
ROUNDS = 50


def clone(user, files):
    """Fill the project as `git clone` would: packed objects, and an index that is newer than the files."""
    for serial in range(files):
        folder = serial // FILES_PER_FOLDER
        user.write(f"src/{folder // 50}/{folder}/{serial}.py", f"value = {serial}\n" * 20)
    user.write(".gitattributes", "* text=auto\n")
    user.git("add", ".")
    user.git("-c", "gc.auto=0", "commit", "-qm", "First")
    user.git("gc", "-q")
    time.sleep(1)
    user.git("status")


def run(user, commands, mode="write", **options):
    script = [bash(f"echo {number} | tee -a notes") for number in range(commands)]
    user.chat(*script, say("Done."), flags=["--approval-mode", mode], **options)
    assert not any("Denied" in result for result in user.model.requests[-1].results)


def round_ms(user, mode, **options):
    run(user, ROUNDS, mode, **options)
    times = [request.at for request in user.model.requests]
    return statistics.median(later - earlier for earlier, later in pairwise(times[2:])) * 1e3


def rounds(user, label):
    off = {"OMP_UNDO_ENABLED": "false"}
    trials = [
        (round_ms(user, "write"), round_ms(user, "yolo"), round_ms(user, "yolo", env=off)) for _ in range(3)
    ]
    default, yolo, bare = map(statistics.median, zip(*trials, strict=True))
    return {
        f"{label}: a round under default settings, ms": default,
        f"{label}: against a yolo round (target 1.3)": default / yolo,
        f"{label}: undo's part of a round, ms": yolo - bare,
    }


def measure(user, scale):
    files = 10_000 * scale
    figures = rounds(user, "empty project")
    clone(user, files)
    status = statistics.median(timed(lambda: user.git("status")) for _ in range(5))
    first = median_ms(lambda: run(user, 1), lambda: shutil.rmtree(user.state / "undo"))
    label = f"{files:,} files"
    return figures | {
        f"{label}: git status, ms": status,
        f"{label}: target for the first run (500 + 6 x git status), ms": 500 + 6 * status,
        f"{label}: the first run with a command, ms": first,
        f"{label}: a later one, ms": median_ms(lambda: run(user, 1)),
        f"{label}: one without undo, ms": median_ms(lambda: run(user, 1, env={"OMP_UNDO_ENABLED": "false"})),
        **rounds(user, label),
    }
