"""The programs that a repository's configuration has git run."""

import os
import re
import subprocess
from pathlib import Path

from msgspec import Struct

from omp.base import executables

_COMMAND_KEY = (
    r"filter\..*\.(clean|smudge|process)|diff\.(external|.*\.(textconv|command))|merge\..*\.driver|"
    r"core\.(fsmonitor|sshcommand|askpass|gitproxy)|credential\.(.*\.)?helper|gpg\.(.*\.)?program|"
    r"remote\..*\.(uploadpack|receivepack)|hook\..*\.command"
)
_ANY_TIME = ("post-index-change", "reference-transaction")
_HOOKS = {
    **dict.fromkeys(("status", "diff", "log", "show", "blame", "grep", "ls-files", "rev-parse"), ()),
    **dict.fromkeys(("add", "mv", "rm", "branch", "tag", "remote", "config", "fetch", "describe"), ()),
    "commit": ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-rewrite"),
    "push": ("pre-push",),
}
_VALUED_OPTIONS = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")


class Started(Struct):
    top: Path
    """The folder in which git runs them."""
    hooks: list[Path] = []
    commands: list[str] = []
    settings: list[Path] = []
    """The files that name those."""


def started_by(arguments: list[str], folder: Path, root: Path) -> Started:
    position = 0
    while position < len(arguments) and arguments[position].startswith("-"):
        position += 2 if arguments[position] in _VALUED_OPTIONS else 1
    options = arguments[:position]
    subcommand, *rest = arguments[position:] or [""]
    places = _ask(folder, *options, "rev-parse", "--show-toplevel", "--show-prefix", "--git-path", "hooks")
    if places.count("\n") != 3:
        return Started(folder)
    top_name, prefix, hooks_name, _ = places.split("\n")
    top = Path(top_name)
    hooks = Path(os.path.normpath(top / prefix / hooks_name))
    started = Started(top)
    listing = _ask(folder, *options, "config", "--list", "--show-origin", "-z").split("\0")
    for origin, entry in zip(listing[::2], listing[1::2], strict=False):
        key, _, value = entry.partition("\n")
        is_alias = key == f"alias.{subcommand}"
        if is_alias and not value.startswith("!"):
            value = f"git {value}"
        if is_alias or re.fullmatch(_COMMAND_KEY, key):
            started.commands.append(value.removeprefix("!"))
        elif key != "core.hookspath":
            continue
        source = top / origin.removeprefix("file:")
        if source != root / ".git/config":  # changing that one asks by itself
            started.settings.append(source)
    started.hooks += _hooks(hooks, subcommand)
    if subcommand in ("bisect", "rebase", "submodule", "filter-branch", "difftool"):
        started.commands += [" ".join(rest[1:]), *(word.removeprefix("--exec=") for word in rest)]
    return started


def _hooks(folder: Path, subcommand: str) -> list[Path]:
    if subcommand in _HOOKS:
        names = [*_HOOKS[subcommand], *_ANY_TIME]
    else:
        names = sorted(path.name for path in folder.glob("*-*") if not path.suffix)
    # Husky's hooks, in `.husky/_`, pass on to their namesakes one folder up.
    folders = [folder, folder.parent] if folder.name == "_" else [folder]
    return [each / name for each in folders for name in names]


def _ask(folder: Path, *arguments: str) -> str:
    git = executables.find("git")
    if git is None or not folder.is_dir():
        return ""
    argv = [git, *(word for word in arguments if word not in ("-p", "--paginate"))]
    return os.fsdecode(subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True).stdout)
