"""Confining commands with bubblewrap. Nothing is visible in the sandbox unless it is mounted there."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager
from functools import cache, cached_property
from itertools import starmap
from pathlib import Path
from typing import Any

from msgspec import Struct

from omp.base import executables, paths, process
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.base.settings.layers import Settings
from omp.base.text import one_line
from omp.workspace.running.sandbox import machine, mounts, project
from omp.workspace.running.sandbox.index import Index
from omp.workspace.running.sandbox.mounts import Mount
from omp.workspace.running.sandbox.network import SharedNetwork
from omp.workspace.running.sandbox.resident import Resident
from omp.workspace.running.sandbox.settings import SANDBOX_ENABLED, SANDBOX_READ, SANDBOX_WRITE

ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--die-with-parent"),
    *("--as-pid-1", "--dev", "/dev", "--proc", "/proc", "--symlink", "/tmp", "/var/tmp"),
)
STAND_IN = "# omp's sandbox hides this file, because it may hold secrets.\n"
PROBE_SECONDS = 10


class Invocation(Struct, frozen=True):
    command: str
    cwd: Path
    env: dict[str, str]
    """Start it from `machine.environment()`."""
    read_only: bool = False
    readable: list[Path] = []
    """More folders that it may read."""
    lasting: bool = False
    """It shares its loopback network with the commands that follow."""


class Wrapped(Struct, frozen=True):
    """How to start a command so that it runs in the sandbox."""

    argv: list[str]
    env: dict[str, str]
    pass_fds: list[int]


class Sandbox:
    """A session's sandbox. Mounts are worked out for each command; home and `/tmp` last until `close`."""

    def __init__(self, place: Project, settings: Settings, added_folders: Iterable[Path] = ()) -> None:
        self._added_folders = list(added_folders)
        self._settings = settings
        self._project = place
        self._root = place.root
        executables.distrust(self._root)
        self._survey = project.Survey(place)
        self._network = SharedNetwork()
        self._preparing = asyncio.Lock()
        self._idle: Resident | None = None

    def problem(self) -> str | None:
        if not self._settings[SANDBOX_ENABLED]:
            return f"The sandbox is switched off. Run `omp config set {SANDBOX_ENABLED.key} true`."
        return self._trial[0]

    async def run(self, order: Invocation, sink: process.Sink) -> int:
        """Run a command and return its exit code. Whatever it has started ends with it."""
        resident: Resident = await self._resident_for(order)
        try:
            code = await resident.run(order.command, sink)
        except BaseException:
            await resident.close()
            raise
        if self._idle or order.lasting:
            await resident.close()
        else:
            self._idle = resident
        return code

    @asynccontextmanager
    async def wrapped(self, order: Invocation) -> AsyncIterator[Wrapped]:
        await self._dismiss_idle()
        with ExitStack() as held:
            launcher, handles = await self._resident_for(order, held)
            yield Wrapped([*launcher, "bash", "-c", 'bash -c "$0"; exit', order.command], order.env, handles)

    async def rest(self) -> None:
        """Give up the mounts that wait for another command, since something else may now change the disk."""
        self._survey.distrust()
        await self._dismiss_idle()

    async def close(self) -> None:
        await self.rest()
        await self._network.close()
        self._survey.close()
        if "_scratch" in vars(self):
            await asyncio.to_thread(shutil.rmtree, self._scratch, ignore_errors=True)

    async def _dismiss_idle(self) -> None:
        idle = self._idle
        self._idle = None
        if idle:
            await idle.close()

    async def _resident_for(self, order: Invocation, lent: ExitStack | None = None) -> Any:
        bwrap = executables.find("bwrap")
        if bwrap is None or self.problem():
            raise OmpError(f"Not run, because the sandbox is gone. {self.problem() or ''}")
        async with self._preparing:
            if order.lasting and (nsenter := executables.find("nsenter")):
                await self._network.open(bwrap, nsenter)
            found = await self._survey.findings()
            with ExitStack() as held:
                writable = not order.read_only and all(
                    held.enter_context(project.mount_point(self._root / name)) for name in project.CONTROLS
                )
                layout = [*self._trial[1], *self._private, *self._own(writable, order.readable)]
                hiding = self._hiding(found, layout)
                shown = map(str, self._listed(self._settings[SANDBOX_READ]))
                layout += await self._index.overlooking(sorted(found.committed.difference(shown)))
                # A file that is replaced from outside loses the mount that was on it.
                guarded = [*self._controls, *found.controls, *(mount.target for mount in hiding)]
                identities = list(map(project.identity, guarded))
                terms = (layout, hiding, identities, order.cwd, order.env, [*self._network.entrance])
                if not lent and (idle := self._idle) and idle.alive and idle.terms == terms:
                    self._idle = None
                    return idle
                await self._dismiss_idle()
                nested = [path for path in found.controls if writable and path not in self._controls]
                handles = {path: held.enter_context(project.handle_of(path)) for path in nested}
                launcher = [
                    *self._network.entrance,
                    bwrap,
                    *ISOLATION,
                    *([] if self._network.entrance else ["--unshare-net"]),
                    *mounts.arguments([*layout, *starmap(mounts.opened, handles.items()), *hiding]),
                    *mounts.pins(self._root, [mount.target for mount in hiding] if writable else []),
                    *("--remount-ro", "/", "--chdir", os.path.realpath(order.cwd), "--"),
                ]
                if lent:
                    lent.push(held.pop_all())
                    return launcher, [*handles.values()]
                return Resident(launcher, order.env, [*handles.values()], terms, held.pop_all())

    @cached_property
    def _index(self) -> Index:
        return Index(self._project, self._scratch)

    @cached_property
    def _controls(self) -> list[str]:
        return [f"{self._root}/{name}" for name in project.CONTROLS]

    @cached_property
    def _private(self) -> list[Mount]:
        """Commands can change these folders, so the way from them to the project is made afresh each time."""
        places = {"tmp": Path("/tmp"), "home": Path.home()}
        ways = (
            place / inner.relative_to(place).parts[0]
            for place in places.values()
            for inner in (self._root, Path.home())
            if place in inner.parents
        )
        private = (mounts.writable(f"{self._scratch}/{name}", str(place)) for name, place in places.items())
        return [*(mounts.empty(str(way)) for way in ways), *private]

    def _own(self, writable: bool, readable: list[Path]) -> list[Mount]:
        """The project, and what the user has added to it."""
        changeable = [
            self._root,
            *self._beyond([*self._listed(self._settings[SANDBOX_WRITE]), *self._added_folders]),
        ]
        fixed = self._beyond([*self._listed(self._settings[SANDBOX_READ]), *readable])
        mount = mounts.writable if writable else mounts.read_only
        return [
            *(mount(os.path.realpath(path), str(path)) for path in changeable),
            *(mounts.read_only(os.path.realpath(path), str(path)) for path in fixed),
            *map(mounts.read_only, project.git_folders(self._project) + self._controls * writable),
        ]

    def _hiding(self, found: project.Findings, layout: list[Mount]) -> list[Mount]:
        shown = map(str, self._listed(self._settings[SANDBOX_READ]))
        private = {*found.private, *self._sensitive, *machine.sockets()}.difference(shown)
        stand_in = f"{self._scratch}/stand-in"
        return [
            mounts.empty(target) if os.path.isdir(path) else mounts.read_only(stand_in, target)
            for path in sorted(private)
            for target in mounts.places(path, layout)
            if os.path.exists(path)
        ]

    def _listed(self, names: list[str]) -> list[Path]:
        return [Path(os.path.normpath(self._root / os.path.expanduser(name))) for name in names]

    def _beyond(self, wanted: Iterable[Path]) -> list[Path]:
        return [path for path in wanted if path.exists() and not executables.leads_through(path, self._root)]

    @cached_property
    def _sensitive(self) -> list[str]:
        return [*machine.credentials(), os.path.realpath(paths.home()), os.path.realpath(self._scratch)]

    @cached_property
    def _scratch(self) -> Path:
        scratch = Path(tempfile.mkdtemp(prefix="omp-sandbox-"))
        (scratch / "tmp").mkdir()
        (scratch / "stand-in").write_text(STAND_IN)
        machine.furnish_home(scratch / "home")
        return scratch

    @cached_property
    def _trial(self) -> tuple[str | None, list[Mount]]:
        """What is wrong, or else the mounts of the machine that were seen to work."""
        if sys.platform != "linux":
            return "The sandbox needs Linux, so omp asks before a command runs.", []
        if Path.home().resolve().is_relative_to(self._root):
            return "A sandbox would leave your whole home folder writable. Start omp in a project.", []
        if any((self._root / name).is_symlink() for name in project.CONTROLS):
            return "A sandbox cannot protect a .git or .omp that is a link. Make it a folder.", []
        if (bwrap := executables.find("bwrap")) is None:
            return (
                "bubblewrap is not installed. Install it, with `sudo apt install bubblewrap` or the like.",
                [],
            )
        for overlays in (True, False):  # they need bubblewrap 0.11 and a willing file system
            layout = machine.layout(self._root, overlays=overlays)
            trial = mounts.arguments([*layout, mounts.writable(str(self._root))])
            check = ("/bin/sh", "-c", 'test -w "$0" || { echo "the project is not writable there"; exit 1; }')
            if not (failure := _failure(bwrap, *ISOLATION, "--unshare-net", *trial, *check, str(self._root))):
                return None, layout
        advice = "It needs unprivileged user namespaces: see docs/sandbox.md."
        return f"bubblewrap does not work here ({failure}). {advice}", []


@cache
def _failure(*argv: str) -> str:
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return type(error).__name__
    said = one_line((done.stderr + done.stdout).decode(errors="replace"), 160)
    return "" if done.returncode == 0 else said or f"exit code {done.returncode}"
