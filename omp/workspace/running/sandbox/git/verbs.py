"""Which git commands in a command line would change more than the index, so that the user is asked first."""

import os
import re
from collections.abc import Collection, Iterator
from itertools import takewhile
from pathlib import Path

from msgspec import Struct

from omp.base import paths
from omp.workspace.running.shell.parse import parse

COMMIT = "git commit"
AMEND = "git commit --amend"
SWITCH = "git switch"
OVERWRITE = "git checkout -B"
BRANCH = "git branch"
DELETE_BRANCH = "git branch -d"
TAG = "git tag"
DELETE_TAG = "git tag -d"
RESET = "git reset"
HARD_RESET = "git reset --hard"
MERGE = "git merge"
PULL = "git pull"
REBASE = "git rebase"
BISECT = "git bisect"
STASH = "git stash"
DROP = "git stash drop"
SUBMODULE = "git submodule"
FETCH = "git fetch"
PRUNE = "git fetch --prune"
CONFIG = "git config"
_RESUMABLE = ("merge", "rebase", "cherry-pick", "revert", "am")

DEEDS = {
    COMMIT: "add a commit to the current branch",
    AMEND: "replace the last commit of the current branch",
    RESET: "unstage all changes, and perhaps take commits off the current branch",
    HARD_RESET: "discard all uncommitted edits, and perhaps take commits off the current branch",
    OVERWRITE: "switch to a branch, and overwrite it if it exists",
    SWITCH: "switch to another branch, or make one",
    BRANCH: "make a branch, or set what one tracks",
    DELETE_BRANCH: "delete, rename or overwrite a branch",
    TAG: "make a tag",
    DELETE_TAG: "delete or overwrite a tag",
    MERGE: "merge into the current branch",
    PULL: "merge what it fetches into the current branch, or rebase that onto it",
    REBASE: "rewrite the commits of a branch",
    BISECT: "check out older commits, one after another",
    "git cherry-pick": "copy a commit onto the current branch",
    "git revert": "add a commit that undoes another",
    "git am": "add commits from patches",
    STASH: "put changes in the stash, or take them out again",
    DROP: "throw stashed changes away",
    SUBMODULE: "add or update submodules",
    PRUNE: "delete remote-tracking branches",
    **{f"git {name} --abort": f"call the {name} off, and drop what it has changed" for name in _RESUMABLE},
}
"""What each does, in the words of its question. A plain fetch needs none."""

ADDING = tuple(verb for verb in DEEDS if verb != PRUNE)
"""Any of them covers a change that takes nothing away."""
REWRITING = (RESET, HARD_RESET, OVERWRITE, PULL, *(verb for verb in DEEDS if verb.endswith("--abort")))
SEQUELS = {
    **{f"git {name}": (f"git {name}", f"git {name} --abort", COMMIT) for name in _RESUMABLE},
    REBASE: (REBASE, f"{REBASE} --abort", COMMIT, AMEND),
    PULL: (MERGE, f"{MERGE} --abort", REBASE, f"{REBASE} --abort", COMMIT),
    BISECT: (BISECT,),
    STASH: (STASH,),
}
"""The verbs that finish what each may leave unfinished."""
UNCONFINED = {
    "git push": "it needs the user's login",
    "git worktree": "it would leave half a work tree behind (`git clone . /tmp/NAME` works here)",
}
"""Why each is not even started."""

_TAKE_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
_ONLY_LIST = {"-l", "--list", "--contains", "--merged", "--no-merged", "--points-at", "--sort"}
_ONLY_LOOK = ("list", "status", "summary", "log", "show", "foreach")
_DESTROY = {"-d", "-D", "--delete", "-f", "--force"}


class Change(Struct, frozen=True):
    """Something that a command has done in its copy of a repository."""

    deed: str
    """In words that follow "it would"."""
    verbs: tuple[str, ...] = ()
    """Consent to any of them covers it, and the first names it best. With none, it takes a question."""


