"""What a command's text shows that it will need, so that the user is asked before it fails."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from omp.agent.host import Host
from omp.agent.permissions import Concern, Grant
from omp.base import paths, secretfiles, storage
from omp.base.errors import OmpError
from omp.features.shell.sandboxing import needs
from omp.workspace.running.sandbox.git import verbs
from omp.workspace.running.sandbox.order import Order
from omp.workspace.running.sandbox.policy import is_within_any
from omp.workspace.running.sandbox.sandbox import Sandbox

MOVERS = ("mv", "rm")
MAX_MOVED_SECRETS = 10  # more do not fit in a question


def local_remotes(command: str, cwd: Path, host: Host) -> Iterator[Grant]:
    """The grants to read the repositories on this machine that it fetches from."""
    for folder, (verb, *words) in verbs.git_calls(command, cwd):
        if verb not in ("fetch", "pull", "ls-remote", "clone") and [verb, *words[:1]] != ["remote", "update"]:
            continue
        remotes = _remotes(host) if verb != "clone" and folder.is_relative_to(host.project.root) else {}
        operands = [word for word in words if not word.startswith("-")]
        names = remotes if "--all" in words or verb == "remote" else operands or ["origin"]
        for name in names:
            address = remotes.get(name, name).removeprefix("file://")
            path = paths.resolve(address, host.project.root if name in remotes else folder)
            stores = (each for each in (path / ".git", path) if os.path.isfile(each / "HEAD"))
            with suppress(OmpError):
                yield from needs.wanted([str(store) for store in stores], folder, host)


def _remotes(host: Host) -> dict[str, str]:
    with suppress(OmpError, OSError):
        settings = storage.read_text(host.project.identity / ".git/config")
        return dict(re.findall(r'(?m)^\[remote "(.+)"\][^\[]*?^\s*url *= *(.+)', settings))
    return {}


async def concerns(order: Order, asked: tuple[Grant, ...], sandbox: Sandbox, host: Host) -> list[Concern]:
    moved = [] if host.read_only else _moved_or_removed(order.command, order.cwd)
    shown = list(_read_from_history(order.command, order.cwd, host.project.root))
    if not (moved or shown):
        return []
    withheld = await sandbox.secrets_withheld(order)
    held = [path for path in withheld if is_within_any(path, moved) and (needs.WRITE, path) not in asked]
    held = [path for path in held if os.path.isfile(path) or os.path.isdir(path)]  # and no socket
    found = [needs.for_moving(path, host) for path in held] if len(held) <= MAX_MOVED_SECRETS else []
    shown = [path for path in shown if is_within_any(path, withheld) or _was_secret(path, host)]
    return found + [needs.for_history(path, host) for path in shown]


def _was_secret(path: str, host: Host) -> bool:
    is_gone = not os.path.exists(path) and secretfiles.is_always_secret(path)
    return is_gone and not needs.is_listed(needs.READ, Path(path), host, exactly=True)


def _moved_or_removed(command: str, cwd: Path) -> list[str]:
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


def _read_from_history(command: str, cwd: Path, root: Path) -> Iterator[str]:
    """The files that it names as in `git show HEAD:.env`."""
    for folder, words in verbs.git_calls(command, cwd):
        if words[0] in ("show", "cat-file", "diff") and folder.is_relative_to(root):
            for name in (word.rpartition(":")[2] for word in words[1:] if ":" in word and word[0] != "-"):
                yield str(paths.resolve(name, folder if name.startswith(("./", "../")) else root))
