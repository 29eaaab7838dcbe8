"""`/sandbox`, which shows what commands have been granted, and changes it."""

import os

from omp.agent.host import Host
from omp.agent.permissions import Grant
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.text import columns
from omp.features.shell.sandboxing import needs
from omp.llm.messages import View
from omp.workspace.running.sandbox import choice, hosts
from omp.workspace.running.sandbox.settings import SANDBOX_NETWORK, SANDBOX_READ, SANDBOX_WRITE

USAGE = (
    "Use /sandbox, /sandbox allow WHAT or /sandbox revoke WHAT, with a host, PATH, write:PATH or $VARIABLE."
)
_PREFIXES = {needs.WRITE: "write:", needs.VARIABLE: "$"}


def manage(host: Host, line: str) -> None:
    verb, _, what = line.strip().partition(" ")
    what = what.strip()
    if not verb:
        host.show(_overview(host))
    elif verb == "allow" and what:
        _allow(host, what)
    elif verb == "revoke" and what:
        _revoke(host, what)
    else:
        raise OmpError(USAGE)


def granted(host: Host) -> dict[str, Grant]:
    """By the words that name each."""
    found = {}
    for kind, value in host.grants.all():
        if kind in needs.KINDS:
            name = paths.display(paths.resolve(value, host.cwd), host.cwd) if os.path.isabs(value) else value
            found[_PREFIXES.get(kind, "") + name] = (kind, value)
    return found


def _overview(host: Host) -> View:
    rows = [
        [name, "your answer, for this session" if grant in host.grants.for_session else "your answer"]
        for name, grant in granted(host).items()
    ]
    for setting in (SANDBOX_NETWORK, SANDBOX_READ, SANDBOX_WRITE):
        rows += ([value, setting.key] for value in host.settings[setting])
    problem = choice.problem(host.project, host.settings)
    title = problem or "Sandboxed commands can change the project and /tmp."
    return View(title, columns([["Granted", "By"], *rows]) if rows else "Nothing more is granted.")


def _allow(host: Host, what: str) -> None:
    is_path = what.startswith(("write:", "$")) or paths.resolve(what, host.cwd).exists()
    grant: Grant | None
    if is_path:
        grant = needs.grant_for(what, host.cwd, host)
    elif hosts.split(what):
        grant = (needs.HOST, what)
    else:
        raise OmpError(f"{what} is no host, and no file or folder that exists.")
    if grant is None:
        raise OmpError(f"The sandbox does not withhold {what}.")
    host.grants.save([grant])
    host.inform(f"Sandboxed commands in this project may now {'use' if is_path else 'connect to'} {what}.")


def _revoke(host: Host, what: str) -> None:
    grant = granted(host).get(what)
    if grant is None:
        raise OmpError(f"No answer of yours grants {what}. /sandbox lists what does.")
    host.grants.revoke(grant)
    host.inform(f"{what} is no longer granted. A job that is running keeps its files.")