def verbs_in(command: str, cwd: Path, folders: Collection[Path]) -> dict[Path, frozenset[str]]:
    """By the top of each work tree in `folders` where it runs git. What it misses is judged later."""
    found: dict[Path, frozenset[str]] = {}
    for folder, words in git_calls(command, cwd):
        if top := _top_of(folder, folders):
            verbs = {_verb(words, folder), SUBMODULE if "--recurse-submodules" in words else None}
            if words[0] in ("clone", "grep", "ls-files"):
                verbs.clear()
            found[top] = found.get(top, frozenset()).union(filter(None, verbs))
    return found


def git_calls(command: str, cwd: Path) -> Iterator[tuple[Path, list[str]]]:
    """Where each runs, and its words from the verb on."""
    if "git" in command:
        for folder, (program, *words) in calls(command, cwd):
            if program == "git" and words:
                yield folder, words


def calls(command: str, cwd: Path) -> Iterator[tuple[Path, list[str]]]:
    """Where each program runs, and its words. Git's come without the options before its verb."""
    follows_cd = "(cd " not in command  # a subshell's lasts only so long
    for part in parse(command).parts:
        program, *words = [word.text for word in part.words] or [""]
        program = os.path.basename(program)
        folder = cwd
        if program == "cd" and follows_cd and len(words) == 1 and not re.search(r"[$`]|^-", words[0]):
            cwd = paths.resolve(words[0], cwd)
        elif program == "git":
            folder, words = _after_options(words, cwd)
        yield folder, [program, *words]


def _after_options(words: list[str], folder: Path) -> tuple[Path, list[str]]:
    while words and words[0].startswith("-"):
        if words[0] == "-C" and words[1:] and not re.search(r"[$`]", words[1]):
            folder = paths.resolve(words[1], folder)
        words = words[2:] if words[0] in _TAKE_A_VALUE else words[1:]
    return folder, words


def _top_of(folder: Path, folders: Collection[Path]) -> Path | None:
    """A folder that is yet to be made is most likely a new clone."""
    if not (folder.is_dir() and any(map(folder.is_relative_to, folders))):
        return None
    above = (folder, *folder.parents)
    return next(each for each in above if each in folders or os.path.lexists(each / ".git"))


def _verb(words: list[str], cwd: Path) -> str | None:
    name, *rest = words
    arguments = list(takewhile("--".__ne__, rest))
    options = {word.partition("=")[0] for word in arguments if word.startswith("-")}
    operands = [word for word in arguments if not word.startswith("-")]
    action = operands[0] if operands else ""
    names_files = "--" in rest or any(os.path.lexists(cwd / word) for word in operands)
    match name:
        case "commit" if "--amend" in options:
            return AMEND
        case "fetch" | "remote" if options & {"-p", "--prune"} or action == "prune":
            return PRUNE
        case "fetch" | "remote":
            return FETCH
        case "checkout" | "switch" if options & {"-B", "-C", "--force-create"}:
            return OVERWRITE
        case "checkout":
            return SWITCH if "-b" in options or not names_files else None
        case "reset" if "--hard" in options:
            return HARD_RESET
        case "reset" if names_files:
            return None
        case _ if name in _RESUMABLE and "--abort" in options:
            return f"git {name} --abort"
        case "worktree" | "submodule" | "bisect" if not action or action in _ONLY_LOOK:
            return None
        case "stash" if action in _ONLY_LOOK:
            return None
        case "stash" if action in ("drop", "clear"):
            return DROP
        case "branch" if options & {*_DESTROY, "-m", "-M", "--move"}:
            return DELETE_BRANCH
        case "tag" if options & _DESTROY:
            return DELETE_TAG
        case "branch" if options & {"-a", "-r"}:
            return None
        case "branch" | "tag" if not operands or options & _ONLY_LIST:
            return None
    verb = f"git {name}"
    return verb if verb in DEEDS or verb in UNCONFINED else None
