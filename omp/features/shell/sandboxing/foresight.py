"""What a command's text shows that it wants of secret files, so that the user is asked before it fails."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from omp.base import paths
from omp.workspace.running.sandbox.git import verbs

MOVERS = ("mv", "rm")


def moved_or_removed(command: str, cwd: Path) -> list[str]:
    """The paths that it hands to `mv` or `rm`."""
    if not any(program in command for program in MOVERS):
        return []
    found: list[str] = []
    for folder, words in verbs.calls(command, cwd):
        program, *arguments = words[1:] if words[0] == "git" and words[1:] else words
        operands = [word for word in arguments if not word.startswith("-")]
        if program in MOVERS and "--cached" not in arguments:
            for word in operands[:-1] if program == "mv" else operands:
                names = glob.glob(word, root_dir=folder) or [word]
                found += (os.path.normpath(folder / name) for name in names)
    return found


def read_from_history(command: str, cwd: Path, root: Path) -> Iterator[str]:
    """The files that it names as in `git show HEAD:.env`."""
    for folder, words in verbs.git_calls(command, cwd):
        if words[0] in ("show", "cat-file", "diff") and folder.is_relative_to(root):
            for name in (word.rpartition(":")[2] for word in words[1:] if ":" in word and word[0] != "-"):
                yield str(paths.resolve(name, folder if name.startswith(("./", "../")) else root))
