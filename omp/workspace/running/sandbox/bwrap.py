"""The back end for Linux. Nothing is visible in a bubblewrap sandbox unless it is mounted there."""

import asyncio
import os
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from omp.base import process
from omp.base.errors import OmpError
from omp.workspace.running.sandbox import machine, mounts, namespace, placeholders, proxy
from omp.workspace.running.sandbox.backend import Backend, probe
from omp.workspace.running.sandbox.caches import Shelf
from omp.workspace.running.sandbox.hosts import Gate
from omp.workspace.running.sandbox.mounts import Cover, Mount
from omp.workspace.running.sandbox.namespace import Namespace
from omp.workspace.running.sandbox.policy import Policy, Wrapped
from omp.workspace.running.sandbox.ports import Ports
from omp.workspace.running.sandbox.resident import Resident
from omp.workspace.running.sandbox.storage import Storage

ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--die-with-parent"),
    *("--as-pid-1", "--dev", "/dev", "--tmpfs", "/dev/shm", "--proc", "/proc", "--dir", "/var/tmp"),
)
FEW_COVERS = 40  # beyond this, starting a program that mounts them is quicker than bubblewrap


class Bubblewrap(Backend):
    substitutes = True

    def __init__(self, storage: Storage, gate: Gate, bwrap: str, nsenter: str) -> None:
        self._storage = storage
        self._gate = gate
        self._bwrap = bwrap
        self._nsenter = nsenter
        self._opening = asyncio.Lock()
        self._warming: asyncio.Future[Any] | None = None
        self._shelf: Shelf | None = None
        self._network: tuple[Namespace, Ports] | None = None
        self._idle: dict[str, Resident] = {}
        """For each working folder, a sandbox that waits for another command."""
        self._reports: dict[int, int] = {}
        """For the policy of each running command, by its id: the file in which bubblewrap tells of it."""

    async def warm_up(self) -> None:
        if self._warming is None:
            self._warming = asyncio.gather(
                self._shared(), return_exceptions=True
            )  # the command reports those
            for _ in range(2):  # so many steps take it to the start of its program
                await asyncio.sleep(0)

    async def run(self, policy: Policy, command: str, sink: process.Sink) -> int:
        network, ports = await self._shared()
        # A file that is replaced from outside loses the mount that was on it.
        terms = (policy, network, [*map(_inode, (*policy.protected, *policy.hidden))])
        resident = self._idle.pop(policy.cwd, None)
        if resident and not (resident.alive and resident.terms == terms):
            await resident.close()
            resident = None
        if resident is None:
            with ExitStack() as held:
                # In a session of its own, so that a command's `kill 0` does not end the sandbox.
                launcher = self._launcher(policy, network, ports, held, "--new-session")
                resident = Resident(launcher, terms, held.pop_all())
        ports.enter()
        self._reports[id(policy)] = resident.launcher.pass_fds[0]
        try:
            code = await resident.run(command, sink)
        except BaseException:
            await resident.close()
            raise
        finally:
            ports.leave()
            del self._reports[id(policy)]
        if self._idle.setdefault(policy.cwd, resident) is not resident:
            await resident.close()
        return code

    @asynccontextmanager
    async def wrapped(self, policy: Policy, command: str) -> AsyncIterator[Wrapped]:
        network, ports = await self._shared()
        with ExitStack() as held:
            launcher = self._launcher(policy, network, ports, held)
            ports.enter()
            held.callback(ports.leave)
            self._reports[id(policy)] = launcher.pass_fds[0]
            held.callback(self._reports.pop, id(policy))
            # Process 1 ignores most signals, so the command must not become it.
            argv = [*launcher.argv, "bash", "--norc", "-c", 'bash -c "$0"; exit', command]
            yield Wrapped(argv, launcher.env, launcher.pass_fds)

    async def hide(self, policy: Policy, paths: list[str]) -> bool:
        first = self._first_process(policy)
        if first is None:
            return False
        argv = [*namespace.python("cover.py"), "0", "join", first]
        done = await process.run(argv, Path("/"), env={}, stdin=_listing(list(map(mounts.cover, paths))))
        return done.code == 0

    def send(self, policy: Policy, number: int) -> None:
        first = self._first_process(policy)
        if sandbox := first and _pid_namespace(first):
            for pid in filter(str.isdigit, os.listdir("/proc")):
                if _pid_namespace(pid) == sandbox:
                    with suppress(OSError):
                        os.kill(int(pid), number)

    def serves(self, port: int) -> bool:
        return self._network is not None and port in self._network[1].outer_ports

    async def rest(self) -> None:
        while self._idle:
            await self._idle.popitem()[1].close()

    async def close(self) -> None:
        if self._warming:
            await self._warming
        await self.rest()
        await self._close_network()
        if self._shelf:
            self._shelf.close()
            self._shelf = None

    def _first_process(self, policy: Policy) -> str | None:
        report = os.pread(self._reports[id(policy)], 1000, 0) if id(policy) in self._reports else b""
        found = re.search(r'"child-pid": (\d+)', report.decode())
        return found[1] if found else None

    async def _close_network(self) -> None:
        if self._network:
            network, ports = self._network
            self._network = None
            ports.close()
            await network.close()

    async def _shared(self) -> tuple[Namespace, Ports]:
        async with self._opening:
            if self._network and self._network[0].alive:
                return self._network
            await self._close_network()
            self._shelf = self._shelf or Shelf(self._storage.kept, self._storage.caches)
            overlays = self._shelf.overlays()
            try:
                network = await Namespace.open(self._bwrap, self._nsenter, overlays)
            except OmpError:
                if not overlays:
                    raise
                # Overlays need bubblewrap 0.11 and a willing file system. Without, caches start empty.
                network = await Namespace.open(self._bwrap, self._nsenter, [])
            self._network = network, Ports(network, self._gate)
            return self._network

    def _launcher(
        self, policy: Policy, network: Namespace, ports: Ports, held: ExitStack, *options: str
    ) -> Wrapped:
        """All but the command. What it needs is put on `held`. The first descriptor is for its report."""
        assert self._shelf
        for path in policy.protected:
            if _inode(path) is None:
                held.enter_context(placeholders.mount_point(path))
        layout = mounts.layout(policy, self._shelf.folders)
        passages, covers = mounts.hiding(policy.hidden, layout)
        views, pins = mounts.pins(policy.hidden, layout)
        substituted = {each.path for each in policy.substitutes} & {mount.target for mount in layout}
        if "/tmp" in substituted:
            self._hold_mount_points_in_tmp(layout, held)
        protected = {
            path: _open_protected(path, held) for path in policy.protected if path not in substituted
        }
        handles = [_unnamed_file(b"", held), *protected.values()]
        unreadable = mounts.bind(self._storage.unreadable, mounts.UNREADABLE)
        layout = [
            *passages,
            *layout,
            *views,
            unreadable,
            *(mounts.opened(*pair) for pair in protected.items()),
        ]
        covering, then = self._covering([*covers, *pins], handles, held)
        argv = [*network.entrance, self._bwrap, *ISOLATION, *options, *mounts.arguments(layout), *covering]
        argv += [*mounts.sealing(layout), "--info-fd", str(handles[0]), "--chdir", policy.cwd, "--", *then]
        return Wrapped(argv, proxy.with_proxy(policy.env, ports.proxy_port), handles)

    def _covering(
        self, covers: list[Cover], handles: list[int], held: ExitStack
    ) -> tuple[list[str], list[str]]:
        """More arguments for bubblewrap, and the words to put before the command."""
        unreadable = self._storage.unreadable
        if len(covers) <= FEW_COVERS:
            sources = ((f"{unreadable}/{os.path.basename(source)}", target) for source, target in covers)
            return [word for pair in sources for word in ("--ro-bind", *pair)], []
        handles.append(_unnamed_file(_listing(covers), held))
        return ["--cap-add", "CAP_SYS_ADMIN"], [*namespace.python("cover.py"), str(handles[-1]), "run"]

    def _hold_mount_points_in_tmp(self, layout: list[Mount], held: ExitStack) -> None:
        for mount in layout:
            if os.path.dirname(mount.target) == "/tmp":
                path = f"{self._storage.tmp}/{os.path.basename(mount.target)}"
                if os.path.islink(path):  # planted, to send the mount elsewhere
                    os.unlink(path)
                is_folder = not mount.source or os.path.isdir(mount.source)
                held.enter_context(placeholders.mount_point(path, is_folder=is_folder))


