"""The back end for machines without bubblewrap: Anthropic's sandbox-runtime, which on macOS uses Seatbelt."""

import os
import shlex
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from omp.base import executables, jsonio
from omp.workspace.running.sandbox import dialer, machine, placeholders
from omp.workspace.running.sandbox.backend import Backend, probe
from omp.workspace.running.sandbox.hosts import LOCALHOST, Destination, Gate
from omp.workspace.running.sandbox.listeners import IPV4, IPV6
from omp.workspace.running.sandbox.policy import Policy, Wrapped, is_within_any
from omp.workspace.running.sandbox.proxy import Proxy
from omp.workspace.running.sandbox.relay import Door

SYSTEM = (*machine.SYSTEM, "/proc", "/sys", "/dev", "/System", "/Library", "/Applications", "/private")
SYSTEM_SCRATCH = ("/private/tmp", "/private/var/tmp")
ANY_PORT = Destination(LOCALHOST, 0)
# srt itself runs unconfined, and these could make it run a file of the project's.
INSIDE_ONLY = (
    *("PATH", "NODE_OPTIONS", "NODE_PATH", "BASH_ENV", "ENV"),
    *("LD_PRELOAD", "LD_LIBRARY_PATH", "TMPDIR"),
)


class Srt(Backend):
    def __init__(self, gate: Gate, srt: str, root: Path) -> None:
        self._gate = gate
        self._srt = srt
        self._root = root
        self._proxy: Door | None = None

    @asynccontextmanager
    async def wrapped(self, policy: Policy, command: str) -> AsyncIterator[Wrapped]:
        if self._proxy is None:
            self._proxy = Door(socket.create_server((IPV4, 0)), Proxy(self._gate, self._dial_local).serve)
        with ExitStack() as held:
            # srt keeps its sockets here too, and their paths must be short.
            folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="omp-"))).resolve()
            for path in policy.protected:
                if not os.path.isfile(path):
                    held.enter_context(placeholders.mount_point(path))
            # Seatbelt has no private network: a command that may listen may reach every port of the user's.
            shares_loopback = sys.platform == "darwin" and self._gate.is_granted(ANY_PORT)
            files = file_rules(policy, (str(folder), machine.surroundings(os.path.realpath(self._srt))))
            network = {"httpProxyPort": self._proxy.port, "allowLocalBinding": shares_loopback}
            (folder / "settings.json").write_text(_settings(files, network), "utf-8")
            (folder / "start").write_bytes(os.fsencode(_script(policy, command, files, shares_loopback)))
            env = {name: value for name, value in policy.env.items() if name not in INSIDE_ONLY}
            # srt litters the folder where it starts with stand-ins, so that must not be the project.
            argv = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(folder), self._srt]
            argv += ["--settings", "settings.json", "-c", f"exec /bin/sh {shlex.quote(str(folder))}/start"]
            yield Wrapped(argv, env | _safe_path(self._root) | {"TMPDIR": str(folder)}, [])

    async def close(self) -> None:
        if self._proxy:
            self._proxy.close()
            self._proxy = None

    async def _dial_local(self, port: int) -> socket.socket:
        if not await self._gate.admits(Destination(LOCALHOST, port)):
            raise OSError("it is not granted")
        return await dialer.dial_any([IPV4, IPV6], port)


def file_rules(policy: Policy, own: tuple[str, ...]) -> dict[str, list[str]]:
    """srt lets commands read all that is not denied, so each top folder that is not the system's is."""
    shown = [os.path.realpath(path) for path in (*policy.readable, *policy.writable, *own)]
    tops = (entry.path for entry in os.scandir("/") if entry.is_dir(follow_symlinks=False))
    absent = [path for path in (*tops, *filter(os.path.isdir, SYSTEM_SCRATCH)) if path not in SYSTEM]
    hidden = [
        path for path in policy.hidden if is_within_any(path, (*shown, *SYSTEM)) and os.path.exists(path)
    ]
    writable = [os.path.realpath(path) for path in policy.writable]
    return {
        "denyRead": [*absent, *hidden],
        "allowRead": [path for path in dict.fromkeys(shown) if is_within_any(path, (*absent, *hidden))],
        "allowWrite": writable,
        "denyWrite": [*policy.protected, *(path for path in hidden if is_within_any(path, writable))],
    }


def _settings(files: dict[str, list[str]], network: dict[str, Any]) -> str:
    """srt's own proxy is allowed nothing. All goes through omp's, which can ask."""
    closed: dict[str, Any] = {"allowedDomains": [], "deniedDomains": []}
    return jsonio.dumps({"filesystem": files, "network": closed | network, "allowPty": True})


def _script(policy: Policy, command: str, files: dict[str, list[str]], shares_loopback: bool) -> str:
    direct = "localhost,127.0.0.1,::1" if shares_loopback else ""
    variables = {name: policy.env[name] for name in INSIDE_ONLY if name in policy.env}
    variables |= {"no_proxy": direct, "NO_PROXY": direct}
    lines = [*_sealing(files)] if sys.platform == "linux" else []
    lines += (f"export {name}={shlex.quote(value)}" for name, value in variables.items())
    lines += [f"cd {shlex.quote(policy.cwd)} || exit", f"exec bash -c {shlex.quote(command)}"]
    return "\n".join(lines)


def _sealing(files: dict[str, list[str]]) -> Iterator[str]:
    """On Linux a denied folder is an empty one in memory, where a write would succeed and then vanish."""
    denied = [path for path in files["denyRead"] if os.path.isdir(path)]
    ways = {str(parent) for path in files["allowRead"] for parent in Path(path).parents}
    made = [
        path for path in ways if is_within_any(path, denied) and not is_within_any(path, files["allowRead"])
    ]
    yield f"chmod a-w {shlex.join(sorted({*denied, *made}))} 2> /dev/null"
    if os.geteuid() == 0:  # modes do not hold root back
        yield from (f"mount -o remount,bind,ro {shlex.quote(path)} 2> /dev/null" for path in denied)


def _safe_path(root: Path) -> dict[str, str]:
    folders = (each for each in executables.search_path() if not executables.leads_through(Path(each), root))
    return {"PATH": os.pathsep.join(folders)}


def failure(srt: str, root: Path) -> str:
    """Why srt cannot make a sandbox on this machine, if it cannot."""
    nothing: dict[str, list[str]] = {"denyRead": [], "allowWrite": [], "denyWrite": []}
    env = {name: value for name, value in os.environ.items() if name not in INSIDE_ONLY} | _safe_path(root)
    with tempfile.TemporaryDirectory(prefix="omp-") as folder:
        Path(folder, "settings.json").write_text(_settings(nothing, {}))
        return probe([srt, "--settings", "settings.json", "-c", "true"], folder, env)
