"""Runs a session's commands in the sandbox, and tells model and user what it did to them."""

import asyncio
import re
import shlex
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

from omp.agent.host import Host
from omp.agent.permissions import Concern, Grant
from omp.agent.tool import ToolUse
from omp.base import process, secrets
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.features.shell.launch import UNATTENDED, Launch
from omp.features.shell.sandboxing import foresight, needs, remarks
from omp.features.shell.sandboxing.evidence import Evidence
from omp.features.shell.sandboxing.gate import Running
from omp.features.shell.sandboxing.shared import Shared
from omp.workspace.running.sandbox import temporary
from omp.workspace.running.sandbox.git import verbs
from omp.workspace.running.sandbox.order import Order
from omp.workspace.running.sandbox.policy import Wrapped
from omp.workspace.running.sandbox.settings import SANDBOX_READ

SHORTEST_SLEEP_SECONDS = 0.05


class Supervisor:
    def __init__(self, host: Host, shared: Shared) -> None:
        self._host = host
        self.shared = shared
        self._asked: dict[tuple[str, Path, tuple[str, ...]], tuple[Grant, ...]] = {}
        """What `needs` meant when the user was asked, since a job could redirect a path afterwards."""
        self._commands: dict[int, Running] = {}
        """By the id of their launch."""

    async def concerns(self, command: str, cwd: Path, asked_for: tuple[str, ...]) -> list[Concern]:
        host = self._host
        await self.shared.backend.warm_up()
        foreseen = () if host.read_only else foresight.local_remotes(command, cwd, host)
        asked = tuple(dict.fromkeys((*needs.wanted(asked_for, cwd, host), *foreseen)))
        found = list(needs.concerns(asked, host))
        found += await foresight.concerns(Order(command, cwd), asked, self.shared.sandbox(host), host)
        self._asked.pop((command, cwd, asked_for), None)
        if found:
            self._asked[command, cwd, asked_for] = tuple(grant for each in found for grant in each.grants)
            self.shared.forget_grants()  # the answer may be "always"
        used = set().union(*self._git_verbs(command, cwd).values())
        if not host.read_only and used.isdisjoint(verbs.UNCONFINED):  # or it will not be started
            found += self.shared.history.concerns(used)
        return found

    def with_shared_tmp(self, use: ToolUse) -> ToolUse:
        """For a call outside the sandbox. Its paths in /tmp then lead where they do for commands inside."""
        arguments = use.call.arguments
        path = str(arguments.get("path"))
        if use.access.tier == "read" and path in ("/tmp", "/tmp/"):
            return use.amended(arguments | {"path": str(self.shared.storage.tmp)})
        links = self.shared.links
        for name in temporary.names_in(str(arguments)):
            if not temporary.is_foreign(name):
                if links.has(name) or (use.access.tier == "write" and f"/tmp/{name}" in path):
                    links.share(name)
            elif links.has(name):  # the user has a namesake, so no link can be made
                arguments = links.redirected(arguments, name)
        return use.amended(arguments)

    async def run(self, launch: Launch, sink: process.Sink) -> int:
        order = self._order(launch)
        with self._watching(launch, order) as running:
            consent = partial(self.shared.history.agrees, running)
            code = await self.shared.sandbox(self._host).run(order, sink, running.trace, consent)
            await self.shared.gate.settle(running, failed=code != 0)
        return code

    @asynccontextmanager
    async def wrapped(self, launch: Launch) -> AsyncIterator[Wrapped]:
        order = self._order(launch)
        with self._watching(launch, order) as running:
            consent = partial(self.shared.history.agrees, running)
            async with self.shared.sandbox(self._host).wrapped(order, running.trace, consent) as wrapped:
                yield wrapped

    async def elapse(self, seconds: float) -> None:
        clock = self.shared.gate.clock
        end = clock() + seconds
        while (left := end - clock()) > 0:
            await asyncio.sleep(max(left, SHORTEST_SLEEP_SECONDS))

    def call_ended(self, command: str) -> None:
        """What still runs has become a job."""
        for running in self._commands.values():
            if running.launch.command == command:
                running.trace.is_job = True

    def remarks(self, launch: Launch, output: str, *, failed: bool) -> list[str]:
        running = self._commands.get(id(launch))
        if running is None:
            return []
        if running.ended:
            del self._commands[id(launch)]
        for name in temporary.names_in(output):
            if self.shared.links.has(name):
                self.shared.links.share(name)
        if running.trace.policy:
            seen = Evidence(running, running.trace.policy, output, failed=failed)
            self._tell_of_secrets(running, seen)
            for line in remarks.lines(seen):
                running.note(line)
        return running.take_notes()

    @contextmanager
    def _watching(self, launch: Launch, order: Order) -> Iterator[Running]:
        running = Running(launch, self._host, self.shared.backend)
        self._commands[id(launch)] = running
        try:
            with self.shared.gate.watching(running):
                yield running
        finally:
            self._share_tmp(running)
            used = set().union(*order.git.values())
            self.shared.history.note_end(used, unfinished=running.trace.leaves_git_unfinished)
            if running.trace.not_kept:
                causes = "; ".join(running.trace.not_kept[:3])
                running.note(f"Failed: not all changes to .git were kept ({causes}). See `git status`.")
                self._host.warn(
                    f"Not all that `{_short(launch)}` did in .git was kept: {one_line(causes, 200)}."
                )

    def _share_tmp(self, running: Running) -> None:
        links = self.shared.links
        command = running.launch.command
        links.prune()
        links.share_mentioned(command)
        for name in temporary.names_in(command):
            if links.has(name) and temporary.is_foreign(name):
                running.note(
                    f"The user has another /tmp/{name}. The sandbox's is at {self.shared.storage.tmp / name}."
                )

    def _order(self, launch: Launch) -> Order:
        command = launch.command
        # The terminal is taken only inside, so that Ctrl-C reaches the command and not the sandbox.
        if launch.terminal:
            command = f"exec setsid --ctty --wait bash -c {shlex.quote(command)}"
        asked = self._asked.get((launch.command, launch.cwd, launch.needs), ())
        extras = needs.extras((*asked, *self.shared.granted()))
        git = self._git_verbs(launch.command, launch.cwd)
        for verb, why in verbs.UNCONFINED.items():
            if not any(verb in used for used in git.values()):
                continue
            if launch.read_only:
                raise OmpError("Denied: this session is read-only for now.")
            raise OmpError(f"Not run: `{verb}` takes `unconfined: true`, since {why}.")
        return Order(
            command, launch.cwd, UNATTENDED, launch.read_only, self._named_folders(launch), extras, git
        )

    def _git_verbs(self, command: str, cwd: Path) -> dict[Path, frozenset[str]]:
        host = self._host
        found = verbs.verbs_in(command, cwd, (host.project.root, *host.options.added_folders))
        return {top: used for top, used in found.items() if self.shared.sandbox(host).guards_repository(top)}

    def _named_folders(self, launch: Launch) -> tuple[Path, ...]:
        """Skills and saved output, which any tool may read. Mounts take time, so only those named."""
        if "/" not in launch.command and launch.cwd == self._host.cwd:
            return ()
        text = re.sub(r"~/|\$HOME/", lambda _: f"{Path.home()}/", f"{launch.command} {launch.cwd}")
        return tuple(folder for folder in self._host.readable() if str(folder) in text)

    def _tell_of_secrets(self, running: Running, seen: Evidence) -> None:
        if running.trace.exposed and not running.ended:
            names = ", ".join(seen.shown(running.trace.exposed))
            if names not in self.shared.warned:
                self.shared.warned.add(names)
                self._host.warn(
                    f"`{_short(running.launch)}` can read {names}, saved since. Restart it to hide that."
                )
        wanted = remarks.secrets_wanted(seen)
        files = wanted or remarks.secrets_perhaps_wanted(seen)
        if not files:
            return
        names = ", ".join(files)
        asking = remarks.as_needs(files)
        if wanted:
            running.note(f"The sandbox keeps {names} unreadable. To ask the user, send again with {asking}.")
        else:
            running.note(f"This ran without {names}, unreadable here. If it loads that, add {asking}.")
        if names in self.shared.warned and not (wanted and running.ended):
            return
        self.shared.warned.add(names)
        remedy = f"add {files[0]} to the setting {SANDBOX_READ.key}"
        if self._host.frontend.interactive:
            remedy = f"type `/sandbox allow {files[0]}`"
        self._host.warn(f"`{_short(running.launch)}` ran without {names}. To let commands read it, {remedy}.")


def _short(launch: Launch) -> str:
    return one_line(secrets.mask(launch.command), 60)
