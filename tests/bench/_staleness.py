"""How often memory misjudges what has become of the code that it names, over a real repository's history.

    python -m tests.bench._staleness REPOSITORY [SPANS]

Facts about Python files and their definitions are made at one commit, and served some hundreds of commits
later. The truth comes from another source than memory's: git's renames commit by commit, and Python's parser.
"""

import ast
import random
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from itertools import pairwise
from pathlib import Path

from omp.base.project import find_project
from omp.base.scope import Scope
from omp.features.memory import anchors
from omp.features.memory.item import Item

FACTS_PER_SPAN = 150


def git(folder, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=folder, text=True, errors="replace")


def definitions(folder):
    """Pairs of a file and a function or class in it."""
    found = set()
    for path in git(folder, "ls-files", "*.py").splitlines():
        try:
            nodes = ast.walk(ast.parse((folder / path).read_bytes()))
        except (SyntaxError, OSError):
            continue
        kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
        found |= {(path, node.name) for node in nodes if isinstance(node, kinds)}
    return found


def fates(folder, paths, start, end):
    """Each file's path at the end, or `None`."""
    now = {path: path for path in paths}
    log = git(
        folder,
        "log",
        "--reverse",
        "--first-parent",
        "-m",
        "-M",
        "--name-status",
        "--format=",
        f"{start}..{end}",
    )
    for status, *names in (line.split("\t") for line in log.splitlines() if line):
        if status[0] == "R":
            now = {path: names[1] if place == names[0] else place for path, place in now.items()}
    return {path: place if (folder / place).exists() else None for path, place in now.items()}


def replay(folder, start, end, chance):
    """Yield whether each fact is stale, and whether it is marked."""
    git(folder, "checkout", "-qf", start)
    before = definitions(folder)
    named = sorted((path, name) for path, name in before if len(name) > 2 and not name.startswith("__"))
    facts = []
    for path, name in chance.sample(named, min(FACTS_PER_SPAN, len(named))):
        facts.append(
            chance.choice(
                [
                    (f"Take care when changing {path}.", path, None),
                    (f"`{name}` must stay free of side effects.", None, name),
                    (f"The hard part is {name} in {path}.", path, name),
                ]
            )
        )
    project = find_project(folder)
    stored = anchors.anchored(project, [Item(text, "", "") for text, _, _ in facts])
    git(folder, "checkout", "-qf", end)
    after = definitions(folder)
    places = fates(folder, {path for path, _ in before}, start, end)
    for (text, path, name), served in zip(facts, anchors.checked(project, stored), strict=True):
        homes = {home for home, defined in after if defined == name}
        if path and name:  # a namesake that was elsewhere all along is not this one
            homes -= {places[home] for home, defined in before if defined == name and home != path} - {
                places[path]
            }
        is_stale = bool((path and not places[path]) or (name and not homes))
        if is_stale != served.stale:
            print(f"{'unmarked' if is_stale else 'wrongly marked'}: {text} {served.gone}", file=sys.stderr)
        yield is_stale, served.stale


def main(source, spans="6"):
    warnings.simplefilter("ignore")
    tally = Counter()
    with tempfile.TemporaryDirectory() as scratch, Scope().entered():
        folder = Path(scratch).resolve()
        git(folder, "clone", "-q", "--shared", "--no-checkout", source, ".")
        commits = git(folder, "rev-list", "--first-parent", "--reverse", "HEAD").split()
        marks = commits[:: (len(commits) - 1) // (int(spans) + 1)][1:]
        for number, (start, end) in enumerate(pairwise(marks)):
            tally.update(replay(folder, start, end, random.Random(number)))
    for truth, label in ((True, "stale facts served unmarked"), (False, "good facts marked stale")):
        wrong = tally[truth, not truth]
        total = wrong + tally[truth, truth]
        print(f"{label}: {wrong} of {total} ({wrong / (total or 1):.1%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
