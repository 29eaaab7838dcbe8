"""Which git commands in a command line would change more than the index."""

import os
from itertools import takewhile
from pathlib import Path

from omp.workspace.running.shell.parse import parse

FETCH = "git fetch"
PRUNE = "git fetch --prune"
STASH = "git stash"
AMEND = "git commit --amend"
RESET = "git reset"
DEEDS = {
    "git commit": "add a commit to the current branch",
    AMEND: "replace the last commit of the current branch",
    RESET: "move the current branch, or reset the index",
    "git switch": "switch to another branch, or make one",
    "git branch": "make a branch",
    "git tag": "make a tag",
    "git merge": "merge into the current branch",
    "git pull": "merge what it fetches into the current branch",
    "git cherry-pick": "copy a commit onto the current branch",
    "git revert": "add a commit that undoes another",
    STASH: "add to the stash, or take from it",
    PRUNE: "delete remote-tracking branches",
}
"""What each does, in the words of its question. A plain fetch needs none."""

_TAKE_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
_ONLY_LIST = ("-l", "--list", "--contains", "--merged", "--no-merged", "--points-at", "-a", "-r", "--sort")
_DESTROY = ("-d", "-D", "--delete", "-m", "-M", "--move", "-f", "--force")


def verbs_in(command: str, cwd: Path) -> frozenset[str]:
    """A verb that is missed here, as one inside a script is, finds the history read-only."""
    if "git" not in command:
        return frozenset()
    lines = ([word.text for word in part.words] for part in parse(command).parts)
    found = (_verb(words[1:], cwd) for words in lines if words and os.path.basename(words[0]) == "git")
    return frozenset(filter(None, found))


def _verb(words: list[str], cwd: Path) -> str | None:
    while words and words[0].startswith("-"):
        words = words[2:] if words[0] in _TAKE_A_VALUE else words[1:]
    if not words:
        return None
    name, *rest = words
    arguments = list(takewhile("--".__ne__, rest))
    operands = [word for word in arguments if not word.startswith("-")]
    names_files = "--" in rest or any(os.path.lexists(cwd / word) for word in operands)
    match name:
        case "commit":
            return AMEND if "--amend" in arguments else "git commit"
        case "fetch":
            return PRUNE if {"-p", "--prune"}.intersection(arguments) else FETCH
        case "remote":
            return FETCH if operands[:1] == ["update"] else None
        case "checkout":
            return "git switch" if "-b" in arguments or not names_files else None
        case "reset":
            return None if names_files else RESET
        case "stash":
            return None if operands[:1] in (["list"], ["show"]) else STASH
        case "branch":
            return "git branch" if operands and not {*_ONLY_LIST, *_DESTROY}.intersection(arguments) else None
        case "tag":
            return (
                "git tag"
                if operands and not {"-l", "--list", "-d", "--delete"}.intersection(arguments)
                else None
            )
    return f"git {name}" if f"git {name}" in DEEDS else None