def _pid_namespace(pid: str) -> str | None:
    """`None` for omp's own, and for a process that has gone."""
    try:
        name = os.readlink(f"/proc/{pid}/ns/pid")
    except OSError:
        return None
    return None if name == os.readlink("/proc/self/ns/pid") else name


def _listing(covers: list[Cover]) -> bytes:
    return b"\0".join(os.fsencode(path) for cover in covers for path in cover)


def _unnamed_file(content: bytes, held: ExitStack) -> int:
    """Python as conda builds it has no `memfd_create`."""
    handle = held.enter_context(tempfile.TemporaryFile()).fileno()  # noqa: SIM115
    os.pwrite(handle, content, 0)
    return handle


def _open_protected(path: str, held: ExitStack) -> int:
    """A descriptor for what is at this very path, with no link on the way."""
    handle = os.open(path, os.O_PATH)
    held.callback(os.close, handle)
    if os.readlink(f"/proc/self/fd/{handle}") != path:
        raise OmpError(f"Not run, because {path} has just moved. Send the call again.")
    return handle


def _inode(path: str) -> int | None:
    """`None` for a placeholder too, since the sandbox itself makes it."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return None if placeholders.is_placeholder(status) else status.st_ino


@cache
def failure(bwrap: str) -> str:
    """Why bubblewrap cannot make a sandbox on this machine, if it cannot."""
    system = mounts.arguments(mounts.shown(folder) for folder in machine.SYSTEM if os.path.isdir(folder))
    return probe([bwrap, *ISOLATION, "--unshare-net", *system, "/bin/sh", "-c", ":"])
