"""Working out a command's policy from the project, the machine, the settings and the user's grants."""

import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from omp.base import executables, paths, secretfiles, secrets, secretvalues
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.base.settings.layers import Settings
from omp.workspace import dependencies
from omp.workspace.running.sandbox import caches, machine, preferences, temporary
from omp.workspace.running.sandbox.git import config
from omp.workspace.running.sandbox.order import Order
from omp.workspace.running.sandbox.policy import Policy, Substitute, is_within, is_within_any, prefixes
from omp.workspace.running.sandbox.settings import SANDBOX_READ, SANDBOX_WRITE
from omp.workspace.running.sandbox.storage import Storage
from omp.workspace.running.sandbox.survey import CONTROLS, Findings, identity

SOCKET_SECONDS = 0.1
# Checkers keep their notes in the project, and some crash if they cannot.
READ_ONLY_NOTES = {
    "RUFF_CACHE_DIR": "ruff",
    "MYPY_CACHE_DIR": "mypy",
    "COVERAGE_FILE": "coverage",
    "HYPOTHESIS_STORAGE_DIRECTORY": "hypothesis",
    "CARGO_TARGET_DIR": "cargo-target",
}


class Rules:
    def __init__(
        self,
        project: Project,
        settings: Settings,
        added: Iterable[Path],
        storage: Storage,
        *,
        substitutes: bool,
    ) -> None:
        self._project = project
        self._root = project.root
        self._settings = settings
        self._storage = storage
        self._substitutes = substitutes
        self.folders = [str(folder) for folder in (project.root, *added)]
        """Where the agent works."""
        self._env, self.withheld_variables = machine.environment()
        self._preferences = preferences.find(self._root)
        self._private_preferences = [*map(os.path.realpath, self._preferences.withheld)]
        self._programs = [*machine.programs(self._root), *self._preferences.shown, *self._borrowed_packages()]
        self._masked: set[object] = set()
        self._last: tuple[object, Policy] | None = None
        self._shown: tuple[str, ...] = ()
        self._real_prefixes: tuple[str, ...] = ()
        self._sockets: list[str] = []
        self._sockets_until = 0.0

    async def prepare(self) -> None:
        """Once, before the first policy."""
        storage = self._storage
        for name in (".venv", "venv", "env"):  # it may come from a Python that is not on PATH
            self._add_programs(machine.interpreter_of(f"{self._root}/{name}/bin/python"))
        self._env["XDG_CACHE_HOME"] = str(storage.general_cache)
        caches.link_into(storage.general_cache, [*self._programs, *(cache.path for cache in storage.caches)])
        if config.needs_rewriting(self._preferences):
            rewritten = storage.new_folder() / "gitconfig"
            await config.rewrite(self._root, rewritten)
            self._env.setdefault("GIT_CONFIG_GLOBAL", str(rewritten))
            self._programs.append(str(rewritten))
        if not self._substitutes:
            self._env |= caches.variables(storage.general_cache) | {"TMPDIR": str(storage.tmp)}

    def secrets_withheld(self, order: Order, found: Findings) -> list[str]:
        granted = {*self._uncovered(), *order.extras.reads, *order.extras.writes}
        private = [*found.private, *self._private_preferences]
        for path in granted:
            if path in private or paths.is_secret(path):
                self._mask_values_in(path)
        return [path for path in private if path not in granted]

    def _mask_values_in(self, path: str) -> None:
        """A granted file may lie outside the project, where omp has not yet learned what to mask."""
        state = (path, identity(path))
        if state not in self._masked:
            self._masked.add(state)
            with suppress(OSError, OmpError):
                secrets.register_found(
                    secretvalues.in_text(secretfiles.text_of(path), os.path.basename(path))
                )

    def policy(self, order: Order, found: Findings, withheld: list[str]) -> Policy:
        """Most commands differ from the last in nothing that it depends on."""
        if "/bin/" in order.command:
            self._add_programs(machine.environments_named(order.command))
        listed = (self._settings[SANDBOX_READ], self._settings[SANDBOX_WRITE])
        inputs = (
            replace(order, command=""),
            found,
            withheld,
            listed,
            len(self._programs),
            self._others_rules(),
        )
        if self._last is None or self._last[0] != inputs:
            self._last = inputs, self._standing_policy(order, found, withheld)
        policy = self._last[1]
        shown = (*policy.readable, *policy.writable)
        if sockets := [path for path in self._sockets_within(shown) if path not in shown]:
            policy = replace(policy, hidden=(*policy.hidden, *sockets))
        if policy.substitutes and (named := self._users_tmp(order, shown)):
            policy = replace(policy, substitutes=(*policy.substitutes, *named))
        return policy

    def distrust(self) -> None:
        """Look again which of the granted paths exist."""
        self._last = None

    def _standing_policy(self, order: Order, found: Findings, withheld: list[str]) -> Policy:
        extras = order.extras
        storage = self._storage
        listed_reads = self._beyond(self._listed(self._settings[SANDBOX_READ]))
        listed_writes = self._listed(self._settings[SANDBOX_WRITE])
        changeable = [*self.folders, *self._beyond((*listed_writes, *extras.writes))]
        readable = [*self._programs, *listed_reads, *self._git_folders]
        readable += self._beyond((*extras.reads, *map(str, order.readable)))
        # What the user has opened for writing stays so, whatever else lies in it.
        opened = prefixes(changeable)
        readable = [path for path in readable if not f"{path}/".startswith(opened) or path in listed_reads]
        protected = []
        if order.read_only:
            readable += changeable
            changeable = []
        else:
            uncovered = set(found.private).difference(withheld, extras.writes, listed_writes)
            protected = sorted(
                {*self._controls, *self._others_rules(), *found.controls, *filter(os.path.exists, uncovered)}
            )
        writable = (*changeable, str(storage.tmp), str(storage.general_cache))
        named = {*listed_reads, *extras.reads, *extras.writes}
        substitutes = []
        if self._substitutes and "/tmp" not in changeable:
            substitutes.append(Substitute("/tmp", str(storage.tmp), writable=True))
        if self._substitutes:  # they refuse as they do outside, rather than being absent
            substitutes += (
                Substitute(path, f"{storage.unreadable}/folder") for path in machine.closed_folders()
            )
        return Policy(
            cwd=os.path.realpath(order.cwd),
            env=self._environment(order),
            readable=tuple(readable),
            writable=writable,
            protected=tuple(path for path in protected if path.startswith(opened)),
            hidden=(*withheld, *(path for path in self._sensitive if path not in named)),
            substitutes=tuple(substitutes),
            caches=tuple(cache for cache in storage.caches if not f"{cache.path}/".startswith(opened)),
        )

    def _others_rules(self) -> list[str]:
        """omp heeds the `deny` rules and hooks in Claude Code's settings."""
        folder = f"{self._root}/.claude"
        if not any(os.path.isfile(f"{folder}/{name}") for name in ("settings.json", "settings.local.json")):
            return []
        return [os.path.realpath(folder)]

    def _environment(self, order: Order) -> dict[str, str]:
        env = self._env | order.env
        for name in order.extras.variables:
            if name in self.withheld_variables:
                env[name] = self.withheld_variables[name]
                secrets.register(env[name])
        if order.read_only:
            notes = self._storage.general_cache
            env |= {name: f"{notes}/read-only-{part}" for name, part in READ_ONLY_NOTES.items()}
            env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} -o 'cache_dir={notes}/read-only-pytest'"
        return env

    def _borrowed_packages(self) -> list[str]:
        """An isolated subagent's copy has links to the packages that are installed in the original."""
        original = self._settings.project.root
        if original == self._root:
            return []
        moved = dependencies.variables_for(original, self._root)
        self._env |= {name: value for name, value in moved.items() if name in self._env}
        installed = [str(folder) for folder in dependencies.installed(original)]
        return [
            *installed,
            *(found for folder in installed for found in machine.interpreter_of(f"{folder}/bin/python")),
        ]

    def _add_programs(self, folders: Iterable[str]) -> None:
        """They stay for the session, so that its sandbox need not be made again each time."""
        for folder in folders:
            if not is_within_any(folder, self._programs):
                self._programs += self._beyond([folder])

    def _users_tmp(self, order: Order, shown: tuple[str, ...]) -> list[Substitute]:
        """What the command names of the machine's /tmp. A file that anybody may read, it may read too."""
        found = []
        links = temporary.Links(self._storage.tmp)
        for name in sorted(temporary.names_in(order.command)):
            path = f"/tmp/{name}"
            if (
                not temporary.is_foreign(name)
                or links.has(name)
                or any(is_within(each, path) for each in shown)
            ):
                continue
            with suppress(OSError):
                mode = os.lstat(path).st_mode
                if stat.S_ISREG(mode) and mode & stat.S_IROTH and not paths.is_secret(path):
                    found.append(Substitute(path, path))
                else:
                    kind = "folder" if os.path.isdir(path) else "file"
                    found.append(Substitute(path, f"{self._storage.unreadable}/{kind}"))
        return found

    def _sockets_within(self, shown: tuple[str, ...]) -> list[str]:
        """The survey finds those in the project at once. These are in folders that it does not search."""
        if shown != self._shown:
            self._shown = shown
            self._real_prefixes = prefixes(map(os.path.realpath, shown))
            self._sockets_until = 0
        if time.monotonic() >= self._sockets_until:
            self._sockets = sorted(path for path in machine.sockets() if path.startswith(self._real_prefixes))
            self._sockets_until = time.monotonic() + SOCKET_SECONDS
        return self._sockets

    def _uncovered(self) -> list[str]:
        """A link counts only under a secret's own name, since a command could plant one."""
        listed = self._listed([*self._settings[SANDBOX_READ], *self._settings[SANDBOX_WRITE]])
        return [
            *listed,
            *(os.path.realpath(path) for path in listed if paths.has_secret_name(os.path.basename(path))),
        ]

    def _listed(self, names: list[str]) -> list[str]:
        return [os.path.normpath(self._root / os.path.expanduser(name)) for name in names]

    def _beyond(self, wanted: Iterable[str]) -> list[str]:
        """Those that exist, where no command can have redirected them."""
        return [
            path
            for path in wanted
            if os.path.exists(path)
            and not any(
                executables.leads_through(Path(path), Path(folder))
                for folder in (*self.folders, str(self._storage.kept))
            )
        ]

    @cached_property
    def _controls(self) -> list[str]:
        """Protected even where they do not exist yet."""
        folders = (folder for folder in self.folders if os.access(folder, os.W_OK))
        every = (f"{folder}/{name}" for folder in folders for name in CONTROLS)
        return [path for path in every if not os.path.islink(path)]

    @cached_property
    def _git_folders(self) -> list[str]:
        """Where git keeps the history, which for a work tree or a submodule is somewhere else."""
        project = self._project
        candidates = (project.git_dir, project.identity / ".git", project.identity)
        return [
            str(path) for path in candidates if path and path != project.root and (path / "HEAD").is_file()
        ]

    @cached_property
    def _sensitive(self) -> list[str]:
        own = (str(paths.home()), str(paths.cache_dir()))
        return [*machine.credentials(), *map(os.path.realpath, own)]
