"""What the model asks for on top of the sandbox's rules, and what the user has granted for good."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from omp.agent.host import Host
from omp.agent.permissions import Concern, Grant
from omp.base import paths
from omp.base.errors import OmpError
from omp.features.shell.sandboxing import denials
from omp.workspace.running.sandbox import temporary
from omp.workspace.running.sandbox.order import Extras
from omp.workspace.running.sandbox.settings import SANDBOX_READ, SANDBOX_WRITE

READ = "sandbox read"
WRITE = "sandbox write"
VARIABLE = "sandbox variable"
HOST = "host"
GIT = "sandboxed git"
KINDS = (HOST, READ, WRITE, VARIABLE, GIT)


def wanted(needs: Iterable[str], cwd: Path, host: Host) -> tuple[Grant, ...]:
    """The grants that a call's `needs` come to. What commands have anyway is left out."""
    return tuple(dict.fromkeys(grant for need in needs if (grant := grant_for(need.strip(), cwd, host))))


def grant_for(need: str, cwd: Path, host: Host) -> Grant | None:
    if need.startswith("$") and need[1:].isidentifier():
        return (VARIABLE, need[1:]) if need[1:] in os.environ else None
    kind = WRITE if need.startswith("write:") else READ
    name = need.removeprefix("write:").removeprefix("read:").strip()
    path = paths.resolve(name, cwd)
    if kind == WRITE and host.read_only:
        raise OmpError("Denied: this session is read-only for now.")
    if path.is_relative_to(temporary.folder(host.project)):
        return None
    if not path.exists():
        raise OmpError(
            f"`needs` takes files and folders that exist, and {name} does not. Hosts need no entry: "
            "the user is asked when the command connects."
        )
    if kind == WRITE and {".git", ".omp"}.intersection(map(str.lower, path.parts)):
        raise OmpError(
            f"{name} controls git or omp, so no sandboxed command may change it. Use `unconfined`."
        )
    if Path.home().resolve().is_relative_to(path) or str(path) in ("/tmp", "/run", "/proc", "/dev"):
        raise OmpError(f"{name} is too much to open. Name what the command needs in it, or use `unconfined`.")
    is_own = any(map(path.is_relative_to, (host.project.root, *host.options.added_folders)))
    is_withheld = paths.is_secret(path) or denials.covers(host, path)
    if (is_own and not is_withheld) or is_listed(kind, path, host, exactly=is_withheld):
        return None
    return kind, str(path)


def concerns(asked: Iterable[Grant], host: Host) -> Iterator[Concern]:
    for grant in asked:
        kind, value = grant
        if kind == VARIABLE:
            reason = f"it would get your variable {value}, whose value stays masked"
            yield Concern(reason, (grant,), f"allow it with `/sandbox allow ${value}`")
            continue
        path = Path(value)
        name = paths.display(path, host.cwd)
        setting = SANDBOX_WRITE if kind == WRITE else SANDBOX_READ
        yield Concern(_reason(kind, path, name), (grant,), f"add {name} to the setting {setting.key}")


def for_moving(secret: str, host: Host) -> Concern:
    name = paths.display(Path(secret), host.cwd)
    reason = f"it would move or remove {name}, which holds secrets, and could read it"
    return Concern(reason, ((WRITE, secret),), f"add {name} to the setting {SANDBOX_WRITE.key}")


def for_history(secret: str, host: Host) -> Concern:
    name = paths.display(Path(secret), host.cwd)
    reason = f"it would read {name} from git's history, where it may hold secrets that omp cannot mask"
    return Concern(reason, ((READ, secret),), f"add {name} to the setting {SANDBOX_READ.key}")


def extras(every: Iterable[Grant]) -> Extras:
    granted = sorted(set(every))

    def of(kind: str) -> tuple[str, ...]:
        return tuple(value for each, value in granted if each == kind)

    return Extras(of(READ), of(WRITE), of(VARIABLE))


def _reason(kind: str, path: Path, name: str) -> str:
    if path.is_socket():
        return f"it would talk to the program behind {name}, which no sandbox confines"
    what = f"the folder {name}" if path.is_dir() else name
    if kind == WRITE:
        return f"it would read and change {what}, which the sandbox otherwise guards"
    if paths.is_secret(path):
        return f"it would read {what}, which holds secrets; the model sees their values masked"
    return f"it would read {what}, which the sandbox otherwise hides"


def is_listed(kind: str, path: Path, host: Host, *, exactly: bool) -> bool:
    names = host.settings[SANDBOX_WRITE if kind == WRITE else SANDBOX_READ]
    listed = [paths.resolve(name, host.project.root) for name in names]
    return path in listed or (not exactly and any(map(path.is_relative_to, listed)))
