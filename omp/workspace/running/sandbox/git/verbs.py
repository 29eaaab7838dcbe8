"""Which git commands in a command line would change more than the index."""

import os
import re
from itertools import takewhile
from pathlib import Path

from omp.base import paths
from omp.workspace.running.shell.parse import parse

FETCH = "git fetch"
PRUNE = "git fetch --prune"
STASH = "git stash"
DROP = "git stash drop"
AMEND = "git commit --amend"
RESET = "git reset"
HARD_RESET = "git reset --hard"
OVERWRITE = "git checkout -B"
DEEDS = {
    "git commit": "add a commit to the current branch",
    AMEND: "replace the last commit of the current branch",
    RESET: "unstage all changes, and perhaps take commits off the current branch",
    HARD_RESET: "discard all uncommitted edits, and perhaps take commits off the current branch",
    OVERWRITE: "switch to a branch, and overwrite it if it exists",
    "git switch": "switch to another branch, or make one",
    "git branch": "make a branch",
    "git tag": "make a tag",
    "git merge": "merge into the current branch",
    "git pull": "merge what it fetches into the current branch, or rebase that, as you have set git up",
    "git cherry-pick": "copy a commit onto the current branch",
    "git revert": "add a commit that undoes another",
    STASH: "put changes in the stash, or take them out again",
    DROP: "throw stashed changes away",
    **{
        f"git {name} --abort": f"call the {name} off, and drop what it has changed"
        for name in ("merge", "cherry-pick", "revert")
    },
    PRUNE: "delete remote-tracking branches",
}
"""What each does, in the words of its question. A plain fetch needs none."""

REWRITING = frozenset({RESET, HARD_RESET, OVERWRITE, "git pull"})
HALFWAY = frozenset(
    {"git rebase", "git pull --rebase", "git bisect", "git am", "git push", "git worktree", "git submodule"}
)
"""They would change the files or the remote, and only then find that their state in `.git` cannot be kept."""

_TAKE_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
_ONLY_LIST = ("-l", "--list", "--contains", "--merged", "--no-merged", "--points-at", "-a", "-r", "--sort")
_DESTROY = ("-d", "-D", "--delete", "-m", "-M", "--move", "-f", "--force")


def verbs_in(command: str, cwd: Path, root: Path) -> frozenset[str]:
    """Those for the project's own repository. One that is missed, as in a script, finds it read-only."""
    if "git" not in command:
        return frozenset()
    found = set()
    follows_cd = "(cd " not in command  # a subshell's lasts only so long
    for part in parse(command).parts:
        program, *words = [word.text for word in part.words] or [""]
        if program == "cd" and follows_cd and len(words) == 1 and not re.search(r"[$`]|^-", words[0]):
            cwd = paths.resolve(words[0], cwd)
        elif os.path.basename(program) == "git":
            folder, words = _after_options(words, cwd)
            if words and _belongs_to(folder, root):
                found.add(_verb(words, folder))
    return frozenset(filter(None, found))


def _after_options(words: list[str], folder: Path) -> tuple[Path, list[str]]:
    while words and words[0].startswith("-"):
        if words[0] == "-C" and words[1:] and not re.search(r"[$`]", words[1]):
            folder = paths.resolve(words[1], folder)
        words = words[2:] if words[0] in _TAKE_A_VALUE else words[1:]
    return folder, words


def _belongs_to(folder: Path, root: Path) -> bool:
    """A folder that is yet to be made is most likely a new clone."""
    if not (folder.is_relative_to(root) and folder.is_dir()):
        return False
    between = takewhile(root.__ne__, (folder, *folder.parents))
    return not any(os.path.lexists(each / ".git") for each in between)


def _verb(words: list[str], cwd: Path) -> str | None:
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
        case "checkout" | "switch" if {"-B", "-C", "--force-create"}.intersection(arguments):
            return OVERWRITE
        case "reset" if "--hard" in arguments:
            return HARD_RESET
        case "checkout":
            return "git switch" if "-b" in arguments or not names_files else None
        case "reset":
            return None if names_files else RESET
        case "merge" | "cherry-pick" | "revert" if "--abort" in arguments:
            return f"git {name} --abort"
        case "pull" if {"-r", "--rebase"}.intersection(arguments):
            return "git pull --rebase"
        case "worktree" | "submodule" | "bisect" if operands[:1] in (
            [],
            ["list"],
            ["status"],
            ["log"],
            ["foreach"],
        ):
            return None
        case "stash" if operands[:1] in (["drop"], ["clear"]):
            return DROP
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
    return f"git {name}" if f"git {name}" in (*DEEDS, *HALFWAY) else None
