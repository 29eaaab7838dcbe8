"""Naming each difference between two states of a repository, with the verbs that would cover it."""

import re
from collections.abc import AsyncIterator, Iterator

from omp.base import secrets
from omp.base.text import one_line
from omp.workspace.running.sandbox.git import verbs
from omp.workspace.running.sandbox.git.history import History
from omp.workspace.running.sandbox.git.repository import Repository
from omp.workspace.running.sandbox.git.verbs import ADDING, Change

Settings = dict[str, list[str]]
"""Each key of git's configuration, with its values."""

# `git rebase --continue` would run these outside the sandbox. Each is a file's name, and a line in it.
NAMING_PROGRAMS = {
    r".*todo": r"\s*(exec|x)\s",
    r".*/strategy": r"(?!(ort|recursive|resolve|ours|subtree)$)\S",
    r".*/opts": r"(?i).*strategy\b(?!-option| = (ort|recursive)$)",
    r".*/apply-opt": r"\s*\S",
}
PLAIN_ADDRESS = r"((https?|ssh|git|file)://\w|\w[\w.@-]*:(?!:)|\.{0,2}/|file:///)\S*"
LFS_NOTES = r"lfs\.(repositoryformatversion|.+\.access)"  # it sets them in passing
# Settings that name no program: a key, its values, and the verbs that set it on their way.
PLAIN_SETTINGS = (
    (r"branch\..+\.(merge|remote|rebase|vscode-merge-base)", r"[\w./-]+", ADDING),
    (r"(remote|submodule)\..+\.url", PLAIN_ADDRESS, (verbs.SUBMODULE,)),
    (r"remote\..+\.fetch", r"\+?refs/heads/[^:]+:refs/remotes/\S+", (verbs.SUBMODULE,)),
    (r"submodule\.(.+\.)?active", r".*", (verbs.SUBMODULE,)),
    (r"user\.(name|email)", r".*", ()),
)


async def in_history(before: History, after: History, repository: Repository) -> AsyncIterator[Change]:
    """Remote-tracking branches may move freely, as in any fetch, and the stash may grow."""
    heads = (before.head, after.head)
    for name in changed_refs(before, after):
        old = before.refs.get(name, "")
        new = after.refs.get(name, "")
        if change := await _of_ref(name, old, new, repository, heads):
            yield change
    if after.head != before.head:
        yield Change(f"switch to {_short(after.head)}", (verbs.SWITCH, *ADDING))
    if not set(before.stashes).issubset(after.stashes):
        yield Change("take changes out of the stash", (verbs.STASH, verbs.DROP))
    if after.shallow and not before.shallow:
        yield Change("cut the history short", (verbs.SUBMODULE,))
    if after.unfinished != before.unfinished:
        yield Change("begin, continue or end a merge, a rebase or the like", (verbs.MERGE, *ADDING))
    for name, text in after.unfinished.items():
        for line in _naming_programs(name, text) - _naming_programs(name, before.state.get(name, "")):
            yield Change(f"leave `{one_line(line, 80)}` in .git/{name}, for git to run when you continue")


def in_settings(before: Settings, after: Settings) -> Iterator[Change]:
    for key in sorted(before.keys() | after.keys()):
        values = after.get(key, [])
        if values == before.get(key, []) or re.fullmatch(LFS_NOTES, key):
            continue
        shown = one_line(secrets.mask(", ".join(values)), 200)
        deed = f"set {key} to `{shown}`" if values else f"remove the setting {key}"
        for keys, plain, setting_verbs in PLAIN_SETTINGS:
            if re.fullmatch(keys, key) and all(re.fullmatch(plain, value) for value in values):
                yield Change(deed, (verbs.CONFIG, *setting_verbs))
                break
        else:
            yield Change(f"{deed}, which git heeds outside the sandbox too")


def changed_refs(before: History, after: History) -> list[str]:
    return sorted({name for name, _ in before.refs.items() ^ after.refs.items()})


async def _of_ref(
    name: str, old: str, new: str, repository: Repository, heads: tuple[str, str]
) -> Change | None:
    """`heads` are the current branches, before and after."""
    short = _short(name)
    match name.split("/")[1]:
        case "remotes" if new or await repository.is_set("fetch.prune"):
            return None
        case "remotes":
            return Change(f"delete the remote-tracking branch {short}", (verbs.PRUNE, verbs.DELETE_BRANCH))
        case "tags" if old:
            return Change(f"{'move' if new else 'delete'} the tag {short}", (verbs.DELETE_TAG,))
        case "tags":
            return Change(f"make the tag {short}", (verbs.TAG, verbs.FETCH, verbs.PRUNE, *ADDING))
        case "bisect" | "rewritten":
            return Change(f"change {name}", (verbs.BISECT, verbs.REBASE, *verbs.REWRITING))
        case "heads" if not old and name == heads[0]:
            return Change(f"add the first commit to {short}", (verbs.COMMIT, *ADDING))
        case "heads" if not old:
            return Change(f"make the branch {short}", (verbs.BRANCH, *ADDING))
        case "heads" if not new:
            return Change(f"delete the branch {short}", (verbs.DELETE_BRANCH,))
        case "heads" if await repository.has_all(new, of=old):
            return Change(f"add commits to {short}", (verbs.COMMIT, *ADDING))
        case "heads":
            covering = [verbs.REBASE, verbs.DELETE_BRANCH, *(verbs.REWRITING if name in heads else ())]
            if await repository.has_all(new, of=f"{old}^@"):
                return Change(f"replace the last commit of {short}", (verbs.AMEND, *covering))
            return Change(f"take commits off {short}", tuple(covering))
    return Change(f"change {name}")


def _naming_programs(name: str, text: str) -> set[str]:
    patterns = [line for names, line in NAMING_PROGRAMS.items() if re.fullmatch(names, name)]
    return {line for line in text.splitlines() if any(re.match(pattern, line) for pattern in patterns)}


def _short(name: str) -> str:
    return name.split("/", 2)[-1] if name.startswith("refs/") else name[:12]
